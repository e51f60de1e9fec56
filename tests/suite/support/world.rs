//! The engine's virtual-time [`Cluster`], with the real components, job files and the stored format.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

use haggle_engine::proxy::{GatewayChange, GatewayState};
use haggle_engine::virtual_time::{Cluster, Faults, NoFaults, Stored};
use haggle_engine::{
    Attempt, Config, HoldingChange, JobRecord, Plan, SchedulerChange, SchedulerState, Snapshot,
    UpdateOutcome,
};
use haggle_formats::migrate::CURRENT;
use haggle_mesos::proto::TaskState;
use haggle_mesos::proto::scheduler::Event;
use haggle_mesos::proto::scheduler::call::Type;
use haggle_mesos::spell;
use haggle_model::policy::Policies;
use haggle_model::{AgentTotals, JobSpec, JobState, PolicySet, RolloutKind};
use haggle_sim::{Machine, Master, Task};
use haggle_store::{Batch, Entries, Loaded};

use super::policies;

/// A [`Cluster`] on a simulated master, with shorthands for tests.
pub(crate) struct World<F = NoFaults>(Cluster<Master, F>);

/// An agent that is described as `HOSTNAME RESOURCES [ATTRIBUTES]`.
pub(crate) fn machine(description: &str) -> Machine {
    let words: Vec<&str> = description.split(' ').collect();
    Machine::new(words[0], words[1], words.get(2).unwrap_or(&"")).unwrap()
}

/// A job with this name and the `rest` of its file, in which `;;` is a line break. Unless `rest`
/// has a command, the job's tasks run until they are killed.
pub(crate) fn job(name: &str, rest: &str) -> JobSpec {
    haggle_input::job::parse(&job_file(name, rest)).unwrap()
}

fn job_file(name: &str, rest: &str) -> String {
    let command = if rest.contains("command") { "" } else { "command = 'serve'" };
    format!("name = '{name}'\n{command}\n{}", rest.replace(";;", "\n"))
}

/// The entries in which a store would keep the scheduler's and the gateway's state.
pub(crate) fn written(stored: &SchedulerState, gateway: &GatewayState) -> Entries {
    let mut batch = Batch::default();
    batch.add_scheduler_change(SchedulerChange::Meta(stored.meta.clone()));
    for (&id, (record, instances)) in &stored.jobs {
        batch.add_scheduler_change(SchedulerChange::Desired(id, record.clone()));
        for (number, instance) in (0..).zip(instances) {
            batch.add_scheduler_change(SchedulerChange::Instance(id, number, instance.clone()));
        }
    }
    for (&id, holding) in &stored.holdings {
        batch.add_scheduler_change(SchedulerChange::Holding(id, Some(Box::new(holding.clone()))));
    }
    batch.add_scheduler_change(SchedulerChange::Claims(stored.claims.clone()));
    for (hostname, cordon) in stored.cordons.iter() {
        batch.add_scheduler_change(SchedulerChange::Cordon(
            hostname.to_owned(),
            Some(cordon.clone()),
        ));
    }
    for (id, (registration, allocations)) in &gateway.frameworks {
        batch.add_gateway_change(GatewayChange::Registration(
            id.clone(),
            Some(Box::new(registration.clone())),
        ));
        for (&number, allocation) in allocations {
            batch.add_gateway_change(GatewayChange::Allocation(
                id.clone(),
                number,
                Some(allocation.clone()),
            ));
        }
    }
    let mut entries = Entries::from([("format".to_owned(), CURRENT.to_string().into())]);
    batch.apply_to(&mut entries);
    entries
}

impl World {
    /// These agents, the role `*`, and the default policies.
    pub(crate) fn new(machines: &[&str]) -> Self {
        Self::with(machines, &["*"], policies(""))
    }

    pub(crate) fn with(machines: &[&str], roles: &[&str], policies: Arc<Policies>) -> Self {
        let roles = roles.iter().map(|&role| role.to_owned()).collect();
        Self::configured(machines, Config { roles, ..Config::default() }, policies)
    }

    pub(crate) fn configured(machines: &[&str], config: Config, policies: Arc<Policies>) -> Self {
        Self::with_faults(
            machines,
            config,
            Arc::new(PolicySet::new(policies, Vec::new())),
            NoFaults,
        )
    }
}

impl<F: Faults<Master>> World<F> {
    pub(crate) fn with_faults(
        machines: &[&str],
        config: Config,
        policy_set: Arc<PolicySet>,
        faults: F,
    ) -> Self {
        let master = Master::new(machines.iter().map(|description| machine(description)));
        let mut cluster = Cluster::new(master, faults, config, policy_set);
        cluster.reload = through_stored_format;
        Self(cluster)
    }

    /// Tells the scheduler the agents' totals. Nothing may be in use or on offer yet.
    pub(crate) fn learn_totals(&mut self) {
        let mut totals = AgentTotals::default();
        for machine in self.master.machines() {
            totals.insert(machine.id.clone(), machine.free.resources());
        }
        self.scheduler.set_totals(Arc::new(totals));
    }

    pub(crate) fn run(&mut self, seconds: f64) {
        self.0.run(Duration::from_millis((seconds * 1000.0).round() as u64));
    }

    /// Submits a [`job`], if the policies admit it.
    pub(crate) fn try_submit(&mut self, name: &str, rest: &str) -> Result<(), String> {
        let draft = haggle_input::job::draft(&job_file(name, rest)).unwrap();
        let Cluster { now, scheduler, planner, .. } = &mut self.0;
        let admitted = planner.admit(scheduler.policies(), *now, draft);
        let job = admitted.map_err(|error| error.to_string())?;
        scheduler.submit(*now, JobSpec::clone(&job)).map_err(|error| error.to_string())?;
        Ok(())
    }

    /// Changes a [`job`] that is on record, if its holdings can follow.
    pub(crate) fn try_apply(&mut self, name: &str, rest: &str) -> Result<UpdateOutcome, String> {
        let Cluster { now, scheduler, planner, .. } = &mut self.0;
        let (basis, job) = (scheduler.update_basis(*now, name).unwrap(), Arc::new(job(name, rest)));
        let holdings = planner.check_holdings(
            scheduler.policies(),
            *now,
            &basis.holdings,
            &basis.job,
            &job,
        )?;
        let outcome =
            scheduler.update(*now, &basis, JobSpec::clone(&job), holdings, RolloutKind::Update);
        outcome.map_err(|error| error.to_string())
    }

    pub(crate) fn apply(&mut self, name: &str, rest: &str) -> UpdateOutcome {
        self.try_apply(name, rest).unwrap()
    }

    /// Rolls `job` back, or restarts it.
    pub(crate) fn roll(&mut self, job: &str, kind: RolloutKind) {
        let basis = self.scheduler.update_basis(self.now, job).unwrap();
        let target = if kind == RolloutKind::Rollback {
            basis.rollback.as_ref().unwrap()
        } else {
            &basis.job
        };
        self.0
            .scheduler
            .update(self.0.now, &basis, JobSpec::clone(target), HoldingChange::Keep, kind)
            .unwrap();
    }

    pub(crate) fn record(&self, job: &str) -> &JobRecord {
        self.scheduler.job(job).unwrap()
    }

    /// What is wrong with `job`, or nothing.
    pub(crate) fn problem(&self, job: &str) -> String {
        self.record(job).problem(self.now).unwrap_or_default()
    }

    /// Runs for `seconds`, and returns the fewest tasks that `job` has had running meanwhile.
    pub(crate) fn fewest_running(&mut self, job: &str, seconds: u32) -> usize {
        let counts = (0..seconds * 10).map(|_| {
            self.run(0.1);
            self.running(job).len()
        });
        counts.min().unwrap()
    }

    pub(crate) fn scale(&mut self, job: &str, instances: u32) {
        self.0.scheduler.scale(self.0.now, job, instances).unwrap();
    }

    pub(crate) fn submit(&mut self, name: &str, rest: &str) {
        self.try_submit(name, rest).unwrap();
    }

    /// Submits a job without asking the policies, as if an earlier version had admitted it.
    pub(crate) fn submit_unchecked(&mut self, job: JobSpec) {
        self.0.scheduler.submit(self.0.now, job).unwrap();
    }

    pub(crate) fn kill(&mut self, job: &str) {
        self.0.scheduler.kill(self.0.now, job).unwrap();
    }

    /// Ends the first running task of `job` on its agent.
    pub(crate) fn end_task(&mut self, job: &str, state: TaskState) {
        let task = self.running(job)[0].info.task_id.clone();
        self.master.end_task(&task, state);
    }

    /// Hands the scheduler an event that the master need not have sent.
    pub(crate) fn handle_event(&mut self, event: Event) {
        self.0.scheduler.handle_event(self.0.now, event);
    }

    /// Starts a round, if one is due, for the test to plan and to pass to [`Self::handle_plan`].
    pub(crate) fn poll_round(&mut self) -> Option<Snapshot> {
        self.0.scheduler.poll_round(self.0.now)
    }

    pub(crate) fn handle_plan(&mut self, plan: Plan) {
        self.0.scheduler.handle_plan(self.0.now, plan);
    }

    /// Plans and ends a round that [`Self::poll_round`] has started.
    pub(crate) fn finish_round(&mut self, snapshot: Snapshot) {
        let plan = self.planner.plan(snapshot);
        self.handle_plan(plan);
    }

    /// How many calls of this type the scheduler has sent.
    pub(crate) fn count(&self, kind: Type) -> usize {
        self.sent.iter().filter(|call| call.r#type() == kind).count()
    }

    /// Whether the master has `role` suppressed for the scheduler.
    pub(crate) fn is_suppressed(&self, role: &str) -> bool {
        self.master.is_suppressed(self.framework_id(), role)
    }

    /// The tasks of `job` that are running, by the master's account, in the order of their ids.
    pub(crate) fn running(&self, job: &str) -> Vec<&Task> {
        self.master.tasks().filter(|task| task.is_running() && task.info.name == job).collect()
    }

    /// The agent of each running task of `job`.
    pub(crate) fn hosts(&self, job: &str) -> Vec<&str> {
        self.running(job).iter().map(|task| task.info.agent_id.value.as_str()).collect()
    }

    /// The resources of each running task of `job`.
    pub(crate) fn takes(&self, job: &str) -> Vec<String> {
        self.running(job).iter().map(|task| spell(&task.info.resources)).collect()
    }

    pub(crate) fn state(&self, job: &str) -> JobState {
        self.scheduler.job(job).unwrap().state(self.now)
    }

    /// The attempts of the first instance of `job`.
    pub(crate) fn attempts(&self, job: &str) -> &[Attempt] {
        let record = self.scheduler.job(job).unwrap();
        record.instance(0).map_or(&[], |instance| &instance.attempts)
    }

    /// Why `job` waits: each cause, after the number of offers that it ruled out.
    pub(crate) fn why(&self, job: &str) -> Vec<String> {
        let reasons = self.scheduler.job(job).unwrap().pending_reasons.as_ref().unwrap().counts();
        reasons.iter().map(|reason| format!("{}: {}", reason.offers, reason.message)).collect()
    }

    /// The latest decision on `agent`: its refusal in seconds, and its reason or `launched`.
    pub(crate) fn decision(&self, agent: &str) -> (Option<u64>, String) {
        let mut decisions = self.decisions.iter();
        let decision =
            decisions.rfind(|decision| decision.offer.agent().hostname == agent).unwrap();
        let outcome = match &decision.outcome {
            Ok(_) => "launched".to_owned(),
            Err(reason) => reason.to_string(),
        };
        (decision.refusal.map(|refusal| refusal.as_secs()), outcome)
    }
}

impl<F> Deref for World<F> {
    type Target = Cluster<Master, F>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<F> DerefMut for World<F> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

/// `stored` after it has been written and read again, which drops whatever the format leaves out.
fn through_stored_format(stored: Stored) -> Stored {
    let loaded = Loaded::decode(written(&stored.scheduler, &stored.gateway)).unwrap();
    Stored { scheduler: loaded.scheduler, gateway: loaded.gateway }
}
