//! The values in the state. `haggle-store` decides which key each is under.

mod gateway;
mod holding;
mod policies;
mod scheduler;

pub use self::gateway::{Allocation, Registration};
pub use self::holding::Holding;
pub use self::policies::{
    AppliedConfig, AuditAction, AuditEntry, AuditLog, AuditScope, PolicyRef, PolicyState,
    Quarantine, StoredRule,
};
pub use self::scheduler::{DesiredState, Instance, SchedulerMeta};
