//! What a release left behind still works. See `tests/fixtures/released/README.md`.

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};

use haggle_model::policy::Stage;
use haggle_store::{Batch, Loaded, backup};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::support::process::{Daemon, Scratch, Simulated, haggle, request};
use crate::support::world::written;
use crate::support::{assert_has, fixture, until};

/// The roles that the state was written with.
const ROLES: &str = "--role=web,batch";

pub(crate) fn path(name: &str) -> String {
    fixture(&format!("released/format-1/{name}"))
}

/// The files in `folder` and below it, in order, by their paths from there.
pub(crate) fn files(folder: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let mut all = Vec::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = PathBuf::from(entry.file_name());
        match entry.path().is_dir() {
            true => all.extend(files(&entry.path()).into_iter().map(|it| (name.join(it.0), it.1))),
            false => all.push((name, fs::read(entry.path()).unwrap())),
        }
    }
    all.sort();
    all
}

/// Starts a daemon on a master that never answers, so that nothing changes, and checks that it says
/// all that the release said of this state.
pub(crate) fn assert_whole(scratch: Scratch, flags: &[&str]) {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let flags = [&[ROLES, "--gateway=127.0.0.1:0"], flags].concat();
    let daemon = Daemon::spawn(scratch, &silent.local_addr().unwrap().to_string(), &flags);
    let get = |route: &str| request("GET", &format!("{}{route}", daemon.url), &[], "");
    until("it has found that the frameworks are gone", || {
        get("/v1/frameworks").1.matches(r#""connected":false"#).count() == 2
    });
    let answers: Value = serde_json::from_slice(&fs::read(path("answers.json")).unwrap()).unwrap();
    for (route, then) in answers.as_object().unwrap() {
        assert_kept(then, &serde_json::from_str(&get(route).1).unwrap(), route);
    }
}

/// JSON may gain fields, and nothing else.
fn assert_kept(then: &Value, now: &Value, place: &str) {
    match (then, now) {
        (Value::Object(then), Value::Object(now)) => {
            for (key, then) in then {
                let now = now.get(key).unwrap_or_else(|| panic!("{place} has lost `{key}`"));
                assert_kept(then, now, &format!("{place}.{key}"));
            }
        }
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            for (index, (then, now)) in then.iter().zip(now).enumerate() {
                assert_kept(then, now, &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(then, now, "{place}"),
    }
}

/// A copy, since opening a state writes to it.
fn state_folder() -> Scratch {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("state")).unwrap();
    for (name, bytes) in files(path("state").as_ref()) {
        scratch.write(&format!("state/{}", name.display()), bytes);
    }
    scratch
}

#[test]
fn the_fixtures_are_as_they_were_released() {
    let mut digest = Sha256::new();
    for (name, bytes) in files(path("").as_ref()) {
        digest.update(format!("{} {}\n", name.display(), bytes.len()));
        digest.update(bytes);
    }
    assert_eq!(
        hex::encode(digest.finalize()),
        "b86284e51f2165c1dadc0be02d8db588d8c530e303b4bb5d881fe7bf066f9f1e",
        "restore them, and make haggle read them as they are"
    );
}

#[test]
fn a_compiled_policy_of_each_stage_passes_its_cases() {
    for stage in Stage::all() {
        let file = |extension| path(&format!("policies/{stage}.{extension}"));
        haggle(&["policy", "test", &file("wasm"), "--cases", &file("toml")]).ok();
    }
}

#[test]
fn the_state_folder_opens_whole() {
    assert_whole(state_folder(), &[]);
}

#[test]
fn the_backup_restores_whole() {
    let scratch = Scratch::new();
    haggle(&["state", "restore", &path("backup"), "--state-dir", &scratch.path("state")]).ok();
    assert_whole(scratch, &[]);
}

#[test]
fn every_stored_value_is_written_back_with_all_that_it_had() {
    let released = backup::decode(&fs::read_to_string(path("backup")).unwrap()).unwrap();
    let loaded = Loaded::decode(released.clone()).unwrap();
    let mut rewritten = written(&loaded.scheduler, &loaded.gateway);
    let mut batch = Batch::default();
    batch.policies(&loaded.policies.unwrap());
    batch.apply_to(&mut rewritten);

    let json = |bytes: &[u8]| serde_json::from_slice::<Value>(bytes).unwrap();
    for (key, value) in &released {
        if key != "format" && !key.starts_with("component/") {
            assert_kept(&json(value), &json(&rewritten[key]), key);
        }
    }
}

#[test]
fn the_stored_policies_place_a_stored_job_and_roll_back() {
    let cluster = Simulated::start(&["a cpus:8;mem:8192 rack:a", "z cpus:8;mem:8192 rack:z"]);
    let daemon = Daemon::spawn(state_folder(), &cluster.address, &[ROLES]);
    let job = daemon.wait_for("waiting", "running");
    assert_has(&job.to_string(), r#""hostname":"z""#);
    daemon.run(&["policy", "rollback", "decline"]).ok();
    assert_eq!(daemon.policy("decline")["name"], "backoff");
}

#[test]
fn the_recording_replays_with_the_same_decisions() {
    let then = serde_json::from_slice(&fs::read(path("replay.json")).unwrap()).unwrap();
    assert_kept(&then, &haggle(&["replay", &path("recording"), "--json"]).json(), "replay");
}

#[test]
fn every_command_flag_and_route_is_still_there() {
    let routes: Value =
        serde_json::from_str(&crate::manual::read("crates/server/openapi.json")).unwrap();
    for line in fs::read_to_string(path("interface.txt")).unwrap().lines() {
        let (name, parts) = line.split_once(':').unwrap();
        let known: Vec<String> = match name.strip_prefix("haggle") {
            Some(words) => {
                let words = Vec::from_iter(words.split_whitespace().chain(["--help"]));
                // Each line of the help starts with what it is about, after any short flag.
                let subject = |line: &str| {
                    line.split_whitespace().find(|word| !word.ends_with(',')).map(str::to_owned)
                };
                haggle(&words).ok().lines().filter_map(subject).collect()
            }
            None => routes["paths"][name]
                .as_object()
                .into_iter()
                .flatten()
                .map(|it| it.0.clone())
                .collect(),
        };
        for part in parts.split_whitespace() {
            assert!(known.iter().any(|it| it == part), "`{name}` has lost `{part}`");
        }
    }
}
