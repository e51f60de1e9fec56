//! The planner's caches and shortcuts never change a decision.

use std::collections::BTreeSet;
use std::sync::Arc;

use fastrand::Rng;
use haggle_engine::{CheckMode, Outcome, Planner};
use haggle_mesos::proto::{OfferId, TaskState};
use haggle_model::policy::{DataFiles, Policies, PolicyData};
use haggle_model::{AgentTotals, PolicySet};

use crate::support::policies;
use crate::support::world::{World, machine};

/// The worlds of the seeds from this one on are large, and so is one in ten of the others.
const LARGE_SEEDS: u64 = 100;

/// Config files that between them use each kind of answer that is cached.
const CHAINS: [&str; 5] = [
    "",
    "stages.partition = 'reserved-first'\nstages.decline = 'backoff'",
    "stages.constraint = ['spark-constraints', 'marathon-constraints', 'cel', 'binpack']",
    "stages.constraint = ['spark-constraints', 'marathon-constraints', 'cel', 'spread']\nstages.partition = 'reserved-only'",
    "stages.constraint = ['spark-constraints', 'marathon-constraints', 'cel', 'racks']\npolicies.racks = { component = 'spread', settings.attribute = 'rack' }",
];

/// Config files for the jobs of [`watchful_job`], which between them ask for everything else that an
/// interest can. The rogue's act `shifts` declines and reserves by the time.
const WATCHFUL_CHAINS: [&str; 4] = [
    "stages.constraint = ['cel', 'affinity']",
    "stages.constraint = ['scarce', 'affinity', 'cel']\npolicies.scarce.settings = { resources = ['gpus', 'licences'] }",
    "stages.constraint = ['affinity', 'cel', 'scarce']\npolicies.scarce.settings.after = '3s'\npolicies.affinity.settings.by = 'rack'",
    "stages = { constraint = ['cel', 'affinity'], decline = 'r', reservation = ['r'] }\npolicies.r = { component = 'ROGUE', settings.act = 'shifts' }",
];

/// Job keys that each depend on totals, running jobs, the job's own fields, the time or data.
const WATCHFUL_KEYS: [&str; 15] = [
    "where = 'agent.total.cpus >= 4.0'",
    "score = 'agent.free.cpus / agent.total.cpus'",
    "where = 'size(agent.jobs) < 2'",
    "where = 'agent.jobs.all(j, j.tasks < 2 && j.labels.tier == \"z\")'",
    "where = 'job.waited > duration(\"2s\")'",
    "where = 'now.getSeconds() % 3 == 0'",
    "where = 'data[agent.attributes.rack] > 0.5'",
    "where = 'job.user == agent.attributes.rack || job.labels.tier == \"x\"'",
    "where = 'job.instances < 4 && job.max.cpus < 3.0'",
    "apart = ['tier=x']",
    "apart = [{ job = 'j*-0', by = 'rack' }]",
    "near = [{ job = 'tier=z', by = 'rack' }, { job = 'j*-0', soft = true }]",
    "near = ['tier=y']",
    "near = [{ job = 'j*-1', soft = true }]",
    "",
];

/// Config files for the jobs of [`counting_job`].
const COUNTING_CHAINS: [&str; 5] = [
    // The weight makes rounding merge the scores of `binpack`.
    "stages.constraint = ['binpack', 'racks', 'marathon-constraints', 'cel', 'affinity']\npolicies.binpack.weight = 1e-15\npolicies.racks = { component = 'spread', settings.attribute = 'rack', weight = 100 }",
    "stages.constraint = ['marathon-constraints', 'cel', 'affinity']",
    "stages.constraint = ['marathon-constraints', 'cel', 'affinity', 'binpack']",
    "stages.constraint = ['spread', 'affinity', 'cel', 'marathon-constraints', 'racks']\npolicies.racks = { component = 'spread', settings.attribute = 'rack', weight = 0.3 }",
    "stages.constraint = ['hosts', 'cel', 'affinity', 'marathon-constraints']\npolicies.hosts = { component = 'binpack', settings.attribute = 'hostname' }",
];

/// Job keys that between them use each kind of count, alone and beside each other kind of input.
const COUNTING_KEYS: [&str; 18] = [
    "placement = 'hostname:UNIQUE'",
    "placement = 'hostname:GROUP_BY'",
    "placement = 'rack:GROUP_BY:3'",
    "placement = 'rack:MAX_PER:9,hostname:MAX_PER:2'",
    "placement = 'rack:GROUP_BY,hostname:LIKE:h.*[1-3]'",
    "placement = 'rack:CLUSTER,hostname:LIKE:h.?1'",
    "placement = 'hostname:CLUSTER'",
    "soft_placement = 'rack:CLUSTER,hostname:GROUP_BY:4'",
    "placement = 'rack:GROUP_BY';;reserve = true",
    "placement = 'rack:GROUP_BY:2';;near = [{ job = 'j*', soft = true }]",
    "placement = 'hostname:MAX_PER:3';;where = 'agent.free.cpus < 3.0 || agent.free.mem > 2000.0'",
    "score = '-size(placements.filter(p, p.attributes.rack == agent.attributes.rack))'",
    "score = 'agent.free.cpus - double(size(placements.filter(p, p.id == agent.id)) * size(agent.jobs))'",
    "where = 'size(placements) < 6 || placements.exists(p, p.hostname == agent.hostname)'",
    "score = '-size(placements.filter(p, p.hostname == agent.hostname && p.tasks > 1))'",
    "score = '-size(placements.filter(p, p.tasks > 1 && p.id == agent.id)) - size(agent.jobs) % 2'",
    "soft_placement = 'rack:CLUSTER'",
    "where = 'job.name.endsWith(\"0\") == agent.hostname.endsWith(\"0\")'",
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

/// A random job file, without its name, for [`WATCHFUL_CHAINS`].
fn watchful_job(dice: &mut Rng) -> String {
    format!(
        "command = 'sleep {}';;instances = {};;{};;user = '{}';;labels.tier = '{}';;[policy];;{}",
        dice.u8(1..6),
        dice.u8(1..7),
        pick(
            dice,
            &["cpus = 0.5", "cpus = 1", "cpus = { min = 1, max = 3 }", "resources.licences = 1"]
        ),
        pick(dice, &["a", "b"]),
        pick(dice, &["x", "y", "z"]),
        pick(dice, &WATCHFUL_KEYS),
    )
}

/// A random job file, without its name, for [`COUNTING_CHAINS`]. It has enough instances for a search to
/// turn to buckets.
fn counting_job(dice: &mut Rng, usual_keys: &str) -> String {
    let executor = "executor = { command = 'run', cpus = 1.9 };;max_cpus = 9";
    format!(
        "command = 'sleep {}';;instances = {};;cpus = 0.25;;mem = 32;;{};;[policy];;{}",
        dice.u8(1..6),
        pick(dice, &["1", "2", "5", "12", "30"]),
        pick(dice, &["", "", "", "", "max_cpus = 4", executor]),
        // Most of a world's jobs have the same keys, so that they often share a class.
        if dice.u8(..4) > 0 { usual_keys } else { pick(dice, &COUNTING_KEYS) },
    )
}

/// Tells the scheduler new totals, as if agents had been restarted with other sizes. Those of one
/// agent in four are unknown.
fn change_totals(world: &mut World, dice: &mut Rng) {
    let mut totals = AgentTotals::default();
    for (number, known) in world.master.machines().enumerate() {
        if dice.u8(..4) > 0 {
            let resized = machine(&agent(dice, number)).offer(OfferId::default(), "web");
            totals.insert(known.id.clone(), &resized.resources);
        }
    }
    world.scheduler.set_totals(Arc::new(totals));
}

/// Gives `cel` new data: a number for each rack.
fn change_data(world: &mut World, dice: &mut Rng) {
    let json = format!(r#"{{"a": {}, "b": {}, "c": {}}}"#, dice.f32(), dice.f32(), dice.f32());
    let data = DataFiles::from([("cel".into(), PolicyData::new(&json))]);
    let policies = Policies::clone(world.scheduler.policies()).with_data(data);
    world.set_policies(Arc::new(PolicySet::new(Arc::new(policies), Vec::new())));
}

/// Runs twelve steps of a random world, with `disturb` before each. Checks every round against a
/// planner with no caches, and returns the outcomes.
fn compare_with_no_caches(
    seed: u64,
    policies: Arc<Policies>,
    job: impl Fn(&mut Rng) -> String,
    disturb: fn(&mut World, &mut Rng),
) -> Vec<Outcome> {
    let mut dice = Rng::with_seed(seed);
    let roles = [&["web"][..], &["web", "batch"]][dice.usize(..2)];
    let mut world = World::with(&[], roles, policies);
    let mut uncached = Planner::with(CheckMode::NoCache);
    let mut outcomes = Vec::new();
    // A large world has more offers than a word of a bit set has bits.
    add_agents(&mut world, &mut dice, if seed % 10 == 2 || seed >= LARGE_SEEDS { 70 } else { 6 });
    for step in 0..12 {
        for number in 0..dice.u8(..4) {
            _ = world.try_submit(&format!("j{step}-{number}"), &job(&mut dice));
        }
        add_agents(&mut world, &mut dice, step % 2);
        disturb(&mut world, &mut dice);
        world.now.0 += 1000;
        world.receive();
        world.flush();
        let Some(snapshot) = world.poll_round() else { continue };
        let (input, policies) = snapshot.to_input();
        let plan = world.planner.plan(snapshot);
        let expected = uncached.evaluate(input, policies).outcomes;
        assert_eq!(plan.outcomes(), expected, "seed {seed}, step {step}");
        outcomes.extend(expected);
        world.handle_plan(plan);
        world.flush();
    }
    outcomes
}

#[test]
fn a_planner_with_warm_caches_decides_as_one_with_none() {
    let chains = CHAINS.map(policies);
    let mut launches = 0;
    for seed in 0..40 {
        let chain = chains[seed as usize % chains.len()].clone();
        let outcomes = compare_with_no_caches(seed, chain, job, |_, _| {});
        launches += outcomes.iter().map(|outcome| outcome.tasks.len()).sum::<usize>();
    }
    assert!(launches > 1000, "only {launches} tasks were placed");
}

#[test]
fn so_it_does_while_totals_running_jobs_the_time_and_data_change() {
    let chains = WATCHFUL_CHAINS.map(policies);
    let disturb = |world: &mut World, dice: &mut Rng| match dice.u8(..6) {
        0 | 1 => change_totals(world, dice),
        2 => change_data(world, dice),
        _ => {}
    };
    let mut outcomes = Vec::new();
    for seed in 0..48 {
        let chain = chains[seed as usize % chains.len()].clone();
        outcomes.extend(compare_with_no_caches(seed, chain, watchful_job, disturb));
    }

    // Each input has decided something, or the comparison would prove nothing about it.
    let reasons: BTreeSet<_> = outcomes.iter().filter_map(|it| it.message.as_deref()).collect();
    for words in [
        "total.cpus >= 4.0` (cel)",
        "totals are unknown",
        "size(agent.jobs)",
        "j.tasks",
        "job.waited",
        "now.getSeconds",
        "> 0.5` (cel)",
        "job.user",
        "job.instances",
        "apart from `tier=x`",
        "apart from `j*-0`",
        "near `tier=y`",
        "kept for work",
    ] {
        assert!(reasons.iter().any(|reason| reason.contains(words)), "{words}: {reasons:#?}");
    }
    for refusal in [300_000, 600_000] {
        assert!(outcomes.iter().any(|outcome| outcome.refuse_ms == Some(refusal)));
    }
    assert!(outcomes.iter().flat_map(|it| &it.changes).any(|(change, _)| change == "reserve"));
}

#[test]
fn so_it_does_while_jobs_count_their_own_tasks() {
    // The keys that read the whole list of placements need more fuel than the default.
    let chains = COUNTING_CHAINS
        .map(|chain| policies(&format!("{chain}\npolicies.cel.limits.fuel = 2_000_000_000")));
    // Some agents have no rack, and some rounds have two offers of one agent.
    let disturb = |world: &mut World, dice: &mut Rng| match dice.u8(..12) {
        0 => {
            let bare = machine(&format!("bare{} cpus:2;mem:512", world.now.0));
            world.master.add_machine(bare);
        }
        1..4 => {
            world.now.0 += 1000;
            world.receive();
        }
        _ => {}
    };
    let mut launches = 0;
    for seed in (0..54).chain(LARGE_SEEDS..LARGE_SEEDS + 18) {
        let chain = chains[seed as usize % chains.len()].clone();
        let job =
            |dice: &mut Rng| counting_job(dice, COUNTING_KEYS[seed as usize % COUNTING_KEYS.len()]);
        let outcomes = compare_with_no_caches(seed, chain, job, disturb);
        launches += outcomes.iter().map(|outcome| outcome.tasks.len()).sum::<usize>();
    }
    assert!(launches > 1500, "only {launches} tasks were placed");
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

#[test]
fn an_offer_too_small_for_an_executor_is_used_once_the_agent_has_one() {
    let mut world = World::new(&["a cpus:3.5;mem:1024"]);
    world.submit("tenant", "cpus = 1");
    world.run(3.0);
    // The score has the round look at both offers before it places the first task.
    let pair = "instances = 2;;cpus = 1;;executor = { command = 'run', cpus = 1.5 }";
    world.submit("pair", &format!("{pair};;policy.score = 'agent.free.cpus'"));
    // One round has two offers of the agent: what was free, and then the cpu that the tenant had.
    world.flush();
    world.now.0 += 1000;
    world.receive();
    world.end_task("tenant", TaskState::TaskFinished);
    world.now.0 += 1000;
    world.receive();
    world.flush();

    let snapshot = world.poll_round().unwrap();
    let plan = world.planner.plan(snapshot);
    let tasks: Vec<_> = plan.outcomes().iter().map(|outcome| outcome.tasks.len()).collect();
    assert_eq!(tasks, [1, 1]);
}
