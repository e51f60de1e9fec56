//! The gateway: a port that unmodified frameworks use in place of the master, so that haggle's policies
//! filter their offers.
//!
//! A framework takes this path:
//!
//! 1. The [`listener`] accepts its connection, and hands it to `v1` (HTTP) or `v0` (libprocess).
//! 2. On SUBSCRIBE, `subscribe` subscribes to the master with the framework's own credentials.
//! 3. The [`Gateway`] starts a `session` for it, and notes the session's `mailbox` in the `registry`.
//! 4. The session takes the framework's calls from that mailbox, and sends it events through an `outbox`.
//!    It talks to the master through an `upstream`.
//!
//! A session is a task that does the I/O for a [`FrameworkProxy`](haggle_engine::proxy::FrameworkProxy),
//! which makes the decisions. Each session has its own policy instances and its own bounded buffers, so
//! no framework can hold up another. All that the gateway needs of the daemon is in [`Services`].

mod context;
mod cram_md5;
mod driver_connection;
mod gateway;
mod leader;
mod limits;
pub mod listener;
mod mailbox;
mod notices;
mod outbox;
mod peer;
pub mod publish;
mod registry;
mod services;
mod session;
mod subscribe;
mod upstream;
mod v0;
mod v1;

pub use self::context::GatewaySettings;
pub use self::gateway::Gateway;
pub use self::leader::{FindLeader, GatewayLocation};
pub use self::services::{Commit, Observe, Reserve, Services, Share};
