use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use crate::{Agent, Field, Job, Policy, Tally};

/// May this job run on this agent, and how well does it fit?
pub trait Constraint: Policy {
    /// Judges one candidate for the job's next task.
    fn check(&self, job: &Job<Self::Options>, candidate: &Candidate<'_>) -> Verdict;
}

/// An agent that a task could go to, as far as the policy's [interest](Policy::interest) asks.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Candidate<'a> {
    /// The agent.
    pub agent: &'a Agent,
    /// The time, in milliseconds since the Unix epoch. See [`Verdict::until`].
    pub now: u64,
    /// The job's tasks that have not ended, on the agents in the order they were first used.
    pub placements: &'a [Placement<'a>],
    pub(crate) resources: &'a [String],
    pub(crate) free: &'a [u64],
    /// Shared by a batch's candidates.
    pub(crate) tallies: Option<&'a RefCell<BTreeMap<Field, Rc<Tally>>>>,
}

/// So many of the job's tasks are on agents like this one.
#[derive(Clone, Copy, Debug)]
pub struct Placement<'a> {
    /// The agent.
    pub agent: &'a Agent,
    /// How many tasks.
    pub tasks: u32,
}

impl<'a> Candidate<'a> {
    /// A candidate with nothing free and no placements, for tests.
    pub fn new(agent: &'a Agent) -> Self {
        Self { agent, now: 0, placements: &[], resources: &[], free: &[], tallies: None }
    }

    /// The same with so many thousandths free of each of `resources`, for tests.
    pub fn with_free(self, resources: &'a [String], free: &'a [u64]) -> Self {
        Self { resources, free, ..self }
    }

    /// The job's placements, counted by their agents' value of `field`. This is worked out once for
    /// a whole batch of candidates.
    pub fn tally(&self, field: &Field) -> Rc<Tally> {
        let count = || Rc::new(Tally::new(field, self.placements));
        self.tallies.map_or_else(count, |kept| {
            kept.borrow_mut().entry(field.clone()).or_insert_with(count).clone()
        })
    }

    /// The thousandths that the offer has free of a resource that the interest names.
    pub fn free(&self, resource: &str) -> Option<u64> {
        self.free.get(self.resources.iter().position(|name| name == resource)?).copied()
    }
}

/// A constraint's answer.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub(crate) outcome: Result<f64, Cow<'static, str>>,
    pub(crate) valid_until: Option<u64>,
}

impl Verdict {
    /// The job may run here.
    pub const PASS: Self = Self::score(0.0);

    /// The job may run here, and fits this well, from 0 to 1. Scores count only if the interest
    /// has [`scores`](crate::Interest::scores).
    pub const fn score(score: f64) -> Self {
        Self { outcome: Ok(score), valid_until: None }
    }

    /// The job may not run here. Operators read the reason.
    pub fn reject(reason: impl Into<Cow<'static, str>>) -> Self {
        Self { outcome: Err(reason.into()), valid_until: None }
    }

    /// A verdict that depends on [`Candidate::now`] must say when it may change.
    pub fn until(self, timestamp: u64) -> Self {
        Self { valid_until: Some(timestamp), ..self }
    }

    /// Whether the job may run here.
    pub fn passes(&self) -> bool {
        self.outcome.is_ok()
    }
}
