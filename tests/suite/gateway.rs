//! A gate between a framework and a simulated master, in virtual time; and the gateway's rules.

use std::sync::Arc;
use std::time::Duration;

use haggle_engine::Planner;
use haggle_engine::proxy::{FrameworkProxy, GatewayState, Registration};
use haggle_mesos::http::Decoder;
use haggle_mesos::proto::scheduler::call::Type;
use haggle_mesos::proto::scheduler::{Call, Event};
use haggle_mesos::proto::{
    ExecutorInfo, FrameworkInfo, Offer, Resource, TaskInfo, TaskState, TaskStatus,
};
use haggle_mesos::raw::field;
use haggle_mesos::{Encoding, OperationKind, Raw, call, v0};
use haggle_model::Timestamp;
use haggle_resources::{Amount, Scalar};
use haggle_sim::Master;
use serde_json::json;

use crate::support::process::{Daemon, Scratch, Simulated, haggle};
use crate::support::world::machine;
use crate::support::{assert_has, catalog, fixture, until};

const GRACE: Duration = Duration::from_secs(15);

/// The master, the gate, and what has reached each side.
struct Way {
    now: Timestamp,
    master: Master,
    proxy: FrameworkProxy,
    planner: Planner,
    stored: GatewayState,
    encoding: Encoding,
    sent: Vec<Raw>,
    held: Vec<Offer>,
    updates: Vec<TaskStatus>,
}

fn scalar(name: &str, amount: f64) -> Resource {
    Resource::new(name, &Amount::Scalar(Scalar::try_from(amount).unwrap()))
}

fn task(offer: &Offer, id: &str, cpus: f64) -> TaskInfo {
    TaskInfo {
        task_id: id.into(),
        agent_id: offer.agent_id.clone(),
        resources: vec![scalar("cpus", cpus)],
        ..TaskInfo::default()
    }
}

impl Way {
    fn new(machines: &[&str], config: &str) -> Self {
        Self::speaking(Encoding::Protobuf, machines, config)
    }

    fn speaking(encoding: Encoding, machines: &[&str], config: &str) -> Self {
        let info = FrameworkInfo {
            name: "etl-1".into(),
            role: Some("web".into()),
            ..FrameworkInfo::default()
        };
        let registration =
            Registration::new(Raw::new(encoding, &call::subscribe(info)), encoding).unwrap();
        let policy_set = Arc::new(catalog(config).policy_set().unwrap());
        let mut way = Self {
            now: Timestamp(0),
            master: Master::new(machines.iter().map(|it| machine(it))),
            proxy: FrameworkProxy::new(
                "simulated".into(),
                registration,
                Default::default(),
                policy_set,
                GRACE,
            ),
            planner: Planner::default(),
            stored: GatewayState::default(),
            encoding,
            sent: Vec::new(),
            held: Vec::new(),
            updates: Vec::new(),
        };
        way.subscribe(false);
        way
    }

    fn subscribe(&mut self, resumed: bool) {
        self.proxy.handle_disconnect();
        let call = self.proxy.registration().upstream(None).unwrap();
        self.master.handle_call(self.now.0, call.decode().unwrap());
        self.proxy.handle_subscribed(self.now, resumed);
        self.run(0.1);
    }

    fn swap(&mut self, config: &str) {
        self.proxy.set_policies(Arc::new(catalog(config).policy_set().unwrap()));
        self.run(2.0);
    }

    /// As in the daemon, the gate is polled only after a call or an event, or when its timeout is due.
    fn run(&mut self, seconds: f64) {
        self.settle();
        for _ in 0..(seconds * 10.0) as u32 {
            self.now.0 += 100;
            let mut events = self.master.poll(self.now.0);
            events.retain(|event| event.subscribed.is_none());
            let has_events = !events.is_empty();
            for event in events {
                let raw = Raw::new(self.encoding, &event);
                self.proxy.handle_event(self.now, event, raw).unwrap();
            }
            if has_events || self.is_due() {
                self.settle();
                self.settle();
                assert!(!self.is_due(), "a timeout stays due");
            }
        }
    }

    fn is_due(&self) -> bool {
        self.proxy.poll_timeout().is_some_and(|due| due <= self.now)
    }

    fn settle(&mut self) {
        loop {
            let output = self.proxy.poll_output(self.now);
            output.changes.into_iter().for_each(|change| assert!(self.stored.apply(change)));
            for (raw, _) in output.calls {
                self.master.handle_call(self.now.0, raw.decode().unwrap());
                self.sent.push(raw);
            }
            for event in output.events.iter().map(|raw| raw.decode::<Event>().unwrap()) {
                self.held.extend(event.offers.into_iter().flat_map(|it| it.offers));
                self.held.retain(|offer| {
                    event.rescind.as_ref().is_none_or(|it| it.offer_id != offer.id)
                });
                if let Some(update) = event.update {
                    call::acknowledge(&update.status).into_iter().for_each(|call| self.call(call));
                    self.updates.push(update.status);
                }
            }
            let Some(filter_request) = self.proxy.poll_round(self.now) else { return };
            self.proxy.handle_filter_result(self.now, self.planner.filter(filter_request)).unwrap();
        }
    }

    fn call(&mut self, call: Call) {
        self.proxy.handle_call(call.clone(), Raw::new(self.encoding, &call), None);
    }

    /// Launches `tasks` on the first offer that it holds.
    fn launch(&mut self, tasks: impl Fn(&Offer) -> Vec<TaskInfo>) {
        let offer = self.held.remove(0);
        self.call(call::accept(
            offer.id.clone(),
            vec![call::launch(tasks(&offer))],
            Some(Default::default()),
        ));
        self.settle();
        self.run(2.0);
    }

    /// Each offer that it holds: the host, and the resources.
    fn sees(&self) -> Vec<String> {
        let spell = |it: &Offer| {
            it.resources.iter().fold(it.hostname.to_string(), |all, it| format!("{all} {it}"))
        };
        self.held.iter().map(spell).collect()
    }

    fn last_refusal(&self) -> Option<f64> {
        self.sent
            .iter()
            .rev()
            .find_map(|raw| raw.decode::<Call>().unwrap().decline)?
            .filters?
            .refuse_seconds
    }

    fn count(&self, kind: Type) -> usize {
        self.sent.iter().filter(|raw| raw.decode::<Call>().unwrap().r#type() == kind).count()
    }

    fn running(&self) -> usize {
        self.master.tasks().filter(|task| task.is_running()).count()
    }

    fn last_error(&self) -> &str {
        self.updates.iter().rfind(|it| it.state() == TaskState::TaskError).unwrap().message()
    }
}

const RACKS: [&str; 2] = ["a cpus:4;cpus(web):2 rack:a", "b cpus:4 rack:b"];

#[test]
fn the_first_rule_that_matches_applies_and_with_none_all_passes() {
    let rules = |first: &str| {
        format!(
            "[[framework]]\n{first}\npolicy.constraints = 'rack:b'\n[[framework]]\nname = 'other'\nmax_cpus = 0"
        )
    };
    for first in ["name = 'etl-?'", "role = 'w*'", ""] {
        let way = Way::new(&RACKS, &rules(first));
        assert_eq!((way.sees(), way.last_refusal()), (vec!["b cpus:4".to_owned()], Some(120.0)));
    }
    for first in ["name = 'etl'", "principal = '*'", "name = 'etl-*'\nrole = 'batch'"] {
        let way = Way::new(&RACKS, &rules(first));
        assert_eq!((way.sees().len(), way.sent.len()), (2, 0));
    }
}

#[test]
fn a_trimmed_offer_keeps_the_policys_first_slices_and_cannot_be_overreached() {
    for encoding in [Encoding::Protobuf, Encoding::Json] {
        let mut way = Way::speaking(
            encoding,
            &RACKS[..1],
            "[[framework]]\nmax_cpus = 3\nstages.partition = 'reserved-first'",
        );
        assert_eq!(way.sees(), ["a cpus:1 cpus(web):2"]);
        way.launch(|offer| vec![task(offer, "fits", 1.0), task(offer, "greedy", 1.0)]);
        assert_has(
            way.last_error(),
            "it uses cpus:1, which is more than available: cpus(web):2 is left",
        );
        assert_eq!((way.updates.len(), way.count(Type::Accept)), (2, 0));

        let executor = ExecutorInfo {
            executor_id: "e".into(),
            resources: vec![scalar("cpus", 0.5)],
            ..Default::default()
        };
        let inside = |offer: &Offer, id: &str| TaskInfo {
            executor: Some(Box::new(executor.clone())),
            ..task(offer, id, 0.25)
        };
        way.launch(|offer| vec![inside(offer, "one"), inside(offer, "two")]);
        assert_eq!((way.running(), way.sees()), (2, vec!["a cpus(web):2".to_owned()]));
        way.launch(|offer| {
            vec![TaskInfo { resources: offer.resources.clone(), ..task(offer, "one", 0.0) }]
        });
        assert_has(way.last_error(), "duplicate task id `one`");
    }
}

#[test]
fn neither_a_false_conversion_nor_a_resized_executor_gets_past_a_cap() {
    let mut way = Way::new(&["a cpus:64"], "[[framework]]\nmax_cpus = 4");
    let (offer, mut forged) = (
        way.held.remove(0),
        OperationKind::Reserve.operation("forged".into(), vec![scalar("cpus", 60.0)]),
    );
    forged.reserve.as_mut().unwrap().source = vec![scalar("cpus", 0.001)];
    let operations = vec![forged, call::launch(vec![task(&offer, "huge", 63.0)])];
    way.call(call::accept(offer.id, operations, Some(Default::default())));
    way.run(2.0);
    assert_has(way.last_error(), "it uses cpus:63");

    let inside = |offer: &Offer, id: &str, cpus| {
        let executor = ExecutorInfo {
            executor_id: "e".into(),
            resources: vec![scalar("cpus", cpus)],
            ..Default::default()
        };
        TaskInfo { executor: Some(Box::new(executor)), ..task(offer, id, 0.1) }
    };
    way.launch(|offer| vec![inside(offer, "small", 0.1), inside(offer, "large", 60.0)]);
    way.launch(|offer| vec![inside(offer, "small", 0.1)]);
    way.launch(|offer| vec![inside(offer, "large", 60.0)]);
    assert_has(way.last_error(), "other resources than it has");
    assert_eq!((way.count(Type::Accept), way.running()), (1, 1));
}

#[test]
fn an_accepted_update_counts_even_if_a_refused_one_follows_it() {
    let mut way = Way::new(&RACKS, "[[framework]]\nname = 'capped'\nmax_cpus = 1");
    for (call_id, name) in [(1, "capped"), (2, "refused")] {
        let info =
            json!({"id": {"value": "simulated"}, "user": "root", "name": name, "role": "web"});
        let call =
            json!({"type": "UPDATE_FRAMEWORK", "update_framework": {"framework_info": info}});
        let call: Call = serde_json::from_value(call).unwrap();
        way.proxy.handle_call(call.clone(), Raw::new(way.encoding, &call), Some(call_id));
    }
    way.settle();
    way.proxy.handle_answer(1, true);
    way.proxy.handle_answer(2, false);
    way.run(3.0);
    assert_eq!(way.proxy.outstanding().1.cpus, Scalar::whole(1));
}

#[test]
fn what_is_not_changed_goes_on_with_its_unknown_fields() {
    let mut way = Way::speaking(
        Encoding::Json,
        &RACKS[1..],
        "[[framework]]\nmax_cpus = 1\nstages.decline = 'backoff'",
    );
    let mut task = json!(task(&way.held[0], "t", 1.0));
    task["health_check"] = json!({"type": "TCP"});
    let call = json!({"type": "ACCEPT", "new": 1, "accept": {"offer_ids": [way.held[0].id],
        "operations": [{"type": "LAUNCH", "launch": {"task_infos": [task]}}]}});
    let raw = Raw { encoding: Encoding::Json, bytes: call.to_string().into() };
    way.proxy.handle_call(raw.decode().unwrap(), raw, None);
    way.settle();
    let mut expected = call;
    expected["accept"]["filters"] = json!({"refuse_seconds": 1.0});
    assert_eq!(serde_json::from_slice::<serde_json::Value>(&way.sent[0].bytes).unwrap(), expected);
}

#[test]
fn offers_queue_for_a_cap_so_that_every_agent_gets_its_turn() {
    let mut way = Way::new(&["a cpus:4", "b cpus:4", "c cpus:4"], "[[framework]]\nmax_cpus = 4");
    for host in ["a", "b", "c"] {
        assert_eq!(way.sees(), [format!("{host} cpus:4")]);
        let offer = way.held.remove(0);
        way.call(call::decline(vec![offer.id], Some(std::time::Duration::from_secs(99))));
        way.settle();
    }
    assert_eq!((way.last_refusal(), way.master.outstanding_offers()), (Some(99.0), 0));
}

#[test]
fn a_cap_survives_a_restart_and_a_lost_launch_and_frees_when_a_task_ends() {
    let config = "[[framework]]\nmax_cpus = 4";
    let mut way = Way::new(&["a cpus:8"], config);
    way.launch(|offer| vec![task(offer, "runs", 3.0)]);
    let offer = way.held.remove(0);
    way.master.disconnect();
    way.call(call::accept(
        offer.id.clone(),
        vec![call::launch(vec![task(&offer, "lost", 1.0)])],
        None,
    ));
    way.settle();

    let (id, (registration, allocations)) = way.stored.frameworks.first_key_value().unwrap();
    way.proxy = FrameworkProxy::new(
        id.clone(),
        registration.clone(),
        allocations.clone(),
        Arc::new(catalog(config).policy_set().unwrap()),
        GRACE,
    );
    way.updates.clear();
    way.subscribe(true);
    way.run(2.0);
    assert_eq!(
        Vec::from_iter(way.updates.iter().map(|it| (&*it.task_id.value, it.state()))),
        [("lost", TaskState::TaskGone)]
    );
    assert_eq!(way.sees(), ["a cpus:1"]);
    way.launch(|offer| vec![task(offer, "last", 1.0)]);
    way.run(10.0);
    assert_eq!((way.sees().len(), way.last_refusal()), (0, Some(120.0)));
    way.master.end_task(&"runs".into(), TaskState::TaskFinished);
    way.run(2.0);
    assert_eq!(way.sees(), ["a cpus:3"]);
}

#[test]
fn placements_are_checked_for_each_task_of_an_accept() {
    let mut way = Way::new(
        &["a cpus:4 rack:x", "b cpus:4 rack:x"],
        "[[framework]]\npolicy.placement = [['rack', 'UNIQUE']]",
    );
    way.launch(|offer| vec![task(offer, "one", 1.0), task(offer, "two", 1.0)]);
    assert_has(way.last_error(), "(marathon-constraints)");
    assert_eq!(way.count(Type::Accept), 0);
    way.launch(|offer| vec![task(offer, "one", 1.0)]);
    assert_eq!((way.running(), way.sees().len()), (1, 0));
    way.master.end_task(&"one".into(), TaskState::TaskFinished);
    way.run(2.0);
    assert_eq!(way.sees().len(), 2);
}

#[test]
fn a_swap_rescinds_and_revives_but_not_past_a_suppression() {
    let on = |rack| format!("[[framework]]\npolicy.constraints = 'rack:{rack}'");
    let mut way = Way::new(&RACKS, "");
    way.swap(&on("b"));
    assert_eq!(way.sees(), ["b cpus:4"]);
    let stale = way.held[0].clone();
    way.swap(&on("a"));
    assert_eq!(way.sees(), ["a cpus:4 cpus(web):2"]);
    way.held.insert(0, stale);
    way.launch(|offer| vec![task(offer, "late", 1.0)]);
    assert_eq!((way.updates[0].state(), way.running()), (TaskState::TaskLost, 0));

    way.call(call::suppress(vec!["web".into()]));
    way.settle();
    let revives = way.count(Type::Revive);
    way.swap(&on("b"));
    assert_eq!((way.sees().len(), way.count(Type::Revive)), (0, revives));
    let again = way.proxy.registration().upstream(None).unwrap().decode::<Call>().unwrap();
    assert_eq!(again.subscribe.unwrap().suppressed_roles, ["web"]);
}

#[test]
fn an_offer_that_is_held_too_long_is_taken_back() {
    let mut way = Way::new(&RACKS[1..], "[[framework]]\nmax_hold = '3s'");
    way.run(2.9);
    assert_eq!(way.sees().len(), 1);
    way.run(0.2);
    assert_eq!((way.sees().len(), way.master.outstanding_offers()), (0, 0));
}

#[test]
fn a_fault_hides_an_offer_unless_the_rule_fails_open() {
    for stage in ["constraint = ['rogue', 'spark-constraints']", "partition = 'rogue'"] {
        let sees = |on_fault| {
            let rule = format!(
                "on_fault = '{on_fault}'\nmax_cpus = 3\nstages.{stage}\npolicy.constraints = 'rack:a'"
            );
            let machines = ["a cpus:4 act:panic;rack:a", "b cpus:4 act:panic;rack:b"];
            Way::new(
                &machines,
                &format!("policies.rogue.component = 'ROGUE'\n[[framework]]\n{rule}"),
            )
            .sees()
        };
        assert_eq!((sees("closed"), sees("open")), (vec![], vec!["a cpus:3".to_owned()]));
    }
}

#[test]
fn an_unreachable_task_counts_until_its_grace_is_over_and_again_when_it_returns() {
    let mut way = Way::new(&["a cpus:2", "b cpus:2"], "[[framework]]\nmax_cpus = 2");
    way.launch(|offer| vec![task(offer, "t", 2.0)]);
    let agent = way.master.tasks().next().unwrap().info.agent_id.clone();
    let used = |way: &Way| way.proxy.running().1.cpus.to_string();
    way.master.set_reachable(&agent, false);
    way.run(14.0);
    assert_eq!((used(&way), way.held.len()), ("2".to_owned(), 0));
    way.run(3.0);
    assert_eq!((used(&way), way.held.len()), ("0".to_owned(), 1));

    way.master.set_reachable(&agent, true);
    way.subscribe(true);
    way.run(3.0);
    assert_eq!((used(&way), way.held.len()), ("2".to_owned(), 0));
    assert_eq!(way.updates.last().unwrap().state(), TaskState::TaskRunning);
}

#[test]
fn an_executor_stops_counting_if_its_agent_is_lost_while_haggle_is_away() {
    for is_partition_aware in [true, false] {
        let mut way = Way::new(&["a cpus:2"], "[[framework]]\nmax_cpus = 2");
        let executor = ExecutorInfo {
            executor_id: "e".into(),
            resources: vec![scalar("cpus", 1.0)],
            ..Default::default()
        };
        let executor = Some(Box::new(executor));
        way.launch(|offer| vec![TaskInfo { executor: executor.clone(), ..task(offer, "t", 1.0) }]);
        assert_eq!(way.proxy.running().1.cpus, Scalar::whole(2));

        let agent = way.master.tasks().next().unwrap().info.agent_id.clone();
        way.master.set_reachable(&agent, false);
        let _missed_events = way.master.poll(way.now.0);
        if is_partition_aware {
            way.subscribe(true);
            way.run(17.0);
        } else {
            let status = json!({"task_id": {"value": "t"}, "state": "TASK_LOST", "reason": "REASON_RECONCILIATION"});
            let event = json!({"type": "UPDATE", "update": {"status": status}});
            let event: Event = serde_json::from_value(event).unwrap();
            way.proxy.handle_event(way.now, event.clone(), Raw::new(way.encoding, &event)).unwrap();
        }
        assert_eq!(way.proxy.running().1.cpus, Scalar::ZERO);
    }
}

#[test]
fn a_real_drivers_recorded_messages_are_understood() {
    let mut decoder = Decoder::default();
    decoder
        .buffer()
        .extend_from_slice(&std::fs::read(fixture("mesos-wire/v0-driver-auth.bin")).unwrap());
    let messages = std::iter::from_fn(|| decoder.next_message().unwrap());
    let names = messages.map(|message| match v0::Incoming::decode(&message).unwrap() {
        v0::Incoming::Subscribe(raw, _) => {
            raw.get(field::CALL_SUBSCRIBE)
                .unwrap()
                .get(field::SUBSCRIBE_FRAMEWORK_INFO)
                .unwrap()
                .decode::<FrameworkInfo>()
                .unwrap()
                .name
        }
        v0::Incoming::Call(raw) => raw.decode::<Call>().unwrap().r#type().as_str_name().into(),
        other => format!("{other:?}").split('(').next().unwrap().into(),
    });
    assert_eq!(
        names.collect::<Vec<_>>().join(" "),
        "Authenticate AuthenticationStart AuthenticationStep v0-framework ACCEPT DECLINE ACKNOWLEDGE ACKNOWLEDGE ACKNOWLEDGE TEARDOWN"
    );
}

#[test]
fn a_bad_rule_is_refused_and_the_last_good_ones_outlast_a_restart() {
    let (master, scratch) = (Simulated::start(&[]), Scratch::new());
    for (rule, words) in [
        ("max_cpu = 1", "line 2: unknown key `max_cpu`; did you mean `max_cpus`?"),
        (
            "policy.constraint = 'a:b'",
            "[[framework]] 1: no active policy reads the key `constraint`",
        ),
        ("policy.reserve = true", "a framework has no instances"),
        ("stages.decline = 'cel'", "does not serve the decline stage"),
    ] {
        let config = scratch.write("haggle.toml", format!("[[framework]]\n{rule}"));
        haggle(&[
            "serve",
            "--master",
            &master.address,
            "--listen=127.0.0.1:0",
            "--state-dir",
            &scratch.path("other"),
            "--config",
            &config,
        ])
        .fails(2, words);
    }
    let config = scratch.write("haggle.toml", "[[framework]]\npolicy.constraints = 'rack:a'");
    let mut daemon =
        Daemon::spawn(scratch, &master.address, &["--config", &config, "--gateway=127.0.0.1:0"]);
    daemon.wait_until_ready();
    daemon.scratch.write("haggle.toml", "[[framework]]\npolicy.constraints = 'a:b:c'");
    daemon.restart();
    until("the error shows", || daemon.run(&["status"]).out.contains("[[framework]] 1"));
    daemon.run(&["policy", "set", "constraint", "none"]).fails(1, "[[framework]] 1 fails");
}
