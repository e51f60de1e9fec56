//! Reporting states that the code should never reach.

/// Reports a state that only a bug in haggle can lead to.
///
/// It fails a test, and logs an error in a release, where the caller must then carry on as safely as
/// it can. Use it only where a type cannot rule the state out, and never for bad input.
#[macro_export]
macro_rules! impossible {
    ($($message:tt)+) => {{
        tracing::error!("this is a bug in haggle: {}", format_args!($($message)+));
        debug_assert!(false, $($message)+);
    }};
}
