//! The manual's guide from nothing to a promoted policy, and the example policies.

use std::process::Command;

use super::Cluster;
use crate::offline::manual::{blocks, read};
use crate::support::process::{Daemon, Ran, Scratch};
use crate::support::{CACHE, assert_has, tests_folder, until};

/// Runs `script` in `folder`, with haggle and the languages' tools on the path.
fn shell(folder: &Scratch, server: &str, script: &str) -> String {
    let tools = Ran::of(&mut Command::new(tests_folder().join("rigs/install-policy-tools"))).ok();
    let binary = std::path::Path::new(env!("CARGO_BIN_EXE_haggle")).parent().unwrap().display();
    let mut bash = Command::new("bash");
    bash.args(["-euc", &format!("{tools}\nPATH={binary}:$PATH\n{script}")])
        .current_dir(folder.path(""));
    bash.env("HAGGLE_SERVER", server)
        .env("HAGGLE_CACHE_DIR", CACHE)
        .env_remove("LD_LIBRARY_PATH")
        .env_remove("RUSTC");
    Ran::of(bash.env("CARGO_TARGET_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/policies"))).ok()
}

#[test]
#[ignore = "needs real Mesos"]
fn the_guide_leads_to_a_promoted_policy_in_rust_and_in_python() {
    let page = read("docs/writing-policies.md");
    let [rust, python, rest] = blocks(&page, "sh")[..3] else { panic!() };
    for start in [rust, python] {
        let cluster = Cluster::start(&["cpus:4|rack:a", "cpus:4|rack:b"], &[]);
        let daemon = Daemon::start(&cluster.leader, &[]);
        daemon.submit("web", "command = 'sleep 0.2';;restart = 'always';;instances = 2").ok();
        // An operator would let the shadow see some rounds before reading its report.
        let report = "haggle policy shadow constraint ";
        let wait = format!("until {report} | grep -q avoided; do sleep 0.3; done\n{report} ");
        let script = [start, &rest.replacen(&format!("{report} "), &wait, 1)].concat();
        assert_has(&shell(&Scratch::new(), &daemon.url, &script), "avoid-rack (");
        daemon.submit("after", "command = 'sleep 600';;instances = 2").ok();
        until("both run", || cluster.running("after").len() == 2);
        assert!(
            cluster
                .running("after")
                .iter()
                .all(|task| task["slave_id"] == cluster.agents()[0]["id"])
        );
    }
}

#[test]
#[ignore = "needs the languages' tools"]
fn the_examples_and_every_stages_scaffold_pass_their_tests() {
    let script = format!(
        "cp -r {}/../examples/policies/. .
        ln -s \"$HAGGLE_NODE_MODULES\" javascript/node_modules
        for example in rust python javascript; do haggle policy test $example; done
        (cd rust && cargo clippy --release --quiet -- -D warnings)
        for stage in constraint partition decline reservation; do
            haggle policy new $stage --stage $stage && haggle policy test $stage
            haggle policy new py-$stage --stage $stage --lang python
        done
        (cd constraint && cargo test --release --quiet)
        # One component for Python's other three, since each takes long to compile.
        cd py-partition
        sed -i 's/^stages = .*/stages = [\"partition\", \"decline\", \"reservation\"]/; s/^.settings./&\\nseconds = \"\"\\nrole = \"\"/' policy.toml
        for stage in partition decline reservation; do cp ../py-$stage/policy.py $stage.py; done
        cat ../py-decline/cases.toml ../py-reservation/cases.toml >> cases.toml
        printf '%s\\n' 'import decline, partition, reservation' \
            'class Policy(partition.Policy, decline.Policy, reservation.Policy):' \
            '    def __init__(self, it): decline.Policy.__init__(self, it); reservation.Policy.__init__(self, it)' > policy.py
        haggle policy test",
        tests_folder().display()
    );
    assert_eq!(
        shell(&Scratch::new(), "", &script).matches("ok      it is deterministic").count(),
        8
    );
}
