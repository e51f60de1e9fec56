//! Constraints as the users of Marathon, of Java and of CEL write them.

use serde_json::{Value, json};

use super::{eval, example_offers, hosts, job};
use crate::support::fixture;
use crate::support::process::{Ran, Scratch, haggle};

/// Runs three instances with this `[policy]` table on the example's offers.
fn eval_policy(policy: Value) -> Ran {
    let job = json!({"name": "j", "command": "c", "instances": 3, "policy": policy});
    eval(&example_offers(), &job.to_string(), &["--json"])
}

#[test]
fn placement_takes_every_form_of_marathons() {
    for placement in [
        json!("hostname:UNIQUE,rack:LIKE:[ac]{1,2}"),
        json!(" hostname:unique, rack : UNLIKE : b "),
        json!(r#"[["hostname", "UNIQUE"], ["rack", "LIKE", "a|c"]]"#),
        json!(["hostname:UNIQUE", "rack:LIKE:(?:a|c)"]),
        json!([["hostname", "MAX_PER", "1.0"], "rack:UNLIKE:b"]),
        json!([
            {"fieldName": "hostname", "operator": "UNIQUE"},
            {"fieldName": "rack", "operator": "UNLIKE", "value": "b"},
        ]),
    ] {
        let result = eval_policy(json!({"placement": placement})).json();
        assert_eq!(hosts(&result), ["alpha", "charlie"], "{placement}");
    }
    let flat = eval_policy(json!({"placement": ["rack", "IS", "c"], "soft_placement": ""}));
    assert_eq!(hosts(&flat.json()), ["charlie"; 3]);
    eval_policy(json!({"placement": "rack:a"})).fails(2, "goes under `constraints`");
}

#[test]
fn marathons_forms_under_constraints_are_pointed_to_placement() {
    for written in [
        json!("hostname:UNIQUE"),
        json!("hostname:unique"),
        json!("rack:a; zone:GROUP_BY"),
        json!("rack:CLUSTER"),
        json!("rack:GROUP_BY:3"),
        json!("hostname:UNIQUE,rack:LIKE:a"),
        json!(r#"[["hostname", "UNIQUE"]]"#),
        json!([["hostname", "UNIQUE"]]),
    ] {
        for key in ["constraints", "soft_constraints"] {
            eval_policy(json!({key: written})).fails(2, "go under `placement`");
        }
    }
    let scratch = Scratch::new();
    for table in ["[[framework]]\n[framework.policy]", "[policies.spark-constraints.settings]"] {
        let config = scratch.write("haggle.toml", format!("{table}\nconstraints = 'rack:UNIQUE'"));
        haggle(&["check", "--config", &config]).fails(2, "go under `placement`");
    }
    // These look like Marathon's operators, but are also values that an attribute may have.
    for spark in ["country:IS", "mode:cluster", "mode:CLUSTER,", "mode:CLUSTER,LOCAL"] {
        assert_eq!(eval_policy(json!({"constraints": spark})).json()["jobs"][0]["waiting"], 3);
    }
}

#[test]
fn javas_patterns_work_or_are_refused_by_name() {
    let like = |pattern| {
        eval_policy(json!({"placement": [["hostname", "UNIQUE"], ["hostname", "LIKE", pattern]]}))
    };
    for (pattern, expected) in [
        (r"\p{Alpha}{5}", vec!["alpha", "bravo"]),
        (r"\Qbra\E.*|\Qc.\E.*", vec!["bravo"]),
        (r"\w*+a|bravo", vec!["bravo"]),
        (r"(?!alpha).*", vec!["bravo", "charlie"]),
        (r"[a-z&&[^p]]+(?<!e)", vec!["bravo"]),
    ] {
        assert_eq!(hosts(&like(pattern).json()), expected, "{pattern}");
    }
    like(r"(a)\1").fails(2, "a backreference");
    like(r"\p{InGreek}").fails(2, r"`\p{InGreek}` is not supported");
    like("[[:alpha:]]+").fails(2, "a POSIX class");
}

#[test]
fn cel_has_only_what_the_offer_has() {
    // Of these three agents, one has gpus. None has a zone.
    let offers = fixture("mesos-wire/gpus-revocable.json.recordio");
    let placed = |expression: &str| {
        let lines = format!(
            "instances = 3\n[policy]\nplacement = [['hostname', 'UNIQUE']]\nwhere = \"{expression}\""
        );
        hosts(&eval(&offers, &job(&lines), &["--json"]).json()).len()
    };
    for (expression, expected) in [
        ("has(agent.free.gpus)", 1),
        ("job.gpus > 0.0 || !has(agent.free.gpus)", 2),
        ("!has(agent.free.gpus) && agent.free.gpus == 0 && agent.free['fpgas'] == 0", 2),
        ("'gpus' in agent.free", 1),
        ("agent.free.exists(name, name == 'gpus')", 1),
        ("size(agent['free']) == 3", 2),
        ("[1].all(n, has(agent.free.cpus) && !has(agent.free.fpgas))", 3),
        ("!has(agent.zone) && agent.zone == '' && has(agent.hostname)", 3),
        ("has(job.cpus) && !has(job.gpus) && !has(job.role)", 3),
        ("[{'free': {'gpus': 0}}].all(agent, has(agent.free.gpus))", 3),
    ] {
        assert_eq!(placed(expression), expected, "{expression}");
    }
    eval_policy(json!({"where": "has(agent.free.ports)"})).fails(2, "has only scalars");
}
