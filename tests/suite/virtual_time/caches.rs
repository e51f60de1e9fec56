//! The planner's caches and shortcuts never change a decision.

use fastrand::Rng;
use haggle_engine::{CheckMode, Planner};

use crate::support::policies;
use crate::support::world::{World, machine};

/// Config files that between them use each kind of answer that is cached.
const CHAINS: [&str; 5] = [
    "",
    "stages.partition = 'reserved-first'\nstages.decline = 'backoff'",
    "stages.constraint = ['spark-constraints', 'marathon-constraints', 'cel', 'binpack']",
    "stages.constraint = ['spark-constraints', 'marathon-constraints', 'cel', 'spread']\nstages.partition = 'reserved-only'",
    "stages.constraint = ['spark-constraints', 'marathon-constraints', 'cel', 'racks']\npolicies.racks = { component = 'spread', settings.attribute = 'rack' }",
];

fn pick<'a>(dice: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[dice.usize(..choices.len())]
}

/// A random agent. There are few choices, so that agents are often alike, or differ in one thing.
fn agent(dice: &mut Rng, number: usize) -> String {
    let own = pick(
        dice,
        &["", "", ";cpus(web):2;mem(web):512", ";cpus(web):1", ";gpus:1", ";licences:2"],
    );
    let ports = pick(dice, &["", ";ports:[80-81]", ";ports:[90-95]", ";ports:[1022-1027]"]);
    let cpus = dice.u8(1..4) * 2;
    let mem = dice.u32(1..3) * 1024;
    let rack = pick(dice, &["a", "b", "c"]);
    format!("h{number} cpus:{cpus};mem:{mem};disk:100{own}{ports} rack:{rack}")
}

/// Adds `count` random agents.
fn add_agents(world: &mut World, dice: &mut Rng, count: usize) {
    let first = world.master.machines().count();
    for number in first..first + count {
        world.master.add_machine(machine(&agent(dice, number)));
    }
}

/// A random job file, without its name.
fn job(dice: &mut Rng) -> String {
    let size = pick(dice, &["cpus = 0.5", "cpus = 1", "cpus = 3", "mem = 900"]);
    let more = pick(
        dice,
        &[
            "",
            "",
            "",
            "ports = [0]",
            "ports = [80]",
            "ports = [0, 1025, 0]",
            "max_cpus = 3",
            "disk = 60",
            "role = 'web'",
            "resources.licences = 1",
        ],
    );
    let policy = pick(
        dice,
        &[
            "",
            "",
            "constraints = 'rack:a'",
            "soft_constraints = 'rack:b'",
            "placement = [['rack', 'UNIQUE']]",
            "placement = [['rack', 'GROUP_BY']]",
            "where = 'agent.free.cpus >= 2.0'",
            "score = 'agent.free.mem'",
            "reserve = true",
        ],
    );
    format!(
        "command = 'sleep {}';;instances = {};;{size};;{more};;[policy];;{policy}",
        dice.u8(1..6),
        dice.u8(1..7)
    )
}

#[test]
fn a_planner_with_warm_caches_decides_as_one_with_none() {
    let chains = CHAINS.map(policies);
    let mut launches = 0;
    for seed in 0..40 {
        let mut dice = Rng::with_seed(seed);
        let roles = [&["web"][..], &["web", "batch"]][dice.usize(..2)];
        let mut world = World::with(&[], roles, chains[seed as usize % chains.len()].clone());
        let mut uncached = Planner::with(CheckMode::NoCache);
        // One seed in ten has more offers than a word of a bit set has bits.
        add_agents(&mut world, &mut dice, if seed % 10 == 2 { 70 } else { 6 });
        for step in 0..12 {
            for number in 0..dice.u8(..4) {
                _ = world.try_submit(&format!("j{step}-{number}"), &job(&mut dice));
            }
            add_agents(&mut world, &mut dice, step % 2);
            world.now.0 += 1000;
            world.receive();
            world.flush();
            let Some(snapshot) = world.poll_round() else { continue };
            let (input, policies) = snapshot.to_input();
            let plan = world.planner.plan(snapshot);
            assert_eq!(
                plan.outcomes(),
                uncached.evaluate(input, policies).outcomes,
                "seed {seed}, step {step}"
            );
            launches += plan.outcomes().iter().map(|outcome| outcome.tasks.len()).sum::<usize>();
            world.handle_plan(plan);
            world.flush();
        }
    }
    assert!(launches > 1000, "only {launches} tasks were placed");
}

#[test]
fn a_reservation_between_two_equal_jobs_changes_their_scores() {
    let chain = policies("stages.constraint = ['spark-constraints', 'binpack']");
    let mut world =
        World::with(&["a cpus:8;mem:1024", "b cpus:9;mem:1024 rack:b"], &["web"], chain);
    world.submit("first", "");
    world.submit(
        "tenant",
        "cpus = 7;;mem = 800;;policy = { reserve = true, constraints = 'rack:b' }",
    );
    world.submit("second", "");
    world.run(3.0);
    assert_eq!([world.hosts("first"), world.hosts("second")], [["a"], ["b"]]);
}
