//! Why jobs wait. Every route that gives a job's reasons takes them from an [`Explanation`], so no two
//! routes can disagree.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use haggle_api::Why;
use haggle_client::http::Url;
use haggle_daemon::{Agents, JobWait, Telemetry};
use haggle_engine::{DryRun, Planner};
use haggle_model::text::count;
use haggle_model::{JobName, ReasonCount};
use haggle_util::{RequestError, blocking, clock, lock};
use tokio::sync::Semaphore;

use super::known_cluster::KnownCluster;
use super::{FRESHNESS, why};

/// Limits how many dry runs are under way at once, since each starts its own instances of the policies.
static DRY_RUNS: Semaphore = Semaphore::const_new(2);

/// The planner of the last dry run whose policies had data. A new instance would parse that data again.
static IDLE_PLANNER: Mutex<Option<Planner>> = Mutex::new(None);

const NO_OFFER: &str = "No offer has come: no agent has anything free for haggle's roles, or other frameworks are holding it.";

/// Why each of the jobs in a dry run waits.
pub(crate) struct Explanation {
    reasons: BTreeMap<JobName, Vec<ReasonCount>>,
    cluster: KnownCluster,
}

impl Explanation {
    /// Runs the policies on the waiting jobs of `dry_run` and each agent's latest offers. Nothing is
    /// launched or declined.
    pub(crate) async fn of(
        dry_run: DryRun,
        master: Option<Url>,
        telemetry: &Telemetry,
        agents: &Arc<Agents>,
    ) -> Result<Self, RequestError> {
        let now = clock::now();
        let mut offers = Vec::new();
        let mut agent_list = None;
        let mut permit = None;
        if dry_run.needs_cluster_view() {
            offers = telemetry.decision_history().own_offers();
            agent_list = agents.latest(master, FRESHNESS).await.ok();
            permit = DRY_RUNS.acquire().await.ok();
        }
        blocking(move || {
            // The permit is held here, since this goes on even if the request is cancelled.
            let _permit = permit;
            let cluster = KnownCluster::new(now, offers, agent_list);
            let has_data = dry_run.has_data();
            let mut planner = lock(&IDLE_PLANNER).take().unwrap_or_default();
            planner.forget_answers();
            let reasons = planner.explain(dry_run, |role| cluster.view(role));
            if has_data {
                *lock(&IDLE_PLANNER) = Some(planner);
            }
            Self { reasons, cluster }
        })
        .await
    }

    /// Removes and returns the reasons that the named job waits. There are none if the job does not
    /// wait, or if no agent is known.
    pub(crate) fn take_reasons(&mut self, name: &str) -> Vec<ReasonCount> {
        self.reasons.remove(name).unwrap_or_default()
    }

    /// The whole answer to why the named job waits.
    pub(crate) fn into_why(mut self, name: &str, wait: JobWait) -> Why {
        let reasons = self.take_reasons(name);
        // A queue is beside the point for a job that no agent would take, however much room there was.
        let lacks_room = reasons.is_empty() || reasons.iter().any(ReasonCount::is_about_room);
        let sharing = wait.sharing.filter(|sharing| {
            wait.cause_besides_offers.is_none()
                && (lacks_room || sharing.cause.as_deref() == Some("limit"))
        });
        let mut sentences =
            sharing.as_ref().map(|sharing| sharing.notes.clone()).unwrap_or_default();
        let summary = match wait.cause_besides_offers {
            Some(summary) => summary,
            None if reasons.is_empty() => NO_OFFER.to_owned(),
            None => format!(
                "It waits for room for {}. By each agent's latest offer:",
                count(wait.waiting, "task")
            ),
        };
        sentences.push(summary);
        Why {
            sharing,
            ..why(sentences.join(" "), reasons, self.cluster.next_expiry(wait.role.as_deref()))
        }
    }
}
