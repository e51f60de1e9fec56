//! How files are read: spellings of numbers, `null`, layouts, and files of the wrong kind.

use haggle_mesos::recordio;
use serde_json::{Value, json};

use super::{eval, eval_contents, example_offers, job, read_fixture};
use crate::daemon::drivers::submission;
use crate::support::process::{Daemon, Ran, Scratch, Simulated, haggle, request};
use crate::support::{assert_has, fixture};

fn eval_json_job(keys: &str) -> Ran {
    let job = format!(r#"{{"name": "j", "command": "c", {keys}}}"#);
    eval(&example_offers(), &job, &["--json"])
}

fn eval_with_config(job: &str, config: &str) -> Ran {
    let scratch = Scratch::new();
    eval(&example_offers(), job, &["--config", &scratch.write("config", config)])
}

fn eval_submissions(contents: impl AsRef<[u8]>) -> Ran {
    let scratch = Scratch::new();
    let file = scratch.write("submissions", contents);
    haggle(&["eval", "--offers", &example_offers(), "--spark=cluster", "--submissions", &file])
}

#[test]
fn a_whole_number_can_be_spelled_as_a_double() {
    let plain = r#""instances": 3, "ports": [0, 31001], "resources": {"vlans": []}"#;
    let doubles = r#""instances": 3.0, "ports": [0.0, 3.1001e4], "resources": {"vlans": []}"#;
    assert_eq!(eval_json_job(doubles).ok(), eval_json_job(plain).ok());
    assert_eq!(
        eval_json_job(r#""resources": {"vlans": [7.0]}"#).ok(),
        eval_json_job(r#""resources": {"vlans": [7]}"#).ok()
    );
    for unusable in ["2.5", "-1.0", "true", r#""1.000""#] {
        eval_json_job(&format!(r#""instances": {unusable}"#)).fails(2, "expected a whole number");
    }
    eval_json_job(r#""instances": 1e30"#).fails(2, "`instances`: `1e30` is too large");
}

#[test]
fn limits_and_settings_take_a_double_for_a_whole_number() {
    let config = "[policies.spark-decline]\nlimits = { fuel = 5e7, memory_mib = 64.0 }\n\
                  settings = { 'spark.mesos.rejectOfferDuration' = 45.0 }";
    assert_has(&eval_with_config(&job("cpus = 64"), config).ok(), "decline 45s");
    eval_with_config(&job(""), &config.replace("45.0", "45.5")).fails(2, "45.5");

    // A released policy, whose SDK reads this setting as an integer.
    let cases = "limits.fuel = 5e7\n[[case]]\nsettings.seconds = 45.0\n\
                 job = [{ name = 'j', cpus = 64, instances = 1.0 }]\n\
                 offer = [{ hostname = 'a', expect.refuse_seconds = 45 }]";
    let scratch = Scratch::new();
    let policy = fixture("released/format-1/policies/decline.wasm");
    haggle(&["policy", "test", &policy, "--cases", &scratch.write("cases.toml", cases)]).ok();
}

#[test]
fn null_is_a_key_left_out_and_gets_a_warning() {
    let ran = eval_json_job(
        r#""cpus": null, "env": null, "restart": null, "policy": {"where": null, "placement": null}"#,
    );
    for key in ["cpus", "env", "restart"] {
        assert_has(&ran.err, &format!("`{key}` is null, so it has its default"));
    }
    assert_has(&ran.err, "`policy.where` is null");
    assert_eq!(ran.json()["jobs"][0]["placed"], 1);
    assert_eq!(eval_json_job(r#""cpus": 1"#).err, "");

    let ran = eval_with_config(&job(""), r#"{"framework": [{"max_cpus": null}]}"#);
    assert_has(&ran.err, "`framework[0].max_cpus` is null");
}

#[test]
fn a_wrong_file_is_named_with_what_is_taken() {
    let one_line = String::from_utf8(read_fixture("fault-cases/offer-from-a-log.txt")).unwrap();
    let agent_state = String::from_utf8(read_fixture("agent-lists/agent-state.json")).unwrap();
    let files = [
        (one_line.as_str(), "protobuf's text format"),
        ("I0102 12:00:01 Received [id {\n  value: \"O7\"\n}]", "protobuf's text format"),
        (&agent_state, "an agent's own /state"),
        (r#"{"id": "/web", "cmd": "serve", "cpus": 1}"#, "a Marathon app definition"),
        (r#"[{"id": "/web", "container": {"type": "DOCKER"}}]"#, "a Marathon app definition"),
        (r#"{"id": "/", "groups": [], "apps": []}"#, "a Marathon group"),
        (r#"{"id": "/pod", "containers": []}"#, "a Marathon pod"),
        (
            r#"{"name": "n", "command": "c", "schedule": "R/2030-01-01T00:00:00Z/PT1H"}"#,
            "a Chronos",
        ),
        ("# A job\nname: web\ncommand: serve\n", "YAML"),
        ("<!DOCTYPE html>\n<HTML><body>502 Bad Gateway</body></HTML>", "an HTML page"),
        ("HTTP/1.1 200 OK\r\n\r\n{}", "an HTTP response with its headers"),
        ("[{'id': {'value': 'o'}}]", "a value as Python prints it"),
        ("spark.cores.max 4\n", "Spark's properties"),
        ("[stages]\npartition = 'reserved-first'", "haggle's config file"),
    ];
    for (text, what) in files {
        let as_offers = eval_contents(text, &job(""), &[]);
        assert_has(&as_offers.err, "Expected offers");
        as_offers.fails(2, &format!("it is {what}"));
        let as_job = eval(&example_offers(), text, &[]);
        assert_has(&as_job.err, "Expected one job");
        as_job.fails(2, &format!("it is {what}"));
    }

    let offers = std::fs::read_to_string(example_offers()).unwrap();
    eval_contents(job(""), &job(""), &[]).fails(2, "it is a job file, which goes with `--job`");
    eval(&example_offers(), &offers, &[]).fails(2, "which goes with `--offers`");
    eval(&example_offers(), r#"[{"name": "j", "command": "c"}]"#, &[]).fails(2, "its own file");
    eval_with_config(&job(""), &job("")).fails(2, "it is a job file");
    eval_submissions(&offers).fails(2, "it is a file of offers");
    eval(&example_offers(), &job(""), &["--properties-file", &example_offers()])
        .fails(2, "Expected Spark's properties");
    eval_contents(b"\x1f\x8b\x08\0", &job(""), &[]).fails(2, "compressed with gzip");
}

#[test]
fn a_common_mistake_in_the_syntax_is_named() {
    for (keys, words) in [
        (r#""cpus": NaN"#, "JSON has no `NaN`"),
        (r#""cpus": 1 // one"#, "JSON has no comments"),
        ("'cpus': 1", "only plain double quotes"),
        (r#""restart": "always ""#, "the value `always` has blanks around it"),
    ] {
        eval_json_job(keys).fails(2, words);
    }
    eval(&example_offers(), &job("cpus\u{a0}= 1"), &[]).fails(2, "line 3: it has a no-break space");
    eval(&example_offers(), &format!("```toml\n{}```", job("")), &[]).fails(2, "Markdown");
    eval_contents("[\n{},\n]", &job(""), &[]).fails(2, "line 3: trailing comma");
}

#[test]
fn credentials_in_another_format_are_not_taken_for_a_principal_and_a_secret() {
    let scratch = Scratch::new();
    for text in [r#"[{"principal":"alice", "secret":"hunter2"}]"#, "alice: hunter2"] {
        let file = scratch.write("credentials", text);
        let error = haggle_input::credentials::read(file.as_ref()).err().unwrap();
        let message = format!("{error:#}");
        assert_has(&message, "line 1: expected");
        assert!(!message.contains("hunter2"), "{message}");
    }
}

#[test]
fn submissions_are_read_in_any_layout() {
    let both = [submission("one", json!({})), submission("two", json!({}))];
    let [one, two] = &both;
    let clean = eval_submissions(format!("{one}\n{two}\n")).ok();
    assert_has(&clean, "driver-0002: 1 task placed");
    for layout in [
        format!("{one:#}\n{two:#}"),
        format!("{one}{two}"),
        format!("\u{feff}\r\n  {:#}", json!(both)),
    ] {
        assert_eq!(eval_submissions(layout).ok(), clean);
    }
    let ran = eval_submissions(format!("{one}\n\n{{\n}}"));
    assert_eq!(ran.status, 1);
    assert_has(&ran.err, "line 3: `action` is missing");
    eval_submissions(format!("{one}\n{{\"action\":")).fails(2, "line 2");
}

#[test]
fn sparks_port_takes_a_byte_order_mark_as_eval_does() {
    let master = Simulated::start(&[]);
    let flags = ["--spark-rest=127.0.0.1:0", "--conf=spark.home=/opt/spark"];
    let daemon = Daemon::start(&master.address, &flags);
    let body = format!("\u{feff}{:#}", submission("one", json!({})));
    let url = format!("{}/v1/submissions/create", daemon.spark_rest());
    let (status, reply) = request("POST", &url, &[], &body);
    assert_eq!(status, 200, "{reply}");
}

#[test]
fn offers_are_read_in_any_layout() {
    let offers: Value =
        serde_json::from_str(&std::fs::read_to_string(example_offers()).unwrap()).unwrap();
    let event = json!({"type": "OFFERS", "offers": {"offers": offers}});
    let heartbeat = json!({"type": "HEARTBEAT"});
    let record = |text: String| String::from_utf8(recordio::encode(text.as_bytes())).unwrap();
    let (first, second) = (record(heartbeat.to_string()), record(event.to_string()));
    let clean = eval(&example_offers(), &job(""), &[]).ok();
    for layout in [
        json!([heartbeat, event]).to_string(),
        format!("[{}]\n[{}, {}]", offers[0], offers[1], offers[2]),
        json!({"type": "OFFERS", "offers": offers}).to_string(),
        record(format!("\n  {event:#}\n")),
        format!("\u{feff}{first}{second}"),
        format!("\n{first}\n{second}\n").replace('\n', "\r\n"),
    ] {
        assert_eq!(eval_contents(&layout, &job(""), &[]).ok(), clean, "{layout}");
    }
}
