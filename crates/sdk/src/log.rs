//! Logging from a policy to haggle's log.

pub use crate::bindings::setup::haggle::policy::log::Level;

/// Writes one line to haggle's log. The host limits the length and the rate of lines.
///
/// In a native build, such as a unit test, the line goes to standard error.
pub fn write(level: Level, message: &str) {
    if cfg!(target_arch = "wasm32") {
        crate::bindings::setup::haggle::policy::log::write(level, message);
    } else {
        eprintln!("{level:?}: {message}");
    }
}
