//! Keeping the scheduler subscribed, by subscribing again whenever a subscription ends.

use haggle_mesos::proto::FrameworkInfo;
use haggle_mesos::proto::scheduler::{Call, Event};
use haggle_mesos::{Encoding, Raw, call};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep};

use crate::http::Url;
use crate::{Backoff, CallResponse, Config, Credentials, Error, Events, Subscription};

/// How many updates may wait for the scheduler before the stream of events is no longer read.
const MAX_WAITING_UPDATES: usize = 256;

/// What happens to the connection to the master. Updates arrive in the order in which things happened.
#[derive(Debug)]
pub enum Update {
    /// The client is about to subscribe, and waits to be sent the framework to subscribe as.
    Subscribing(oneshot::Sender<FrameworkInfo>),
    /// The master at this address has opened a stream. Its first event may still be an ERROR.
    Connected(Url, Caller),
    /// The master has sent an event.
    Event(Box<Event>),
    /// The subscription has ended or could not be made, for this reason.
    Disconnected(String),
}

/// Sends calls, in order, on one subscription. Once that subscription has ended, calls are dropped.
#[derive(Clone, Debug)]
pub struct Caller {
    /// Each call goes with the name of its type, for the message if it is refused.
    queue: mpsc::UnboundedSender<(Raw, &'static str)>,
}

impl Caller {
    /// Queues a call.
    pub fn send(&self, call: &Call) {
        let name = call.r#type().as_str_name();
        tracing::debug!("sending {name}");
        let raw = Raw { encoding: Encoding::Protobuf, bytes: call::encode(call).into() };
        _ = self.queue.send((raw, name));
    }
}

/// Starts a task that stays subscribed for as long as the returned receiver is kept.
pub fn connect(config: Config) -> mpsc::Receiver<Update> {
    let (updates, receiver) = mpsc::channel(MAX_WAITING_UPDATES);
    tokio::spawn(async move {
        tokio::select! {
            () = stay_subscribed(&config, &updates) => {}
            () = updates.closed() => {}
        }
    });
    receiver
}

/// Subscribes again and again, until the scheduler has gone.
async fn stay_subscribed(config: &Config, updates: &mpsc::Sender<Update>) {
    let mut backoff = Backoff::default();
    for attempt in 0.. {
        let Some(framework) = ask_for_framework(updates).await else { return };
        let start = Instant::now();
        let reason = match config.master(attempt).await {
            Ok(master) => {
                let result = tokio::select! {
                    result = run_subscription(config, &master, framework, updates) => result,
                    error = config.replaced(&master) => Err(error),
                };
                let Err(error) = result else { return };
                format!("{}: {error}", master.authority())
            }
            Err(error) => format!("{}: {error}", config.masters),
        };
        if updates.send(Update::Disconnected(reason)).await.is_err() {
            return;
        }
        sleep(backoff.after(start.elapsed())).await;
    }
}

/// Asks the scheduler which framework to subscribe as. Returns `None` if the scheduler has gone.
async fn ask_for_framework(updates: &mpsc::Sender<Update>) -> Option<FrameworkInfo> {
    let (sender, framework) = oneshot::channel();
    updates.send(Update::Subscribing(sender)).await.ok()?;
    framework.await.ok()
}

/// Runs one subscription until it fails. Returns `Ok` only if the scheduler has gone.
async fn run_subscription(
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
    let (queue, queued_calls) = mpsc::unbounded_channel();
    _ = updates.send(Update::Connected(calls.leader.clone(), Caller { queue })).await;
    tokio::select! {
        biased;
        result = forward_events(&mut events, updates) => result,
        result = calls.run(queued_calls, require_success) => result,
    }
}

/// Passes events to the scheduler until the stream fails, an ERROR has been passed on, or the scheduler
/// has gone.
async fn forward_events(events: &mut Events, updates: &mpsc::Sender<Update>) -> Result<(), Error> {
    loop {
        let (event, _) = events.next().await?;
        let error = event.error.as_ref().map(|error| format!("the master says: {}", error.message));
        if updates.send(Update::Event(Box::new(event))).await.is_err() {
            return Ok(());
        }
        if let Some(message) = error {
            return Err(Error::Protocol(message));
        }
    }
}

fn require_success(call_name: &'static str, response: CallResponse) -> Result<(), Error> {
    if response.status.is_success() { Ok(()) } else { Err(response.refusal_of(call_name)) }
}
