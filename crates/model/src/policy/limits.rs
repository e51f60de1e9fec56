//! Limits on the fuel, memory and compile time that a policy may use.

use serde::{Deserialize, Serialize};

/// What one policy may use. The defaults suit a policy written in Rust.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The fuel for any one call. A unit is about one WebAssembly instruction.
    pub fuel: u64,
    /// Extra fuel for each item that a call carries, such as a candidate or a source.
    pub fuel_per_item: u64,
    /// The memory of one instance, in MiB.
    pub memory_mib: u32,
    /// The size of any one answer, in KiB.
    pub result_kib: u32,
    /// The CPU time to compile the policy, in seconds.
    pub compile_seconds: u32,
    /// The memory to compile the policy, in MiB.
    pub compile_mib: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            fuel: 20_000_000,
            fuel_per_item: 100_000,
            memory_mib: 128,
            result_kib: 1024,
            compile_seconds: 120,
            compile_mib: 1024,
        }
    }
}

/// The fuel that some calls to a guest have used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FuelUsed {
    /// All the fuel that the calls used.
    pub total: u64,
    /// The part of `total` beyond what [`Limits::fuel_per_item`] gave for each call's items.
    pub overrun: u64,
}
