//! The master's list of agents. It is fetched in the background, one request at a time, so that a
//! stalled master holds up no caller for long.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use haggle_client::http::Url;
use haggle_input::MAX_COLLECTION;
use haggle_input::agents::Inventory;
use haggle_mesos::proto::{AgentId, Resource};
use haggle_mesos::{Agent, Resources, utf8};
use haggle_model::Timestamp;
use haggle_util::{RequestError, blocking, clock, lock};
use http::HeaderMap;
use tokio::sync::watch;
use tokio::task::AbortHandle;

use super::agents::AgentView;

/// After a fetch, the master is left alone for this many times as long as the fetch took, but for
/// no longer than `LONGEST_REST`. A large cluster is therefore asked less often than a small one.
const REST_FACTOR: u32 = 5;
const LONGEST_REST: Duration = Duration::from_secs(2);

/// Keeps the last list that the master gave.
pub struct Agents {
    client: haggle_client::Config,
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    listing: Option<Arc<Listing>>,
    /// The latest fetch, whether or not it has ended.
    fetch: Option<Fetch>,
}

struct Fetch {
    url: Url,
    started: Timestamp,
    task: AbortHandle,
    /// Closed when the task ends.
    running: watch::Receiver<()>,
    ended: Option<Timestamp>,
    error: Option<RequestError>,
}

/// How recent a list a caller wants.
#[derive(Clone, Copy)]
pub(super) struct Freshness {
    /// The master is not asked again within this time.
    pub(super) max_age: Duration,
    /// For how long after its start a fetch is waited for.
    pub(super) patience: Duration,
}

/// Where the leading master lists its agents, and how to ask it.
struct MasterAddress {
    url: Url,
    client: haggle_client::Config,
}

/// The agents as the master listed them.
pub(super) struct Listing {
    /// When it was asked.
    pub(super) asked: Timestamp,
    /// By hostname.
    pub(super) views: Vec<AgentView>,
    pub(super) agents: HashMap<AgentId, Listed>,
    /// Those that are drained, deactivated or disconnected, by hostname.
    pub(super) inactive: Vec<Arc<Agent>>,
}

/// One agent of a [`Listing`].
pub(super) struct Listed {
    pub(super) active: bool,
    /// Each kind of resource that it has, at the amount that is not in use, which may be nothing.
    /// `None` if the list does not tell exactly.
    pub(super) free: Option<Vec<Resource>>,
}

impl Agents {
    /// A cache that asks the master with the credentials in `client`.
    pub fn new(client: haggle_client::Config) -> Self {
        Self { client, cache: Mutex::default() }
    }

    /// The latest list. If the master fails to give a fresh one in time, that is an older list, or an
    /// error if there has been none.
    pub(super) async fn latest(
        self: &Arc<Self>,
        master: Option<Url>,
        freshness: Freshness,
    ) -> Result<Arc<Listing>, RequestError> {
        if let Some(master) = master {
            let (started, mut running) =
                self.refresh(MasterAddress::new(master, self.client.clone()), freshness.max_age);
            let wait = (started + freshness.patience).since(clock::now());
            _ = tokio::time::timeout(wait, running.changed()).await;
        }
        let cache = lock(&self.cache);
        if let Some(listing) = &cache.listing {
            return Ok(listing.clone());
        }
        let Some(fetch) = &cache.fetch else {
            return Err(RequestError::Unavailable("haggle has not found a master".to_owned()));
        };
        Err(fetch.error.clone().unwrap_or_else(|| {
            let seconds = clock::now().since(fetch.started).as_secs();
            RequestError::Unavailable(format!(
                "the master was asked for its agents {seconds} s ago, and has not answered"
            ))
        }))
    }

    /// Starts a fetch unless the latest one will do. Gives that fetch's start, and a channel that is
    /// closed once it has ended.
    fn refresh(
        self: &Arc<Self>,
        master: MasterAddress,
        max_age: Duration,
    ) -> (Timestamp, watch::Receiver<()>) {
        let now = clock::now();
        let mut cache = lock(&self.cache);
        if let Some(fetch) = &cache.fetch {
            if fetch.url == master.url && !fetch.is_outdated(now, max_age) {
                return (fetch.started, fetch.running.clone());
            }
            // A former leader may never answer.
            fetch.task.abort();
        }
        let url = master.url.clone();
        let (is_running, running) = watch::channel(());
        let agents = self.clone();
        let task = tokio::spawn(async move {
            let result = master.fetch(now).await;
            agents.conclude(now, result);
            drop(is_running);
        });
        cache.fetch = Some(Fetch {
            url,
            started: now,
            task: task.abort_handle(),
            running: running.clone(),
            ended: None,
            error: None,
        });
        (now, running)
    }

    fn conclude(&self, started: Timestamp, result: Result<Listing>) {
        let mut cache = lock(&self.cache);
        let Some(fetch) = cache.fetch.as_mut().filter(|fetch| fetch.started == started) else {
            return;
        };
        fetch.ended = Some(clock::now());
        match result.context("the master does not list its agents") {
            Ok(listing) => cache.listing = Some(Arc::new(listing)),
            Err(error) => fetch.error = Some(RequestError::unavailable(error)),
        }
    }
}

impl Fetch {
    fn is_outdated(&self, now: Timestamp, max_age: Duration) -> bool {
        let Some(ended) = self.ended else { return false };
        let rest = ended.since(self.started).saturating_mul(REST_FACTOR).min(LONGEST_REST);
        now.since(ended) >= rest.max(max_age)
    }
}

impl MasterAddress {
    fn new(mut url: Url, client: haggle_client::Config) -> Self {
        let root = url.path.trim_end_matches(haggle_client::ENDPOINT).trim_end_matches("/master");
        url.path = root.to_owned();
        Self { url: url.join("/master/slaves"), client }
    }

    async fn fetch(self, asked: Timestamp) -> Result<Listing> {
        let Self { url, client } = self;
        let login = client.credentials.and_then(|it| it.authorization().try_into().ok());
        let headers = HeaderMap::from_iter(login.map(|it| (http::header::AUTHORIZATION, it)));
        let body = haggle_client::http::get(url, &client.trust, headers, MAX_COLLECTION).await?;
        blocking(move || {
            let state = serde_json::from_str(&utf8::escape(&body))?;
            Ok(Listing::new(asked, Inventory::of_state(state)?))
        })
        .await?
    }
}

impl Listing {
    fn new(asked: Timestamp, mut inventories: Vec<Inventory>) -> Self {
        // Shorter names first, so that `node9` comes before `node10`.
        inventories.sort_by_cached_key(|it| (it.agent.hostname.len(), it.agent.hostname.clone()));
        let views = inventories.iter().map(AgentView::of).collect();
        let mut agents = HashMap::with_capacity(inventories.len());
        let mut inactive = Vec::new();
        for inventory in inventories {
            let free = inventory.is_exact().then(|| unused(&inventory.total, &inventory.used));
            let Inventory { agent, active, .. } = inventory;
            agents.insert(agent.agent_id.clone(), Listed { active, free });
            if !active {
                let (id, hostname) = (agent.agent_id, agent.hostname);
                inactive.push(Arc::new(Agent { id, hostname, ..Agent::default() }));
            }
        }
        Self { asked, views, agents, inactive }
    }
}

/// Each resource of `total`, less what is `used` of it. A shared volume that is in use is still there
/// for others.
fn unused(total: &Resources, used: &Resources) -> Vec<Resource> {
    let mut free = total.resources().to_vec();
    for resource in free.iter_mut().filter(|resource| resource.shared.is_none()) {
        if let Some(used) = used.resources().iter().find(|used| used.is_same_kind(resource))
            && let (Ok(all), Ok(used)) = (resource.amount(), used.amount())
        {
            *resource = resource.with_amount(&all.saturating_sub(&used));
        }
    }
    free
}
