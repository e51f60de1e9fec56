//! Which of a host's tasks no other agent could take.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use haggle_daemon::{Agents, Freshness, Leader};
use haggle_engine::Planner;
use haggle_model::JobId;
use haggle_util::{RequestError, blocking};

/// Tasks are about to be killed on the strength of this list, so it is worth a longer wait than an explanation's.
const FRESHNESS: Freshness = Freshness { max_age: Duration::ZERO, timeout: Duration::from_secs(5) };

/// The restartable instances on a host that would not fit in what the other agents have free, each by its job and its
/// number, with the reason. What is unreserved counts once for each of haggle's roles.
pub(crate) async fn unplaceable_instances(
    hostname: &str,
    leader: &Leader,
    agents: &Arc<Agents>,
) -> Result<BTreeMap<(JobId, u32), String>, RequestError> {
    let list = agents.latest(leader.scheduler.master().await?, FRESHNESS).await?;
    let roles = leader.status().await?.roles;
    let trial = leader.scheduler.drain_trial(hostname.to_owned()).await?;
    blocking(move || {
        let offers = roles.iter().flat_map(|role| list.free_offers(role)).collect();
        trial.run(&mut Planner::default(), offers)
    })
    .await
}
