//! Which of a host's jobs no other agent could take. A drain would only stop those, so it leaves them alone.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use haggle_daemon::{Agents, Freshness, Leader};
use haggle_engine::{ClusterView, Planner};
use haggle_model::{JobId, ReasonCount};
use haggle_util::{RequestError, blocking};

/// Tasks are about to be killed on the strength of this list, so it is worth a longer wait than an explanation's.
const FRESHNESS: Freshness = Freshness { max_age: Duration::ZERO, timeout: Duration::from_secs(5) };

/// The jobs with a restartable task on the host that would fit on no other agent as it is now, each with the
/// commonest reason. Each job is tried as if it were the only one.
pub(crate) async fn unplaceable_jobs(
    hostname: &str,
    leader: &Leader,
    agents: &Arc<Agents>,
) -> Result<BTreeMap<JobId, String>, RequestError> {
    let list = agents.latest(leader.scheduler.master().await?, FRESHNESS).await?;
    let own_roles = leader.status().await?.roles;
    let (dry_run, jobs) = leader.scheduler.drain_dry_run(hostname.to_owned()).await?;
    let hostname = hostname.to_owned();
    blocking(move || {
        let view = |role: Option<&str>| {
            let roles = own_roles.iter().filter(|own| role.is_none_or(|role| role == *own));
            let mut offers: Vec<_> = roles.flat_map(|role| list.free_offers(role)).collect();
            offers.retain(|offer| offer.agent().hostname != hostname);
            offers.sort_by(|a, b| a.agent().id.cmp(&b.agent().id));
            ClusterView { offers, ..ClusterView::default() }
        };
        let mut reasons_by_job = Planner::default().explain(dry_run, view);
        let mut unplaceable = BTreeMap::new();
        for (name, id) in jobs {
            let reasons = reasons_by_job.remove(&name).unwrap_or_default();
            if !reasons.iter().any(ReasonCount::would_fit) {
                let commonest = reasons.into_iter().next().map(|reason| reason.message);
                unplaceable.insert(id, commonest.unwrap_or_else(|| "none is active".to_owned()));
            }
        }
        unplaceable
    })
    .await
}
