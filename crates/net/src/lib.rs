//! What every port has in common: timeouts, a cap on connections, and a budget for bodies.
//!
//! A port that is full closes its least useful connection to take a new one, and a budget that is full
//! drops its oldest unfinished body. So idle or slow peers cannot keep anyone else out.

pub mod body;
pub mod browser;
pub mod connection;
pub mod descriptors;
pub mod http;
pub mod listener;
pub mod path;
