//! Finding a component's manifest without compiling it.

use haggle_model::policy::Manifest;
use haggle_model::text;
use wasmparser::{Parser, Payload};

use crate::MAX_COMPONENT;

/// The name of the custom section that holds the manifest.
pub const SECTION: &str = "haggle.manifest";
const MAX_MANIFEST: usize = 64 << 10;

/// Why some bytes are not a policy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LoadError {
    /// They are over [`MAX_COMPONENT`].
    #[error("it is over the limit of 64 MiB")]
    TooLarge,
    /// They do not start as WebAssembly does.
    #[error("it is not WebAssembly")]
    NotWasm,
    /// They are a core module.
    #[error("it is a core module, not a component; `wasm-tools component new` makes one of it")]
    CoreModule,
    /// They are cut short or malformed.
    #[error("it is damaged or cut short: {0} at byte {1}")]
    Damaged(String, usize),
    /// There is no manifest.
    #[error("it has no manifest: there is no `{SECTION}` section")]
    NoManifest,
    /// The manifest is unusable.
    #[error("its manifest is unusable: {0}")]
    BadManifest(String),
}

pub(crate) fn read(bytes: &[u8]) -> Result<Manifest, LoadError> {
    if bytes.len() > MAX_COMPONENT {
        return Err(LoadError::TooLarge);
    }
    if Parser::is_core_wasm(bytes) {
        return Err(LoadError::CoreModule);
    }
    if !Parser::is_component(bytes) {
        return Err(LoadError::NotWasm);
    }
    // The last one counts, so that a tool can append a manifest to any component.
    let mut section = None;
    for payload in Parser::new(0).parse_all(bytes) {
        match payload
            .map_err(|error| LoadError::Damaged(error.message().to_owned(), error.offset()))?
        {
            Payload::CustomSection(custom) if custom.name() == SECTION => {
                section = Some(custom.data())
            }
            _ => {}
        }
    }
    parse(section.ok_or(LoadError::NoManifest)?)
        .map_err(|why| LoadError::BadManifest(text::one_line(&why, 300)))
}

fn parse(bytes: &[u8]) -> Result<Manifest, String> {
    if bytes.len() > MAX_MANIFEST {
        return Err("it is over the limit of 64 KiB".to_owned());
    }
    let manifest: Manifest = toml::from_slice(bytes).map_err(|error| error.message().to_owned())?;
    if manifest.manifest != 1 {
        return Err(format!(
            "it is of version {}, and this haggle reads version 1",
            manifest.manifest
        ));
    }
    // These are printed as they are.
    let is_word = |word: &String| {
        (1..=128).contains(&word.len()) && word.bytes().all(|b| b.is_ascii_graphic())
    };
    let keys = manifest.settings.keys().chain(manifest.job_keys.keys());
    if let Some(word) = keys.chain([&manifest.name, &manifest.version]).find(|word| !is_word(word))
    {
        return Err(format!("`{word}` must be 1 to 128 visible ASCII characters"));
    }
    Ok(manifest)
}
