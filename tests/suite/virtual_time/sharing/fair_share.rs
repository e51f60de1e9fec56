//! The order that `fair-share` gives, and the limits that the host keeps.

use std::fmt::Write;

use fastrand::Rng;
use haggle_engine::virtual_time::NoFaults;
use haggle_resources::Scalar;

use super::{policy_set, world, world_with};
use crate::support::world::World;
use crate::support::{assert_has, policies};

/// One queue of the model. Each array has cpus and then memory.
#[derive(Debug)]
struct Team {
    weight: u64,
    guaranteed_cpus: u64,
    size: [u64; 2],
    tasks: u64,
}

/// Weighted progressive filling, in whole numbers: how many tasks each team gets of `capacity`. The next task goes to
/// a team that is under its guarantee, then to the least dominant share for its weight, and then to the earlier team.
fn progressive_filling(capacity: [u64; 2], teams: &[Team]) -> Vec<u64> {
    let all_weights: u64 = teams.iter().map(|team| team.weight).product();
    let mut given = vec![0; teams.len()];
    let mut free = capacity;
    loop {
        let can_grow = |&at: &usize| {
            given[at] < teams[at].tasks && (0..2).all(|it| teams[at].size[it] <= free[it])
        };
        let rank = |&at: &usize| {
            let [cpus, mem] = teams[at].size.map(|amount| amount * given[at]);
            let share =
                (cpus * capacity[1]).max(mem * capacity[0]) * (all_weights / teams[at].weight);
            (cpus >= teams[at].guaranteed_cpus, share)
        };
        let Some(next) = (0..teams.len()).filter(can_grow).min_by_key(rank) else { return given };
        given[next] += 1;
        free = [0, 1].map(|it| free[it] - teams[next].size[it]);
    }
}

#[test]
fn the_example_of_the_drf_paper_ends_at_three_and_two() {
    let mut world = world(&["one cpus:9;mem:18432"], "[queues.a]\n[queues.b]");
    world.submit("a", "queue = 'a';;instances = 50;;cpus = 1;;mem = '4g'");
    world.submit("b", "queue = 'b';;instances = 50;;cpus = 3;;mem = '1g'");
    world.run(120.0);
    assert_eq!(world.counts(["a", "b"]), [3, 2]);
}

#[test]
fn the_shares_are_those_of_weighted_progressive_filling() {
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let capacity = [rng.u64(4..=64), 256 * rng.u64(8..=256)];
        let teams: Vec<Team> = (0..rng.usize(2..=5))
            .map(|_| Team {
                weight: rng.u64(1..=5),
                guaranteed_cpus: if rng.u8(..3) == 0 { rng.u64(1..=16) } else { 0 },
                size: [rng.u64(1..=4), 256 * rng.u64(1..=16)],
                tasks: rng.u64(1..=40),
            })
            .collect();
        let mut config = "stages.queue = 'fair-share'\n".to_owned();
        for (at, Team { weight, guaranteed_cpus, .. }) in teams.iter().enumerate() {
            writeln!(
                config,
                "queues.q{at} = {{ weight = {weight}, guarantee.cpus = {guaranteed_cpus} }}"
            )
            .unwrap();
        }
        let agent = format!("one cpus:{};mem:{}", capacity[0], capacity[1]);
        let mut world = world_with(&[&agent], policy_set(&config), NoFaults);
        for (at, Team { size: [cpus, mem], tasks, .. }) in teams.iter().enumerate() {
            world.submit(
                &format!("j{at}"),
                &format!("queue = 'q{at}';;cpus = {cpus};;mem = {mem};;instances = {tasks}"),
            );
        }
        world.run(2.0);
        let given: Vec<u64> =
            (0..teams.len()).map(|at| world.running(&format!("j{at}")).len() as u64).collect();
        assert_eq!(
            given,
            progressive_filling(capacity, &teams),
            "seed {seed}: {capacity:?}, {teams:?}"
        );
    }
}

#[test]
fn within_a_queue_priority_and_arrival_decide_and_a_task_that_fits_nowhere_blocks_nobody() {
    let mut world = world(&["one cpus:6;mem:4096"], "queues = { a.guarantee.cpus = 6, b = {} }");
    world.submit("huge", "queue = 'a';;cpus = 64;;priority = 9");
    world.submit("early", "queue = 'b';;cpus = 1;;instances = 3");
    world.submit("late", "queue = 'b';;cpus = 1;;instances = 3");
    world.submit("urgent", "queue = 'b';;cpus = 1;;instances = 2;;priority = 5");
    world.run(120.0);
    assert_eq!(world.counts(["huge", "urgent", "early", "late"]), [0, 2, 3, 1]);
}

#[test]
fn a_limit_holds_for_any_scalar_with_no_queue_policy_and_an_end_makes_room() {
    let config = "queues.a.limit = { cpus = 5, licences = 2 }";
    let mut world = world_with(&["one cpus:16;mem:8192;licences:9"], policy_set(config), NoFaults);
    world.submit("licensed", "queue = 'a';;cpus = 1;;resources.licences = 1;;instances = 4");
    world.submit("elastic", "queue = 'a';;cpus = { min = 1, max = 8 }");
    world.submit("later", "queue = 'a';;cpus = 1");
    world.submit("other", "cpus = 1;;instances = 4");
    world.run(5.0);
    assert_eq!(world.counts(["licensed", "other"]), [2, 4]);
    assert_eq!(
        world.held_by("l").get("cpus") + world.held_by("elastic").get("cpus"),
        Scalar::whole(5)
    );
    assert_has(&world.why("licensed").concat(), "limit");

    world.kill("elastic");
    world.run(2.0);
    assert_eq!(world.counts(["licensed", "later"]), [2, 1]);
}

#[test]
fn a_queues_role_is_kept_from_the_other_queues() {
    let config = "queues.ml.role = 'ml'";
    let roles = ["web", "ml"];
    let mut world = World::with(&["one cpus:2;cpus(ml):4;mem:8192"], &roles, policies(config));
    world.submit("flood", "cpus = 1;;instances = 100");
    world.run(10.0);
    world.submit("train", "queue = 'ml';;cpus = 1;;instances = 100");
    world.run(10.0);
    assert_eq!(world.counts(["flood", "train"]), [2, 4]);
    assert_has(
        &world.try_submit("stray", "queue = 'ml';;role = 'web'").unwrap_err(),
        "run in the role `ml`",
    );
    assert_has(&world.try_submit("lost", "queue = 'mk'").unwrap_err(), "there is no queue `mk`");
}
