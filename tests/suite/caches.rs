//! No kept answer and no shortcut ever changes a decision.

use fastrand::Rng;
use haggle_engine::{CheckMode, Planner};

use crate::support::policies;
use crate::support::world::{World, machine};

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

/// Few choices, so that agents are often alike, or alike but for one thing.
fn agent(dice: &mut Rng, number: usize) -> String {
    let own = pick(
        dice,
        &["", "", ";cpus(web):2;mem(web):512", ";cpus(web):1", ";gpus:1", ";licences:2"],
    );
    let ports = pick(dice, &["", ";ports:[80-81]", ";ports:[90-95]", ";ports:[1022-1027]"]);
    let (cpus, mem, rack) =
        (dice.u8(1..4) * 2, dice.u32(1..3) * 1024, pick(dice, &["a", "b", "c"]));
    format!("h{number} cpus:{cpus};mem:{mem};disk:100{own}{ports} rack:{rack}")
}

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
fn a_warm_judge_decides_as_one_that_keeps_nothing() {
    let (chains, mut launches) = (CHAINS.map(policies), 0);
    for seed in 0..40 {
        let mut dice = Rng::with_seed(seed);
        let roles = [&["web"][..], &["web", "batch"]][dice.usize(..2)];
        let mut world = World::with(&[], roles, chains[seed as usize % chains.len()].clone());
        let mut plain = Planner::with(CheckMode::NoCache);
        // One seed in ten has more offers than a word of a bit set has bits.
        let mut agents = 0..;
        let mut grow = |world: &mut World, dice: &mut Rng, count| {
            agents
                .by_ref()
                .take(count)
                .for_each(|it| world.master.add_machine(machine(&agent(dice, it))));
        };
        grow(&mut world, &mut dice, if seed % 10 == 2 { 70 } else { 6 });
        for step in 0..12 {
            for number in 0..dice.u8(..4) {
                _ = world.try_submit(&format!("j{step}-{number}"), &job(&mut dice));
            }
            grow(&mut world, &mut dice, step % 2);
            world.now.0 += 1000;
            world.receive();
            world.flush();
            let Some(snapshot) = world.poll_round() else { continue };
            let ((input, policies), plan) = (snapshot.to_input(), world.planner.plan(snapshot));
            assert_eq!(
                plan.outcomes(),
                plain.evaluate(input, policies).outcomes,
                "seed {seed}, step {step}"
            );
            launches += plan.outcomes().iter().map(|it| it.tasks.len()).sum::<usize>();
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
