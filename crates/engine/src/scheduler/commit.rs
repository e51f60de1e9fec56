//! Ending a round: acting on its plan. Time has passed since the snapshot, so each part of the plan
//! is checked again first, and is left out if it has become stale.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use haggle_mesos::proto::offer::Operation;
use haggle_mesos::proto::{OfferId, TaskInfo};
use haggle_mesos::{Offer, call};
use haggle_model::policy::Policies;
use haggle_model::{Timestamp, impossible};

use super::Scheduler;
use super::accept::{AcceptBuilder, Accepts, at_position};
use crate::decision::Decision;
use crate::reason::Cause;
use crate::reservations::{OfferOwner, Tenant};
use crate::round::{Decline, Plan, Proposal, ProposedTenant};

impl Scheduler {
    /// Takes the plan that was made of the last snapshot, and answers each of its offers once.
    pub fn handle_plan(&mut self, now: Timestamp, plan: Plan) {
        let Some(round) = self.offers.end_round() else {
            return impossible!("a plan has come back, and no round was under way");
        };
        self.turns.handle_plan(now, &plan);
        // A policy that has been swapped out has no more say over reservations.
        let are_policies_current = Arc::ptr_eq(&plan.policies, &self.policies);
        if are_policies_current && let Some(review) = plan.review {
            self.reservations.apply_review(review);
        }
        self.note_cluster_inputs(plan.cluster_inputs);
        if round.is_void {
            return;
        }
        if let Some(review) = plan.preemption {
            if are_policies_current && !self.paused {
                self.commit_review(now, review);
            }
            return;
        }
        self.passed_over.handle_turns(now, plan.queue_turns);

        let mut accepts: Accepts = plan.offers.iter().map(|_| None).collect();
        let are_pools_current = round.pools_version == self.reservations.pools_version();
        for proposal in plan.proposals {
            let Some((offer, accept)) = at_position(&plan.offers, &mut accepts, proposal.offer)
            else {
                continue;
            };
            let accept = accept.get_or_insert_default();
            // Only a pool's reservations can be overtaken by those of another round.
            let is_current =
                are_policies_current && (are_pools_current || proposal.tenant.is_some());
            let operation = if is_current { self.reserve(now, offer, proposal) } else { None };
            match operation {
                Some(operation) => accept.operations.push(operation),
                None => accept.is_stale = true,
            }
        }
        self.launch_all(now, &plan.offers, plan.launches, &mut accepts);
        let first_decision = self.output.decisions.len();
        self.answer_offers(now, plan.offers, plan.declines, accepts, &plan.policies);

        for (id, reasons) in plan.reasons_by_job {
            // A job whose role is missing keeps that as its reason.
            if self.jobs.get(id).is_some_and(|job| self.missing_role(&job.desired.job).is_none()) {
                let reasons = self.turns.reasons(id).cloned().unwrap_or(reasons);
                self.jobs.set_pending_reasons(id, reasons);
            }
        }
        self.revive.request_revive_at(plan.valid_until);
        self.note_leftovers(now, first_decision);
    }

    /// Whether a task or a holding may still take something of `offer`.
    pub(super) fn can_use(&self, offer: &Offer) -> bool {
        !self.paused && !self.offers.is_rescinded(offer.id()) && !self.cordons.has(offer.agent())
    }

    /// Records a new holding and gives the operation that makes it, unless the proposal is stale.
    fn reserve(&mut self, now: Timestamp, offer: &Offer, proposal: Proposal) -> Option<Operation> {
        if !self.can_use(offer) {
            return None;
        }
        let mut tenant = None;
        if let Some(ProposedTenant { job, version, instance }) = proposal.tenant {
            let record =
                self.jobs.get(job).filter(|own| own.is_ready_for(instance, version, now))?;
            let spec = record.desired.version(version);
            self.preemption.handle_placement(job, spec.queue(), &offer.agent().id);
            tenant =
                Some(Tenant { job, name: spec.name.clone(), owner: spec.owner.clone(), instance });
        }
        let owner = OfferOwner { framework: None, principal: self.config.principal.clone() };
        self.reservations.reserve(offer, proposal, tenant, &owner, self.subscription.identity())
    }

    /// Accepts or declines each offer that has not been rescinded, and logs the decision.
    fn answer_offers(
        &mut self,
        now: Timestamp,
        offers: Vec<Offer>,
        planned_declines: Vec<Decline>,
        mut accepts: Accepts,
        policies: &Policies,
    ) {
        let mut declines = BTreeMap::<Option<Duration>, Vec<OfferId>>::new();
        self.output.decisions.reserve(offers.len());
        for (position, (offer, decline)) in offers.into_iter().zip(planned_declines).enumerate() {
            let accept = accepts.get_mut(position).and_then(Option::take);
            let is_stale = accept.as_ref().is_some_and(|accept| accept.is_stale);
            // The work that was left out must get another offer.
            if is_stale {
                self.revive.request_revive();
            }
            if self.offers.is_rescinded(offer.id()) {
                continue;
            }
            let Decline { reason, mut refusal } = decline;
            if let Some(accept) = &accept {
                refusal = accept.refusal(refusal);
            }
            let (outcome, operations) = match accept {
                Some(accept) if !accept.is_empty() => {
                    let AcceptBuilder { operations, tasks, placed, .. } = *accept;
                    self.accept(&offer, operations.clone(), tasks, refusal);
                    (Ok(placed), operations)
                }
                _ => {
                    declines.entry(refusal).or_default().push(offer.id().clone());
                    let reason = match (self.paused, is_stale) {
                        (true, _) => Cause::Paused.into(),
                        (false, true) => Cause::StalePlan.into(),
                        (false, false) => reason,
                    };
                    (Err(reason), Vec::new())
                }
            };
            self.output.decisions.push(Decision {
                time: now,
                offer,
                outcome,
                operations,
                refusal,
                policies: policies.summary().clone(),
                gateway: None,
            });
        }
        for (refusal, ids) in declines {
            self.output.declines.push(call::decline(ids, refusal));
        }
    }

    /// Queues the ACCEPT that applies `operations` to `offer`, and then launches `tasks` on it.
    fn accept(
        &mut self,
        offer: &Offer,
        mut operations: Vec<Operation>,
        tasks: Vec<TaskInfo>,
        refusal: Option<Duration>,
    ) {
        self.revive.count_launch(offer);
        if !tasks.is_empty() {
            operations.push(call::launch(tasks));
        }
        self.send(call::accept(offer.id().clone(), operations, refusal));
    }
}
