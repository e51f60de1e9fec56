//! Runs haggle's policies as WebAssembly components, with no capabilities.
//!
//! A guest gets one import, a rate-limited log. Fuel bounds each call, and its memory, tables and
//! results are capped. Floating point is deterministic, so equal inputs give equal answers.

mod bindings;
mod cache;
mod compiler;
mod component;
mod convert;
mod guest;
mod log;
mod manifest;
mod numbers;
mod resources;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use haggle_model::policy::Component;
use sha2::{Digest, Sha256};
use wasmtime::component::{HasSelf, Linker};
use wasmtime::{Config, Engine, WasmBacktraceDetails};

use crate::cache::Cache;
pub use crate::compiler::{COMPILE, compile_for_parent};
use crate::component::WasmComponent;
use crate::guest::State;
pub use crate::manifest::{LoadError, SECTION as MANIFEST_SECTION};

/// The largest component. One made from Python is about 18 MB.
pub const MAX_COMPONENT: usize = 64 << 20;

/// The stack that a thread needs to run guests: theirs, and ample room for the host's frames.
pub const STACK_SIZE: usize = 8 << 20;

/// Loads components. Equal bytes are compiled once, and only when they are first needed.
pub struct Sandbox {
    runtime: Arc<Runtime>,
    loaded: Mutex<HashMap<String, Weak<WasmComponent>>>,
}

/// The WebAssembly engine cannot run on this machine.
#[derive(Debug, thiserror::Error)]
#[error("cannot start the WebAssembly engine: {0:#}")]
pub struct EngineError(wasmtime::Error);

struct Runtime {
    linker: Linker<State>,
    cache: Option<Cache>,
    compiler: PathBuf,
}

impl Sandbox {
    /// A sandbox that keeps compiled code in the first of `caches` that can be made private. The
    /// `compiler` is this same program, which must hand [`COMPILE`] to [`compile_for_parent`].
    pub fn new(
        compiler: PathBuf,
        caches: impl IntoIterator<Item = PathBuf>,
    ) -> Result<Self, EngineError> {
        let engine = engine().map_err(EngineError)?;
        let mut linker = Linker::new(&engine);
        bindings::log::add_to_linker::<_, HasSelf<_>>(&mut linker, |state: &mut State| {
            &mut state.log
        })
        .map_err(EngineError)?;
        let cache = caches.into_iter().find_map(|folder| Cache::open(folder, &engine));
        Ok(Self {
            runtime: Arc::new(Runtime { linker, cache, compiler }),
            loaded: Mutex::default(),
        })
    }

    /// The component with this digest, if it is in use.
    pub fn find(&self, digest: &str) -> Option<Arc<dyn Component>> {
        Some(self.loaded.lock().unwrap_or_else(PoisonError::into_inner).get(digest)?.upgrade()?)
    }

    /// Reads the manifest in `bytes`, without compiling them.
    pub fn load(&self, bytes: &[u8]) -> Result<Arc<dyn Component>, LoadError> {
        let manifest = manifest::read(bytes)?;
        let digest = digest(bytes);
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(component) = loaded.get(&digest).and_then(Weak::upgrade) {
            return Ok(component);
        }
        let component =
            Arc::new(WasmComponent::new(self.runtime.clone(), bytes, digest.clone(), manifest));
        loaded.retain(|_, component| component.strong_count() > 0);
        loaded.insert(digest, Arc::downgrade(&component));
        Ok(component)
    }
}

/// The SHA-256 of `bytes`, in hexadecimal.
pub fn digest(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

fn engine() -> wasmtime::Result<Engine> {
    let mut config = Config::new();
    config
        .consume_fuel(true)
        .cranelift_nan_canonicalization(true)
        .wasm_relaxed_simd(false)
        .max_wasm_stack(512 << 10)
        .wasm_backtrace_max_frames(None)
        // By default this follows an environment variable, which the compiler's process is not given.
        .wasm_backtrace_details(WasmBacktraceDetails::Disable);
    Engine::new(&config)
}
