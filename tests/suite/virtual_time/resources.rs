//! Which of an offer's resources a task takes: roles, ports, volumes, executors and elastic amounts.

use haggle_mesos::proto::scheduler::call::Type;
use haggle_mesos::proto::{Resource, TaskState};
use haggle_mesos::spell;
use serde_json::{Value, json};

use crate::support::process::{Scratch, haggle};
use crate::support::world::World;
use crate::support::{fixture, policies};

/// The tasks that `eval` would launch for one job on these offers.
fn launched(offers: &str, job: &str, flags: &[&str]) -> Vec<Value> {
    let scratch = Scratch::new();
    let job = scratch
        .write("job.toml", format!("name = 'j'\ncommand = 'c'\n{}", job.replace(";;", "\n")));
    let out =
        haggle(&[&["eval", "--offers", offers, "--job", &job, "--format=mesos"], flags].concat())
            .ok();
    let mut tasks = Vec::new();
    for line in out.lines() {
        let call: Value = serde_json::from_str(line).unwrap();
        if let Some(launched) = call["accept"]["operations"][0]["launch"]["task_infos"].as_array() {
            tasks.extend_from_slice(launched);
        }
    }
    tasks
}

/// The resources of `task`, as text.
fn takes(task: &Value) -> String {
    let resources: Vec<Resource> = serde_json::from_value(task["resources"].clone()).unwrap();
    spell(&resources)
}

/// The path of a file of offers that were recorded from a real master.
fn recorded(name: &str) -> String {
    fixture(&format!("mesos-wire/{name}.offers.json"))
}

#[test]
fn a_task_spans_reserved_and_unreserved_cpus() {
    let mut world = World::with(&["a cpus(web):2;cpus:3;mem:512"], &["web"], policies(""));
    world.submit("job", "cpus = 4");
    world.run(0.1);
    assert_eq!(world.takes("job"), ["cpus(web):2 cpus:2 mem:128"]);
}

#[test]
fn a_slice_of_anothers_reservation_is_that_resource_in_all_but_amount() {
    let cpus = |amount: f64| {
        json!({"name": "cpus", "type": "SCALAR", "scalar": {"value": amount}, "role": "web", "allocation_info": {"role": "web"},
            "reservation": {"principal": "another", "labels": {"labels": [{"key": "k", "value": "v"}]}}})
    };
    let scratch = Scratch::new();
    let offer = json!({"id": {"value": "o"}, "agent_id": {"value": "a"}, "hostname": "h", "resources": [cpus(6.0)]});
    let offers = scratch.write("offers.json", offer.to_string());
    let rest =
        scratch.write("rest.toml", "name = 'rest'\ncommand = 'c'\nmem = 0\ncpus = { min = 0.001 }");
    let tasks = launched(&offers, "cpus = 0.42;;mem = 0", &["--job", &rest]);
    assert_eq!(
        [&tasks[0]["resources"], &tasks[1]["resources"]],
        [&json!([cpus(0.42)]), &json!([cpus(5.58)])]
    );
}

#[test]
fn an_executor_is_charged_once_and_repeated_unchanged() {
    let mut world = World::new(&["a cpus:1;mem:512"]);
    world.submit("job", "cpus = 0.1;;instances = 10;;executor = { command = 'run', cpus = 0.5 }");
    world.run(1.0);
    assert_eq!(world.takes("job"), ["cpus:0.1"; 5]);

    let first = world.running("job")[0].info.clone();
    world.master.end_task(&first.task_id, TaskState::TaskFinished);
    world.restart();
    world.run(2.0);
    assert_eq!((world.running("job").len(), world.master.tasks().count()), (5, 6));
    assert!(world.master.tasks().all(|task| task.info.executor == first.executor));

    world.kill("job");
    world.run(1.0);
    assert_eq!(world.count(Type::Shutdown), 1);
}

#[test]
fn no_task_is_sent_ahead_of_the_offer_that_pays_for_its_executor() {
    let offer = |id, cpus| {
        json!({"id": {"value": id}, "agent_id": {"value": "a"}, "hostname": "h",
        "resources": [{"name": "cpus", "type": "SCALAR", "scalar": {"value": cpus}}]})
    };
    let scratch = Scratch::new();
    let job = "cpus = 0.5;;instances = 2;;executor = { command = 'run', cpus = 1, mem = 0 }";
    let tasks = |first, second| {
        launched(
            &scratch.write("offers", json!([offer("1", first), offer("2", second)]).to_string()),
            job,
            &[],
        )
    };
    assert_eq!([tasks(1.5, 0.5).len(), tasks(0.5, 1.5).len()], [2, 1]);
}

#[test]
fn an_executor_counts_against_the_cap() {
    let mut world = World::new(&["a cpus:8;mem:512", "b cpus:8;mem:512"]);
    world.submit("job", "instances = 10;;max_cpus = 4.5;;executor = { command = 'run', cpus = 2 }");
    world.run(10.0);
    assert_eq!(world.hosts("job"), ["a", "a"]);
}

#[test]
fn a_scalar_attribute_matches_at_least_and_never_text() {
    let mut world = World::new(&["a cpus:4;mem:512 rack:109"]);
    world.submit("number", "policy.constraints = 'rack:3'");
    world.submit("text", "policy.constraints = 'rack:abc'");
    world.submit("marathon", "policy.placement = [['rack', 'CLUSTER', '109']]");
    world.run(0.1);
    assert_eq!([world.hosts("number"), world.hosts("marathon")], [["a"], ["a"]]);
    assert_eq!(world.why("text"), ["1: needs `rack:abc` (spark-constraints)"]);
}

#[test]
fn a_waiting_job_shows_every_cause_with_its_amounts() {
    let big = "cpus:4;mem:512;disk:999 rack:b";
    let mut world =
        World::new(&["a cpus:4;mem:512;disk:188 rack:a", &format!("b {big}"), &format!("c {big}")]);
    world.submit("job", "disk = 256;;policy.constraints = 'rack:a'");
    world.run(0.1);
    assert_eq!(
        world.why("job"),
        [
            "2: needs `rack:a` (spark-constraints)",
            "1: needs 256 MiB of disk and the largest offer has 188"
        ]
    );
}

#[test]
fn an_elastic_task_takes_what_its_cap_leaves() {
    let mut world = World::new(&["a cpus:3.9;mem:512;gpus:2", "b cpus:8;mem:512;gpus:4"]);
    world.submit(
        "job",
        "instances = 5;;cpus = { min = 1 };;gpus = { min = 0 };;max_cpus = 7;;max_gpus = 3",
    );
    world.run(10.0);
    assert_eq!(world.takes("job"), ["cpus:3 mem:128 gpus:2", "cpus:4 mem:128 gpus:1"]);
}

#[test]
fn the_partition_policies_choose_among_real_reservations() {
    let job = "cpus = 2.5;;mem = 9000";
    for format in ["reserved-old", "reserved-new"] {
        let tasks = launched(&recorded(format), job, &["--policy=partition=reserved-only"]);
        assert_eq!(
            takes(&tasks[0]),
            "cpus(spark-role):1 cpus(spark-role,dynamic):1.5 mem(spark-role):1024 mem(spark-role,dynamic):7976"
        );
        assert!(
            launched(&recorded(format), "cpus = 4", &["--policy=partition=reserved-only"])
                .is_empty()
        );
    }
    let tasks = launched(
        &recorded("volume-refined"),
        "cpus = 0.75",
        &["--policy=partition=reserved-first"],
    );
    assert_eq!(
        takes(&tasks[0]),
        "cpus(spark-role/etl,dynamic):0.5 cpus(spark-role):0.25 mem(spark-role):128"
    );
}

#[test]
fn ports_are_told_in_the_order_they_were_asked_for() {
    let tasks =
        launched(&recorded("reserved-new"), "ports = [0, 31500, 0];;env.PORT0 = 'mine'", &[]);
    let mut ports = Vec::new();
    for variable in tasks[0]["command"]["environment"]["variables"].as_array().unwrap() {
        let name = variable["name"].as_str().unwrap();
        if name.starts_with("PORT") {
            ports.push(format!("{name}={}", variable["value"].as_str().unwrap()));
        }
    }
    assert_eq!(ports, ["PORT0=32001", "PORT1=31500", "PORT2=32002"]);
    assert!(takes(&tasks[0]).ends_with("ports:[32001-32002] ports(spark-role,dynamic):[31500]"));
}

#[test]
fn a_volume_is_taken_whole_by_name_and_never_as_plain_disk() {
    let offers = recorded("volume-refined");
    assert_eq!(launched(&offers, "disk = 19456", &[]).len(), 1);
    assert!(launched(&offers, "disk = 19457", &[]).is_empty());
    let tasks = launched(&offers, "volumes = ['vol-1'];;instances = 2", &[]);
    assert!(
        tasks.len() == 1 && takes(&tasks[0]).ends_with("disk(spark-role/etl,dynamic)[vol-1]:512")
    );
}

#[test]
fn revocable_resources_are_used_only_on_request_and_never_mixed() {
    let offers = recorded("gpus-revocable");
    let revocable = |job| {
        launched(&offers, job, &[])
            .iter()
            .filter(|task| takes(task).contains("cpus{revocable}"))
            .count()
    };
    assert_eq!(revocable("instances = 99"), 0);
    assert!(revocable("instances = 99;;revocable = true") > 0);
    let tasks = launched(&offers, "instances = 99;;revocable = true;;cpus = 1.5", &[]);
    assert!(tasks.iter().all(|task| takes(task).matches("cpus").count() == 1));
}

#[test]
fn a_job_with_a_role_takes_only_that_roles_offer() {
    let tasks = launched(&recorded("multi-role"), "role = 'web';;instances = 99", &[]);
    assert!(
        !tasks.is_empty()
            && tasks.iter().all(|task| task["resources"][0]["allocation_info"]["role"] == "web")
    );
}

#[test]
fn images_and_uris_reach_the_task() {
    let offers = recorded("unreserved");
    let task = &launched(
        &offers,
        "image = 'nginx';;user = 'www';;uris = ['http://a/b', { uri = '/c', executable = true }]",
        &[],
    )[0];
    assert_eq!(
        task["container"],
        json!({"type": "DOCKER", "docker": {"image": "nginx", "force_pull_image": false}})
    );
    assert_eq!(
        task["command"]["uris"],
        json!([{"value": "http://a/b"}, {"value": "/c", "executable": true}])
    );
    assert_eq!(task["command"]["user"], "www");
    let task = &launched(&offers, "image = 'nginx';;containerizer = 'mesos'", &[])[0];
    assert_eq!(task["container"]["mesos"]["image"]["docker"]["name"], "nginx");
}
