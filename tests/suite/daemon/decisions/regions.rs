//! Keeping work in the master's region.

use serde_json::{Value, json};

use super::{eval, offer, scalar, spell_steps};
use crate::daemon::drivers::submission;
use crate::support::assert_has;
use crate::support::process::{Scratch, haggle};

const STAYS: &str = "stays in the master's region, `east`, unless it sets `any_region = true`";

fn domain(region: &str) -> Value {
    json!({"fault_domain": {"region": {"name": region}, "zone": {"name": "z"}}})
}

/// An agent in the west, one in the east, and one with no domain, each with room for one task.
fn offers() -> Vec<Value> {
    let room = [scalar("cpus", 1), scalar("mem", 2048)];
    let mut offers = ["west", "east", "plain"].map(|hostname| offer(hostname, "web", &room));
    offers[0]["domain"] = domain("west");
    offers[1]["domain"] = domain("east");
    offers.into()
}

/// The events of a master in the east that makes those offers.
fn events(scratch: &Scratch) -> String {
    let master = json!({"id": "m", "ip": 1, "port": 5050, "domain": domain("east")});
    let subscribed = json!({"type": "SUBSCRIBED",
        "subscribed": {"framework_id": {"value": "f"}, "master_info": master}});
    let offers = json!({"type": "OFFERS", "offers": {"offers": offers()}});
    scratch.write("events.json", format!("{subscribed}\n{offers}\n"))
}

/// The agents on which `eval --json` launches or reserves something.
fn used(result: &Value) -> Vec<&str> {
    let decisions = result["decisions"].as_array().unwrap().iter();
    let used = decisions.filter(|decision| decision["outcome"] != "declined");
    used.map(|decision| decision["hostname"].as_str().unwrap()).collect()
}

#[test]
fn a_job_leaves_the_masters_region_only_if_it_asks_to() {
    let scratch = Scratch::new();
    let run = |keys: &str| super::eval_file(&events(&scratch), keys, &["--json"]).json();
    for keys in ["instances = 3", "instances = 3;;policy.reserve = true"] {
        let result = run(keys);
        assert_eq!(used(&result), ["east", "plain"], "{keys}");
        assert!(spell_steps(&result["jobs"][0]["why"]).contains(&format!("1 region: {STAYS}")));
        assert_eq!(used(&run(&format!("any_region = true;;{keys}"))), ["west", "east", "plain"]);
    }
    let west = "policy.placement = [['@region', 'IS', 'west']]";
    assert!(used(&run(west)).is_empty());
    assert_eq!(used(&run(&format!("any_region = true;;{west}"))), ["west"]);
}

#[test]
fn pools_and_drivers_stay_in_the_masters_region() {
    let scratch = Scratch::new();
    let events = events(&scratch);
    let pool = "stages.reservation = ['pool']\n\
        policies.pool.settings = { role = 'web', resources = { cpus = 1 } }";
    let flags = ["--json", "--config", &scratch.write("haggle.toml", pool)];
    assert_eq!(used(&super::eval_file(&events, "instances = 0", &flags).json()), ["east", "plain"]);

    let drivers = format!("{}\n", submission("app", json!({}))).repeat(3);
    let drivers = scratch.write("drivers", drivers);
    let flags =
        ["eval", "--json", "--offers", &events, "--spark=cluster", "--submissions", &drivers];
    let result = haggle(&flags).json();
    assert_eq!(used(&result), ["east", "plain"]);
    assert_eq!(result["decisions"][0]["reason"]["message"], "stays in the master's region, `east`");
}

#[test]
fn eval_takes_the_masters_region_from_its_state_and_assumes_none_otherwise() {
    let agent = json!({"id": "w", "hostname": "west", "domain": domain("west"),
        "resources": {"cpus": 1, "mem": 128}, "used_resources": {}});
    let state = json!({"domain": domain("east"), "slaves": [agent]});
    assert_has(&eval(&state, "", &[]).ok(), STAYS);
    assert_eq!(used(&eval(&state, "any_region = true", &["--json"]).json()), ["west"]);
    let unnamed = eval(&json!(offers()), "", &["--json"]);
    assert_has(&unnamed.err, "the input does not name the master's");
    assert_eq!(used(&unnamed.json()), ["west"]);
}
