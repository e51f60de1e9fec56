//! Runs a case's rounds in order, and compares each with what is expected.
//!
//! From one round to the next, launched tasks go on running, the other instances go on waiting, and each
//! agent's unused offers add up to a streak. Holdings do not carry over: each round lists its own.
//!
//! If there is a preemption policy, a review follows each round. The tasks that it preempts end at once.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use haggle_engine::{
    AgentLoad, Claim, FreeResources, HoldingInfo, HoldingsSnapshot, PendingJob, Planner,
    PortHistories, PreemptionInput, QueueSnapshot, RoundInput, RoundKind, RoundResult, RunningTask,
    check_data,
};
use haggle_mesos::Agent;
use haggle_mesos::proto::AgentId;
use haggle_model::policy::Stage;
use haggle_model::{
    Amounts, ClusterState, JobId, JobSpec, Need, RunningJobs, Timestamp, Usage, text,
};

use super::{CaseRound, DEFAULT_ROLE, PreparedCase};

/// What a case's rounds so far have left.
#[derive(Default)]
struct Progress {
    /// The admitted jobs, in their order of arrival.
    jobs: Vec<AdmittedJob>,
    /// Each running task and its agent, the oldest first.
    tasks: Vec<(RunningTask, Arc<Agent>)>,
    /// How many tasks there have been. Each has its number in its id.
    task_count: usize,
    /// How many of `tasks` were running before the offers of the latest round.
    launched_before: usize,
    streaks: HashMap<AgentId, u32>,
}

struct AdmittedJob {
    job: Arc<JobSpec>,
    submitted: Timestamp,
    /// How many of the job's instances have been launched.
    launched: u32,
}

impl PreparedCase {
    /// Runs the case's rounds, and describes the first thing that is not as expected.
    pub(crate) fn check(&self) -> Result<(), String> {
        self.check_policy()?;
        let mut planner = Planner::default();
        let mut progress = Progress::default();
        for (number, round) in (1..).zip(&self.rounds) {
            let result = self.check_round(round, &mut progress, &mut planner);
            result.map_err(
                |why| if number == 1 { why } else { format!("in round {number}, {why}") },
            )?;
        }
        Ok(())
    }

    /// Has the policy check the case's settings and data.
    pub(crate) fn check_policy(&self) -> Result<(), String> {
        haggle_catalog::check_settings(&self.policy).map_err(|error| error.to_string())?;
        match self.policies.data().get(&self.policy.name) {
            Some(data) => check_data(&self.policy, data).map_err(|error| error.to_string()),
            None => Ok(()),
        }
    }

    /// The input of each of the case's rounds, whether or not they come out as expected.
    pub(crate) fn inputs(&self) -> Vec<RoundInput> {
        let mut planner = Planner::default();
        let mut progress = Progress::default();
        let mut inputs = Vec::new();
        for round in &self.rounds {
            for (draft, _) in &round.jobs {
                if let Ok(job) = planner.admit(&self.policies, round.time, draft.clone()) {
                    progress.jobs.push(AdmittedJob { job, submitted: round.time, launched: 0 });
                }
            }
            let input = progress.begin(round, &self.policy.name);
            progress.finish(round, &planner.evaluate(input.clone(), self.policies.clone()));
            inputs.push(input);
            if let Some(review) = self.review(round, &progress) {
                progress.preempt(&planner.evaluate(review.clone(), self.policies.clone()).claims);
                inputs.push(review);
            }
        }
        inputs
    }

    fn check_round(
        &self,
        round: &CaseRound,
        progress: &mut Progress,
        planner: &mut Planner,
    ) -> Result<(), String> {
        for (draft, expectation) in &round.jobs {
            let admitted = planner.admit(&self.policies, round.time, draft.clone());
            expectation.check(&**draft, &admitted)?;
            progress.jobs.extend(admitted.map(|job| AdmittedJob {
                job,
                submitted: round.time,
                launched: 0,
            }));
        }
        if let Some(name) = round
            .ended
            .iter()
            .find(|&name| progress.tasks.iter().all(|(task, _)| task.job.name.as_str() != name))
        {
            return Err(format!("`ended` has `{}`, which has no task", text::one_line(name, 128)));
        }
        let result =
            planner.evaluate(progress.begin(round, &self.policy.name), self.policies.clone());
        check_no_faults(&result)?;
        for ((_, expectation), outcome) in round.offers.iter().zip(&result.outcomes) {
            if let Some(unmet) = expectation.first_unmet(outcome) {
                return Err(format!(
                    "on {}, expected {unmet}, and got: {outcome}",
                    outcome.hostname
                ));
            }
        }
        for (holding, expectation) in &round.holdings {
            expectation.check(holding, &result.trims)?;
        }
        progress.finish(round, &result);

        let mut claims = Vec::new();
        if let Some(review) = self.review(round, progress) {
            let result = planner.evaluate(review, self.policies.clone());
            check_no_faults(&result)?;
            claims = result.claims;
        }
        let kept = claims
            .iter()
            .filter(|claim| claim.is_keep())
            .map(|claim| claim.agent.hostname.to_string());
        round.review.check(progress.preempt(&claims), kept.collect())
    }

    /// The review of preemption that follows `round`, if that stage has a policy.
    fn review(&self, round: &CaseRound, progress: &Progress) -> Option<RoundInput> {
        (!self.policies.stage(Stage::Preemption).is_empty()).then(|| progress.review(round))
    }
}

impl Progress {
    /// Ends and starts the tasks that `round` lists, and returns its input. Its holdings are `policy`'s.
    fn begin(&mut self, round: &CaseRound, policy: &Arc<str>) -> RoundInput {
        self.tasks
            .retain(|(task, _)| round.ended.iter().all(|name| name != task.job.name.as_str()));
        for (job, agent) in &round.running {
            let own = self.jobs.iter().find(|own| own.job.name == job.name);
            self.start(own.map_or(job, |own| &own.job).clone(), agent, round.time);
        }
        self.launched_before = self.tasks.len();

        let held = round
            .holdings
            .iter()
            .map(|(holding, _)| HoldingInfo { policy: policy.clone(), ..holding.clone() });
        let kind = RoundKind::Jobs {
            pending_jobs: self.pending_jobs(),
            queues: self.queues(),
            holdings: HoldingsSnapshot {
                held: held.collect(),
                review_due: true,
                ..HoldingsSnapshot::default()
            },
            ports: Some(PortHistories::default()),
        };
        let offers = round.offers.iter().map(|(offer, _)| offer);
        RoundInput {
            time: round.time,
            streaks: offers
                .clone()
                .map(|offer| self.streaks.get(&offer.agent().id).copied().unwrap_or(0))
                .collect(),
            offers: offers.cloned().collect(),
            cluster: self.cluster(round),
            kind,
        }
    }

    /// Starts the tasks that `round` has launched, and updates the streaks.
    fn finish(&mut self, round: &CaseRound, result: &RoundResult) {
        for ((offer, _), outcome) in round.offers.iter().zip(&result.outcomes) {
            let streak = self.streaks.entry(offer.agent().id.clone()).or_default();
            *streak = if outcome.tasks.is_empty() { *streak + 1 } else { 0 };
            for (name, _) in &outcome.tasks {
                if let Some(own) = self.jobs.iter_mut().find(|own| own.job.name.as_str() == name) {
                    own.launched += 1;
                    let job = own.job.clone();
                    self.start(job, offer.agent(), round.time);
                }
            }
        }
    }

    fn start(&mut self, job: Arc<JobSpec>, agent: &Arc<Agent>, time: Timestamp) {
        self.tasks.push((RunningTask::of(job, self.task_count, time), agent.clone()));
        self.task_count += 1;
    }

    /// A review of preemption after `round`. Nothing is free but what that round has left of its offers.
    fn review(&self, round: &CaseRound) -> RoundInput {
        let load = |agent: &Arc<Agent>, role: &str, amounts| AgentLoad {
            agent: agent.clone(),
            free: vec![FreeResources { role: role.into(), amounts, last_offer: None }],
            tasks: Vec::new(),
        };
        let mut loads = BTreeMap::new();
        for (offer, _) in &round.offers {
            let role = offer.role().unwrap_or(DEFAULT_ROLE);
            loads.insert(
                &offer.agent().id,
                load(offer.agent(), role, Amounts::of(offer.resources())),
            );
        }
        for (position, (task, agent)) in self.tasks.iter().enumerate() {
            let role = task.job.placement.role.as_deref().unwrap_or(DEFAULT_ROLE);
            let load =
                loads.entry(&agent.id).or_insert_with(|| load(agent, role, Amounts::default()));
            load.tasks.push(task.clone());
            for free in load.free.iter_mut().filter(|_| position >= self.launched_before) {
                free.amounts -= &task.amounts;
            }
        }
        let input = PreemptionInput {
            agents: loads.into_values().collect(),
            may_keep: true,
            ..PreemptionInput::default()
        };
        let kind = RoundKind::Preemption {
            pending_jobs: self.pending_jobs(),
            queues: self.queues(),
            input,
        };
        RoundInput { cluster: self.cluster(round), ..RoundInput::new(round.time, Vec::new(), kind) }
    }

    /// Ends the victims of `claims`, and returns the name of each one's job. Those of the case's own jobs wait again.
    fn preempt(&mut self, claims: &[Claim]) -> Vec<String> {
        let is_victim =
            |task: &RunningTask| claims.iter().any(|claim| claim.victims().contains(&task.id));
        let mut names = Vec::new();
        for (task, _) in self.tasks.extract_if(.., |(task, _)| is_victim(task)) {
            if let Some(own) = self.jobs.iter_mut().find(|own| own.job.name == task.job.name) {
                own.launched = own.launched.saturating_sub(1);
            }
            names.push(task.job.name.to_string());
        }
        names
    }

    fn cluster(&self, round: &CaseRound) -> ClusterState {
        let mut running = RunningJobs::default();
        for (task, agent) in &self.tasks {
            running.add(agent, &task.job);
        }
        ClusterState { totals: round.totals.clone(), running }
    }

    fn queues(&self) -> QueueSnapshot {
        QueueSnapshot::of_tasks(self.tasks.iter().map(|(task, _)| task))
    }

    fn pending_jobs(&self) -> Vec<PendingJob> {
        (0..).zip(&self.jobs).map(|(number, job)| self.pending_job(JobId(number), job)).collect()
    }

    /// A job as a round sees it. Each of its tasks counts against its caps with the least that it needs.
    fn pending_job(
        &self,
        id: JobId,
        AdmittedJob { job, submitted, launched }: &AdmittedJob,
    ) -> PendingJob {
        let own_tasks = self.tasks.iter().filter(|(task, _)| task.job.name == job.name);
        let placements: Vec<Arc<Agent>> = own_tasks.map(|(_, agent)| agent.clone()).collect();
        let used: Usage = placements.iter().map(|_| Need::floor(&job.placement.needs)).sum();
        let untried = *launched..job.instances;
        PendingJob {
            id,
            waiting: untried.len() as u32,
            waiting_since: (!untried.is_empty()).then_some(*submitted),
            untried,
            ..PendingJob::idle(job.clone(), used, placements)
        }
    }
}

/// Describes the first fault of any policy in a round, if there was one.
pub(crate) fn check_no_faults(result: &RoundResult) -> Result<(), String> {
    match result.policy_usage.iter().flat_map(|usage| &usage.faults).next() {
        Some(fault) => Err(format!("`{}` failed: {}", fault.policy, fault.text)),
        None => Ok(()),
    }
}
