//! The older protocol of libmesos' scheduler driver, which Spark and Marathon use.
//!
//! Its `Call` and `Event` have v1's field numbers, so most messages pass as they are. This module
//! translates the rest.

mod messages;
mod pid;

use bytes::Bytes;
use prost::Message as _;

use self::messages::{Outline, Registered, StatusUpdate, Subscribe, SubscribeV1, Update};
pub use self::pid::{Pid, PidError};
use crate::proto::scheduler::{Event, event};
use crate::proto::{FrameworkId, TaskStatus};
use crate::raw::{Field, field};
use crate::{DecodeError, Encoding, Raw, http};

/// What a driver can say to a master.
#[derive(Debug)]
pub enum Incoming {
    /// A SUBSCRIBE translated to v1, and its `force` flag, which v1 lacks.
    Subscribe(Raw, Option<bool>),
    /// Any other call.
    Call(Raw),
    /// The driver has aborted, and wants no more offers.
    Deactivate,
    /// The scheduler with this pid wants to authenticate.
    Authenticate(Option<Pid>),
    /// The driver has chosen this mechanism of authentication.
    AuthenticationStart(String),
    /// The driver's answer to the challenge.
    AuthenticationStep(Bytes),
    /// Something that a master would ignore.
    Other,
}

/// What a master says to a driver.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outgoing {
    name: &'static str,
    body: Bytes,
}

impl Incoming {
    /// Reads a libprocess request.
    pub fn decode(request: &http::Message) -> Result<Self, DecodeError> {
        let raw = Raw { encoding: Encoding::Protobuf, bytes: request.body.clone() };
        // Of each authentication message, only the first field is needed.
        let first = || raw.get(Field::new(1, "")).map(|value| value.bytes);
        let text = || first().map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Ok(match request.path.rsplit('/').next().unwrap_or_default() {
            "mesos.scheduler.Call" if raw.get(field::CALL_SUBSCRIBE)?.bytes.is_empty() => {
                Self::Call(raw)
            }
            "mesos.scheduler.Call" => {
                let old = Subscribe::decode(raw.get(field::CALL_SUBSCRIBE)?.bytes)?;
                let new = SubscribeV1 {
                    framework_info: old.framework_info,
                    suppressed_roles: old.suppressed_roles,
                    offer_constraints: old.offer_constraints,
                };
                let new = Raw { bytes: new.encode_to_vec().into(), ..raw };
                Self::Subscribe(raw.with(field::CALL_SUBSCRIBE, &new)?, old.force)
            }
            "mesos.internal.DeactivateFrameworkMessage" => Self::Deactivate,
            "mesos.internal.AuthenticateMessage" => Self::Authenticate(text()?.parse().ok()),
            "mesos.internal.AuthenticationStartMessage" => Self::AuthenticationStart(text()?),
            "mesos.internal.AuthenticationStepMessage" => Self::AuthenticationStep(first()?),
            _ => Self::Other,
        })
    }
}

impl Outgoing {
    /// The driver has proved its principal.
    pub const AUTHENTICATED: Self = Self::empty("mesos.internal.AuthenticationCompletedMessage");
    /// The driver has failed to prove its principal, and is to give up.
    pub const NOT_AUTHENTICATED: Self = Self::empty("mesos.internal.AuthenticationFailedMessage");

    /// Tells the driver the one mechanism of authentication that it may choose.
    pub fn mechanism(name: &str) -> Self {
        Self::of("mesos.internal.AuthenticationMechanismsMessage", &name.to_owned())
    }

    /// Gives the driver the challenge that it must sign.
    pub fn challenge(challenge: &str) -> Self {
        Self::of("mesos.internal.AuthenticationStepMessage", &challenge.to_owned())
    }

    /// Translates a v1 event in protobuf for the driver of `framework`. `None` if the driver must not
    /// be sent the event.
    pub fn event(
        raw: &Raw,
        framework: &FrameworkId,
        master: &Pid,
    ) -> Result<Option<Self>, DecodeError> {
        let outline = Outline::decode(raw.bytes.clone())?;
        match event::Type::try_from(outline.r#type) {
            Ok(event::Type::Subscribed) => Self::registered(raw, framework).map(Some),
            Ok(event::Type::Update) => Self::status_update(raw, framework, master).map(Some),
            Ok(event::Type::Failure) => {
                let Some(failure) = raw.decode::<Event>()?.failure else { return Ok(None) };
                // An executor's failure without a status would abort the framework's process.
                if failure.executor_id.is_some() && failure.status.is_none() {
                    return Ok(None);
                }
                Ok(Some(Self::intact(raw)))
            }
            _ => Ok(Some(Self::intact(raw))),
        }
    }

    /// Sends a v1 event in protobuf as it is.
    pub fn intact(event: &Raw) -> Self {
        Self { name: "mesos.scheduler.Event", body: event.bytes.clone() }
    }

    /// The HTTP request that carries this message.
    pub fn request(&self, from: &Pid, to: &Pid) -> Bytes {
        let mut request = Vec::new();
        let from = from.to_string();
        let headers = [("Libprocess-From", from.as_bytes()), ("Host", b"")];
        http::post(&format!("/{}/{}", to.name, self.name), headers, &self.body, &mut request);
        request.into()
    }

    const fn empty(name: &'static str) -> Self {
        Self { name, body: Bytes::new() }
    }

    /// `message` may be a `String`, which prost encodes as a message with that string in field 1.
    fn of(name: &'static str, message: &impl prost::Message) -> Self {
        Self { name, body: message.encode_to_vec().into() }
    }

    /// Translates SUBSCRIBED. A driver that is sent the event itself does not tell the framework the
    /// master's version.
    fn registered(event: &Raw, framework: &FrameworkId) -> Result<Self, DecodeError> {
        let subscribed = event.get(field::EVENT_SUBSCRIBED)?;
        let master_info = subscribed.get(field::SUBSCRIBED_MASTER_INFO)?.bytes;
        if master_info.is_empty() {
            return Ok(Self::intact(event));
        }
        let message = Registered { framework_id: framework.clone(), master_info };
        Ok(Self::of("mesos.internal.FrameworkRegisteredMessage", &message))
    }

    /// Translates UPDATE. A driver that is sent the event itself drops the uuid, which a framework
    /// needs in order to acknowledge the update.
    fn status_update(
        event: &Raw,
        framework: &FrameworkId,
        master: &Pid,
    ) -> Result<Self, DecodeError> {
        let status = event.get(field::EVENT_UPDATE)?.get(field::UPDATE_STATUS)?;
        let known: TaskStatus = status.decode()?;
        let uuid = known.uuid.filter(|uuid| !uuid.is_empty());
        let pid = uuid.is_some().then(|| master.to_string());
        let update = StatusUpdate {
            framework_id: framework.clone(),
            executor_id: known.executor_id,
            agent_id: known.agent_id,
            status: status.bytes,
            timestamp: known.timestamp.unwrap_or_default(),
            uuid,
        };
        Ok(Self::of("mesos.internal.StatusUpdateMessage", &Update { update, pid }))
    }
}
