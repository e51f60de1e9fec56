//! The values in the state. `haggle-store` decides which key each is under.

mod access;
mod cordon;
mod gateway;
mod holding;
mod policies;
mod rollout;
mod scheduler;

pub use self::access::{AuditEntry, AuditEvent, AuditOutcome, Scope, Token};
pub use self::cordon::Cordon;
pub use self::gateway::{Allocation, Registration};
pub use self::holding::Holding;
pub use self::policies::{
    AppliedConfig, History, HistoryAction, HistoryEntry, HistoryScope, PolicyRef, PolicyState,
    PulledArtifact, Quarantine, StoredRule, TrustedKey,
};
pub(crate) use self::scheduler::AttemptState;
pub use self::scheduler::{DesiredState, Instance, SchedulerMeta};
pub use crate::claim::Claim;
