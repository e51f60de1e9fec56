use std::fmt;
use std::sync::{Arc, OnceLock};

use haggle_engine::policy::{Component, Fault, Guest, Limits, Manifest, Stage};
use wasmtime::component::{self as wasm, InstancePre};

use crate::Runtime;
use crate::bindings::{constraint, decline, partition, reservation, setup};
use crate::guest::{State, WasmGuest};
use crate::log::Budget;

/// A policy's bytes, and its machine code once that is needed.
pub(crate) struct WasmComponent {
    runtime: Arc<Runtime>,
    bytes: Box<[u8]>,
    digest: String,
    manifest: Manifest,
    compiled: OnceLock<Result<Compiled, Fault>>,
    /// Shared by its instances, so that trapping does not earn a new one.
    log_budget: Arc<Budget>,
}

/// Machine code, and where its exports are.
pub(crate) struct Compiled {
    pub(crate) pre: InstancePre<State>,
    pub(crate) setup: setup::GuestIndices,
    pub(crate) constraint: Option<constraint::GuestIndices>,
    pub(crate) partition: Option<partition::GuestIndices>,
    pub(crate) decline: Option<decline::GuestIndices>,
    pub(crate) reservation: Option<reservation::GuestIndices>,
}

impl WasmComponent {
    pub(crate) fn new(
        runtime: Arc<Runtime>,
        bytes: &[u8],
        digest: String,
        manifest: Manifest,
    ) -> Self {
        Self {
            runtime,
            bytes: bytes.into(),
            digest,
            manifest,
            compiled: OnceLock::new(),
            log_budget: Arc::default(),
        }
    }

    fn compile(&self) -> Result<Compiled, Fault> {
        let Runtime { linker, cache } = &*self.runtime;
        let component =
            match cache.as_ref().and_then(|cache| cache.get(linker.engine(), &self.digest)) {
                Some(component) => component,
                None => {
                    let component = wasm::Component::from_binary(linker.engine(), &self.bytes)
                        .map_err(|error| Fault(format!("it does not compile: {error:#}")))?;
                    cache.iter().for_each(|cache| cache.put(&self.digest, &component));
                    component
                }
            };
        let pre = linker.instantiate_pre(&component).map_err(|error| {
            Fault(format!("a policy can import nothing but `haggle:policy/log@1`: {error:#}"))
        })?;
        let serves = |stage| self.manifest.stages.contains(&stage);
        let link = || -> wasmtime::Result<Compiled> {
            Ok(Compiled {
                setup: setup::GuestIndices::new(&pre)?,
                constraint: serves(Stage::Constraint)
                    .then(|| constraint::GuestIndices::new(&pre))
                    .transpose()?,
                partition: serves(Stage::Partition)
                    .then(|| partition::GuestIndices::new(&pre))
                    .transpose()?,
                decline: serves(Stage::Decline)
                    .then(|| decline::GuestIndices::new(&pre))
                    .transpose()?,
                reservation: serves(Stage::Reservation)
                    .then(|| reservation::GuestIndices::new(&pre))
                    .transpose()?,
                pre: pre.clone(),
            })
        };
        link()
            .map_err(|error| Fault(format!("it does not export what its manifest says: {error:#}")))
    }
}

impl Component for WasmComponent {
    fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    fn digest(&self) -> &str {
        &self.digest
    }

    fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    fn instantiate(&self, name: &str, limits: Limits) -> Result<Box<dyn Guest>, Fault> {
        let compiled =
            self.compiled.get_or_init(|| self.compile()).as_ref().map_err(Fault::clone)?;
        Ok(Box::new(WasmGuest::start(compiled, State::new(name, limits, self.log_budget.clone()))?))
    }
}

impl fmt::Debug for WasmComponent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.manifest.name, self.digest)
    }
}
