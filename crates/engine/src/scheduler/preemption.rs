//! Making room for waiting tasks, as the `preemption` policy decides.
//!
//! 1. When something has changed (`schedule`), the scheduler starts a review (`review`).
//! 2. The review's remedies become [claims](crate::Claim), once haggle is sure of what is free (`free`, `commit`).
//! 3. A claim's victims are killed, and its room is kept from everyone else until its task has that (`claims`).
//!
//! The operator's rate and a back-off bound all of it (`restraint`). This file keeps those parts up to date.

mod claims;
mod commit;
mod free;
mod restraint;
mod review;
mod schedule;

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use haggle_mesos::proto::AgentId;
use haggle_mesos::{Agent, Offer};
use haggle_model::policy::{Policies, Stage};
use haggle_model::{Amounts, JobId, QueueName, Reuse, Timestamp, earliest};

use self::claims::Claims;
use self::free::{FreeEstimates, SurveyTarget};
use self::restraint::Restraint;
use self::schedule::ReviewSchedule;
use super::Scheduler;
use super::frameworks::Awaited;
use super::jobs::{Effects, JobRecord, Jobs};
use crate::claim::{Claim, PreemptedFor, Victim};
use crate::proxy::Allocation;

/// The scheduler's state for preemption. Only the claims are stored.
#[derive(Default)]
pub(super) struct PreemptionState {
    /// Whether the stage has a policy in service or a shadow. Without either, nothing here is kept up to date.
    is_active: bool,
    is_shadowed: bool,
    pub(super) claims: Claims,
    pub(super) schedule: ReviewSchedule,
    free: FreeEstimates,
    restraint: Restraint,
    /// Whether a job may have fewer tasks waiting than it has claims.
    may_have_surplus: bool,
    /// Whether the claims or the survey have changed since the gateway's orders were last made of them.
    have_orders_changed: bool,
}

impl PreemptionState {
    /// Carries on with the stored `claims`. What `jobs` have on record of preemptions still counts against the rate.
    pub(super) fn restore(claims: Vec<Claim>, jobs: &Jobs, policies: &Policies) -> Self {
        let attempts = jobs
            .iter()
            .flat_map(|record| &record.instances)
            .flat_map(|instance| &instance.attempts);
        let mut state = Self {
            claims: Claims::restore(claims),
            restraint: Restraint::after(
                attempts.filter_map(|attempt| Some(attempt.preempted_for.as_ref()?.time)),
            ),
            may_have_surplus: true,
            have_orders_changed: true,
            ..Self::default()
        };
        state.handle_policies(policies, false);
        state
    }

    pub(super) fn is_shadowed(&self) -> bool {
        self.is_shadowed
    }

    /// Takes new policies. Without a preemption policy in service, no room is kept any longer.
    pub(super) fn handle_policies(&mut self, policies: &Policies, is_shadowed: bool) {
        let is_in_service =
            policies.stage(Stage::Preemption).iter().any(|policy| !policy.quarantined);
        self.is_active = is_in_service || is_shadowed;
        self.is_shadowed = is_shadowed;
        self.claims.bounds = policies.queues().preemption;
        if !is_in_service {
            self.claims.end_where(|_| true);
            self.free = FreeEstimates::default();
        }
        self.restraint.forget_failures();
        self.schedule = ReviewSchedule::default();
        self.schedule.note_change();
        self.have_orders_changed = true;
    }

    pub(super) fn begin_round(&mut self) {
        self.free.begin_round();
    }

    /// Takes what has happened to the jobs and their tasks.
    pub(super) fn handle_effects(&mut self, now: Timestamp, effects: &Effects) {
        if !self.is_active {
            return;
        }
        for task in &effects.started {
            self.free.take(&task.agent, &task.amounts, &task.reuse);
            self.restraint.is_at_rest = false;
        }
        for (task, id) in &effects.ended {
            self.handle_end(now, &task.agent, &task.amounts, &task.reuse, Some(id));
        }
        if effects.needs_revive || !effects.started.is_empty() || !effects.changed.is_empty() {
            self.schedule.note_change();
            self.may_have_surplus = true;
        }
    }

    /// Takes a task or an executor that a framework behind the gateway has launched.
    pub(super) fn handle_framework_launch(
        &mut self,
        Allocation { agent, amounts, reuse, .. }: &Allocation,
    ) {
        if self.is_active {
            self.free.take(agent, amounts, reuse);
            self.note_change_on(&agent.id);
        }
    }

    /// Takes the end of a `task`, or of an executor, that held `amounts` of `agent`.
    pub(super) fn handle_end(
        &mut self,
        now: Timestamp,
        agent: &Arc<Agent>,
        amounts: &Amounts,
        reuse: &Reuse,
        task: Option<&Victim>,
    ) {
        if !self.is_active {
            return;
        }
        self.free.release(agent, amounts, reuse);
        self.note_change_on(&agent.id);
        if let Some(task) = task.filter(|_| !self.claims.is_empty()) {
            self.claims.handle_end(now, &agent.id, task);
            self.have_orders_changed = true;
        }
    }

    /// Notes that a task or a holding of `job`, in `queue`, has been placed on `agent`.
    pub(super) fn handle_placement(&mut self, job: JobId, queue: &QueueName, agent: &AgentId) {
        if !self.claims.is_empty() && self.claims.fulfil(job, agent) {
            self.restraint.handle_success(job, queue);
        }
    }

    /// Forgets an agent that the master has lost, and ends the claims there.
    pub(super) fn handle_agent_failure(&mut self, agent: &AgentId) {
        self.free.forget_agents(|id| id == agent);
        self.claims.end_where(|claim| claim.agent.id == *agent);
    }

    /// Ends the claims on a host that has been cordoned.
    pub(super) fn handle_cordon(&mut self, hostname: &str) {
        self.claims.end_where(|claim| claim.agent.hostname == hostname);
    }

    fn note_change_on(&mut self, agent: &AgentId) {
        self.free.note_change(agent);
        self.restraint.is_at_rest = false;
        self.schedule.note_change();
    }

    fn set_survey(&mut self, now: Timestamp, targets: Vec<SurveyTarget>) {
        self.have_orders_changed |= !targets.is_empty() || self.free.targets().next().is_some();
        self.free.set_survey(now, targets);
    }
}

impl Scheduler {
    /// Until when no room is made for `job`, if it or its queue is backing off because room was made in vain.
    pub fn preemption_paused_until(&self, now: Timestamp, job: &JobRecord) -> Option<Timestamp> {
        self.preemption.restraint.paused_until(now, job.id, job.desired.job.queue())
    }

    /// When a claim expires, or the next review is due.
    pub fn preemption_timeout(&self) -> Option<Timestamp> {
        let expiry = self.subscription.is_up().then(|| self.preemption.claims.timeout()).flatten();
        if self.offers.is_round_under_way() { expiry } else { earliest(expiry, self.review_time()) }
    }

    /// Learns what is free from the decisions that a round has just added to the output, from the one at `first` on.
    pub(super) fn note_leftovers(&mut self, now: Timestamp, first: usize) {
        if !self.preemption.is_active {
            return;
        }
        // The round's launches must be counted first, since they are out of the leftovers already.
        self.reconcile_jobs(now);
        let decisions = self
            .output
            .decisions
            .iter()
            .skip(first)
            .filter(|decision| decision.operations.is_empty());
        let leftovers: Vec<Offer> =
            decisions.map(|decision| decision.clone().into_leftover()).collect();
        if self.preemption.free.handle_leftovers(now, leftovers) {
            self.preemption.schedule.note_change();
        }
    }

    /// Takes the frameworks' tasks that ended before a restart off the claims.
    pub(super) fn forget_ended_victims(&mut self) {
        let frameworks = &self.cluster.frameworks;
        self.preemption.claims.forget_victims(|victim| {
            victim
                .framework
                .as_ref()
                .is_some_and(|id| frameworks.get(id).and_then(|own| own.task(victim)).is_none())
        });
    }

    /// Ends the claims that have expired or are no longer needed, and gives their room back to everyone.
    pub(super) fn update_claims(&mut self, now: Timestamp) {
        if mem::take(&mut self.preemption.may_have_surplus) {
            let mut tasks_left = BTreeMap::new();
            self.preemption.claims.end_where(|claim| {
                let waiting = || self.jobs.get(claim.job).map_or(0, |job| job.counts(now).waiting);
                let left = tasks_left.entry(claim.job).or_insert_with(waiting);
                mem::replace(left, left.saturating_sub(1)) == 0
            });
        }
        if self.subscription.is_up() && !self.preemption.claims.is_empty() {
            self.expire_claims(now);
        }
        if self.paused {
            self.preemption.set_survey(now, Vec::new());
        }
        for claim in mem::take(&mut self.preemption.claims.ended) {
            self.handle_room(&claim.queue, Awaited::TaskEnd);
            self.revive.request_revive();
            self.preemption.schedule.note_change();
            self.preemption.have_orders_changed = true;
        }
        if mem::take(&mut self.preemption.have_orders_changed) {
            self.update_orders(now);
        }
    }

    fn expire_claims(&mut self, now: Timestamp) {
        let max_keep = self.policies.queues().preemption.max_keep;
        for claim in self.preemption.claims.take_expired(now) {
            if self.paused {
                continue;
            }
            self.preemption.restraint.handle_failure(now, &claim, max_keep);
            let (job, hostname) = (&claim.name, &claim.agent.hostname);
            self.output.warnings.push(if claim.is_keep() {
                format!("{hostname} is no longer kept for the job `{job}`, since no task there ended within `max_keep`")
            } else {
                format!(
                    "the job `{job}` did not get the room that was made for it on {hostname}, so preemption for it \
                     backs off; a framework outside the gateway may have taken that room, or a Mesos quota may hold it back"
                )
            });
        }
    }

    /// Tells the gateway which agents to keep from its frameworks, and which of their tasks to kill.
    fn update_orders(&mut self, now: Timestamp) {
        let claims = &self.preemption.claims;
        let surveyed = self
            .preemption
            .free
            .targets()
            .map(|target| (target.agent.id.clone(), target.job.clone()));
        let claimed = claims.iter().map(|claim| (claim.agent.id.clone(), claim.name.clone()));
        self.orders.kept_agents = surveyed.chain(claimed).collect();
        self.orders.victims.clear();
        for claim in claims.iter() {
            let preempted_for =
                PreemptedFor { job: claim.name.clone(), queue: claim.queue.clone(), time: now };
            let victims = claim.victims().iter().filter(|victim| victim.framework.is_some());
            self.orders
                .victims
                .extend(victims.map(|victim| (victim.clone(), preempted_for.clone())));
        }
    }
}
