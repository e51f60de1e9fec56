//! The scheduler, the real components and a simulated master, in virtual time.

use std::sync::Arc;

use haggle_engine::proxy::{GatewayChange, GatewayState};
use haggle_engine::{
    Attempt, Config, Decision, JobError, Output, Planner, Scheduler, SchedulerChange,
    SchedulerState,
};
use haggle_formats::migrate::CURRENT;
use haggle_mesos::call;
use haggle_mesos::proto::scheduler::Call;
use haggle_mesos::proto::scheduler::call::Type;
use haggle_model::policy::Policies;
use haggle_model::{JobState, Timestamp};
use haggle_sim::{Machine, Master, Task};
use haggle_store::{Batch, Entries, Loaded};

use super::policies;

const STEP: u64 = 100;

pub(crate) struct World {
    pub(crate) now: Timestamp,
    pub(crate) master: Master,
    pub(crate) scheduler: Scheduler,
    pub(crate) planner: Planner,
    pub(crate) stored: SchedulerState,
    pub(crate) sent: Vec<Call>,
    pub(crate) decisions: Vec<Decision>,
}

/// A machine of `HOSTNAME RESOURCES [ATTRIBUTES]`.
pub(crate) fn machine(description: &str) -> Machine {
    let words: Vec<&str> = description.split(' ').collect();
    Machine::new(words[0], words[1], words.get(2).unwrap_or(&"")).unwrap()
}

/// `stored` as a store holds it.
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
    pub(crate) fn new(machines: &[&str]) -> Self {
        Self::with(machines, &["*"], policies(""))
    }

    pub(crate) fn with(machines: &[&str], roles: &[&str], policies: Arc<Policies>) -> Self {
        let roles = roles.iter().map(|&role| role.to_owned()).collect();
        Self::configured(machines, Config { roles, ..Config::default() }, policies)
    }

    pub(crate) fn configured(machines: &[&str], config: Config, policies: Arc<Policies>) -> Self {
        let mut world = Self {
            now: Timestamp(0),
            master: Master::new(machines.iter().map(|description| machine(description))),
            scheduler: Scheduler::new(config, policies, SchedulerState::default()),
            planner: Planner::default(),
            stored: SchedulerState::default(),
            sent: Vec::new(),
            decisions: Vec::new(),
        };
        world.subscribe();
        world
    }

    pub(crate) fn subscribe(&mut self) {
        self.scheduler.handle_disconnect("resubscribing".to_owned());
        self.master.handle_call(self.now.0, call::subscribe(self.scheduler.framework_info()));
    }

    /// Loses everything that is not stored.
    pub(crate) fn restart(&mut self) {
        let (config, policies) =
            (self.scheduler.config().clone(), self.scheduler.policies().clone());
        let stored =
            Loaded::decode(written(&self.stored, &GatewayState::default())).unwrap().scheduler;
        self.scheduler = Scheduler::new(config, policies, stored);
        self.subscribe();
    }

    /// Submits a job of this name, with the rest of its file, in which `;;` is a line break.
    pub(crate) fn try_submit(&mut self, name: &str, rest: &str) -> Result<(), String> {
        let command = if rest.contains("command") { "" } else { "command = 'serve'" };
        let job = haggle_input::job::parse(&format!(
            "name = '{name}'\n{command}\n{}",
            rest.replace(";;", "\n")
        ))
        .unwrap();
        self.planner.admit(self.scheduler.policies(), &job).map_err(|error| error.to_string())?;
        self.scheduler.submit(self.now, job).map(drop).map_err(|error: JobError| error.to_string())
    }

    pub(crate) fn submit(&mut self, name: &str, rest: &str) {
        self.try_submit(name, rest).unwrap();
    }

    /// As in the daemon, the scheduler is polled only after a command or an event, or when its timeout
    /// is due. So work that it sets no timeout for is never done.
    pub(crate) fn run(&mut self, seconds: f64) {
        for step in 0..(seconds * 1000.0) as u64 / STEP {
            self.now.0 += STEP;
            // The test may have given a command just before.
            let mut must_poll = self.receive() || step == 0 || self.is_due();
            for turns in 0.. {
                if !must_poll {
                    break;
                }
                assert!(turns < 10, "a timeout stays due, so the daemon would spin");
                self.flush();
                self.round();
                self.flush();
                must_poll = self.is_due();
            }
        }
    }

    pub(crate) fn is_due(&self) -> bool {
        self.scheduler.poll_timeout().is_some_and(|due| due <= self.now)
    }

    /// Hands the scheduler the master's events, and says whether there were any.
    pub(crate) fn receive(&mut self) -> bool {
        let events = self.master.poll(self.now.0);
        let has_events = !events.is_empty();
        for event in events {
            self.scheduler.handle_event(self.now, event);
        }
        has_events
    }

    pub(crate) fn round(&mut self) {
        if let Some(snapshot) = self.scheduler.poll_round(self.now) {
            let plan = self.planner.plan(snapshot);
            self.scheduler.handle_plan(self.now, plan);
        }
    }

    pub(crate) fn flush(&mut self) {
        let calls = self.store();
        self.send(calls);
    }

    /// Sends the scheduler's declines, stores its changes, and gives the calls that may now be sent.
    pub(crate) fn store(&mut self) -> Vec<Call> {
        let Output { declines, changes, calls_after_store, decisions, .. } =
            self.scheduler.poll_output(self.now);
        self.send(declines);
        changes.into_iter().for_each(|change| assert!(self.stored.apply(change)));
        self.decisions.extend(decisions);
        calls_after_store
    }

    pub(crate) fn send(&mut self, calls: Vec<Call>) {
        for call in calls {
            self.sent.push(call.clone());
            self.master.handle_call(self.now.0, call);
        }
    }

    pub(crate) fn count(&self, kind: Type) -> usize {
        self.sent.iter().filter(|call| call.r#type() == kind).count()
    }

    /// The tasks of this job that the master runs.
    pub(crate) fn running(&self, job: &str) -> Vec<&Task> {
        self.master.tasks().filter(|task| task.is_running() && task.info.name == job).collect()
    }

    /// Their agents, in the order of the instances.
    pub(crate) fn hosts(&self, job: &str) -> Vec<&str> {
        self.running(job).iter().map(|task| task.info.agent_id.value.as_str()).collect()
    }

    /// What each of them takes.
    pub(crate) fn takes(&self, job: &str) -> Vec<String> {
        let spell = |task: &&Task| {
            Vec::from_iter(task.info.resources.iter().map(ToString::to_string)).join(" ")
        };
        self.running(job).iter().map(spell).collect()
    }

    pub(crate) fn state(&self, job: &str) -> JobState {
        self.scheduler.job(job).unwrap().state(self.now)
    }

    /// The attempts of its first instance.
    pub(crate) fn attempts(&self, job: &str) -> &[Attempt] {
        self.scheduler
            .job(job)
            .unwrap()
            .instances
            .first()
            .map_or(&[], |instance| &instance.attempts)
    }

    pub(crate) fn why(&self, job: &str) -> Vec<String> {
        let steps = self.scheduler.job(job).unwrap().pending_reasons.as_ref().unwrap().steps();
        steps.iter().map(|step| format!("{}: {}", step.offers, step.message)).collect()
    }

    /// The latest decision on this agent: its refusal in seconds, and its reason or `launched`.
    pub(crate) fn decision(&self, agent: &str) -> (Option<u64>, String) {
        let decision =
            self.decisions.iter().rfind(|it| it.offer.agent().hostname == agent).unwrap();
        let outcome =
            decision.outcome.as_ref().map_or_else(ToString::to_string, |_| "launched".to_owned());
        (decision.refusal.map(|refusal| refusal.as_secs()), outcome)
    }
}
