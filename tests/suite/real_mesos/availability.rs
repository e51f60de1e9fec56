use std::collections::BTreeSet;
use std::thread;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::Value;
use zookeeper_client::{Acls, CreateMode};

use super::Cluster;
use crate::daemon::drivers::submission;
use crate::released;
use crate::support::process::{Daemon, RUNTIME, Ran, Scratch, command, haggle, request, signal};
use crate::support::{assert_has, rogue, until};

/// A job that writes its name to the file `runs`.
fn job(name: &str, scratch: &Scratch) -> String {
    format!(
        "name = '{name}'\ncpus = 0.25\nmem = 32\ncommand = 'echo {name} >> {}; sleep 0.2'",
        scratch.path("runs")
    )
}

/// Waits for every job to end, and checks that each ran once and that none of `acknowledged` is lost.
fn assert_each_ran_once(daemon: &Daemon, scratch: &Scratch, acknowledged: &BTreeSet<String>) {
    let jobs = || daemon.run(&["job", "list", "--json"]).json().as_array().unwrap().clone();
    until("every job has ended", || {
        jobs()
            .iter()
            .all(|job| !["queued", "running", "retrying"].contains(&job["state"].as_str().unwrap()))
    });
    let unfinished: Vec<Value> = jobs()
        .iter()
        .filter(|job| job["state"] != "finished")
        .map(|job| daemon.job(job["name"].as_str().unwrap()))
        .collect();
    assert!(unfinished.is_empty(), "{unfinished:#?}");
    let runs: Vec<String> = scratch.read("runs").lines().map(str::to_owned).collect();
    let distinct: BTreeSet<String> = runs.iter().cloned().collect();
    assert_eq!((runs.len(), jobs().len()), (distinct.len(), distinct.len()));
    assert!(distinct.is_superset(acknowledged));
}

#[test]
#[ignore = "needs real Mesos"]
fn every_acknowledged_job_runs_once_through_twenty_kills_and_two_failovers() {
    let (mut cluster, scratch) = (Cluster::start(&["2*cpus:1"], &[]), Scratch::new());
    let mut daemon = Daemon::start(&cluster.leader, &[]);
    let (mut dice, mut acknowledged) = (fastrand::Rng::with_seed(1), BTreeSet::new());
    for kill in 0..20 {
        let url = format!("{}/v1/jobs", daemon.url);
        thread::scope(|scope| {
            // Submissions go on until the kill cuts one off.
            let client = scope.spawn(|| {
                let names = (0..).map(|number| format!("j{kill}-{number}"));
                let submit = |name: &String| {
                    thread::sleep(Duration::from_millis(60));
                    request("POST", &url, &[], &job(name, &scratch)).0 == 201
                };
                names.take_while(submit).collect::<Vec<_>>()
            });
            until("ten more are on record", || daemon.log().matches("submitted").count() >= 10);
            thread::sleep(Duration::from_millis(dice.u64(..200)));
            daemon.kill();
            acknowledged.extend(client.join().unwrap());
        });
        daemon.restart();
        if kill % 7 == 6 {
            cluster.fail_over();
        }
    }
    println!(
        "{} jobs acknowledged, {} run during the kills",
        acknowledged.len(),
        scratch.read("runs").lines().count()
    );
    assert!(acknowledged.len() >= 200 && scratch.read("runs").lines().count() > 20);
    assert_each_ran_once(&daemon, &scratch, &acknowledged);
}

/// The rogue, padded to the size of a component made from Python.
fn large_component() -> Vec<u8> {
    let size: u32 = 20 << 20;
    let leb128 = [0, 7, 14, 21]
        .map(|shift| ((size >> shift) as u8 & 0x7f) | if shift < 21 { 0x80 } else { 0 });
    let mut dice = fastrand::Rng::with_seed(1);
    let padding = std::iter::repeat_with(|| dice.u8(..)).take(size as usize - 4);
    [
        std::fs::read(rogue()).unwrap(),
        vec![0],
        leb128.to_vec(),
        b"\x03pad".to_vec(),
        padding.collect(),
    ]
    .concat()
}

#[test]
#[ignore = "needs real Mesos"]
fn a_killed_leader_and_a_paused_one_lose_and_double_nothing() {
    let (mut cluster, scratch) = (Cluster::start(&["2*cpus:1"], &["--masters=3"]), Scratch::new());
    let state = cluster.zk.replace("/mesos", "/haggle/one");
    let flags = [
        "--state-zk",
        &state,
        "--zk-session-timeout=4s",
        "--spark-rest=127.0.0.1:0",
        "--conf=spark.home=/none",
    ];
    let mut first = Daemon::start(&cluster.zk, &flags);
    let mut second = Daemon::spawn(Scratch::new(), &cluster.zk, &flags);
    until("the second stands by", || second.log().contains("standing by"));
    assert!(!second.is_ready());
    let body = submission("app", serde_json::json!({})).to_string();
    assert_eq!(
        request("POST", &(second.spark_rest() + "/v1/submissions/create"), &[], &body).0,
        307
    );

    // Everything goes through the standby, which sends it on.
    second
        .run(&["policy", "set", "partition", &scratch.write("large.wasm", large_component())])
        .ok();
    second.run(&["policy", "set", "decline", "backoff", "--settings", r#"{"max": "3s"}"#]).ok();
    // What they have cost is each daemon's own count.
    let listing = |daemon: &Daemon| {
        let mut list = daemon.run(&["policy", "list", "--json"]).json();
        list["policies"].as_array_mut().unwrap().iter_mut().for_each(|it| _ = it["cost"].take());
        list
    };
    let policies = listing(&first);
    let mut acknowledged = BTreeSet::new();
    let mut submit = |daemon: &Daemon| {
        for _ in 0..15 {
            let name = format!("j{}", acknowledged.len());
            daemon.run(&["job", "submit", &scratch.write("job.toml", job(&name, &scratch))]).ok();
            acknowledged.insert(name);
        }
    };

    submit(&second);
    first.restart();
    second.wait_until_ready();
    until("the first stands by", || first.log().contains(&second.url));
    submit(&first);
    signal(second.child.id(), Signal::STOP);
    first.wait_until_ready();
    submit(&first);
    signal(second.child.id(), Signal::CONT);
    until("the paused one knows", || {
        second.log().contains("standing for election again")
            && second.log().ends_with(&format!("{}\n", first.url))
    });
    submit(&second);
    cluster.fail_over();
    assert_each_ran_once(&second, &scratch, &acknowledged);
    assert_eq!(listing(&second), policies);

    // State that has vanished is not taken for a first start.
    second.kill();
    second.scratch.write("state/zookeeper.seen", "/haggle/gone");
    let flags = second.flags.iter().map(|flag| flag.replace("/haggle/one", "/haggle/gone"));
    Ran::of(command(&[]).args(flags)).fails(1, "its state is missing");

    // A backup moves the state from ZooKeeper to a folder, and from there to ZooKeeper.
    first.run(&["state", "backup", &scratch.path("a")]).ok();
    let (folder, other) = (scratch.path("folder"), cluster.zk.replace("/mesos", "/haggle/two"));
    assert_has(
        &haggle(&["state", "restore", &scratch.path("a"), "--state-dir", &folder]).ok(),
        "60 jobs",
    );
    haggle(&["state", "backup", &scratch.path("b"), "--state-dir", &folder]).ok();
    haggle(&["state", "restore", &scratch.path("b"), "--state-zk", &other]).ok();
    haggle(&["state", "backup", &scratch.path("c"), "--state-zk", &other]).ok();
    // Only the time of the restore, and so the checksum, may differ.
    let [a, c] = ["a", "c"].map(|name| scratch.read(name));
    assert!(
        a.lines().count() == c.lines().count()
            && a.lines().zip(c.lines()).filter(|(a, c)| a != c).count() == 2
    );
}

#[test]
#[ignore = "needs real Mesos"]
fn a_follower_leads_to_the_leader_before_and_after_a_failover() {
    let mut cluster = Cluster::start(&["cpus:1"], &["--masters=3"]);
    let ports = (0..3).map(|number| cluster.scratch.read(&format!("mesos/master{number}.log")));
    let address =
        |log: String| log.split_once(" started on ").unwrap().1.lines().next().unwrap().to_owned();
    let followers: Vec<String> =
        ports.map(address).filter(|address| *address != cluster.leader).collect();
    let daemon = Daemon::start(&followers.join(","), &[]);
    for name in ["before", "after"] {
        daemon.submit(name, "command = 'true'").ok();
        daemon.wait_for(name, "finished");
        assert_eq!(
            daemon.run(&["status", "--json"]).json()["master"],
            format!("http://{}", cluster.leader)
        );
        if name == "before" {
            cluster.fail_over();
        }
    }
}

#[test]
#[ignore = "needs real Mesos"]
fn a_released_state_in_zookeeper_opens_whole() {
    let cluster = Cluster::start(&["cpus:1"], &["--masters=3"]);
    for (number, release) in released::RELEASES.iter().enumerate() {
        let root = format!("/haggle-{number}");
        let state = cluster.zk.replace("/mesos", &root);
        RUNTIME.block_on(async {
            let address: haggle_client::zk::Address = state.parse().unwrap();
            let client = address.connect(Duration::from_secs(10)).await.unwrap();
            let options = CreateMode::Persistent.with_acls(Acls::anyone_all());
            client.mkdir(&format!("{root}/blobs"), &options).await.unwrap();
            // A node that has both data and children is the file `NAME.data`.
            let mut nodes = released::files(release.path("zookeeper").as_ref());
            nodes.sort_by_key(|(path, _)| path.with_extension(""));
            for (path, data) in nodes {
                let path = format!("{root}/{}", path.with_extension("").display());
                client.create(&path, &data, &options).await.unwrap();
            }
        });
        release.assert_whole(Scratch::new(), &["--state-zk", &state]);
    }
}

#[test]
#[ignore = "needs real Mesos"]
fn while_the_store_stalls_offers_are_declined_and_nothing_is_launched() {
    // The second is only for its ZooKeeper: a master does not outlive a stall of its own.
    let cluster = Cluster::start(&["2*cpus:1"], &[]);
    let other = Cluster::start(&["cpus:1"], &["--masters=3"]);
    let state = other.zk.replace("/mesos", "/haggle");
    let daemon =
        Daemon::start(&cluster.leader, &["--state-zk", &state, "--zk-session-timeout=30s"]);
    daemon
        .run(&[
            "policy",
            "set",
            "decline",
            "backoff",
            r#"--settings={"initial": "10ms", "max": "10ms"}"#,
        ])
        .ok();
    daemon.submit("waits", "command = 'true';;cpus = 9").ok();
    let declines = || cluster.metric("messages_decline_offers");
    until("offers are declined", || declines() > 0.0);

    let zookeeper = other.scratch.read("mesos/zookeeper.pid").trim().parse().unwrap();
    signal(zookeeper, Signal::STOP);
    thread::scope(|scope| {
        scope.spawn(|| daemon.submit("runs", "command = 'sleep 99'").ok());
        let before = declines();
        until("one offer is held, and others go on being declined", || {
            declines() > before + 10.0 && cluster.metric("outstanding_offers") >= 1.0
        });
        let readiness = || request("GET", &format!("{}/readyz", daemon.url), &[], "").1;
        until("it is not ready", || readiness() == "the store has stalled\n");
        let launched = cluster.metric("messages_launch_tasks");
        signal(zookeeper, Signal::CONT);
        assert_eq!(launched, 0.0);
    });
    until("the job runs", || cluster.running("runs").len() == 1);
    assert_eq!(cluster.metric("messages_launch_tasks"), 1.0);
}
