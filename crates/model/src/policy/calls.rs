//! The arguments and answers of a [`Guest`](super::Guest)'s calls, in one module for each interface
//! of the WIT. No answer here has been checked yet: the engine does that.

mod admission;
mod constraint;
mod decline;
mod partition;
mod reservation;
mod setup;
mod sharing;

pub use admission::AdmissionRequest;
pub use constraint::{Batch, CandidateVerdict, ConstraintResult, Placement};
pub use decline::{DeclineRequest, Obstacles, Waiter};
pub use partition::{SliceAnswer, Source};
pub use reservation::{
    Appetite, HoldingView, Opening, ReserveRequest, ReviewResult, Tenancy, Trim,
};
pub use setup::{
    AgentFacts, AgentView, DemandView, FoundJobs, Interest, JobList, JobView, ShownTotals, Volume,
};
pub use sharing::{
    CandidateView, QueueView, RoomAnswer, RoomRequest, SharingView, TaskView, WaitingJob,
};
