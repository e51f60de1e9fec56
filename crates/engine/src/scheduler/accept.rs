//! Collecting what a plan puts into the ACCEPT of each of its offers.

use std::time::Duration;

use haggle_mesos::Offer;
use haggle_mesos::proto::TaskInfo;
use haggle_mesos::proto::offer::Operation;
use haggle_model::impossible;

use crate::decision::Placed;

/// What is going into the ACCEPT of one offer.
#[derive(Default)]
pub(super) struct AcceptBuilder {
    /// The RESERVE operations.
    pub(super) operations: Vec<Operation>,
    pub(super) tasks: Vec<TaskInfo>,
    /// The same tasks, as the decision log shows them.
    pub(super) placed: Vec<Placed>,
    /// Whether something that was planned for the offer has been left out, because it had become
    /// stale.
    pub(super) is_stale: bool,
}

/// An [`AcceptBuilder`] for each of a plan's offers that has anything planned for it. Most have
/// nothing, so the builders are boxed.
pub(super) type Accepts = Vec<Option<Box<AcceptBuilder>>>;

impl AcceptBuilder {
    /// An empty builder with room for `count` tasks.
    pub(super) fn for_tasks(count: usize) -> Box<Self> {
        Box::new(Self {
            tasks: Vec::with_capacity(count),
            placed: Vec::with_capacity(count),
            ..Self::default()
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.tasks.is_empty() && self.operations.is_empty()
    }

    /// For how long the rest of the offer is refused, given what the decline policy `planned`.
    pub(super) fn refusal(&self, planned: Option<Duration>) -> Option<Duration> {
        if !self.operations.is_empty() {
            // The master is to offer the newly reserved resources at once.
            Some(Duration::ZERO)
        } else if self.is_stale {
            // More of the offer is left than the policy was told, so the master's default applies.
            None
        } else {
            planned
        }
    }
}

/// The offer at a `position` that a plan names, and its item in a list that has one for each offer.
pub(super) fn at_position<'a, T>(
    offers: &'a [Offer],
    items: &'a mut [T],
    position: usize,
) -> Option<(&'a Offer, &'a mut T)> {
    let found = offers.get(position).zip(items.get_mut(position));
    if found.is_none() {
        impossible!("a plan names offer {position} of {}", offers.len());
    }
    found
}
