//! Lines for haggle's log, which limits their length and rate. Natively they go to standard error.

pub use crate::bindings::setup::haggle::policy::log::Level;

/// Writes one line.
pub fn write(level: Level, message: &str) {
    if cfg!(target_arch = "wasm32") {
        crate::bindings::setup::haggle::policy::log::write(level, message);
    } else {
        eprintln!("{level:?}: {message}");
    }
}
