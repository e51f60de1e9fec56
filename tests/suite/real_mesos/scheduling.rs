use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Cluster, spell};
use crate::support::process::{Daemon, Scratch};
use crate::support::{assert_has, eventually, rogue, until};

#[test]
#[ignore = "needs real Mesos"]
fn a_task_runs_across_the_default_role_and_another() {
    let cluster = Cluster::start(&["cpus:1;mem:1000;cpus(role2):1;mem(role2):600"], &[]);
    let daemon = Daemon::start(&cluster.leader, &["--role=role2"]);
    daemon.run(&["policy", "set", "partition", "reserved-first"]).ok();
    daemon.submit("job", "command = 'sleep 600';;cpus = 1.5;;mem = 1200").ok();
    until("it runs", || cluster.running("job").len() == 1);
    assert_eq!(
        spell(&cluster.agents()[0]["used_resources_full"]),
        "cpus(role2):1 cpus:0.5 mem(role2):600 mem:600"
    );
}

#[test]
#[ignore = "needs real Mesos"]
fn a_task_runs_on_dynamic_reservations_of_either_principal() {
    for principal in ["", "test"] {
        let cluster = Cluster::start(&["cpus:8;mem:16384"], &[]);
        let reserved = |name: &str, form: &str, value: Value| {
            let reservations =
                json!([{"type": "DYNAMIC", "role": "spark-role", "principal": principal}]);
            json!({"name": name, "type": form.to_uppercase(), form: value, "reservations": reservations})
        };
        cluster.reserve(&json!([
            reserved("cpus", "scalar", json!({"value": 2})),
            reserved("mem", "scalar", json!({"value": 8026})),
            reserved("ports", "ranges", json!({"range": [{"begin": 31500, "end": 31500}]})),
        ]));
        let daemon = Daemon::start(&cluster.leader, &["--role=spark-role"]);
        daemon.run(&["policy", "set", "partition", "reserved-only"]).ok();
        let file = daemon.scratch.path("port");
        daemon
            .submit(
                "job",
                &format!(
                    "command = 'echo $PORT0 > {file}; sleep 600';;cpus = 2;;mem = 8026;;ports = [0]"
                ),
            )
            .ok();
        until("it has run", || daemon.scratch.read("port") == "31500\n");
        let used = cluster.agents()[0]["used_resources_full"].take();
        assert_eq!(
            spell(&used),
            "cpus(spark-role,dynamic):2 mem(spark-role,dynamic):8026 ports(spark-role,dynamic):[31500]"
        );
        assert!(
            used.as_array()
                .unwrap()
                .iter()
                .all(|it| it["reservations"][0]["principal"] == principal)
        );
    }
}

#[test]
#[ignore = "needs real Mesos"]
fn a_waiting_job_runs_soon_after_a_swap_and_a_truncated_component_changes_nothing() {
    let cluster = Cluster::start(
        &["cpus:2;mem:1024;cpus(web):1;mem(web):1024"],
        &["--allocation_interval=1secs"],
    );
    let daemon = Daemon::start(&cluster.leader, &["--role=web"]);
    daemon.run(&["policy", "set", "partition", "reserved-only"]).ok();
    let bytes = std::fs::read(rogue()).unwrap();
    let cut = daemon.scratch.write("cut.wasm", &bytes[..bytes.len() / 2]);
    daemon.run(&["policy", "set", "partition", &cut]).fails(2, "cut short");

    daemon.submit("job", "command = 'sleep 600';;cpus = 2").ok();
    // Once its revive and the follow-up are spent, only the swap can end the refusal of two minutes.
    std::thread::sleep(Duration::from_secs(6));
    until("every offer is back", || {
        daemon.decisions().iter().filter(|it| it["reason"]["cause"] == "partition").count() >= 2
    });
    assert_has(
        &daemon.run(&["job", "show", "job"]).ok(),
        "not enough reserved cpus (reserved-only)",
    );

    let swapped = std::time::Instant::now();
    daemon.run(&["policy", "set", "partition", "reserved-first"]).ok();
    until("it runs", || cluster.running("job").len() == 1);
    println!("running {:?} after the swap", swapped.elapsed());
    assert!(swapped.elapsed() < Duration::from_secs(6));
}

#[test]
#[ignore = "needs real Mesos"]
fn two_hundred_swaps_leave_no_offer_unanswered_and_no_task_invalid() {
    let cluster = Cluster::start(
        &["3*cpus:1;mem:512;cpus(web):0.7;mem(web):100"],
        &["--allocation_interval=20ms"],
    );
    let daemon =
        Daemon::start(&cluster.leader, &["--role=web", "--conf=spark.mesos.rejectOfferDuration=0"]);
    daemon.submit("huge", "command = 'true';;cpus = 64").ok();
    daemon
        .submit(
            "churn",
            "command = 'sleep 0.3';;cpus = 0.45;;mem = 70;;ports = [0];;instances = 10000",
        )
        .ok();
    let rogue = rogue();
    for policy in
        ["reserved-first", "reserved-only", &rogue, "offer-order"].into_iter().cycle().take(200)
    {
        daemon.run(&["policy", "set", "partition", policy]).ok();
        std::thread::sleep(Duration::from_millis(30));
    }
    for job in ["huge", "churn"] {
        daemon.run(&["job", "kill", job]).ok();
        daemon.wait_for(job, "killed");
    }

    // Offer ids count up from 0, and this is the master's only framework.
    let number = |decision: &Value| {
        decision["offer_id"]
            .as_str()
            .unwrap()
            .rsplit_once("-O")
            .unwrap()
            .1
            .parse::<usize>()
            .unwrap()
    };
    let decisions = eventually("every offer is answered", || {
        let sent = cluster
            .get("/metrics/snapshot")
            .as_object()
            .unwrap()
            .iter()
            .find(|it| it.0.ends_with("/offers/sent"))?
            .1
            .as_f64()?;
        Some(daemon.decisions())
            .filter(|all| all.len() == sent as usize && cluster.metric("outstanding_offers") == 0.0)
    });
    assert!(
        decisions.iter().map(number).collect::<BTreeSet<_>>().into_iter().eq(0..decisions.len())
    );
    let launching = decisions
        .iter()
        .filter(|it| it["outcome"] == "launched")
        .flat_map(|it| it["policies"].as_array().unwrap());
    let carvers: BTreeSet<String> = launching
        .filter(|it| it["stage"] == "partition")
        .map(|it| it["name"].to_string())
        .collect();
    println!("{} offers, {} tasks finished", decisions.len(), cluster.metric("tasks_finished"));
    assert!(
        decisions.len() > 200 && carvers.len() >= 3 && cluster.metric("tasks_finished") > 10.0,
        "{carvers:?}"
    );
    assert_eq!([cluster.metric("tasks_error"), cluster.metric("tasks_dropped")], [0.0, 0.0]);
}

#[test]
#[ignore = "needs real Mesos"]
fn roles_gpus_revocable_and_custom_resources_are_taken_as_mesos_wants() {
    let agents = [
        "cpus:1;gpus:2;bandwidth:100;seats:{x,y}|rack:a",
        "cpus:0.1|rack:b|revocable=cpus:2;mem:512",
    ];
    let (cluster, scratch) = (Cluster::start(&agents, &["--auth=ops:hunter2"]), Scratch::new());
    let flags = ["--role=web", "--role=batch", "--principal=ops", "--secret-file"];
    let wrong = Daemon::spawn(
        Scratch::new(),
        &cluster.leader,
        &[&flags[..], &[&scratch.write("wrong", "guess")]].concat(),
    );
    until("the secret is refused", || {
        wrong.log().contains("the principal or its secret is missing or wrong")
    });
    let daemon = Daemon::start(
        &cluster.leader,
        &[&flags[..], &[&scratch.write("right", "hunter2")]].concat(),
    );

    let script = scratch.write("script.sh", "echo \"$GREETING $HAGGLE_CPUS\" > \"$1\"; exit 3");
    let run = format!(
        "command = 'sh script.sh {}';;uris = ['{script}'];;env.GREETING = \"it's $me\"",
        scratch.path("out")
    );
    daemon.submit("gpu", &format!("{run};;role = 'web';;cpus = 0.5;;gpus = 1;;resources = {{ bandwidth = 12.5, seats = ['y'] }}")).ok();
    daemon
        .submit("spare", "command = 'sleep 600';;role = 'batch';;cpus = 1.5;;revocable = true")
        .ok();
    let failed = daemon.wait_for("gpu", "failed");
    assert_eq!(
        (scratch.read("out").as_str(), &failed["attempts"][0]["mesos_state"]),
        ("it's $me 0.5\n", &json!("TASK_FAILED"))
    );
    assert_has(&daemon.run(&["job", "show", "gpu"]).ok(), "3");
    until("the other runs", || cluster.running("spare").len() == 1);
    assert_has(&spell(&cluster.agents()[1]["used_resources_full"]), "cpus{revocable}:1.5");
}

#[test]
#[ignore = "needs real Mesos"]
fn tasks_share_a_custom_executor_that_is_charged_once() {
    let cluster = Cluster::start(&["cpus:1"], &[]);
    let daemon = Daemon::start(&cluster.leader, &[]);
    let executor = crate::support::fixture("executor.py");
    let job = format!(
        "cpus = 0.1;;instances = 3;;executor = {{ command = 'python3 executor.py', cpus = 0.5 }};;uris = ['{executor}']"
    );
    daemon.submit("job", &job).ok();
    until("three run", || cluster.running("job").len() == 3);
    daemon.run(&["job", "scale", "job", "10"]).ok();
    until("five run", || cluster.running("job").len() == 5);
    assert_eq!(spell(&cluster.agents()[0]["used_resources_full"]), "cpus:1 mem:128");
    daemon.run(&["job", "delete", "job"]).ok();
    until("the executor has gone too", || {
        spell(&cluster.agents()[0]["used_resources_full"]).is_empty()
    });
    assert_eq!(cluster.metric("tasks_error"), 0.0);
}

#[test]
#[ignore = "needs real Mesos"]
fn a_teardown_kills_everything_and_a_renewal_starts_afresh() {
    let cluster = Cluster::start(&["cpus:2"], &[]);
    let mut daemon = Daemon::start(&cluster.leader, &[]);
    daemon.submit("job", "command = 'sleep 600';;restart = 'always'").ok();
    until("it runs", || cluster.running("job").len() == 1);
    daemon.run(&["teardown", "--yes"]).ok();
    assert!(cluster.running("job").is_empty());
    daemon.restart();
    until("the reason shows", || {
        daemon.run(&["status"]).out.contains("has removed this framework")
    });
    daemon.submit("next", "command = 'true'").fails(1, "haggle renew");
    daemon.run(&["renew"]).ok();
    daemon.submit("next", "command = 'true'").ok();
    daemon.wait_for("next", "finished");
    assert_eq!(daemon.job("job")["state"], "killed");
}
