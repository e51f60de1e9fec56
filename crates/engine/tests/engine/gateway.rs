//! The gateway's state machine: what a framework sees and may accept, and reserving on its offers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use haggle_engine::proxy::Registration;
use haggle_engine::virtual_time::Framework;
use haggle_engine::{Config, HoldingState};
use haggle_mesos::proto::scheduler::Call;
use haggle_mesos::proto::scheduler::call::Type;
use haggle_mesos::proto::{FrameworkInfo, Offer, OperationId, Resource, TaskInfo, TaskState};
use haggle_mesos::{Encoding, Raw, call};
use haggle_model::policy::Fault;
use haggle_model::{Caps, OnFault, PolicySet, Rule, RuleSpec, Usage};
use haggle_resources::{Amount, Scalar};

use crate::fake::Script;
use crate::support::{Cluster, ClusterExt, PlannedFaults, master};

/// The role of the frameworks behind the gateway.
const ROLE: &str = "batch";

/// Policies that follow `script`, and one rule.
fn policy_set(script: &Script, spec: RuleSpec) -> Arc<PolicySet> {
    Arc::new(PolicySet::new(script.policies(), vec![Rule { spec, stages: BTreeMap::new() }]))
}

/// A rule that holds every framework to so many cpus.
fn capped(cpus: u64) -> RuleSpec {
    let caps = Caps { cpus: Some(Scalar::whole(cpus)), ..Caps::default() };
    RuleSpec { caps, ..RuleSpec::default() }
}

fn registration(name: &str) -> Registration {
    let info =
        FrameworkInfo { name: name.into(), role: Some(ROLE.into()), ..FrameworkInfo::default() };
    let subscribe = Raw::new(Encoding::Protobuf, &call::subscribe(info));
    Registration::new(subscribe, Encoding::Protobuf).unwrap()
}

/// A cluster with the framework `etl`, at time zero. haggle's own framework is subscribed with no
/// roles, so that every offer goes through the gateway.
fn new_gateway(agents: &[&str], script: &Script, rule: RuleSpec) -> Cluster {
    let config = Config { has_gateway: true, ..Config::default() };
    let mut cluster =
        Cluster::new(master(agents), PlannedFaults::default(), config, policy_set(script, rule));
    cluster.add_framework(registration("etl"));
    cluster
}

/// A [`new_gateway`] whose framework has had its first offers.
fn gateway(agents: &[&str], script: &Script, rule: RuleSpec) -> Cluster {
    let mut cluster = new_gateway(agents, script, rule);
    cluster.run_for(2);
    cluster
}

/// Makes `framework` decline every offer for a second, so that offers keep coming.
fn decline_everything(framework: &mut Framework) {
    framework.script = Some(Box::new(|event| {
        let offers = event.offers.iter().flat_map(|offers| &offers.offers);
        offers
            .map(|offer| call::decline(vec![offer.id.clone()], Some(Duration::from_secs(1))))
            .collect()
    }));
}

/// The hostname and the cpus of each offer that the first framework holds.
fn offers(cluster: &Cluster) -> Vec<String> {
    let describe =
        |offer: &Offer| format!("{} {}", offer.hostname, Usage::of(&offer.resources).cpus);
    cluster.frameworks[0].offers.iter().map(describe).collect()
}

/// Has the first framework launch a task on `offer`. The task is named `etl`.
fn launch_on(cluster: &mut Cluster, offer: Offer, id: &str, cpus: u64) {
    let task = TaskInfo {
        name: "etl".into(),
        task_id: id.into(),
        agent_id: offer.agent_id,
        resources: vec![Resource::new("cpus", &Amount::Scalar(Scalar::whole(cpus)))],
        ..TaskInfo::default()
    };
    cluster.frameworks[0].call(call::accept(
        offer.id,
        vec![call::launch(vec![task])],
        Some(Duration::ZERO),
    ));
    cluster.run_for(2);
}

/// Has the first framework launch a task on the first offer that it holds.
fn launch(cluster: &mut Cluster, id: &str, cpus: u64) {
    let offer = cluster.frameworks[0].offers[0].clone();
    launch_on(cluster, offer, id, cpus);
}

/// How many calls of this type have gone to the master in the first framework's name.
fn forwarded(cluster: &Cluster, kind: Type) -> usize {
    cluster.frameworks[0].sent_calls().filter(|call| call.r#type() == kind).count()
}

/// The operations that `calls` ask the master about.
fn reconciled_operations(calls: impl Iterator<Item = Call>) -> Vec<OperationId> {
    let operations =
        calls.filter_map(|call| call.reconcile_operations).flat_map(|body| body.operations);
    operations.map(|operation| operation.operation_id).collect()
}

#[test]
fn an_offer_that_a_constraint_rejects_is_declined_and_never_shown() {
    let cluster = gateway(&["a", "b"], &Script::avoiding("a"), RuleSpec::default());
    assert_eq!(offers(&cluster), ["b 4"]);
    assert_eq!(cluster.frameworks[0].shown.len(), 1);
    assert_eq!(cluster.decision("a").cause(), Some("constraint"));
    assert_eq!(cluster.master.outstanding_offers(), 1);
}

#[test]
fn a_framework_that_no_rule_matches_sees_everything() {
    let rule = RuleSpec { name: Some("other".to_owned()), ..capped(1) };
    let cluster = gateway(&["a", "b"], &Script::avoiding("a"), rule);
    assert_eq!(offers(&cluster), ["a 4", "b 4"]);
}

#[test]
fn a_fault_hides_an_offer_unless_the_rule_fails_open() {
    let script = Script { evaluate: Arc::new(|_| Err(Fault::OutOfFuel)), ..Script::default() };
    for (on_fault, count) in [(OnFault::Closed, 0), (OnFault::Open, 1)] {
        let cluster = gateway(&["a"], &script, RuleSpec { on_fault, ..RuleSpec::default() });
        assert_eq!(offers(&cluster).len(), count, "{on_fault:?}");
    }
}

#[test]
fn offers_are_trimmed_to_what_the_cap_leaves_and_grow_when_a_task_ends() {
    let mut cluster = gateway(&["a"], &Script::default(), capped(3));
    assert_eq!(offers(&cluster), ["a 3"]);
    launch(&mut cluster, "large", 2);
    assert_eq!(offers(&cluster), ["a 1"]);
    launch(&mut cluster, "small", 1);
    assert_eq!(offers(&cluster), [""; 0]);
    cluster.master.end_task(&"large".into(), TaskState::TaskFinished);
    cluster.run_for(2);
    assert_eq!(offers(&cluster), ["a 2"]);
}

#[test]
fn an_accept_of_more_than_was_shown_is_refused_and_never_reaches_the_master() {
    let mut cluster = gateway(&["a"], &Script::default(), capped(1));
    launch(&mut cluster, "greedy", 2);
    let update = &cluster.frameworks[0].updates[0];
    assert_eq!(update.state(), TaskState::TaskError);
    assert!(update.message().starts_with("haggle refused the ACCEPT"), "{}", update.message());
    assert_eq!(forwarded(&cluster, Type::Accept), 0);
    assert_eq!(offers(&cluster), ["a 1"], "the agent is offered again");
}

#[test]
fn a_rescind_reaches_the_framework_and_an_accept_of_that_offer_is_lost() {
    let mut cluster = gateway(&["a"], &Script::default(), RuleSpec::default());
    let rescinded = cluster.frameworks[0].offers[0].clone();
    cluster.master.rescind(|_| true);
    cluster.run_for(1);
    assert!(cluster.frameworks[0].offers.iter().all(|offer| offer.id != rescinded.id));
    launch_on(&mut cluster, rescinded, "late", 1);
    assert_eq!(cluster.frameworks[0].updates[0].state(), TaskState::TaskLost);
    assert_eq!(forwarded(&cluster, Type::Accept), 0);
}

#[test]
fn a_swap_takes_back_what_it_would_hide_and_revives_what_it_would_show() {
    let mut cluster = gateway(&["a", "b"], &Script::avoiding("a"), RuleSpec::default());
    cluster.set_policies(policy_set(&Script::avoiding("b"), RuleSpec::default()));
    cluster.run_for(2);
    assert_eq!(offers(&cluster), ["a 4"]);
}

#[test]
fn a_new_subscription_to_the_master_only_replaces_the_frameworks_offers() {
    let mut cluster = gateway(&["a"], &Script::default(), capped(3));
    launch(&mut cluster, "task", 2);
    let void_offer = cluster.frameworks[0].offers[0].id.clone();
    cluster.frameworks[0].updates.clear();
    cluster.resubscribe_frameworks();
    cluster.run_for(2);
    assert_eq!(offers(&cluster), ["a 1"]);
    assert_ne!(cluster.frameworks[0].offers[0].id, void_offer);
    assert_eq!(forwarded(&cluster, Type::Reconcile), 1);
    assert!(cluster.frameworks[0].updates.is_empty(), "the answers were for haggle alone");
}

#[test]
fn a_cap_and_a_suppression_survive_a_restart() {
    let mut cluster = gateway(&["a"], &Script::default(), capped(3));
    launch(&mut cluster, "task", 2);
    cluster.frameworks[0].call(call::suppress(Vec::new()));
    cluster.run_for(1);
    cluster.restart();
    cluster.run_for(5);
    assert_eq!(offers(&cluster), [""; 0]);
    cluster.frameworks[0].call(call::revive(Vec::new()));
    cluster.run_for(1);
    assert_eq!(offers(&cluster), ["a 1"]);
}

#[test]
fn a_pool_is_reserved_on_a_frameworks_offer_without_the_framework_hearing_of_it() {
    let mut cluster = new_gateway(&["a"], &Script::pool(ROLE, 1), RuleSpec::default());
    decline_everything(&mut cluster.frameworks[0]);
    cluster.run_for(5);
    assert_eq!(cluster.reserved(), ["a cpus:1"]);
    assert_eq!(cluster.stored.scheduler.holdings.len(), 1);
    assert_eq!(cluster.count(Type::Accept), 0);
    assert_eq!(forwarded(&cluster, Type::AcknowledgeOperationStatus), 1);

    let framework = &cluster.frameworks[0];
    assert!(framework.other_events.iter().all(|event| event.update_operation_status.is_none()));
    assert!(framework.shown.last().unwrap().resources.iter().any(Resource::is_reserved));
}

#[test]
fn a_pool_keeps_its_total_across_frameworks_and_is_released_on_their_offers() {
    let mut cluster = new_gateway(&["a", "b", "c"], &Script::pool(ROLE, 2), RuleSpec::default());
    cluster.add_framework(registration("reports"));
    for framework in &mut cluster.frameworks {
        decline_everything(framework);
    }
    cluster.run_for(10);
    assert_eq!(cluster.reserved().len(), 2);
    assert!(cluster.frameworks.iter().all(|framework| !framework.shown.is_empty()));
    cluster.set_policies(policy_set(&Script::pool(ROLE, 0), RuleSpec::default()));
    cluster.run_for(10);
    assert_eq!(cluster.reserved(), [""; 0]);
}

/// The master knows an operation only under the framework that sent it. Asked on haggle's own
/// subscription it would answer OPERATION_UNKNOWN, and haggle would give the reservation up.
#[test]
fn an_operation_on_a_frameworks_offer_is_reconciled_on_that_frameworks_subscription() {
    let mut cluster = new_gateway(&["a"], &Script::pool(ROLE, 1), RuleSpec::default());
    decline_everything(&mut cluster.frameworks[0]);
    cluster.faults.loses_operation_feedback = true;
    cluster.run_for(5);
    let holding = cluster.scheduler.reservations().holdings().next().unwrap();
    let key = holding.key.clone();
    let operation = holding.pending.as_ref().unwrap().id.clone();

    cluster.run_for(10);
    assert!(!reconciled_operations(cluster.sent.iter().cloned()).contains(&operation));
    assert_eq!(
        reconciled_operations(cluster.frameworks[0].sent_calls()),
        [format!("haggle:{}", operation.value).into()]
    );

    cluster.run_for(120);
    let holdings = cluster.scheduler.reservations().holdings();
    let holdings: Vec<_> = holdings.map(|holding| (&holding.key, holding.state())).collect();
    assert_eq!(holdings, [(&key, HoldingState::Held)]);
    assert_eq!(cluster.reserved(), ["a cpus:1"]);
    assert_eq!(forwarded(&cluster, Type::Accept), 1);
}
