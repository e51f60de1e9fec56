//! What `reclaim` preempts, and what it leaves alone.

use haggle_mesos::proto::scheduler::call::Type;
use haggle_model::JobState;

use super::world;
use crate::support::assert_has;

const TWO_AGENTS: [&str; 2] = ["one cpus:4;mem:8192", "two cpus:4;mem:8192"];

#[test]
fn a_borrower_gives_back_exactly_the_guarantee_after_the_delay_and_loses_no_try() {
    let mut world = world(&TWO_AGENTS, "queues = { a = {}, b.guarantee.cpus = 3 }");
    world.submit("a", "queue = 'a';;cpus = 1;;instances = 8;;preemptible = true");
    world.run(5.0);
    world.submit("b", "queue = 'b';;cpus = 1;;instances = 8");
    world.run(29.0);
    assert_eq!(world.counts(["a", "b"]), [8, 0]);
    world.run(10.0);
    assert_eq!(world.counts(["a", "b"]), [5, 3]);
    world.run(1200.0);
    assert_eq!((world.counts(["a", "b"]), world.count(Type::Kill)), ([5, 3], 3));

    let record = world.scheduler.job("a").unwrap();
    let attempts = record.instances.iter().flat_map(|instance| &instance.attempts);
    let causes: Vec<_> = attempts.filter_map(|attempt| attempt.preempted_for.as_ref()).collect();
    assert!(
        causes.len() == 3 && causes.iter().all(|cause| cause.job.as_str() == "b"),
        "{causes:?}"
    );

    // The job has no restarts, so this shows that no failure was counted.
    world.kill("b");
    world.run(1.0);
    assert_eq!(world.counts(["a"]), [8]);
}

#[test]
fn the_fewest_and_least_costly_tasks_give_way() {
    let mut world = world(&["one cpus:8;mem:8192"], "");
    world.submit("protected", "cpus = 2;;priority = -9");
    world.submit("small", "cpus = 1;;instances = 2;;preemptible = true;;priority = -5");
    world.submit("dear", "cpus = 2;;preemptible = true;;priority = 1");
    world.submit("cheap", "cpus = 2;;preemptible = true");
    world.run(5.0);
    world.submit("peer", "cpus = 1;;priority = -5");
    world.submit("urgent", "cpus = 2;;priority = 9");
    world.run(300.0);
    assert_eq!(
        (world.counts(["urgent", "peer"]), world.victims().first()),
        ([1, 0], Some(&"cheap"))
    );
    // `cheap` in its turn outranks `small`.
    assert_eq!(world.victims(), ["cheap", "small", "small"]);
    assert_eq!(world.counts(["protected", "dear", "cheap"]), [1, 1, 1]);
}

#[test]
fn nothing_is_killed_for_a_task_that_would_still_not_run() {
    let machines = ["one cpus:4;mem:8192 rack:x", "two cpus:4;mem:8192 rack:y"];
    let mut world = world(&machines, "queues.b.guarantee.cpus = 16");
    world.submit("pinned", "cpus = 1;;policy.constraints = 'rack:x'");
    world.submit("flood", "cpus = 1;;instances = 7;;preemptible = true");
    world.run(5.0);
    world.submit("too-large", "queue = 'b';;cpus = 5");
    world.submit("no-such-rack", "queue = 'b';;cpus = 1;;policy.constraints = 'rack:z'");
    world.submit("behind-pinned", "queue = 'b';;cpus = 4;;policy.constraints = 'rack:x'");
    world.submit("no-gpus", "queue = 'b';;cpus = 1;;gpus = 1");
    world.run(1800.0);
    assert_eq!((world.count(Type::Kill), world.counts(["pinned", "flood"])), (0, [1, 7]));
}

#[test]
fn a_large_task_starts_under_a_stream_of_small_ones_with_nothing_killed() {
    let mut world = world(&TWO_AGENTS, "");
    for number in 0..400 {
        world.submit(&format!("small{number}"), "cpus = 1;;command = 'sleep 7'");
        if number == 20 {
            world.submit("large", "cpus = 4;;priority = 100");
        }
        world.run(0.5);
        assert_eq!(world.master.outstanding_offers(), 0, "an offer is hoarded");
        // It has waited for 30 s, and then for the longest that a small task runs.
        if number == 20 + 2 * (30 + 7 + 3) {
            assert_eq!(world.state("large"), JobState::Running);
        }
    }
    assert_eq!(world.count(Type::Kill), 0);
}

#[test]
fn an_agent_is_kept_for_no_longer_than_the_time_limit() {
    let mut world = world(&TWO_AGENTS, "preemption.max_keep = '1m'");
    world.submit("service", "cpus = 1;;instances = 2;;policy.placement = 'hostname:UNIQUE'");
    world.run(5.0);
    world.submit("large", "cpus = 4;;priority = 100");
    world.run(35.0);
    world.submit("small", "cpus = 1;;instances = 6");
    world.run(5.0);
    assert_eq!(world.counts(["small"]), [3]);
    world.run(200.0);
    assert_eq!(world.counts(["small", "large"]), [6, 0]);
    assert_has(&world.warnings.concat(), "is no longer kept for the job `large`");
}

#[test]
fn preemption_keeps_to_the_operators_rate() {
    let mut world =
        world(&TWO_AGENTS, "preemption.max_per_minute = 3\nqueues.b.guarantee.cpus = 8");
    world.submit("a", "cpus = 1;;instances = 8;;preemptible = true");
    world.run(5.0);
    world.submit("b", "queue = 'b';;cpus = 1;;instances = 8");
    world.run(40.0);
    world.restart();
    world.run(45.0);
    assert_eq!(world.counts(["b"]), [3]);
    assert_has(&world.warnings.concat(), "`max_per_minute = 3`");
    world.run(120.0);
    assert_eq!(world.counts(["b"]), [8]);
}

#[test]
fn a_paused_scheduler_preempts_nothing() {
    let mut world = world(&TWO_AGENTS, "queues.b.guarantee.cpus = 8");
    world.submit("a", "cpus = 1;;instances = 8;;preemptible = true");
    world.run(5.0);
    world.submit("b", "queue = 'b';;cpus = 1");
    world.scheduler.set_paused(true);
    world.run(120.0);
    assert_eq!(world.count(Type::Kill), 0);
    world.scheduler.set_paused(false);
    world.run(15.0);
    assert_eq!(world.counts(["a", "b"]), [7, 1]);
}

#[test]
fn room_that_was_preempted_does_not_go_to_a_task_for_which_the_agent_is_kept() {
    let mut world = world(&["one cpus:4;mem:8192"], "queues.b.guarantee.cpus = 4");
    world.submit("small", "cpus = 1;;instances = 4;;preemptible = true");
    world.run(5.0);
    world.submit("large", "cpus = 2");
    world.run(40.0);
    world.submit("b", "queue = 'b';;cpus = 4");
    world.run(40.0);
    assert_eq!((world.counts(["b", "large"]), world.count(Type::Kill)), ([1, 0], 4));
}

#[test]
fn a_kept_agent_gives_way_to_a_guarantee_and_to_a_higher_priority_with_nothing_killed() {
    for (keys, expected) in [("queue = 'b'", 1), ("priority = 1", 1), ("priority = 0", 0)] {
        let mut world = world(&["one cpus:4;mem:8192"], "queues.b.guarantee.cpus = 4");
        world.submit("service", "cpus = 1;;preemptible = true;;priority = 1");
        world.submit("filler", "cpus = 1;;priority = -1");
        world.run(5.0);
        world.submit("large", "cpus = 4");
        world.run(40.0);
        world.submit("late", &format!("cpus = 1;;{keys}"));
        world.run(45.0);
        assert_eq!((world.counts(["late"]), world.count(Type::Kill)), ([expected], 0), "{keys}");
    }
}

#[test]
fn a_large_task_is_not_starved_at_its_queues_limit() {
    let mut world = world(&TWO_AGENTS, "queues.default.limit.cpus = 4");
    for number in 0..100 {
        world.submit(&format!("small{number}"), "cpus = 1;;command = 'sleep 7'");
        if number == 20 {
            world.submit("large", "cpus = 3;;priority = 5");
        }
        world.run(0.7);
    }
    assert_eq!((world.state("large"), world.count(Type::Kill)), (JobState::Running, 0));
}

#[test]
fn elastic_tasks_do_not_preempt_each_other_for_ever() {
    let mut world =
        world(&["one cpus:4;mem:8192"], "queues = { a.guarantee.cpus = 2, b.guarantee.cpus = 2 }");
    for queue in ["a", "b"] {
        world.submit(
            queue,
            &format!("queue = '{queue}';;cpus = {{ min = 1, max = 4 }};;preemptible = true"),
        );
        world.run(600.0);
    }
    assert_eq!((world.counts(["a", "b"]), world.victims()), ([1, 1], vec!["a"]));
}

#[test]
fn an_executor_counts_as_freed_with_its_only_task() {
    let mut world = world(&["one cpus:4;mem:8192"], "queues.b.guarantee.cpus = 2");
    for name in ["one", "two"] {
        world
            .submit(name, "cpus = 1;;preemptible = true;;executor = { command = 'run', cpus = 1 }");
    }
    world.run(5.0);
    world.submit("b", "queue = 'b';;cpus = 2");
    world.run(120.0);
    assert_eq!((world.counts(["b"]), world.victims().len()), ([1], 1));
}

#[test]
fn room_is_made_once_a_constraint_on_the_time_allows_it() {
    let mut world = world(&TWO_AGENTS, "queues.b.guarantee.cpus = 2");
    world.submit("a", "cpus = 1;;instances = 8;;preemptible = true");
    world.run(5.0);
    world.submit("b", "queue = 'b';;policy.where = 'job.waited > duration(\"2m\")'");
    world.run(115.0);
    assert_eq!(world.count(Type::Kill), 0);
    world.run(20.0);
    assert_eq!(world.counts(["a", "b"]), [7, 1]);
}

#[test]
fn a_priority_preempts_while_a_queue_that_has_its_guarantee_waits() {
    let mut world =
        world(&["one cpus:4;mem:8192"], "queues = { a.guarantee.cpus = 1, b.guarantee.cpus = 1 }");
    world.submit("low", "queue = 'a';;cpus = 1;;preemptible = true");
    world.submit("b", "queue = 'b';;cpus = 2;;instances = 9");
    world.run(5.0);
    world.submit("high", "queue = 'a';;cpus = 2;;priority = 100");
    world.run(120.0);
    assert_eq!((world.counts(["high"]), world.victims()), ([1], vec!["low"]));
}

#[test]
fn the_default_fuel_is_enough_for_large_agents_with_tasks_of_many_sizes() {
    let machines: Vec<String> =
        (0..40).map(|number| format!("host{number} cpus:32;mem:65536")).collect();
    let mut world =
        world(&Vec::from_iter(machines.iter().map(String::as_str)), "queues.b.guarantee.cpus = 80");
    for number in 0..40 {
        world.submit(
            &format!("a{number}"),
            &format!("cpus = 1;;mem = {};;instances = 32;;preemptible = true", 100 + number),
        );
    }
    world.run(5.0);
    world.submit("large", "queue = 'b';;cpus = 16");
    world.submit("many", "queue = 'b';;cpus = 2;;instances = 32");
    world.run(60.0);
    assert_eq!(
        (world.counts(["large", "many"]), world.victims().len()),
        ([1, 32], 80),
        "{:?}",
        world.warnings
    );
}

/// In YuniKorn, a queue with no guarantee counted as always under it.
#[test]
fn a_queue_with_no_guarantee_preempts_nobody_and_does_not_go_first() {
    let mut world =
        world(&TWO_AGENTS, "queues = { a.guarantee.cpus = 2, none = {}, gpu.guarantee.gpus = 1 }");
    world.submit("a", "queue = 'a';;cpus = 1;;instances = 8;;preemptible = true");
    world.run(5.0);
    world.submit("none", "queue = 'none';;cpus = 1;;instances = 8;;priority = 9");
    world.submit("gpu", "queue = 'gpu';;cpus = 1;;instances = 8;;priority = 9");
    world.run(600.0);
    assert_eq!((world.counts(["a", "none", "gpu"]), world.count(Type::Kill)), ([8, 0, 0], 0));

    let mut world =
        super::world(&["one cpus:3;mem:8192"], "queues = { a.guarantee.cpus = 3, none = {} }");
    world.submit("none", "queue = 'none';;cpus = 1;;instances = 8;;priority = 9");
    world.submit("a", "queue = 'a';;cpus = 1;;instances = 8");
    world.run(5.0);
    assert_eq!(world.counts(["a", "none"]), [3, 0]);
}

/// In YuniKorn, the floor was checked after clamping, so it always held.
#[test]
fn a_victims_queue_is_not_taken_below_its_own_guarantee() {
    let mut world = world(&TWO_AGENTS, "queues = { a.guarantee.cpus = 6, b.guarantee.cpus = 6 }");
    world.submit("a", "queue = 'a';;cpus = 1;;instances = 8;;preemptible = true");
    world.run(5.0);
    world.submit("b", "queue = 'b';;cpus = 1;;instances = 8;;preemptible = true");
    world.run(600.0);
    assert_eq!((world.counts(["a", "b"]), world.count(Type::Kill)), ([6, 2], 2));
}

/// In YuniKorn, such a task could never be preempted, and starved the others.
#[test]
fn one_huge_task_that_straddles_a_small_guarantee_gives_way_once() {
    let mut world =
        world(&["one cpus:8;mem:8192"], "queues = { a.guarantee.cpus = 1, b.guarantee.cpus = 4 }");
    world.submit("huge", "queue = 'a';;cpus = 8;;preemptible = true");
    world.run(5.0);
    world.submit("b", "queue = 'b';;cpus = 1;;instances = 4;;preemptible = true");
    world.run(1800.0);
    assert_eq!((world.counts(["huge", "b"]), world.victims()), ([0, 4], vec!["huge"]));
}
