//! Policies in Python: the SDK, the scaffolds, the examples and the released sources.

use haggle_model::policy::Stage;

use super::combined::{Combined, assert_logged, assert_named};
use super::install_tools;
use crate::offline::{manual, recipes};
use crate::support::assert_has;

#[test]
#[ignore = "needs the languages' tools"]
fn policies_pass_their_cases_and_their_logs_and_faults_are_named() {
    let mut policy = Combined::new("python", "py");
    policy.add_fixtures_and_scaffolds("python");
    for (module, folder) in [
        ("night_shift", "$EXAMPLES/python"),
        ("night_refusals", "$EXAMPLES/night-refusals"),
        ("released_example", "$RELEASED/examples/python"),
    ] {
        policy.add(module, &format!("{folder}/policy.py"), &format!("{folder}/cases.toml"));
    }
    for stage in ["constraint", "partition", "decline", "reservation"] {
        let source = format!("$RELEASED/scaffolds/python/{stage}.py");
        let cases = format!("$RELEASED/scaffolds/cases/{stage}.toml");
        policy.add(&format!("released_{stage}"), &source, &cases);
    }
    let names = policy.modules.join(", ");
    let modules = format!("import {names}\nMODULES = {{m.__name__: m for m in [{names}]}}\n");
    policy.folder.write("modules.py", modules);
    policy.run_cases();
    policy.check_conformance("night_refusals");
    policy.check_default_limits();

    let log_of = |call| policy.log_of(Stage::Constraint, call);
    let log = log_of("log");
    assert_logged(&log, "INFO", "printed on import");
    let started = policy.place_of("probe.py", "STARTED =");
    assert_logged(&log, "WARN", &format!("{started} calls `time.time` on import"));
    assert_logged(&log, "INFO", "to stdout");
    assert_logged(&log, "WARN", "to stderr");
    assert_logged(&log, "DEBUG", "at debug");
    assert_logged(&log, "WARN", "at warning");
    assert_logged(&log, "WARN", "UserWarning: a warning");
    assert_logged(&log, "ERROR", "at error: KeyError at probe.py");
    assert_logged(&log, "WARN", "KeyError: 'caught'");
    assert_logged(&log, "INFO", "with no newline");
    assert!(!log.contains("failed"), "{log}");

    let raised = policy.place_of("probe.py", "raise ValueError");
    assert_has(
        &log_of("throw"),
        &format!("failed: ValueError at {raised}: no price for this host"),
    );
    let called = policy.place_of("probe.py", "lambda: time.time()");
    let fault =
        format!("failed: Unavailable at {called}: it calls `time.time`, but a policy has no clock");
    assert_has(&log_of("clock"), &fault);

    let log = log_of("impure");
    assert_named(&log, "clock", &["time.time", "monotonic", "time.sleep", "time.localtime"]);
    assert_named(&log, "clock", &["datetime.now", "date.today"]);
    assert_named(
        &log,
        "files",
        &["open", "Path.read_text", "os.listdir", "os.path.exists", "import"],
    );
    assert_named(&log, "randomness", &["random.choice", "Random", "uuid4"]);
    assert_named(&log, "network", &["socket"]);
    assert_has(&log_of("pure"), "pure => 2030-01-07 1970 True True");
}

#[test]
#[ignore = "needs the languages' tools"]
fn the_recipe_in_python_does_what_it_says() {
    let [section] = &recipes::sections(true)[..] else { panic!("one recipe is in Python") };
    assert_has(section, &manual::read("examples/policies/night-refusals/policy.py"));
    recipes::follow(section, &install_tools());
}
