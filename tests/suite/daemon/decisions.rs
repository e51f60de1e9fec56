//! Which ports and regions tasks get, and the causes that are given for jobs that wait.

pub(crate) mod causes;
mod ports;
mod regions;

use serde_json::{Value, json};

use crate::support::process::{Ran, Scratch, haggle};

/// Runs `eval` on a file of offers, for a job `j` with these keys, in which `;;` is a line break.
fn eval_file(offers: &str, keys: &str, flags: &[&str]) -> Ran {
    let scratch = Scratch::new();
    let job = format!("name = 'j'\ncommand = 'serve'\n{}", keys.replace(";;", "\n"));
    haggle(&[&["eval", "--offers", offers, "--job", &scratch.write("j.toml", job)], flags].concat())
}

/// The same on offers, or whatever else `eval` takes, in JSON.
fn eval(offers: &Value, keys: &str, flags: &[&str]) -> Ran {
    let scratch = Scratch::new();
    eval_file(&scratch.write("offers.json", offers.to_string()), keys, flags)
}

fn offer(hostname: &str, role: &str, resources: &[Value]) -> Value {
    json!({"id": {"value": format!("{hostname}-{role}")}, "agent_id": {"value": hostname},
        "hostname": hostname, "allocation_info": {"role": role}, "resources": resources})
}

fn scalar(name: &str, value: u32) -> Value {
    json!({"name": name, "type": "SCALAR", "scalar": {"value": value}})
}

fn ranges(name: &str, begin: u64, end: u64) -> Value {
    json!({"name": name, "type": "RANGES", "ranges": {"range": [{"begin": begin, "end": end}]}})
}

fn reserved(role: &str, mut resource: Value) -> Value {
    resource["reservations"] = json!([{"type": "STATIC", "role": role}]);
    resource
}

/// Each step of a `why` as `AGENTS CAUSE: MESSAGE`.
pub(crate) fn spell_steps(steps: &Value) -> Vec<String> {
    let spell = |step: &Value| {
        let [cause, message] = ["cause", "message"].map(|key| step[key].as_str().unwrap());
        format!("{} {cause}: {message}", step["offers"])
    };
    steps.as_array().unwrap().iter().map(spell).collect()
}
