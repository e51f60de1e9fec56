//! The numbers by which a guest knows jobs, agents and kinds of resource.
//!
//! Strings and lists are slow to pass into a guest. Each job, agent and kind is therefore passed
//! once, with a handle, and later calls carry only the handle. The WIT calls these `job-id`,
//! `agent-id` and `kind-id`. Handles count up from 0, and mean something only to one policy.

/// Names a job given to [`Guest::put_job`](super::Guest::put_job). Jobs that look alike to a policy
/// share a handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct JobHandle(pub u32);

/// Names an agent given to [`Guest::put_agents`](super::Guest::put_agents). Agents that look alike
/// to a policy share a handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct AgentHandle(pub u32);

/// Names a kind of resource given to [`Guest::put_kinds`](super::Guest::put_kinds). A kind is
/// everything about an offered resource except its amount.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct KindHandle(pub u32);
