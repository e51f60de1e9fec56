//! Frameworks behind the gateway, in queues.

use haggle_resources::Scalar;

use super::world;

const AGENTS: [&str; 3] = ["one cpus:4;mem:8192", "two cpus:4;mem:8192", "three cpus:4;mem:8192"];

#[test]
fn ten_frameworks_and_a_job_share_one_limit() {
    let mut world = world(&AGENTS, "queues.ml.limit.cpus = 5\n[[framework]]\nqueue = 'ml'");
    for number in 0..10 {
        world.add_greedy_framework(&format!("ml{number}"), "sleep 3");
    }
    world.submit("ml-job", "queue = 'ml';;cpus = 1;;instances = 20;;command = 'sleep 3'");
    let mut peak = Scalar::ZERO;
    for _ in 0..600 {
        world.run(0.1);
        peak = peak.max(world.held_by("ml").get("cpus"));
    }
    assert_eq!(peak, Scalar::whole(5));
    let launchers = world.frameworks.iter().filter(|framework| !framework.updates.is_empty());
    assert!(launchers.count() > 1 && !world.attempts("ml-job").is_empty());
}

#[test]
fn a_frameworks_tasks_give_way_only_if_its_rule_says_so_and_it_does_not_get_the_room_back() {
    for (is_preemptible, expected) in [(false, [12, 0]), (true, [9, 1])] {
        let config =
            format!("queues.b.guarantee.cpus = 3\n[[framework]]\npreemptible = {is_preemptible}");
        let mut world = world(&AGENTS, &config);
        world.add_greedy_framework("greedy", "serve");
        world.run(10.0);
        world.submit("b", "queue = 'b';;cpus = 3");
        world.run(900.0);
        assert_eq!(world.counts(["greedy", "b"]), expected);
        assert_eq!(world.victims().len(), 12 - expected[0]);
    }
}
