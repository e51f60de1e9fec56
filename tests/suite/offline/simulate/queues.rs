//! Forecasts with queues and preemption.

use serde_json::json;

use super::{Inputs, blocks, check_example, read};
use crate::support::{assert_has, rogue};

const CONFIG: &str = "
    stages = { queue = 'fair-share', preemption = 'reclaim' }
    queues = { a = {}, b.guarantee.cpus = 2 }";

#[test]
fn each_queue_has_its_use_share_and_waits_and_a_preempted_task_starts_again() {
    let jobs = [
        json!({"name": "a", "queue": "a", "cpus": 1, "instances": 8, "preemptible": true, "runtime": 1000}),
        json!({"name": "b", "queue": "b", "cpus": 1, "instances": 2, "submit_at": 100, "runtime": 100}),
    ];
    let inputs = Inputs::new(&["one cpus:8;mem:65536"], &jobs);
    let forecast = inputs.forecast(CONFIG, &[]);
    let (a, b) = (&forecast["queues"]["a"], &forecast["queues"]["b"]);
    assert_eq!(
        (&forecast["preemptions"], &a["preemptions"], &b["preemptions"]),
        (&json!(2), &json!(2), &json!(0))
    );
    assert_eq!(
        (&a["tasks_started"], &a["peak_used"]["cpus"], &b["peak_used"]["cpus"]),
        (&json!(10), &json!(8), &json!(2))
    );
    assert!((30.0..36.0).contains(&b["wait_seconds"]["max"].as_f64().unwrap()), "{b}");
    let makespan = forecast["makespan_seconds"].as_f64().unwrap();
    assert!((1230.0..1240.0).contains(&makespan), "{makespan}");
    assert!((b["share"].as_f64().unwrap() - 200.0 / makespan / 8.0).abs() < 0.001, "{b}");
    assert_eq!(
        inputs
            .tasks()
            .iter()
            .filter(|task| task["outcome"] == "preempted" && task["queue"] == "a")
            .count(),
        2
    );
    assert_has(&inputs.run(CONFIG, &[]).ok(), "Queue b: wait, longest");
}

#[test]
fn the_manuals_three_teams_are_those_of_the_example() {
    let page = read("docs/sharing.md");
    assert_has(&read("examples/three-teams/haggle.toml"), blocks(&page, "toml")[0]);
    check_example(blocks(&page, "console")[0]);
}

#[test]
fn a_run_waits_for_preemption_on_a_cluster_where_nothing_ends() {
    let jobs = [
        json!({"queue": "a", "cpus": 1, "instances": 8, "preemptible": true}),
        json!({"queue": "b", "cpus": 1, "instances": 8, "submit_at": 5}),
    ];
    let forecast = Inputs::new(&["one cpus:8;mem:65536"], &jobs).forecast(CONFIG, &[]);
    let at_end = |queue: &str| forecast["queues"][queue]["share_at_end"].clone();
    assert_eq!(
        (at_end("a"), at_end("b"), &forecast["tasks_waiting"]),
        (json!(0.75), json!(0.25), &json!(8))
    );
}

#[test]
fn a_run_ends_under_a_policy_that_preempts_for_ever() {
    let job = json!({"cpus": 1, "instances": 2, "preemptible": true, "runtime": 3600});
    let config = format!(
        "stages.preemption = 'rogue'\npolicies.rogue = {{ component = '{}', settings.act = 'anyone' }}",
        rogue()
    );
    let ran = Inputs::new(&["one cpus:1;mem:65536"], &[job.clone(), job]).run(&config, &[]);
    assert_has(&format!("{}{}", ran.out, ran.err), "does not come to rest");
}
