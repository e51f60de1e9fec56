//! Caps on a guest's memories, tables and instances.

use haggle_model::policy::Fault;
use wasmtime::ResourceLimiter;

/// The bytes that one element of a table is counted as. An element is one pointer, but a table is a
/// vector on the host's heap: it doubles as it grows, and the allocator keeps old copies for a while.
const ELEMENT_SIZE: usize = 4 * size_of::<usize>();

/// One budget for all of a guest's memories and tables together. (wasmtime's own limiter caps each
/// of them separately, and a guest can have many.)
pub(crate) struct MemoryLimiter {
    mebibytes: u32,
    /// What the guest may use besides `mebibytes`, to hold its data.
    extra_bytes: usize,
    used_bytes: usize,
}

impl MemoryLimiter {
    pub(crate) fn new(mebibytes: u32) -> Self {
        Self { mebibytes, extra_bytes: 0, used_bytes: 0 }
    }

    pub(crate) fn allow_more(&mut self, bytes: usize) {
        self.extra_bytes = self.extra_bytes.saturating_add(bytes);
    }

    /// Counts `bytes` against the budget. Passing the budget traps instead of failing the allocation,
    /// because this fault is more useful than the message of the guest's allocator.
    fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.used_bytes = self.used_bytes.saturating_add(bytes);
        if self.used_bytes.saturating_sub(self.extra_bytes)
            > (self.mebibytes as usize).saturating_mul(1 << 20)
        {
            return Err(wasmtime::Error::new(Fault::OutOfMemory(self.mebibytes)));
        }
        Ok(true)
    }
}

impl ResourceLimiter for MemoryLimiter {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        _maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current))
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        _maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current).saturating_mul(ELEMENT_SIZE))
    }

    /// A component made from Python has a few dozen core instances.
    fn instances(&self) -> usize {
        128
    }

    fn tables(&self) -> usize {
        16
    }

    fn memories(&self) -> usize {
        4
    }
}
