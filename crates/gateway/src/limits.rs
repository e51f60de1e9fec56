//! The limits that several parts of the gateway share.

use std::time::Duration;

/// How many connections a framework has to the gateway.
pub(crate) const INBOUND_PER_FRAMEWORK: usize = 2;
/// How many connections haggle makes for a framework.
pub(crate) const OUTBOUND_PER_FRAMEWORK: usize = 3;
/// The largest body from a caller that has not subscribed, and so the largest SUBSCRIBE.
pub(crate) const MAX_UNSUBSCRIBED_BODY: usize = 1 << 20;
/// How long a peer may take over one action, such as accepting a connection.
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
