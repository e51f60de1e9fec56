//! Write haggle policies in Rust.
//!
//! A policy is a type that deserializes from its settings. It implements [`Policy`] and the trait
//! of each stage that it serves, and lists those stages in [`export!`].
//!
//! | Stage | What it decides |
//! |---|---|
//! | [`Admission`] | Whether something may be submitted, and with which defaults |
//! | [`Queue`] | Whose task is placed next |
//! | [`Constraint`] | Whether a job may run on an agent, and how well it fits there |
//! | [`Partition`] | Which of an offer's roles, reservations and port ranges a task uses |
//! | [`Decline`] | For how long an unused offer is refused |
//! | [`Reservation`] | Which resources are reserved on an agent, and when they are released |
//! | [`Preemption`] | Which tasks give way to a waiting task, or which agent is kept for it |
//!
//! Scalar amounts are in thousandths, as Mesos counts them: 1.5 cpus is 1500. The SDK also builds
//! natively, so a policy can be unit-tested without WebAssembly.
//!
//! ```
//! use haggle_sdk::{Agent, Candidate, Constraint, Job, NoOptions, Policy, Verdict};
//!
//! #[derive(serde::Deserialize)]
//! struct AvoidRack {
//!     rack: String,
//! }
//!
//! impl Policy for AvoidRack {
//!     type Options = NoOptions;
//! }
//!
//! impl Constraint for AvoidRack {
//!     fn check(&self, _job: &Job<NoOptions>, candidate: &Candidate<'_>) -> Verdict {
//!         match candidate.agent.text("rack") {
//!             Some(rack) if rack == self.rack => Verdict::reject("the rack is being drained"),
//!             _ => Verdict::PASS,
//!         }
//!     }
//! }
//!
//! haggle_sdk::export!(AvoidRack: constraint);
//!
//! let agent = Agent::new("host1").with("rack", "b");
//! let verdict = AvoidRack { rack: "b".into() }.check(&Job::new(NoOptions {}), &Candidate::new(&agent));
//! assert!(!verdict.passes());
//! ```

mod admission;
mod agent;
#[doc(hidden)]
pub mod bindings;
mod cluster;
mod constraint;
mod count;
mod decline;
#[doc(hidden)]
pub mod exports;
mod field;
mod job;
mod json;
pub mod log;
mod partition;
mod policy;
mod preemption;
mod queue;
mod reservation;
mod timed;

pub use admission::{Admission, Defaults, Submission};
pub use bindings::decline::exports::haggle::policy::decline::Obstacles;
pub use bindings::reservation::exports::haggle::policy::reservation::{
    Appetite, Findings, Tenant, Trim,
};
pub use bindings::setup::haggle::policy::types::{
    Agent, AgentParts, Amount, Attribute, Demand, Framework, Interest, Kind, Need, Numbers, Pair,
    Quantity, Range, ReservationLevel, Slice, Span, Tasks, Tenancy, Unavailability, Value, Volume,
    Want,
};
pub use cluster::{JobQuery, RunningJob, Totals};
pub use constraint::{Candidate, Constraint, Placement, Tally, Verdict};
pub use count::Count;
pub use decline::{Decline, Question, Waiter};
pub use field::Field;
pub use job::Job;
pub use json::parse_data;
pub use partition::{Partition, Request, Source};
pub use policy::{NoOptions, Policy};
pub use preemption::{BusyAgent, Preemption, Remedy, RoomRequest, RunningTask};
pub use queue::{Cluster, Queue, QueueState, WaitingJob};
pub use reservation::{Holding, Opening, Reservation};
pub use timed::Timed;

/// Makes this crate a policy component: `export!(MyPolicy: constraint, decline)`.
///
/// The manifest is the `policy.toml` beside `Cargo.toml`. On targets other than WebAssembly, this
/// macro only checks that the type implements the stages.
#[macro_export]
macro_rules! export {
    ($policy:ty: $($stage:ident),+ $(,)?) => {
        $(const _: fn() = $crate::exports::implements::$stage::<$policy>;)+

        #[cfg(target_arch = "wasm32")]
        #[allow(unsafe_code, reason = "exports and link sections are unsafe attributes")]
        const _: () = {
            const MANIFEST: &[u8] = include_bytes!(concat!(env!("CARGO_MANIFEST_DIR"), "/policy.toml"));

            #[unsafe(link_section = "haggle.manifest")]
            static SECTION: [u8; MANIFEST.len()] = $crate::exports::to_array(MANIFEST);

            type Exports = $crate::exports::Exports<$policy>;
            $crate::bindings::setup::export!(Exports with_types_in $crate::bindings::setup);
            $crate::bindings::data::export!(Exports with_types_in $crate::bindings::data);
            $($crate::bindings::$stage::export!(Exports with_types_in $crate::bindings::$stage);)+
        };
    };
}
