//! Every way in which a master lists its agents. `tests/fixtures/agent-lists` describes the cluster.

use axum::Router;
use axum::routing::get;
use http::StatusCode;
use serde_json::{Value, json};

use super::{eval, eval_contents, hosts, job, read_fixture};
use crate::support::process::{RUNTIME, Ran};
use crate::support::{assert_has, fixture};

/// A job that takes all the cpus and memory that each agent has free for the role `web`.
const GREEDY: &str = "name = 'j'\ncommand = 'c'\ninstances = 9\nrole = 'web'\n\
                      cpus = { min = 0.1, step = 0.1 }\nmem = { min = 1 }";

/// What [`GREEDY`] takes on the recorded cluster, in the form of [`launches`].
const FREE: [&str; 2] = ["agent0 cpus:3.5 cpus(web):2 mem:3776", "agent1 cpus:3 mem:3840"];

/// Each launch in the table that `eval` printed, as its host and its resources, sorted.
fn launches(ran: Ran) -> Vec<String> {
    let mut launches = Vec::new();
    for line in ran.ok().lines() {
        if let Some((columns, resources)) = line.split_once(" j: ") {
            launches.push(format!("{} {resources}", columns.split_whitespace().nth(1).unwrap()));
        }
    }
    launches.sort();
    launches
}

fn recorded(name: &str) -> Value {
    serde_json::from_slice(&read_fixture(&format!("agent-lists/{name}"))).unwrap()
}

/// Removes `keys` from each agent in `list`, as an older master would not have them.
fn without(mut list: Value, keys: &[&str]) -> Value {
    for agent in list["slaves"].as_array_mut().unwrap() {
        agent.as_object_mut().unwrap().retain(|key, _| !keys.contains(&key.as_str()));
    }
    list
}

/// Starts a server on loopback that answers a GET of each path with a status and a body. Returns its
/// URL.
fn serve(routes: Vec<(&str, StatusCode, Value)>) -> String {
    let mut router = Router::new();
    for (path, status, body) in routes {
        router = router.route(path, get(async move || (status, body.to_string())));
    }
    let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    RUNTIME.spawn(axum::serve(listener, router).into_future());
    url
}

#[test]
fn every_list_of_one_cluster_gives_the_same_offers() {
    for name in [
        "state.json",
        "state-summary.json",
        "slaves.json",
        "get-agents.json",
        "get-agents.pb",
        "get-state.json",
        "get-state.pb",
        "subscribe.json.recordio",
        "subscribe.pb.recordio",
    ] {
        let ran = eval(&fixture(&format!("agent-lists/{name}")), GREEDY, &[]);
        assert_has(&ran.err, "leaving out 2 agents");
        // Only the summary lacks the tasks' roles, which show that they cannot use the reservation.
        assert_eq!(ran.err.contains("does not say"), name == "state-summary.json", "{name}");
        assert_eq!(launches(ran), FREE, "{name}");
    }
}

#[test]
fn parts_of_a_list_give_the_same_offers() {
    let (slaves, state) = (recorded("slaves.json"), recorded("get-state.json"));
    let agents = &state["get_state"]["get_agents"];
    for part in [&slaves["slaves"], &state["get_state"], agents, &agents["agents"]] {
        assert_eq!(launches(eval_contents(format!("{part:#}"), GREEDY, &[])), FREE);
    }
}

#[test]
fn lists_without_the_keys_of_later_versions_give_the_same_offers() {
    let mut state = recorded("get-state.json");
    for agent in state["get_state"]["get_agents"]["agents"].as_array_mut().unwrap() {
        agent.as_object_mut().unwrap().remove("allocated_resources");
    }
    for list in [
        without(recorded("slaves.json"), &["unreserved_resources_full"]),
        without(recorded("state.json"), &["used_resources", "unreserved_resources"]),
        state,
    ] {
        let ran = eval_contents(list.to_string(), GREEDY, &[]);
        assert!(!ran.err.contains("does not say"), "{}", ran.err);
        assert_eq!(launches(ran), FREE);
    }
}

#[test]
fn the_smallest_get_state_and_an_old_state_are_read() {
    let free = |name| launches(eval(&fixture(&format!("fault-cases/{name}")), GREEDY, &[]));
    assert_eq!(free("get-state.json"), ["node-a cpus:6 mem:4096"]);
    assert_eq!(free("state-0.22.json"), ["node-a cpus:1 mem:3584"]);
}

#[test]
fn an_old_state_counts_orphans_and_executors_but_no_task_that_has_ended() {
    let task = |state, cpus| json!({"slave_id": "S", "executor_id": "e", "state": state, "resources": {"cpus": cpus}});
    let mut state = json!({
        "slaves": [{"id": "S", "hostname": "h", "resources": {"cpus": 16, "mem": 64}}],
        "frameworks": [{
            "used_resources": {"cpus": 1.5, "mem": -1e-13},
            "tasks": [task("TASK_STAGING", 1), task("TASK_FINISHED", 2)],
            "completed_tasks": [task("TASK_KILLED", 4)],
        }],
        "orphan_tasks": [task("TASK_RUNNING", 8)],
    });
    assert_eq!(launches(eval_contents(state.to_string(), GREEDY, &[])), ["h cpus:6.5 mem:64"]);

    state["frameworks"][0]["used_resources"].take();
    assert_has(&eval_contents(state.to_string(), GREEDY, &[]).err, "what executors use");
    state["frameworks"].take();
    assert_has(&eval_contents(state.to_string(), GREEDY, &[]).err, "does not say what is in use");
}

#[test]
fn a_task_is_charged_only_to_reservations_that_its_role_can_use() {
    let state = json!({
        "slaves": [{
            "id": "S", "hostname": "h",
            "used_resources": {"cpus": 5},
            "unreserved_resources": {"cpus": 1, "mem": 64},
            "reserved_resources": {"web": {"cpus": 4}, "work": {"cpus": 4}},
        }],
        "frameworks": [{"role": "work", "tasks": [{"slave_id": "S", "resources": {"cpus": 5}}]}],
    });
    let ran = eval_contents(state.to_string(), GREEDY, &[]);
    assert_eq!(ran.err, "");
    assert_eq!(launches(ran), ["h cpus(web):4 mem:64"]);
}

#[test]
fn an_agent_that_uses_more_than_it_has_has_nothing_free() {
    let cpus = |value| json!([{"name": "cpus", "type": "SCALAR", "scalar": {"value": value}}]);
    let list = json!({"get_agents": {"agents": [{
        "active": true, "agent_info": {"id": {"value": "S"}, "hostname": "h"},
        "total_resources": cpus(4), "allocated_resources": cpus(5),
    }]}});
    let result = eval_contents(list.to_string(), &job("mem = 0"), &["--json"]).json();
    assert_eq!(result["jobs"][0]["placed"], 0);
}

#[test]
fn a_repeated_attribute_keeps_both_its_values() {
    let first_is_a = job("instances = 2\npolicy.placement = [['rack', 'IS', 'a']]");
    let result = eval(&fixture("agent-lists/slaves.json"), &first_is_a, &["--json"]).json();
    assert_eq!(hosts(&result), ["agent0", "agent0"]);
}

#[test]
fn agents_come_and_go_in_the_operators_stream() {
    let state = recorded("get-state.json");
    let agents = state["get_state"]["get_agents"]["agents"].as_array().unwrap();
    let agent0 = agents.iter().find(|agent| agent["agent_info"]["hostname"] == "agent0").unwrap();
    let subscribed = json!({"type": "SUBSCRIBED", "subscribed": {"get_state": state["get_state"]}});
    let removed =
        json!({"type": "AGENT_REMOVED", "agent_removed": {"agent_id": agent0["agent_info"]["id"]}});
    let added = json!({"type": "AGENT_ADDED", "agent_added": {"agent": agent0}});
    let after = |events: String| launches(eval_contents(events, GREEDY, &[]));
    assert_eq!(after(format!("{subscribed}{removed}")), FREE[1..]);
    assert_eq!(after(format!("{subscribed}{removed}{added}")), FREE);
    eval_contents(removed.to_string(), GREEDY, &[]).fails(2, "but not the SUBSCRIBED");
}

#[test]
fn what_is_not_understood_is_never_no_offers() {
    let files = [
        ("get-tasks.json", "an answer to GET_TASKS"),
        ("get-tasks.pb", "a GET_TASKS answer"),
        ("frameworks.json", "a master's /frameworks"),
        ("agent-state.json", "an agent's own /state"),
        ("agent-get-state.json", "as an agent gives it"),
        ("agent-get-state.pb", "lists no agents"),
    ];
    for (name, words) in files {
        eval(&fixture(&format!("agent-lists/{name}")), GREEDY, &[]).fails(2, words);
    }
    let texts = [
        ("{}", "an empty object"),
        ("null", "`null`, and not an object"),
        (r#"{"type": "GET_AGENTS"}"#, "a GET_AGENTS call"),
        (r#"{"type": "ACCEPT", "accept": {}}"#, "ACCEPT call"),
        (r#"{"type": "OFFER"}"#, "no known kind, with the keys type"),
        (r#"{"type": "OFFERS"}"#, "without its `offers`"),
        (r#"{"type": "OFFERS", "offers": {"offer": []}}"#, "under `offers.offers`"),
        (r#"{"slaves": [], "pid": "master@a", "leader": "master@b"}"#, "ask `master@b`"),
        (r#"{"slaves": [{"id": "S", "hostname": "h"}]}"#, "agent `h`: it has no `resources`"),
        ("2\n{}", "record 1: line 1: it is an empty object"),
        ("0\n", "record 1: it is not an event"),
        ("401 Unauthorized", "text that starts `401 Unauthorized`"),
    ];
    for (text, words) in texts {
        eval_contents(text, GREEDY, &[]).fails(2, words);
    }
    for none in [r#"{"slaves": []}"#, r#"{"type": "GET_AGENTS", "get_agents": {}}"#] {
        assert_has(&eval_contents(none, GREEDY, &[]).ok(), "There are no offers.");
    }
}

#[test]
fn a_live_master_of_an_old_version_is_asked_for_its_state() {
    let state: Value =
        serde_json::from_slice(&read_fixture("fault-cases/state-0.22.json")).unwrap();
    let slaves = ("/master/slaves", StatusCode::OK, json!({"slaves": state["slaves"]}));
    let state = ("/master/state.json", StatusCode::OK, state);
    for routes in [vec![state.clone()], vec![slaves, state]] {
        let ran = eval(&serve(routes), GREEDY, &[]);
        assert_eq!(ran.err, "");
        assert_eq!(launches(ran), ["node-a cpus:1 mem:3584"]);
    }
}

#[test]
fn a_schedule_that_cannot_be_read_is_a_warning() {
    let ran = eval(
        &serve(vec![
            ("/master/slaves", StatusCode::OK, recorded("slaves.json")),
            ("/master/maintenance/schedule", StatusCode::FORBIDDEN, Value::Null),
        ]),
        GREEDY,
        &[],
    );
    assert_has(&ran.err, "taking no agent to be due for maintenance");
    assert_eq!(launches(ran), FREE);
}
