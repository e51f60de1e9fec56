//! Subscribing again and again.

use std::time::Duration;

use haggle_mesos::proto::FrameworkInfo;
use haggle_mesos::proto::scheduler::{Call, Event};
use haggle_mesos::{Encoding, Raw, call};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep};

use crate::http::{Trust, Url};
use crate::{Credentials, Error, MasterDetector, Masters, Subscription};

const FIRST_WAIT: Duration = Duration::from_millis(200);
const LONGEST_WAIT: Duration = Duration::from_secs(5);
const LASTING: Duration = Duration::from_secs(10);

/// How to reach the masters.
#[derive(Clone, Debug)]
pub struct Config {
    /// Where they are.
    pub masters: Masters,
    /// What to authenticate with.
    pub credentials: Option<Credentials>,
    /// Whose certificates to trust.
    pub trust: Trust,
    /// Whether masters that are found through ZooKeeper speak TLS.
    pub elected_tls: bool,
    /// Who leads, if ZooKeeper is to say. Every copy of this config shares it.
    pub election: MasterDetector,
}

impl Config {
    /// Where to look for the leader on the given try.
    pub async fn master(&self, attempt: usize) -> Result<Url, Error> {
        match &self.masters {
            Masters::Listed(urls) => {
                let url = urls.get(attempt % urls.len().max(1));
                url.cloned().ok_or(Error::Address("name a master"))
            }
            Masters::Elected(address) => {
                let mut url = self.election.leader(address).await?;
                url.tls = self.elected_tls;
                Ok(url)
            }
        }
    }

    /// Waits until ZooKeeper names another leader than `master`, which came from [`Self::master`].
    /// A leader that is frozen closes no connection, so this is the first sign that it is gone.
    pub async fn replaced(&self, master: &Url) -> Error {
        match &self.masters {
            Masters::Listed(_) => std::future::pending().await,
            Masters::Elected(address) => {
                self.election.replaced(address, master).await;
                Error::Protocol("ZooKeeper names another leader".to_owned())
            }
        }
    }

    /// Does `work` on each listed master in turn, or on the elected one, until one answers.
    pub async fn on_any_master<T, F>(&self, work: impl Fn(Url) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let mut attempt = 0;
        loop {
            let master = self.master(attempt).await?;
            let result = tokio::select! {
                result = work(master.clone()) => result,
                error = self.replaced(&master) => Err(error),
            };
            attempt += 1;
            match result {
                Err(error) if !error.is_final() && attempt < self.masters.count() => {}
                result => return result,
            }
        }
    }
}

/// Sends calls, in order, on one subscription. Once that has ended they go nowhere.
#[derive(Clone, Debug)]
pub struct Caller(mpsc::UnboundedSender<(Raw, &'static str)>);

impl Caller {
    /// Queues a call.
    pub fn send(&self, call: &Call) {
        let name = call.r#type().as_str_name();
        tracing::debug!("sending {name}");
        _ = self.0.send((
            Raw { encoding: Encoding::Protobuf, bytes: haggle_mesos::call::encode(call).into() },
            name,
        ));
    }
}

/// Waits between subscriptions. They double from the first to the longest, and are then cut by up
/// to half at random. They start afresh after a subscription that lasted.
#[derive(Debug, Default)]
pub struct Backoff {
    wait: Duration,
}

impl Backoff {
    /// The wait after a try that `lasted` so long.
    pub fn after(&mut self, lasted: Duration) -> Duration {
        self.wait = if lasted >= LASTING {
            FIRST_WAIT
        } else {
            (self.wait * 2).clamp(FIRST_WAIT, LONGEST_WAIT)
        };
        self.wait.mul_f64(0.5 + fastrand::f64() / 2.0)
    }
}

/// What happens on the link, in order.
#[derive(Debug)]
pub enum Update {
    /// A subscription is about to be made, as whatever framework is sent here. Until then the link
    /// waits.
    Subscribing(oneshot::Sender<FrameworkInfo>),
    /// The master at this address has opened a stream. Its first event may still be an ERROR.
    Connected(Url, Caller),
    /// An event.
    Event(Box<Event>),
    /// The subscription has ended or could not be made, for this reason.
    Disconnected(String),
}

/// Keeps a subscription open for as long as the receiver is kept.
pub fn connect(config: Config) -> mpsc::Receiver<Update> {
    let (updates, receiver) = mpsc::channel(256);
    tokio::spawn(async move {
        tokio::select! {
            _ = stay_subscribed(&config, &updates) => {}
            () = updates.closed() => {}
        }
    });
    receiver
}

async fn stay_subscribed(config: &Config, updates: &mpsc::Sender<Update>) -> Option<()> {
    let mut backoff = Backoff::default();
    for attempt in 0.. {
        let (sender, framework) = oneshot::channel();
        updates.send(Update::Subscribing(sender)).await.ok()?;
        let framework = framework.await.ok()?;
        let start = Instant::now();
        let reason = match config.master(attempt).await {
            Ok(master) => {
                let error = tokio::select! {
                    result = serve(config, &master, framework, updates) => result.err()?,
                    error = config.replaced(&master) => error,
                };
                format!("{}: {error}", master.authority())
            }
            Err(error) => format!("{}: {error}", config.masters),
        };
        updates.send(Update::Disconnected(reason)).await.ok()?;
        sleep(backoff.after(start.elapsed())).await;
    }
    None
}

/// Runs one subscription until it fails, or nobody is listening.
async fn serve(
    config: &Config,
    master: &Url,
    framework: FrameworkInfo,
    updates: &mpsc::Sender<Update>,
) -> Result<(), Error> {
    let authorization = config.credentials.as_ref().map(Credentials::authorization);
    let call = Raw::new(Encoding::Protobuf, &call::subscribe(framework));
    let Subscription { mut events, calls } =
        Subscription::open(master, &config.trust, authorization.as_deref(), &call, call.encoding)
            .await?;
    let (caller, queue) = mpsc::unbounded_channel();
    _ = updates.send(Update::Connected(calls.leader.clone(), Caller(caller))).await;
    let forward = async {
        loop {
            let (event, _) = events.next().await?;
            let error =
                event.error.as_ref().map(|error| format!("the master says: {}", error.message));
            if updates.send(Update::Event(Box::new(event))).await.is_err() {
                return Ok(());
            }
            if let Some(message) = error {
                return Err(Error::Protocol(message));
            }
        }
    };
    tokio::select! {
        biased;
        result = forward => result,
        result = calls.run(queue, |name, answer| match answer.status.is_success() {
            true => Ok(()),
            false => Err(answer.refusal_of(name)),
        }) => result,
    }
}
