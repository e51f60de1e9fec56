//! One framework's subscription to the master.

use std::time::Duration;

use haggle_client::http::get;
use haggle_client::{Answer, Config, Error, Events, Subscription};
use haggle_engine::gateway::{Enrolment, Ticket};
use haggle_mesos::Raw;
use haggle_mesos::proto::FrameworkId;
use haggle_mesos::proto::scheduler::Event;
use http::HeaderMap;
use http::header::AUTHORIZATION;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::remote::segment;

/// A subscription that the master has accepted.
pub(super) struct Opened {
    pub(super) id: FrameworkId,
    /// The SUBSCRIBED event.
    pub(super) subscribed: Raw,
    subscription: Subscription,
}

/// Why there is no subscription.
pub(super) enum Refusal {
    /// The master answered with this ERROR event, which has this message.
    Event(Raw, String),
    Failure(Error),
}

/// A call's ticket and its size.
type Tag = (Option<Ticket>, usize);

/// A subscription in use. Dropping it closes its connections.
pub(super) struct Link {
    events: Events,
    calls: mpsc::UnboundedSender<(Raw, Tag)>,
    answers: mpsc::UnboundedReceiver<Result<(Tag, Answer), Error>>,
    /// The calls that the master has not answered, and their bytes.
    pub(super) backlog: (usize, usize),
    _caller: JoinSet<()>,
}

/// What comes over a [`Link`].
pub(super) enum News {
    Event(Box<Event>, Raw),
    Answer(Option<Ticket>, Answer),
}

/// Subscribes as `enrolment` says, trying each listed master in turn.
pub(super) async fn subscribe(
    config: &Config,
    enrolment: &Enrolment,
    id: Option<&FrameworkId>,
) -> Result<Opened, Refusal> {
    let call = enrolment
        .upstream(id)
        .map_err(|error| Refusal::Failure(Error::Protocol(error.to_string())))?;
    let attempt = async |number| {
        let (master, authorization) =
            (config.master(number).await?, enrolment.authorization.as_deref());
        let mut subscription =
            Subscription::open(&master, &config.trust, authorization, &call, enrolment.events)
                .await?;
        loop {
            match subscription.events.next().await? {
                (Event { subscribed: Some(it), .. }, subscribed) => {
                    return Ok(Ok(Opened { id: it.framework_id, subscribed, subscription }));
                }
                (Event { error: Some(it), .. }, raw) => {
                    return Ok(Err(Refusal::Event(raw, it.message.into())));
                }
                _ => {}
            }
        }
    };
    in_turn(config, attempt).await.map_err(Refusal::Failure)?
}

/// Fetches `path` from a master.
pub(super) async fn fetch(
    config: &Config,
    path: &str,
    authorization: Option<&str>,
) -> Result<bytes::Bytes, Error> {
    let headers = HeaderMap::from_iter(
        authorization.and_then(|it| Some((AUTHORIZATION, it.try_into().ok()?))),
    );
    in_turn(config, async |number| {
        get(config.master(number).await?.join(path), &config.trust, headers.clone(), 256 << 20)
            .await
    })
    .await
}

/// Whether the master says that someone else is subscribed as this framework. It is asked twice,
/// since it takes a moment to notice that haggle's own stream has closed.
pub(super) async fn is_elsewhere(
    config: &Config,
    enrolment: &Enrolment,
    id: &FrameworkId,
) -> Result<bool, Error> {
    let is_connected = async || {
        let path = format!("/master/frameworks?framework_id={}", segment(&id.value));
        let body = fetch(config, &path, enrolment.authorization.as_deref()).await?;
        let state: Value = serde_json::from_slice(&body).unwrap_or_default();
        Ok::<_, Error>(state.pointer("/frameworks/0/connected") == Some(&Value::Bool(true)))
    };
    Ok(is_connected().await? && {
        tokio::time::sleep(Duration::from_secs(3)).await;
        is_connected().await?
    })
}

async fn in_turn<T, F: Future<Output = Result<T, Error>>>(
    config: &Config,
    attempt: impl Fn(usize) -> F,
) -> Result<T, Error> {
    let mut result = attempt(0).await;
    for number in 1..config.masters.count() {
        match &result {
            Err(error) if !error.is_final() => result = attempt(number).await,
            _ => break,
        }
    }
    result
}

impl Link {
    pub(super) fn new(Opened { subscription: Subscription { events, calls }, .. }: Opened) -> Self {
        let ((sender, queue), (report, answers)) =
            (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let mut caller = JoinSet::new();
        caller.spawn(async move {
            let forward = |tag, answer| {
                _ = report.send(Ok((tag, answer)));
                Ok(())
            };
            _ = calls.run(queue, forward).await.map_err(|error| report.send(Err(error)));
        });
        Self { events, calls: sender, answers, backlog: (0, 0), _caller: caller }
    }

    pub(super) fn send(&mut self, call: Raw, ticket: Option<Ticket>) {
        let size = call.bytes.len();
        self.backlog = (self.backlog.0 + 1, self.backlog.1 + size);
        _ = self.calls.send((call, (ticket, size)));
    }

    /// Cancelling this loses nothing.
    pub(super) async fn next(&mut self) -> Result<News, Error> {
        tokio::select! {
            biased;
            Some(answer) = self.answers.recv() => {
                let ((ticket, size), answer) = answer?;
                self.backlog = (self.backlog.0 - 1, self.backlog.1 - size);
                Ok(News::Answer(ticket, answer))
            }
            event = self.events.next() => event.map(|(event, raw)| News::Event(Box::new(event), raw)),
        }
    }
}
