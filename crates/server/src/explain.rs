//! Works out why jobs wait, and which offers a framework is shown.
//!
//! An explanation rests on each agent's latest offer, which the daemon's telemetry remembers. Such an
//! offer can be many minutes old. A master tells a framework nothing when it drains or deactivates an
//! agent, or when other frameworks fill one: it just makes no more offers. So the remembered offers
//! are corrected with the master's list of agents, which [`Agents`](haggle_daemon::Agents) fetches.

mod drain;
mod frameworks;
mod jobs;
mod known_cluster;

use std::time::Duration;

use haggle_api::Why;
use haggle_daemon::Freshness;
use haggle_model::{ReasonCount, Timestamp};
use haggle_util::clock;

pub(crate) use self::drain::unplaceable_instances;
pub(crate) use self::frameworks::framework;
pub(crate) use self::jobs::Explanation;

/// An explanation asks for a new list of agents, so that an operator who has just drained an agent
/// sees the effect. It waits only briefly, so that `job list` stays quick.
const FRESHNESS: Freshness = Freshness { max_age: Duration::ZERO, timeout: Duration::from_secs(1) };

/// Builds the API's answer. The next expiry of a refusal is given only together with some reasons.
fn why(summary: String, reasons: Vec<ReasonCount>, next_expiry: Option<Timestamp>) -> Why {
    let next_expiry = if reasons.is_empty() { None } else { next_expiry.map(clock::rfc3339) };
    Why { summary, steps: reasons, sharing: None, next_expiry }
}
