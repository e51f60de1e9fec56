//! Writing policies: the manual's guide, the SDKs, the scaffolds, the examples and released sources.

mod attach;
mod combined;
mod guide;
mod javascript;
mod python;
mod rust;

use std::path::Path;
use std::process::Command;

use crate::support::process::{Ran, Scratch};
use crate::support::{CACHE, tests_folder};

/// Installs the languages' tools, and returns the shell lines that put them to use.
fn install_tools() -> String {
    Ran::of(&mut Command::new(tests_folder().join("rigs/install-policy-tools"))).ok()
}

/// Runs `script` in `folder`, with haggle and the languages' tools on the path. The script finds the
/// example policies in `$EXAMPLES`, the released sources in `$RELEASED` and `$RELEASED_1_1`, and the tests'
/// own in `$FIXTURES`.
fn shell(folder: &Scratch, server: &str, script: &str) -> Ran {
    let tests = tests_folder();
    let tools = install_tools();
    let binary = Path::new(env!("CARGO_BIN_EXE_haggle")).parent().unwrap().display();
    // `npm install` would download the packages that the rig has installed already.
    let npm = r#"npm() { [ "$*" = install ] && ln -s "$HAGGLE_NODE_MODULES" node_modules; }"#;
    let mut bash = Command::new("bash");
    bash.args(["-euc", &format!("{tools}\nPATH={binary}:$PATH\n{npm}\n{script}")])
        .current_dir(folder.path(""))
        .env("EXAMPLES", tests.join("../examples/policies"))
        .env("RELEASED", tests.join("fixtures/released/policy-1.0.0"))
        .env("RELEASED_1_1", tests.join("fixtures/released/policy-1.1.0"))
        .env("FIXTURES", tests.join("fixtures/authoring"))
        .env("HAGGLE_SERVER", server)
        .env("HAGGLE_CACHE_DIR", CACHE)
        .env("CARGO_TARGET_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/policies"))
        .env_remove("LD_LIBRARY_PATH")
        .env_remove("RUSTC");
    Ran::of(&mut bash)
}
