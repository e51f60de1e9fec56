//! Ending a review of preemption: making its claims, and having their victims killed.

use std::time::Duration;

use haggle_model::{Timestamp, impossible};

use super::free::SurveyTarget;
use crate::claim::{Claim, PreemptedFor, Preemption, Victim};
use crate::round::{PreemptionReview, Remedy};
use crate::scheduler::Scheduler;

/// How soon a review is held again after a fault, and how often one is held for a shadow. A shadow cannot ask for one.
const REPEAT_INTERVAL: Duration = Duration::from_secs(5);

impl Scheduler {
    /// Carries out a review's remedies, up to the first that is stale, is over the rate, or rests on an estimate. The
    /// later ones may depend on that one, so they wait for another review.
    pub(in crate::scheduler) fn commit_review(&mut self, now: Timestamp, review: PreemptionReview) {
        let PreemptionReview { remedies, postponed, is_cut_short, fault, valid_until, .. } = review;
        self.reconcile_jobs(now);
        let mut remedies = remedies.into_iter().peekable();
        let mut has_claimed = false;
        let mut to_survey = Vec::new();
        while let Some(Remedy { claim, free }) = remedies.peek() {
            let max_per_minute = self.policies.queues().preemption.max_per_minute;
            if let Some(time) =
                self.preemption.restraint.wait_for_rate(now, claim.victims().len(), max_per_minute)
            {
                self.output.warnings.push(format!(
                    "preemption waits, since it has reached `max_per_minute = {max_per_minute}` of [preemption]"
                ));
                self.preemption.schedule.request_at(Some(time));
                break;
            }
            if !self.is_claim_current(now, claim) {
                self.preemption.schedule.note_change();
                break;
            }
            if !claim.is_keep()
                && !self.preemption.free.is_confirmed(now, &claim.agent.id, &free.role)
            {
                to_survey = survey_targets(remedies, max_per_minute);
                self.revive.request_revive();
                break;
            }
            if let Some(remedy) = remedies.next() {
                self.make_claim(now, remedy.claim);
                has_claimed = true;
            }
        }

        let preemption = &mut self.preemption;
        preemption.set_survey(now, to_survey);
        preemption.schedule.postpone(postponed, valid_until);
        let is_repeated =
            preemption.is_shadowed || (fault.is_some() && preemption.schedule.note_fault());
        preemption.schedule.request_at(valid_until);
        preemption.schedule.request_at((is_cut_short && has_claimed).then_some(now));
        preemption.schedule.request_at(is_repeated.then_some(now + REPEAT_INTERVAL));
    }

    /// Whether the claim's job still waits, and all of its victims can still be preempted.
    fn is_claim_current(&self, now: Timestamp, claim: &Claim) -> bool {
        let is_preemptible = |victim: &Victim| match &victim.framework {
            None => self.jobs.live_task(&victim.task).is_some_and(|(record, attempt)| {
                record.desired.job.preemptible && !attempt.kill_requested
            }),
            Some(id) => self.cluster.frameworks.get(id).is_some_and(|framework| {
                framework.job.preemptible
                    && framework.is_connected
                    && framework.task(victim).is_some()
            }),
        };
        let is_waiting =
            self.jobs.get(claim.job).is_some_and(|job| job.next_ready(0, now).is_some());
        is_waiting && !self.cordons.has(&claim.agent) && claim.victims().iter().all(is_preemptible)
    }

    /// Records `claim`, and requests its victims' kills. Both are stored before any kill is sent.
    fn make_claim(&mut self, now: Timestamp, claim: Claim) {
        let preempted_for =
            PreemptedFor { job: claim.name.clone(), queue: claim.queue.clone(), time: now };
        for victim in claim.victims() {
            let job = match &victim.framework {
                Some(id) => self.cluster.frameworks.get(id).map(|framework| framework.job.clone()),
                None => {
                    self.jobs.preempt(now, &victim.task, preempted_for.clone());
                    self.jobs
                        .live_task(&victim.task)
                        .map(|(record, task)| record.version_of(task).clone())
                }
            };
            let Some(job) = job else {
                impossible!("the victim `{}` has no job", victim.task);
                continue;
            };
            self.preemption.restraint.count_preemption(now);
            self.output.preemptions.push(Preemption {
                task: victim.task.clone(),
                job: job.name.clone(),
                queue: job.queue().clone(),
                agent: claim.agent.clone(),
                preempted_for: preempted_for.clone(),
            });
        }
        self.output.claims.push(claim.clone());
        self.preemption.claims.add(now, claim);
        self.preemption.have_orders_changed = true;
        self.revive.request_revive();
    }
}

/// The agents of those `remedies` that preempt, as far as one minute's rate could reach.
fn survey_targets(
    remedies: impl Iterator<Item = Remedy>,
    max_per_minute: u32,
) -> Vec<SurveyTarget> {
    let mut targets = Vec::new();
    let mut victims = 0;
    for Remedy { claim, free } in remedies.filter(|remedy| !remedy.claim.is_keep()) {
        victims += claim.victims().len();
        if victims > max_per_minute as usize {
            break;
        }
        targets.push(SurveyTarget { agent: claim.agent, free, job: claim.name });
    }
    targets
}
