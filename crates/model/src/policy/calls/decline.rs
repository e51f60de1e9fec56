//! The question of the decline stage.

use std::time::Duration;

use crate::policy::{AgentHandle, JobHandle};

/// An offer that is going back to the master, in whole or in part.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DeclineRequest {
    /// The offer's agent.
    pub agent: AgentHandle,
    /// Whether the question is about what an ACCEPT leaves over.
    pub leftover: bool,
    /// How many of the agent's offers in a row went unused before this one.
    pub streak: u32,
    /// The round's jobs, and what keeps each off the offer.
    pub waiters: Vec<Waiter>,
    /// The refusal that a framework behind the gateway asked for.
    pub requested: Option<Duration>,
}

/// A job, and what keeps it off an offer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Waiter {
    /// The job.
    pub job: JobHandle,
    /// What keeps the job off the offer.
    pub obstacles: Obstacles,
}

bitflags::bitflags! {
    /// Everything that keeps a job from putting one more task on an offer.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct Obstacles: u16 {
        /// The job had no instance waiting when the round began.
        const IDLE = 1;
        /// The job has no instance waiting at the end of the round.
        const SATISFIED = 1 << 1;
        /// The offer is for another role.
        const ROLE = 1 << 2;
        /// A constraint rejects the agent.
        const CONSTRAINT = 1 << 3;
        /// One more task would take the job over a cap.
        const CAP = 1 << 4;
        /// The offer is too small, or the partition policy turned it down.
        const RESOURCES = 1 << 5;
    }
}
