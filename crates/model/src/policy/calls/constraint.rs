//! The question and the answer of the constraint stage.

use crate::policy::{AgentHandle, JobHandle};
use crate::time::Timestamp;

/// One job, and the candidates for its next task.
#[derive(Clone, Debug)]
pub struct Batch<'a> {
    /// The job.
    pub job: JobHandle,
    /// The time of the round.
    pub now: Timestamp,
    /// The agent of each candidate.
    pub candidates: Vec<AgentHandle>,
    /// One row for each candidate: the thousandths that its offer has free of each of
    /// [`Interest::resources`](crate::policy::Interest::resources), and then each of
    /// [`Interest::counts`](crate::policy::Interest::counts).
    pub free: Vec<u64>,
    /// Where the job's tasks are, if the policy's interest asks.
    pub placements: &'a [Placement],
}

/// How many of a job's tasks are on the agents that share one handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    /// The agents' handle.
    pub agent: AgentHandle,
    /// The number of tasks.
    pub tasks: u32,
}

/// A constraint's unchecked answer to a [`Batch`].
#[derive(Clone, Debug)]
pub struct ConstraintResult {
    /// One verdict for each candidate, in order.
    pub verdicts: Vec<CandidateVerdict>,
    /// The texts that rejections refer to.
    pub reasons: Vec<String>,
    /// The earliest time at which a verdict may change.
    pub valid_until: Option<Timestamp>,
}

/// A constraint's unchecked verdict on one candidate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CandidateVerdict {
    /// The job may run there, with this score. Higher is better.
    Fit(f64),
    /// The job may not run there, for the reason at this position in [`ConstraintResult::reasons`].
    Reject(u32),
}
