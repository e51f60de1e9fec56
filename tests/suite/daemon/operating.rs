//! What operators are given besides the daemon: the API's description, logs, checks and examples.

use serde_json::{Value, json};

use crate::offline::manual::read;
use crate::support::process::{Daemon, Scratch, Simulated, command, haggle, request};
use crate::support::{assert_has, until};

/// The OpenAPI description that a daemon serves.
///
/// It checks values against the part of JSON Schema that the description uses. Unlike a client, it also
/// requires every key of a value to be described.
struct Description(Value);

impl Description {
    /// Checks `value` against `schema`. An error starts with `place`, the path to the value.
    fn check(&self, schema: &Value, value: &Value, place: &str) -> Result<(), String> {
        let schema = self.resolve(schema);
        if let Some(alternatives) = schema["oneOf"].as_array() {
            let results: Vec<_> =
                alternatives.iter().map(|schema| self.check(schema, value, place)).collect();
            let matches = results.iter().filter(|result| result.is_ok()).count();
            return if matches == 1 { Ok(()) } else { Err(format!("{place}: {results:?}")) };
        }

        let is_listed = schema["enum"].as_array().is_none_or(|allowed| allowed.contains(value));
        if !has_type(value, &schema["type"]) || !is_listed {
            return Err(format!("{place} is {value}"));
        }
        for item in value.as_array().into_iter().flatten() {
            self.check(&schema["items"], item, place)?;
        }
        let Some(object) = value.as_object() else { return Ok(()) };
        for key in schema["required"].as_array().into_iter().flatten() {
            if !object.contains_key(key.as_str().unwrap()) {
                return Err(format!("{place} lacks {key}"));
            }
        }
        // A policy's settings, for example, are described only as an object.
        if schema["properties"].is_null() && schema["additionalProperties"].is_null() {
            return Ok(());
        }
        for (key, field) in object {
            let field_schema =
                schema["properties"].get(key).unwrap_or(&schema["additionalProperties"]);
            self.check(field_schema, field, &format!("{place}.{key}"))?;
        }
        Ok(())
    }

    /// Follows a `$ref`, and merges the objects of an `allOf` into one.
    fn resolve(&self, schema: &Value) -> Value {
        if let Some(target) = schema["$ref"].as_str() {
            return self.resolve(self.at(target));
        }
        let Some(parts) = schema["allOf"].as_array() else { return schema.clone() };
        let mut properties = serde_json::Map::new();
        let mut required = Vec::new();
        for part in parts {
            let part = self.resolve(part);
            properties.extend(part["properties"].as_object().unwrap().clone());
            required.extend(part["required"].as_array().cloned().unwrap_or_default());
        }
        json!({"type": "object", "properties": properties, "required": required})
    }

    /// What the `$ref` with this `target` refers to.
    fn at(&self, target: &str) -> &Value {
        let Self(description) = self;
        let found = description.pointer(target.trim_start_matches('#'));
        found.unwrap_or_else(|| panic!("nothing is described at {target}"))
    }

    /// Asserts that every `$ref` within `part` refers to something.
    fn assert_references_resolve(&self, part: &Value) {
        if let Some(target) = part["$ref"].as_str() {
            self.at(target);
        }
        let fields = part.as_object().into_iter().flat_map(|object| object.values());
        for child in fields.chain(part.as_array().into_iter().flatten()) {
            self.assert_references_resolve(child);
        }
    }
}

/// Whether `value` has one of the `types` of a schema, which are a name or a list of names.
fn has_type(value: &Value, types: &Value) -> bool {
    if let Some(types) = types.as_array() {
        return types.iter().any(|name| has_type(value, name));
    }
    match types.as_str() {
        Some("null") => value.is_null(),
        Some("boolean") => value.is_boolean(),
        Some("integer") => value.is_u64(),
        Some("number") => value.is_number(),
        Some("string") => value.is_string(),
        Some("array") => value.is_array(),
        Some("object") => value.is_object(),
        _ => false,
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
    let (_, text) = call("GET", "/openapi.json");
    let description = Description(serde_json::from_str(&text).unwrap());
    description.assert_references_resolve(description.at("#"));

    // The reads come first, since the other methods stop the job and the shadow that they read.
    for method in ["get", "put", "post", "delete"] {
        for (path, operations) in description.at("#/paths").as_object().unwrap() {
            let path =
                path.replace("{name}", "j").replace("{stage}", "decline").replace("{key}", "k");
            let (status, body) = call(&method.to_uppercase(), &path);
            assert_eq!(status == 405, operations.get(method).is_none(), "{method} {path}");
            let Some(operation) = operations.get(method) else {
                if path.starts_with("/v1/") {
                    assert!(serde_json::from_str::<Value>(&body).unwrap()["error"].is_string());
                }
                continue;
            };

            let responses = &operation["responses"];
            assert!(responses["default"].is_object(), "{method} {path} describes no error");
            let response = responses.get(status.to_string()).unwrap_or(&responses["default"]);
            let schema = &description.resolve(response)["content"]["application/json"]["schema"];
            if !schema.is_null() {
                description.check(schema, &serde_json::from_str(&body).unwrap(), &path).unwrap();
            }
        }
    }
}

#[test]
fn the_metrics_keep_their_types_help_labels_and_bounds() {
    let master = Simulated::start(&["a cpus:4;mem:4096"]);
    let daemon = Daemon::start(&master.address, &[]);
    daemon.submit("j", "command = 'serve'").ok();
    let scrape = || {
        let (_, metrics) = request("GET", &format!("{}/metrics", daemon.url), &[], "");
        metrics
    };
    until("the launch is counted", || scrape().contains("haggle_tasks_launched_total 1"));
    let metrics = scrape();
    for line in [
        "# HELP haggle_tasks_launched_total Tasks launched.\n",
        "# TYPE haggle_tasks_launched_total counter\n",
        "haggle_offers_total{outcome=\"launched\",cause=\"\"} 1\n",
        "haggle_policy_faults_total{stage=\"reservation\"} 0\n",
        "haggle_instances{state=\"running\"} 1\n",
        "haggle_offer_answer_seconds_bucket{le=\"1.0\"} ",
        "haggle_offer_answer_seconds_bucket{le=\"5.0\"} ",
        "haggle_round_seconds_bucket{le=\"0.0005\"} ",
    ] {
        assert_has(&metrics, line);
    }
    assert!(!metrics.contains("haggle_gateway_offers"), "{metrics}");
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
    let file = daemon.scratch.write("backup", backup);
    let folder = daemon.scratch.path("other");
    assert_has(&haggle(&["state", "restore", &file, "--state-dir", &folder]).ok(), "1 job");
}

#[test]
fn a_log_can_be_json() {
    let master = Simulated::start(&[]);
    let scratch = Scratch::new();
    let mut serve = command(&[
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
    let lines: Vec<Value> =
        scratch.read("log").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["level"] == "INFO" && line["framework"] == "simulated"));
}

#[test]
fn the_example_config_and_the_unit_are_usable_and_check_finds_what_is_not() {
    let scratch = Scratch::new();
    let example = read("dist/haggle.toml");
    let check = |text: &str| haggle(&["check", &scratch.write("haggle.toml", text)]);
    assert_eq!(check(&example).ok(), check("").ok());
    assert_has(&check(&example.replace("\n#-", "\n")).ok(), "1 rule");
    check("[policies.backoff]\nsettings.max = 'soon'")
        .fails(2, "haggle.toml: [policies.backoff]: policy `backoff`: `max`");

    let help = haggle(&["serve", "--help"]).ok();
    let unit = read("dist/haggle.service");
    for flag in unit.split(' ').filter(|word| word.starts_with("--")) {
        assert_has(&help, &format!("{flag} <"));
    }
    assert_has(&haggle(&["completions", "bash"]).ok(), "--gateway-credentials");
}
