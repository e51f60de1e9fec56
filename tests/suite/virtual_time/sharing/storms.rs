//! Seeded runs of three queues, with crashes and lost messages.
//!
//! Each run has a storm, in which jobs arrive and are killed while things go wrong, and then a calm, in which demand is
//! steady. In every fourth run a framework behind the gateway takes all that it can for the first queue.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use haggle_mesos::proto::TaskState;
use haggle_model::{Amounts, PolicySet};
use haggle_resources::Scalar;

use super::{STOCK, policy_set, world_with};
use crate::support::storm::Storm;
use crate::support::world::World;

const AGENTS: [&str; 3] = ["one cpus:4;mem:8192", "two cpus:4;mem:8192", "three cpus:4;mem:8192"];
const QUEUES: [&str; 3] = ["a", "b", "c"];

/// How many configs the seeds share, since policies are slow to load.
const CONFIGS: u64 = 25;

const STORM_STEPS: u32 = 60;
const STORM_STEP: Duration = Duration::from_millis(500);
/// Each half of the calm is longer than the first back-offs and `max_keep`.
const CALM_STEPS: u32 = 48;
const CALM_STEP: Duration = Duration::from_secs(5);

/// A config, and each queue's guarantee and limit in cpus. The guarantees can all be met at once.
struct Terms {
    policy_set: Arc<PolicySet>,
    guarantees: [u64; 3],
    limits: [u64; 3],
}

struct Run<'a> {
    world: World<Storm>,
    terms: &'a Terms,
    /// The jobs that have been stored and not killed. Each name starts with its queue's.
    jobs: Vec<Job>,
}

struct Job {
    name: String,
    cpus: u64,
    instances: usize,
}

#[test]
fn limits_hold_guarantees_are_met_and_preemption_stops_over_a_thousand_seeds() {
    thread::scope(|scope| {
        scope.spawn(|| run_seeds(0..500));
        run_seeds(500..1000);
    });
}

fn run_seeds(seeds: Range<u64>) {
    let configs: Vec<Terms> = (0..CONFIGS).map(Terms::new).collect();
    let (mut with_preemptions, mut with_crashes, mut at_a_limit) = (0, 0, 0);
    for seed in seeds {
        let terms = &configs[(seed % CONFIGS) as usize];
        let run = panic::catch_unwind(AssertUnwindSafe(|| Run::complete(terms, seed)))
            .unwrap_or_else(|_| {
                panic!("seed {seed}: guarantees {:?}, limits {:?}", terms.guarantees, terms.limits)
            });
        with_preemptions += u32::from(!run.world.preemptions.is_empty());
        with_crashes += u32::from(run.world.faults.crashes > 0);
        at_a_limit += u32::from((0..3).any(|queue| run.cpus(queue) == terms.limits[queue]));
    }
    let seen = [with_preemptions, with_crashes, at_a_limit];
    assert!(seen.iter().all(|&runs| runs >= 150), "something is rare: {seen:?}");
}

impl Terms {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let guarantees = [(); 3].map(|()| rng.u64(..=4));
        let limits = guarantees.map(|guarantee| guarantee + rng.u64(1..=10));
        let mut config =
            format!("{STOCK}policies.reclaim.settings.after = '2s'\npreemption.max_keep = '30s'\n");
        for (at, queue) in QUEUES.iter().enumerate() {
            let (weight, guarantee, limit) = (rng.u8(1..=3), guarantees[at], limits[at]);
            writeln!(config, "queues.{queue} = {{ weight = {weight}, guarantee.cpus = {guarantee}, limit.cpus = {limit} }}").unwrap();
        }
        config += "[[framework]]\nqueue = 'a'\npreemptible = true";
        Self { policy_set: policy_set(&config), guarantees, limits }
    }
}

impl<'a> Run<'a> {
    fn complete(terms: &'a Terms, seed: u64) -> Self {
        let storm = Storm::new(seed);
        let mut run = Self {
            world: world_with(&AGENTS, terms.policy_set.clone(), storm),
            terms,
            jobs: Vec::new(),
        };
        if seed.is_multiple_of(4) {
            run.world.add_greedy_framework("a-framework", "serve");
        }
        for step in 0..STORM_STEPS {
            run.give_command(step);
            run.step(STORM_STEP);
        }
        run.world.faults.is_raging = false;
        (0..CALM_STEPS).for_each(|_| run.step(CALM_STEP));
        let preemptions = run.world.preemptions.len();
        (0..CALM_STEPS).for_each(|_| run.step(CALM_STEP));

        assert_eq!(
            run.world.preemptions.len(),
            preemptions,
            "preemption goes on: {:?}",
            run.world.victims()
        );
        run.check_guarantees();
        run.check_nothing_is_lost();
        run
    }

    /// Perhaps submits a job, or kills one. The first jobs all go to one queue, so that it borrows.
    fn give_command(&mut self, step: u32) {
        let dice = &mut self.world.faults.dice;
        let roll = dice.u8(..100);
        if roll < 15 || step < 2 {
            let queue = QUEUES[if step < 8 { 1 } else { dice.usize(..3) }];
            let name = format!("{queue}{step}");
            let job =
                Job { cpus: [1, 1, 2, 3][dice.usize(..4)], instances: dice.usize(1..=6), name };
            let keys = format!(
                "queue = '{queue}';;cpus = {};;instances = {};;priority = {};;preemptible = true;;restart = 'always'",
                job.cpus,
                job.instances,
                dice.u8(..3)
            );
            self.world.submit(&job.name, &keys);
            self.world.flush();
            if self.world.scheduler.job(&job.name).is_ok() {
                self.jobs.push(job);
            }
        } else if roll < 18 && !self.jobs.is_empty() {
            let job = self.jobs.swap_remove(dice.usize(..self.jobs.len()));
            self.world.kill(&job.name);
            while !self.world.flush() {
                self.world.kill(&job.name);
            }
        }
    }

    fn step(&mut self, duration: Duration) {
        self.world.tick(duration);
        for (at, queue) in QUEUES.iter().enumerate() {
            assert!(self.cpus(at) <= self.terms.limits[at], "{queue} has {} cpus", self.cpus(at));
        }
    }

    /// What the queue at this position holds, by the master's account.
    fn cpus(&self, queue: usize) -> u64 {
        self.world.held_by(QUEUES[queue]).get("cpus").get() / Scalar::ONE.get()
    }

    /// A waiting task must not fit within its queue's guarantee, if some agent could take it by preempting only in
    /// queues that would keep their own guarantees.
    fn check_guarantees(&self) {
        let queue_of =
            |name: &str| QUEUES.iter().position(|queue| name.starts_with(queue)).unwrap();
        for job in
            self.jobs.iter().filter(|job| self.world.running(&job.name).len() < job.instances)
        {
            let own = queue_of(&job.name);
            if self.cpus(own) + job.cpus > self.terms.guarantees[own] {
                continue;
            }
            for agent in self.world.master.machines() {
                let tasks = self
                    .world
                    .master
                    .tasks()
                    .filter(|task| task.is_running() && task.info.agent_id == agent.id);
                let mut borrowed = [0, 1, 2]
                    .map(|queue| self.cpus(queue).saturating_sub(self.terms.guarantees[queue]));
                let mut room = 4;
                for task in tasks {
                    let cpus =
                        Amounts::of(&task.info.resources).get("cpus").get() / Scalar::ONE.get();
                    let borrowed = &mut borrowed[queue_of(&task.info.name)];
                    if *borrowed >= cpus { *borrowed -= cpus } else { room -= cpus }
                }
                assert!(
                    room < job.cpus,
                    "{} waits, and {} has room for it",
                    job.name,
                    agent.hostname
                );
            }
        }
    }

    /// No task is preempted twice, each kill has a stored cause, and every instance runs or waits.
    fn check_nothing_is_lost(&self) {
        let preempted: BTreeSet<_> =
            self.world.preemptions.iter().map(|preemption| &preemption.task).collect();
        assert_eq!(preempted.len(), self.world.preemptions.len());
        for job in &self.jobs {
            let record = self.world.scheduler.job(&job.name).unwrap();
            let running = self.world.running(&job.name).len();
            assert_eq!(
                running + record.counts(self.world.now).waiting as usize,
                job.instances,
                "{}",
                job.name
            );

            let attempts = || record.instances.iter().flat_map(|instance| &instance.attempts);
            let killed =
                self.world.master.tasks().filter(|task| task.state == TaskState::TaskKilled);
            for task in killed {
                let attempt = attempts().find(|attempt| attempt.task_id == task.info.task_id);
                assert!(
                    attempt.is_none_or(|attempt| attempt.preempted_for.is_some()),
                    "{attempt:?}"
                );
            }
        }
    }
}
