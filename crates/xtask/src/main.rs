//! `cargo xtask policies` rebuilds the committed components: the stock policies, and the
//! misbehaving one that the tests use.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};
use wit_component::ComponentEncoder;

const TARGET: &str = "wasm32-unknown-unknown";

/// Folders of policy crates, and where their components go.
const BUILDS: [(&str, &str); 2] =
    [("policies", "crates/stock/components"), ("tests/policies", "tests/fixtures/components")];

/// What the components are built from, besides their own crates.
const SHARED_SOURCES: [&str; 4] =
    ["wit", "crates/sdk/Cargo.toml", "crates/sdk/src", "crates/resources/src"];

/// Holds the digest of the sources that the committed components were built from.
const STAMP: &str = "crates/stock/components/sources.sha256";

fn main() -> Result<()> {
    match env::args().nth(1).as_deref() {
        Some("policies") => build_policies(),
        _ => bail!("usage: cargo xtask policies"),
    }
}

fn build_policies() -> Result<()> {
    let mut crates = Vec::new();
    for (folder, output) in BUILDS {
        let folders = entries(&root().join(folder))?.into_iter();
        for path in folders.filter(|path| path.join("policy.toml").exists()) {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            crates.push((name, root().join(output)));
        }
    }
    let target_dir = env::var_os("CARGO_TARGET_DIR").map_or(root().join("target"), PathBuf::from);
    let status = cargo()?
        .args(["build", "--locked", "--profile=policy", "--target", TARGET, "--target-dir"])
        .arg(&target_dir)
        .args(crates.iter().map(|(name, _)| format!("--package=haggle-policy-{name}")))
        .status()
        .context("cannot run cargo")?;
    ensure!(status.success(), "the build failed; it needs `rustup target add {TARGET}`");

    for (name, output) in crates {
        let file = format!("haggle_policy_{}.wasm", name.replace('-', "_"));
        let module = fs::read(root().join(&target_dir).join(TARGET).join("policy").join(file))?;
        let component = ComponentEncoder::default().validate(true).module(&module)?.encode()?;
        fs::create_dir_all(&output)?;
        fs::write(output.join(format!("{name}.wasm")), &component)?;
        println!("{name}: {} KB", component.len() / 1000);
    }
    Ok(fs::write(root().join(STAMP), sources_digest()?)?)
}

/// Cargo from the toolchain in `HAGGLE_WASM_TOOLCHAIN` if that is set, with this machine's paths
/// kept out of what it builds.
fn cargo() -> Result<Command> {
    let mut cargo = Command::new("cargo");
    if let Some(toolchain) = env::var_os("HAGGLE_WASM_TOOLCHAIN") {
        let bin = Path::new(&toolchain).join("bin");
        cargo = Command::new(bin.join("cargo"));
        cargo.env("RUSTC", bin.join("rustc")).env_remove("LD_LIBRARY_PATH");
    }
    let default_home = env::home_dir().map(|home| home.join(".cargo"));
    let home = env::var_os("CARGO_HOME").map(PathBuf::from).or(default_home);
    let home = home.context("cannot find cargo's home")?;
    // Each registry's folder is named after its host.
    let remaps = entries(&home.join("registry/src"))?.into_iter();
    let flags: Vec<_> =
        remaps.map(|path| format!("--remap-path-prefix={}=/crates", path.display())).collect();
    cargo.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f")).current_dir(root());
    Ok(cargo)
}

fn sources_digest() -> Result<String> {
    let mut hasher = Sha256::new();
    let mut pending: Vec<PathBuf> = SHARED_SOURCES
        .into_iter()
        .chain(BUILDS.map(|b| b.0))
        .map(|path| root().join(path))
        .collect();
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(entries(&path)?);
        } else if path.extension().is_some_and(|e| e == "rs" || e == "toml" || e == "wit") {
            hasher.update(path.file_name().unwrap_or_default().as_encoded_bytes());
            hasher.update(fs::read_to_string(&path)?.replace("\r\n", "\n"));
        }
    }
    Ok(hex::encode(hasher.finalize()) + "\n")
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listing =
        fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))?;
    let mut paths = listing.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

#[test]
fn the_committed_components_are_no_older_than_their_sources() {
    let stamp = fs::read_to_string(root().join(STAMP)).unwrap();
    assert_eq!(stamp.trim(), sources_digest().unwrap().trim(), "run `cargo xtask policies`");
}
