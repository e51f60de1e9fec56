//! Only a delete destroys a volume, and it says so first.

use std::process::Command;

use serde_json::{Value, json};

use super::Cluster;
use crate::daemon::drivers::submission;
use crate::daemon::spark_rest::{create, rest, wait_for};
use crate::support::process::{Daemon, Ran, Scratch, request};
use crate::support::{assert_has, until};

const ROLE: [&str; 2] = ["--role=web", "--principal=ops"];

impl Cluster {
    fn volume_count(&self) -> usize {
        self.agents()[0]["reserved_resources_full"].to_string().matches("persistence").count()
    }
}

#[test]
#[ignore = "needs real Mesos"]
fn killing_a_driver_that_waits_to_retry_keeps_its_volume() {
    let cluster = Cluster::start(&["cpus:2"], &[]);
    let spark = ["--spark-rest=127.0.0.1:0", "--conf=spark.home=/none"];
    let daemon = Daemon::start(&cluster.leader, &[ROLE, spark].concat());
    let properties = json!({"spark.driver.supervise": "true", "spark.haggle.policy.reserve": "true",
        "spark.haggle.policy.volume": r#"{"size": 64, "path": "data"}"#});
    let id = create(&daemon, &submission("app", properties));
    until("it has been tried", || daemon.job(&id)["attempts"][0].is_object());
    daemon.run(&["pause"]).ok();
    wait_for(&daemon, &id, "RETRYING");
    assert_eq!(rest(&daemon, "POST", &format!("kill/{id}"), &Value::Null)["success"], true);
    daemon.run(&["resume"]).ok();

    // Offers have come and gone by the time that another job has run.
    daemon.submit("other", "command = 'sleep 2'").ok();
    daemon.wait_for("other", "finished");
    assert_eq!(cluster.volume_count(), 1);
    daemon.run(&["job", "delete", &id]).ok();
    until("a delete destroys it", || cluster.volume_count() == 0);
}

/// Runs `haggle job delete db` on a terminal, on which `answer` is typed. `redirection` is a shell's.
fn delete_on_a_terminal(daemon: &Daemon, redirection: &str, answer: &str) -> String {
    let script = "import os, pty, sys\npid, terminal = pty.fork()\n\
        if not pid: os.execv(sys.argv[2], sys.argv[2:])\n\
        os.write(terminal, sys.argv[1].encode() + b'\\n')\nos.waitpid(pid, 0)\nprint(os.read(terminal, 9999).decode())";
    let line = format!(r#""$0" job delete db --server "$1" {redirection}"#);
    let delete = ["/bin/sh", "-c", &line, env!("CARGO_BIN_EXE_haggle"), &daemon.url];
    Ran::of(Command::new("python3").args(["-c", script, answer]).args(delete)).ok()
}

#[test]
#[ignore = "needs real Mesos"]
fn a_delete_warns_asks_says_what_it_destroys_and_can_keep_the_data() {
    let (cluster, scratch) = (Cluster::start(&["cpus:2"], &[]), Scratch::new());
    let daemon = Daemon::start(&cluster.leader, &ROLE);
    let db = |word: &str| {
        let command =
            format!("echo {word} >> data/log; cp data/log {}; sleep 600", scratch.path("out"));
        format!(
            "command = '{command}';;policy = {{ reserve = true, volume = {{ size = 64, path = 'data' }} }}"
        )
    };
    daemon.submit("db", &db("one")).ok();
    until("it has written", || scratch.read("out") == "one\n");
    daemon
        .submit("db", &db("two"))
        .fails(1, "deleting it destroys its volumes; delete it with --keep-volumes");

    for redirection in ["", "| cat", ">/dev/null", "2>/dev/null"] {
        let said = delete_on_a_terminal(&daemon, redirection, "");
        assert_has(&said, "Deleting db destroys 1 volume");
    }
    assert_eq!(
        request("DELETE", &format!("{}/v1/jobs/db?keep-volumes=true", daemon.url), &[], "").0,
        400
    );
    assert_eq!(daemon.job("db")["state"], "running");

    // A job of that name which has no use for the volume does not take it along.
    assert_has(&daemon.run(&["job", "delete", "db", "--keep-volumes"]).ok(), "Keeping 1 volume");
    daemon.submit("db", "command = 'true'").ok();
    daemon.wait_for("db", "finished");
    assert_has(&daemon.run(&["job", "delete", "db"]).ok(), "Deleted db.\nKeeping 1 volume");

    let on_another_rack = db("two").replace("reserve", "constraints = 'rack:none', reserve");
    daemon.submit("db", &on_another_rack).ok();
    until("the list gives the constraint", || {
        daemon.run(&["job", "list"]).ok().contains("needs `rack:none`")
    });
    daemon.run(&["job", "delete", "db"]).ok();

    let said = daemon.submit("db", &db("two").replace("64", "128")).ok();
    assert_has(&said, "It inherits 1 volume, whatever size and path the job asks for:");
    assert_has(&said, "instance 0: 64 MiB on agent0 at `data`");
    until("it has found its data", || scratch.read("out") == "one\ntwo\n");

    let said = daemon.run(&["job", "delete", "db"]).ok();
    assert_has(&said, "Destroying 1 volume, with all the data:\n  instance 0: 64 MiB on agent0");
    until("it is destroyed", || cluster.volume_count() == 0);
    daemon.submit("db", &db("three")).ok();
    until("it has started afresh", || scratch.read("out") == "three\n");
    assert_has(&delete_on_a_terminal(&daemon, "", "y"), "Deleted db.");
}
