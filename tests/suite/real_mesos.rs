//! Against a real Mesos cluster. `tests/real-mesos` installs one and runs these.

mod admission;
mod authoring;
mod availability;
mod bounds;
mod cluster;
mod config;
mod dashboard;
mod decisions;
mod deploys;
mod differential;
mod dispatcher;
mod drains;
mod flood;
mod forecast;
mod gateway;
mod handover;
mod inputs;
mod insight;
mod likeness;
mod logs;
mod publishing;
mod reservations;
mod scheduler;
mod scheduling;
mod schema;
mod security;
mod sharing;
mod strings;
mod volumes;
mod zookeeper;

use std::fs::File;
use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Command, Stdio};

use rustix::process::Signal;
use serde_json::Value;

use crate::support::process::{Ran, Scratch, request, signal};
use crate::support::{eventually, tests_folder};

fn rig() -> Command {
    Command::new(tests_folder().join("rigs/real-mesos/real-mesos"))
}

/// Where the rigs are installed.
fn rig_home() -> String {
    let default = || format!("{}/.cache/real-mesos", std::env::var("HOME").unwrap());
    std::env::var("REAL_MESOS_HOME").unwrap_or_else(|_| default())
}

/// Runs a shell line in Spark's environment, and gives all that it printed.
fn spark(line: &str) -> String {
    let environment = Ran::of(rig().arg("spark-env")).ok();
    Ran::of(Command::new("bash").args(["-c", &format!("{environment}\n{line} 2>&1")])).ok()
}

/// A master and its agents, which stop with all their tasks when this is dropped.
struct Cluster {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    leader: String,
    /// With several masters: `zk://HOST:PORT/mesos`.
    zk: String,
    scratch: Scratch,
}

impl Cluster {
    fn start(agents: &[&str], flags: &[&str]) -> Self {
        let scratch = Scratch::new();
        let mut rig = rig();
        rig.args([
            "run",
            "--port=0",
            "--allocation_interval=100ms",
            "--work-dir",
            &scratch.path("mesos"),
        ]);
        rig.args(flags).args(agents.iter().flat_map(|agent| ["--agent", agent]));
        let mut child = rig.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut cluster = Self { child, lines, leader: String::new(), zk: String::new(), scratch };
        cluster.wait_until_ready();
        cluster
    }

    /// Kills the leading master, and waits until there is a leader with all the agents again.
    fn fail_over(&mut self) {
        signal(self.child.id(), Signal::HUP);
        self.wait_until_ready();
    }

    fn wait_until_ready(&mut self) {
        let Some(Ok(line)) = self.lines.next() else {
            panic!("the cluster did not start; run `tests/real-mesos`")
        };
        let field = |name| {
            line.split(' ').find_map(|word| word.strip_prefix(name)).unwrap_or_default().to_owned()
        };
        (self.leader, self.zk) = (field("leader="), field("zk="));
    }

    fn get(&self, path: &str) -> Value {
        serde_json::from_str(&request("GET", &format!("{}{path}", self.leader), &[], "").1).unwrap()
    }

    fn metric(&self, name: &str) -> f64 {
        self.get("/metrics/snapshot")[format!("master/{name}")].as_f64().unwrap()
    }

    /// The running tasks of this name, as the master has them.
    fn running(&self, name: &str) -> Vec<Value> {
        let state = self.get("/master/state");
        let tasks = state["frameworks"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|it| it["tasks"].as_array().unwrap());
        tasks
            .filter(|task| task["name"] == name && task["state"] == "TASK_RUNNING")
            .cloned()
            .collect()
    }

    /// Each agent as the master has it, in the order of their hostnames.
    fn agents(&self) -> Vec<Value> {
        let mut agents = self.get("/master/slaves")["slaves"].as_array().unwrap().clone();
        agents.sort_by_key(|agent| agent["hostname"].to_string());
        agents
    }

    /// Reserves `resources` on the first agent, as an operator would.
    fn reserve(&self, resources: &Value) {
        let call = serde_json::json!({"type": "RESERVE_RESOURCES",
            "reserve_resources": {"agent_id": {"value": self.agents()[0]["id"]}, "resources": resources}});
        let answer = request(
            "POST",
            &format!("{}/api/v1", self.leader),
            &[("content-type", "application/json")],
            &call.to_string(),
        );
        assert_eq!(answer.0, 202, "{}", answer.1);
    }

    fn kill_agent(&self, hostname: &str) {
        self.signal(hostname, Signal::KILL);
    }

    /// Signals one of its processes, such as `agent0` or `master0`.
    fn signal(&self, name: &str, which: Signal) {
        signal(self.scratch.read(&format!("mesos/{name}.pid")).trim().parse().unwrap(), which);
    }

    fn master_log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.scratch.path("mesos/master0.log")).unwrap())
            .into_owned()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        signal(self.child.id(), Signal::TERM);
        _ = self.child.wait();
    }
}

/// The resources in one of the master's `_full` lists, sorted.
fn spell(resources: &Value) -> String {
    let resources: Vec<haggle_mesos::proto::Resource> =
        serde_json::from_value(resources.clone()).unwrap_or_default();
    let mut words: Vec<String> = resources.iter().map(ToString::to_string).collect();
    words.sort();
    words.join(" ")
}

/// A program that prints to a file, and is killed when this is dropped.
struct Background(Child, Scratch);

impl Background {
    fn start(command: &mut Command) -> Self {
        let scratch = Scratch::new();
        let out = File::create(scratch.path("out")).unwrap();
        let command = command.stdin(Stdio::null()).stderr(out.try_clone().unwrap()).stdout(out);
        Self(command.spawn().unwrap(), scratch)
    }

    fn out(&self) -> String {
        self.1.read("out")
    }

    fn succeeds(&mut self) -> String {
        assert!(eventually("it ends", || self.0.try_wait().unwrap()).success(), "{}", self.out());
        self.out()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if self.0.try_wait().unwrap().is_none() {
            signal(self.0.id(), Signal::TERM);
            _ = self.0.wait();
        }
    }
}
