//! What the scheduler asks of whoever drives it.

use haggle_mesos::UnusableOffer;
use haggle_mesos::proto::scheduler::Call;

use super::state::SchedulerChange;
use crate::activity::Activity;
use crate::claim::{Claim, Preemption};
use crate::decision::Decision;

/// What the scheduler wants done. Its calls may be sent only on the subscription that is current
/// now.
#[derive(Debug, Default)]
pub struct Output {
    /// The DECLINEs, to be sent at once. They depend on nothing that is stored, and other
    /// frameworks wait for the resources. If a DECLINE overtakes a REVIVE, its agents are only
    /// offered once more.
    pub declines: Vec<Call>,
    /// The changes to store, all or nothing.
    pub changes: Vec<SchedulerChange>,
    /// The calls to send, in order, once `changes` and all earlier changes are stored.
    pub calls_after_store: Vec<Call>,
    /// The decisions to log.
    pub decisions: Vec<Decision>,
    /// Offers that were declined because they made no sense, to be logged as well.
    pub unusable: Vec<UnusableOffer>,
    /// The new claims, to be logged.
    pub claims: Vec<Claim>,
    /// The tasks that give way to those claims, to be logged and counted.
    pub preemptions: Vec<Preemption>,
    /// What an operator should know of, in words.
    pub warnings: Vec<String>,
    /// What has happened to jobs and tasks, in order.
    pub activity: Vec<Activity>,
}
