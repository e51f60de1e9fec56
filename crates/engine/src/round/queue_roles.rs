//! Keeping a job that names no role to the Mesos roles that its queue may use.
//!
//! A job gets its queue's role when it is submitted. This is for the others: the jobs of queues that have no
//! role, and jobs that were submitted before their queue had one.

use std::sync::Arc;

use haggle_mesos::Offer;
use haggle_model::Queues;

use super::PendingJob;
use crate::reason::Cause;

/// The roles that a job may use because of its queue.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum QueueRoles {
    /// Only the queue's own role.
    Only(Arc<str>),
    /// Any role but these, which other queues have.
    Except(Arc<[Arc<str>]>),
}

impl QueueRoles {
    /// Why the job cannot use an offer for `role`, if it cannot.
    pub(super) fn bars(&self, role: &str) -> Option<Cause> {
        match self {
            Self::Only(own) => (**own != *role).then(|| Cause::Role(own.clone())),
            Self::Except(roles) => {
                roles.iter().find(|other| ***other == *role).cloned().map(Cause::OthersRole)
            }
        }
    }
}

/// Sets the [`QueueRoles`] of each of `pending_jobs` that names no role. `subscribed` are haggle's roles. If there
/// are none, they are those of `offers`.
///
/// A queue without a role stays out of the other queues' roles, so that it cannot use up their Mesos quota. If haggle
/// has no other role, it may use them after all.
pub(super) fn assign(
    queues: &Queues,
    subscribed: &[String],
    offers: &[Offer],
    pending_jobs: &mut [PendingJob],
) {
    let mut owned: Vec<Arc<str>> =
        queues.iter().filter_map(|(_, spec)| spec.role.clone()).collect();
    if owned.is_empty() {
        return;
    }
    owned.sort();
    owned.dedup();
    let is_unowned = |role: &str| owned.binary_search_by(|other| (**other).cmp(role)).is_err();
    let has_other_role = match subscribed {
        [] => offers.iter().filter_map(Offer::role).any(is_unowned),
        roles => roles.iter().any(|role| is_unowned(role)),
    };
    let for_others = has_other_role.then(|| QueueRoles::Except(owned.into()));
    for pending in pending_jobs.iter_mut().filter(|pending| pending.job.placement.role.is_none()) {
        let own = queues.get(pending.job.queue()).and_then(|spec| spec.role.clone());
        pending.queue_roles = own.map(QueueRoles::Only).or_else(|| for_others.clone());
    }
}
