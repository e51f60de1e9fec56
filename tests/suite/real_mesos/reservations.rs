use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Cluster, spell};
use crate::support::process::{Daemon, Scratch, request};
use crate::support::{assert_has, eventually, until};

const FOREIGN: &str = "cpus(web,dynamic):0.5";

/// What the master shows reserved for the role on each agent.
fn reserved(cluster: &Cluster) -> Vec<String> {
    cluster.agents().iter().map(|agent| spell(&agent["reserved_resources_full"]["web"])).collect()
}

fn with_foreign_reservation(agent: &str, flags: &[&str]) -> Cluster {
    let cluster = Cluster::start(&[agent], flags);
    let reservations = json!([{"type": "DYNAMIC", "role": "web", "principal": "other"}]);
    cluster.reserve(&json!([{"name": "cpus", "type": "SCALAR", "scalar": {"value": 0.5}, "reservations": reservations}]));
    cluster
}

fn sticky(command: &str) -> String {
    format!(
        "command = '{command}';;restart = 'always';;ports = [0];;policy = {{ reserve = true, volume = {{ size = 64, path = 'data' }} }}"
    )
}

#[test]
#[ignore = "needs real Mesos"]
fn a_pool_is_held_on_seven_agents_used_and_shrunk() {
    let cluster = Cluster::start(&["7*cpus:4;mem:16384|pool:yes", "cpus:4;mem:16384"], &[]);
    let daemon = Daemon::start(&cluster.leader, &["--role=web", "--principal=ops"]);
    let keep = |cpus: f64, mem: u32| {
        let settings = json!({"role": "web", "resources": {"cpus": cpus, "mem": mem}, "constraints": "pool:yes"});
        daemon
            .run(&[
                "policy",
                "set",
                "reservation",
                "sticky",
                "pool",
                "--settings",
                &settings.to_string(),
            ])
            .ok();
        let share = format!("cpus(web,dynamic):{cpus} mem(web,dynamic):{mem}");
        until(&share, || reserved(&cluster) == [[share.as_str(); 7].as_slice(), &[""]].concat());
    };
    keep(2.0, 8026);
    daemon.run(&["policy", "set", "partition", "reserved-only"]).ok();
    daemon.submit("job", "command = 'sleep 600';;instances = 8;;cpus = 2;;mem = 8026").ok();
    until("it runs on all seven", || cluster.running("job").len() == 7);
    daemon.run(&["job", "delete", "job"]).ok();
    keep(0.75, 1000);
    until("the list agrees", || {
        daemon.run(&["reservation", "list"]).ok().matches("cpus:0.75 mem:1000  held").count() == 7
    });
    daemon.run(&["policy", "set", "reservation", "sticky"]).ok();
    until("nothing is left", || reserved(&cluster).concat().is_empty());
}

#[test]
#[ignore = "needs real Mesos"]
fn a_sticky_job_finds_its_data_again_and_nobody_takes_its_place() {
    let (cluster, scratch) = (with_foreign_reservation("cpus:2.5", &[]), Scratch::new());
    let mut daemon = Daemon::start(&cluster.leader, &["--role=web", "--principal=ops"]);
    let out = scratch.path("out");
    daemon.submit("db", &sticky(&format!("echo $PORT0 >> data/log; cp data/log {out}; exec sleep $((600 * ($(wc -l < data/log) > 1) + 3))"))).ok();
    until("it has written", || scratch.read("out").lines().count() == 1);
    daemon
        .submit(
            "greedy",
            "command = 'sleep 600';;instances = 9;;cpus = 0.5;;mem = 32;;priority = 9",
        )
        .ok();
    until("it is back", || scratch.read("out").lines().count() == 2);

    // This time its task is killed.
    let environment = |pid: &str| std::fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    let task = eventually("it runs", || cluster.running("db").pop());
    let (marker, work) =
        (format!("HAGGLE_TASK_ID={}", task["id"].as_str().unwrap()), cluster.scratch.path("mesos"));
    let pids = std::fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    for pid in pids.filter(|pid| {
        [&marker, &work].iter().all(|it| String::from_utf8_lossy(&environment(pid)).contains(*it))
    }) {
        _ = rustix::process::kill_process(
            rustix::process::Pid::from_raw(pid.parse().unwrap()).unwrap(),
            rustix::process::Signal::KILL,
        );
    }
    until("it is back again", || scratch.read("out").lines().count() == 3);
    assert_eq!(
        (scratch.read("out").as_str(), cluster.running("greedy").len()),
        ("31000\n31000\n31000\n", 3)
    );

    // A haggle that has lost its state reports the reservation, and frees it only when told to.
    daemon.run(&["teardown", "--yes"]).ok();
    daemon.kill();
    let daemon = Daemon::start(&cluster.leader, &["--role=web", "--principal=ops"]);
    let orphan = eventually("it shows", || {
        daemon
            .run(&["reservation", "list", "--json"])
            .json()
            .get(0)
            .cloned()
            .filter(|it| it["resources"][3].is_object())
    });
    assert_eq!(
        (&orphan["state"], &orphan["tenant"]),
        (&json!("orphaned"), &json!({"job": "db", "instance": 0}))
    );
    daemon
        .run(&["reservation", "release", orphan["key"].as_str().unwrap(), "--destroy-volume"])
        .ok();
    until("only the other's is left", || reserved(&cluster) == [FOREIGN]);
}

#[test]
#[ignore = "needs real Mesos"]
fn a_kill_at_any_step_of_reserving_or_releasing_leaves_nothing_behind() {
    let cluster = with_foreign_reservation("cpus:2", &["--allocation_interval=50ms"]);
    let mut daemon = Daemon::start(&cluster.leader, &["--role=web", "--principal=ops"]);
    // haggle is killed as soon as it has logged each operation, and again once the master has done it.
    for (step, kind) in ["reserve", "create", "destroy", "unreserve"]
        .into_iter()
        .flat_map(|kind| [kind; 2])
        .enumerate()
    {
        let logged = |daemon: &Daemon| {
            daemon.scratch.read("decisions").matches(&format!(r#""type":"{kind}""#)).count()
        };
        let done = || {
            let held = reserved(&cluster).concat();
            held.contains(if kind.ends_with("reserve") { "mem" } else { "]:64" }) == (step < 4)
        };
        let before = logged(&daemon);
        daemon.submit("db", &sticky("sleep 600")).ok();
        if step >= 4 {
            until("it runs", || cluster.running("db").len() == 1);
            daemon.run(&["job", "delete", "db"]).ok();
        }
        assert!((0..60_000).any(|_| (logged(&daemon) > before && (step % 2 == 0 || done())) || {
            std::thread::sleep(Duration::from_millis(1));
            false
        }));
        daemon.restart();
        if step < 4 {
            daemon.run(&["job", "delete", "db"]).ok();
        }
        until("only the other's is left", || {
            reserved(&cluster) == [FOREIGN]
                && daemon.run(&["reservation", "list", "--json"]).json() == json!([])
        });
    }
    assert_eq!(
        cluster.agents()[0]["reserved_resources_full"]["web"][0]["reservations"][0]["principal"],
        "other"
    );
}

#[test]
#[ignore = "needs real Mesos"]
fn a_refused_reservation_is_shown_with_the_masters_words() {
    let acls =
        json!({"reserve_resources": [{"principals": {"type": "ANY"}, "roles": {"type": "NONE"}}]});
    let cluster = Cluster::start(&["cpus:2"], &[&format!("--acls={acls}")]);
    let daemon = Daemon::start(&cluster.leader, &["--role=web"]);
    daemon.submit("db", "command = 'true';;policy.reserve = true").ok();
    let list = eventually("it fails", || {
        Some(daemon.run(&["reservation", "list"]).ok()).filter(|list| list.contains("failed"))
    });
    assert_has(&list, "uthoriz");
}

#[test]
#[ignore = "needs real Mesos"]
fn nine_instances_land_three_to_a_rack() {
    let cluster = Cluster::start(&["6*cpus:4|rack:a", "3*cpus:4|rack:b", "4*cpus:4|rack:c"], &[]);
    let daemon = Daemon::start(&cluster.leader, &[]);
    daemon.submit("job", "command = 'sleep 600';;instances = 9;;policy.placement = [['rack', 'GROUP_BY', '3'], ['hostname', 'UNIQUE']]").ok();
    until("all run", || cluster.running("job").len() == 9);
    let mut racks = BTreeMap::<String, u32>::new();
    for agent in cluster.agents().iter().filter(|agent| agent["used_resources"]["cpus"] == 1.0) {
        *racks.entry(agent["attributes"]["rack"].to_string()).or_default() += 1;
    }
    assert_eq!(Vec::from_iter(racks.into_values()), [3, 3, 3]);
}

#[test]
#[ignore = "needs real Mesos"]
fn maintenance_keeps_new_work_off_and_inverse_offers_are_answered() {
    let cluster = Cluster::start(&["3*cpus:4"], &[]);
    let daemon = Daemon::start(&cluster.leader, &[]);
    daemon.run(&["policy", "set", "constraint", "cel", "maintenance"]).ok();
    daemon
        .submit("old", "command = 'sleep 600';;policy.where = \"agent.hostname == 'agent0'\"")
        .ok();
    until("it runs", || cluster.running("old").len() == 1);

    let soon = std::time::UNIX_EPOCH.elapsed().unwrap() + Duration::from_secs(600);
    let machines =
        ["agent0", "agent1"].map(|hostname| json!({"hostname": hostname, "ip": "127.0.0.1"}));
    let schedule = json!({"windows": [{"machine_ids": machines, "unavailability": {"start": {"nanoseconds": soon.as_nanos() as u64}}}]});
    assert_eq!(
        request(
            "POST",
            &format!("{}/master/maintenance/schedule", cluster.leader),
            &[],
            &schedule.to_string()
        )
        .0,
        200
    );
    daemon.submit("new", "command = 'sleep 600';;instances = 3").ok();
    until("they run", || cluster.running("new").len() == 3);
    assert!(
        daemon.job("new")["attempts"]
            .as_array()
            .unwrap()
            .iter()
            .all(|attempt| attempt["hostname"] == "agent2")
    );

    let answer = || {
        let machines = cluster.get("/master/maintenance/status")["draining_machines"].take();
        machines
            .as_array()?
            .iter()
            .find(|it| it["id"]["hostname"] == "agent0")
            .map(|it| it["statuses"][0]["status"].clone())
    };
    until("haggle says that it is staying", || answer() == Some(Value::from("DECLINE")));
}
