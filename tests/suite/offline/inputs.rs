//! Input as users really have it is either read as they meant it, or refused with a message that
//! names the problem.

mod agents;
mod constraints;
mod documents;
mod locations;
mod templates;

use serde_json::Value;

use crate::support::process::{Ran, Scratch, command, haggle};
use crate::support::{fixture, tests_folder};

/// Runs `eval` on the offers at a path or a URL, for a job with this text.
pub(crate) fn eval(offers: &str, job: &str, flags: &[&str]) -> Ran {
    let scratch = Scratch::new();
    haggle(&[&["eval", "--offers", offers, "--job", &scratch.write("job", job)], flags].concat())
}

/// Runs `eval` on a file of offers with these contents, for a job with this text.
fn eval_contents(offers: impl AsRef<[u8]>, job: &str, flags: &[&str]) -> Ran {
    let scratch = Scratch::new();
    eval(&scratch.write("offers", offers), job, flags)
}

/// A job file with these lines besides a name and a command.
pub(crate) fn job(lines: &str) -> String {
    format!("name = 'j'\ncommand = 'c'\n{lines}\n")
}

/// The path of the example's file of offers, which are from the agents alpha, bravo and charlie, in
/// the racks a, b and c.
fn example_offers() -> String {
    tests_folder().join("../examples/offers.json").to_str().unwrap().to_owned()
}

fn read_fixture(path: &str) -> Vec<u8> {
    std::fs::read(fixture(path)).unwrap()
}

/// The host of each task in the output of `eval --json`, sorted.
pub(crate) fn hosts(result: &Value) -> Vec<&str> {
    let mut hosts = Vec::new();
    for decision in result["decisions"].as_array().unwrap() {
        let tasks = decision["tasks"].as_array().map_or(0, Vec::len);
        hosts.extend(vec![decision["hostname"].as_str().unwrap(); tasks]);
    }
    hosts.sort_unstable();
    hosts
}

#[test]
fn the_environment_does_not_affect_the_sandbox() {
    let scratch = Scratch::new();
    let job = scratch.write("job.toml", job(""));
    let arguments = ["eval", "--offers", &example_offers(), "--job", &job, "--json"];
    let mut command = command(&arguments);
    // With an empty cache, the policies have to be compiled.
    command.env("HAGGLE_CACHE_DIR", scratch.path("cache"));
    command.envs([
        ("WASMTIME_BACKTRACE_DETAILS", "1"),
        ("WASMTIME_TEST_FORCE_MPK", "1"),
        ("RAYON_NUM_THREADS", "10000"),
        ("RUST_BACKTRACE", "full"),
    ]);
    assert_eq!(Ran::of(&mut command).ok(), haggle(&arguments).ok());
}
