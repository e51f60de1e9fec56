//! Caps on a guest's memories, tables and instances.

use wasmtime::ResourceLimiter;

/// What a table's element can cost the host. A table is a vector on its heap, which doubles, and the
/// allocator keeps the old copies for a while.
const ELEMENT_SIZE: usize = 4 * size_of::<usize>();

/// One budget for all of a guest's memories and tables together. (wasmtime's own limiter caps each
/// of them separately, and a guest can have many.)
pub(crate) struct MemoryLimiter {
    mebibytes: u32,
    used: usize,
}

impl MemoryLimiter {
    pub(crate) fn new(mebibytes: u32) -> Self {
        Self { mebibytes, used: 0 }
    }

    /// Running out is a trap, which says more than the guest's allocator would.
    fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.used = self.used.saturating_add(bytes);
        if self.used > (self.mebibytes as usize).saturating_mul(1 << 20) {
            wasmtime::bail!(
                "it needs over {} MiB of memory; see `limits.memory_mib`",
                self.mebibytes
            );
        }
        Ok(true)
    }
}

impl ResourceLimiter for MemoryLimiter {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current))
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current).saturating_mul(ELEMENT_SIZE))
    }

    /// A component made from Python has a few dozen.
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
