//! Compiled policies that misbehave in the `queue` and `preemption` stages.

use haggle_engine::virtual_time::NoFaults;
use haggle_mesos::proto::scheduler::call::Type;

use super::{policy_set, world_with};
use crate::support::assert_has;
use crate::support::world::World;

fn rogue_world(stage: &str, act: &str, rest: &str) -> World {
    let config = format!(
        "stages.{stage} = 'rogue'\npolicies.rogue = {{ component = 'ROGUE', settings.act = '{act}' }}\n{rest}"
    );
    world_with(&["one cpus:4;mem:8192"], policy_set(&config), NoFaults)
}

#[test]
fn after_a_queue_policys_fault_priority_decides_and_the_limits_hold() {
    for (act, words) in [
        ("rubbish", "a job that it was not shown"),
        ("repeat", "more tasks of a job than are waiting"),
        ("omit-b", "leaves out tasks of the queue `b`"),
        ("loop", "fuel"),
    ] {
        let mut world = rogue_world("queue", act, "queues = { a.limit.cpus = 1, b = {} }");
        world.submit("a", "queue = 'a';;cpus = 1;;instances = 3;;priority = 9");
        world.submit("low", "queue = 'b';;cpus = 1;;instances = 3");
        world.submit("high", "queue = 'b';;cpus = 1;;instances = 2;;priority = 5");
        world.run(5.0);
        assert_eq!(world.counts(["a", "high", "low"]), [1, 2, 1], "{act}");
        assert_has(&world.warnings[0], "`rogue`");
        assert_has(&world.warnings[0], words);
    }
}

#[test]
fn a_queue_that_the_policy_skips_for_ever_gets_its_turn() {
    let mut world = rogue_world("queue", "b-last", "[queues.b]");
    world.submit("stream", "cpus = 1;;instances = 5000;;command = 'sleep 2'");
    world.submit("b", "queue = 'b';;cpus = 1");
    world.run(55.0);
    assert_eq!((world.counts(["b"]), world.warnings.len()), ([0], 0));
    world.run(15.0);
    assert_eq!(world.counts(["b"]), [1]);
    assert_has(&world.warnings[0], "the queue `b`");
}

#[test]
fn a_preemption_policys_wrong_answer_kills_nothing() {
    for (act, words) in [
        ("protected", "a task that is not preemptible"),
        ("too-many", "more tasks than the waiting task needs"),
        ("too-few", "would not fit"),
        ("twice", "a task twice"),
        ("rubbish", "an agent that it was not shown"),
        ("select-rubbish", "selects a job twice, or one that it was not shown"),
        ("loop", "fuel"),
    ] {
        let mut world = rogue_world("preemption", act, "");
        world.submit("protected", "cpus = 1");
        world.submit("batch", "cpus = 1;;instances = 3;;preemptible = true");
        world.run(1.0);
        world.submit("waiting", "cpus = 1");
        world.run(20.0);
        assert_eq!(
            (world.count(Type::Kill), world.counts(["protected", "batch"])),
            (0, [1, 3]),
            "{act}"
        );
        assert_has(&world.warnings[0], "`rogue`");
        assert_has(&world.warnings[0], words);
    }
}

#[test]
fn a_policy_that_preempts_for_ever_is_held_to_the_rate() {
    let mut world = rogue_world("preemption", "anyone", "preemption.max_per_minute = 5");
    world.submit("one", "cpus = 1;;instances = 4;;preemptible = true");
    world.submit("other", "cpus = 1;;instances = 4;;preemptible = true");
    world.run(300.0);
    let times: Vec<u64> =
        world.preemptions.iter().map(|preemption| preemption.preempted_for.time.0).collect();
    assert!(times.len() > 15 && times.windows(6).all(|six| six[5] - six[0] >= 60_000), "{times:?}");
    assert_has(&world.warnings[0], "`max_per_minute = 5`");
}

#[test]
fn a_policy_that_would_keep_every_agent_leaves_half_of_them() {
    let config =
        "stages.preemption = 'rogue'\npolicies.rogue = { component = 'ROGUE', settings.act = 'keep' }
        queues = { a = {}, b = {}, c = {}, d = {} }";
    let machines =
        ["a cpus:4;mem:8192", "b cpus:4;mem:8192", "c cpus:4;mem:8192", "d cpus:4;mem:8192"];
    let mut world = world_with(&machines, policy_set(config), NoFaults);
    world.submit("service", "cpus = 1;;instances = 4;;policy.placement = 'hostname:UNIQUE'");
    world.run(1.0);
    for queue in ["a", "b", "c", "d"] {
        world.submit(queue, &format!("queue = '{queue}';;cpus = 4"));
    }
    world.run(10.0);
    world.submit("small", "cpus = 1;;instances = 12");
    world.run(1.0);
    assert_eq!(world.counts(["small"]), [6]);
}
