//! What one round costs as its work grows, in fuel and in verdicts.

use std::sync::Arc;

use fastrand::Rng;
use haggle_engine::{Planner, RoundInput};
use haggle_mesos::Offer;
use haggle_model::policy::{Policies, Stage};
use haggle_model::{JobSpec, Timestamp};

use crate::support::policies;
use crate::support::world::{job, machine};

/// What a round with no bounds has done.
#[derive(Debug)]
struct Cost {
    /// The tasks and the reservations.
    placed: usize,
    fuel: u64,
    /// How many verdicts the round has looked up, whether they were cached or not.
    verdicts: u64,
}

fn offer(description: &str) -> Offer {
    machine(description).offer(description.into(), "web").try_into().unwrap()
}

/// Runs one round as `eval` does. No policy may fault in it.
fn run(offers: Vec<Offer>, jobs: &[Arc<JobSpec>], policies: &Arc<Policies>) -> Cost {
    let input = RoundInput::of_jobs(Timestamp(0), offers, jobs);
    let result = Planner::default().evaluate(input, policies.clone());
    let usage = &result.policy_usage;
    assert!(usage.iter().all(|usage| usage.faults.is_empty()), "{:?}", result.outcomes.first());
    let constraints = usage.iter().filter(|usage| usage.stage == Stage::Constraint);
    Cost {
        placed: result.outcomes.iter().map(|it| it.tasks.len() + it.changes.len()).sum(),
        fuel: usage.iter().map(|usage| usage.fuel).sum(),
        verdicts: constraints.map(|usage| usage.verdicts).sum(),
    }
}

/// `count` agents on ten racks. Each rack's agents are next to each other, which is the worst order for
/// a search. No two have the same memory free.
fn racks(count: usize) -> Vec<Offer> {
    let agent =
        |number| format!("h{number} cpus:4;mem:{} rack:r{}", 4096 + number, number * 10 / count);
    (0..count).map(|number| offer(&agent(number))).collect()
}

#[test]
fn ten_times_the_instances_cost_at_most_fifteen_times_as_much() {
    let same_rack = "placements.filter(p, p.attributes.rack == agent.attributes.rack)";
    let cases = [
        ("marathon-constraints", "policy.placement = 'hostname:UNIQUE'"),
        ("marathon-constraints", "policy.placement = 'rack:MAX_PER:PER_RACK'"),
        ("marathon-constraints", "policy.placement = 'rack:GROUP_BY:10'"),
        ("marathon-constraints", "policy.placement = 'hostname:UNIQUE,rack:GROUP_BY:10'"),
        ("marathon-constraints", "policy.soft_placement = 'rack:CLUSTER,hostname:GROUP_BY:inf'"),
        ("racks", ""),
        ("racks', 'binpack", ""),
        ("racks', 'spread", ""),
        ("marathon-constraints', 'spread", "policy.placement = 'rack:GROUP_BY:10'"),
        ("spread", ""),
        ("binpack", "policy.reserve = true"),
        ("binpack", "executor = { command = 'run' }"),
        ("affinity", "policy.apart = ['large']"),
        ("cel", &format!("policy.score = '-size({same_rack})'")),
        ("cel", "policy.where = 'placements.all(p, p.hostname != agent.hostname)'"),
        ("cel", "policy.score = '-size(agent.jobs)'"),
    ];
    for (chain, keys) in cases {
        let policies = policies(&format!(
            "stages.constraint = ['{chain}']\npolicies.racks = {{ component = 'spread', settings.attribute = 'rack' }}"
        ));
        let [small, large] = [200, 2000].map(|count| {
            let keys = keys.replace("PER_RACK", &(count / 10).to_string());
            let large = job("large", &format!("instances = {count};;{keys}"));
            run(racks(count), &[Arc::new(large)], &policies)
        });
        let costs = format!("{chain}, {keys}: {small:?}, {large:?}");
        assert_eq!((small.placed, large.placed), (200, 2000), "{costs}");
        assert!(large.fuel <= 15 * small.fuel && large.verdicts <= 15 * small.verdicts, "{costs}");
    }
}

#[test]
fn so_do_ten_times_the_jobs_that_each_spread_a_few_tasks() {
    let policies = policies("stages.constraint = ['marathon-constraints', 'binpack']");
    let [small, large] = [200, 2000].map(|count| {
        let keys = "instances = 4;;policy.placement = 'hostname:UNIQUE,rack:MAX_PER:2'";
        let jobs = (0..count / 4).map(|number| Arc::new(job(&format!("j{number}"), keys)));
        run(racks(count), &jobs.collect::<Vec<_>>(), &policies)
    });
    assert_eq!((small.placed, large.placed), (200, 2000));
    assert!(large.verdicts <= 15 * small.verdicts, "{small:?}, {large:?}");
}

#[test]
fn any_score_over_placements_places_every_task() {
    let scores = [
        "-size(placements.filter(p, p.hostname == agent.hostname && p.tasks > 0))",
        "-size(placements.filter(p, p.hostname.startsWith(agent.hostname)))",
    ];
    for score in scores {
        let large = job("large", &format!("instances = 25;;policy.score = '{score}'"));
        assert_eq!(run(racks(400), &[Arc::new(large)], &policies("")).placed, 25, "{score}");
    }
}

#[test]
fn jobs_that_differ_only_in_what_a_cel_score_does_not_read_share_its_verdicts() {
    // Like a production trace: thousands of single tasks of a few sizes, on a few kinds of machine.
    let mut dice = Rng::with_seed(1);
    let agent = |number: usize| format!("h{number} cpus:{};mem:999999", [32, 64, 96][number % 3]);
    let offers: Vec<Offer> = (0..400).map(|number| offer(&agent(number))).collect();
    let task = |number| job(&format!("j{number}"), &format!("cpus = {}", dice.u32(1..=20)));
    let jobs: Vec<_> = (0..2000).map(task).map(Arc::new).collect();

    let by_cel =
        policies("policies.cel.settings.score = '1.0 / (1.0 + agent.free.cpus - job.cpus)'");
    let cel = run(offers.clone(), &jobs, &by_cel);
    let binpack = run(offers, &jobs, &policies("stages.constraint = ['binpack']"));
    assert_eq!((cel.placed, binpack.placed), (2000, 2000));
    assert!(cel.verdicts <= 2 * binpack.verdicts, "{cel:?}, {binpack:?}");
    assert!(cel.fuel <= 4 * binpack.fuel, "{cel:?}, {binpack:?}");
}
