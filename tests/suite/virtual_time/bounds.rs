//! A round is bounded, and one job's cost is charged to that job alone.

use std::collections::BTreeMap;
use std::sync::Arc;

use haggle_engine::{CheckMode, ClusterView, Outcome, Planner};
use haggle_mesos::call;
use haggle_model::policy::Policies;

use crate::support::world::{World, job, machine};
use crate::support::{assert_has, endless_cel, policies};

/// The most fuel that a round of 50 offers may use under the default limits: two shares, the turn that
/// passes those, and the turn of one demoted job.
const ROUND_FUEL: u64 = 500_000_000;

/// What one round has done.
struct Round {
    /// How many tasks each job has launched.
    tasks: BTreeMap<String, usize>,
    outcomes: Vec<Outcome>,
    fuel: u64,
    faults: Vec<String>,
    /// The size of the round's calls.
    bytes: usize,
}

/// A world of `count` agents on ten racks, with so many `cpus` each.
fn world(count: usize, cpus: u32, policies: Arc<Policies>) -> World {
    let mut world = World::with(&[], &["web"], policies);
    for number in 0..count {
        let rack = number % 10;
        world
            .master
            .add_machine(machine(&format!("h{number} cpus:{cpus};mem:999999 rack:r{rack}")));
    }
    world
}

/// Runs the next round. Unless a policy has faulted in it, a replay with no caches must decide the same.
fn next_round(world: &mut World) -> Round {
    let snapshot = (0..100).find_map(|_| {
        world.now.0 += 1000;
        world.flush();
        world.receive();
        world.poll_round()
    });
    let (mut input, policies) = snapshot.as_ref().unwrap().to_input();
    let plan = world.planner.plan(snapshot.unwrap());
    let outcomes = plan.outcomes();
    let fuel = plan.policy_usage().iter().map(|usage| usage.fuel).sum();
    let faults = plan.policy_usage().iter().flat_map(|usage| &usage.faults);
    let faults: Vec<String> = faults.map(|fault| fault.text.to_string()).collect();
    if faults.is_empty() {
        input.defer_like(&plan);
        assert_eq!(Planner::with(CheckMode::NoCache).evaluate(input, policies).outcomes, outcomes);
    }

    world.sent.clear();
    world.handle_plan(plan);
    world.flush();
    let mut tasks = BTreeMap::new();
    for (job, _) in outcomes.iter().flat_map(|outcome| &outcome.tasks) {
        *tasks.entry(job.clone()).or_default() += 1;
    }
    Round { tasks, outcomes, fuel, faults, bytes: world.sent.iter().map(call::encoded_len).sum() }
}

/// What `job why` says of a job, by the first offers of all the agents.
fn why(world: &World, name: &str) -> Vec<String> {
    let view = |_: Option<&str>| {
        let offers = world.master.machines().map(|machine| machine.offer("o".into(), "web"));
        ClusterView {
            offers: offers.map(|offer| offer.try_into().unwrap()).collect(),
            ..ClusterView::default()
        }
    };
    let reasons = Planner::default().explain(world.scheduler.dry_run(world.now, Some(name)), view);
    reasons.into_values().flatten().map(|reason| reason.message).collect()
}

/// A job whose `where` takes millions of fuel for each agent, and passes only `host`.
fn costly(number: usize, host: &str) -> String {
    let thirty: Vec<u32> = (0..30).collect();
    format!(
        "policy.where = \"{thirty:?}.all(a, {thirty:?}.all(b, a + b >= -{number})) && agent.hostname == '{host}'\""
    )
}

#[test]
fn a_large_job_is_launched_in_shares_and_holds_up_no_other() {
    let mut world = world(50, 1000, policies(""));
    world.submit("large", "instances = 30000;;policy.placement = [['rack', 'MAX_PER', 3000]]");
    let alone = next_round(&mut world);
    assert_eq!(alone.tasks, [("large".into(), 1050)].into());
    assert!(alone.outcomes.iter().all(|outcome| outcome.refuse_ms == Some(0)));
    assert_has(&world.why("large")[0], "50: goes on in the next round");

    world.submit("urgent", "priority = 1");
    world.submit("later", "");
    let beside = next_round(&mut world).tasks;
    assert_eq!(beside, [("large".into(), 100), ("later".into(), 1), ("urgent".into(), 1)].into());

    world.kill("large");
    world.submit("last", "");
    assert_eq!(next_round(&mut world).tasks, [("last".into(), 1)].into());
}

#[test]
fn bounding_a_round_gives_away_no_room_that_an_earlier_job_needs() {
    let mut world = world(10, 250, policies(""));
    world.submit("first", "instances = 2400;;priority = 1");
    world.submit("second", "instances = 2000");
    world.run(30.0);
    assert_eq!([world.running("first").len(), world.running("second").len()], [2400, 100]);
}

#[test]
fn room_is_kept_in_whole_tasks_on_the_agents_that_the_constraints_pass() {
    for keys in
        ["policy.constraints = 'rack:r1'", "policy.placement = 'rack:IS:r1,hostname:MAX_PER:99'"]
    {
        // Each of the 30 agents in that rack holds 14 tasks of `first`, and has two cpus over.
        let mut world = world(300, 100, policies(""));
        world.submit("first", &format!("instances = 420;;cpus = 7;;priority = 1;;{keys}"));
        world.submit("second", "instances = 100;;policy.constraints = 'rack:r1'");
        world.run(3.0);
        assert_eq!(
            [world.running("first").len(), world.running("second").len()],
            [420, 60],
            "{keys}"
        );
    }
}

#[test]
fn no_room_is_kept_that_a_deferred_job_cannot_use() {
    for limit in ["max_cpus = 1500", "policy.constraints = 'rack:r1,r2,r3,r4,r5,r6,r7,r8,r9'"] {
        let mut world = world(10, 250, policies(""));
        world.submit("endless", &format!("instances = 100000;;{limit}"));
        world.submit("small", "");
        let round = next_round(&mut world);
        assert_eq!(round.tasks, [("endless".into(), 100), ("small".into(), 1)].into(), "{limit}");
    }
}

#[test]
fn neither_large_jobs_nor_a_stream_of_new_ones_starve_the_others() {
    let mut world = world(10, 10_000, policies(""));
    for name in ["a", "b", "c"] {
        world.submit(name, "instances = 5000");
    }
    let mut turns_of_a = Vec::new();
    for number in 0..4 {
        world.submit(&format!("new{number}"), "");
        let tasks = next_round(&mut world).tasks;
        assert_eq!((tasks["b"], tasks["c"], tasks[&format!("new{number}")]), (100, 100, 1));
        turns_of_a.push(tasks["a"]);
    }
    assert_eq!(turns_of_a, [100, 100, 100, 1010]);
}

#[test]
fn many_small_jobs_fill_a_round_and_the_rest_follow_in_order() {
    let mut world = world(10, 1000, policies(""));
    for number in 0..2100 {
        world.submit_unchecked(job(&format!("j{number:04}"), ""));
    }
    let (first, second) = (next_round(&mut world).tasks, next_round(&mut world).tasks);
    assert_eq!((first.len(), second.len()), (2020, 80));
    assert!(first.keys().last() < second.keys().next());
}

#[test]
fn reservations_are_made_and_used_in_shares() {
    let mut world = world(50, 30, policies(""));
    world.submit("large", "instances = 1200;;policy.reserve = true");
    let reserved = |round: Round| round.outcomes.iter().map(|it| it.changes.len()).sum::<usize>();
    assert_eq!(reserved(next_round(&mut world)), 1050);
    assert_eq!(next_round(&mut world).tasks["large"], 1050);
    world.run(3.0);
    assert_eq!(world.running("large").len(), 1200);
}

#[test]
fn a_large_environment_is_launched_a_few_megabytes_at_a_time() {
    let mut world = world(20, 100, policies(""));
    let variables = (0..5).map(|number| format!(";;env.V{number} = '{}'", "x".repeat(100_000)));
    world.submit("large", &format!("instances = 2000{}", variables.collect::<String>()));
    for _ in 0..2 {
        let round = next_round(&mut world);
        assert_eq!(round.tasks["large"], 33);
        assert!(round.bytes < 17 << 20, "{} bytes", round.bytes);
    }
}

#[test]
fn costly_jobs_are_named_and_go_behind_a_trivial_one() {
    for (count, most_rounds) in [(4, 1), (20, 4)] {
        let mut world = world(50, 4, policies(""));
        for number in 0..count {
            world.submit(&format!("costly{number}"), &costly(number, "nowhere"));
        }
        world.submit("trivial", "policy.where = \"agent.hostname != ''\"");
        let mut rounds = 0;
        while world.running("trivial").is_empty() {
            let round = next_round(&mut world);
            assert!(round.fuel < ROUND_FUEL, "{}", round.fuel);
            assert!(round.faults.iter().all(|fault| fault.contains("on the job `costly")));
            rounds += 1;
        }
        assert!(rounds <= most_rounds, "{rounds} rounds behind {count} jobs");
        assert_has(&why(&world, "costly3")[0], "its fuel for this round on the job `costly3`");

        // Once they are known, they cost a new job little.
        world.submit("next", "policy.where = 'true'");
        let round = next_round(&mut world);
        assert!(round.tasks.contains_key("next") && round.fuel < 15_000_000, "{}", round.fuel);
    }
}

#[test]
fn a_costly_job_gets_further_in_each_round_and_is_not_said_to_fit_meanwhile() {
    let mut world = world(50, 4, policies(""));
    // The master offers this agent last.
    world.submit("costly", &costly(0, "h9"));
    world.submit("twin", &costly(0, "h9"));
    next_round(&mut world);
    for name in ["costly", "twin"] {
        let reasons = why(&world, name);
        assert!(reasons.len() == 1 && reasons[0].contains(&format!("job `{name}`")), "{reasons:?}");
    }
    world.run(10.0);
    assert_eq!([world.hosts("costly"), world.hosts("twin")], [["h9"], ["h9"]]);
}

#[test]
fn once_a_costly_job_has_got_through_every_agent_why_gives_its_real_reason() {
    // `job why` has caches of its own, and too little fuel for this many agents.
    let mut world = world(100, 4, policies(""));
    world.submit("costly", &costly(0, "nowhere"));
    world.run(30.0);
    let reasons = why(&world, "costly");
    assert!(reasons.len() == 1 && reasons[0].starts_with("needs `"), "{reasons:?}");
}

#[test]
fn a_job_that_uses_up_its_fuel_in_calls_that_fail_is_told_their_fault() {
    let mut world = world(10, 4, policies(""));
    let endless = endless_cel();
    world.submit("endless", &format!("policy.where = \"agent.hostname != '' && {endless}\""));
    next_round(&mut world);
    let expected = "on the job `endless`, and a call failed: it ran out of fuel; see `limits.fuel`";
    assert_has(&why(&world, "endless")[0], expected);
}

#[test]
fn a_job_with_a_costly_score_waits_for_the_whole_ranking_but_not_for_ever() {
    let items: Vec<u32> = (0..30).collect();
    let keys = format!(
        "policy.score = \"{items:?}.all(a, {items:?}.all(b, a + b >= 0)) && agent.hostname == 'h9'\""
    );
    // The master offers `h9` last. A turn scores about ten agents.
    for (agents, expected) in [(40, "h9"), (90, "h0")] {
        let mut world = world(agents, 4, policies(""));
        world.submit("costly", &keys);
        world.run(20.0);
        assert_eq!(world.hosts("costly"), [expected], "{agents} agents");
    }
}

#[test]
fn a_job_that_has_become_cheap_has_its_place_back_beside_one_that_has_not() {
    let mut world = world(30, 4, policies(""));
    world.submit("cached", &costly(0, "nowhere"));
    world.submit("endless", &costly(1, "nowhere").replace("'nowhere'", "string(now)"));
    world.run(30.0);
    assert_has(&world.why("cached")[0], "30: needs `");
    assert_has(&world.why("endless")[0], "on the job `endless`");
}

#[test]
fn the_jobs_that_a_round_has_no_fuel_for_go_first_in_the_next() {
    let mut world = world(50, 4, policies(""));
    // Each of these stays within its own fuel, and has no cached answer that lasts to the next round.
    let items: Vec<u32> = (0..200).collect();
    for number in 0..40 {
        let test = format!("{items:?}.all(a, a >= -{number}) && agent.hostname == string(now)");
        world.submit(&format!("never{number}"), &format!("policy.where = '{test}'"));
    }
    world.submit("last", "");
    let mut rounds = 0;
    while world.running("last").is_empty() {
        let round = next_round(&mut world);
        assert!(round.faults.is_empty() && round.fuel < ROUND_FUEL, "{}", round.fuel);
        rounds += 1;
        assert!(rounds < 10, "the last job gets no turn");
    }
    assert!(rounds > 1, "no round ran out of fuel");
}

#[test]
fn a_thousand_jobs_with_lists_of_hosts_are_all_placed_with_no_fault() {
    let mut world = world(200, 16, policies(""));
    let mut dice = fastrand::Rng::with_seed(1);
    for number in 0..1000 {
        let hosts: Vec<String> = (0..100).map(|_| format!("h{}", dice.u32(..1000))).collect();
        let keys = format!("policy.where = '''agent.hostname in {hosts:?}'''");
        world.submit_unchecked(job(&format!("j{number}"), &keys));
    }
    let (mut placed, mut rounds) = (0, 0);
    while placed < 1000 {
        let round = next_round(&mut world);
        assert_eq!(round.faults, [""; 0]);
        placed += round.tasks.len();
        rounds += 1;
    }
    assert!(rounds <= 5, "{rounds} rounds");
}

#[test]
fn no_job_is_refused_for_the_memory_that_earlier_jobs_have_used() {
    let mut world = world(1, 1000, policies("policies.marathon-constraints.limits.memory_mib = 4"));
    let like = |pattern: &str| format!("policy.placement = [['hostname', 'LIKE', '{pattern}']]");
    // Each pattern takes over 64 KiB, so the instances fill up several times.
    for number in 0..200 {
        world.submit(&format!("j{number}"), &like(&format!("h0|{number}[a-z]{{1,1000}}")));
    }
    let round = next_round(&mut world);
    assert_eq!((round.tasks.len(), round.faults.len()), (200, 0));

    let refusal = world.try_submit("huge", &like("(a{1,400}){1,400}")).unwrap_err();
    assert_has(&refusal, "it needs over 4 MiB of memory");
}
