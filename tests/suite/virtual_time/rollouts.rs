//! Changing a job that is on record.

mod holdings;
mod storms;

use haggle_engine::UpdateOutcome::{InPlace, RollingOut, Unchanged};
use haggle_engine::virtual_time::Faults;
use haggle_mesos::proto::TaskState;
use haggle_mesos::proto::scheduler::call::Type;
use haggle_model::RolloutKind::{Restart, Rollback};
use haggle_model::RolloutState::{self, Complete, Running, Stopped};
use haggle_model::{JobState, QueueName};
use haggle_resources::Scalar;
use haggle_sim::Master;

use crate::support::world::World;
use crate::support::{assert_has, policies};

const AGENTS: [&str; 2] = ["one cpus:8;mem:8192;ports:[1000-1099]", "two cpus:8;mem:8192"];

/// A service of three instances that runs `command`.
fn service(command: &str) -> String {
    format!("command = '{command}';;instances = 3;;restart = 'always'")
}

/// A world in which the [`service`] `web` runs the command `v1`.
fn serving() -> World {
    let mut world = World::new(&AGENTS);
    world.submit("web", &service("v1"));
    world.run(10.0);
    world
}

impl<F: Faults<Master>> World<F> {
    /// The commands of the running tasks of `job`, sorted.
    fn commands(&self, job: &str) -> Vec<&str> {
        let tasks = self.running(job).into_iter();
        let mut commands: Vec<&str> =
            tasks.map(|task| task.info.command.as_ref().unwrap().value()).collect();
        commands.sort_unstable();
        commands
    }

    fn rollout(&self, job: &str) -> RolloutState {
        self.record(job).desired.rollout.as_ref().unwrap().state
    }
}

#[test]
fn instances_are_replaced_one_at_a_time_each_after_the_last_has_been_healthy_for_long_enough() {
    let mut world = serving();
    assert_eq!(world.apply("web", &service("v2")), RollingOut);
    assert_eq!(world.fewest_running("web", 4), 2);
    assert_eq!(world.commands("web"), ["v1", "v1", "v2"]);
    assert_eq!(world.fewest_running("web", 20), 2);
    assert_eq!((world.commands("web"), world.rollout("web")), (vec!["v2"; 3], Complete));
    assert_eq!(world.count(Type::Kill), 3);

    world.apply("web", &format!("{};;update.parallel = 2", service("v3")));
    assert_eq!(world.fewest_running("web", 20), 1);
    assert_eq!(world.commands("web"), ["v3"; 3]);
}

#[test]
fn a_change_that_tasks_do_not_depend_on_replaces_none_and_no_change_stores_nothing() {
    let mut world = serving();
    assert_eq!(world.apply("web", &service("v1")), Unchanged);
    let now = world.now;
    assert!(world.scheduler.poll_output(now).changes.is_empty());

    let file = "command = 'v1';;instances = 4;;restart = 'on-failure';;priority = 5;;preemptible = true;;max_cpus = 9";
    assert_eq!(world.apply("web", file), InPlace);
    world.run(10.0);
    world.restart();
    assert_eq!(world.apply("web", file), Unchanged);
    assert_eq!((world.running("web").len(), world.count(Type::Kill)), (4, 0));
}

#[test]
fn a_bad_version_stops_the_rollout_and_a_rollback_replaces_only_what_it_reached() {
    let mut world = serving();
    world.apply("web", &service("false"));
    assert_eq!(world.fewest_running("web", 60), 2);
    assert_eq!(world.rollout("web"), Stopped);
    assert_has(
        &world.problem("web"),
        "the rollout of version 2 has stopped: instance 0 failed on ",
    );
    assert_has(&world.warnings.concat(), "the rollout of version 2 of the job `web` has stopped");

    // An instance that the rollout has not reached comes back as it was, and not as the bad version.
    world.end_task("web", TaskState::TaskFailed);
    world.run(5.0);
    assert_eq!(world.commands("web"), ["v1", "v1"]);

    // A second bad version does not become the one to go back to.
    world.apply("web", &format!("{};;cpus = 2", service("false")));
    assert_eq!(world.fewest_running("web", 30), 2);
    let kills = world.count(Type::Kill);
    world.roll("web", Rollback);
    assert_eq!(world.fewest_running("web", 10), 2);
    assert_eq!((world.commands("web"), world.rollout("web")), (vec!["v1"; 3], Complete));
    assert_eq!((world.count(Type::Kill), world.problem("web")), (kills, String::new()));
    assert!(world.record("web").desired.rollback().is_none());
}

#[test]
fn a_version_that_never_comes_into_service_stops_the_rollout_after_its_timeout() {
    for (key, cause) in [
        ("health.command = 'false'", "instance 0 fails its health check"),
        ("cpus = 99", "instance 0 has not been placed"),
    ] {
        let mut world = serving();
        world.apply("web", &format!("{};;update.timeout = '1m';;{key}", service("v2")));
        world.run(59.0);
        assert_eq!(world.rollout("web"), Running);
        world.run(2.0);
        assert_has(&world.problem("web"), &format!("it made no progress for 1m: {cause}"));
        world.end_task("web", TaskState::TaskFailed);
        world.run(600.0);
        assert_eq!(world.commands("web").iter().filter(|command| **command == "v1").count(), 2);
    }
}

#[test]
fn scaling_a_bad_version_to_zero_does_not_make_it_good() {
    let mut world = serving();
    world.apply("web", &service("false"));
    world.run(10.0);
    world.scale("web", 0);
    world.run(10.0);
    assert_eq!(world.rollout("web"), Stopped);
    world.apply("web", &format!("{};;cpus = 2", service("false")));
    assert_eq!(world.record("web").desired.rollback().unwrap().version, 1);
}

#[test]
fn a_rollout_ends_with_its_job_even_during_a_pause() {
    for (end, expected) in [(TaskState::TaskFinished, Complete), (TaskState::TaskGone, Stopped)] {
        let mut world = World::new(&AGENTS);
        world.submit("job", "cpus = 99");
        world.apply("job", "");
        world.run(2.0);
        world.scheduler.set_paused(true);
        world.end_task("job", end);
        world.run(1.0);
        assert_eq!(world.rollout("job"), expected);
    }
}

#[test]
fn instances_that_have_never_fitted_do_not_hold_up_a_rollout() {
    for keys in ["restart = 'always';;max_cpus = 2", "restart = 'on-failure';;cpus = 8"] {
        let mut world = World::new(&AGENTS);
        world.submit("job", &format!("instances = 5;;{keys}"));
        world.run(10.0);
        world.apply("job", &format!("command = 'v2';;instances = 5;;{keys}"));
        assert_eq!(world.fewest_running("job", 30), 1);
        assert_eq!((world.commands("job"), world.rollout("job")), (vec!["v2"; 2], Complete));
    }
}

#[test]
fn a_service_that_exits_at_once_is_a_bad_version_too() {
    let mut world = serving();
    world.apply("web", &service("sleep 1"));
    assert_eq!(world.fewest_running("web", 30), 2);
    assert_has(&world.problem("web"), "instance 0 exited on ");
}

#[test]
fn nothing_is_killed_while_launching_is_paused_or_another_instance_is_down() {
    let mut world = serving();
    world.scheduler.set_paused(true);
    world.apply("web", &service("v2"));
    assert_eq!(world.fewest_running("web", 700), 3);
    assert_eq!(world.rollout("web"), Running);

    // The instance that is down is replaced first.
    let last = world.running("web")[2].info.task_id.clone();
    world.master.end_task(&last, TaskState::TaskFailed);
    world.run(0.5);
    world.scheduler.set_paused(false);
    assert_eq!(world.fewest_running("web", 30), 2);
    assert_eq!((world.commands("web"), world.count(Type::Kill)), (vec!["v2"; 3], 2));
}

#[test]
fn a_round_that_began_before_a_change_launches_nothing_of_the_old_size() {
    let mut world = World::new(&AGENTS);
    world.run(10.0);
    world.submit("web", "cpus = 1");
    let snapshot = loop {
        world.flush();
        world.now = world.now + std::time::Duration::from_millis(100);
        world.receive();
        if let Some(snapshot) = world.poll_round() {
            break snapshot;
        }
    };
    world.apply("web", "cpus = 3");
    world.finish_round(snapshot);
    world.run(10.0);
    assert_eq!(world.takes("web"), ["cpus:3 mem:128"]);
    assert_eq!(world.attempts("web").len(), 1);
}

#[test]
fn each_task_counts_towards_the_queue_of_its_own_version() {
    let mut world =
        World::with(&AGENTS, &["*"], policies("queues.a = {}\nqueues.b.limit.cpus = 2"));
    world.submit("web", &format!("{};;queue = 'a'", service("v1")));
    world.run(10.0);
    world.apply("web", &format!("{};;queue = 'b'", service("v1")));
    world.run(7.0);
    world.restart();
    let cpus = |world: &World| {
        ["a", "b"].map(|name| {
            let name = QueueName::try_from(name.to_owned()).unwrap();
            let queues = world.scheduler.queues(world.now);
            queues.iter().find(|queue| queue.name == name).unwrap().usage.used.get("cpus")
        })
    };
    assert_eq!(cpus(&world), [1, 2].map(Scalar::whole));
    world.run(60.0);
    assert_eq!(cpus(&world), [0, 2].map(Scalar::whole));
    world.kill("web");
    world.run(5.0);
    assert_eq!(cpus(&world), [Scalar::ZERO; 2]);
}

#[test]
fn a_new_version_gets_a_custom_executor_of_its_own() {
    let file = |executor: &str| format!("{};;executor.command = '{executor}'", service("task"));
    let mut world = World::new(&AGENTS[..1]);
    world.submit("web", &file("old"));
    world.run(10.0);
    world.apply("web", &file("new"));
    assert_eq!(world.fewest_running("web", 30), 2);
    for task in world.running("web") {
        assert_eq!(task.info.executor.as_ref().unwrap().command.as_ref().unwrap().value(), "new");
    }
    assert_eq!(world.count(Type::Shutdown), 1);
}

#[test]
fn a_restart_replaces_every_task_and_keeps_the_version_to_go_back_to() {
    let mut world = serving();
    world.apply("web", &service("v2"));
    world.run(30.0);
    world.roll("web", Restart);
    assert_eq!(world.fewest_running("web", 30), 2);
    assert_eq!((world.commands("web"), world.count(Type::Kill)), (vec!["v2"; 3], 6));
    world.roll("web", Rollback);
    world.run(30.0);
    assert_eq!(world.commands("web"), ["v1"; 3]);

    world.kill("web");
    world.run(5.0);
    world.roll("web", Restart);
    world.run(2.0);
    assert_eq!(world.commands("web"), ["v1"; 3]);
}

#[test]
fn finished_instances_run_again_only_if_the_whole_job_has_finished() {
    let mut world = World::new(&AGENTS);
    world.submit("batch", "instances = 3");
    world.run(2.0);
    for state in [TaskState::TaskFinished, TaskState::TaskFailed, TaskState::TaskFinished] {
        world.end_task("batch", state);
    }
    world.run(2.0);
    assert_eq!(world.state("batch"), JobState::Failed);

    world.apply("batch", "instances = 3;;command = 'sleep 1'");
    world.run(10.0);
    assert_eq!((world.state("batch"), world.master.tasks().count()), (JobState::Finished, 4));
    world.roll("batch", Restart);
    world.run(10.0);
    assert_eq!((world.state("batch"), world.master.tasks().count()), (JobState::Finished, 7));
    assert_eq!(world.rollout("batch"), Complete);
}

#[test]
fn a_task_gets_its_health_check_and_its_kill_grace() {
    let mut world = World::new(&AGENTS);
    let health = "health = { http = '/up', port = 1, interval = '2s', timeout = 1, grace = '1m', max_failures = 7 }";
    world.submit("http", &format!("ports = [0, 1050];;kill_grace = '1.5s';;{health}"));
    world.submit(
        "shell",
        "command = 'serve';;ports = [1060];;env.A = 'b';;health.command = 'check'",
    );
    world.run(2.0);

    let task = serde_json::to_value(&world.running("http")[0].info).unwrap();
    let expected = serde_json::json!({"type": "HTTP", "http": {"port": 1050, "path": "/up"}, "delay_seconds": 0.0,
        "interval_seconds": 2.0, "timeout_seconds": 1.0, "grace_period_seconds": 60.0, "consecutive_failures": 7});
    assert_eq!(task["health_check"], expected);
    assert_eq!(task["kill_policy"]["grace_period"]["nanoseconds"], 1_500_000_000);

    let task = &world.running("shell")[0].info;
    let check = task.health_check.as_ref().unwrap().command.as_ref().unwrap();
    assert_eq!(
        (check.value(), &check.environment),
        ("check", &task.command.as_ref().unwrap().environment)
    );
    assert_eq!(world.record("shell").task_counts().ready, 1);
}
