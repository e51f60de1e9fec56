//! Policies in TypeScript, with its SDK, and in plain JavaScript.

use haggle_model::policy::Stage;

use super::combined::{Combined, assert_logged, assert_named};
use super::shell;
use crate::support::assert_has;
use crate::support::process::Scratch;

#[test]
#[ignore = "needs the languages' tools"]
fn typescript_policies_pass_their_cases_and_their_logs_and_faults_are_named() {
    let mut policy = Combined::new("typescript", "ts");
    policy.add_fixtures_and_scaffolds("typescript");
    let mut modules: String =
        policy.modules.iter().map(|name| format!("import {name} from './{name}.js';\n")).collect();
    modules += "export const MODULES: Record<string, new (settings: never) => object> = ";
    modules += &format!("{{ {} }};\n", policy.modules.join(", "));
    policy.folder.write("modules.ts", modules);
    shell(&policy.folder, "", "npm install").ok();
    policy.run_cases();
    policy.check_conformance("inputs");
    policy.check_conformance("counts");
    policy.check_default_limits();

    let log_of = |call| policy.log_of(Stage::Constraint, call);
    let log = log_of("log");
    assert_logged(&log, "INFO", "printed on import");
    let started = policy.place_of("probe.ts", "STARTED =");
    assert_logged(&log, "WARN", &format!("{started} calls `Date.now` on import"));
    assert_logged(&log, "INFO", r#"to stdout {"amount":1}"#);
    assert_logged(&log, "DEBUG", "at debug");
    assert_logged(&log, "WARN", "at warning");
    assert_logged(&log, "ERROR", "at error");
    assert!(!log.contains("failed"), "{log}");

    let thrown = policy.place_of("probe.ts", "throw new RangeError");
    assert_has(
        &log_of("throw"),
        &format!("failed: RangeError at {thrown}: no price for this host"),
    );
    let called = policy.place_of("probe.ts", "() => Date.now()");
    let fault =
        format!("failed: Unavailable at {called}: it calls `Date.now`, but a policy has no clock");
    assert_has(&log_of("clock"), &fault);

    let log = log_of("impure");
    assert_named(&log, "clock", &["Date.now", "new Date", "Date", "performance.now", "setTimeout"]);
    assert_named(&log, "randomness", &["Math.random", "randomUUID"]);
    assert_named(&log, "network", &["fetch"]);
    assert_has(&log_of("pure"), "pure => 2030-01-07T12:00:00.000Z 12 true");
}

#[test]
#[ignore = "needs the languages' tools"]
fn a_type_error_or_a_missing_stage_fails_the_build() {
    let scratch = Scratch::new();
    let in_folder = |script: &str| shell(&scratch, "", &format!("cd p\n{script}"));
    shell(&scratch, "", "haggle policy new p --stage decline --lang typescript").ok();
    in_folder("haggle policy build").fails(1, "npm install");

    in_folder("npm install; cp policy.ts good; sed -i 's/?? 30/?? \"30\"/' policy.ts").ok();
    in_folder("haggle policy build").fails(1, "policy.ts(7,5): error TS2322");

    in_folder("mv good policy.ts; sed -i 's/\"decline\"/&, \"constraint\"/' policy.toml").ok();
    in_folder("haggle policy build").fails(1, "'check' is missing");
}

#[test]
#[ignore = "needs the languages' tools"]
fn released_javascript_builds_under_the_old_names_and_its_logs_and_faults_are_named() {
    let mut policy = Combined::new("javascript", "js");
    let example = "$RELEASED/examples/javascript";
    policy.add("released", &format!("{example}/policy.js"), &format!("{example}/cases.toml"));
    // Today's example is the released one, so this covers both.
    let script = format!(
        "for file in policy.js policy.toml cases.toml; do cmp {example}/$file $EXAMPLES/javascript/$file; done
        sed -i 's/^stages = .*/stages = [\"decline\"]/' policy.toml
        npm install"
    );
    shell(&policy.folder, "", &script).ok();
    policy.run_cases();

    let log_of = |call| policy.log_of(Stage::Decline, call);
    let log = log_of("log");
    assert_logged(&log, "INFO", "through the import");
    assert_logged(&log, "WARN", "through the console");
    let thrown = policy.place_of("policy.js", "throw new RangeError");
    assert_has(
        &log_of("throw"),
        &format!("failed: RangeError at {thrown}: no price for this host"),
    );
    assert_has(&log_of("clock"), "it calls `new Date()`, but a policy has no clock");
}
