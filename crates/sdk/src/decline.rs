use std::time::Duration;

use crate::{Agent, Job, Obstacles, Policy};

/// For how long is this offer, or what is left of it, refused?
///
/// A long refusal strands no work: the host revives offers whenever one may have gone stale.
pub trait Decline: Policy {
    /// `None` sends no filter, which a master takes as five seconds.
    fn refuse(&self, question: &Question<'_, Self::Options>) -> Option<Duration>;
}

/// An offer that is going back to the master.
#[derive(Debug)]
#[non_exhaustive]
pub struct Question<'a, Options> {
    /// Its agent.
    pub agent: &'a Agent,
    /// Whether this is what an ACCEPT leaves over.
    pub leftover: bool,
    /// How many of this agent's offers in a row went unused before this one, up to 32.
    pub streak: u32,
    /// The round's jobs.
    pub waiters: Vec<Waiter<'a, Options>>,
    /// Behind the gateway: the refusal that the framework itself asked for.
    pub requested: Option<Duration>,
}

/// A job, and everything that keeps it from putting one more task on the offer.
#[derive(Debug)]
pub struct Waiter<'a, Options> {
    /// The job.
    pub job: &'a Job<Options>,
    /// What stands in its way.
    pub obstacles: Obstacles,
}

impl<'a, Options> Question<'a, Options> {
    /// An agent's first unused offer, with no jobs, for tests.
    pub fn new(agent: &'a Agent) -> Self {
        Self { agent, leftover: false, streak: 0, waiters: Vec::new(), requested: None }
    }
}
