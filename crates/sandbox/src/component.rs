use std::fmt;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use haggle_model::policy::{Component, Fault, Guest, Limits, Manifest, Stage};
use wasmtime::component::{
    InstancePre, {self as wasm},
};

use crate::Runtime;
use crate::bindings::{constraint, decline, partition, reservation, setup};
use crate::guest::{Origin, State, WasmGuest};
use crate::log::Budget;

const SLOW_TO_COMPILE: usize = 4 << 20;

/// A policy's bytes, and its machine code once that is needed.
pub(crate) struct WasmComponent {
    runtime: Arc<Runtime>,
    bytes: Box<[u8]>,
    digest: String,
    manifest: Manifest,
    compiled: OnceLock<Arc<Compiled>>,
    /// Held while compiling. Why that last failed, under which limits, and when to try again.
    failure: Mutex<Option<(Limits, Fault, Instant)>>,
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
            failure: Mutex::default(),
            log_budget: Arc::default(),
        }
    }

    fn compiled(&self, limits: Limits) -> Result<&Arc<Compiled>, Fault> {
        let mut failure = self.failure.lock().unwrap_or_else(PoisonError::into_inner);
        match (self.compiled.get(), &*failure) {
            (Some(compiled), _) => Ok(compiled),
            (None, Some((tried, fault, retry))) if *tried == limits && Instant::now() < *retry => {
                Err(fault.clone())
            }
            (None, _) => {
                // The machine may only have been busy, but trying must not take much of its time.
                let start = Instant::now();
                let retry = || Instant::now() + Duration::from_secs(60).max(start.elapsed() * 20);
                let compiled = self
                    .compile(limits)
                    .inspect_err(|fault| *failure = Some((limits, fault.clone(), retry())))?;
                Ok(self.compiled.get_or_init(|| Arc::new(compiled)))
            }
        }
    }

    fn compile(&self, limits: Limits) -> Result<Compiled, Fault> {
        let Runtime { linker, cache, compiler } = &*self.runtime;
        // SAFETY: the code is what this program made of these bytes: just now, through a pipe from
        // its own child, or earlier, in a file of this user's whose checksum ties it to their digest.
        // wasmtime itself refuses code from another version.
        #[expect(unsafe_code, reason = "there is no safe way to load compiled code")]
        let load = |code: &[u8]| unsafe { wasm::Component::deserialize(linker.engine(), code) };
        let component = match cache.as_ref().and_then(|cache| load(&cache.get(&self.digest)?).ok())
        {
            Some(component) => component,
            None => {
                if self.bytes.len() > SLOW_TO_COMPILE {
                    tracing::info!(
                        "compiling `{}`, which is large and takes a while, once",
                        self.manifest.name
                    );
                }
                let code = crate::compiler::compile(compiler, &self.bytes, limits)?;
                cache.iter().for_each(|cache| cache.put(&self.digest, &code));
                load(&code).map_err(|error| Fault(format!("it does not load: {error:#}")))?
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
        let origin = Origin {
            compiled: self.compiled(limits)?.clone(),
            name: name.to_owned(),
            limits,
            log_budget: self.log_budget.clone(),
        };
        Ok(Box::new(WasmGuest::start(origin)?))
    }
}

impl fmt::Debug for WasmComponent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.manifest.name, self.digest)
    }
}
