//! `job apply`, `rollback`, `restart` and `wait`, as users and scripts see them.

use std::fs::File;
use std::io;
use std::net::TcpListener;
use std::process::Stdio;

use flate2::read::MultiGzDecoder;

use crate::support::process::{Daemon, Scratch, Simulated, command, haggle, request};
use crate::support::secured::BOOTSTRAP;
use crate::support::{assert_has, until};

const AGENT: [&str; 1] = ["a cpus:16;mem:65536;disk:999;ports:[1000-1099]"];
const WAIT: &[&str] = &["--wait", "--timeout=2m"];

fn service(command: &str) -> String {
    format!("command = '{command}';;restart = 'always';;update.min_healthy = '300ms'")
}

#[test]
fn apply_says_what_it_did_and_its_status_tells_a_script_whether_the_rollout_worked() {
    let master = Simulated::start(&AGENT);
    let daemon = Daemon::start(&master.address, &[]);
    let created = daemon.apply("web", &service("v1"), WAIT).ok();
    assert_eq!(created, "Created web, with 1 instance.\nVersion 1 of web is rolled out.\n");
    daemon.run(&["job", "rollback", "web"]).fails(1, "has no earlier version");

    // A file that has no `instances` does not undo a scale.
    daemon.run(&["job", "scale", "web", "2"]).ok();
    assert_eq!(daemon.apply("web", &service("v1"), &[]).ok(), "web is unchanged.\n");
    until("both are ready", || daemon.job("web")["tasks"]["ready"] == 2);

    // Applying the bad file again changes nothing, and must not look like success.
    for _ in 0..2 {
        let bad = daemon.apply("web", &service("false"), WAIT);
        assert_eq!(bad.status, 1);
        assert_has(
            &bad.err,
            "the rollout of version 2 of `web` has stopped: instance 0 failed on a",
        );
    }
    assert_has(&daemon.run(&["job", "list"]).ok(), "the rollout of version 2 has stopped");
    assert_has(&daemon.run(&["job", "show", "web"]).ok(), "a rollback returns to 1");
    assert_has(
        &daemon.run(&[&["job", "rollback", "web"], WAIT].concat()).ok(),
        "Version 1 of web is rolled out.",
    );

    assert_eq!(daemon.run(&["job", "restart", "web", "1"]).ok(), "Restarting instance 1 of web.\n");
    until("it runs again", || {
        let job = daemon.job("web");
        let last = job["attempts"].as_array().unwrap().last().unwrap();
        (&last["instance"], &last["attempt"], &last["state"])
            == (&1.into(), &1.into(), &"running".into())
    });
    daemon.run(&["job", "restart", "web", "2"]).fails(1, "has no instance 2");
    let other = request(
        "PUT",
        &format!("{}/v1/jobs/other", daemon.url),
        &[],
        "name = 'web'\ncommand = 'c'",
    );
    assert_eq!(other.0, 400, "{}", other.1);

    let audit = daemon.run(&["audit"]).ok();
    assert_eq!(
        ["job.apply", "job.rollback", "job.restart"].map(|action| audit.matches(action).count()),
        [3, 2, 2]
    );
}

#[test]
fn a_deploy_script_rolls_back_only_a_stopped_rollout_and_waits_for_added_instances() {
    let master = Simulated::start(&AGENT);
    let daemon = Daemon::start(&master.address, &[]);
    let roll_back =
        || daemon.run(&[&["job", "rollback", "web", "--if-stopped"], WAIT].concat()).ok();
    daemon.apply("web", &service("v1"), WAIT).ok();
    daemon.apply("web", &service("v2"), WAIT).ok();
    assert_eq!(roll_back(), "web has no stopped rollout to roll back.\n");
    assert_eq!(daemon.apply("web", &service("false"), WAIT).status, 1);
    assert_has(&roll_back(), "Version 2 of web is rolled out.");

    let scaled = |instances| format!("{};;instances = {instances}", service("v2"));
    daemon.apply("web", &scaled(3), WAIT).ok();
    assert_eq!(daemon.job("web")["tasks"]["ready"], 3);
    let too_many = daemon.apply("web", &scaled(17), &["--wait", "--timeout=1s"]);
    assert_eq!(too_many.status, 124, "{}", too_many.out);
}

#[test]
fn wait_exits_with_0_only_for_a_job_that_has_finished() {
    let master = Simulated::start(&AGENT);
    let daemon = Daemon::start(&master.address, &[]);
    let submit =
        |name, rest| daemon.run(&[&["job", "submit", &daemon.job_file(name, rest)], WAIT].concat());
    assert_has(&submit("good", "command = 'sleep 0.2'").ok(), "good has finished.");
    assert_eq!(submit("bad", "command = 'false'").status, 1);
    daemon.run(&["job", "wait", "bad"]).fails(1, "job `bad` has failed: instance 0 failed on a");
    assert_has(&submit("slow", "command = 'c';;deadline = 1").err, "did not end by its deadline");
    daemon.run(&["job", "wait", "none"]).fails(1, "there is no job `none`");

    daemon.submit("endless", "command = 'c'").ok();
    daemon
        .run(&["job", "wait", "endless", "--timeout=300ms"])
        .fails(124, "still waiting after 300ms");
    daemon.run(&["job", "kill", "endless"]).ok();
    daemon.run(&["job", "wait", "endless"]).fails(1, "was killed");
}

#[test]
fn a_wait_carries_on_through_a_restart_of_the_daemon() {
    let master = Simulated::start(&AGENT);
    let mut daemon = Daemon::start(&master.address, &[]);
    daemon.run(&["pause"]).ok();
    let file = daemon.job_file("job", "command = 'sleep 0.1'");
    let waiter = command(&["job", "submit", &file, "--wait", "--server", &daemon.url])
        .stdout(Stdio::piped())
        .spawn();
    until("it is submitted", || daemon.run(&["job", "show", "job"]).status == 0);

    let address = daemon.url.trim_start_matches("http://").to_owned();
    daemon.flags.retain(|flag| !flag.starts_with("--listen"));
    daemon.flags.push(format!("--listen={address}"));
    daemon.kill();
    until("the port is free", || TcpListener::bind(&address).is_ok());
    daemon.restart();
    daemon.wait_until_ready();
    daemon.run(&["resume"]).ok();
    let output = waiter.unwrap().wait_with_output().unwrap();
    assert!(output.status.success());
    assert_has(&String::from_utf8_lossy(&output.stdout), "job has finished.");
}

#[test]
fn a_change_is_held_to_the_house_rules_and_the_tokens_limits_and_keeps_its_owner() {
    let (master, scratch) = (Simulated::start(&AGENT), Scratch::new());
    let rules = "stages.admission = ['house-rules']\n\
        policies.house-rules.settings.require = [{ rule = 'job.cpus <= 2.0', message = 'too large' }]";
    let config = scratch.write("haggle.toml", rules);
    let daemon = Daemon::secured(&master.address, &["--config", &config]);
    let ci = daemon.token("ci --scope submit --user nobody");
    let apply = |token: &str, keys: &str| {
        daemon.run_as(
            token,
            &["job", "apply", &daemon.job_file("web", &format!("command = 'c';;{keys}"))],
        )
    };
    apply(&ci, "").ok();
    apply(&ci, "cpus = 3").fails(1, "too large");
    apply(&ci, "user = 'root'").fails(1, "needs the user `nobody`");
    apply(&ci, "image = 'i';;containerizer = 'mesos';;health.command = 'id'").fails(1, "as root");

    // The same file from an admin must not lose the user that the owner's token filled in.
    assert_eq!(apply(BOOTSTRAP, "").ok(), "web is unchanged.\n");
    apply(BOOTSTRAP, "cpus = 2").ok();
    let job = daemon.secured_job("web");
    assert_eq!(
        (&job["owner"], &job["user"], &job["version"]),
        (&"ci".into(), &"nobody".into(), &2.into())
    );
}

#[test]
fn a_health_check_and_its_secrets_are_in_no_answer_and_no_recording() {
    let (master, scratch) = (Simulated::start(&AGENT), Scratch::new());
    let mut daemon = Daemon::start(&master.address, &["--record", &scratch.path("recording")]);
    daemon.apply("web", &format!("{};;health.command = 'check hunter2'", service("v1")), WAIT).ok();
    daemon
        .apply(
            "web",
            &format!("{};;ports = [0];;health.http = '/up?key=hunter2'", service("v2")),
            WAIT,
        )
        .ok();
    let job = daemon.job("web");
    assert_eq!(job["health_description"], "GET /up on PORT0, every 5s");
    daemon.stop();
    let recording = File::open(scratch.path("recording")).unwrap();
    let recording = io::read_to_string(MultiGzDecoder::new(recording)).unwrap();
    for text in [job.to_string(), daemon.log(), recording] {
        assert!(text.contains("web") && !text.contains("hunter2"), "{text}");
    }
    haggle(&["replay", &scratch.path("recording")]).ok();
}

#[test]
fn a_mistake_in_the_new_keys_is_refused_at_its_line() {
    let scratch = Scratch::new();
    for (keys, message) in [
        ("health = { http = '/' }", "it has none; add `ports = [0]`"),
        ("health = { http = '/', port = 8080 }\nports = [8080]", "is an index into `ports`"),
        ("health = { http = 'health' }\nports = [0]", "starts with a slash"),
        ("health = { tcp = true, command = 'c' }", "exactly one of"),
        ("health = { command = 'c', interval = 0 }", "`health.interval` must be at least 100ms"),
        ("health = { command = 'c', max_failures = 0 }", "must be at least 1"),
        ("health = { command = 'c', intervall = 1 }", "`interval`"),
        ("update = { parallel = 0 }", "must be at least 1"),
        ("max_retries = 1\nrestart = 'never'", "has no use with"),
        ("deadline = 'soon'", "is not a duration"),
        ("kill_grace = '99999 years'", "at most 365 days"),
    ] {
        let file = scratch.write("job.toml", format!("name = 'j'\ncommand = 'c'\n{keys}"));
        let ran = haggle(&["job", "apply", &file, "--server=127.0.0.1:0"]);
        assert_has(&ran.err, "line 3");
        ran.fails(2, message);
    }
}
