//! The state, backups, recordings, policies and interface of earlier releases still work. See
//! `tests/fixtures/released/README.md`.

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};

use haggle_store::{Batch, Loaded, backup};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::support::process::{Daemon, Scratch, Simulated, haggle, request};
use crate::support::secured::BOOTSTRAP;
use crate::support::world::written;
use crate::support::{assert_has, fixture, until};

/// The fixtures of one release.
pub(crate) struct Release {
    folder: &'static str,
    /// The SHA-256 of the names and contents of the folder's files.
    digest: &'static str,
    /// The stages that have a compiled policy in the folder.
    stages: &'static [&'static str],
    /// Whether the daemon had a token file, and the config file `haggle.toml`.
    is_secured: bool,
    /// How many frameworks were behind the gateway.
    frameworks: usize,
}

pub(crate) const FORMAT_1: Release = Release {
    folder: "format-1",
    digest: "b86284e51f2165c1dadc0be02d8db588d8c530e303b4bb5d881fe7bf066f9f1e",
    stages: &["constraint", "partition", "decline", "reservation"],
    is_secured: false,
    frameworks: 2,
};

const FORMAT_2: Release = Release {
    folder: "format-2",
    digest: "c0f8926d03e58ecd6c41c50caf0178c5029aa2975f540d51d1418b00077f29ef",
    stages: &[
        "admission",
        "queue",
        "constraint",
        "partition",
        "decline",
        "reservation",
        "preemption",
    ],
    is_secured: true,
    frameworks: 1,
};

pub(crate) const RELEASES: [Release; 2] = [FORMAT_1, FORMAT_2];

impl Release {
    /// The path of one of the release's fixtures.
    pub(crate) fn path(&self, name: &str) -> String {
        fixture(&format!("released/{}/{name}", self.folder))
    }

    fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&fs::read(self.path(name)).unwrap()).unwrap()
    }

    /// A scratch folder with a copy of the released state. Opening a state writes to it, so the fixture
    /// itself must not be opened.
    fn state_folder(&self) -> Scratch {
        let scratch = Scratch::new();
        fs::create_dir(scratch.path("state")).unwrap();
        for (name, bytes) in files(self.path("state").as_ref()) {
            scratch.write(&format!("state/{}", name.display()), bytes);
        }
        scratch
    }

    /// Starts a daemon with `flags`, and with those that the state was written with.
    fn spawn(&self, scratch: Scratch, master: &str, flags: &[&str]) -> Daemon {
        let flags = [&["--role=web,batch"], flags].concat();
        if self.is_secured {
            let config = format!("--config={}", self.path("haggle.toml"));
            Daemon::spawn_secured(scratch, master, &[&flags[..], &[&config]].concat())
        } else {
            Daemon::spawn(scratch, master, &flags)
        }
    }

    /// Starts a daemon on the released state, and checks that its API says all that the release's did. The
    /// daemon's master never answers, so the state does not change.
    pub(crate) fn assert_whole(&self, scratch: Scratch, flags: &[&str]) {
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        let flags = [&["--gateway=127.0.0.1:0"], flags].concat();
        let daemon = self.spawn(scratch, &silent.local_addr().unwrap().to_string(), &flags);
        let bearer = format!("Bearer {BOOTSTRAP}");
        let headers: &[_] =
            if self.is_secured { &[("authorization", bearer.as_str())] } else { &[] };
        let get = |route: &str| {
            let (_, body) = request("GET", &format!("{}{route}", daemon.url), headers, "");
            body
        };
        until("it has found that the frameworks are gone", || {
            get("/v1/frameworks").matches(r#""connected":false"#).count() == self.frameworks
        });
        for (route, released) in self.json("answers.json").as_object().unwrap() {
            let place = format!("{} {route}", self.folder);
            assert_kept(released, &serde_json::from_str(&get(route)).unwrap(), &place);
        }
    }
}

/// The path, relative to `folder`, and the contents of every file under `folder`, sorted by path.
pub(crate) fn files(folder: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let mut all = Vec::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = PathBuf::from(entry.file_name());
        if entry.path().is_dir() {
            for (inner_path, contents) in files(&entry.path()) {
                all.push((name.join(inner_path), contents));
            }
        } else {
            all.push((name, fs::read(entry.path()).unwrap()));
        }
    }
    all.sort();
    all
}

/// Asserts that the `current` JSON equals the `released`, except that its objects may have more keys.
fn assert_kept(released: &Value, current: &Value, place: &str) {
    match (released, current) {
        (Value::Object(released), Value::Object(current)) => {
            for (key, released) in released {
                let current =
                    current.get(key).unwrap_or_else(|| panic!("{place} has lost `{key}`"));
                assert_kept(released, current, &format!("{place}.{key}"));
            }
        }
        (Value::Array(released), Value::Array(current)) if released.len() == current.len() => {
            for (index, (released, current)) in released.iter().zip(current).enumerate() {
                assert_kept(released, current, &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(released, current, "{place}"),
    }
}

#[test]
fn the_fixtures_are_as_they_were_released() {
    for release in RELEASES {
        let mut digest = Sha256::new();
        for (name, bytes) in files(release.path("").as_ref()) {
            digest.update(format!("{} {}\n", name.display(), bytes.len()));
            digest.update(bytes);
        }
        assert_eq!(
            hex::encode(digest.finalize()),
            release.digest,
            "restore them, and make haggle read them as they are"
        );
    }
}

#[test]
fn a_compiled_policy_of_each_stage_passes_its_cases() {
    for release in RELEASES {
        for stage in release.stages {
            let file = |extension| release.path(&format!("policies/{stage}.{extension}"));
            haggle(&["policy", "test", &file("wasm"), "--cases", &file("toml")]).ok();
        }
    }
}

#[test]
fn the_state_folder_opens_whole() {
    for release in RELEASES {
        release.assert_whole(release.state_folder(), &[]);
    }
}

#[test]
fn the_backup_restores_whole() {
    for release in RELEASES {
        let (scratch, backup) = (Scratch::new(), release.path("backup"));
        haggle(&["state", "restore", &backup, "--state-dir", &scratch.path("state")]).ok();
        release.assert_whole(scratch, &[]);
    }
}

#[test]
fn every_stored_value_is_written_back_with_all_that_it_had() {
    for release in RELEASES {
        let released =
            backup::decode(&fs::read_to_string(release.path("backup")).unwrap()).unwrap();
        let loaded = Loaded::decode(released.clone()).unwrap();
        let mut rewritten = written(&loaded.scheduler, &loaded.gateway);
        let mut batch = Batch::default();
        batch.policies(&loaded.policies.unwrap());
        for (digest, json) in &loaded.data {
            batch.data(digest, Some(json));
        }
        for (name, token) in &loaded.tokens {
            batch.token(name, Some(token));
        }
        for (&id, entry) in &loaded.audit_log {
            batch.audit_entry(id, Some(entry));
        }
        batch.apply_to(&mut rewritten);

        let json = |bytes: &[u8]| serde_json::from_slice::<Value>(bytes).unwrap();
        for (key, value) in &released {
            if key != "format" && !key.starts_with("component/") {
                assert_kept(&json(value), &json(&rewritten[key]), key);
            }
        }
    }
}

#[test]
fn the_stored_policies_place_a_stored_job_and_roll_back() {
    let cluster = Simulated::start(&["a cpus:8;mem:8192 rack:a", "z cpus:8;mem:8192 rack:z"]);
    let daemon = FORMAT_1.spawn(FORMAT_1.state_folder(), &cluster.address, &[]);
    let job = daemon.wait_for("waiting", "running");
    assert_has(&job.to_string(), r#""hostname":"z""#);
    daemon.run(&["policy", "rollback", "decline"]).ok();
    assert_eq!(daemon.policy("decline")["name"], "backoff");
}

#[test]
fn a_stored_token_admission_policy_and_earlier_version_still_work() {
    let cluster = Simulated::start(&["a cpus:8;mem:8192 rack:a"]);
    let daemon = FORMAT_2.spawn(FORMAT_2.state_folder(), &cluster.address, &[]);
    daemon.wait_until_ready();
    let token = fs::read_to_string(FORMAT_2.path("shop-team.token")).unwrap();
    let token = token.trim();
    daemon.submit_as(token, "large", "cpus = 3;;user = 'root'").fails(1, "at most 2 cpus");
    daemon.run_as(token, &["job", "rollback", "bad"]).fails(1, "bootstrap");
    assert_eq!(
        daemon.run_as(token, &["job", "rollback", "web"]).ok(),
        "Rolling web back to version 1.\n"
    );
}

#[test]
fn the_recording_replays_with_the_same_decisions() {
    for release in RELEASES {
        let replayed = haggle(&["replay", &release.path("recording"), "--json"]).json();
        assert_kept(&release.json("replay.json"), &replayed, release.folder);
    }
}

#[test]
fn every_command_flag_and_route_is_still_there() {
    let master = Simulated::start(&[]);
    let daemon = Daemon::start(&master.address, &[]);
    let (_, description) = request("GET", &format!("{}/openapi.json", daemon.url), &[], "");
    let description: Value = serde_json::from_str(&description).unwrap();

    // Each line has a command with its subcommands and flags, or a route with its methods.
    let interfaces =
        RELEASES.map(|release| fs::read_to_string(release.path("interface.txt")).unwrap());
    for line in interfaces.iter().flat_map(|interface| interface.lines()) {
        let (name, released) = line.split_once(':').unwrap();
        let current = match name.strip_prefix("haggle") {
            Some(command) => subcommands_and_flags(command),
            None => methods(&description, name),
        };
        for part in released.split_whitespace() {
            assert!(current.iter().any(|known| known == part), "`{name}` has lost `{part}`");
        }
    }
}

/// The first word of each line of a command's help, after any short flag such as `-h,`. These words
/// include all of its subcommands and long flags.
fn subcommands_and_flags(command: &str) -> Vec<String> {
    let arguments: Vec<&str> = command.split_whitespace().chain(["--help"]).collect();
    let help = haggle(&arguments).ok();
    help.lines()
        .filter_map(|line| line.split_whitespace().find(|word| !word.ends_with(',')))
        .map(str::to_owned)
        .collect()
}

/// The methods that the API's `description` has for `route`.
fn methods(description: &Value, route: &str) -> Vec<String> {
    match description["paths"][route].as_object() {
        Some(operations) => operations.keys().cloned().collect(),
        None => Vec::new(),
    }
}
