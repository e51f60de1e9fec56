//! Unmodified frameworks through the gateway.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::process::Command;

use haggle_client::Credentials;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Background, Cluster, rig, rig_home, spark, spell};
use crate::daemon::spark_rest::wait_for;
use crate::support::framework::{Framework, cpus, task};
use crate::support::process::{Daemon, Ran, Scratch, request, signal};
use crate::support::{assert_has, eventually, fixture, until};

const RACKS: [&str; 2] = ["cpus:4;mem:8192|rack:a", "cpus:4;mem:8192|rack:b"];
const ON_B: &str = "[[framework]]\npolicy.constraints = 'rack:b'";

/// A daemon with this config file, and its gateway's address, which a restart keeps.
pub(super) fn gateway(master: &str, config: &str, flags: &[&str]) -> (Daemon, String) {
    let scratch = Scratch::new();
    let config = scratch.write("haggle.toml", config);
    let mut daemon = Daemon::spawn(
        scratch,
        master,
        &[&["--config", &config], flags, &["--gateway=127.0.0.1:0"]].concat(),
    );
    let address = daemon.gateway();
    *daemon.flags.last_mut().unwrap() = format!("--gateway={address}");
    (daemon, address)
}

impl Background {
    pub(super) fn v0(master: &str, flags: &[&str]) -> Self {
        Self::start(rig().args(["v0-framework", "--master", master]).args(flags))
    }

    /// A Spark application that counts on one executor, waits for the file `go`, and counts again.
    fn patient_spark(master: &str, go: &str) -> Self {
        let script = format!(
            "import os, time, pyspark\nsc = pyspark.SparkContext()\nprint('first %d' % sc.range(9).count(), flush=True)\n\
             while not os.path.exists('{go}'): time.sleep(0.1)\nprint('second %d' % sc.range(7).count(), flush=True)\nsc.stop()"
        );
        std::fs::write(format!("{go}.py"), script).unwrap();
        let environment = Ran::of(rig().arg("spark-env")).ok();
        let line = format!(
            "{environment}\nexec spark-submit --master mesos://{master} --conf spark.cores.max=1 {go}.py"
        );
        let spark = Self::start(Command::new("bash").args(["-c", &line]));
        until("it has an executor", || spark.out().contains("first 9"));
        spark
    }

    /// The hosts of the offers that `v0-framework` has seen.
    fn offered(&self) -> Vec<String> {
        let events = Vec::from_iter(self.out().lines().flat_map(serde_json::from_str::<Value>));
        events.iter().filter_map(|it| Some(it["offer"]["hostname"].as_str()?.to_owned())).collect()
    }
}

impl Cluster {
    /// The frameworks other than haggle itself, in one of the master's lists.
    pub(super) fn guests(&self, list: &str) -> Vec<Value> {
        let mut all = self.get("/master/state")[list].as_array().unwrap().clone();
        all.retain(|framework| framework["name"] != "haggle");
        all
    }

    /// The hosts of their tasks.
    fn hosts(&self, list: &str, tasks: &str) -> BTreeSet<String> {
        let (agents, guests) = (self.agents(), self.guests(list));
        let host = |task: &Value| {
            agents.iter().find(|it| it["id"] == task["slave_id"]).unwrap()["hostname"]
                .as_str()
                .unwrap()
                .to_owned()
        };
        guests.iter().flat_map(|it| it[tasks].as_array().unwrap()).map(host).collect()
    }
}

fn only(host: &str) -> BTreeSet<String> {
    [host.to_owned()].into()
}

#[test]
#[ignore = "needs real Mesos"]
fn spark_computes_pi_only_where_a_policy_allows_in_client_and_cluster_mode() {
    let cluster = Cluster::start(&RACKS, &[]);
    let home = format!("--conf=spark.home={}", spark("printf %s \"$SPARK_HOME\""));
    let (daemon, address) = gateway(&cluster.leader, ON_B, &["--spark-rest=127.0.0.1:0", &home]);
    let pi = "--conf spark.cores.max=2 \"$SPARK_HOME/examples/src/main/python/pi.py\" 2";
    assert_has(
        &spark(&format!("spark-submit --master mesos://{address} {pi}")),
        "Pi is roughly 3.1",
    );

    let rest = daemon.spark_rest().replace("http", "mesos");
    let out = spark(&format!(
        "spark-submit --master {rest} --conf spark.master.rest.enabled=true --deploy-mode cluster {pi}"
    ));
    let id = out.split('"').find(|word| word.starts_with("driver-")).unwrap();
    assert_has(wait_for(&daemon, id, "FINISHED")["message"].as_str().unwrap(), "TASK_FINISHED");
    let found = Ran::of(Command::new("grep").args([
        "-rh",
        "--include=stdout",
        "Pi is",
        &cluster.scratch.path("mesos"),
    ]));
    assert_has(&found.ok(), "Pi is roughly 3.1");
    until("both are torn down", || cluster.guests("completed_frameworks").len() == 2);
    assert_eq!(cluster.hosts("completed_frameworks", "completed_tasks"), only("agent1"));
    assert_eq!(daemon.log().matches("has subscribed through the gateway").count(), 2);
}

#[test]
#[ignore = "needs real Mesos"]
fn a_spark_job_outlives_haggle_and_the_master_but_not_its_driver() {
    let mut cluster = Cluster::start(&RACKS, &[]);
    let (mut daemon, address) = gateway(&cluster.leader, ON_B, &[]);
    let mut job = Background::patient_spark(&address, &daemon.scratch.path("go"));
    let destroy_volume = Background::patient_spark(&address, &daemon.scratch.path("never"));
    let executors = |cluster: &Cluster| {
        let guests = cluster.guests("frameworks").into_iter().filter(|it| it["connected"] == true);
        let tasks = guests.flat_map(|it| it["tasks"].as_array().unwrap().clone());
        BTreeSet::from_iter(tasks.map(|it| format!("{} {}", it["framework_id"], it["id"])))
    };
    let before = executors(&cluster);
    daemon.kill();
    until("the master has noticed", || executors(&cluster).is_empty());
    daemon.restart();
    until("haggle is back for both", || executors(&cluster) == before);
    cluster.fail_over();
    until("it has found the new master", || executors(&cluster) == before);

    signal(destroy_volume.0.id(), Signal::KILL);
    until("the killed driver's executor is gone", || cluster.guests("frameworks").len() == 1);
    assert_eq!((before.len(), executors(&cluster).len()), (2, 1));
    daemon.scratch.write("go", "");
    assert_has(&job.succeeds(), "second 7");
    until("both are forgotten", || {
        daemon.run(&["framework", "list", "--json"]).json() == json!([])
    });
}

#[test]
#[ignore = "needs real Mesos"]
fn every_client_finishes_its_tasks_and_sees_only_allowed_offers() {
    let cluster = Cluster::start(&RACKS, &[]);
    let (_daemon, address) = gateway(&cluster.leader, ON_B, &[]);
    for flags in [&["--tasks=3"][..], &["--tasks=3", "--explicit-acks"]] {
        let mut framework = Background::v0(&address, flags);
        assert_has(&framework.succeeds(), r#""version":"1.11.0""#);
        assert_eq!(BTreeSet::from_iter(framework.offered()), only("agent1"));
    }
    let home = rig_home();
    for script in ["with_pymesos.py", "with_mesoshttp.py"] {
        let mut python = Command::new("/usr/bin/python3");
        python
            .args(["-B", &fixture(&format!("frameworks/{script}")), &address])
            .env("PYTHONPATH", format!("{home}/frameworks"));
        let out = Background::start(&mut python).succeeds();
        assert_eq!(
            BTreeSet::from_iter(
                out.lines().filter(|it| it.starts_with("agent")).map(str::to_owned)
            ),
            only("agent1"),
            "{out}"
        );
    }
    until("all four are torn down", || cluster.guests("completed_frameworks").len() == 4);
}

#[test]
#[ignore = "needs real Mesos"]
fn credentials_are_checked_and_never_lent() {
    let (cluster, scratch) = (Cluster::start(&RACKS, &["--auth=p:s"]), Scratch::new());
    let flags = ["--principal=p", "--secret-file", &scratch.write("secret", "s")];
    let (_daemon, address) = gateway(
        &cluster.leader,
        "[[framework]]\nprincipal = 'p'\npolicy.constraints = 'rack:b'",
        &flags,
    );
    let mut framework = Background::v0(&address, &["--auth=p:s"]);
    framework.succeeds();
    assert_eq!(BTreeSet::from_iter(framework.offered()), only("agent1"));
    for (flag, words) in
        [("--auth=p:guess", "refused authentication"), (r#"--info={"principal": "p"}"#, "401")]
    {
        let ran = Ran::of(rig().args(["v0-framework", "--master", &address, flag]));
        assert_has(&ran.err, words);
    }

    let login =
        |secret: &str| Credentials { principal: "p".into(), secret: secret.into() }.authorization();
    for authorization in [None, Some(login("guess"))] {
        let refused = Framework::try_subscribe(
            &address,
            json!({"name": "f", "principal": "p"}),
            authorization.as_deref(),
        );
        assert_has(&refused.err().unwrap().to_string(), "401");
    }
    let mut framework =
        Framework::try_subscribe(&address, json!({"name": "f"}), Some(&login("s"))).unwrap();
    assert_eq!(framework.offers()[0]["hostname"], "agent1");
    let teardown = json!({"type": "TEARDOWN", "framework_id": framework.id}).to_string();
    let post = |headers: &[_]| {
        request(
            "POST",
            &format!("{address}/api/v1/scheduler"),
            &[headers, &[("content-type", "application/json")]].concat(),
            &teardown,
        )
        .0
    };
    assert_eq!((post(&[]), post(&[("authorization", &login("s"))])), (401, 400));
}

#[test]
#[ignore = "needs real Mesos"]
fn a_swap_moves_new_tasks_and_leaves_suppression_alone() {
    let cluster = Cluster::start(&RACKS, &[]);
    let (daemon, address) = gateway(&cluster.leader, "[[framework]]", &[]);
    let swap = |rack: &str| {
        let settings = json!({"constraints": format!("rack:{rack}")}).to_string();
        daemon
            .run(&["policy", "set", "constraint", "spark-constraints", "--settings", &settings])
            .ok()
    };
    swap("a");
    let mut framework = Framework::subscribe(&address, json!({"name": "f"}));
    let offer = framework.offers().remove(0);
    framework.launch(&offer, &[task(&offer, "first", 1.0)]);
    let held = framework.offers().remove(0);
    swap("b");
    assert_eq!(framework.next("RESCIND")["offer_id"], held["id"]);
    let offer = framework.offers().remove(0);
    assert_eq!([&held["hostname"], &offer["hostname"]], ["agent0", "agent1"]);
    assert_eq!(framework.call("SUPPRESS", json!({})), 202);
    framework.launch(&offer, &[task(&offer, "second", 1.0)]);
    until("both run", || cluster.hosts("frameworks", "tasks").len() == 2);

    swap("a");
    std::thread::sleep(std::time::Duration::from_secs(2));
    assert_eq!(cluster.guests("frameworks")[0]["offers"], json!([]));
    assert_eq!(framework.call("REVIVE", json!({})), 202);
    assert_eq!(framework.offers()[0]["hostname"], "agent0");

    // The master's own refusal comes back, and a new name brings no escape from the timeout.
    assert_eq!(framework.call("MESSAGE", Value::Null), 400);
    let info = json!({"id": framework.id, "user": "root", "name": "renamed", "offer_filters": {}});
    assert_eq!(framework.call("UPDATE_FRAMEWORK", json!({"framework_info": info})), 200);
    assert_eq!(daemon.run(&["framework", "list", "--json"]).json()[0]["name"], "renamed");
    assert_eq!(cluster.guests("frameworks")[0]["failover_timeout"], 604_800.0);
}

#[test]
#[ignore = "needs real Mesos"]
fn a_cap_holds_through_a_restart_and_overreaching_is_refused() {
    let cluster = Cluster::start(&["3*cpus:3"], &[]);
    let (mut daemon, address) =
        gateway(&cluster.leader, "[[framework]]\nname = 'etl-*'\nmax_cpus = 4", &[]);
    let used = || cluster.guests("frameworks")[0]["used_resources"]["cpus"].as_f64().unwrap();
    let info = json!({"name": "etl-1", "failover_timeout": 60});
    let mut framework = Framework::subscribe(&address, info.clone());
    let offers = framework.offers();
    assert_eq!(offers.iter().map(cpus).sum::<f64>(), 3.0);
    framework.launch(&offers[0], &[task(&offers[0], "big", 3.0)]);
    until("it is launched", || used() == 3.0);

    daemon.restart();
    let mut info = info;
    info["id"] = framework.id.clone();
    let mut framework = Framework::subscribe(&address, info);
    let roomy = |framework: &mut Framework| loop {
        for offer in framework.offers() {
            if cpus(&offer) > 0.0 {
                return offer;
            }
            framework.call("DECLINE", json!({"offer_ids": [offer["id"]]}));
        }
    };
    let offer = roomy(&mut framework);
    assert_eq!(cpus(&offer), 1.0);
    framework.launch(&offer, &[task(&offer, "greedy", 2.0)]);
    let status = eventually("it is refused", || {
        Some(framework.next("UPDATE")["status"].clone())
            .filter(|it| it["task_id"]["value"] == "greedy")
    });
    assert_eq!([&status["state"], &status["reason"]], ["TASK_ERROR", "REASON_TASK_INVALID"]);
    let offer = roomy(&mut framework);
    framework.launch(&offer, &[task(&offer, "small", 1.0)]);
    until("it is at its cap", || used() == 4.0);

    framework.call("KILL", json!({"task_id": {"value": "big"}}));
    let offer = roomy(&mut framework);
    assert!(cpus(&offer) <= 3.0 && used() == 1.0);
    assert_eq!(cluster.metric("tasks_error"), 0.0);

    // A framework that takes all that it sees, in tasks that come and go.
    let (_daemon, address) = gateway(&cluster.leader, "[[framework]]\nmax_cpus = 0.4", &[]);
    drop(daemon);
    let mut hungry = Background::v0(&address, &["--tasks=12", "--command=sleep 0.3"]);
    let mut most = 0.0f64;
    until("it has finished", || {
        let own =
            cluster.guests("frameworks").into_iter().filter(|it| it["name"] == "v0-framework");
        own.for_each(|it| most = most.max(it["used_resources"]["cpus"].as_f64().unwrap()));
        hungry.0.try_wait().unwrap().is_some()
    });
    hungry.succeeds();
    assert_eq!(most, 0.4);
}

#[test]
#[ignore = "needs real Mesos"]
fn a_pool_is_reserved_before_the_framework_sees_it_and_garbage_disturbs_nobody() {
    let cluster = Cluster::start(&["cpus:4"], &[]);
    let config = |cpus: u32| {
        format!(
            "[[framework]]\nstages = {{ reservation = 'pool', partition = 'reserved-only' }}\n\
         [policies.pool]\nsettings = {{ role = 'etl', resources = {{ cpus = {cpus}, mem = 256 }} }}"
        )
    };
    let (daemon, address) = gateway(&cluster.leader, &config(2), &[]);
    daemon.wait_until_ready();
    let mut framework =
        Framework::subscribe(&address, json!({"name": "f", "role": "etl", "principal": "me"}));
    let offer = framework.offers().remove(0);
    assert_eq!(spell(&offer["resources"]), "cpus(etl,dynamic):2 mem(etl,dynamic):256");
    assert_eq!(daemon.run(&["status", "--json"]).json()["warnings"], json!([]));

    let v0 = "POST /master/mesos.scheduler.Call HTTP/1.1\r\nLibprocess-From: s@127.0.0.1:1\r\n";
    let v1 = "POST /api/v1/scheduler HTTP/1.1\r\nContent-Type: application/json\r\nConnection: close\r\n";
    for garbage in [
        format!("{v0}Content-Length: 3\r\n\r\n\x1a\x7f!"),
        format!("{v0}Content-Length: 999999999\r\n\r\n"),
        format!("{v0}Transfer-Encoding: chunked\r\n\r\nzz\r\n"),
        format!("{v1}Content-Length: 2000\r\n\r\n{}", "[".repeat(2000)),
        "\0".repeat(20_000),
    ] {
        let (mut stream, mut answer) =
            (std::net::TcpStream::connect(&address).unwrap(), String::new());
        stream.write_all(garbage.as_bytes()).unwrap();
        _ = stream.read_to_string(&mut answer);
        let status = if garbage.contains("999999999") { "HTTP/1.1 413" } else { "HTTP/1.1 400" };
        assert!(answer.is_empty() || answer.starts_with(status), "{answer}");
    }

    let resources = offer["resources"].clone();
    framework.launch(&offer, &[json!({"name": "t", "task_id": {"value": "t"}, "agent_id": offer["agent_id"], "resources": resources, "command": {"value": "true"}})]);
    // The master may offer the pool again before it sends the task's last update, so no offer is kept.
    let mut offered_cpus = || {
        let offer = framework.offers().remove(0);
        framework
            .call("DECLINE", json!({"offer_ids": [offer["id"]], "filters": {"refuse_seconds": 0}}));
        cpus(&offer)
    };
    let has_run = || cluster.get("/master/tasks")["tasks"][0]["state"] == "TASK_FINISHED";
    until("it has run", || offered_cpus() == 2.0 && has_run());
    daemon.scratch.write("haggle.toml", config(1));
    until("the pool has shrunk", || offered_cpus() == 1.0);
    assert_eq!(daemon.run(&["reservation", "list", "--json"]).json()[0]["state"], "held");
}

#[test]
#[ignore = "needs real Mesos"]
fn a_slow_reservation_on_a_frameworks_offer_is_reconciled_and_not_given_up() {
    let cluster = Cluster::start(&["cpus:4"], &[]);
    let config = "[[framework]]\nstages = { reservation = 'pool' }\n\
        [policies.pool]\nsettings = { role = 'etl', resources = { cpus = 2 } }";
    let (daemon, address) = gateway(&cluster.leader, config, &[]);
    daemon.wait_until_ready();
    let holdings = || daemon.run(&["reservation", "list", "--json"]).json();

    // The master takes the RESERVE, but the agent cannot confirm it.
    cluster.signal("agent0", Signal::STOP);
    let info = json!({"name": "f", "role": "etl", "principal": "me"});
    let _framework = Framework::subscribe(&address, info);
    until("the reservation is under way", || holdings()[0]["state"] == "reserving");
    let pending = holdings();
    until("the operation has been reconciled twice", || {
        cluster.metric("messages_reconcile_operations") >= 2.0
    });
    let after_reconciliation = holdings();
    cluster.signal("agent0", Signal::CONT);
    assert_eq!(after_reconciliation, pending);

    until("the agent has confirmed it", || holdings()[0]["state"] == "held");
    assert_eq!(holdings()[0]["key"], pending[0]["key"]);
    assert_eq!(cluster.agents()[0]["reserved_resources"]["etl"]["cpus"], 2.0);
}

#[test]
#[ignore = "needs real Mesos"]
fn a_zookeeper_driver_follows_the_leader_and_a_paused_one_cannot_end_it() {
    let cluster = Cluster::start(&RACKS, &["--masters=3"]);
    let state = cluster.zk.replace("/mesos", "/haggle");
    let start = || gateway(&cluster.zk, ON_B, &["--state-zk", &state, "--zk-session-timeout=4s"]);
    let (first, _) = start();
    first.wait_until_ready();
    let (second, standby) = start();
    let go = first.scratch.path("go");
    let command = format!("--command=until [ -e {go} ]; do sleep 0.1; done");
    let mut framework = Background::v0(&format!("{state}/gateway"), &[&command, "--timeout=120"]);
    until("its task runs", || framework.out().contains("TASK_RUNNING"));
    drop(Framework::subscribe(&standby, json!({"name": "redirected"})));

    signal(first.child.id(), Signal::STOP);
    until("it has found the next leader", || framework.out().matches("registered").count() == 2);
    signal(first.child.id(), Signal::CONT);
    until("the first stands by", || first.log().contains("standing by"));
    first.scratch.write("go", "");
    framework.succeeds();
    assert_eq!(BTreeSet::from_iter(framework.offered()), only("agent1"));
    assert!(second.is_ready());
}
