//! Seeded runs in virtual time, with lost and repeated messages, broken streams and crashes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use haggle_mesos::proto::scheduler::Call;
use haggle_mesos::proto::scheduler::call::Type;
use haggle_model::JobState;
use haggle_model::policy::Policies;

use crate::support::policies;
use crate::support::world::World;

const STEP: u64 = 500;
const STORMY_STEPS: u64 = 40;
const JOBS: usize = 6;

struct Run {
    world: World,
    dice: fastrand::Rng,
    stormy: bool,
    /// The writes so far, and the one to crash at: twice its number, plus one for after the write.
    writes: u64,
    crash_at: Option<u64>,
    acknowledged: BTreeSet<String>,
    killed: BTreeSet<String>,
    /// Agents that have been cut off, under which a restartable job may overlap.
    cut_off: BTreeSet<String>,
}

impl Run {
    fn happens(&mut self, percent: u8) -> bool {
        self.dice.u8(..100) < percent && self.stormy
    }

    /// Stores and sends the scheduler's output, unless a crash comes first. True if it was stored.
    fn flush(&mut self) -> bool {
        let output = self.world.scheduler.poll_output(self.world.now);
        let is_subscribed = self.send(output.declines);
        if !output.changes.is_empty() {
            self.writes += 1;
            let crashes = [0, 1]
                .map(|after| self.happens(4) || self.crash_at == Some(self.writes * 2 + after));
            if !crashes[0] {
                output
                    .changes
                    .into_iter()
                    .for_each(|change| assert!(self.world.stored.apply(change)));
            }
            if crashes.contains(&true) {
                self.world.restart();
                return false;
            }
        }
        if is_subscribed {
            self.send(output.calls_after_store);
        }
        true
    }

    /// Sends `calls`, some of which get lost. False if that has ended the subscription.
    fn send(&mut self, calls: Vec<Call>) -> bool {
        for call in calls {
            // These get lost behind the master. Any other loss is a failed request, which the
            // client answers by subscribing again.
            let quiet = matches!(call.r#type(), Type::Kill | Type::Acknowledge | Type::Reconcile);
            let (lost, repeated) = (self.happens(10), quiet && self.happens(10));
            if !lost || self.happens(30) {
                self.world.send(vec![call; 1 + usize::from(repeated)]);
            }
            if lost && !quiet {
                self.world.subscribe();
                return false;
            }
        }
        true
    }

    fn step(&mut self, partitions: bool) {
        self.world.now.0 += STEP;
        if self.happens(3) {
            self.world.subscribe();
        }
        if partitions && self.happens(8) {
            let (agent, reachable) = (["a", "b"][self.dice.usize(..2)], self.dice.u8(..3) == 0);
            self.cut_off.insert(agent.to_owned());
            self.world.master.set_reachable(&agent.into(), reachable);
            self.world.now.0 += self.dice.u64(..20_000);
        }
        let events = self.world.master.poll(self.world.now.0);
        if events.is_empty() && !self.world.is_due() {
            return self.check_overlap();
        }
        for event in events {
            let copies = match event.update.is_some() {
                true => 1 + usize::from(self.happens(10)) - usize::from(self.happens(10)),
                false => 1,
            };
            (0..copies)
                .for_each(|_| self.world.scheduler.handle_event(self.world.now, event.clone()));
        }
        let snapshot = self.world.scheduler.poll_round(self.world.now);
        if self.happens(5) {
            self.world.master.rescind(|_| true);
        }
        if let Some(snapshot) = snapshot {
            self.world.scheduler.handle_plan(self.world.now, self.world.planner.plan(snapshot));
        }
        self.flush();
        self.check_overlap();
    }

    /// Even jobs run once; odd ones are services. A client tries again until it is acknowledged.
    fn command(&mut self) {
        let number = self.dice.usize(..JOBS);
        let name = format!("j{number}");
        if !self.acknowledged.contains(&name) {
            let file =
                if number.is_multiple_of(2) { "command = 'sleep 2'" } else { "restart = 'always'" };
            _ = self.world.try_submit(&name, &format!("{file};;instances = 2;;cpus = 0.5"));
            if self.flush() {
                self.acknowledged.insert(name);
            }
        } else if number == 1 && self.happens(30) {
            self.world.scheduler.kill(self.world.now, &name).unwrap();
            self.killed.insert(name);
            self.flush();
        }
    }

    /// The tasks of each instance: whether each runs, and where.
    fn instances(&self) -> BTreeMap<String, Vec<(bool, &str)>> {
        let mut instances = BTreeMap::<_, Vec<_>>::new();
        for task in self.world.master.tasks() {
            let instance = task.info.task_id.value.rsplit_once('.').unwrap().0.to_owned();
            instances
                .entry(instance)
                .or_default()
                .push((task.is_running(), task.info.agent_id.value.as_str()));
        }
        instances
    }

    fn check_overlap(&self) {
        for (instance, tasks) in self.instances() {
            let safe =
                tasks.iter().filter(|(running, agent)| *running && !self.cut_off.contains(*agent));
            assert!(safe.count() <= 1, "{instance} runs twice");
        }
    }

    fn check_end(&self) {
        let world = &self.world;
        assert!(world.master.invalid_tasks().is_empty() && world.master.outstanding_offers() == 0);
        for name in &self.acknowledged {
            let started = self
                .instances()
                .into_iter()
                .filter(|it| it.0.starts_with(name))
                .map(|it| it.1.len());
            let (started, running) = (Vec::from_iter(started), world.running(name).len());
            let is_service =
                world.scheduler.job(name).unwrap().desired.job.restart != Default::default();
            match (world.state(name), is_service) {
                (JobState::Finished, false) => {
                    assert_eq!((started, running), (vec![1, 1], 0), "{name}")
                }
                (JobState::Lost, false) => {
                    assert!(!self.cut_off.is_empty() && started.iter().all(|&n| n == 1), "{name}")
                }
                (JobState::Killed, true) => {
                    assert!(self.killed.contains(name) && running == 0, "{name}")
                }
                (JobState::Running, true) => assert!(
                    running == 2 && (started == [1, 1] || !self.cut_off.is_empty()),
                    "{name}"
                ),
                (state, _) => panic!("{name} is left {state:?}"),
            }
        }
    }
}

/// Gives the number of writes in the storm.
fn run(policies: &Arc<Policies>, seed: u64, crash_at: Option<u64>) -> u64 {
    let world = World::with(
        &["a cpus:2;mem:999", "b cpus:2;mem:999", "c cpus:2;mem:999"],
        &["*"],
        policies.clone(),
    );
    let (acknowledged, killed, cut_off) = Default::default();
    let mut run = Run {
        world,
        dice: fastrand::Rng::with_seed(seed),
        stormy: true,
        writes: 0,
        crash_at,
        acknowledged,
        killed,
        cut_off,
    };
    let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        for _ in 0..STORMY_STEPS {
            run.command();
            run.step(seed.is_multiple_of(3));
        }
        let writes = run.writes;
        run.stormy = false;
        run.cut_off
            .clone()
            .iter()
            .for_each(|agent| run.world.master.set_reachable(&agent.as_str().into(), true));
        for _ in 0..40 {
            run.world.now.0 += 3000;
            run.step(false);
        }
        run.check_end();
        // This fails if a timeout has been left in the past.
        run.world.run(0.1);
        writes
    }));
    result.unwrap_or_else(|_| panic!("seed {seed}, crashing at {crash_at:?}"))
}

fn crash_at_every_write(seeds: std::ops::Range<u64>) {
    let policies = policies("");
    for seed in seeds {
        let writes = run(&policies, seed, None);
        assert!(writes > 5);
        (2..writes * 2 + 2).for_each(|point| _ = run(&policies, seed, Some(point)));
    }
}

#[test]
fn nothing_is_lost_or_doubled_over_a_thousand_seeds() {
    let policies = policies("");
    (0..1000).for_each(|seed| _ = run(&policies, seed, None));
}

#[test]
fn nor_by_a_crash_before_or_after_any_write() {
    crash_at_every_write(0..3);
}

#[test]
#[ignore = "about 50,000 runs; use --release"]
fn nor_by_any_of_those_crashes_under_any_of_those_seeds() {
    crash_at_every_write(0..1000);
}
