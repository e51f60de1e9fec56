//! How jobs come to an end, and for how long they then stay on record.

use std::time::Duration;

use haggle_engine::{Config, Retention};
use haggle_mesos::proto::TaskState;
use haggle_model::{JobState, RolloutKind};

use crate::support::world::World;
use crate::support::{assert_has, policies};

const AGENT: [&str; 1] = ["one cpus:8;mem:8192;disk:999"];

#[test]
fn an_instance_is_retried_as_often_as_its_job_allows_however_long_each_try_lasts() {
    let mut world = World::new(&AGENT);
    world.submit("job", "max_retries = 2");
    for _ in 0..3 {
        world.tick(Duration::from_secs(5));
        world.run(2.0);
        world.tick(Duration::from_secs(3600));
        world.end_task("job", TaskState::TaskFailed);
        world.run(1.0);
        world.restart();
    }
    world.run(120.0);
    assert_eq!((world.state("job"), world.attempts("job").len()), (JobState::Failed, 3));
    assert_eq!(
        world.problem("job"),
        "instance 0 failed on one, and has no retry left after 3 failures"
    );
}

#[test]
fn a_clean_exit_uses_up_no_retry_and_a_crash_loop_is_reported() {
    let mut world = World::new(&AGENT);
    world.submit("periodic", "command = 'sleep 1';;restart = 'always';;max_retries = 1");
    world.submit("broken", "command = 'false';;restart = 'always'");
    world.run(30.0);
    assert!(world.attempts("periodic").len() > 3 && world.problem("periodic").is_empty());
    assert_eq!(world.problem("broken"), "instance 0 keeps failing: it last failed on one");
}

#[test]
fn a_deadline_stops_a_job_that_runs_or_waits_and_a_restart_counts_it_anew() {
    let mut world = World::new(&AGENT);
    world.submit("runs", "deadline = '1m';;restart = 'always'");
    world.submit("waits", "deadline = '1m';;cpus = 99");
    world.submit("quick", "deadline = '1m';;command = 'sleep 5'");
    world.run(30.0);
    world.restart();
    world.run(29.0);
    let states = |world: &World| ["runs", "waits", "quick"].map(|job| world.state(job));
    assert_eq!(states(&world), [JobState::Running, JobState::Queued, JobState::Finished]);
    world.run(2.0);
    world.restart();
    assert_eq!(states(&world), [JobState::Failed, JobState::Failed, JobState::Finished]);
    assert!(world.running("runs").is_empty());
    assert_has(&world.problem("waits"), "did not end by its deadline");

    world.roll("runs", RolloutKind::Restart);
    world.run(59.0);
    assert_eq!(world.state("runs"), JobState::Running);
}

#[test]
fn a_deadline_counts_anew_when_it_is_changed_or_a_finished_job_gets_more_to_do() {
    let mut world = World::new(&AGENT);
    world.submit("old", "");
    for name in ["scaled", "restarted"] {
        world.submit(name, "deadline = 10;;command = 'sleep 1'");
    }
    world.run(60.0);
    world.apply("old", "deadline = 10");
    world.scale("scaled", 2);
    let (now, basis) = (world.now, world.scheduler.update_basis(world.now, "restarted").unwrap());
    world.scheduler.restart_instance(now, &basis, 0).unwrap();
    world.run(9.0);
    let states = ["old", "scaled", "restarted"].map(|job| world.state(job));
    assert_eq!(states, [JobState::Running, JobState::Finished, JobState::Finished]);
    assert_eq!(world.master.tasks().count(), 5);
}

/// The jobs that are left after 90 s and after an hour, under `retention`.
fn survivors(retention: Retention) -> [String; 2] {
    let config = Config { roles: vec!["web".to_owned()], retention, ..Config::default() };
    let mut world = World::configured(&AGENT, config, policies(""));
    world.submit(
        "db",
        "command = 'sleep 0';;policy = { reserve = true, volume = { size = 64, path = 'data' } }",
    );
    world.submit("service", "");
    world.submit("idle", "instances = 0");
    world.submit("killed-late", "cpus = 99");
    world.submit("first", "command = 'sleep 5'");
    world.submit("second", "command = 'sleep 10'");
    world.submit("recent", "command = 'sleep 50'");
    world.run(80.0);
    world.kill("killed-late");
    [10.0, 3600.0].map(|seconds| {
        world.run(seconds);
        assert_eq!(world.stored.scheduler.jobs.len(), world.scheduler.jobs().count());
        assert!(world.scheduler.reservations().has_volumes(world.record("db").id));
        let names: Vec<&str> =
            world.scheduler.jobs().map(|job| job.desired.job.name.as_str()).collect();
        names.join(" ")
    })
}

#[test]
fn retention_is_off_by_default_and_never_takes_a_live_job_or_a_volume() {
    let all = "db service idle killed-late first second recent";
    assert_eq!(survivors(Retention::default()), [all, all]);
    assert_eq!(
        survivors(Retention { count: Some(1), age: None }),
        ["db service idle killed-late recent", "db service idle killed-late"]
    );
    assert_eq!(
        survivors(Retention { count: None, age: Some(Duration::from_secs(82)) }),
        ["db service idle killed-late second recent", "db service idle"]
    );
}
