//! All that the gateway needs of the daemon that it runs in.

use std::net::IpAddr;
use std::sync::Arc;

use async_trait::async_trait;
use haggle_engine::proxy::OfferAnswer;
use haggle_engine::proxy::{FilterRequest, FilterResult, GatewayChange};
use haggle_engine::{
    Decision, GatewayOrders, GrantRequest, Grants, OfferOperations, Planner, ReservationInterest,
    ReserveOnOffers,
};
use haggle_mesos::proto::{FrameworkId, OperationStatus};
use haggle_model::{ClusterState, PolicySet};
use haggle_util::RequestError;
use tokio::sync::watch;

/// The daemon, as the gateway sees it during one term as leader.
pub struct Services {
    /// Stores the gateway's state.
    pub store: Arc<dyn Commit>,
    /// Makes and tracks reservations.
    pub reservations: Arc<dyn Reserve>,
    /// Holds the frameworks to their queues.
    pub queues: Arc<dyn Share>,
    /// Runs and records the gateway's rounds, and takes its decisions and warnings.
    pub observer: Arc<dyn Observe>,
    /// The policies and rules that are in force.
    pub policy_set: watch::Receiver<Arc<PolicySet>>,
    /// The agents' totals and the running jobs, which policies can ask to see.
    pub cluster: watch::Receiver<ClusterState>,
}

/// Stores the gateway's state.
#[async_trait]
pub trait Commit: Send + Sync {
    /// Stores `changes`, all or nothing.
    async fn commit(&self, changes: Vec<GatewayChange>) -> Result<(), RequestError>;

    /// Whether the daemon has stopped leading, or its store has failed.
    fn has_stopped(&self) -> bool;

    /// Fails if this daemon has been deposed, even if it has not noticed yet. It commits an empty batch,
    /// which only the leader can do.
    async fn confirm_leadership(&self) -> Result<(), RequestError> {
        self.commit(Vec::new()).await
    }
}

/// The reservation manager, which the gateway shares with the scheduler.
#[async_trait]
pub trait Reserve: Send + Sync {
    /// Watches which offers the manager wants to see, and which operations it wants reconciled.
    fn interest(&self) -> watch::Receiver<ReservationInterest>;

    /// Lets the manager use a framework's offers. The operations that it returns are already stored, so
    /// they can be sent to the master.
    async fn reserve(&self, request: ReserveOnOffers) -> Result<OfferOperations, RequestError>;

    /// Gives the manager the master's updates about its operations, and returns once they are stored.
    async fn report_operations(&self, updates: Vec<OperationStatus>) -> Result<(), RequestError>;
}

/// The queues, which the gateway's frameworks share with the scheduler's jobs.
#[async_trait]
pub trait Share: Send + Sync {
    /// Watches which agents are kept from the frameworks, and which of their tasks are preempted.
    fn orders(&self) -> watch::Receiver<GatewayOrders>;

    /// Says how much of a framework's offers fits under its queue's limit.
    async fn grant(&self, request: GrantRequest) -> Result<Grants, RequestError>;
}

/// The daemon's metrics, logs, shadows and recording.
pub trait Observe: Send + Sync {
    /// Runs a round with `planner`, on the calling thread, and reports it to the metrics, shadows and
    /// recording.
    fn run_round(&self, planner: &mut Planner, request: FilterRequest) -> FilterResult;

    /// Counts and logs `decisions`.
    fn add_decisions(&self, decisions: Vec<Decision>);

    /// Remembers what a framework has itself done with offers, for `framework why`.
    fn add_answers(&self, framework: &FrameworkId, answers: Vec<OfferAnswer>);

    /// Logs `message`, unless it has been logged recently.
    fn warn(&self, message: String);

    /// Adds to the audit log that a request from `peer` has been denied. `why` must hold no secret.
    fn audit_denial(&self, peer: IpAddr, why: String);

    /// Sets the metric of how many frameworks have a session.
    fn set_framework_count(&self, count: usize);

    /// Drops the recent decisions about a framework that has gone.
    fn forget_framework(&self, id: &FrameworkId);
}
