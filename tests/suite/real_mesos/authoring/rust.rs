//! Policies in Rust: the example, the scaffolds, and the released sources.

use haggle_model::policy::Stage;

use super::shell;
use crate::support::process::Scratch;

/// A shell function that tests the policy in a folder. It builds every policy in the same other folder, so
/// that cargo compiles the SDK only once.
const TEST: &str = r#"test_policy() {
    mkdir -p built
    cp -r "$1"/{Cargo.toml,policy.toml,cases.toml,src} built
    haggle policy test built
}"#;

#[test]
#[ignore = "needs the languages' tools"]
fn the_example_the_scaffolds_and_the_released_sources_pass_their_tests() {
    let stages: Vec<_> = Stage::all().map(Stage::name).collect();
    let script = r#"
        test_policy "$EXAMPLES/rust"
        (cd built && cargo clippy --release --quiet -- -D warnings)
        for stage in $stages; do
            haggle policy new $stage --stage $stage
            test_policy $stage
            if [ $stage = constraint ]; then (cd built && cargo test --release --quiet); fi
        done

        # The release left this in every policy's folder.
        echo 'package haggle:policy@1.0.0; world mine { include policy; }' > built/.haggle/sdk/wit/mine.wit
        test_policy "$RELEASED/examples/rust"
        test ! -e built/.haggle/sdk/wit/mine.wit
        for stage in constraint partition decline reservation; do
            sed "s/{{name}}/released-$stage/" "$RELEASED/scaffolds/rust/manifest.toml" > $stage/Cargo.toml
            cp "$RELEASED/scaffolds/rust/$stage.rs" $stage/src/lib.rs
            cp "$RELEASED/scaffolds/cases/$stage.toml" $stage/cases.toml
            test_policy $stage
        done
        for stage in admission queue preemption; do
            cp "$RELEASED_1_1/rust/$stage.rs" $stage/src/lib.rs
            cp "$RELEASED_1_1/manifests/$stage.toml" $stage/policy.toml
            cp "$RELEASED_1_1/cases/$stage.toml" $stage/cases.toml
            test_policy $stage
        done"#;
    let script = format!("{TEST}\nstages='{}'{script}", stages.join(" "));
    let printed = shell(&Scratch::new(), "", &script).ok();
    assert_eq!(printed.matches("ok      case: ").count(), 1 + stages.len() + 5 + 3);
}
