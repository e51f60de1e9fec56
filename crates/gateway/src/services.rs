//! All that the gateway needs of the daemon that it runs in.

use std::sync::Arc;

use async_trait::async_trait;
use haggle_engine::proxy::{FilterRequest, FilterResult, GatewayChange};
use haggle_engine::{Decision, OfferOperations, Planner, ReservationInterest, ReserveOnOffers};
use haggle_mesos::proto::{FrameworkId, OperationStatus};
use haggle_model::PolicySet;
use haggle_util::RequestError;
use tokio::sync::watch;

/// The daemon, as the gateway sees it during one term as leader.
pub struct Services {
    /// Stores the gateway's state.
    pub store: Arc<dyn Commit>,
    /// Keeps the reservations.
    pub reservations: Arc<dyn Reserve>,
    /// Watches the gateway's rounds and decisions.
    pub observer: Arc<dyn Observe>,
    /// The policies and rules that are in force.
    pub policy_set: watch::Receiver<Arc<PolicySet>>,
}

/// Stores the gateway's state.
#[async_trait]
pub trait Commit: Send + Sync {
    /// Stores `changes`, all or nothing.
    async fn commit(&self, changes: Vec<GatewayChange>) -> Result<(), RequestError>;

    /// Whether the daemon has stopped leading, or can store no more.
    fn has_stopped(&self) -> bool;

    /// Fails if this daemon has been deposed, even if it has not noticed yet. Only a leader can commit.
    async fn confirm_leadership(&self) -> Result<(), RequestError> {
        self.commit(Vec::new()).await
    }
}

/// The reservation manager, which the gateway shares with the scheduler.
#[async_trait]
pub trait Reserve: Send + Sync {
    /// The offers that it wants to see, and the operations that it wants reconciled.
    fn interest(&self) -> watch::Receiver<ReservationInterest>;

    /// Lets it use a framework's offers. The operations that it gives are stored, and can be sent.
    async fn reserve(&self, request: ReserveOnOffers) -> Result<OfferOperations, RequestError>;

    /// Passes on what the master has said of those operations, and returns once that is stored.
    async fn report_operations(&self, updates: Vec<OperationStatus>) -> Result<(), RequestError>;
}

/// The daemon's metrics, logs, shadows and recording.
pub trait Observe: Send + Sync {
    /// Runs a round with `planner`, on the calling thread, and takes note of it.
    fn run_round(&self, planner: &mut Planner, request: FilterRequest) -> FilterResult;

    /// Counts and logs `decisions`.
    fn add_decisions(&self, decisions: Vec<Decision>);

    /// Logs `message`, unless it has been logged lately.
    fn warn(&self, message: String);

    /// Notes how many frameworks are on record.
    fn set_framework_count(&self, count: usize);

    /// Drops the recent decisions about a framework that has gone.
    fn forget_framework(&self, id: &FrameworkId);
}
