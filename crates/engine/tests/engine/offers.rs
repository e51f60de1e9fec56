//! Answering offers: declines and filters, rescinds, suppression, and policies that misbehave.

use std::sync::Arc;
use std::time::Duration;

use haggle_engine::virtual_time;
use haggle_mesos::proto::scheduler::call::Type;
use haggle_model::policy::{Fault, Obstacles};
use haggle_model::{AttemptState, JobSpec, JobState, Need};
use haggle_resources::{Amount, Scalar, Slice};

use crate::fake::{REFUSAL, Script, first_fit};
use crate::support::{Cluster, ClusterExt, ROLE, Rescind, cluster, job, reason, service};

/// The refusal that the engine gives an offer on which a policy has faulted.
const FAULT_REFUSAL: Option<Duration> = Some(Duration::from_secs(5));

/// A job that fits no agent, so that offers keep coming.
fn huge_job() -> JobSpec {
    let mut huge = job("huge", "serve");
    huge.placement.needs = vec![Need::exactly("cpus", Scalar::whole(64))];
    huge
}

fn is_suppressed(cluster: &Cluster) -> bool {
    cluster.master.is_suppressed(cluster.framework_id(), ROLE)
}

fn trap() -> Fault {
    Fault::Trap("it trapped".to_owned())
}

/// Runs the one round that the first offers bring.
fn first_round(agents: &[&str], script: &Script) -> Cluster {
    let mut cluster = cluster(agents, script);
    cluster.submit(service("web", 1));
    cluster.run(Duration::from_millis(100));
    cluster
}

#[test]
fn useless_offers_are_declined_together_with_the_policys_refusal() {
    let mut cluster = cluster(&["a", "b", "c"], &Script::default());
    cluster.submit(huge_job());
    cluster.run(Duration::from_millis(100));
    let declines: Vec<_> = cluster.sent.iter().flat_map(|call| &call.decline).collect();
    assert_eq!(declines.len(), 1);
    assert_eq!(declines[0].offer_ids.len(), 3);
    assert_eq!(declines[0].filters.unwrap().refuse_seconds, Some(REFUSAL.as_secs_f64()));
    assert_eq!(cluster.decision("a").cause(), Some("resources"));
    assert_eq!(cluster.master.outstanding_offers(), 0);
}

#[test]
fn a_filter_keeps_an_agent_away_until_it_expires() {
    let mut cluster = cluster(&["a"], &Script::default());
    cluster.submit(huge_job());
    // A revive is repeated once, three seconds later, and the last filter dates from then.
    cluster.run_for(5);
    cluster.decisions.clear();
    cluster.run_for(55);
    assert!(cluster.decisions.is_empty());
    cluster.run_for(5);
    assert_eq!(cluster.decisions.len(), 1);
}

#[test]
fn the_decline_policy_is_told_what_keeps_each_job_off_the_offer() {
    let script = Script {
        refuse: Arc::new(|request| {
            let is_rejected = request
                .waiters
                .iter()
                .any(|waiter| waiter.obstacles.contains(Obstacles::CONSTRAINT));
            Ok(Some(Duration::from_secs(if is_rejected { 900 } else { 7 })))
        }),
        ..Script::avoiding("a")
    };
    let cluster = first_round(&["a", "b"], &script);
    assert_eq!(cluster.hosts("web"), ["b"]);
    assert_eq!(reason(cluster.decision("a")), "web: avoids a (constraint)");
    assert_eq!(cluster.decision("a").refusal, Some(Duration::from_secs(900)));
    assert_eq!(cluster.decision("b").refusal, Some(Duration::from_secs(7)));
}

#[test]
fn the_agent_with_the_highest_score_gets_the_task() {
    let script = Script {
        evaluate: Arc::new(|agent| Ok(Ok(if agent.hostname == "c" { 1.0 } else { 0.5 }))),
        ..Script::default()
    };
    assert_eq!(first_round(&["a", "b", "c"], &script).hosts("web"), ["c"]);
}

#[test]
fn an_offer_that_is_rescinded_during_a_round_is_not_answered() {
    let mut cluster = cluster(&["a"], &Script::default());
    cluster.submit(job("once", "serve"));
    cluster.faults.rescind = Some(Rescind::BeforePlan);
    cluster.run(Duration::from_millis(100));
    assert_eq!(cluster.count(Type::Accept) + cluster.count(Type::Decline), 0);
    cluster.run_for(2);
    assert_eq!(cluster.hosts("once"), ["a"]);
    assert_eq!(cluster.attempts("once").len(), 1);
}

#[test]
fn a_launch_that_crosses_a_rescind_is_made_again_even_if_the_job_is_never_restarted() {
    let mut cluster = cluster(&["a"], &Script::default());
    cluster.submit(job("once", "serve"));
    cluster.faults.rescind = Some(Rescind::AfterAccept);
    cluster.run_for(2);
    let states: Vec<_> = cluster.attempts("once").iter().map(|attempt| attempt.state).collect();
    assert_eq!(states, [AttemptState::Dropped, AttemptState::Running]);
}

#[test]
fn an_idle_role_is_suppressed_and_new_work_revives_it_despite_filters() {
    let mut cluster = cluster(&["a"], &Script::default());
    cluster.run_for(5);
    assert!(is_suppressed(&cluster));
    assert_eq!(cluster.decision("a").refusal, Some(REFUSAL));

    cluster.submit(service("web", 1));
    cluster.flush();
    assert!(!is_suppressed(&cluster));
    cluster.run_for(1);
    assert_eq!(cluster.hosts("web"), ["a"]);
    assert!(is_suppressed(&cluster));
}

#[test]
fn a_swap_of_policies_revives_the_offers_that_the_old_ones_refused() {
    let mut cluster = first_round(&["a"], &Script::avoiding("a"));
    cluster.run_for(10);
    assert_eq!(cluster.state("web"), JobState::Queued);
    cluster.scheduler.set_policies(Script::default().policies());
    cluster.run_for(1);
    assert_eq!(cluster.hosts("web"), ["a"]);
}

#[test]
fn a_constraint_that_faults_on_one_agent_costs_only_that_offer() {
    let script = Script {
        evaluate: Arc::new(|agent| if agent.hostname == "a" { Err(trap()) } else { Ok(Ok(0.0)) }),
        ..Script::default()
    };
    let cluster = first_round(&["a", "b"], &script);
    assert_eq!(reason(cluster.decision("a")), "web: policy `constraint` failed: it trapped");
    assert_eq!(cluster.decision("a").refusal, FAULT_REFUSAL);
    assert_eq!(cluster.hosts("web"), ["b"]);
}

#[test]
fn a_decline_policy_that_faults_does_not_stop_a_launch() {
    let script = Script { refuse: Arc::new(|_| Err(trap())), ..Script::default() };
    let cluster = first_round(&["a", "b"], &script);
    assert_eq!(cluster.hosts("web"), ["a"]);
    assert_eq!(cluster.decision("b").refusal, FAULT_REFUSAL);
}

#[test]
fn a_policy_that_takes_more_than_is_offered_is_overruled() {
    let script = Script {
        carve: Arc::new(|agent, needs, sources| {
            if agent.hostname == "b" {
                return Ok(first_fit(needs, sources));
            }
            Ok(Ok(vec![Slice { index: 0, amount: Amount::Scalar(Scalar::whole(5)) }]))
        }),
        ..Script::default()
    };
    let cluster = first_round(&["a", "b"], &script);
    let reason = reason(cluster.decision("a"));
    assert!(
        reason.starts_with("web: policy `partition` failed: its plan was rejected"),
        "{reason}"
    );
    assert_eq!(cluster.hosts("web"), ["b"]);
    assert!(cluster.master.invalid_tasks().is_empty());
}

#[test]
fn one_step_gives_a_rounds_output_and_its_faults() {
    let script = Script { carve: Arc::new(|_, _, _| Err(trap())), ..Script::default() };
    let mut cluster = cluster(&["a"], &script);
    cluster.submit(service("web", 1));
    let events = cluster.master.poll(0);
    let step =
        virtual_time::step(&mut cluster.scheduler, &mut cluster.planner, cluster.now, events);
    assert_eq!(step.output.declines.len(), 1);
    assert_eq!(&*step.faults[0].policy, "partition");
}
