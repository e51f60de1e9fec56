//! `haggle simulate` on files of jobs.

mod inputs;
mod queues;
mod recordings;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::manual::{blocks, read};
use crate::support::process::{Ran, Scratch, command};
use crate::support::world::machine;
use crate::support::{assert_has, endless_cel, tests_folder};

/// The input files of one simulation.
struct Inputs(Scratch);

impl Inputs {
    /// `agents` are as for [`machine`]. Each of `jobs` gets a command, and a name if it has none.
    fn new(agents: &[&str], jobs: &[Value]) -> Self {
        let files = Scratch::new();
        let offer = |description: &&str| {
            let machine = machine(description);
            json!({"id": machine.id, "agent_id": machine.id, "hostname": machine.hostname,
                "attributes": machine.attributes, "resources": machine.free.resources()})
        };
        files.write("agents", Value::from_iter(agents.iter().map(offer)).to_string());
        let line = |(number, job): (usize, &Value)| {
            let mut line = json!({"name": format!("job{number}"), "command": "sleep 1"});
            line.as_object_mut().unwrap().extend(job.as_object().unwrap().clone());
            format!("{line}\n")
        };
        files.write("workload", jobs.iter().enumerate().map(line).collect::<String>());
        Self(files)
    }

    fn run(&self, config: &str, flags: &[&str]) -> Ran {
        self.0.write("config", config);
        let own = [
            "simulate",
            "--agents=agents",
            "--workload=workload",
            "--config=config",
            "--tasks=tasks",
        ];
        Ran::of(command(&[&own, flags].concat()).current_dir(self.0.path("")))
    }

    fn forecast(&self, config: &str, flags: &[&str]) -> Value {
        self.run(config, &[flags, &["--json"]].concat()).json()
    }

    /// The lines that the last run wrote for `--tasks`.
    fn tasks(&self) -> Vec<Value> {
        self.0.read("tasks").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// When each task of the last run started.
    fn starts(&self) -> Vec<f64> {
        self.tasks().iter().map(|task| task["start"].as_f64().unwrap()).collect()
    }
}

#[test]
fn the_figures_of_a_small_workload_follow_from_its_times() {
    let jobs = [
        json!({"cpus": 4, "mem": 512, "runtime": 9}),
        json!({"cpus": 2, "mem": 512, "runtime": "9s", "submit_at": 2}),
        json!({"name": "huge", "cpus": 5, "instances": 3}),
    ];
    let inputs = Inputs::new(&["a cpus:4;mem:1024"], &jobs);
    let result = inputs.forecast("", &["--launch-delay=1s"]);
    let resources = |cpus: u32| json!({"cpus": cpus, "mem": 512});
    assert_eq!(
        inputs.tasks(),
        [
            json!({"job": "job0", "queue": "default", "hostname": "a", "start": 1.0, "end": 10.0, "outcome": "finished", "wait": 1.0, "resources": resources(4)}),
            json!({"job": "job1", "queue": "default", "hostname": "a", "start": 11.0, "end": 20.0, "outcome": "finished", "wait": 9.0, "resources": resources(2)}),
        ]
    );
    assert_eq!(result["makespan_seconds"], 20.0);
    assert_eq!(result["wait_seconds"], json!({"mean": 5.0, "p50": 1.0, "p95": 9.0, "max": 9.0}));
    assert_eq!(result["utilization"], json!({"cpus": 0.75, "mem": 0.5}));
    assert_eq!(result["peak_utilization"], json!({"cpus": 1.0, "mem": 0.5}));
    // Half the memory is free for the 8 s in which `job1` waits. `huge` fits no agent, so it strands nothing.
    assert_eq!(result["stranded"], json!({"cpus": 0.0, "mem": 0.2}));
    assert_eq!(
        [&result["tasks_started"], &result["tasks_waiting"], &result["preemptions"]],
        [2, 3, 0]
    );
    assert_eq!(result["offers"].as_u64().unwrap() - result["declines"].as_u64().unwrap(), 2);
    assert_eq!(
        result["never_ran"][0]["message"],
        "needs 5 cpus and the largest offer has 4; it is too large for every agent"
    );
    let timeline = result["timeline"].as_array().unwrap();
    assert_eq!(
        [&timeline[0]["utilization"]["cpus"], &timeline[199]["utilization"]["cpus"]],
        [1.0, 0.5]
    );
    assert_has(
        &inputs.run("", &[]).ok(),
        "3 tasks: needs 5 cpus and the largest offer has 4; it is too large for every agent\n      of huge",
    );
}

/// This adds up the jobs' own amounts from the list of tasks, and uses nothing of the engine's or the master's.
#[test]
fn no_agent_is_ever_over_its_resources_and_one_seed_gives_one_result() {
    let configs = [
        "",
        "stages.constraint = ['binpack']\nstages.decline = 'backoff'",
        "stages.constraint = ['least-stranded']\nstages.partition = 'reserved-first'",
    ];
    for (seed, config) in (1..).zip(configs) {
        let mut random = fastrand::Rng::with_seed(seed);
        let sizes: Vec<[u32; 3]> = (0..6)
            .map(|_| [random.u32(4..=16), 1024 * random.u32(2..=8), random.u32(0..=2)])
            .collect();
        let describe = |(number, [cpus, mem, gpus]): (usize, &[u32; 3])| {
            format!("a{number} cpus:{};cpus(web):2;mem:{mem};gpus:{gpus}", cpus - 2)
        };
        let agents: Vec<String> = sizes.iter().enumerate().map(describe).collect();
        let job = |_| {
            json!({"cpus": random.u32(1..=4), "mem": 256 * random.u32(1..=8), "gpus": random.u32(0..=4) / 4,
                "instances": random.u32(1..=3), "role": random.choice(["web", "batch"]), "priority": random.u32(0..=2),
                "submit_at": random.f64() * 60.0, "runtime": random.f64() * 20.0})
        };
        let jobs: Vec<Value> = (0..100).map(job).collect();
        let inputs = Inputs::new(&Vec::from_iter(agents.iter().map(String::as_str)), &jobs);
        let output = inputs.run(config, &["--json", "--launch-delay=0"]).ok();
        let tasks = inputs.tasks();
        assert!(tasks.len() > 150);

        let mut changes = Vec::new();
        for task in &tasks {
            let job = &jobs
                [task["job"].as_str().unwrap().trim_start_matches("job").parse::<usize>().unwrap()];
            let agent: usize =
                task["hostname"].as_str().unwrap().trim_start_matches('a').parse().unwrap();
            let [start, end, submit_at, runtime] =
                [&task["start"], &task["end"], &job["submit_at"], &job["runtime"]]
                    .map(|time| (time.as_f64().unwrap() * 1000.0).round() as i64);
            assert!(start >= submit_at && end - start == runtime, "{task} of {job}");
            let needs = ["cpus", "mem", "gpus"].map(|name| job[name].as_i64().unwrap());
            changes.extend([(start, 1, agent, needs), (end, -1, agent, needs)]);
        }
        changes.sort_unstable();
        let mut used = BTreeMap::<(usize, usize), i64>::new();
        let mut was_full = false;
        for (time, sign, agent, needs) in changes {
            for (resource, need) in needs.into_iter().enumerate() {
                let used = used.entry((agent, resource)).or_default();
                *used += sign * need;
                assert!(
                    *used <= sizes[agent][resource].into(),
                    "a{agent} at {time} ms under `{config}`"
                );
                was_full |= resource == 0 && *used == i64::from(sizes[agent][0]);
            }
        }
        assert!(was_full);

        assert_eq!(inputs.run(config, &["--json", "--launch-delay=0"]).ok(), output);
        assert_eq!(inputs.tasks(), tasks);
        inputs.run(config, &["--launch-delay=0", "--seed=2"]).ok();
        assert_ne!(inputs.tasks(), tasks);
    }
}

#[test]
fn roles_reservations_executors_and_admission_apply_as_in_the_daemon() {
    let jobs = [
        json!({"name": "web", "cpus": 3, "role": "web", "policy": {"constraints": "rack:a"}}),
        json!({"name": "batch", "cpus": 2, "role": "batch", "policy": {"constraints": "rack:a"}}),
        json!({"name": "db", "cpus": 2, "role": "batch", "runtime": 5, "policy": {"reserve": true, "constraints": "rack:b"}}),
        json!({"name": "late", "cpus": 3, "role": "web", "submit_at": 60, "policy": {"constraints": "rack:b"}}),
        json!({"name": "pool", "instances": 2, "runtime": 1, "executor": {"command": "e", "cpus": 1}, "policy": {"constraints": "rack:c"}}),
        json!({"name": "greedy", "cpus": 9, "instances": 2}),
    ];
    let agents = [
        "a cpus:1;cpus(web):3;mem:1024 rack:a",
        "b cpus:4;mem:1024 rack:b",
        "c cpus:2;mem:1024 rack:c",
    ];
    let inputs = Inputs::new(&agents, &jobs);
    let config = "stages.admission = ['house-rules']
        policies.house-rules.settings.require = [{ rule = 'job.cpus < 9.0', message = 'too large' }]";
    let result = inputs.forecast(config, &[]);
    let mut started: Vec<String> = inputs
        .tasks()
        .iter()
        .map(|task| format!("{} {}", task["job"], task["hostname"]).replace('"', ""))
        .collect();
    started.sort();
    // `db` keeps its reservation after it has ended, so `late` has only half of `b`.
    assert_eq!(started, ["db b", "pool c", "pool c", "web a"]);
    let never_ran: Vec<&Value> =
        result["never_ran"].as_array().unwrap().iter().map(|job| &job["job"]).collect();
    assert_eq!(never_ran, ["batch", "late", "greedy"]);
    assert_eq!([&result["tasks_waiting"], &result["tasks_refused"]], [2, 2]);
    assert_has(result["never_ran"][2]["message"].as_str().unwrap(), "refused: too large");
    assert_has(&inputs.run("", &["--role=batch"]).ok(), "has not subscribed with the role `web`");
}

#[test]
fn the_cause_of_never_running_is_that_of_the_nearest_agent_and_not_of_the_most() {
    let agents = ["a cpus:1;mem:1024", "b cpus:1;mem:1024", "c cpus:8;mem:1024"];
    let result = Inputs::new(&agents, &[json!({"cpus": 2, "gpus": 1})]).forecast("", &[]);
    assert_eq!(result["never_ran"][0]["why"][0]["resource"], "cpus");
    assert_has(result["never_ran"][0]["message"].as_str().unwrap(), "needs 1 gpus");
}

#[test]
fn idle_time_is_free_and_its_offers_are_still_counted() {
    let year = 365.0 * 86_400.0;
    let inputs = Inputs::new(
        &["a cpus:4;mem:1024"],
        &[json!({"cpus": 3, "runtime": 50.0 * year}), json!({"cpus": 3, "runtime": 1})],
    );
    let result = inputs.forecast("", &["--launch-delay=0"]);
    assert_eq!(inputs.starts(), [0.0, 50.0 * year]);
    // A refusal of 120 s ends just after an allocation, so the agent is offered every 121 s.
    let offers = result["offers"].as_f64().unwrap();
    assert!((offers - 50.0 * year / 121.0).abs() < 10.0, "{offers}");
}

#[test]
fn a_run_waits_for_a_policys_timer_and_ends_though_timers_and_restarts_go_on() {
    let at_night = json!({"runtime": 1, "policy": {"where": "now.getHours() == 23"}});
    let inputs = Inputs::new(&["a cpus:4;mem:1024"], &[at_night]);
    inputs.forecast("", &["--time=2030-01-01T20:00:00Z", "--launch-delay=0"]);
    assert_eq!(inputs.starts(), [3.0 * 3600.0]);

    let never = json!({"policy": {"where": "now.getHours() == 24"}});
    let result = Inputs::new(&["a cpus:4;mem:1024"], &[never]).forecast("", &[]);
    assert_eq!(result["tasks_waiting"], 1);
    assert_has(&result["notes"].to_string(), "in which no task started");

    let inputs = Inputs::new(
        &["a cpus:4;mem:1024"],
        &[json!({"restart": "always", "runtime": 10}), json!({"runtime": 30})],
    );
    let result = inputs.forecast("", &["--launch-delay=0"]);
    // The restarts back off for 1, 2, 4 and 8 s.
    assert_eq!(inputs.starts(), [0.0, 0.0, 11.0, 23.0, 37.0, 55.0]);
    assert_eq!(
        (&inputs.tasks()[5]["end"], &inputs.tasks()[5]["outcome"]),
        (&Value::Null, &json!("running"))
    );
    assert_has(&result["notes"].to_string(), "restarted for ever");
}

#[test]
fn restarts_go_on_while_a_job_waits_for_a_timer_and_a_back_off_is_no_wait() {
    let service = json!({"cpus": 4, "restart": "always", "runtime": 10});
    let patient = json!({"name": "patient", "cpus": 4, "priority": 9, "runtime": 1, "policy": {"where": "job.waited > duration('5m')"}});
    let inputs = Inputs::new(&["a cpus:4;mem:1024"], &[service.clone(), patient]);
    assert_eq!(inputs.forecast("", &[])["tasks_waiting"], 0);
    assert!(inputs.tasks().iter().any(|task| task["job"] == "patient"));

    let result =
        Inputs::new(&["a cpus:4;mem:1024"], std::slice::from_ref(&service)).forecast("", &[]);
    assert_eq!(result["stranded"]["cpus"], 0.0);

    // The first service's back-off ends after the second has taken the agent for good.
    let result = Inputs::new(&["a cpus:4;mem:1024"], &[service.clone(), service]).forecast("", &[]);
    assert_eq!(result["never_ran"][0]["why"][0]["cause"], "resources");
}

#[test]
fn a_policy_that_faults_is_counted_and_the_run_ends() {
    let inputs = Inputs::new(
        &["a cpus:4;mem:1024"],
        &[json!({"policy": {"where": format!("agent.hostname == 'a' && {}", endless_cel())}})],
    );
    let result = inputs.forecast("", &[]);
    assert_eq!([&result["tasks_started"], &result["tasks_waiting"]], [0, 1]);
    assert!(result["faults"].as_u64() > Some(0) && result["fuel"].as_u64() > Some(0));
    assert_has(&result["notes"].to_string(), "The policy `cel` faulted");
}

#[test]
fn the_manuals_comparison_is_what_the_example_gives() {
    let page = read("docs/forecasts.md");
    let example = blocks(&page, "console")[0];
    assert_has(
        &read("README.md"),
        example.lines().next().unwrap().strip_prefix("$ haggle ").unwrap(),
    );
    assert_has(example, "within the spread");
    check_example(example);
}

/// Runs the command on the first line of `example`, and checks that it prints each of the other lines.
fn check_example(example: &str) {
    let (line, expected) = example.split_once('\n').unwrap();
    let arguments: Vec<&str> = line.split(' ').skip(2).collect();
    let out = Ran::of(command(&arguments).current_dir(tests_folder().join(".."))).ok();
    let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let lines: Vec<String> = out.lines().map(words).collect();
    for line in expected.lines().filter(|&line| line != "…") {
        assert!(lines.contains(&words(line)), "`{line}` is not in:\n{out}");
    }
}

#[test]
fn against_leaves_the_first_forecast_as_it_is_and_tells_a_real_difference_from_chance() {
    let mut jobs: Vec<Value> =
        (0..8).map(|number| json!({"cpus": 2, "submit_at": 2 * number})).collect();
    jobs.push(json!({"name": "whole", "cpus": 8, "submit_at": 20}));
    let inputs =
        Inputs::new(&["a cpus:8;mem:1024", "b cpus:8;mem:1024", "c cpus:8;mem:1024"], &jobs);
    inputs.0.write("spread", "stages.constraint = ['spread']");
    let alone = inputs.forecast("", &["--policy=constraint=binpack"]);
    let both = inputs.forecast("", &["--policy=constraint=binpack", "--against=spread"]);
    for (key, value) in alone.as_object().unwrap() {
        assert_eq!(&both[key], value, "{key}");
    }
    assert_eq!([&both["tasks_waiting"], &both["against"]["tasks_waiting"]], [0, 1]);
    let is_within_spread = |path: &str| {
        let figures = both["comparison"]["figures"].as_array().unwrap();
        figures.iter().find(|figure| figure["figure"] == path).unwrap()["within_spread"].clone()
    };
    assert_eq!(
        [is_within_spread("tasks_waiting"), is_within_spread("wait_seconds.p50")],
        [false, true]
    );
}

#[test]
fn least_stranded_allocates_the_gpus_that_shuffled_first_fit_strands() {
    let mut agents: Vec<String> =
        (0..12).map(|number| format!("gpu{number} cpus:32;mem:65536;gpus:4")).collect();
    agents.extend((0..6).map(|number| format!("cpu{number} cpus:32;mem:65536")));
    let job = |number: u32| match number % 6 {
        0 => json!({"cpus": 16, "mem": 8192, "submit_at": number}),
        size => json!({"cpus": 2 + 2 * size, "mem": 8192, "gpus": 1, "submit_at": number}),
    };
    let inputs = Inputs::new(
        &Vec::from_iter(agents.iter().map(String::as_str)),
        &Vec::from_iter((0..72).map(job)),
    );
    let first_fit = inputs.forecast("", &[]);
    assert!(first_fit["stranded_at_end"]["gpus"].as_f64() > Some(0.1), "{first_fit}");
    let result = inputs.forecast(&read("examples/gpu-cluster.toml"), &[]);
    assert_eq!(
        [&result["peak_utilization"]["gpus"], &result["stranded_at_end"]["gpus"]],
        [1.0, 0.0]
    );
}
