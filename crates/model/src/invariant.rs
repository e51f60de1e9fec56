//! Reporting states that the code should never reach.

/// Reports a state that only a bug in haggle can lead to.
///
/// A debug build panics, which fails a test. A release build only logs an error, so the caller must
/// carry on as safely as it can.
///
/// Use this only where a type cannot rule the state out, and never for bad input.
#[macro_export]
macro_rules! impossible {
    ($($message:tt)+) => {{
        tracing::error!("this is a bug in haggle: {}", format_args!($($message)+));
        debug_assert!(false, $($message)+);
    }};
}
