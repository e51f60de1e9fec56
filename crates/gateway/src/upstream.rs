//! The subscription that haggle holds at the master in one framework's name.

use std::fmt;

use futures_util::future::OptionFuture;
use haggle_client::http::Url;
use haggle_client::{CallResponse, Config, Error, Events, Subscription};
use haggle_engine::proxy::{CallId, Registration};
use haggle_mesos::proto::FrameworkId;
use haggle_mesos::proto::scheduler::Event;
use haggle_mesos::{DecodeError, Raw};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

/// A subscription that the master has answered with SUBSCRIBED, and that no session uses yet.
pub(crate) struct AcceptedSubscription {
    pub(crate) framework_id: FrameworkId,
    pub(crate) subscribed_event: Raw,
    subscription: Subscription,
    /// The master that SUBSCRIBE was first sent to, before any redirect.
    master: Url,
}

/// Why a SUBSCRIBE did not lead to a subscription.
pub(crate) enum SubscribeError {
    /// The master opened a stream, and sent an ERROR on it.
    ErrorEvent { event: Raw, message: String },
    /// The request failed, or was refused with an HTTP status.
    Failed(Error),
}

/// A subscription that a session uses. Dropping it closes its connections.
pub(crate) struct Upstream {
    /// `None` once the stream has ended after a TEARDOWN.
    events: Option<Events>,
    /// Whether TEARDOWN has been sent. The master closes the stream before it answers that call.
    is_tearing_down: bool,
    calls: mpsc::UnboundedSender<(Raw, SentCall)>,
    responses: mpsc::UnboundedReceiver<Result<(SentCall, CallResponse), Error>>,
    backlog: Backlog,
    /// The task that sends the calls. It is aborted when this is dropped.
    _call_task: JoinSet<()>,
}

/// Something that the master has sent on an [`Upstream`].
pub(crate) enum UpstreamEvent {
    /// An event, both decoded and as it was sent.
    Event(Box<Event>, Raw),
    /// The response to a call, with the call's id if it was sent with one.
    CallResponse(Option<CallId>, CallResponse),
}

/// How many calls the master has not answered yet, and their total size.
#[derive(Clone, Copy, Default)]
pub(crate) struct Backlog {
    pub(crate) calls: usize,
    pub(crate) bytes: usize,
}

/// What is remembered of a call until its response arrives.
struct SentCall {
    id: Option<CallId>,
    size: usize,
}

/// Sends the SUBSCRIBE `call` with the framework's credentials, to each listed master in turn, and waits
/// for SUBSCRIBED. A `call` that could not be built counts as a failure to subscribe.
pub(crate) async fn subscribe(
    config: &Config,
    registration: &Registration,
    call: Result<Raw, DecodeError>,
) -> Result<AcceptedSubscription, SubscribeError> {
    let call = call.map_err(|error| SubscribeError::Failed(Error::Protocol(error.to_string())))?;
    let outcome = config.on_any_master(|master| subscribe_at(master, config, registration, &call));
    outcome.await.map_err(SubscribeError::Failed)?
}

/// Subscribes at one master. After the outer error another master may be tried. The inner result is the
/// leader's decision.
async fn subscribe_at(
    master: Url,
    config: &Config,
    registration: &Registration,
    call: &Raw,
) -> Result<Result<AcceptedSubscription, SubscribeError>, Error> {
    let authorization = registration.authorization.as_deref();
    let mut subscription =
        Subscription::open(&master, &config.trust, authorization, call, registration.events)
            .await?;
    loop {
        let (event, raw) = subscription.events.next().await?;
        if let Some(subscribed) = event.subscribed {
            return Ok(Ok(AcceptedSubscription {
                framework_id: subscribed.framework_id,
                subscribed_event: raw,
                subscription,
                master,
            }));
        }
        if let Some(error) = event.error {
            return Ok(Err(SubscribeError::ErrorEvent {
                event: raw,
                message: error.message.into(),
            }));
        }
    }
}

impl AcceptedSubscription {
    /// The id that the master has given this stream.
    pub(crate) fn stream_id(&self) -> Option<String> {
        self.subscription.calls.stream_id().map(str::to_owned)
    }
}

impl fmt::Display for SubscribeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ErrorEvent { message, .. } => write!(f, "the master says: {message}"),
            Self::Failed(error) => error.fmt(f),
        }
    }
}

impl Upstream {
    /// Starts using an `accepted` subscription. It fails as soon as ZooKeeper names another leader.
    pub(crate) fn new(config: Config, accepted: AcceptedSubscription) -> Self {
        let AcceptedSubscription { subscription: Subscription { events, calls }, master, .. } =
            accepted;
        let (call_sender, queued_calls) = mpsc::unbounded_channel();
        let (response_sender, responses) = mpsc::unbounded_channel();
        let mut call_task = JoinSet::new();
        call_task.spawn(async move {
            let on_response = |call, response| {
                _ = response_sender.send(Ok((call, response)));
                Ok(())
            };
            let error = tokio::select! {
                Err(error) = calls.run(queued_calls, on_response) => error,
                error = config.replaced(&master) => error,
            };
            _ = response_sender.send(Err(error));
        });
        Self {
            events: Some(events),
            is_tearing_down: false,
            calls: call_sender,
            responses,
            backlog: Backlog::default(),
            _call_task: call_task,
        }
    }

    /// Queues a call. Its response comes from [`Self::next`], with `id`.
    pub(crate) fn send(&mut self, call: Raw, id: Option<CallId>) {
        let size = call.bytes.len();
        self.backlog.calls += 1;
        self.backlog.bytes += size;
        // If the task that sends the calls has ended, `next` reports why.
        _ = self.calls.send((call, SentCall { id, size }));
    }

    /// Queues a TEARDOWN. From then on the end of the stream is not a failure, so that the response can
    /// still be waited for.
    pub(crate) fn send_teardown(&mut self, call: Raw, id: CallId) {
        self.is_tearing_down = true;
        self.send(call, Some(id));
    }

    pub(crate) fn backlog(&self) -> Backlog {
        self.backlog
    }

    /// Waits for the next event or response. After an error the subscription is unusable. This is
    /// cancel-safe.
    pub(crate) async fn next(&mut self) -> Result<UpstreamEvent, Error> {
        loop {
            let next_event = OptionFuture::from(self.events.as_mut().map(Events::next));
            tokio::select! {
                biased;
                Some(result) = self.responses.recv() => {
                    let (call, response) = result?;
                    self.backlog.calls -= 1;
                    self.backlog.bytes -= call.size;
                    return Ok(UpstreamEvent::CallResponse(call.id, response));
                }
                Some(result) = next_event => match result {
                    Ok((event, raw)) => return Ok(UpstreamEvent::Event(Box::new(event), raw)),
                    Err(_) if self.is_tearing_down => self.events = None,
                    Err(error) => return Err(error),
                },
                else => return Err(Error::Protocol("the master closed the stream".to_owned())),
            }
        }
    }
}
