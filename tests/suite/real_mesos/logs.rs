//! What a script gets of a job: its status and its output.

use std::process::Stdio;

use super::{Background, Cluster};
use crate::support::process::{Daemon, Scratch, command};
use crate::support::{assert_has, until};

#[test]
#[ignore = "needs real Mesos"]
fn a_script_gets_a_failed_jobs_status_and_all_of_its_output_and_can_follow_it() {
    let (cluster, scratch) = (Cluster::start(&["cpus:2"], &[]), Scratch::new());
    let daemon = Daemon::start(&cluster.leader, &[]);
    let line = r#"test $HAGGLE_INSTANCE = 0 && exit; printf "\377\0\342\202\254"; seq 50000; echo broken >&2; exit 3"#;
    let file =
        daemon.job_file("report", &format!("command = '{line}';;instances = 2;;max_retries = 1"));
    let ran = daemon.run(&["job", "submit", &file, "--wait"]);
    assert_eq!(ran.status, 1);
    assert_has(
        &ran.err,
        "job `report` has failed: instance 1 failed on agent0 (exit code 3), and has no retry left",
    );

    let output = command(&["job", "logs", "report", "--server", &daemon.url])
        .stderr(Stdio::null())
        .output()
        .unwrap();
    let numbers: Vec<String> = (1..=50_000).map(|number| format!("{number}\n")).collect();
    assert!(output.stdout == [b"\xff\0", "€".as_bytes(), numbers.concat().as_bytes()].concat());
    let logs = |arguments: &[&str]| daemon.run(&[&["job", "logs", "report"], arguments].concat());
    assert_has(&logs(&["1", "--attempt=0", "--stderr"]).ok(), "broken\n");
    assert_eq!(logs(&["--tail-bytes=6"]).ok(), "50000\n");
    assert_eq!(logs(&["0"]).ok(), "");
    logs(&["1", "--attempt=7"]).fails(1, "has no attempt 7");

    daemon.run(&["pause"]).ok();
    let go = scratch.path("go");
    daemon
        .submit(
            "slow",
            &format!("command = 'echo one; until test -e {go}; do sleep 0.1; done; echo two'"),
        )
        .ok();
    daemon.run(&["job", "logs", "slow"]).fails(1, "has had no task yet");
    let mut follower = Background::start(&mut command(&[
        "job",
        "logs",
        "slow",
        "--follow",
        "--server",
        &daemon.url,
    ]));
    daemon.run(&["resume"]).ok();
    until("the first line has come", || follower.out() == "one\n");
    scratch.write("go", "");
    assert_eq!(follower.succeeds(), "one\ntwo\n");
}

#[test]
#[ignore = "needs real Mesos"]
fn an_agent_that_asks_for_a_login_gets_the_one_that_is_meant_for_agents() {
    let scratch = Scratch::new();
    let login =
        scratch.write("login", r#"{"credentials": [{"principal": "reader", "secret": "sesame"}]}"#);
    let cluster = Cluster::start(
        &[&format!("cpus:2||authenticate_http_readonly=true|http_credentials={login}")],
        &[],
    );
    let mut daemon = Daemon::start(&cluster.leader, &[]);
    daemon
        .run(&["job", "submit", &daemon.job_file("hello", "command = 'echo hello'"), "--wait"])
        .ok();
    daemon.run(&["job", "logs", "hello"]).fails(1, "--agent-credential");

    daemon.flags.push(format!("--agent-credential={login}"));
    daemon.restart();
    daemon.wait_until_ready();
    assert_eq!(daemon.run(&["job", "logs", "hello"]).ok(), "hello\n");
}
