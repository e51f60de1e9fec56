//! Runs haggle's policies as WebAssembly components, with no capabilities.
//!
//! A guest gets one import, a rate-limited log. Fuel bounds each call, and its memory, tables and
//! results are capped. Floating point is deterministic, so equal inputs give equal answers.
//!
//! Start at [`Sandbox::load`], which turns bytes into a
//! [`Component`](haggle_model::policy::Component). From there:
//!
//! 1. `component` has the bytes compiled when the first instance is needed. `compiler` does that in
//!    a child process, and `cache` keeps the result on disk.
//! 2. `exports` finds the stages' interfaces in the machine code.
//! 3. `guest` is one instance. It converts each call's arguments with `convert`, and makes the call
//!    in a `store`, which enforces the limits.

mod backtrace;
mod bindings;
mod cache;
mod compiler;
mod component;
mod convert;
mod exports;
mod extensions;
mod guest;
mod interfaces;
mod limiter;
mod log;
mod manifest;
mod numbers;
mod runtime;
mod sandbox;
mod sharing;
mod store;

pub use crate::compiler::{COMPILE, SMALL_ARENA, compile_for_parent, set_soft_limit};
pub use crate::interfaces::Interfaces;
pub use crate::log::LOG_TARGET;
pub use crate::manifest::{
    LoadError, MAX_COMPONENT, SECTION as MANIFEST_SECTION, read as read_manifest,
};
pub use crate::runtime::{EngineError, STACK_SIZE};
pub use crate::sandbox::{Sandbox, digest};
