//! One run of an experiment: the daemon's scheduler and a simulated master, from event to event.
//!
//! A round, a write to the store and a message to the master each take no virtual time. The master's clock
//! counts the milliseconds since the workload's start, and the scheduler is told the time of day.

mod jobs;
mod queues;
mod results;
mod tasks;
mod timeline;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use haggle_engine::{Config, Output, Planner, Scheduler, SchedulerState};
use haggle_mesos::VirtualMaster;
use haggle_mesos::proto::scheduler::Event;
use haggle_mesos::proto::scheduler::call::Subscribe;
use haggle_mesos::proto::{AgentId, FrameworkId};
use haggle_model::{AgentTotals, QueueName, Timestamp};
use haggle_sim::Master;

use self::jobs::Jobs;
use self::tasks::Tasks;
use self::timeline::Timeline;
use crate::experiment::Experiment;
use crate::forecast::{Forecast, PolicyCosts, Timing, seconds};
use crate::units::Unit;
use crate::workload::{Agent, Change};

/// After how many rounds in a row that change nothing the same offers are counted in place of being made. A
/// refusal can grow with an agent's streak of unused offers, and a streak stops growing at 32.
const ROUNDS_BEFORE_SKIPPING: u32 = 40;

/// A policy that reads the time may set timers for ever. If only those are left, the run ends once it has
/// started no task for this many rounds, and for [`TIME_ON_TIMERS`] too.
const ROUNDS_ON_TIMERS: u32 = 10_000;
/// A little over a day, in milliseconds, so that a rule about the hour has had its chance.
const TIME_ON_TIMERS: u64 = 25 * 3_600_000;

/// A preemption policy may kill tasks for each other for ever. The run ends once it has preempted this many tasks more
/// than twice those that are live, while nothing else has happened and the workload has nothing more to come.
const PREEMPTIONS_IN_A_ROW: usize = 1000;

/// A run under way.
struct Simulation<'a> {
    experiment: &'a Experiment<'a>,
    now: u64,
    /// The changes that are still to come.
    changes: &'a [(u64, Change)],
    master: Master,
    framework: FrameworkId,
    scheduler: Scheduler,
    planner: Planner,
    totals: AgentTotals,
    jobs: Jobs<'a>,
    tasks: Tasks<'a>,
    timeline: Timeline,

    /// How many rounds there have been since anything happened but offers being declined.
    repeated_rounds: u32,
    /// How many rounds there have been since a job, a task or an agent changed.
    rounds_without_change: u32,
    /// When a job, a task or an agent last changed.
    last_change: u64,
    /// How many tasks had started when the master was last told to forget those that had ended.
    started_when_last_forgotten: usize,
    offers: u64,
    declines: u64,
    /// How many tasks of each queue have been preempted.
    preemptions: BTreeMap<QueueName, u64>,
    costs: PolicyCosts,
    timing: Timing,
    notes: Vec<String>,
}

/// Runs `experiment` until nothing more can change. `on_progress` is told the virtual time in milliseconds,
/// and how many tasks have started.
pub(crate) fn run(
    experiment: &Experiment<'_>,
    seed: u64,
    on_progress: impl Fn(u64, usize),
) -> Forecast {
    let start = Instant::now();
    let mut simulation = Simulation::new(experiment, seed);
    loop {
        simulation.apply_changes();
        simulation.settle();
        on_progress(simulation.now, simulation.tasks.started.len());
        match simulation.next_time() {
            Some(time) => simulation.now = time.max(simulation.now + 1),
            None => break,
        }
    }
    let mut forecast = simulation.into_forecast(seed);
    forecast.timing.total = start.elapsed();
    forecast
}

impl<'a> Simulation<'a> {
    fn new(experiment: &'a Experiment<'a>, seed: u64) -> Self {
        let workload = experiment.workload;
        let config = Config {
            roles: experiment.roles().to_vec(),
            reconciles_implicitly: false,
            ..Config::default()
        };
        let scheduler =
            Scheduler::new(config, experiment.policies.clone(), SchedulerState::default());
        let mut master = Master::like_mesos(experiment.settings.allocation_interval, seed);
        master.domain.clone_from(&workload.master_domain);
        let framework = master.subscribe(Subscribe {
            framework_info: scheduler.framework_info(),
            suppressed_roles: Vec::new(),
        });
        let mut simulation = Self {
            experiment,
            now: 0,
            changes: &workload.changes,
            master,
            framework,
            scheduler,
            planner: Planner::default(),
            totals: AgentTotals::default(),
            jobs: Jobs::new(experiment),
            tasks: Tasks::new(experiment),
            timeline: Timeline::new(workload),
            repeated_rounds: 0,
            rounds_without_change: 0,
            last_change: 0,
            started_when_last_forgotten: 0,
            offers: 0,
            declines: 0,
            preemptions: BTreeMap::new(),
            costs: experiment.admission_costs.clone(),
            timing: Timing::default(),
            notes: Vec::new(),
        };
        for agent in &workload.agents {
            simulation.add_agent(agent);
        }
        simulation.scheduler.set_totals(Arc::new(simulation.totals.clone()));
        simulation
    }

    /// The present, as the scheduler and the policies are told it.
    fn time_of_day(&self) -> Timestamp {
        self.experiment.workload.start + Duration::from_millis(self.now)
    }

    /// Carries out the workload's changes that are due.
    fn apply_changes(&mut self) {
        let time = self.time_of_day();
        let mut have_agents_changed = false;
        while let Some(((due, change), later)) = self.changes.split_first()
            && *due <= self.now
        {
            self.changes = later;
            self.note_change();
            self.tasks.preemptions_in_a_row = 0;
            have_agents_changed |= matches!(change, Change::AddAgent(_) | Change::SetActive(..));
            match change {
                &Change::Submit(job) => self.jobs.submit(&mut self.scheduler, time, job),
                &Change::Scale(job, instances) => {
                    self.jobs.scale(&mut self.scheduler, time, job, instances)
                }
                &Change::Kill(job) => self.jobs.kill(&mut self.scheduler, time, job),
                &Change::Delete(job) => self.jobs.delete(&mut self.scheduler, time, job),
                &Change::DeleteOnceEnded(job) => {
                    self.jobs.delete_once_ended(&mut self.scheduler, time, job)
                }
                Change::AddAgent(agent) => self.add_agent(agent),
                Change::SetActive(agent, is_active) => self.set_active(agent, *is_active),
                Change::GatewayUsage(agent, usage) => {
                    let amounts = usage.by_name().map(|(name, amount)| (name.into(), amount));
                    self.master.set_used_by_others(agent, amounts.into());
                }
            }
        }
        if have_agents_changed {
            self.scheduler.set_totals(Arc::new(self.totals.clone()));
        }
    }

    fn add_agent(&mut self, agent: &Agent) {
        self.totals.insert(agent.machine.id.clone(), &agent.total);
        self.master.add_machine(agent.machine.clone());
    }

    fn set_active(&mut self, agent: &AgentId, is_active: bool) {
        self.master.set_active(agent, is_active);
        if is_active {
            self.totals.inactive.remove(agent);
        } else {
            self.totals.inactive.insert(agent.clone());
        }
    }

    /// Lets the scheduler and the master answer each other until neither has anything more to say at present.
    fn settle(&mut self) {
        let mut is_busy = true;
        while is_busy {
            self.master.advance(self.now);
            let events = self.master.take_events(&self.framework);
            is_busy = false;
            for output in self.run_scheduler(events) {
                is_busy |= self.carry_out(output);
            }
            let time = self.time_of_day();
            is_busy |= self.jobs.catch_up(&mut self.scheduler, time, &mut self.timeline);
        }
        self.timeline.sample(
            self.now,
            self.master.take_changed_machines(),
            self.tasks.live_count(),
        );
        // Forgetting takes a pass over the master's tasks, so it waits until about half of them have ended.
        if self.tasks.started.len() > self.started_when_last_forgotten + self.tasks.live_count() {
            self.started_when_last_forgotten = self.tasks.started.len();
            self.master.forget_ended_tasks();
        }
    }

    /// Takes the scheduler through one turn of the daemon's event loop: `events`, its output, and then a
    /// round and that round's output, if one is due.
    fn run_scheduler(&mut self, events: Vec<Event>) -> Vec<Output> {
        let now = self.time_of_day();
        let start = Instant::now();
        for event in events {
            self.scheduler.handle_event(now, event);
        }
        let before_round = self.scheduler.poll_output(now);
        let Some(snapshot) = self.scheduler.poll_round(now) else {
            self.timing.between_rounds += start.elapsed();
            return vec![before_round];
        };
        let plan = self.planner.plan(snapshot);
        self.costs.add(plan.policy_usage());
        self.tasks.is_policy_timer_set = plan.valid_until().is_some_and(|time| time > now);
        self.scheduler.handle_plan(now, plan);
        let after_round = self.scheduler.poll_output(now);
        self.timing.rounds += start.elapsed();

        self.repeated_rounds = self.repeated_rounds.saturating_add(1);
        self.rounds_without_change = self.rounds_without_change.saturating_add(1);
        vec![before_round, after_round]
    }

    /// Counts the scheduler's `output`, and sends its calls. Returns whether there were any.
    fn carry_out(&mut self, output: Output) -> bool {
        for decision in &output.decisions {
            self.offers = self.offers.saturating_add(1);
            let Ok(tasks) = &decision.outcome else {
                self.declines = self.declines.saturating_add(1);
                continue;
            };
            for placed in tasks {
                if let Some(job) = self.jobs.handle_launch(&placed.job)
                    && let Some(behaviour) =
                        self.tasks.launch(self.now, job, &decision.offer, placed)
                {
                    self.master.expect_task(&self.framework, placed.task_id.clone(), behaviour);
                }
            }
        }
        for preemption in output.preemptions {
            *self.preemptions.entry(preemption.queue).or_default() += 1;
        }
        if !output.activity.is_empty() {
            self.note_change();
        }
        for activity in &output.activity {
            self.jobs.handle_activity(activity);
            self.tasks.handle_activity(self.now, activity);
        }

        if !output.calls_after_store.is_empty() {
            self.repeated_rounds = 0;
        }
        let has_calls = !output.declines.is_empty() || !output.calls_after_store.is_empty();
        for call in output.declines.into_iter().chain(output.calls_after_store) {
            self.master.call(self.now, &self.framework, call);
        }
        has_calls
    }

    fn note_change(&mut self) {
        self.repeated_rounds = 0;
        self.rounds_without_change = 0;
        self.last_change = self.now;
    }

    /// When something next happens, or `None` if nothing more can change.
    fn next_time(&mut self) -> Option<u64> {
        let start = self.experiment.workload.start;
        let since_start = |time: Timestamp| time.0.saturating_sub(start.0);
        let next_change = self.changes.first().map(|&(time, _)| time);
        let next_retry = self.jobs.next_retry().map(since_start);
        let next_work = earliest([next_change, next_retry, self.master.task_timeout()]);
        let timer = self.scheduler.poll_timeout().map(since_start);

        let time_without_change = self.now - self.last_change;
        if next_work.is_none()
            && self.rounds_without_change >= ROUNDS_ON_TIMERS
            && time_without_change >= TIME_ON_TIMERS
        {
            self.notes.push(format!(
                "The run was ended after {} in which no task started. A policy that reads the time might have \
                 let one start later. The offers and the fuel include that time.",
                Unit::Seconds.show(seconds(time_without_change))
            ));
            return None;
        }
        if next_change.is_none()
            && self.tasks.preemptions_in_a_row > PREEMPTIONS_IN_A_ROW + 2 * self.tasks.live_count()
        {
            self.notes.push(format!(
                "The run was ended after {} preemptions in a row, with no task finishing. The preemption policy \
                 does not come to rest.",
                self.tasks.preemptions_in_a_row
            ));
            return None;
        }
        let may_skip = self.repeated_rounds >= ROUNDS_BEFORE_SKIPPING;
        if (may_skip || next_work.is_none()) && self.master.is_everything_refused() {
            if next_work.is_none()
                && self.scheduler.preemption_timeout().is_none()
                && !self.timeline.has_room_for_a_waiting_task(self.master.machines())
            {
                return None;
            }
            let next_event = earliest([next_work, timer])?;
            if may_skip {
                let skipped = self.master.skip_repeated_offers(self.now, next_event);
                self.offers = self.offers.saturating_add(skipped);
                self.declines = self.declines.saturating_add(skipped);
            }
        }
        earliest([next_work, timer, self.master.timeout()])
    }
}

fn earliest<const N: usize>(times: [Option<u64>; N]) -> Option<u64> {
    times.into_iter().flatten().min()
}
