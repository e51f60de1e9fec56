//! The ways in which a policy can fail to give a usable answer.

use crate::job::JobName;

/// Why a policy gave no usable answer. The text is shown after the policy's name, so "it" there is
/// the policy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// The component could not be compiled, or its machine code could not be loaded.
    #[error("{0}")]
    Compile(String),
    /// The component imports something that it may not, or lacks an export that its manifest lists.
    #[error("{0}")]
    Link(String),
    /// The call was aborted: the guest panicked or trapped, or passed its limit on logging.
    #[error("{0}")]
    Trap(String),
    /// The call was aborted, since the instance would have had more than this many MiB of memory.
    #[error("it needs over {0} MiB of memory; see `limits.memory_mib`")]
    OutOfMemory(u32),
    /// The call used all of its fuel.
    #[error("it ran out of fuel; see `limits.fuel`")]
    OutOfFuel,
    /// The calls about this job have used so much fuel that no more are made in this round.
    #[error("it has used up its fuel for this round on the job `{0}`; see `limits.fuel_per_item`")]
    JobFuelSpent(JobName),
    /// The calls about this job have used so much fuel that no more are made in this round, and the last
    /// of them to fail had this fault.
    #[error("it has used up its fuel for this round on the job `{0}`, and a call failed: {1}")]
    JobFuelSpentAfterFault(JobName, Box<Self>),
    /// The calls that are about no one job have used so much fuel that no more are made in this round.
    #[error("it has used up its fuel for this round; see `limits.fuel_per_item`")]
    RoundFuelSpent,
    /// The answer is larger than [`Limits::result_kib`](super::Limits::result_kib).
    #[error("its answer is too large; see `limits.result_kib`")]
    AnswerTooLarge,
    /// The call belongs to a stage that the policy does not export.
    #[error("it does not serve this stage")]
    StageNotServed,
    /// The policy refused its settings or a job, in its own words.
    #[error("{0}")]
    Refused(String),
    /// The answer breaks the contract, for example by having too few verdicts.
    #[error("{0}")]
    InvalidAnswer(String),
    /// The verifier rejected the slices or trims that the policy proposed.
    #[error("its plan was rejected: {0}")]
    PlanRejected(String),
    /// The policy has faulted so often that it is no longer asked to decide anything.
    #[error("it is in quarantine; see `haggle policy list`")]
    Quarantined,
}
