//! Policies that see more than an offer: totals, the jobs that run, and the time.

use haggle_mesos::proto::TaskState;

use crate::support::world::World;
use crate::support::{assert_has, policies};

const RACKS: [&str; 4] = [
    "a1 cpus:4;mem:4096 rack:a",
    "a2 cpus:4;mem:4096 rack:a",
    "b1 cpus:4;mem:4096 rack:b",
    "none cpus:4;mem:4096",
];
const GPU: &str = "gpu cpus:4;mem:4096;gpus:1";

/// A world whose scheduler has been told the agents' totals.
fn world(machines: &[&str], config: &str) -> World {
    let mut world = World::with(machines, &["web"], policies(config));
    world.learn_totals();
    world
}

fn affinity() -> World {
    world(&RACKS, "stages.constraint = ['cel', 'affinity']")
}

fn pinned(host: &str) -> String {
    format!("policy.where = 'agent.hostname == \"{host}\"'")
}

#[test]
fn scarce_keeps_cpu_work_off_an_agent_whose_gpus_are_busy() {
    let mut world = world(&[GPU], "stages.constraint = ['scarce']");
    world.submit("train", "gpus = 1");
    world.run(2.0);
    world.submit("web", "");
    world.run(600.0);
    assert_eq!((world.hosts("train"), world.hosts("web")), (vec!["gpu"], vec![]));
    assert_has(&world.why("web")[0], "kept for work that needs gpus");
}

#[test]
fn a_job_that_has_waited_long_enough_starts_without_waiting_for_a_refusal_to_end() {
    for config in [
        "stages.constraint = ['scarce']\npolicies.scarce.settings.after = '30s'",
        "policies.cel.settings.where = '!has(agent.total.gpus) || job.waited > duration(\"30s\")'",
    ] {
        let mut world = world(&[GPU], config);
        world.submit("early", "");
        world.run(20.0);
        world.submit("late", "");
        world.run(9.0);
        assert!(world.hosts("early").is_empty());
        world.run(9.0);
        assert_eq!((world.hosts("early"), world.hosts("late")), (vec!["gpu"], vec![]));
        world.run(20.0);
        assert_eq!(world.hosts("late"), ["gpu"]);
    }
}

#[test]
fn a_condition_on_the_hour_is_met_when_the_hour_comes() {
    let mut world = world(&[GPU], "");
    // Virtual time starts in the first hour of 1970, which is 05:45 in Kathmandu's present offset.
    world.submit("job", "policy.where = 'now.getHours(\"+05:45\") == 6'");
    world.run(880.0);
    assert!(world.hosts("job").is_empty());
    world.run(25.0);
    assert_eq!(world.hosts("job"), ["gpu"]);
}

#[test]
fn a_job_that_must_be_apart_starts_as_soon_as_the_other_has_gone() {
    let mut world = world(&RACKS[..1], "stages.constraint = ['affinity']");
    world.submit("db-1", "");
    world.submit("web", "policy.apart = 'db-*'");
    world.run(30.0);
    assert_has(&world.why("web")[0], "must be apart from `db-*`");
    world.restart();
    world.run(30.0);
    assert!(world.hosts("web").is_empty());
    world.end_task("db-1", TaskState::TaskFinished);
    world.run(6.0);
    assert_eq!(world.hosts("web"), ["a1"]);
}

#[test]
fn near_and_apart_go_by_host_or_by_attribute() {
    let mut world = affinity();
    world.submit("db", &format!("labels.tier = 'data';;{}", pinned("a1")));
    world.run(2.0);
    world.submit("beside", "policy.near = ['tier=data']");
    world.submit(
        "in-rack",
        "instances = 2;;policy = { near = { job = 'db', by = 'rack' }, apart = ['db'] }",
    );
    world.submit("far", "instances = 2;;policy.apart = [{ job = 'db', by = 'rack' }]");
    world.run(6.0);
    assert_eq!(world.hosts("beside"), ["a1"]);
    assert_eq!(world.hosts("in-rack"), ["a2", "a2"]);
    assert_eq!(world.hosts("far"), ["b1", "b1"]);
}

#[test]
fn a_soft_entry_ranks_and_rejects_nothing() {
    let mut world = affinity();
    world.submit("cache", &format!("cpus = 3;;{}", pinned("b1")));
    world.run(2.0);
    world.submit("web", "instances = 2;;policy.near = [{ job = 'cache', soft = true }]");
    world.run(6.0);
    let hosts = world.hosts("web");
    assert_eq!((hosts.len(), hosts.iter().filter(|&&host| host == "b1").count()), (2, 1));
}

#[test]
fn a_job_can_be_near_or_apart_from_its_own_tasks_within_one_round() {
    let mut world = affinity();
    world.submit("together", "cpus = 0.5;;instances = 3;;policy.near = 'together'");
    world.submit(
        "alone",
        "cpus = 0.5;;instances = 3;;policy.apart = { job = 'alone', by = 'rack' }",
    );
    world.run(6.0);
    assert_eq!(world.hosts("together"), ["a1"; 3]);
    let racks: Vec<_> =
        world.hosts("alone").iter().map(|host| host.trim_end_matches(char::is_numeric)).collect();
    assert!(racks == ["a", "b"] || racks == ["b", "a"], "{racks:?}");
}

#[test]
fn a_refusal_that_depends_on_the_time_ends_when_it_expires() {
    let config =
        "stages.decline = 'r'\npolicies.r = { component = 'ROGUE', settings.act = 'shifts' }";
    let mut world = world(&[GPU], config);
    world.submit("huge", "cpus = 64");
    world.run(30.0);
    let mut refusals: Vec<_> = world.decisions.iter().filter_map(|it| it.refusal).collect();
    refusals.dedup();
    assert!(refusals.len() >= 3, "{refusals:?}");
}

#[test]
fn a_fixed_disk_takes_the_smallest_mount_disk_that_fits_only_if_it_asks() {
    let disks = "a cpus:4;mem:4096;disk[MOUNT]:900;disk[MOUNT]:100;disk[MOUNT]:300";
    let mut world = World::new(&[disks]);
    world.submit("plain", "disk = 200");
    world.submit("whole", "disk = 200;;mount_disk = true;;instances = 3");
    world.run(6.0);
    assert!(world.hosts("plain").is_empty());
    let takes = world.takes("whole");
    assert_eq!(takes.len(), 2);
    assert_has(&takes[0], ":300");
    assert_has(&takes[1], ":900");
}
