use std::process::Command;

use serde_json::json;

use super::{Cluster, spark};
use crate::daemon::drivers::submission;
use crate::daemon::spark_rest::{create, wait_for};
use crate::support::framework::Framework;
use crate::support::process::{Daemon, Ran, Scratch};
use crate::support::{assert_has, until};

#[test]
#[ignore = "needs real Mesos"]
fn unmodified_spark_submit_runs_pi_asks_for_status_and_kills() {
    let cluster = Cluster::start(&["cpus:4;mem:8192"], &[]);
    let home = spark("printf %s \"$SPARK_HOME\"");
    let daemon = Daemon::start(
        &cluster.leader,
        &["--spark-rest=127.0.0.1:0", &format!("--conf=spark.home={home}")],
    );
    let address = daemon.spark_rest().replace("http", "mesos");
    let client = format!("spark-submit --master {address} --conf spark.master.rest.enabled=true");
    // spark-submit shows the reply to `--status` and `--kill` only in its log.
    let logging = "logger.r.name=org.apache.spark.deploy.rest\nlogger.r.level=info\nrootLogger.appenderRef.a.ref=a\nappender.a.type=Console\nappender.a.name=a";
    let logging = daemon.scratch.write("log4j2.properties", logging);
    let ask = |flag: &str, id: &str| {
        spark(&format!(
            "SPARK_SUBMIT_OPTS=-Dlog4j2.configurationFile={logging} {client} {flag} {id}"
        ))
    };
    let submit = |rest: &str| {
        let out = spark(&format!("{client} --deploy-mode cluster --conf spark.cores.max=1 {rest}"));
        let id = out.split('"').find(|word| word.starts_with("driver-"));
        id.unwrap_or_else(|| panic!("{out}")).to_owned()
    };

    let id = submit("--conf spark.driver.cores=1 \"$SPARK_HOME/examples/src/main/python/pi.py\" 2");
    wait_for(&daemon, &id, "FINISHED");
    assert_has(&ask("--status", &id), "state: TASK_FINISHED");
    let sandboxes = Ran::of(Command::new("grep").args([
        "-rh",
        "--include=stdout",
        "Pi is",
        &cluster.scratch.path("mesos/agent0"),
    ]));
    assert_has(&sandboxes.ok(), "Pi is roughly 3.1");

    let script = daemon.scratch.write("nap time.py", "import time; time.sleep(600)");
    let id = submit(&format!("--name nap '{script}'"));
    until("it runs", || cluster.running("Driver for nap").len() == 1);
    assert_has(&ask("--kill", &id), "\"success\" : true");
    assert_has(wait_for(&daemon, &id, "FINISHED")["message"].as_str().unwrap(), "TASK_KILLED");

    // spark-submit itself refuses a fraction, so only other clients send one.
    let mut fractional =
        submission("half", json!({"spark.driver.cores": "0.5", "spark.driver.memory": "512"}));
    (fractional["appResource"], fractional["mainClass"]) =
        (daemon.scratch.write("empty.py", "").into(), "".into());
    let id = create(&daemon, &fractional);
    assert_has(wait_for(&daemon, &id, "FINISHED")["message"].as_str().unwrap(), "TASK_FINISHED");
}

#[test]
#[ignore = "needs real Mesos"]
fn a_supervised_driver_whose_agent_dies_gets_exactly_one_new_attempt() {
    let (cluster, scratch) = (
        Cluster::start(
            &["2*cpus:1"],
            &["--agent_ping_timeout=1secs", "--max_agent_ping_timeouts=3"],
        ),
        Scratch::new(),
    );
    std::fs::create_dir(scratch.path("bin")).unwrap();
    let program = scratch.write(
        "bin/spark-submit",
        format!("#!/bin/sh\necho $HAGGLE_HOSTNAME >> {}\nexec sleep 600", scratch.path("runs")),
    );
    std::fs::set_permissions(program, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let home = format!("--conf=spark.home={}", scratch.path(""));
    let daemon = Daemon::start(
        &cluster.leader,
        &["--spark-rest=127.0.0.1:0", "--unreachable-grace=2s", &home],
    );
    let mut driver = submission("app", json!({"spark.driver.supervise": "true"}));
    driver["appResource"] = scratch.write("app.jar", "").into();
    let id = create(&daemon, &driver);
    until("it runs", || {
        cluster.running("Driver for app").len() == 1 && !scratch.read("runs").is_empty()
    });

    cluster.kill_agent(scratch.read("runs").trim());
    until("it runs again", || scratch.read("runs").lines().count() == 2);
    // Time for any further attempt to show itself.
    std::thread::sleep(std::time::Duration::from_secs(8));
    let states: Vec<_> = daemon.job(&id)["attempts"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["state"].clone())
        .collect();
    assert_eq!(
        (states, scratch.read("runs").lines().count()),
        (vec![json!("lost"), json!("running")], 2)
    );
    assert_eq!(cluster.running("Driver for app")[0]["id"], format!("{id}-retry-1"));
}

#[test]
#[ignore = "needs real Mesos"]
fn framework_why_finds_the_framework_of_a_drivers_retry_and_says_what_it_declines() {
    let (cluster, scratch) = (Cluster::start(&["cpus:3;mem:4096"], &[]), Scratch::new());
    // The first attempt fails, and the second notes the options that have its framework's id.
    let (failed, options) = (scratch.path("failed"), scratch.path("options"));
    std::fs::create_dir(scratch.path("bin")).unwrap();
    let program = scratch.write(
        "bin/spark-submit",
        format!("#!/bin/sh\nmkdir {failed} && exit 1\necho $SPARK_SUBMIT_OPTS > {options}\nexec sleep 600"),
    );
    std::fs::set_permissions(program, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let home = format!("--conf=spark.home={}", scratch.path(""));
    let config = scratch.write("haggle.toml", "[[framework]]");
    let flags = ["--spark-rest=127.0.0.1:0", "--gateway=127.0.0.1:0", "--config", &config, &home];
    let daemon = Daemon::start(&cluster.leader, &flags);
    let mut driver = submission("app", json!({"spark.driver.supervise": "true"}));
    driver["appResource"] = scratch.write("app.jar", "").into();
    let name = create(&daemon, &driver);
    until("it runs again", || scratch.read("options").ends_with("-retry-1\n"));

    let options = scratch.read("options");
    let (_, id) = options.trim().split_once("frameworkId=").unwrap();
    let mut framework =
        Framework::subscribe(&daemon.gateway(), json!({"name": "app", "id": {"value": id}}));
    let offers = framework.offers();
    let decline = json!({"offer_ids": [offers[0]["id"]], "filters": {"refuse_seconds": 600}});
    assert_eq!(framework.call("DECLINE", decline), 202);
    let why = || daemon.run(&["framework", "why", &name]).ok();
    until("it says so", || why().contains("It declines offers itself"));
    assert_has(&why(), "Under rule 1");
    assert_has(
        &why(),
        "1 agent: the framework itself declined the offer, which had at most 2 cpus",
    );
}
