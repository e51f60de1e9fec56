//! A wasmtime store that enforces a policy's limits on each call.

use haggle_model::policy::{Fault, FuelUsed, Limits};
use haggle_model::text;
use wasmtime::{Engine, Store, Trap};

use crate::backtrace::{self, Functions};
use crate::limiter::MemoryLimiter;
use crate::log::Log;

/// The most characters of a panic's message in a fault, which leaves room for the functions' names.
const MAX_CAUSE: usize = 300;

/// How many bytes of memory a guest may use for each byte of its data, besides its own limit. Parsed
/// JSON takes many times the size of its text.
const MEMORY_PER_DATA_BYTE: usize = 24;

/// Everything that the host keeps for a guest, and so everything that the guest can affect.
pub(crate) struct HostState {
    log: Log,
    limiter: MemoryLimiter,
}

impl HostState {
    pub(crate) fn log(&mut self) -> &mut Log {
        &mut self.log
    }
}

/// A store that is given fuel for one call at a time. Each instance has its own, since a trap
/// poisons the whole store.
pub(crate) struct MeteredStore {
    store: Store<HostState>,
    limits: Limits,
    fuel_used: FuelUsed,
}

impl MeteredStore {
    pub(crate) fn new(engine: &Engine, log: Log, limits: Limits) -> Self {
        let limiter = MemoryLimiter::new(limits.memory_mib);
        let mut store = Store::new(engine, HostState { log, limiter });
        store.limiter(|state| &mut state.limiter);
        // wasmtime's "hostcall fuel" is the number of bytes that a guest may pass to the host at once.
        store.set_hostcall_fuel((limits.result_kib as usize).saturating_mul(1 << 10));
        Self { store, limits, fuel_used: FuelUsed::default() }
    }

    /// Makes one call into the guest, with the fuel for a call that carries `item_count` items.
    pub(crate) fn call<T>(
        &mut self,
        item_count: usize,
        call: impl FnOnce(&mut Store<HostState>) -> wasmtime::Result<T>,
    ) -> Result<T, Fault> {
        let item_fuel = self.limits.fuel_per_item.saturating_mul(item_count.max(1) as u64);
        let fuel = self.limits.fuel.saturating_add(item_fuel);
        self.store.data_mut().log.begin_call(item_count);
        let result = self.store.set_fuel(fuel).and_then(|()| call(&mut self.store));

        let used = fuel.saturating_sub(self.store.get_fuel().unwrap_or(0));
        let overrun = used.saturating_sub(item_fuel);
        self.fuel_used.total = self.fuel_used.total.saturating_add(used);
        self.fuel_used.overrun = self.fuel_used.overrun.saturating_add(overrun);
        result.map_err(|error| self.fault(&error))
    }

    /// Raises the limit on memory for a guest that is about to be given data of this size.
    pub(crate) fn make_room_for_data(&mut self, bytes: usize) {
        self.store.data_mut().limiter.allow_more(bytes.saturating_mul(MEMORY_PER_DATA_BYTE));
    }

    /// The fuel used since the last call of [`Self::take_fuel`].
    pub(crate) fn pending_fuel(&self) -> FuelUsed {
        self.fuel_used
    }

    /// Returns the fuel used since the last call of this method.
    pub(crate) fn take_fuel(&mut self) -> FuelUsed {
        std::mem::take(&mut self.fuel_used)
    }

    /// Classifies the error of a failed call.
    fn fault(&self, error: &wasmtime::Error) -> Fault {
        if let Some(fault) = error.downcast_ref::<Fault>() {
            return fault.clone();
        }
        match (error.downcast_ref::<Trap>(), self.store.data().log.last_error()) {
            (Some(Trap::OutOfFuel), _) => Fault::OutOfFuel,
            (Some(Trap::UnreachableCodeReached), Some(panic_message)) => Fault::Trap(
                text::one_line(panic_message, MAX_CAUSE)
                    + &backtrace::describe(error, Functions::Rust),
            ),
            (Some(trap), _) => {
                Fault::Trap(trap.to_string() + &backtrace::describe(error, Functions::All))
            }
            (None, _) => {
                let cause = error.root_cause().to_string();
                // wasmtime has no error type for running out of hostcall fuel.
                if cause.contains("fuel") { Fault::AnswerTooLarge } else { Fault::Trap(cause) }
            }
        }
    }
}
