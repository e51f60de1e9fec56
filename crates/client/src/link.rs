//! Subscribing again and again.

use std::time::Duration;

use haggle_mesos::proto::FrameworkInfo;
use haggle_mesos::proto::scheduler::Event;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep};

use crate::http::{Trust, Url};
use crate::subscription::subscribe;
use crate::{Caller, Credentials, Error, Masters};

/// Waits between subscriptions double from the first to the longest, and are then cut by up to
/// half at random. They start afresh after a subscription that lasted.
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
    let mut wait = FIRST_WAIT;
    for attempt in 0.. {
        let (sender, framework) = oneshot::channel();
        updates.send(Update::Subscribing(sender)).await.ok()?;
        let framework = framework.await.ok()?;
        let start = Instant::now();
        let reason = match config.masters.pick(attempt, config.elected_tls).await {
            Ok(master) => match serve(config, &master, framework, updates).await {
                Ok(()) => return None,
                Err(error) => format!("{}: {error}", master.authority()),
            },
            Err(error) => format!("{}: {error}", config.masters),
        };
        updates.send(Update::Disconnected(reason)).await.ok()?;
        wait = if start.elapsed() >= LASTING { FIRST_WAIT } else { wait };
        sleep(wait.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        wait = (wait * 2).min(LONGEST_WAIT);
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
    let (mut events, mut calls, caller) =
        subscribe(master, &config.trust, config.credentials.as_ref(), framework).await?;
    _ = updates.send(Update::Connected(calls.leader.clone(), caller)).await;
    let forward = async {
        loop {
            let event = events.next().await?;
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
        result = calls.run(&config.trust) => result,
    }
}
