//! One framework's subscription to the master.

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

/// A subscription that the master has accepted.
pub(super) struct Opened {
    pub(super) id: FrameworkId,
    /// The SUBSCRIBED event.
    pub(super) subscribed: Raw,
    subscription: Subscription,
    /// Where the leader was looked for.
    master: Url,
}

/// Why there is no subscription.
pub(super) enum Refusal {
    /// The master answered with this ERROR event, which has this message.
    Event(Raw, String),
    Failure(Error),
}

/// A call's ticket and its size.
type Tag = (Option<CallId>, usize);

/// A subscription in use. Dropping it closes its connections.
pub(super) struct Upstream {
    /// `None` once the stream has ended after a TEARDOWN.
    events: Option<Events>,
    /// Whether TEARDOWN has been sent. The master closes the stream before it answers that.
    is_tearing_down: bool,
    calls: mpsc::UnboundedSender<(Raw, Tag)>,
    answers: mpsc::UnboundedReceiver<Result<(Tag, CallResponse), Error>>,
    /// The calls that the master has not answered, and their bytes.
    pub(super) backlog: (usize, usize),
    _caller: JoinSet<()>,
}

/// What comes over a [`Upstream`].
pub(super) enum UpstreamEvent {
    Event(Box<Event>, Raw),
    CallResponse(Option<CallId>, CallResponse),
}

/// Sends the SUBSCRIBE `call` with the framework's credentials, to each listed master in turn.
pub(super) async fn subscribe(
    config: &Config,
    registration: &Registration,
    call: Result<Raw, DecodeError>,
) -> Result<Opened, Refusal> {
    let call = &call.map_err(|error| Refusal::Failure(Error::Protocol(error.to_string())))?;
    let authorization = registration.authorization.as_deref();
    let answer = config.on_any_master(|master| async move {
        let mut subscription =
            Subscription::open(&master, &config.trust, authorization, call, registration.events)
                .await?;
        loop {
            match subscription.events.next().await? {
                (Event { subscribed: Some(it), .. }, subscribed) => {
                    return Ok(Ok(Opened {
                        id: it.framework_id,
                        subscribed,
                        subscription,
                        master,
                    }));
                }
                (Event { error: Some(it), .. }, raw) => {
                    return Ok(Err(Refusal::Event(raw, it.message.into())));
                }
                _ => {}
            }
        }
    });
    answer.await.map_err(Refusal::Failure)?
}

impl Opened {
    /// The id that the master has given this stream.
    pub(super) fn stream_id(&self) -> Option<String> {
        self.subscription.calls.stream_id().map(str::to_owned)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Event(_, message) => write!(f, "the master says: {message}"),
            Self::Failure(error) => error.fmt(f),
        }
    }
}

impl Upstream {
    pub(super) fn new(config: Config, opened: Opened) -> Self {
        let Opened { subscription: Subscription { events, calls }, master, .. } = opened;
        let ((sender, queue), (report, answers)) =
            (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let mut caller = JoinSet::new();
        caller.spawn(async move {
            let forward = |tag, answer| {
                _ = report.send(Ok((tag, answer)));
                Ok(())
            };
            let error = tokio::select! {
                Err(error) = calls.run(queue, forward) => error,
                error = config.replaced(&master) => error,
            };
            _ = report.send(Err(error));
        });
        Self {
            events: Some(events),
            is_tearing_down: false,
            calls: sender,
            answers,
            backlog: (0, 0),
            _caller: caller,
        }
    }

    /// Sends TEARDOWN. From then on the end of the stream is no failure, and the answer is waited for.
    pub(super) fn send_teardown(&mut self, call: Raw, call_id: CallId) {
        self.is_tearing_down = true;
        self.send(call, Some(call_id));
    }

    pub(super) fn send(&mut self, call: Raw, call_id: Option<CallId>) {
        let size = call.bytes.len();
        self.backlog = (self.backlog.0 + 1, self.backlog.1 + size);
        _ = self.calls.send((call, (call_id, size)));
    }

    /// Cancelling this loses nothing.
    pub(super) async fn next(&mut self) -> Result<UpstreamEvent, Error> {
        loop {
            let event = OptionFuture::from(self.events.as_mut().map(Events::next));
            tokio::select! {
                biased;
                Some(answer) = self.answers.recv() => {
                    let ((call_id, size), answer) = answer?;
                    self.backlog = (self.backlog.0 - 1, self.backlog.1 - size);
                    return Ok(UpstreamEvent::CallResponse(call_id, answer));
                }
                Some(event) = event => match event {
                    Ok((event, raw)) => return Ok(UpstreamEvent::Event(Box::new(event), raw)),
                    Err(_) if self.is_tearing_down => self.events = None,
                    Err(error) => return Err(error),
                },
                else => return Err(Error::Protocol("the master closed the stream".to_owned())),
            }
        }
    }
}
