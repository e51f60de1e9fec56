//! haggle's stock policies, as WebAssembly components that are embedded in the binary.
//!
//! The components are committed, so that building haggle needs no WebAssembly toolchain. Their
//! sources are in `policies/`, and `cargo xtask policies` rebuilds them.

/// Pairs each name with the bytes of `components/NAME.wasm`.
macro_rules! components {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_bytes!(concat!("../components/", $name, ".wasm")))),*]
    };
}

/// Each stock policy's name, and the bytes of its component.
pub const COMPONENTS: &[(&str, &[u8])] = components![
    "house-rules",
    "fair-share",
    "spark-constraints",
    "marathon-constraints",
    "cel",
    "binpack",
    "spread",
    "maintenance",
    "scarce",
    "least-stranded",
    "affinity",
    "offer-order",
    "reserved-first",
    "reserved-only",
    "spark-decline",
    "backoff",
    "sticky",
    "pool",
    "reclaim",
];
