//! Fetches and caches the master's list of agents. The list is fetched in the background, one request
//! at a time, so that a stalled master holds up no caller for long.

mod files;
mod list;
mod states;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use haggle_client::Credentials;
use haggle_client::http::Url;
use haggle_input::MAX_COLLECTION;
use haggle_input::agents::Inventory;
use haggle_mesos::utf8;
use haggle_model::Timestamp;
use haggle_util::{RequestError, blocking, clock, lock};
use http::HeaderMap;
use tokio::sync::watch;
use tokio::task::AbortHandle;

pub use self::files::FileChunk;
pub use self::list::AgentList;

/// After a fetch, the master is left alone for this many times as long as the fetch took. A large
/// cluster's master is therefore asked less often than a small one's.
const COOLDOWN_FACTOR: u32 = 5;
/// The longest that the master is left alone because a fetch was slow.
const MAX_COOLDOWN: Duration = Duration::from_secs(2);

/// How often a caller that needs a new list checks whether a fetch may start.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// A cache of the last list of agents that the master gave.
pub struct Agents {
    client: haggle_client::Config,
    /// What haggle logs in to the agents with. They are never sent the master's credentials.
    agent_credentials: Option<Credentials>,
    cache: Mutex<Cache>,
}

/// How recent a list a caller wants, and how long it will wait for one.
#[derive(Clone, Copy)]
pub struct Freshness {
    /// The master is not asked again within this time of its last answer.
    pub max_age: Duration,
    /// For how long a fetch is waited for, counted from the start of the fetch.
    pub timeout: Duration,
}

#[derive(Default)]
struct Cache {
    list: Option<Arc<AgentList>>,
    /// The latest fetch, whether or not it has ended.
    fetch: Option<Fetch>,
}

/// One request to the master for its agents.
struct Fetch {
    url: Url,
    task: AbortHandle,
    progress: FetchProgress,
    ended: Option<Timestamp>,
    error: Option<RequestError>,
}

/// What a caller needs in order to wait for a [`Fetch`].
#[derive(Clone)]
struct FetchProgress {
    started: Timestamp,
    /// A channel that is closed when the fetch ends.
    running: watch::Receiver<()>,
}

impl Agents {
    /// A cache that asks the master with the credentials in `client`.
    pub fn new(client: haggle_client::Config, agent_credentials: Option<Credentials>) -> Self {
        Self { client, agent_credentials, cache: Mutex::default() }
    }

    /// The latest list of agents. If `master` gives no new list in time, this is an older one, or an
    /// error if there has never been one.
    pub async fn latest(
        self: &Arc<Self>,
        master: Option<Url>,
        freshness: Freshness,
    ) -> Result<Arc<AgentList>, RequestError> {
        if let Some(master) = master {
            let mut progress = self.refresh(agents_url(master), freshness.max_age);
            let wait = (progress.started + freshness.timeout).since(clock::now());
            _ = tokio::time::timeout(wait, progress.running.changed()).await;
        }

        let cache = lock(&self.cache);
        if let Some(list) = &cache.list {
            return Ok(list.clone());
        }
        let Some(fetch) = &cache.fetch else {
            return Err(RequestError::Unavailable("haggle has not found a master".to_owned()));
        };
        if let Some(error) = &fetch.error {
            return Err(error.clone());
        }
        let seconds = clock::now().since(fetch.progress.started).as_secs();
        Err(RequestError::Unavailable(format!(
            "the master was asked for its agents {seconds} s ago, and has not answered"
        )))
    }

    /// Waits until the [cached](Self::cached) list is one that `master` was asked for after this call began.
    /// Fails if that takes longer than `timeout`.
    pub(crate) async fn fetch_new(
        self: &Arc<Self>,
        master: Url,
        timeout: Duration,
    ) -> Result<(), RequestError> {
        let asked_at = clock::now();
        let url = agents_url(master);
        let fetch = async {
            loop {
                let mut progress = self.refresh(url.clone(), Duration::ZERO);
                _ = progress.running.changed().await;
                if progress.started >= asked_at {
                    return;
                }
                tokio::time::sleep(POLL_INTERVAL).await;
            }
        };
        _ = tokio::time::timeout(timeout, fetch).await;

        let cache = lock(&self.cache);
        match (&cache.list, cache.fetch.as_ref().and_then(|fetch| fetch.error.as_ref())) {
            (Some(list), _) if list.requested_at >= asked_at => Ok(()),
            (_, Some(error)) => Err(error.clone()),
            _ => Err(RequestError::Unavailable(format!(
                "the master has not listed its agents within {} s",
                timeout.as_secs()
            ))),
        }
    }

    /// The last list that the master gave, however old.
    pub fn cached(&self) -> Option<Arc<AgentList>> {
        lock(&self.cache).list.clone()
    }

    /// Starts a fetch from `url`, unless one is under way or has ended recently enough. Returns the
    /// progress of whichever fetch is then the latest.
    fn refresh(self: &Arc<Self>, url: Url, max_age: Duration) -> FetchProgress {
        let now = clock::now();
        let mut cache = lock(&self.cache);
        if let Some(fetch) = &cache.fetch {
            if fetch.url == url && !fetch.is_outdated(now, max_age) {
                return fetch.progress.clone();
            }
            // A master that no longer leads may never answer.
            fetch.task.abort();
        }

        let (close_when_done, running) = watch::channel(());
        let agents = self.clone();
        let task_url = url.clone();
        let task = tokio::spawn(async move {
            let result = agents.download(task_url, now).await;
            agents.record_result(now, result);
            drop(close_when_done);
        });
        let progress = FetchProgress { started: now, running };
        cache.fetch = Some(Fetch {
            url,
            task: task.abort_handle(),
            progress: progress.clone(),
            ended: None,
            error: None,
        });
        progress
    }

    async fn download(&self, url: Url, requested_at: Timestamp) -> Result<AgentList> {
        let headers = login_headers(self.client.credentials.as_ref());
        let is_tls = url.tls;
        let body =
            haggle_client::http::get(url, &self.client.trust, headers, MAX_COLLECTION).await?;
        let previous = self.cached();
        blocking(move || {
            let state = serde_json::from_str(&utf8::escape(&body))?;
            let mut list = AgentList::new(requested_at, Inventory::of_state(state)?, is_tls);
            if let Some(previous) = previous {
                list.note_lost(&previous);
            }
            Ok(list)
        })
        .await?
    }

    /// Caches the result of the fetch that began at `started`, unless a later fetch has replaced it.
    fn record_result(&self, started: Timestamp, result: Result<AgentList>) {
        let mut cache = lock(&self.cache);
        let Some(fetch) = &mut cache.fetch else { return };
        if fetch.progress.started != started {
            return;
        }
        fetch.ended = Some(clock::now());
        match result.context("the master does not list its agents") {
            Ok(list) => cache.list = Some(Arc::new(list)),
            Err(error) => fetch.error = Some(RequestError::unavailable(error)),
        }
    }
}

impl Fetch {
    /// Whether the fetch ended long enough ago for the master to be asked again.
    fn is_outdated(&self, now: Timestamp, max_age: Duration) -> bool {
        let Some(ended) = self.ended else { return false };
        let took = ended.since(self.progress.started);
        let cooldown = took.saturating_mul(COOLDOWN_FACTOR).min(MAX_COOLDOWN);
        now.since(ended) >= cooldown.max(max_age)
    }
}

/// The headers that log in with `credentials`, if there are any.
fn login_headers(credentials: Option<&Credentials>) -> HeaderMap {
    let mut headers = HeaderMap::new();
    if let Some(credentials) = credentials
        && let Ok(authorization) = credentials.authorization().try_into()
    {
        headers.insert(http::header::AUTHORIZATION, authorization);
    }
    headers
}

/// The URL at which a master lists its agents, given the URL of its scheduler API.
fn agents_url(mut master: Url) -> Url {
    let root = master.path.trim_end_matches(haggle_client::ENDPOINT).trim_end_matches("/master");
    master.path = root.to_owned();
    master.join("/master/slaves")
}
