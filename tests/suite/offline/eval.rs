//! `haggle eval`, `bench` and `demo`: what they print, and how they report unusable input.

use serde_json::Value;

use crate::support::process::{Ran, Scratch, haggle};
use crate::support::{assert_has, endless_cel, fixture, rogue, tests_folder};

const JOB: &str =
    "name = 'web'\ncommand = '''\nserve é\n'''\nmem = '1g'\n\n[policy]\nconstraints = 'rack:a'\n";

/// Runs `eval` on a file of offers and a job file with these contents.
fn eval(offers: impl AsRef<[u8]>, job: impl AsRef<[u8]>, flags: &[&str]) -> Ran {
    let scratch = Scratch::new();
    let (offers, job) = (scratch.write("offers.json", offers), scratch.write("web.toml", job));
    haggle(&[&["eval", "--offers", &offers, "--job", &job], flags].concat())
}

/// The bytes of a response or a stream that was captured from a real master.
fn recording(name: &str) -> Vec<u8> {
    std::fs::read(fixture(&format!("mesos-wire/{name}"))).unwrap()
}

fn offers() -> String {
    String::from_utf8(recording("unreserved.offers.json")).unwrap()
}

/// Encodes `text` as Windows does: UTF-16, little-endian, after a byte order mark.
fn utf16(text: &str) -> Vec<u8> {
    "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect()
}

#[test]
fn the_demo_swaps_a_policy_and_says_that_it_is_simulated() {
    let out = haggle(&["demo"]).ok();
    for part in [
        "simulated",
        "not enough reserved cpus",
        "is now reserved-first",
        "cpus(batch):1 cpus:1.5",
        "2 tasks that had been waiting",
    ] {
        assert_has(&out, part);
    }
}

#[test]
fn the_manuals_example_prints_what_the_manual_shows() {
    let example = |name| tests_folder().join("../examples").join(name).to_str().unwrap().to_owned();
    let out = haggle(&[
        "eval",
        "--offers",
        &example("offers.json"),
        "--job",
        &example("web.toml"),
        "--config",
        &example("haggle.toml"),
    ])
    .ok();
    assert_has(&std::fs::read_to_string(tests_folder().join("../docs/offline.md")).unwrap(), &out);
}

#[test]
fn files_as_people_save_them_give_the_clean_result() {
    let format = ["--format=mesos"];
    let clean = eval(offers(), JOB, &format).ok();
    assert_has(&clean, "serve é");
    let list: Vec<Value> = serde_json::from_str(&offers()).unwrap();
    let variants = [
        format!("\u{feff}{}", offers().replace('\n', "\r\n")).into_bytes(),
        utf16(&offers()),
        offers().replace("agent_id", "slave_id").into_bytes(),
        list.iter().map(|offer| format!("{offer}\n")).collect::<String>().into_bytes(),
        format!(r#"{{"type": "OFFERS", "offers": {{"offers": {}}}}}"#, offers()).into_bytes(),
        recording("unreserved.json.recordio"),
    ];
    for variant in variants {
        assert_eq!(eval(variant, JOB, &format).ok(), clean);
    }
    assert_eq!(
        eval(list[0].to_string(), JOB, &format).ok(),
        eval(format!("[{}]", list[0]), JOB, &format).ok()
    );
    assert_has(&eval(recording("unreserved.pb.recordio"), JOB, &format).ok(), "serve é");

    let json = r#"{"name": "web", "command": "serve é\n", "mem": 1024, "policy": {"constraints": "rack:a"}}"#;
    for job in [
        format!("\u{feff}{}", JOB.replace('\n', "\r\n")).into_bytes(),
        utf16(JOB),
        json.into(),
        JOB.replace("1g", "1 GiB").into(),
    ] {
        assert_eq!(eval(offers(), job, &format).ok(), clean);
    }
}

#[test]
fn json_is_asked_for_as_it_is_of_every_other_command() {
    let out = eval(offers(), JOB, &["--json"]).json();
    assert_eq!(out, eval(offers(), JOB, &["--format=json"]).json());
    assert_eq!(out["jobs"][0]["placed"], 1);
}

#[test]
fn a_master_without_its_scheme_is_not_just_a_missing_file() {
    let scratch = Scratch::new();
    haggle(&["eval", "--offers", "localhost:5050", "--job", &scratch.write("web.toml", JOB)])
        .fails(2, "for a master, write http://localhost:5050");
}

#[test]
fn no_offers_is_no_error() {
    for none in ["", "[]"] {
        assert_eq!(eval(none, JOB, &["--format=mesos"]).ok(), "");
    }
}

#[test]
fn an_unusable_job_is_named_with_its_line() {
    let cases = [
        ("cpu = 1", "web.toml: line 3: unknown key `cpu`; did you mean `cpus`?"),
        ("mem = '2 gigs'", "line 3: `mem`: `2 gigs` is not a size"),
        ("cpus = -1", "line 3: `cpus`: `-1` is not an amount"),
        ("cpus = 0.0004", "under 0.001"),
        ("gpus = 0.5", "line 3: `gpus` must be a whole number"),
        ("ports = [80, 80]", "line 3: `ports`: 80 is listed twice"),
        ("ports = [70000]", "line 3: `ports` has 70000"),
        ("restart = 'allways'", "did you mean `always`?"),
        ("instances = 4000000000", "at most 1000000"),
        (
            "[policy]\nconstraint = 'a:b'",
            "line 4: no active policy reads the key `constraint`; did you mean `constraints`?",
        ),
        (
            "[policy]\nconstraints = 'a:b:c'",
            "line 4: policy `spark-constraints`: `constraints`: `a:b:c` needs exactly one colon",
        ),
        ("mem = ", "line 3: "),
        ("constraints = 'a:b'", "A policy's key goes under `[policy]`"),
    ];
    for (line, words) in cases {
        eval(offers(), format!("name = 'web'\ncommand = 'c'\n{line}\n"), &[]).fails(2, words);
    }
    eval(offers(), "command = 'c'", &[]).fails(2, "missing key `name`");
    eval(offers(), b"name = 'web'\ncommand = 'caf\xe9'", &[]).fails(2, "line 2 is not UTF-8");
    eval(offers(), format!("a = {}", "[".repeat(100_000)), &[]).fails(2, "line 1");
    eval(offers(), " ".repeat(2 << 20), &[]).fails(2, "over the limit of 1 MiB");
}

#[test]
fn unusable_offers_are_named_with_their_place() {
    let offer = r#"{"id": {"value": "o"}, "agent_id": {"value": "a"}, "hostname": "h", "resources": [RESOURCE]}"#;
    let with = |resource| offer.replace("RESOURCE", resource);
    let cases = [
        (
            with(r#"{"name": "cpus", "type": "SCALAR", "scalar": {"value": -1}}"#),
            "offer `o`: resources[0] (`cpus`): `-1` is not an amount",
        ),
        (
            with(r#"{"name": "cpus", "type": "RANGES", "scalar": {"value": 1}}"#),
            "does not match its value",
        ),
        (
            format!("{}\n{}", with(""), with(r#"{"name": "cpus", "type": "NUMBER"}"#)),
            "line 2: `resources[0].type`: unknown name `NUMBER`",
        ),
        (format!("[{0}, {0}]", with("")), "offer `o` is there twice"),
        (r#"[{"id": {"value": "o"}}]"#.to_owned(), "missing key `agent_id`"),
        ("[".repeat(100_000), "offers.json: line 1"),
        ("20\n{".to_owned(), "cut short in record 1"),
    ];
    for (offers, words) in cases {
        eval(offers, JOB, &[]).fails(2, words);
    }
}

#[test]
fn unusable_policies_and_settings_are_named() {
    let scratch = Scratch::new();
    let cut = scratch.write("cut.wasm", &std::fs::read(rogue()).unwrap()[..5000]);
    let flags = [
        (format!("--policy=partition={cut}"), "cut.wasm: it is damaged or cut short"),
        ("--policy=partition=reserved-frist".to_owned(), "did you mean `reserved-first`?"),
        ("--policy=partition=backoff".to_owned(), "does not serve the partition stage"),
        ("--policy=decline=backoff,spark-decline".to_owned(), "exactly one policy"),
        ("--policy=constraint=none".to_owned(), "no active policy reads the key `constraints`"),
        (
            "--conf=spark.mesos.rejectOfferDuration=1.5s".to_owned(),
            "`spark.mesos.rejectOfferDuration`: `1.5s` is not a duration",
        ),
    ];
    for (flag, words) in flags {
        eval(offers(), JOB, &[&flag]).fails(2, words);
    }
    let configs = [
        ("[stages]\nconstriant = []", "haggle.toml: line 2: "),
        (
            "stages.decline = 'backoff'\npolicies.backoff.settings.maxx = '1s'",
            "haggle.toml: [policies.backoff]: policy `backoff` has no setting `maxx`",
        ),
        (
            "stages.decline = 'backoff'\npolicies.backoff.settings.factor = 0.5",
            "`factor`: it must be at least 1",
        ),
    ];
    for (config, words) in configs {
        eval(offers(), JOB, &["--config", &scratch.write("haggle.toml", config)]).fails(2, words);
    }
}

#[test]
fn a_decision_has_everything_needed_to_audit_it() {
    let result = eval(
        recording("reserved-old.offers.json"),
        JOB.replace("rack:a", "rack:z"),
        &["--format=json"],
    )
    .json();
    let decision = &result["decisions"][0];
    assert_eq!(decision["outcome"], "declined");
    assert_eq!(decision["refuse_seconds"], Value::from(120.0));
    assert_eq!(decision["reason"]["cause"], "constraint");
    assert_eq!(decision["attributes"]["rack"], "a");
    assert_has(
        &decision["resources"].to_string(),
        r#""amount":[[31000,32000]],"name":"ports","reservations":[{"dynamic":true,"labels":{},"principal":"test""#,
    );
    for policy in decision["policies"].as_array().unwrap() {
        assert_eq!(policy["digest"].as_str().unwrap().len(), 64);
    }
}

#[test]
fn bench_counts_what_it_times() {
    let offers = fixture("mesos-wire/unreserved.offers.json");
    let result =
        haggle(&["bench", "--offers", &offers, "--spark=fine", "--tasks=3", "--json"]).json();
    assert_eq!(result["offers"], 2);
    assert_eq!(result["tasks"], 3);
    assert!(result["cold_cpu_ms"].is_number() && result["warm_cpu_ms"].is_number());
}

#[test]
fn bench_warns_of_a_fault_in_the_round_that_it_times() {
    let scratch = Scratch::new();
    let endless = endless_cel();
    let keys = format!("policy.where = \"agent.hostname != '' && {endless}\"");
    let job = scratch.write("job.toml", format!("name = 'j'\ncommand = 'c'\n{keys}"));
    let offers = fixture("mesos-wire/unreserved.offers.json");
    let ran = haggle(&["bench", "--offers", &offers, "--job", &job]);
    assert_has(&ran.err, "policy `cel` failed: it ran out of fuel");
    assert_has(&ran.ok(), "2 offers, 0 tasks");
}

#[test]
fn a_list_of_agents_gives_their_free_resources_in_any_of_its_forms() {
    let scratch = Scratch::new();
    let eval = |file: &str, rest: &str| {
        let job = scratch.write(
            "job.toml",
            format!("name = 'j'\ncommand = 'c'\ncpus = {{ min = 1, step = 0.1 }}\n{rest}"),
        );
        haggle(&["eval", "--offers", &fixture(&format!("mesos-wire/{file}")), "--job", &job])
    };
    // The protobuf is from a run without the task that uses 0.1 cpus.
    for (file, free) in
        [("master-state.json", "5.9"), ("get-agents.json", "5.9"), ("get-agents.pb", "6")]
    {
        assert_has(
            &eval(file, "policy.constraints = 'rack:a'").ok(),
            &format!("j: cpus:{free} mem:128"),
        );
        assert_has(&eval(file, "role = 'spark-role'").ok(), "cpus(spark-role");
    }
    assert_has(
        &eval("master-state.json", "").err,
        "does not say whether reserved resources are in use",
    );
    assert_eq!(eval("get-agents.json", "").err, "");
}
