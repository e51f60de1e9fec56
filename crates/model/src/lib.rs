//! The types that all of haggle shares. They are plain data, with no I/O and no decisions.
//!
//! - [`JobSpec`] is something to run. Its tasks have [`Need`]s, and [`Caps`] bound their sum.
//! - [`policy`] has the stages, the policies that serve them, and the contract with a running policy.
//! - [`Rule`] says what a framework behind the gateway is held to, and [`PolicySet`] is every policy
//!   and rule that is in force.
//! - [`Queues`] divide the cluster between teams, and count [`Amounts`].
//! - [`ClusterState`] is what policies can know of the cluster besides its offers.
//! - [`JobState`] and [`ReasonCount`] are what users are told about a job.

mod amounts;
mod caps;
mod cluster;
mod draft;
mod health;
mod holding;
mod invariant;
mod job;
mod job_handler;
mod job_state;
mod need;
mod options;
pub mod policy;
mod queue;
mod reason_count;
mod reuse;
mod rollout;
mod rule;
pub mod text;
mod time;

pub use amounts::Amounts;
pub use caps::{Caps, Usage};
pub use cluster::{AgentJobs, AgentTotals, ClusterState, RunningJob, RunningJobs};
pub use draft::Draft;
pub use health::{HealthCheck, Probe};
pub use holding::{HoldingId, KEY_LABEL, POLICY_LABEL, Quantities, TENANT_LABEL, sum_scalars};
pub use job::{
    Identity, JobId, JobKind, JobName, JobSpec, NameError, PlacementSpec, Restart, TaskTemplate,
};
pub use job_handler::{JobHandler, LaunchContext};
pub use job_state::{AttemptState, Counts, JobState, TaskCounts};
pub use need::{Need, Span, Want};
pub use options::{MASK, Options, is_secret, masked};
pub use queue::{DEFAULT_QUEUE, PreemptionBounds, QueueError, QueueName, QueueSpec, Queues};
pub use reason_count::{Example, ReasonCount};
pub use reuse::{Reuse, is_interchangeable};
pub use rollout::{RolloutKind, RolloutState, UpdateStrategy};
pub use rule::{EffectiveRule, OnFault, PolicySet, Rule, RuleSpec};
pub use time::{Timed, Timestamp, doubled, earliest};
