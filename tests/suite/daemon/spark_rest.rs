//! The REST port, against recordings of Spark's own dispatcher.

use std::collections::HashMap;

use haggle_mesos::proto::TaskState;
use serde_json::{Value, json};

use crate::daemon::drivers::submission;
use crate::support::process::{Daemon, Simulated, request};
use crate::support::{assert_has, eventually, fixture, until};

const FLAGS: [&str; 2] = ["--spark-rest=127.0.0.1:0", "--conf=spark.home=/opt/spark"];

pub(crate) fn rest(daemon: &Daemon, method: &str, route: &str, body: &Value) -> Value {
    let (_, text) = request(
        method,
        &format!("{}/v1/submissions/{route}", daemon.spark_rest()),
        &[],
        &body.to_string(),
    );
    serde_json::from_str(&text).unwrap()
}

pub(crate) fn create(daemon: &Daemon, body: &Value) -> String {
    rest(daemon, "POST", "create", body)["submissionId"].as_str().unwrap().to_owned()
}

pub(crate) fn wait_for(daemon: &Daemon, id: &str, state: &str) -> Value {
    let status = || rest(daemon, "GET", &format!("status/{id}"), &Value::Null);
    eventually(&format!("{id} is {state}"), || {
        Some(status()).filter(|status| status["driverState"] == state)
    })
}

#[test]
fn replies_are_those_of_sparks_dispatcher() {
    let master = Simulated::start(&[]);
    let daemon = Daemon::start(&master.address, &FLAGS);
    let (mut ids, mut replayed) = (HashMap::<String, String>::new(), 0);
    for file in ["submit-jar", "submit-python", "errors"] {
        let steps: Vec<Value> = serde_json::from_slice(
            &std::fs::read(fixture(&format!("spark-rest/{file}.json"))).unwrap(),
        )
        .unwrap();
        for step in steps.iter().filter(|step| step["request"].is_object()) {
            let (asked, recorded) = (&step["request"], &step["response"]);
            let renamed = |text: &str| {
                ids.iter().fold(text.to_owned(), |text, (theirs, ours)| text.replace(theirs, ours))
            };
            let body =
                asked["body"].as_str().map_or_else(|| asked["body"].to_string(), str::to_owned);
            let url = daemon.spark_rest() + &renamed(asked["path"].as_str().unwrap());
            let (status, text) = request(asked["method"].as_str().unwrap(), &url, &[], &body);
            let mut ours: Value = serde_json::from_str(&text).unwrap();
            let mut theirs: Value =
                serde_json::from_str(&renamed(&recorded["body"].to_string())).unwrap();
            replayed += 1;

            // Where Spark crashes, haggle refuses an unknown action and reads an overhead's unit.
            if recorded["status"] == 500 {
                assert_eq!(status, if body.contains("Nonsense") { 400 } else { 200 }, "{step}");
                continue;
            }
            assert_eq!(json!(status), recorded["status"], "{step}");
            if theirs["action"] == "CreateSubmissionResponse" {
                let id =
                    |reply: &mut Value| reply["submissionId"].take().as_str().unwrap().to_owned();
                ids.insert(id(&mut theirs), id(&mut ours));
            }
            // Spark's message for a malformed request is a stack trace.
            if theirs["message"]
                .as_str()
                .is_some_and(|it| it.starts_with("Malformed") || it.starts_with("Received"))
            {
                assert!(
                    ours["message"].take().as_str().unwrap().starts_with("Malformed request: ")
                );
                theirs["message"].take();
            }
            assert!(status == 405 || ours == theirs, "{step}\n{ours}");
        }
    }
    assert!(replayed > 30);
}

#[test]
fn a_supervised_driver_is_retried_killed_and_at_last_forgotten() {
    let master = Simulated::start(&["a cpus:4;mem:9999"]);
    let limits = ["--conf=spark.mesos.maxDrivers=1", "--conf=spark.mesos.retainedDrivers=1"];
    let mut daemon = Daemon::start(&master.address, &[FLAGS, limits].concat());
    let driver =
        submission("app", json!({"spark.driver.supervise": "true", "spark.hadoop.key": "hunter2"}));
    let id = create(&daemon, &driver);
    until("it runs", || master.running() == 1);
    assert_eq!(
        rest(&daemon, "POST", "create", &driver)["message"],
        "Already reached maximum submission size"
    );

    daemon.run(&["pause"]).ok();
    master.master.lock().unwrap().end_task(&id.as_str().into(), TaskState::TaskGone);
    assert_has(wait_for(&daemon, &id, "RETRYING")["message"].as_str().unwrap(), "state: TASK_GONE");
    daemon.run(&["resume"]).ok();
    assert_eq!(daemon.wait_for(&id, "running")["attempts"][1]["task_id"], format!("{id}-retry-1"));
    let shown = [
        daemon.job(&id).to_string(),
        daemon.log(),
        daemon.scratch.read("decisions"),
        daemon.run(&["job", "list"]).ok(),
    ];
    assert!(!shown.concat().contains("hunter2"));

    let kill = |daemon: &Daemon, id: &str| {
        rest(daemon, "POST", &format!("kill/{id}"), &Value::Null)["message"].take()
    };
    assert_eq!(kill(&daemon, &id), "Killing running driver");
    assert_has(
        wait_for(&daemon, &id, "FINISHED")["message"].as_str().unwrap(),
        "state: TASK_KILLED",
    );
    assert_eq!(kill(&daemon, &id), "Driver already terminated");

    daemon.restart();
    let second = create(&daemon, &driver);
    assert!(id.ends_with("-0001") && second.ends_with("-0002"));
    wait_for(&daemon, &second, "RUNNING");
    kill(&daemon, &second);
    wait_for(&daemon, &id, "NOT_FOUND");
}

#[test]
fn the_port_refuses_web_pages_and_knows_only_drivers() {
    let master = Simulated::start(&[]);
    let daemon = Daemon::start(&master.address, &FLAGS);
    let (url, body) =
        (daemon.spark_rest() + "/v1/submissions/create", submission("app", json!({})).to_string());
    assert_eq!(request("POST", &url, &[("origin", "http://example.test")], &body).0, 403);
    daemon.submit("web", "command = 'serve'").ok();
    assert_eq!(rest(&daemon, "POST", "kill/web", &Value::Null)["message"], "Cannot find driver");
    assert_eq!(daemon.run(&["job", "list", "--json"]).json().as_array().unwrap().len(), 1);
}

#[test]
fn replies_have_sparks_layout_of_one_key_a_line() {
    let master = Simulated::start(&[]);
    let daemon = Daemon::start(&master.address, &FLAGS);
    let mut body = submission("app", json!({}));
    (body["colour"], body["shape"]) = (json!("red"), json!("round"));
    let url = daemon.spark_rest() + "/v1/submissions/create";
    let (_, reply) = request("POST", &url, &[], &body.to_string());
    let id = reply
        .lines()
        .find(|line| line.contains("submissionId"))
        .unwrap()
        .split('"')
        .nth(3)
        .unwrap();
    let expected = [
        "{",
        r#"  "action" : "CreateSubmissionResponse","#,
        r#"  "serverSparkVersion" : "3.5.10","#,
        &format!(r#"  "submissionId" : "{id}","#),
        r#"  "success" : true,"#,
        r#"  "unknownFields" : [ "colour", "shape" ]"#,
        "}",
    ];
    assert_eq!(reply, expected.join("\n"));
}

#[test]
fn a_driver_runs_in_its_own_role_or_else_the_dispatchers_or_else_any() {
    let master = Simulated::start(&[]);
    for (dispatchers, expected) in
        [("web", [json!("data"), json!("web")]), ("none", [json!("data"), Value::Null])]
    {
        let own = format!("--conf=spark.mesos.role={dispatchers}");
        let daemon =
            Daemon::start(&master.address, &[&FLAGS[..], &["--role=data,ml,web", &own]].concat());
        let role = |asked: &str| {
            let id = create(&daemon, &submission("app", json!({"spark.mesos.role": asked})));
            daemon.job(&id)["role"].clone()
        };
        assert_eq!([role("data"), role("other")], expected);
    }
}
