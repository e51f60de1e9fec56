//! haggle's own Mesos framework, as a state machine.
//!
//! The state is in parts that each keep their own indexes and know what they have yet to store:
//! [`jobs`], [`offers`], the [`subscription`] and the [reservations](crate::reservations). The
//! [`Scheduler`] only passes things between them:
//!
//! - [`events`] takes the master's events, and [`commands`] takes users' commands.
//! - [`updates`] takes the commands that change a job, and [`retention`] deletes old jobs.
//! - [`cordons`] keeps new tasks off some hosts, and [`drain`] moves the tasks that are there. [`drain_trial`]
//!   first finds out which of them have somewhere to go.
//! - [`snapshot`] starts a round, and [`commit`] acts on its plan. [`turns`] changes the order of
//!   the jobs when fuel runs short.
//! - [`launch`] turns a plan's launches into attempts, and [`task`] describes each to Mesos.
//! - [`gateway`] runs the rounds that reserve on the offers of frameworks behind the gateway.
//! - [`cluster`] keeps what policies can see besides the offers, including the gateway's [`frameworks`].
//! - [`queues`] shares out the queues' limits, and [`queue_status`] describes the queues.
//! - [`preemption`] makes room for waiting tasks.
//! - [`activity`] says what runs and waits, and [`gateway_usage`] adds up what frameworks use.
//! - This file gathers the [`Output`].

mod accept;
mod activity;
mod cluster;
mod commands;
mod commit;
mod config;
mod cordons;
mod drain;
mod drain_trial;
mod events;
mod frameworks;
mod gateway;
mod gateway_usage;
mod jobs;
mod launch;
mod offers;
mod output;
mod preemption;
mod queue_status;
mod queues;
mod retention;
mod snapshot;
mod state;
mod subscription;
mod task;
mod turns;
mod updates;

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;

use haggle_mesos::proto::offer::Operation;
use haggle_mesos::proto::scheduler::Call;
use haggle_mesos::proto::{FrameworkId, FrameworkInfo};
use haggle_mesos::{Agent, Offer, call};
use haggle_model::policy::{Policies, Stage};
use haggle_model::{JobSpec, PolicySet, Timestamp, earliest};

use self::cluster::ClusterTracker;
pub use self::commands::{JobError, VolumeHandling};
pub use self::config::Config;
use self::drain::DrainTracker;
pub use self::drain::{DrainStep, HostReport, HostTask, Immovable};
pub use self::drain_trial::DrainTrial;
use self::frameworks::Awaited;
pub use self::jobs::{
    Attempt, Check, DesiredState, Health, Instance, JobRecord, Replacement, Rollout, Stop,
};
use self::jobs::{DueChecks, Jobs};
use self::offers::Offers;
pub use self::output::Output;
use self::preemption::PreemptionState;
pub use self::queue_status::{Holder, QueueStatus};
use self::queues::PassedOver;
pub use self::retention::Retention;
pub use self::state::{SchedulerChange, SchedulerMeta, SchedulerState};
pub use self::subscription::ConnectionState;
use self::subscription::Subscription;
use self::turns::Turns;
pub use self::updates::{UpdateBasis, UpdateOutcome};
use crate::cluster::ClusterInputs;
use crate::cordon::Cordons;
use crate::decision::Decision;
use crate::grant::GatewayOrders;
use crate::identity::FrameworkIdentity;
use crate::pending_reasons::PendingReasons;
use crate::reason::Cause;
use crate::reservations::{OperationsToReconcile, ReservationInterest, ReservationManager};
use crate::revive::ReviveManager;

/// haggle's own Mesos framework, as a state machine.
///
/// # Order of calls
///
/// Subscribe with [`Self::framework_info`]. Give every event on that subscription, SUBSCRIBED
/// first, to [`Self::handle_event`], and call [`Self::handle_disconnect`] when the subscription
/// ends. Commands such as [`Self::submit`] can come at any time.
///
/// After any method that changes the scheduler, and when [`Self::poll_timeout`] is reached:
///
/// 1. Call [`Self::poll_output`], and carry out the [`Output`].
/// 2. Call [`Self::poll_round`]. If it gives a snapshot, have
///    [`Planner::plan`](crate::Planner::plan) make a plan of it, perhaps on another thread.
/// 3. Give the plan to [`Self::handle_plan`], and start again from 1.
///
/// There is no further snapshot until the plan has come back. Every other method can be called
/// meanwhile.
///
/// For a framework behind the gateway, [`Self::prepare_reservations`] and
/// [`Self::commit_reservations`] take the place of steps 2 and 3. Any number of those rounds can be
/// under way beside the scheduler's own.
pub struct Scheduler {
    config: Config,
    policies: Arc<Policies>,
    /// Whether an operator has paused launching and reserving.
    paused: bool,
    /// The master's URL, for a task that starts a framework of its own.
    master_url: String,

    subscription: Subscription,
    jobs: Jobs,
    turns: Turns,
    offers: Offers,
    reservations: ReservationManager,
    revive: ReviveManager,
    cluster: ClusterTracker,
    passed_over: PassedOver,
    preemption: PreemptionState,
    orders: GatewayOrders,
    cordons: Cordons,
    /// The hosts whose cordons have changed since they were last stored.
    unsaved_cordons: BTreeSet<String>,
    drains: DrainTracker,
    /// When retention next deletes a job.
    next_deletion: Option<Timestamp>,

    /// What [`Self::meta`] gave when it was last stored.
    stored_meta: SchedulerMeta,
    output: Output,
}

impl Scheduler {
    /// A scheduler that carries on from `state`, which is empty for a new one.
    pub fn new(config: Config, policies: Arc<Policies>, state: SchedulerState) -> Self {
        let SchedulerState { meta, jobs, holdings, claims, cordons } = state;
        let jobs = Jobs::restore(meta.next_job, jobs);
        let preemption = PreemptionState::restore(claims, &jobs, &policies);
        let identity = FrameworkIdentity { id: meta.id.clone(), restored: meta.restored };
        let mut reservations = ReservationManager::restore(meta.next_holding, holdings);
        reservations.handle_policies(&policies);
        let subscription =
            Subscription::restore(identity, meta.removed, config.reconciles_implicitly);
        let mut scheduler = Self {
            config,
            policies,
            paused: meta.paused,
            master_url: String::new(),
            subscription,
            jobs,
            turns: Turns::default(),
            offers: Offers::default(),
            reservations,
            revive: ReviveManager::default(),
            cluster: ClusterTracker::default(),
            passed_over: PassedOver::default(),
            preemption,
            orders: GatewayOrders { cordons: cordons.clone(), ..GatewayOrders::default() },
            cordons,
            unsaved_cordons: BTreeSet::new(),
            drains: DrainTracker::default(),
            next_deletion: None,
            stored_meta: meta,
            output: Output::default(),
        };
        scheduler.note_missing_roles();
        scheduler
    }

    /// Does whatever is due at `now`, and gives what is to be stored, sent and logged.
    pub fn poll_output(&mut self, now: Timestamp) -> Output {
        self.reconcile_jobs(now);
        self.update_claims(now);
        let unanswered = self.reservations.poll(now);
        self.reconcile_operations(unanswered);
        if self.subscription.poll(now) {
            self.send(call::reconcile([]));
            let operations = self.reservations.operations_to_reconcile(now, |_| true);
            self.reconcile_operations(operations);
        }
        self.suppress_or_revive(now);

        let mut output = mem::take(&mut self.output);
        output.changes = self.take_changes();
        output.activity = self.jobs.take_activity();
        output.activity.append(&mut self.cluster.gateway_usage.activity);
        for call in output.declines.iter_mut().chain(&mut output.calls_after_store) {
            call.framework_id.clone_from(&self.subscription.identity().id);
        }
        output
    }

    /// When [`Self::poll_output`] or [`Self::poll_round`] will have something to do, if nothing
    /// happens before then.
    pub fn poll_timeout(&self) -> Option<Timestamp> {
        let mut timeout = earliest(self.jobs.timeout(), self.reservations.timeout());
        timeout = earliest(timeout, self.subscription.timeout());
        timeout = earliest(timeout, self.preemption_timeout());
        timeout = earliest(timeout, earliest(self.drains.timeout(), self.next_deletion));
        if !self.offers.is_round_under_way() {
            timeout = earliest(timeout, self.reservations.review_time(&self.policies));
            if self.subscription.is_up() {
                timeout = earliest(timeout, self.revive.timeout());
            }
        }
        timeout
    }

    /// Takes the policies, the gateway's rules and the shadows of `set`, as far as they have changed.
    pub fn set_policy_set(&mut self, set: &PolicySet) {
        if !Arc::ptr_eq(&set.policies, &self.policies) {
            self.set_policies(set.policies.clone());
        }
        self.set_rules(set.rules.iter().map(|rule| rule.spec.clone()).collect());
        let is_shadowed = set.shadows.contains_key(&Stage::Preemption);
        if is_shadowed != self.preemption.is_shadowed() {
            self.preemption.handle_policies(&self.policies, is_shadowed);
        }
    }

    /// Swaps the policies, from the next round on.
    pub fn set_policies(&mut self, policies: Arc<Policies>) {
        self.reservations.handle_policies(&policies);
        self.preemption.handle_policies(&policies, self.preemption.is_shadowed());
        self.policies = policies;
        self.passed_over = PassedOver::default();
        self.turns = Turns::default();
        self.cluster.inputs = ClusterInputs::default();
        self.revive.request_revive();
    }

    /// Sets the master for tasks that start frameworks of their own, such as `mesos://leader:5050`.
    pub fn set_master_url(&mut self, url: String) {
        self.master_url = url;
    }

    /// Gives the framework an id, unless it has one. If the master chose the id, a crash during the
    /// first SUBSCRIBE would leave a framework that no state knows of, for its whole failover
    /// timeout.
    pub fn assign_id(&mut self, id: FrameworkId) {
        self.subscription.assign_id(id);
    }

    /// The scheduler's settings.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The policies that the next round will use.
    pub fn policies(&self) -> &Arc<Policies> {
        &self.policies
    }

    /// The description of haggle's framework, for its SUBSCRIBE.
    pub fn framework_info(&self) -> FrameworkInfo {
        self.config.framework_info(self.subscription.identity().id.clone())
    }

    /// Whether the scheduler is subscribed to the master.
    pub fn connection(&self) -> &ConnectionState {
        self.subscription.connection()
    }

    /// The region of the master that the scheduler last subscribed to, if that has one.
    pub fn master_region(&self) -> Option<&Arc<str>> {
        self.subscription.master_region()
    }

    /// The framework's id, whether launching is paused, and the next ids.
    pub fn meta(&self) -> SchedulerMeta {
        let identity = self.subscription.identity();
        SchedulerMeta {
            id: identity.id.clone(),
            paused: self.paused,
            next_job: self.jobs.next_id(),
            next_holding: self.reservations.next_id(),
            removed: self.subscription.is_removed(),
            restored: identity.restored,
        }
    }

    /// The jobs that have not been deleted, in their order of arrival.
    pub fn jobs(&self) -> impl Iterator<Item = &JobRecord> {
        self.jobs.iter().filter(|record| !record.is_deleted())
    }

    /// The jobs that had not ended at the last [`Self::poll_output`], in their order of arrival.
    pub fn unfinished_jobs(&self) -> impl Iterator<Item = &JobRecord> {
        self.jobs.unfinished_jobs().filter(|record| !record.is_deleted())
    }

    /// The reservations that haggle manages.
    pub fn reservations(&self) -> &ReservationManager {
        &self.reservations
    }

    /// What the reservation manager wants of the frameworks behind the gateway.
    pub fn reservation_interest(&self) -> ReservationInterest {
        self.reservations.interest(self.paused)
    }

    /// The cause that keeps `job` from ever running, if haggle has been restarted without its role.
    pub fn missing_role(&self, job: &JobSpec) -> Option<Cause> {
        let role = job.placement.role.as_ref()?;
        (!self.config.accepts_role(role)).then(|| Cause::Unsubscribed(role.clone()))
    }

    /// The roles that haggle has been restarted without, though it has reservations or waiting jobs
    /// in them.
    pub fn missing_roles(&self) -> BTreeSet<&str> {
        let mut roles: BTreeSet<&str> = self.jobs.required_roles().collect();
        for holding in self.reservations.holdings() {
            // With a gateway, a pool can be managed through the offers of other frameworks.
            if holding.tenant.is_some() || !self.config.has_gateway {
                roles.insert(&holding.role);
            }
        }
        roles.retain(|role| !self.config.accepts_role(role));
        roles
    }

    /// Queues a call, to be sent once the changes that came before it are stored.
    fn send(&mut self, call: Call) {
        self.output.calls_after_store.push(call);
    }

    /// Logs that `offer` is used for nothing but reserving or releasing.
    fn log_operations(&mut self, now: Timestamp, offer: Offer, operations: Vec<Operation>) {
        let decision = Decision::converted(now, offer, operations, &self.policies);
        self.output.decisions.push(decision);
    }

    /// Records, for each job whose role haggle lacks, that this is why the job waits.
    fn note_missing_roles(&mut self) {
        let mut causes = Vec::new();
        for record in self.jobs.iter() {
            if let Some(cause) = self.missing_role(&record.desired.job) {
                causes.push((record.id, cause));
            }
        }
        for (id, cause) in causes {
            self.jobs.set_pending_reasons(id, Arc::new(PendingReasons::of(cause)));
        }
    }

    /// Brings the jobs up to date at `now`, sends the kills and reconciliations that are due, and
    /// tells the revive manager and the reservation manager what has changed.
    fn reconcile_jobs(&mut self, now: Timestamp) {
        let mut checks = DueChecks::default();
        if self.jobs.set_launching(now, self.subscription.is_up() && !self.paused) {
            self.drains.start_over();
        }
        self.advance_drains(now);
        let is_due =
            earliest(self.jobs.timeout(), self.next_deletion).is_some_and(|due| due <= now);
        if is_due || self.jobs.is_dirty() {
            self.update_jobs(now, &mut checks);
            self.delete_old_jobs(now);
            // This forgets the jobs that have just been deleted.
            self.update_jobs(now, &mut checks);
        }
        for (task, agent) in checks.to_kill {
            self.send(call::kill(task, Some(agent)));
        }
        if !checks.to_reconcile.is_empty() {
            self.send(call::reconcile(checks.to_reconcile));
        }

        let effects = self.jobs.take_effects();
        if effects.needs_revive {
            self.revive.request_revive();
        }
        self.preemption.handle_effects(now, &effects);
        for task in &effects.started {
            self.cluster.state.running.add(&task.agent, &task.job);
        }
        for (task, _) in &effects.ended {
            self.cluster.state.running.remove(&task.agent.id, &task.job);
            self.handle_room(task.job.queue(), Awaited::TaskEnd);
        }
        for job in effects.changed {
            self.reservations.handle_job_change(job);
            self.drains.note_change(job);
        }
        self.output.warnings.extend(effects.warnings);
    }

    /// Takes the rollouts forward and updates the jobs' indexes, and adds the checks that are due to `checks`.
    fn update_jobs(&mut self, now: Timestamp, checks: &mut DueChecks) {
        let is_trapped =
            |id, agent: &Agent| cordons::is_trapped(&self.cordons, &self.reservations, id, agent);
        self.jobs.reconcile(now, self.subscription.is_up(), &is_trapped, checks);
    }

    /// Asks the master about `operations`, if there is a subscription.
    fn reconcile_operations(&mut self, operations: OperationsToReconcile) {
        if self.subscription.is_up() && !operations.is_empty() {
            self.send(call::reconcile_operations(operations));
        }
    }

    /// Suppresses the roles in which nothing wants offers, and revives the others when that is due.
    fn suppress_or_revive(&mut self, now: Timestamp) {
        if self.reservations.take_revive_request() {
            self.revive.request_revive();
        }
        // A round under way may yet refuse offers for reasons that a revive is meant to undo.
        if !self.subscription.is_up() || self.offers.is_round_under_way() {
            return;
        }
        let wants_offers = |role: &str| {
            let for_jobs = !self.paused && self.jobs.wants(role);
            let for_holdings =
                self.reservations.wanted_roles(self.paused).any(|wanted| wanted == role);
            // Nothing can be reserved for `*`, so it has no orphans.
            let for_orphans = self.subscription.is_scanning_for_orphans() && role != "*";
            for_jobs || for_holdings || for_orphans
        };
        self.revive.poll(now, &self.config.roles, wants_offers, &mut self.output.calls_after_store);
    }

    /// Everything that has changed since this was last called, in an order in which it can be
    /// applied.
    fn take_changes(&mut self) -> Vec<SchedulerChange> {
        let mut changes = Vec::new();
        let meta = self.meta();
        if meta != self.stored_meta {
            self.stored_meta = meta.clone();
            changes.push(SchedulerChange::Meta(meta));
        }

        // A job that has been forgotten since it changed needs only its removal stored.
        let unsaved = self.jobs.take_unsaved();
        changes.reserve(unsaved.desired.len() + unsaved.instances.len());
        for record in unsaved.desired.into_iter().filter_map(|id| self.jobs.get(id)) {
            changes.push(SchedulerChange::Desired(record.id, record.desired.clone()));
        }
        for id in unsaved.instances {
            if let Some(instance) = self.jobs.get(id.job).and_then(|job| job.instance(id.number)) {
                changes.push(SchedulerChange::Instance(id.job, id.number, instance.clone()));
            }
        }
        for (id, instance_count) in unsaved.forgotten {
            changes.push(SchedulerChange::Forget(id, instance_count));
        }

        for (id, holding) in self.reservations.take_unsaved() {
            changes.push(SchedulerChange::Holding(id, holding.map(Box::new)));
        }
        for hostname in mem::take(&mut self.unsaved_cordons) {
            let cordon = self.cordons.get(&hostname).cloned();
            changes.push(SchedulerChange::Cordon(hostname, cordon));
        }
        changes.extend(self.preemption.claims.take_unsaved().map(SchedulerChange::Claims));
        changes
    }
}
