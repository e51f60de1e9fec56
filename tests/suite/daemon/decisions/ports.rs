//! What "any port" gets.

use std::collections::BTreeSet;

use haggle_engine::VolumeHandling;
use haggle_mesos::proto::TaskState;
use serde_json::{Value, json};

use super::{eval, eval_file, offer, ranges, reserved, scalar, spell_steps};
use crate::support::process::{Daemon, Ran, Scratch, Simulated, haggle};
use crate::support::world::World;
use crate::support::{assert_has, eventually, fixture, policies, until};

/// The `PORT0` and so on of each task that `eval --format=mesos` launches.
fn told(ran: Ran) -> Vec<Vec<u64>> {
    let mut tasks = Vec::new();
    for line in ran.ok().lines() {
        let call: Value = serde_json::from_str(line).unwrap();
        let launched = &call["accept"]["operations"][0]["launch"]["task_infos"];
        for task in launched.as_array().into_iter().flatten() {
            let variables = task["command"]["environment"]["variables"].as_array().unwrap();
            let ports =
                variables.iter().filter(|it| it["name"].as_str().unwrap().starts_with("PORT"));
            tasks.push(ports.map(|it| it["value"].as_str().unwrap().parse().unwrap()).collect());
        }
    }
    tasks
}

/// One offer with room for a few tasks, reserved for its role, and `more`.
fn offer_with(more: &[Value]) -> Value {
    let room = [reserved("web", scalar("cpus", 4)), reserved("web", scalar("mem", 4096))];
    offer("a", "web", &[&room, more].concat())
}

fn ports_of_attempts(job: &Value) -> Vec<u64> {
    job["attempts"].as_array().unwrap().iter().map(|it| it["ports"][0].as_u64().unwrap()).collect()
}

#[test]
fn any_port_is_unprivileged_under_every_partition_policy() {
    let offers = fixture("fault-cases/low-ports.offers.json");
    let compiled_earlier = crate::released::FORMAT_1.path("policies/partition.wasm");
    for policy in ["offer-order", "reserved-first", &compiled_earlier] {
        let flags = ["--format=mesos", &format!("--policy=partition={policy}")];
        let ports = told(eval_file(&offers, "instances = 2;;ports = [0]", &flags));
        assert_eq!(ports, [[1024], [1024]], "{policy}");
    }
    let sticky =
        offer("a", "web", &[scalar("cpus", 1), scalar("mem", 128), ranges("ports", 0, 2000)]);
    assert_has(&eval(&sticky, "ports = [0];;policy.reserve = true", &[]).ok(), "[1024]");
}

#[test]
fn a_privileged_port_is_the_last_resort_and_port_0_is_none() {
    let ports = |more: &[Value], keys: &str, policy: &str| {
        let flags = ["--format=mesos", &format!("--policy=partition={policy}")];
        told(eval(&offer_with(more), keys, &flags))
    };
    let low = [ranges("ports", 0, 2)];
    assert_eq!(ports(&low, "instances = 3;;ports = [0]", "offer-order"), [[1], [2]]);
    let straddling = [ranges("ports", 80, 1025)];
    assert_eq!(ports(&straddling, "ports = [0, 0, 0]", "offer-order"), [[80, 1024, 1025]]);
    assert_eq!(ports(&straddling, "ports = [1024, 0, 443]", "offer-order"), [[1024, 1025, 443]]);

    let split = [reserved("web", ranges("ports", 80, 89)), ranges("ports", 31000, 31009)];
    assert_eq!(ports(&split, "ports = [0]", "reserved-first"), [[31000]]);
    assert_eq!(ports(&split, "ports = [0]", "reserved-only"), [[80]]);

    let result = eval(&offer_with(&[ranges("ports", 0, 0)]), "ports = [0]", &["--json"]).json();
    assert_eq!(
        spell_steps(&result["jobs"][0]["why"]),
        [
            "1 resources: needs ports [any] and the largest offer has only port 0, which is never given out"
        ]
    );
}

#[test]
fn a_shortage_of_ports_names_what_the_nearest_offer_lacks() {
    let agent = |name: &str, first, last| {
        offer(name, "web", &[scalar("cpus", 1), scalar("mem", 128), ranges("ports", first, last)])
    };
    let offers = json!([agent("a", 31000, 31000), agent("b", 80, 82), agent("c", 9000, 9001)]);
    let why = |keys: &str| spell_steps(&eval(&offers, keys, &["--json"]).json()["jobs"][0]["why"]);
    assert_eq!(
        why("ports = [0, 8080, 9000]"),
        ["3 resources: needs ports [any,8080,9000] and the nearest offer lacks [8080]"]
    );
    assert_eq!(
        why("ports = [0, 0, 0, 0]"),
        ["3 resources: needs ports [any,any,any,any] and the largest offer has [80-82]"]
    );
}

#[test]
fn other_numbered_resources_are_not_treated_as_ports() {
    let offer = offer_with(&[ranges("vlans", 1, 4094), ranges("ports", 1, 4094)]);
    let out = eval(&offer, "ports = [0];;resources.vlans = [0]", &[]).ok();
    assert_has(&out, "ports:[1024] vlans:[1]");
}

#[test]
fn a_port_that_was_just_left_is_not_given_out_again_and_the_recording_replays() {
    let master = Simulated::start(&["a cpus:4;mem:4096;ports:31000-31009"]);
    let scratch = Scratch::new();
    let recording = scratch.path("rounds");
    let mut daemon = Daemon::spawn(scratch, &master.address, &["--record", &recording]);
    daemon.wait_until_ready();
    let run_and_stop = |daemon: &Daemon, name: &str, stop: &str| {
        daemon.submit(name, "command = 'serve';;ports = [0]").ok();
        let port = ports_of_attempts(&daemon.wait_for(name, "running"))[0];
        until("it runs", || master.running() == 1);
        daemon.run(&["job", stop, name]).ok();
        until("it has ended", || master.running() == 0);
        port
    };
    assert_eq!(run_and_stop(&daemon, "first", "delete"), 31000);
    assert_eq!(run_and_stop(&daemon, "second", "kill"), 31001);
    daemon.wait_for("second", "killed");
    daemon.restart();
    daemon.wait_until_ready();
    daemon.submit("third", "command = 'serve';;ports = [0, 0]").ok();
    assert_eq!(daemon.wait_for("third", "running")["attempts"][0]["ports"], json!([31000, 31002]));

    // A replay under a policy that refuses them shows which launches are on record.
    until("the launches are recorded", || {
        let other = haggle(&["replay", &recording, "--policy=partition=reserved-only"]);
        other.out.contains("[31000,31002]")
    });
    assert_eq!(haggle(&["replay", &recording, "--json"]).json()["changed"], 0);
}

#[test]
fn a_restarted_instance_gets_another_port() {
    let master = Simulated::start(&["a cpus:4;mem:4096;ports:31000-31001"]);
    let daemon = Daemon::start(&master.address, &[]);
    daemon.submit("j", "command = 'serve';;ports = [0];;restart = 'always'").ok();
    for _ in 0..2 {
        let task = eventually("it runs", || {
            let master = master.master.lock().unwrap();
            master.tasks().find(|task| task.is_running()).map(|task| task.info.task_id.clone())
        });
        master.master.lock().unwrap().end_task(&task, TaskState::TaskFinished);
    }
    until("it runs again", || master.running() == 1);
    assert_eq!(ports_of_attempts(&daemon.job("j")), [31000, 31001, 31000]);
}

#[test]
fn launches_cycle_through_the_ports_that_the_policy_prefers() {
    let agent =
        "a cpus:4;mem:4096;ports:20000-20099;cpus(web):4;mem(web):4096;ports(web):31000-31003";
    for policy in ["reserved-first", "reserved-only"] {
        let config = format!("stages.partition = '{policy}'");
        let mut world = World::with(&[agent], &["web"], policies(&config));
        let mut ports = Vec::new();
        for _ in 0..12 {
            world.submit("j", "ports = [0]");
            world.run(2.0);
            ports.push(world.attempts("j")[0].ports[0]);
            world.scheduler.delete("j", VolumeHandling::Destroy).unwrap();
            world.run(2.0);
        }
        assert!(ports.windows(2).all(|pair| pair[0] != pair[1]), "{policy}: {ports:?}");
        assert_eq!(BTreeSet::from_iter(ports), (31000..=31003).collect(), "{policy}");
    }
}

#[test]
fn instances_with_reservations_keep_their_ports_and_do_not_restart_the_cycle() {
    let agent = "a cpus:8;mem:4096;ports:31000-31099";
    let mut world = World::with(&[agent], &["web"], policies(""));
    let job = "command = 'sleep 1';;ports = [0];;restart = 'always'";
    world.submit("sticky", &format!("{job};;instances = 2;;policy.reserve = true"));
    world.submit("plain", job);
    world.run(60.0);
    let ports = |job| Vec::from_iter(world.attempts(job).iter().map(|attempt| attempt.ports[0]));
    let (sticky, plain) = (ports("sticky"), ports("plain"));
    assert!(sticky.len() > 3 && sticky.iter().all(|&port| port == sticky[0]), "{sticky:?}");
    assert!(plain.len() > 3 && plain.is_sorted_by(|a, b| a < b), "{plain:?}");
}
