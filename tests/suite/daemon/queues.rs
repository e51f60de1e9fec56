//! Queues in a running daemon: the config file, tokens, what users see, and the two stages' policies.

use serde_json::{Value, json};

use super::drivers::submission;
use super::spark_rest::{create, rest};
use crate::support::process::{Daemon, Scratch, Simulated, haggle};
use crate::support::{assert_has, eventually, metric, rogue, until};

const AGENT: [&str; 1] = ["one cpus:8;mem:16384"];
const TEAMS: &str = "
    stages = { queue = 'fair-share', preemption = 'reclaim' }
    policies.reclaim.settings.after = '0s'
    queues.ml = { weight = 2, guarantee.cpus = 3, limit.cpus = 3 }
    queues.etl = {}";
const SERVE: &str = "command = 'serve';;cpus = 1";

impl Daemon {
    /// The queue with this name as `queue list` has it, or null.
    pub(crate) fn queue(&self, name: &str) -> Value {
        let queues = self.run(&["queue", "list", "--json"]).json();
        queues
            .as_array()
            .unwrap()
            .iter()
            .find(|queue| queue["name"] == name)
            .cloned()
            .unwrap_or_default()
    }
}

fn start(master: &Simulated, config: &str, flags: &[&str]) -> Daemon {
    let scratch = Scratch::new();
    let config = scratch.write("haggle.toml", config);
    let daemon = Daemon::spawn(scratch, &master.address, &[&["--config", &config], flags].concat());
    daemon.wait_until_ready();
    daemon
}

/// Fills the agent with preemptible tasks of the queue `etl`.
fn flood(master: &Simulated, daemon: &Daemon) {
    daemon
        .submit("flood", &format!("{SERVE};;queue = 'etl';;instances = 8;;preemptible = true"))
        .ok();
    until("the agent is full", || master.running() == 8);
}

#[test]
fn use_shares_waits_and_preemptions_are_shown_and_the_rounds_replay() {
    let (master, scratch) = (Simulated::start(&AGENT), Scratch::new());
    let mut daemon = start(&master, TEAMS, &["--record", &scratch.path("rounds")]);
    flood(&master, &daemon);
    daemon.submit("train", &format!("{SERVE};;queue = 'ml';;instances = 4")).ok();
    let metrics = eventually("ml has its guarantee", || {
        let started = "haggle_queue_wait_seconds_count{queue=\"ml\"} 3";
        let waiting = "haggle_queue_tasks{queue=\"ml\",state=\"waiting\"} 1";
        Some(daemon.metrics()).filter(|text| text.contains(started) && text.contains(waiting))
    });
    assert_eq!(metric(&metrics, "haggle_queue_used{queue=\"etl\",resource=\"cpus\"}"), 5.0);
    assert_eq!(metric(&metrics, "haggle_queue_share_ratio{queue=\"ml\"}"), 0.375);
    assert_eq!(metric(&metrics, "haggle_preemptions_total{queue=\"etl\"}"), 3.0);

    let etl = daemon.queue("etl");
    assert_eq!(
        (&etl["used"]["cpus"], &etl["share"], &etl["waiting"]),
        (&json!(5), &json!(0.625), &json!(3))
    );
    assert_has(&daemon.run(&["queue", "list"]).ok(), "62%");
    assert_has(&daemon.run(&["job", "show", "flood"]).ok(), "preempted for the job `train`");
    let why = daemon.run(&["job", "why", "train"]).ok();
    assert_has(&why, "Its queue `ml` holds 3 of its limit of 3 cpus");
    assert_has(why.split_once("limit of 3 cpus, and").unwrap().1, "train");

    daemon.submit("report", &format!("{SERVE};;instances = 2")).ok();
    let why = daemon.run(&["job", "why", "flood", "--json"]).json();
    assert_eq!(
        (&why["sharing"]["cause"], &why["sharing"]["holders"][0]["name"]),
        (&json!("share"), &json!("flood"))
    );

    daemon.stop();
    let replay =
        |flags: &[&str]| haggle(&[&["replay", &scratch.path("rounds"), "--json"], flags].concat());
    assert_eq!(replay(&[]).json()["changed"], 0);
    let patient = replay(&["--config", &scratch.write("patient.toml", TEAMS.replace("0s", "1h"))]);
    assert_eq!(patient.status, 1, "{}", patient.err);
    assert_has(&patient.out, "for train");
}

#[test]
fn an_unknown_queue_is_refused_and_one_with_work_outlasts_an_edit_and_a_restart() {
    let master = Simulated::start(&AGENT);
    let mut daemon = start(&master, TEAMS, &[]);
    daemon.submit("lost", &format!("{SERVE};;queue = 'etm'")).fails(1, "there is no queue `etm`");
    daemon.submit("train", &format!("{SERVE};;queue = 'ml';;instances = 5")).ok();
    until("it is at its limit", || master.running() == 3);

    daemon.scratch.write("haggle.toml", "queues.web = {}");
    daemon.hang_up();
    until("the edit is in force", || daemon.queue("etl").is_null());
    until("the operator is told", || daemon.config_errors().contains("`ml`"));
    daemon.restart();
    daemon.wait_until_ready();
    assert_eq!((&daemon.queue("ml")["limit"], master.running()), (&json!({"cpus": 3}), 3));

    daemon.run(&["job", "kill", "train"]).ok();
    until("the queue has gone", || daemon.queue("ml").is_null());
    until("nothing is out of force", || daemon.config_errors().is_empty());
}

#[test]
fn status_names_terms_that_have_no_effect_or_cannot_be_met() {
    let master = Simulated::start(&AGENT);
    let daemon = start(&master, "queues.ml = { guarantee.cpus = 9, limit.cpsu = 1 }", &[]);
    let status = || daemon.run(&["status"]).out;
    until("the totals are known", || status().contains("a limit on `cpsu`, which no agent has"));
    assert_has(&status(), "guaranteed 9 cpus in all, and the agents have 8");
    assert_has(&status(), "guarantees have no effect");
}

#[test]
fn a_token_is_held_to_its_queues_and_gives_a_job_or_a_driver_its_first() {
    let (master, scratch) = (Simulated::start(&AGENT), Scratch::new());
    let config = scratch.write("haggle.toml", TEAMS);
    let flags = ["--config", &config, "--spark-rest=127.0.0.1:0", "--conf=spark.home=/opt/spark"];
    let daemon = Daemon::spawn_secured(scratch, &master.address, &flags);
    daemon.wait_until_ready();
    let token = daemon.token("alice --scope submit --queue ml");

    daemon.submit_as(&token, "train", "").ok();
    assert_eq!(daemon.secured_job("train")["queue"], "ml");
    daemon.submit_as(&token, "stray", "queue = 'etl'").fails(1, "the queue `ml`");
    daemon.submit_as(&token, "stray", "queue = 'default'").fails(1, "the queue `ml`");

    let driver = create(&daemon, &submission("app", json!({"spark.haggle.token": token})));
    assert_eq!(daemon.secured_job(&driver)["queue"], "ml");
    let stray =
        submission("app", json!({"spark.haggle.token": token, "spark.haggle.queue": "etl"}));
    assert_has(
        rest(&daemon, "POST", "create", &stray)["message"].as_str().unwrap(),
        "the queue `ml`",
    );
}

#[test]
fn a_preemption_policy_kills_nothing_as_a_shadow_and_does_once_promoted() {
    let master = Simulated::start(&AGENT);
    let daemon = start(&master, "queues = { ml.guarantee.cpus = 2, etl = {} }", &[]);
    flood(&master, &daemon);
    daemon
        .run(&["policy", "shadow", "preemption", "reclaim", "--settings", r#"{"after": "0s"}"#])
        .ok();
    daemon.submit("train", &format!("{SERVE};;queue = 'ml';;instances = 2")).ok();
    until("the shadow differs", || {
        daemon.run(&["policy", "list", "--json"]).ok().contains("for train")
    });
    assert_eq!(daemon.queue("etl")["running"], 8);

    daemon.run(&["policy", "promote", "preemption"]).ok();
    until("ml has its guarantee", || daemon.queue("ml")["running"] == 2);
    daemon.run(&["policy", "rollback", "preemption"]).ok();
    assert!(daemon.policy("preemption").is_null());
}

#[test]
fn a_policy_that_names_a_protected_task_is_reported_and_quarantined() {
    let master = Simulated::start(&AGENT);
    let policy =
        format!("policies.rogue = {{ component = '{}', settings.act = 'protected' }}", rogue());
    let daemon = start(&master, &format!("stages.preemption = 'rogue'\n{policy}"), &[]);
    daemon.submit("database", &format!("{SERVE};;instances = 7")).ok();
    daemon.submit("batch", &format!("{SERVE};;preemptible = true")).ok();
    until("the agent is full", || master.running() == 8);
    daemon.submit("waiting", SERVE).ok();
    until("it is quarantined", || daemon.policy("preemption")["quarantined"] == true);
    assert_has(&daemon.log(), "not preemptible");
    assert_eq!(daemon.queue("default")["running"], 8);
    assert_eq!(master.master.lock().unwrap().tasks().count(), 8);
}
