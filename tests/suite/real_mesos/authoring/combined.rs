//! One component that holds several policies, of which the setting `module` chooses one. Python and
//! JavaScript take too long to build and compile for each policy to have a component of its own.

use haggle_model::policy::Stage;
use serde_json::{Value, json};

use super::shell;
use crate::support::assert_has;
use crate::support::process::{Ran, Scratch, haggle};

/// As many attributes as the agents of a large cluster have.
const ATTRIBUTES: &str =
    "rack:r12;zone:east-1;class:batch;os:debian-12;kernel:v6.1.0;type:m5.4xlarge;cores:16;ssd:yes";

/// The folder of a combined policy. Its sources are those in `tests/fixtures/authoring`, and the modules
/// that are added to it.
pub(super) struct Combined {
    pub(super) folder: Scratch,
    /// The extension of the language's source files.
    extension: &'static str,
    pub(super) modules: Vec<String>,
    cases: Vec<Value>,
}

impl Combined {
    /// Starts with the fixtures in the folder `language`.
    pub(super) fn new(language: &str, extension: &'static str) -> Self {
        let folder = Scratch::new();
        shell(
            &folder,
            "",
            &format!("cp $FIXTURES/policy.toml $FIXTURES/{language}/*.{extension} ."),
        )
        .ok();
        Self { folder, extension, modules: Vec::new(), cases: Vec::new() }
    }

    /// Adds the `counts`, `inputs` and `probe` fixtures, and what `haggle policy new` writes for each stage,
    /// both today and in the release of `haggle:policy@1.1.0`.
    pub(super) fn add_fixtures_and_scaffolds(&mut self, language: &str) {
        self.modules.extend(["counts", "inputs", "probe"].map(String::from));
        self.add_cases("counts", "$FIXTURES/counts.toml");
        self.add_cases("inputs", "$FIXTURES/inputs.toml");
        for stage in Stage::all() {
            let new = format!("haggle policy new new-{stage} --stage {stage} --lang {language}");
            shell(&self.folder, "", &new).ok();
            let source = format!("new-{stage}/policy.{}", self.extension);
            self.add(&format!("new_{stage}"), &source, &format!("new-{stage}/cases.toml"));
            let source = format!("$RELEASED_1_1/{language}/{stage}.{}", self.extension);
            self.add(
                &format!("old_{stage}"),
                &source,
                &format!("$RELEASED_1_1/cases/{stage}.toml"),
            );
        }
    }

    /// Adds the policy in the file `source`, with its `cases`. The shell expands both paths.
    pub(super) fn add(&mut self, module: &str, source: &str, cases: &str) {
        shell(&self.folder, "", &format!("cp \"{source}\" {module}.{}", self.extension)).ok();
        self.modules.push(module.to_owned());
        self.add_cases(module, cases);
    }

    /// Builds the component, and checks that it passes every case.
    pub(super) fn run_cases(&self) {
        self.folder.write("cases.toml", json!({"case": self.cases}).to_string());
        let printed = shell(&self.folder, "", "haggle policy test --cases-only").ok();
        assert_eq!(
            printed.lines().filter(|line| line.starts_with("ok ")).count(),
            self.cases.len()
        );
    }

    /// Checks that `module` passes the conformance kit, which is too slow to run on every module.
    pub(super) fn check_conformance(&self, module: &str) {
        let cases: Vec<_> =
            self.cases.iter().filter(|case| case["settings"]["module"] == module).collect();
        assert!(!cases.is_empty());
        let cases = self.folder.write("some.json", json!({"case": cases}).to_string());
        haggle(&["policy", "test", &self.component(), "--cases", &cases]).ok();
    }

    /// Checks that the probe, which has no `interest`, can be shown the whole of 1,024 agents at once
    /// within the default limits.
    pub(super) fn check_default_limits(&self) {
        for attributes in ["", ATTRIBUTES] {
            // Since `binpack` scores, every agent is asked about.
            let ran = self.eval(
                &format!("constraint={},binpack", self.component()),
                "nothing",
                1024,
                attributes,
            );
            assert!(!ran.err.contains("failed"), "{}", ran.err);
            assert_has(&ran.ok(), "1 task placed");
        }
    }

    /// What `haggle eval` prints on standard error when the probe does `call` in `stage`.
    pub(super) fn log_of(&self, stage: Stage, call: &str) -> String {
        self.eval(&format!("{stage}={}", self.component()), call, 1, "").err
    }

    /// The place, as in `probe.py:7`, of the last line of `file` that has `text`.
    pub(super) fn place_of(&self, file: &str, text: &str) -> String {
        let source = self.folder.read(file);
        let (number, _) =
            (1..).zip(source.lines()).filter(|(_, line)| line.contains(text)).last().unwrap();
        format!("{file}:{number}")
    }

    fn add_cases(&mut self, module: &str, file: &str) {
        let text = shell(&self.folder, "", &format!("cat \"{file}\"")).ok();
        let file: Value = haggle_input::document::parse(&text).unwrap();
        assert!(file.get("limits").is_none(), "{module} must fit the default limits");
        for mut case in file["case"].as_array().unwrap().clone() {
            case["settings"]["module"] = module.into();
            self.cases.push(case);
        }
    }

    fn component(&self) -> String {
        self.folder.path("combined.wasm")
    }

    fn eval(&self, policy: &str, call: &str, agent_count: usize, attributes: &str) -> Ran {
        let offers: Vec<_> = (0..agent_count)
            .map(|number| {
                let hostname = format!("node-{number}.dc1.example.com");
                let machine = haggle_sim::Machine::new(&hostname, "cpus:4;mem:4096", attributes);
                machine.unwrap().offer(format!("o{number}").into(), "*")
            })
            .collect();
        let offers = self.folder.write("offers.json", serde_json::to_string(&offers).unwrap());
        let job = self.folder.write("job.toml", "name = 'web'\ncommand = 'true'");
        let settings = json!({"call": call}).to_string();
        haggle(&[
            "eval",
            "--offers",
            &offers,
            "--job",
            &job,
            "--policy",
            policy,
            "--settings",
            &settings,
        ])
    }
}

/// Checks that `log` has a line with this level and this message.
#[track_caller]
pub(super) fn assert_logged(log: &str, level: &str, message: &str) {
    let found = log.lines().any(|line| line.contains(level) && line.contains(message));
    assert!(found, "there is no line with `{level}` and `{message}` in:\n{log}");
}

/// Checks that the probe's log says of each of `calls` that `a policy has no {what}`.
#[track_caller]
pub(super) fn assert_named(log: &str, what: &str, calls: &[&str]) {
    for call in calls {
        assert_logged(log, &format!(" {call} => "), &format!("a policy has no {what}"));
    }
}
