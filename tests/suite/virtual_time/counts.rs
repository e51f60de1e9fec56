//! The counts that the host keeps of a job's tasks give the answers that a pass over its placements does.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use fastrand::Rng;
use haggle_engine::{Planner, RoundInput, RoundKind};
use haggle_mesos::Offer;
use haggle_model::Timestamp;
use haggle_model::policy::Policies;

use crate::support::policies;
use crate::support::world::{job, machine};

static POLICIES: LazyLock<Arc<Policies>> = LazyLock::new(|| policies(""));

/// One agent of a random cluster.
struct Host {
    name: String,
    rack: Option<&'static str>,
}

fn random_hosts(dice: &mut Rng) -> Vec<Host> {
    let racks = [Some("a"), Some("a"), Some("b"), Some("7"), Some("7.0001"), None];
    // In half of the clusters every agent has a rack.
    let racks = &racks[..dice.usize(5..=6)];
    let host = |number| Host { name: format!("h{number}"), rack: racks[dice.usize(..racks.len())] };
    (0..6).map(host).collect()
}

/// For each of `hosts`, what a job with these policy `keys` and tasks on the `placed` hosts is told when
/// that host is its only offer: nothing if it may run there, and otherwise why not.
fn answers(
    planner: &mut Planner,
    hosts: &[Host],
    placed: &[usize],
    keys: &str,
) -> Vec<Option<String>> {
    let offer = |host: &Host| -> Offer {
        let rack = host.rack.map(|rack| format!(" rack:{rack}")).unwrap_or_default();
        let machine = machine(&format!("{} cpus:4;mem:4096{rack}", host.name));
        machine.offer("o".into(), "web").try_into().unwrap()
    };
    let jobs = [Arc::new(job("job", keys))];
    let answer = |host| {
        let mut input = RoundInput::of_jobs(Timestamp(0), vec![offer(host)], &jobs);
        if let RoundKind::Jobs { pending_jobs, .. } = &mut input.kind {
            let agents = placed.iter().map(|&index| offer(&hosts[index]).agent().clone());
            pending_jobs[0].placements = agents.collect();
        }
        planner.evaluate(input, POLICIES.clone()).outcomes.remove(0).policy_says
    };
    hosts.iter().map(answer).collect()
}

/// Marathon's rule for an operator, on the values of the agents with tasks, the oldest first.
fn marathon_passes(operator: &str, value: Option<&str>, placed: &[&str]) -> bool {
    let Some(value) = value else { return false };
    let mut tasks = BTreeMap::<&str, usize>::new();
    for value in placed {
        *tasks.entry(value).or_default() += 1;
    }
    let here = tasks.get(value).copied().unwrap_or(0);
    let is_least = tasks.values().all(|&other| here <= other);
    match operator {
        "UNIQUE" => here == 0,
        "MAX_PER:2" => here < 2,
        "CLUSTER" => placed.first().is_none_or(|first| *first == value),
        "GROUP_BY" => is_least,
        "GROUP_BY:3" => here == 0 || (tasks.len() >= 3 && is_least),
        _ => panic!("the model has no {operator}"),
    }
}

#[test]
fn operators_on_placements_pass_what_marathons_do() {
    let hosts = [Some("a"), Some("b"), Some("c"), None]
        .map(|rack| Host { name: rack.unwrap_or("none").to_owned(), rack });
    // Each letter is the agent on that rack, and a `-` is the one with no rack.
    let letters = "abc-";
    let cases = [
        ("'rack', 'unique'", "a-", "bc"),
        ("'rack', 'CLUSTER', 'b'", "a", "b"),
        ("'rack', 'CLUSTER'", "", "abc"),
        ("'rack', 'CLUSTER'", "cb", "c"),
        ("'rack', 'MAX_PER', 2", "aab", "bc"),
        ("'rack', 'GROUP_BY'", "aab", "bc"),
        ("'rack', 'GROUP_BY', '3'", "ab", "c"),
        ("'rack', 'GROUP_BY', 3", "abca", "bc"),
        ("'@hostname', 'UNIQUE'", "abc-", ""),
        ("'@hostname', 'UNIQUE'", "a", "bc-"),
    ];
    let mut planner = Planner::default();
    for (rule, placed, expected) in cases {
        let indices: Vec<usize> = placed.chars().map(|it| letters.find(it).unwrap()).collect();
        let keys = format!("policy.placement = [[{rule}]]");
        let found = letters.chars().zip(answers(&mut planner, &hosts, &indices, &keys));
        let passing: String = found.filter(|(_, why)| why.is_none()).map(|(it, _)| it).collect();
        assert_eq!(passing, expected, "{rule} after {placed}");
    }
}

#[test]
fn marathons_operators_agree_with_a_model() {
    let mut planner = Planner::default();
    for seed in 0..30 {
        let mut dice = Rng::with_seed(seed);
        let hosts = random_hosts(&mut dice);
        let placed: Vec<usize> = (0..dice.usize(..8)).map(|_| dice.usize(..6)).collect();
        for field in ["rack", "hostname"] {
            let value = |index: usize| match field {
                // Marathon rounds a scalar to three decimals.
                "rack" => hosts[index].rack.map(|rack| rack.trim_end_matches(".0001")),
                _ => Some(hosts[index].name.as_str()),
            };
            let values: Vec<&str> = placed.iter().filter_map(|&index| value(index)).collect();
            for operator in ["UNIQUE", "MAX_PER:2", "CLUSTER", "GROUP_BY", "GROUP_BY:3"] {
                let keys = format!("policy.placement = '{field}:{operator}'");
                let found = answers(&mut planner, &hosts, &placed, &keys);
                let passes: Vec<bool> = found.iter().map(Option::is_none).collect();
                let model = (0..6).map(|index| marathon_passes(operator, value(index), &values));
                assert_eq!(passes, model.collect::<Vec<_>>(), "seed {seed}, {keys}");
            }
        }
    }
}

#[test]
fn a_rewritten_cel_expression_answers_as_it_is_written() {
    let expressions = [
        "placements.exists(p, p.FIELD == agent.FIELD)",
        "placements.all(p, agent.FIELD != p.FIELD)",
        "size(placements.filter(p, p.FIELD == agent.FIELD)) == 1",
        "placements.filter(p, p.FIELD == agent.FIELD).size() + size(placements) < 4",
        "placements.exists(p, p.tasks > 1 && p.FIELD == agent.FIELD)",
        "placements.all(p, p.FIELD != agent.FIELD || p.tasks < 2)",
        "placements.all(p, !(p.FIELD == agent.FIELD))",
        "agent.FIELD in placements.map(p, p.FIELD)",
        "agent.FIELD in placements.map(p, agent.FIELD)",
        "placements.exists_one(p, p.FIELD == agent.FIELD)",
        "size(placements.map(p, p.FIELD == agent.FIELD, 1 / (p.tasks - 2))) == 1",
        "placements.exists(p, p.FIELD == agent.FIELD || p.tasks > 2)",
        "placements.exists(agent, agent.FIELD == agent.FIELD && agent.tasks > 1)",
        "agent.FIELD in ['a', 7, 'h1', '']",
    ];
    let mut planner = Planner::default();
    let mut kinds_of_answer = BTreeSet::new();
    for seed in 0..12 {
        let mut dice = Rng::with_seed(seed);
        let hosts = random_hosts(&mut dice);
        let placed: Vec<usize> = (0..dice.usize(..6)).map(|_| dice.usize(..6)).collect();
        for field in ["attributes.rack", "hostname", "id", "zone"] {
            for expression in expressions {
                let rewritten = expression.replace("FIELD", field);
                // No form is recognised when the variables are reached through a list.
                let plain = rewritten
                    .replace("placements", "[placements][0]")
                    .replace("agent.", "[agent][0].");
                let [found, expected] = [&rewritten, &plain].map(|source| {
                    let keys = format!("policy.where = \"{source}\"");
                    let answers = answers(&mut planner, &hosts, &placed, &keys).into_iter();
                    answers.map(|it| it.map(|it| it.replace(source, ""))).collect::<Vec<_>>()
                });
                assert_eq!(found, expected, "seed {seed}, {rewritten}");
                kinds_of_answer.extend(found);
            }
        }
    }
    for answer in [None, Some("needs ``"), Some("needs ``: No such key: rack")] {
        assert!(kinds_of_answer.contains(&answer.map(String::from)), "{kinds_of_answer:?}");
    }
}
