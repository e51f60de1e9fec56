//! haggle's stock policies, built. `cargo xtask policies` rebuilds them from `policies/`.

macro_rules! components {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_bytes!(concat!("../components/", $name, ".wasm")))),*]
    };
}

/// Each stock policy's name and component.
pub const COMPONENTS: &[(&str, &[u8])] = components![
    "spark-constraints",
    "marathon-constraints",
    "cel",
    "binpack",
    "spread",
    "maintenance",
    "offer-order",
    "reserved-first",
    "reserved-only",
    "spark-decline",
    "backoff",
    "sticky",
    "pool",
];
