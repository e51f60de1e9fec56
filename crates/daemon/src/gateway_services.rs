//! Implements the traits through which the gateway stores its state, reserves resources, shares queues, and reports.

use std::net::IpAddr;
use std::sync::Arc;

use async_trait::async_trait;
use haggle_engine::proxy::OfferAnswer;
use haggle_engine::proxy::{FilterRequest, FilterResult, GatewayChange};
use haggle_engine::{
    Decision, GatewayOrders, GrantRequest, Grants, OfferOperations, Planner, ReservationInterest,
    ReserveOnOffers,
};
use haggle_gateway::{Commit, Observe, Reserve, Share};
use haggle_mesos::proto::{FrameworkId, OperationStatus};
use haggle_util::clock;
use haggle_util::{RequestError, blocking};
use tokio::sync::{Mutex, watch};

use crate::actor::SchedulerHandle;
use crate::audit::Action;
use crate::leadership::LeadershipWatch;
use crate::requester::Requester;
use crate::rounds::RoundRunner;
use crate::telemetry::Telemetry;

/// The parts of the daemon that the gateway uses.
pub(super) struct GatewayServices {
    pub(super) scheduler: SchedulerHandle,
    /// What the reservation manager wants of the gateway's frameworks.
    pub(super) reservation_interest: watch::Receiver<ReservationInterest>,
    /// What preemption wants of the gateway's frameworks.
    pub(super) orders: watch::Receiver<GatewayOrders>,
    /// Runs the reservation policies for all frameworks. It is locked from a round's snapshot until its
    /// commit, so that one framework's round cannot invalidate another's plan.
    pub(super) reservation_planner: Arc<Mutex<Planner>>,
    pub(super) leadership: LeadershipWatch,
    pub(super) rounds: Arc<RoundRunner>,
    pub(super) telemetry: Arc<Telemetry>,
}

#[async_trait]
impl Commit for GatewayServices {
    async fn commit(&self, changes: Vec<GatewayChange>) -> Result<(), RequestError> {
        self.scheduler.store_gateway_changes(changes).await
    }

    fn has_stopped(&self) -> bool {
        self.scheduler.has_stopped()
    }
}

#[async_trait]
impl Reserve for GatewayServices {
    fn interest(&self) -> watch::Receiver<ReservationInterest> {
        self.reservation_interest.clone()
    }

    async fn reserve(&self, request: ReserveOnOffers) -> Result<OfferOperations, RequestError> {
        let mut planner = self.reservation_planner.clone().lock_owned().await;
        let (round, snapshot) = self.scheduler.prepare_reservations(request).await?;
        let rounds = self.rounds.clone();
        let (plan, _planner_guard) =
            blocking(move || (rounds.plan(&mut planner, snapshot), planner)).await?;
        self.scheduler.commit_reservations(round, plan).await
    }

    async fn report_operations(&self, updates: Vec<OperationStatus>) -> Result<(), RequestError> {
        self.scheduler.report_operations(updates).await
    }
}

#[async_trait]
impl Share for GatewayServices {
    fn orders(&self) -> watch::Receiver<GatewayOrders> {
        self.orders.clone()
    }

    async fn grant(&self, request: GrantRequest) -> Result<Grants, RequestError> {
        self.scheduler.grant(request).await
    }
}

impl Observe for GatewayServices {
    fn run_round(&self, planner: &mut Planner, request: FilterRequest) -> FilterResult {
        self.rounds.filter(planner, request)
    }

    fn add_decisions(&self, decisions: Vec<Decision>) {
        self.telemetry.add_decisions(decisions);
    }

    fn add_answers(&self, framework: &FrameworkId, answers: Vec<OfferAnswer>) {
        self.telemetry.decision_history().add_answers(clock::now(), framework, answers);
    }

    fn warn(&self, message: String) {
        self.telemetry.warn(message);
    }

    fn audit_denial(&self, peer: IpAddr, why: String) {
        let error = RequestError::Forbidden(why);
        self.leadership.audit_refusal(
            &Requester::anonymous(peer),
            Action::GatewayRequest,
            "",
            &error,
        );
    }

    fn set_framework_count(&self, count: usize) {
        self.telemetry.metrics.gateway_frameworks.set(count as i64);
    }

    fn forget_framework(&self, id: &FrameworkId) {
        self.telemetry.decision_history().forget_framework(id);
    }
}
