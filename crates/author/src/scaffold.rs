//! The files of a new policy, and the copies of the WIT and the SDKs that it builds against.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use haggle_model::policy::Stage;

/// A language that haggle has templates for.
#[derive(Clone, Copy)]
pub enum Language {
    /// Built with cargo.
    Rust,
    /// Built with componentize-py.
    Python,
}

macro_rules! templates {
    ($($path:literal),* $(,)?) => {
        &[$(($path, include_str!(concat!("../templates/", $path)))),*]
    };
}

const TEMPLATES: &[(&str, &str)] = templates![
    "build.mjs",
    "cases/constraint.toml",
    "cases/decline.toml",
    "cases/partition.toml",
    "cases/reservation.toml",
    "python/constraint.py",
    "python/decline.py",
    "python/partition.py",
    "python/reservation.py",
    "python/haggle_exports.py",
    "python/haggle_sdk.py",
    "rust/constraint.rs",
    "rust/decline.rs",
    "rust/partition.rs",
    "rust/reservation.rs",
    "rust/manifest.toml",
    "rust/sdk.toml",
    "sdk/agent.rs",
    "sdk/bindings.rs",
    "sdk/constraint.rs",
    "sdk/decline.rs",
    "sdk/exports.rs",
    "sdk/field.rs",
    "sdk/lib.rs",
    "sdk/log.rs",
    "sdk/partition.rs",
    "sdk/policy.rs",
    "sdk/reservation.rs",
    "wit/setup.wit",
    "wit/stages.wit",
    "wit/types.wit",
    "wit/worlds.wit",
];

/// The folder, inside a policy's, that haggle keeps up to date.
pub(super) const KEPT: &str = ".haggle";

/// Makes the folder `name`, and gives the path of the source file in it.
pub fn create(name: &str, stage: Stage, language: Language) -> Result<&'static str> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    ensure!(
        is_plain && name.len() <= 64 && name.starts_with(|c: char| c.is_ascii_alphabetic()),
        "name a policy with up to 64 letters, digits, `-` and `_`, and start with a letter"
    );
    let folder = Path::new(name);
    fs::create_dir(folder).with_context(|| format!("cannot make the folder `{name}`"))?;
    let setting = match stage {
        Stage::Constraint => "avoid = \"The rack to keep work off; `old` by default\"\n",
        Stage::Partition => "",
        Stage::Decline => "seconds = \"For how long to refuse; 30 by default\"\n",
        Stage::Reservation => "role = \"The role to reserve for\"\n",
    };
    let manifest = format!(
        "manifest = 1\nname = \"{name}\"\nversion = \"0.1.0\"\ndescription = \"\"\nstages = [\"{stage}\"]\n\
         job_fields = [] # \"name\" and \"demand\", if it must see those of a job\n\n\
         [settings]\n{setting}\n[job_keys] # those that it reads from a job's [policy] table\n"
    );
    write(&folder.join("policy.toml"), &manifest)?;
    write(&folder.join("cases.toml"), template(&format!("cases/{stage}.toml")))?;
    write(&folder.join(".gitignore"), &format!("{KEPT}/\n*.wasm\ntarget/\n__pycache__/\n"))?;
    let source = match language {
        Language::Rust => {
            write(
                &folder.join("Cargo.toml"),
                &template("rust/manifest.toml").replace("{{name}}", name),
            )?;
            ("src/lib.rs", format!("rust/{stage}.rs"))
        }
        Language::Python => ("policy.py", format!("python/{stage}.py")),
    };
    write(&folder.join(source.0), template(&source.1))?;
    supply(folder, &[stage])?;
    Ok(source.0)
}

/// Brings [`KEPT`] up to date, with a world `mine` that serves `stages`.
pub(super) fn supply(folder: &Path, stages: &[Stage]) -> Result<()> {
    let kept = folder.join(KEPT);
    for (path, text) in TEMPLATES {
        match path.split_once('/') {
            Some(("sdk", name)) => write(&kept.join("sdk/src").join(name), text)?,
            Some(("wit", _)) => write(&kept.join("sdk").join(path), text)?,
            Some(("python", name)) if name.starts_with("haggle_") => write(&kept.join(name), text)?,
            None => write(&kept.join(path), text)?,
            Some(_) => {}
        }
    }
    write(
        &kept.join("sdk/Cargo.toml"),
        &template("rust/sdk.toml").replace("{{version}}", env!("CARGO_PKG_VERSION")),
    )?;
    let exports = String::from_iter(stages.iter().map(|stage| format!("    export {stage};\n")));
    write(
        &kept.join("sdk/wit/mine.wit"),
        &format!(
            "package haggle:policy@1.0.0;\n\nworld mine {{\n    include policy;\n{exports}}}\n"
        ),
    )
}

fn template(path: &str) -> &'static str {
    TEMPLATES.iter().find(|template| template.0 == path).map_or("", |template| template.1)
}

/// A file that is right already is left alone, so that nothing is rebuilt.
fn write(path: &Path, text: &str) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == text.as_bytes()) {
        return Ok(());
    }
    let written =
        path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, text));
    written.with_context(|| format!("cannot write {}", path.display()))
}
