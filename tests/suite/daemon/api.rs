//! The daemon through its commands and its API: jobs, who is let in, and keeping the state safe.

use std::io::{Read, Write};
use std::process::Command;

use rustix::process::Signal;

use crate::support::process::{Daemon, Ran, Scratch, Simulated, command, haggle, request, signal};
use crate::support::{CACHE, assert_has, until};

const AGENT: [&str; 1] = ["a cpus:4;mem:4096;ports:31000-31009 rack:a"];

#[test]
fn a_job_is_submitted_scaled_killed_and_deleted() {
    let master = Simulated::start(&AGENT);
    let daemon = Daemon::start(&master.address, &[]);
    let name = "<b>/a b?%";
    daemon.submit(name, "command = 'serve';;ports = [0]").ok();
    daemon.submit(name, "command = 'serve'").fails(1, "there is already a job");
    daemon
        .submit("bad", "command = 'serve';;policy.nonsense = 1")
        .fails(1, "no active policy reads the key `nonsense`");
    daemon.run(&["job", "scale", name, "3"]).ok();
    until("three tasks run", || master.running() == 3);
    let shown = daemon.run(&["job", "show", name]).ok();
    for part in ["a (a)", "[31000]", "/executors/_b__a_b__.0.2.0/browse"] {
        assert_has(&shown, part);
    }

    daemon.run(&["job", "kill", name]).ok();
    daemon.wait_for(name, "killed");
    assert_eq!(master.running(), 0);
    assert_has(&daemon.run(&["job", "list"]).ok(), "killed");
    daemon.run(&["job", "delete", name]).ok();
    daemon.run(&["job", "show", name]).fails(1, "there is no job");
    let (_, metrics) = request("GET", &format!("{}/metrics", daemon.url), &[], "");
    assert_has(&metrics, "haggle_tasks_launched_total 3");
    let decisions = daemon.decisions();
    let logged_tasks = decisions.iter().flat_map(|decision| decision["tasks"].as_array().unwrap());
    assert_eq!(logged_tasks.count(), 3);
}

#[test]
fn requests_from_other_sites_are_refused() {
    let master = Simulated::start(&[]);
    let daemon = Daemon::start(&master.address, &[]);
    let pause = |headers: &[_]| {
        let (status, _) = request("POST", &format!("{}/v1/pause", daemon.url), headers, "");
        status
    };
    for header in [
        ("origin", "http://example.test"),
        ("origin", "null"),
        ("origin", "http://127.0.0.1:1"),
        ("sec-fetch-site", "cross-site"),
    ] {
        assert_eq!(pause(&[header]), 403, "{header:?}");
    }
    // With DNS rebinding, a page's request reaches loopback with the page's own name as its host.
    let mut stream =
        std::net::TcpStream::connect(daemon.url.trim_start_matches("http://")).unwrap();
    stream
        .write_all(b"GET /v1/jobs HTTP/1.1\r\nHost: example.test\r\nConnection: close\r\n\r\n")
        .unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    assert_has(&answer, "HTTP/1.1 403");
    assert_eq!(daemon.run(&["status", "--json"]).json()["paused"], false);
    assert_eq!(pause(&[("origin", &daemon.url)]), 200);
}

#[test]
fn other_addresses_need_a_token_or_a_list_of_networks() {
    let master = Simulated::start(&[]);
    let scratch = Scratch::new();
    let serve = |flag| {
        haggle(&["serve", "--master", &master.address, "--state-dir", &scratch.path("state"), flag])
    };
    serve("--listen=0.0.0.0:0").fails(2, "needs a token");
    serve("--spark-rest=0.0.0.0:0").fails(2, "--spark-rest-allow");

    let token = scratch.write("token", "sesame\n");
    let daemon = Daemon::start(&master.address, &["--token-file", &token]);
    daemon.run(&["job", "list"]).fails(1, "the token is missing or wrong");
    Ran::of(command(&["pause", "--server", &daemon.url]).env("HAGGLE_TOKEN", "sesam"))
        .fails(1, "missing or wrong");
    let (status, _) = request("GET", &format!("{}/metrics", daemon.url), &[], "");
    assert_eq!(status, 401);
    daemon.run(&["job", "list", "--token-file", &token]).ok();
}

#[test]
fn sigterm_leaves_tasks_running_and_a_folder_has_one_daemon() {
    let master = Simulated::start(&AGENT);
    let mut daemon = Daemon::start(&master.address, &[]);
    daemon.submit("job", "command = 'serve'").ok();
    until("it runs", || master.running() == 1);
    Ran::of(command(&[]).args(&daemon.flags)).fails(1, "another haggle is using the state folder");
    signal(daemon.child.id(), Signal::TERM);
    assert!(daemon.child.wait().unwrap().success());
    assert_eq!(master.running(), 1);

    std::fs::write(daemon.scratch.path("state/state.redb"), "").unwrap();
    Ran::of(command(&[]).args(&daemon.flags)).fails(1, "state.redb is damaged");
}

#[test]
fn a_backup_restores_into_an_empty_folder_only() {
    let master = Simulated::start(&[]);
    let mut daemon = Daemon::start(&master.address, &[]);
    daemon.submit("job", "command = 'serve'").ok();
    daemon.run(&["policy", "set", "decline", &crate::support::rogue()]).ok();
    let live = daemon.scratch.path("live");
    let offline = daemon.scratch.path("offline");
    let state = daemon.scratch.path("state");
    assert_has(&daemon.run(&["state", "backup", &live]).ok(), "1 job");
    daemon.run(&["state", "backup", &format!("{state}/state.redb")]).fails(2, "File exists");
    daemon.kill();
    haggle(&["state", "backup", &offline, "--state-dir", &state]).ok();
    assert_eq!(daemon.scratch.read("live"), daemon.scratch.read("offline"));
    haggle(&["state", "restore", &live, "--state-dir", &state])
        .fails(1, "there is state there already");

    let scratch = Scratch::new();
    haggle(&["state", "restore", &live, "--state-dir", &scratch.path("state")]).ok();
    let restored = Daemon::spawn(scratch, &master.address, &[]);
    restored.wait_until_ready();
    assert_eq!(restored.job("job")["state"], "queued");
    assert_eq!(restored.policy("decline")["name"], "rogue");
}

#[test]
fn a_full_disk_stops_the_daemon_and_loses_nothing_that_was_acknowledged() {
    let master = Simulated::start(&[]);
    let mut daemon = Daemon::start(&master.address, &[]);
    daemon.kill();
    // A write past the shell's limit on a file's size fails, as it does on a full disk.
    let mut limited = Command::new("sh");
    limited.args([
        "-c",
        "trap '' XFSZ; ulimit -f 8192; exec \"$@\"",
        "sh",
        env!("CARGO_BIN_EXE_haggle"),
    ]);
    daemon.relaunch(limited.env("HAGGLE_CACHE_DIR", CACHE));

    let large = format!("command = '{}'", "x".repeat(100_000));
    let (accepted, refusal) = (0..200)
        .map(|n| (n, daemon.submit(&format!("j{n}"), &large)))
        .find(|(_, submission)| submission.status != 0)
        .unwrap();
    refusal.fails(1, "the state could not be stored");
    assert_eq!(daemon.child.wait().unwrap().code(), Some(1));
    assert_has(&daemon.log(), "File too large");
    daemon.restart();
    daemon.wait_until_ready();
    assert!(accepted > 0);
    let jobs = daemon.run(&["job", "list", "--json"]).json();
    assert_eq!(jobs.as_array().unwrap().len(), accepted);
}
