//! What operators are given besides the daemon: the API's description, logs, checks and examples.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::manual::read;
use crate::support::process::{Daemon, Scratch, Simulated, haggle, request};
use crate::support::{assert_has, until};

/// Checks `value` against the part of JSON Schema that the description uses. Unlike a client, this
/// also wants every key to be described.
fn conforms(description: &Value, schema: &Value, value: &Value, place: &str) {
    if let Some(target) = schema["$ref"].as_str() {
        return conforms(
            description,
            description.pointer(target.trim_start_matches('#')).unwrap(),
            value,
            place,
        );
    }
    let kinds = [
        ("null", value.is_null()),
        ("boolean", value.is_boolean()),
        ("integer", value.is_u64()),
        ("number", value.is_number()),
        ("string", value.is_string()),
        ("array", value.is_array()),
        ("object", value.is_object()),
    ];
    assert!(
        kinds.iter().any(|(kind, is)| *is && schema["type"].to_string().contains(kind)),
        "{place} is {value}"
    );
    assert!(schema["enum"].as_array().is_none_or(|all| all.contains(value)), "{place} is {value}");
    value
        .as_array()
        .into_iter()
        .flatten()
        .for_each(|item| conforms(description, &schema["items"], item, place));
    for key in schema["required"].as_array().into_iter().flatten() {
        assert!(value.get(key.as_str().unwrap()).is_some(), "{place} lacks {key}");
    }
    for (key, field) in
        value.as_object().into_iter().flatten().filter(|_| *schema != json!({"type": "object"}))
    {
        let own = schema["properties"].get(key).unwrap_or(&schema["additionalProperties"]);
        conforms(description, own, field, &format!("{place}.{key}"));
    }
}

#[test]
fn the_api_is_exactly_as_it_is_described() {
    let master = Simulated::start(&["a cpus:4;mem:4096 rack:a"]);
    let daemon = Daemon::start(&master.address, &["--role=web", "--gateway=127.0.0.1:0"]);
    daemon.run(&["policy", "shadow", "decline", "backoff"]).ok();
    daemon.submit("j", "command = 'serve';;cpus = 3;;instances = 2;;policy.reserve = true").ok();
    daemon.wait_for("j", "running");
    let call =
        |method: &str, path: &str| request(method, &format!("{}{path}", daemon.url), &[], "");
    let description: Value = serde_json::from_str(&call("GET", "/openapi.json").1).unwrap();
    let paths = description["paths"].as_object().unwrap();

    let source = read("crates/server/src/lib.rs") + &read("crates/server/src/routes.rs");
    let served = source.split(".route(").skip(1).map(|rest| rest.split('"').nth(1).unwrap());
    assert_eq!(BTreeSet::from_iter(served), paths.keys().map(String::as_str).collect());
    // Reading comes first, while there is something to read.
    for method in ["get", "put", "post", "delete"] {
        for (path, operations) in paths {
            let path =
                path.replace("{name}", "j").replace("{stage}", "decline").replace("{key}", "k");
            let (status, body) = call(&method.to_uppercase(), &path);
            assert_eq!(status == 405, operations.get(method).is_none(), "{method} {path}");
            if status == 405 && path.starts_with("/v1/") {
                assert!(serde_json::from_str::<Value>(&body).unwrap()["error"].is_string());
            }
            let schema = &operations[method]["responses"][status.to_string()]["content"]["application/json"]
                ["schema"];
            if !schema.is_null() {
                conforms(&description, schema, &serde_json::from_str(&body).unwrap(), &path);
            }
        }
    }
}

#[test]
fn why_goes_by_each_agents_latest_offer_and_says_when_nothing_can_launch() {
    let master = Simulated::start(&[
        "small cpus:2;mem:4096",
        "medium cpus:3;mem:4096",
        "large cpus:8;mem:4096",
    ]);
    let daemon = Daemon::start(&master.address, &[]);
    daemon.submit("first", "command = 'serve';;cpus = 7").ok();
    daemon.submit("second", "command = 'serve';;cpus = 4").ok();
    let why = |name| daemon.run(&["job", "why", name]).ok();
    until("it is explained", || {
        why("second").contains("nearest: medium has 3, small has 2, large has 1")
    });
    assert_has(&why("first"), "Nothing waits: the job is running.");
    daemon.run(&["pause"]).ok();
    daemon.submit("third", "command = 'serve';;cpus = 3").ok();
    assert_has(&why("third"), "Launching is paused");
    assert_has(&why("third"), "1 agent: would fit");
    daemon.run(&["job", "why", "nobody"]).fails(1, "there is no job `nobody`");
}

#[test]
fn a_restart_without_a_waiting_jobs_role_is_called_out() {
    let master = Simulated::start(&["a cpus:1;mem:4096"]);
    let mut daemon = Daemon::start(&master.address, &["--role=web", "--role=batch"]);
    daemon.submit("j", "command = 'serve';;cpus = 2;;role = 'batch'").ok();
    let warnings = |daemon: &Daemon| daemon.run(&["status", "--json"]).json()["warnings"].clone();
    assert_eq!(warnings(&daemon), json!([]));
    daemon.flags.retain(|flag| flag != "--role=batch");
    daemon.restart();
    daemon.wait_until_ready();
    assert_has(&warnings(&daemon).to_string(), "stuck in the role `batch`");
    assert_has(&daemon.run(&["job", "why", "j"]).ok(), "`batch`");
}

#[test]
fn a_backup_can_be_piped_and_holds_no_default_limits() {
    let master = Simulated::start(&[]);
    let daemon = Daemon::start(&master.address, &[]);
    daemon.submit("j", "command = 'serve'").ok();
    let backup = daemon.run(&["state", "backup", "-"]).ok();
    assert_has(&backup, r#"\"limits\":{}"#);
    let (file, folder) = (daemon.scratch.write("backup", backup), daemon.scratch.path("other"));
    assert_has(&haggle(&["state", "restore", &file, "--state-dir", &folder]).ok(), "1 job");
}

#[test]
fn a_log_can_be_json() {
    let (master, scratch) = (Simulated::start(&[]), Scratch::new());
    let mut serve = crate::support::process::command(&[
        "serve",
        "--log-format=json",
        "--listen=127.0.0.1:0",
        "--master",
        &master.address,
    ]);
    let log = std::fs::File::create(scratch.path("log")).unwrap();
    let mut child =
        serve.args(["--state-dir", &scratch.path("state")]).stderr(log).spawn().unwrap();
    until("it has subscribed", || scratch.read("log").contains("subscribed to"));
    child.kill().and_then(|()| child.wait()).unwrap();
    let lines = Vec::from_iter(
        scratch.read("log").lines().map(|line| serde_json::from_str::<Value>(line).unwrap()),
    );
    assert!(lines.iter().any(|line| line["level"] == "INFO" && line["framework"] == "simulated"));
}

#[test]
fn the_example_config_and_the_unit_are_usable_and_check_finds_what_is_not() {
    let (scratch, example) = (Scratch::new(), read("dist/haggle.toml"));
    let check = |text: &str| haggle(&["check", &scratch.write("haggle.toml", text)]);
    assert_eq!(check(&example).ok(), check("").ok());
    assert_has(&check(&example.replace("\n#-", "\n")).ok(), "1 rule");
    check("[policies.backoff]\nsettings.max = 'soon'")
        .fails(2, "haggle.toml: [policies.backoff]: policy `backoff`: `max`");
    let (help, unit) = (haggle(&["serve", "--help"]).ok(), read("dist/haggle.service"));
    unit.split(' ')
        .filter(|word| word.starts_with("--"))
        .for_each(|flag| assert_has(&help, &format!("{flag} <")));
    assert_has(&haggle(&["completions", "bash"]).ok(), "--gateway-credentials");
}
