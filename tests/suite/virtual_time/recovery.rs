//! Restarts, lost agents and lost messages.

use haggle_engine::{ConnectionState, VolumeHandling};
use haggle_mesos::proto::scheduler::call::Type;
use haggle_mesos::proto::{TaskState, TaskStatus};
use haggle_mesos::{VirtualMaster, event};
use haggle_model::{AttemptState, JobState};

use crate::support::assert_has;
use crate::support::world::World;

const AGENTS: [&str; 2] = ["a cpus:1;mem:512", "b cpus:1;mem:512"];

/// Tells the scheduler that the first attempt of `job` is in `state`, which the master does not know.
fn report(world: &mut World, state: TaskState) {
    let task_id = world.attempts("job")[0].task_id.clone();
    let status = TaskStatus { task_id, state: state.into(), ..Default::default() };
    world.handle_event(event::update(status));
}

/// A restartable job whose first attempt's agent has been cut off for longer than the grace.
fn replaced() -> World {
    let mut world = World::new(&AGENTS);
    world.submit("job", "restart = 'on-failure'");
    world.run(1.0);
    world.master.set_reachable(&"a".into(), false);
    world.run(14.0);
    assert_eq!(world.hosts("job"), ["a"]);
    world.run(4.0);
    assert_eq!(world.hosts("job"), ["a", "b"]);
    world
}

#[test]
fn a_replaced_attempt_that_turns_out_to_have_failed_starts_no_third() {
    let mut world = replaced();
    let first = world.attempts("job")[0].task_id.clone();
    world.master.end_task(&first, TaskState::TaskFailed);
    world.master.set_reachable(&"a".into(), true);
    world.run(120.0);
    assert_eq!((world.hosts("job"), world.master.tasks().count()), (vec!["b"], 2));
}

#[test]
fn a_replaced_attempt_that_turns_out_to_run_is_killed() {
    let mut world = replaced();
    world.master.set_reachable(&"a".into(), true);
    world.run(1.0);
    assert_eq!(world.hosts("job"), ["b"]);
}

#[test]
fn an_agent_that_returns_within_the_grace_keeps_its_task() {
    let mut world = World::new(&AGENTS);
    world.submit("job", "restart = 'always'");
    world.run(1.0);
    world.master.set_reachable(&"a".into(), false);
    world.run(5.0);
    // haggle is down while the agent returns, and for longer than the grace.
    let framework = world.framework_id().clone();
    world.master.disconnect(&framework);
    world.master.set_reachable(&"a".into(), true);
    world.now.0 += 3_600_000;
    world.restart();
    world.run(60.0);
    assert_eq!((world.hosts("job"), world.master.tasks().count()), (vec!["a"], 1));
}

#[test]
fn a_job_that_is_never_restarted_is_reported_lost() {
    let mut world = World::new(&AGENTS);
    world.submit("job", "");
    world.run(1.0);
    world.master.set_reachable(&"a".into(), false);
    world.run(120.0);
    assert_eq!((world.state("job"), world.master.tasks().count()), (JobState::Lost, 1));
}

#[test]
fn a_restart_reconciles_and_launches_once_until_the_framework_is_removed() {
    let mut world = World::new(&AGENTS);
    world.submit("running", "");
    world.run(1.0);
    world.submit("queued", "");
    world.store();
    let framework = world.framework_id().clone();
    world.restart();
    assert_eq!(world.scheduler.framework_info().id.as_ref(), Some(&framework));
    world.sent.clear();
    world.run(5.0);
    assert!(
        world
            .sent
            .iter()
            .flat_map(|call| &call.reconcile)
            .any(|reconcile| reconcile.tasks.len() == 1)
    );
    assert_eq!(
        (world.count(Type::Accept), world.hosts("running"), world.hosts("queued")),
        (1, vec!["a"], vec!["b"])
    );

    world.master.remove_framework(&framework);
    world.run(1.0);
    assert_eq!(
        (world.scheduler.connection(), world.state("running")),
        (&ConnectionState::Removed, JobState::Lost)
    );
    world.restart();
    assert_has(&world.try_submit("new", "").unwrap_err(), "the master has removed this framework");
    assert!(world.scheduler.renew() && world.scheduler.framework_info().id.is_none());
}

#[test]
fn a_launch_that_never_reached_the_master_is_made_again() {
    let mut world = World::new(&AGENTS);
    world.submit("job", "");
    world.receive();
    world.round();
    world.store();
    world.restart();
    world.run(2.0);
    let states: Vec<_> = world.attempts("job").iter().map(|attempt| attempt.state).collect();
    assert_eq!(
        (states, world.master.tasks().count()),
        (vec![AttemptState::Dropped, AttemptState::Running], 1)
    );
}

#[test]
fn a_launch_that_never_reached_the_agent_is_made_again() {
    let mut world = World::new(&AGENTS);
    world.submit("job", "");
    world.receive();
    world.round();
    world.store();
    report(&mut world, TaskState::TaskStaging);
    world.subscribe();
    world.run(2.0);
    assert_eq!(world.state("job"), JobState::Running);
}

#[test]
fn the_lost_kill_of_a_replaced_attempt_is_repeated_soon() {
    let mut world = replaced();
    world.run(700.0);
    world.master.set_reachable(&"a".into(), true);
    world.receive();
    assert!(world.store().iter().any(|call| call.kill.is_some()));
    world.run(6.0);
    assert_eq!(world.hosts("job"), ["b"]);
}

#[test]
fn a_lost_kill_is_repeated_even_after_a_restart() {
    let mut world = World::new(&AGENTS);
    world.submit("job", "");
    world.run(1.0);
    world.scheduler.delete("job", VolumeHandling::Destroy).unwrap();
    world.store();
    world.restart();
    world.receive();
    assert!(world.store().iter().any(|call| call.kill.is_some()));
    world.run(6.0);
    assert!(world.running("job").is_empty() && world.stored.scheduler.jobs.is_empty());
}

#[test]
fn every_way_of_ending_meets_the_restart_policy() {
    use TaskState::*;
    let failures =
        [TaskFailed, TaskError, TaskKilled, TaskLost, TaskGone, TaskGoneByOperator, TaskUnknown];
    for state in failures.into_iter().chain([TaskFinished, TaskDropped]) {
        let again = ["never", "on-failure", "always"].map(|restart| {
            let mut world = World::new(&AGENTS);
            world.submit("job", &format!("restart = '{restart}'"));
            world.run(1.0);
            report(&mut world, state);
            world.run(3.0);
            world.attempts("job").len() == 2
        });
        assert_eq!(again, [state == TaskDropped, state != TaskFinished, true], "{state:?}");
    }
}

#[test]
fn retries_back_off_and_revive_when_they_fall_due() {
    let mut world = World::new(&AGENTS[..1]);
    world.submit("job", "command = 'false';;restart = 'on-failure'");
    world.run(190.0);
    let attempts = world.attempts("job");
    let waits: Vec<u64> =
        attempts.windows(2).map(|pair| pair[1].launched.since(pair[0].since).as_secs()).collect();
    assert_eq!(waits, [1, 2, 4, 8, 16, 32, 60, 60]);
}

#[test]
fn an_agent_that_keeps_failing_a_job_is_avoided_for_a_time() {
    let mut world = World::new(&AGENTS);
    world.submit("job", "command = 'false';;restart = 'on-failure'");
    world.run(70.0);
    let hosts: String =
        world.attempts("job").iter().map(|attempt| attempt.agent.hostname.as_str()).collect();
    assert_eq!(hosts, "aaabbba");
}

#[test]
fn a_job_that_is_deleted_while_it_backs_off_or_avoids_an_agent_leaves_no_timeout() {
    for failures in 1..=4 {
        let mut world = World::new(&["a cpus:1;mem:999"]);
        world.submit("crashes", "restart = 'always'");
        for _ in 0..failures {
            world.run(10.0);
            world.end_task("crashes", TaskState::TaskFailed);
        }
        world.run(0.2);
        world.scheduler.delete("crashes", VolumeHandling::Destroy).unwrap();
        world.run(400.0);
        assert!(!world.is_due());
    }
}
