//! Writes the files of a new policy, and the copies of the WIT and the SDKs that it builds against.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use haggle_model::policy::Stage;
use haggle_model::text;

use crate::templates::{self, Template};

/// The folder inside a policy's folder that haggle writes, and brings up to date on every build.
pub(crate) const SUPPORT_FOLDER: &str = ".haggle";

/// The file in the support folder that [`write_world`] writes.
const WORLD: &str = "sdk/wit/mine.wit";

/// A language that haggle has templates for.
#[derive(Clone, Copy)]
pub enum Language {
    /// Rust, built with cargo.
    Rust,
    /// Python, built with componentize-py.
    Python,
    /// TypeScript, built with tsc and componentize-js.
    TypeScript,
}

/// Creates the folder `name` with a working policy for `stage` in it. Returns the path, within that
/// folder, of the source file for the author to edit.
pub fn create(name: &str, stage: Stage, language: Language) -> Result<&'static str> {
    ensure!(
        text::is_identifier(name) && name.starts_with(|c: char| c.is_ascii_alphabetic()),
        "name a policy with up to 64 letters, digits, `-` and `_`, and start with a letter"
    );
    let folder = Path::new(name);
    fs::create_dir(folder).with_context(|| format!("cannot make the folder `{name}`"))?;
    let instantiate = |template: &str, file: &str| {
        write(&folder.join(file), &templates::get(template)?.replace("{{name}}", name))
    };

    instantiate(&format!("manifests/{stage}.toml"), "policy.toml")?;
    instantiate(&format!("cases/{stage}.toml"), "cases.toml")?;
    let ignored = format!("{SUPPORT_FOLDER}/\n*.wasm\ntarget/\n__pycache__/\nnode_modules/\n");
    write(&folder.join(".gitignore"), &ignored)?;
    let (source_template, source_file) = match language {
        Language::Rust => {
            instantiate("rust/manifest.toml", "Cargo.toml")?;
            (format!("rust/{stage}.rs"), "src/lib.rs")
        }
        Language::Python => (format!("python/{stage}_policy.py"), "policy.py"),
        Language::TypeScript => {
            instantiate("typescript/project/package.json", "package.json")?;
            instantiate("typescript/project/tsconfig.json", "tsconfig.json")?;
            (format!("typescript/{stage}.ts"), "policy.ts")
        }
    };
    instantiate(&source_template, source_file)?;
    update_support_folder(folder)?;
    Ok(source_file)
}

/// Writes the SDKs, the WIT and the JavaScript build script to the [`SUPPORT_FOLDER`] of the policy
/// in `folder`.
pub(crate) fn update_support_folder(folder: &Path) -> Result<()> {
    let support = folder.join(SUPPORT_FOLDER);
    for Template { path, text } in templates::ALL {
        let destination = match path.split_once('/') {
            Some(("sdk", name)) => support.join("sdk/src").join(name),
            Some(("wit", name)) => support.join("sdk/wit").join(name),
            Some(("python", name)) if name.starts_with("haggle_") => support.join(name),
            Some(("javascript", _)) => support.join(path),
            Some(("typescript", name)) if name.starts_with("sdk/") => support.join(path),
            // The other templates are only for a new policy's own files.
            _ => continue,
        };
        write(&destination, text)?;
    }

    // A world from an earlier version of the WIT would not parse beside this one.
    _ = fs::remove_file(support.join(WORLD));

    let sdk_manifest =
        templates::get("rust/sdk.toml")?.replace("{{version}}", env!("CARGO_PKG_VERSION"));
    write(&support.join("sdk/Cargo.toml"), &sdk_manifest)
}

/// Adds a world `mine`, which exports the interfaces of `stages`, to the WIT of the policy in `folder`.
/// Python and JavaScript are built against that world.
pub(crate) fn write_world(folder: &Path, stages: &[Stage]) -> Result<()> {
    let exports: String =
        interfaces(stages).iter().map(|name| format!("    export {name};\n")).collect();
    let world = format!(
        "package haggle:policy@1.1.0;\n\nworld mine {{\n    include policy;\n{exports}}}\n"
    );
    write(&folder.join(SUPPORT_FOLDER).join(WORLD), &world)
}

/// The interfaces that a policy for `stages` exports, if it is written in Python, JavaScript or
/// TypeScript. The SDKs answer for the optional ones that a policy does not implement.
fn interfaces(stages: &[Stage]) -> Vec<&'static str> {
    let mut names = vec!["data"];
    for &stage in stages {
        names.push(stage.name());
        if stage == Stage::Decline {
            names.push("timed-decline");
        } else if stage == Stage::Reservation {
            names.push("timed-reservation");
        }
    }
    names
}

/// Writes a file and creates its folder. A file that already holds `text` is not touched, so that
/// build tools see no change.
fn write(path: &Path, text: &str) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == text.as_bytes()) {
        return Ok(());
    }
    let cannot_write = || format!("cannot write {}", path.display());
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder).with_context(cannot_write)?;
    }
    fs::write(path, text).with_context(cannot_write)
}
