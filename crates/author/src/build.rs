//! Making a component with the language's own tools.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use haggle_input::MAX_DOCUMENT;
use haggle_model::policy::{Component, Manifest};
use haggle_sandbox::{MANIFEST_SECTION, MAX_COMPONENT};
use haggle_util::RequestError;
use serde_json::Value;
use wasm_encoder::{ComponentSection, CustomSection};
use wit_component::ComponentEncoder;

use super::scaffold;
use super::scaffold::KEPT;

const TARGET: &str = "wasm32-unknown-unknown";

/// A policy's folder.
pub struct Project {
    folder: PathBuf,
    manifest: Manifest,
    /// The manifest as it is written.
    text: String,
}

impl Project {
    /// Reads the manifest in `folder`.
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join("policy.toml");
        ensure!(
            path.exists(),
            "{} has no policy.toml; `haggle policy new` starts a policy",
            folder.display()
        );
        let text = haggle_input::read_text(&path, MAX_DOCUMENT)?;
        let manifest = haggle_input::manifest(&text).with_context(|| path.display().to_string())?;
        Ok(Self { folder: folder.to_owned(), manifest, text })
    }

    /// Whether the component has been built since any source last changed.
    pub fn is_up_to_date(&self) -> bool {
        let built = fs::metadata(self.component()).and_then(|it| it.modified()).ok();
        built.is_some() && built > last_change(&self.folder)
    }

    /// Builds the component, and writes it to [`Self::component`].
    pub fn build(&self) -> Result<Arc<dyn Component>> {
        scaffold::supply(&self.folder, &self.manifest.stages)?;
        let has = |file| self.folder.join(file).exists();
        let mut bytes = match () {
            () if has("Cargo.toml") => self.rust()?,
            () if has("policy.py") => self.python()?,
            () if has("policy.js") => self.javascript()?,
            () => {
                bail!("{} has none of Cargo.toml, policy.py and policy.js", self.folder.display())
            }
        };
        CustomSection { name: MANIFEST_SECTION.into(), data: self.text.as_bytes().into() }
            .append_to_component(&mut bytes);
        let (component, path) = (haggle_catalog::sandbox(None)?.load(&bytes)?, self.component());
        // A daemon may be following the file.
        let draft = self.folder.join(KEPT).join("draft.wasm");
        fs::write(&draft, &bytes)
            .and_then(|()| fs::rename(draft, &path))
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(component)
    }

    /// Where the built component is.
    pub fn component(&self) -> PathBuf {
        self.folder.join(format!("{}.wasm", self.manifest.name.replace('/', "_")))
    }

    fn rust(&self) -> Result<Vec<u8>> {
        let hint = "install Rust from https://rustup.rs";
        let libraries = self
            .run(Command::new("rustc").args(["--print=target-libdir", "--target", TARGET]), hint)?;
        if !Path::new(libraries.trim()).exists() {
            return Err(RequestError::Unavailable(format!(
                "Rust has no WebAssembly target here; run `rustup target add {TARGET}`"
            ))
            .into());
        }
        let flags =
            ["build", "--release", "--message-format=json-render-diagnostics", "--target", TARGET];
        let messages = self.run(Command::new("cargo").args(flags), hint)?;
        let files = messages
            .lines()
            .flat_map(serde_json::from_str::<Value>)
            .filter_map(|mut it| Some(it.get_mut("filenames")?.take()));
        let files = files.flat_map(serde_json::from_value::<Vec<PathBuf>>).flatten();
        let module = files.rev().find(|file| file.extension().is_some_and(|it| it == "wasm"));
        let module = module.context(
            "cargo made no module; Cargo.toml needs `crate-type = [\"cdylib\"]` under [lib]",
        )?;
        let component = ComponentEncoder::default()
            .validate(true)
            .module(&haggle_input::read(&module, MAX_COMPONENT)?)
            .and_then(|it| it.encode());
        component.context("the module is not a policy; does the crate call `haggle_sdk::export!`?")
    }

    fn python(&self) -> Result<Vec<u8>> {
        let mut command = Command::new("componentize-py");
        command.args([
            "-d",
            &format!("{KEPT}/sdk/wit"),
            "-w",
            "mine",
            "componentize",
            "--stub-wasi",
            "haggle_exports",
        ]);
        self.run(
            command.args(["-p", ".", "-p", KEPT, "-o", &format!("{KEPT}/bare.wasm")]),
            "run `pip install componentize-py==0.25.1`",
        )?;
        self.bare()
    }

    fn javascript(&self) -> Result<Vec<u8>> {
        if !self.folder.join("node_modules/@bytecodealliance/componentize-js").exists() {
            let hint = "run `npm install --save-dev @bytecodealliance/componentize-js@0.23.0` in the policy's folder";
            return Err(
                RequestError::Unavailable(format!("componentize-js is missing; {hint}")).into()
            );
        }
        let paths = ["build.mjs", "sdk/wit", "bare.wasm"].map(|path| format!("{KEPT}/{path}"));
        self.run(Command::new("node").args(paths), "install Node.js 20 or later")?;
        self.bare()
    }

    fn bare(&self) -> Result<Vec<u8>> {
        haggle_input::read(&self.folder.join(KEPT).join("bare.wasm"), MAX_COMPONENT)
    }

    /// Gives what `command` prints. Its complaints go to the user as they come.
    fn run(&self, command: &mut Command, how_to_get: &str) -> Result<String> {
        let program = command.get_program().to_string_lossy().into_owned();
        match command.current_dir(&self.folder).stderr(Stdio::inherit()).output() {
            Ok(output) if output.status.success() => {
                Ok(String::from_utf8_lossy(&output.stdout).into_owned())
            }
            Ok(_) => Err(RequestError::Refused(format!("{program} failed")).into()),
            Err(error) if error.kind() == ErrorKind::NotFound => Err(RequestError::Unavailable(
                format!("`{program}` is not on the PATH; {how_to_get}"),
            )
            .into()),
            Err(error) => Err(error).with_context(|| format!("cannot run {program}")),
        }
    }
}

/// When a source under `path` last changed.
fn last_change(path: &Path) -> Option<SystemTime> {
    let entries = fs::read_dir(path).ok()?.flatten().filter(|entry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        !name.starts_with('.')
            && !name.ends_with(".wasm")
            && !["target", "node_modules", "__pycache__", "cases.toml"].contains(&&*name)
    });
    let change = |entry: fs::DirEntry| match entry.file_type().ok()?.is_dir() {
        true => last_change(&entry.path()),
        false => fs::metadata(entry.path()).ok()?.modified().ok(),
    };
    entries.filter_map(change).max()
}
