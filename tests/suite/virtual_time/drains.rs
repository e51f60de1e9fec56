//! Cordons and drains.

use std::collections::BTreeMap;
use std::sync::Arc;

use haggle_engine::virtual_time::{Faults, NoFaults};
use haggle_engine::{Config, Cordon, Drain, DrainStep};
use haggle_mesos::proto::TaskState;
use haggle_mesos::proto::scheduler::call::Type;
use haggle_sim::Master;

use crate::support::catalog;
use crate::support::world::World;

const ONE: &str = "one cpus:16;mem:8192;disk:999";
const TWO: &str = "two cpus:16;mem:8192;disk:999";

impl<F: Faults<Master>> World<F> {
    /// Cordons a host, and drains it if told how many instances to move at once.
    pub(super) fn cordon(&mut self, hostname: &str, parallel: Option<u32>) {
        let drain = parallel.map(|parallel| Drain { parallel, unplaceable: BTreeMap::new() });
        let cordon = Cordon { since: self.now, by: None, reason: None, drain };
        self.scheduler.set_cordon(hostname, Some(cordon));
    }

    /// What a drain does about each task on `one`, after its job's name.
    fn steps(&self) -> Vec<String> {
        let describe = |step: &DrainStep| match step {
            DrainStep::Stay(why) => why.to_string(),
            DrainStep::Wait(why) => why.clone(),
            other => format!("{other:?}"),
        };
        let tasks = self.scheduler.host_report(self.now, "one").tasks;
        tasks
            .iter()
            .map(|task| format!("{}: {}", task.job.desired.job.name, describe(&task.step)))
            .collect()
    }
}

/// A world under `config` with two agents, of which `two` is cordoned.
fn world(config: &str) -> World {
    let policy_set = Arc::new(catalog(config).policy_set().unwrap());
    let config = Config { roles: vec!["web".to_owned()], has_gateway: true, ..Config::default() };
    let mut world = World::with_faults(&[ONE, TWO], config, policy_set, NoFaults);
    world.learn_totals();
    world.cordon("two", None);
    world
}

#[test]
fn a_cordon_outlives_a_restart_and_lifting_it_ends_the_refusals_at_once() {
    let mut world = world("");
    world.submit("big", "cpus = 16;;instances = 2");
    world.run(5.0);
    world.restart();
    world.run(5.0);
    assert_eq!(world.hosts("big"), ["one"]);
    assert_eq!(world.decision("two"), (Some(120), "the agent is cordoned".to_owned()));

    world.scheduler.set_cordon("two", None);
    world.run(3.0);
    assert_eq!(world.hosts("big"), ["one", "two"]);
}

#[test]
fn a_cordon_holds_for_frameworks_with_a_rule_and_without() {
    for config in ["", "[[framework]]\nmax_cpus = 99"] {
        let mut world = world(config);
        world.run(1.0);
        world.add_greedy_framework("greedy", "serve");
        world.run(20.0);
        assert_eq!(world.hosts("greedy"), ["one"; 16]);
        world.scheduler.set_cordon("two", None);
        world.run(20.0);
        assert_eq!(world.running("greedy").len(), 32);
    }
}

#[test]
fn nothing_is_preempted_on_a_cordoned_agent() {
    let mut world = world("stages.preemption = 'reclaim'\npolicies.reclaim.settings.after = '1s'");
    world.submit("low", "cpus = 16;;preemptible = true");
    world.run(5.0);
    world.cordon("one", None);
    world.submit("high", "cpus = 16;;priority = 9");
    world.run(60.0);
    assert!(world.preemptions.is_empty());
    world.scheduler.set_cordon("one", None);
    world.run(60.0);
    assert_eq!(world.hosts("high"), ["one"]);
}

#[test]
fn a_drain_moves_what_can_restart_within_each_jobs_limit_and_says_what_stays() {
    let mut world = world("");
    world.submit("web", "instances = 3;;restart = 'always'");
    world.submit("spot", "preemptible = true");
    world.submit("once", "");
    world.submit("db", "restart = 'always';;policy.reserve = true");
    world.run(20.0);
    world.scheduler.set_cordon("two", None);
    world.cordon("one", Some(4));
    world.run(2.0);
    let waits = "web: its job has 1 instance out of service, and `update.parallel` is 1";
    let staying = [
        "once: its job has `restart = \"never\"`, and is not preemptible",
        "db: it has a reservation or a volume on this agent",
    ];
    assert_eq!(world.steps(), [&[waits; 2][..], &staying].concat());

    world.restart();
    assert_eq!(world.fewest_running("web", 30), 2);
    assert_eq!((world.hosts("web"), world.hosts("spot")), (vec!["two"; 3], vec!["two"]));
    assert_eq!((world.steps(), world.count(Type::Kill)), (staying.map(str::to_owned).into(), 4));
}

#[test]
fn a_drain_stops_no_more_than_its_own_limit_while_nothing_can_be_placed() {
    let mut world = world("");
    for number in 0..5 {
        world.submit(&format!("job{number}"), "restart = 'on-failure'");
    }
    world.run(10.0);
    world.cordon("one", Some(2));
    world.run(300.0);
    assert_eq!(world.steps().len(), 3);
    assert_eq!(world.steps()[0], "job2: the drain is moving 2 instances already");

    world.scheduler.set_cordon("two", None);
    world.run(30.0);
    assert!(world.steps().is_empty());
    assert_eq!(world.master.tasks().filter(|task| task.is_running()).count(), 5);
}

#[test]
fn a_move_is_not_over_while_the_instance_fails_on_its_new_agent() {
    let mut world = world("");
    world.submit("job", "instances = 2;;restart = 'on-failure'");
    world.run(10.0);
    world.scheduler.set_cordon("two", None);
    world.cordon("one", Some(4));
    for _ in 0..300 {
        world.run(0.1);
        let moved = world.running("job").into_iter().find(|task| task.info.agent_id.value == "two");
        if let Some(id) = moved.map(|task| task.info.task_id.clone()) {
            world.master.end_task(&id, TaskState::TaskFailed);
        }
        assert!(world.hosts("job").contains(&"one"));
    }
    assert!(world.attempts("job").len() > 3);
    assert_eq!(world.scheduler.host_report(world.now, "one").moving.len(), 1);
}

#[test]
fn a_batch_jobs_waiting_instances_do_not_hold_up_a_drain_but_a_pause_does() {
    let mut world = world("");
    world.submit("batch", "cpus = 16;;instances = 50;;restart = 'on-failure'");
    world.run(10.0);
    world.scheduler.set_paused(true);
    world.cordon("one", Some(4));
    world.run(10.0);
    assert_eq!(world.steps(), ["batch: launching is paused"]);
    world.scheduler.set_paused(false);
    world.run(2.0);
    assert!(world.running("batch").is_empty());
}
