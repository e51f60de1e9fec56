//! Turning a run that has ended into a [`Forecast`].

use std::collections::BTreeMap;

use haggle_engine::ClusterView;
use haggle_model::text::count;
use haggle_model::{JobName, JobSpec, ReasonCount};

use super::Simulation;
use super::queues::Outcome;
use crate::forecast::{Forecast, NeverRan, Waits, seconds};

impl Simulation<'_> {
    pub(super) fn into_forecast(mut self, seed: u64) -> Forecast {
        let never_ran = self.never_ran();
        let jobs = &self.experiment.workload.jobs;
        let mut waiting = BTreeMap::new();
        let mut tasks_refused = 0;
        for ((job, admitted), status) in
            jobs.iter().zip(&self.experiment.admitted).zip(self.jobs.statuses())
        {
            if let Ok(spec) = admitted {
                *waiting.entry(spec.queue()).or_default() += u64::from(status.waiting);
            }
            if status.refusal.is_some() {
                tasks_refused += u64::from(job.draft.job().instances);
            }
        }
        let start = jobs.iter().map(|job| job.submit_at).min().unwrap_or(0);
        let end = self.tasks.last_time.max(start);
        let summary = self.timeline.summarize(start, end);
        let tasks_waiting = waiting.values().sum();
        let outcome = Outcome {
            tasks: &self.tasks.started,
            waiting,
            preemptions: &self.preemptions,
            makespan: seconds(start)..seconds(end),
            capacity: self.totals.sum(),
        };
        let queues = outcome.by_queue(self.experiment.policies.queues());

        let policies = self.costs.into_vec();
        for cost in &policies {
            if let Some(fault) = &cost.last_fault {
                self.notes.push(format!(
                    "The policy `{}` faulted, and is not quarantined in a simulation: {fault}",
                    cost.name
                ));
            }
        }
        if self.tasks.has_stopped_restarts {
            self.notes.push(
                "A job with `restart = \"always\"` would be restarted for ever. Once the other work was over, its \
                 tasks were left running."
                    .to_owned(),
            );
        }
        if self.tasks.unrecorded > 0 {
            self.notes.push(format!(
                "The recording has no run time for {}. Each runs for as long as the median finished task of its \
                 job, or never ends if there is none.",
                count(self.tasks.unrecorded, "task")
            ));
        }
        Forecast {
            seed,
            tasks_started: self.tasks.started.len(),
            tasks_waiting,
            tasks_refused,
            makespan_seconds: seconds(end - start),
            wait_seconds: Waits::of(self.tasks.waits),
            utilization: summary.utilization,
            peak_utilization: summary.peak_utilization,
            stranded: summary.stranded,
            stranded_at_end: summary.stranded_at_end,
            preemptions: self.preemptions.values().sum(),
            queues,
            offers: self.offers,
            declines: self.declines,
            faults: policies.iter().map(|cost| cost.faults).sum(),
            fuel: policies.iter().fold(0, |sum, cost| cost.fuel.saturating_add(sum)),
            policies,
            never_ran,
            timeline: summary.periods,
            notes: self.notes,
            tasks: self.tasks.started,
            timing: self.timing,
        }
    }

    fn never_ran(&mut self) -> Vec<NeverRan> {
        let mut reasons = self.explain_waiting_jobs();
        let mut never_ran = Vec::new();
        for (job, status) in self.experiment.workload.jobs.iter().zip(self.jobs.statuses()) {
            let spec = job.draft.job();
            let why = status
                .scheduler_name
                .as_ref()
                .and_then(|name| reasons.remove(name))
                .unwrap_or_default();
            let (tasks, message) = if let Some(refusal) = &status.refusal {
                (spec.instances, format!("refused: {refusal}"))
            } else if status.cancelled > 0 {
                (status.cancelled, "killed while it waited".to_owned())
            } else if status.waiting > 0 {
                let cause = main_reason(spec, &why)
                    .map_or("no agent has anything for its roles", |reason| &reason.message);
                let is_too_large = !spec.placement.revocable && self.timeline.is_too_large(spec);
                let remark = if is_too_large { "; it is too large for every agent" } else { "" };
                (status.waiting, format!("{cause}{remark}"))
            } else {
                continue;
            };
            never_ran.push(NeverRan { job: spec.name.clone(), tasks, message, why });
        }
        never_ran
    }

    /// What keeps each waiting job off each agent, as `job why` would say it.
    fn explain_waiting_jobs(&mut self) -> BTreeMap<JobName, Vec<ReasonCount>> {
        let dry_run = self.scheduler.dry_run(self.time_of_day(), None);
        let (master, roles) = (&self.master, self.experiment.roles());
        self.planner.explain(dry_run, |job_role| {
            let mut offers = Vec::new();
            for role in roles.iter().filter(|&role| job_role.is_none_or(|own| own == role)) {
                for machine in master.machines().filter(|machine| machine.is_in_service()) {
                    let offer = machine.offer(format!("{role}-{}", machine.id).into(), role);
                    offers.extend(haggle_mesos::Offer::try_from(offer).ok());
                }
            }
            ClusterView { offers, ..ClusterView::default() }
        })
    }
}

/// The one of `why` that says most about a waiting `job`: a fault, or else the shortage on the agents that came
/// nearest, or else the commonest reason. An agent is counted under the first need that it cannot meet, so the
/// nearest ones are those that lack the latest need.
fn main_reason<'a>(job: &JobSpec, why: &'a [ReasonCount]) -> Option<&'a ReasonCount> {
    let shortage_of = |name| {
        why.iter().find(|reason| reason.is_shortage() && reason.resource.as_ref() == Some(name))
    };
    let fault = why.iter().find(|reason| reason.is_fault());
    let nearest_shortage =
        job.placement.needs.iter().rev().find_map(|need| shortage_of(&need.name));
    fault.or(nearest_shortage).or(why.first())
}
