use crate::{Agent, Findings, Job, Policy, Quantity, Request, Slice, Tenant};

/// What is reserved or released on this agent?
///
/// A policy sees only its own holdings and says what should be held. The host does the rest.
pub trait Reservation: Policy {
    /// Says which holdings to trim, by position, and what the policy wants more of.
    fn review(&self, now: u64, holdings: &[Holding<'_>]) -> Findings;

    /// Names the slices of a new holding, or says why there is to be none.
    fn reserve(&self, opening: &Opening<'_, Self::Options>) -> Result<Vec<Slice>, String>;
}

/// Resources that one proposal reserved on one agent.
#[derive(Clone, Debug)]
pub struct Holding<'a> {
    /// The agent.
    pub agent: &'a Agent,
    /// False while the master has lost the agent, which may yet come back.
    pub reachable: bool,
    /// The role that they are reserved for.
    pub role: String,
    /// The instance that it is for. Without one, any job in the role may use it.
    pub tenant: Option<Tenant>,
    /// Its scalars, less whatever is already being released.
    pub keeps: Vec<Quantity>,
}

/// An offer in which something could be reserved.
#[derive(Debug)]
pub struct Opening<'a, Options> {
    /// The agent, what is wanted and what can be reserved. For an applicant the wants are its
    /// task's, with a new volume's size added. Otherwise they are any amount of the appetite's.
    pub request: Request<'a>,
    /// The offer's role.
    pub role: String,
    /// A job one of whose instances has nowhere to run. It is the tenant of whatever is proposed.
    pub applicant: Option<&'a Job<Options>>,
    /// The sum of the policy's holdings without a tenant on this agent.
    pub held_here: Vec<Quantity>,
    /// The same on all agents that are reachable.
    pub held_in_all: Vec<Quantity>,
}
