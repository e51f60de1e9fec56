//! Reads the files that users write or save, and turns them into haggle's types.
//!
//! Each kind of file has a module: [`job`], [`config`], [`offers`], [`workload`], [`submissions`] and
//! [`credentials`]. Start with [`job`], which shows the pattern: [`document`] parses TOML or JSON,
//! [`format`](mod@format) says what a file is when it is the wrong kind, and an error names its
//! line where there is one. [`snippet`] renders that line for a terminal.

pub mod agents;
mod authorities;
pub mod config;
pub mod credentials;
mod data;
pub mod document;
mod file;
pub mod format;
pub mod job;
mod json;
pub mod limits;
mod location;
mod manifest;
mod names;
mod nulls;
pub mod offers;
mod properties;
mod quantity;
pub mod queue;
pub mod rule;
mod secret;
pub mod source;
pub mod submissions;
pub mod whole;
pub mod workload;

pub use self::authorities::authorities;
pub use self::data::policy_data;
pub use self::file::{MAX_COLLECTION, MAX_DOCUMENT, decode, read, read_text};
pub use self::location::{snippet, without_line};
pub use self::manifest::manifest;
pub use self::properties::properties;
pub use self::quantity::{duration, timestamp};
pub use self::secret::{secret, token};
