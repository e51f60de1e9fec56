//! Settings for mimalloc.

use libmimalloc_sys::{mi_option_get, mi_option_set, mi_option_t};

/// `mi_option_purge_delay`, which the bindings do not name. Should mimalloc renumber its options, this
/// one is left alone unless it happens to have the same default.
const PURGE_DELAY: mi_option_t = 15;
/// mimalloc's default for [`PURGE_DELAY`].
const DEFAULT_MILLIS: std::ffi::c_long = 1000;

/// Keeps freed memory for ten seconds, unless `MIMALLOC_PURGE_DELAY` says otherwise.
///
/// mimalloc's default is one second, which is also a master's allocation interval. Each round would
/// then fetch its pages from the kernel again: with 1.1 s between rounds, `fill-1k` in `bench/spark`
/// takes a third longer, and `decline-10k` two thirds longer.
pub(crate) fn keep_freed_memory() {
    #[expect(unsafe_code, reason = "mimalloc's options have no safe interface")]
    // SAFETY: these only read and write a number, and `main` has started no other thread yet.
    unsafe {
        if mi_option_get(PURGE_DELAY) == DEFAULT_MILLIS {
            mi_option_set(PURGE_DELAY, 10 * DEFAULT_MILLIS);
        }
    }
}
