//! What the gateway must remember to subscribe in a framework's place, and the SUBSCRIBE calls that
//! it makes from that.

use std::collections::BTreeSet;
use std::fmt;
use std::net::IpAddr;
use std::time::Duration;

use haggle_mesos::proto::scheduler::Call;
use haggle_mesos::proto::scheduler::call::Type;
use haggle_mesos::proto::{FrameworkId, FrameworkInfo};
use haggle_mesos::raw::field;
use haggle_mesos::v0::Pid;
use haggle_mesos::{DecodeError, Encoding, Raw};
use haggle_model::Timestamp;

/// The longest failover timeout that a master accepts. It counts nanoseconds in 63 bits.
const MAX_TIMEOUT_SECONDS: f64 = 9.2e9;

/// How a framework subscribed. This holds the framework's secret, which `Debug` leaves out.
#[derive(Clone, PartialEq)]
pub struct Registration {
    /// The framework's SUBSCRIBE. A v0 driver's has been translated to the v1 API.
    pub subscribe: Raw,
    /// The encoding in which the framework takes events.
    pub events: Encoding,
    /// The `Authorization` header for every call in the framework's name, if it has authenticated.
    pub authorization: Option<String>,
    /// The principal in the `Authorization` header.
    pub principal: Option<String>,
    /// How to reach the framework's driver, if it uses the v0 API.
    pub driver: Option<Driver>,
    /// The roles that the framework has suppressed.
    pub suppressed: BTreeSet<String>,
    /// When the framework is to be torn down, if it has disconnected.
    pub deadline: Option<Timestamp>,
    /// The master's id for the last event stream that haggle opened in the framework's name.
    pub stream_id: Option<String>,
    /// The latest UPDATE_FRAMEWORK from the framework's v0 driver, until the master has answered
    /// it.
    pub pending_update: Option<Raw>,
    /// Whether the framework has yet to be told its id. Until it has, it cannot subscribe again
    /// under that id.
    pub id_is_untold: bool,
}

/// The addresses of a v0 scheduler driver.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Driver {
    /// The libprocess address at which the driver listens.
    pub pid: Pid,
    /// The IP address that the driver's messages come from.
    pub peer: IpAddr,
    /// The libprocess address that the driver believes to be the master's, and that haggle's
    /// messages to it must come from.
    pub master: Pid,
}

impl Registration {
    /// The shortest failover timeout that the master is given, so that a framework's tasks outlive
    /// an outage of haggle. The gateway enforces the framework's own timeout itself.
    pub const LEAST_UPSTREAM_TIMEOUT: Duration = Duration::from_secs(7 * 24 * 60 * 60);

    /// The registration of a v1 framework that has sent this SUBSCRIBE without credentials.
    pub fn new(subscribe: Raw, events: Encoding) -> Result<Self, DecodeError> {
        let suppressed = subscribe.decode::<Call>()?.subscribe.unwrap_or_default().suppressed_roles;
        // The bytes are copied so that the connection's buffer is not kept for the framework's
        // life.
        let subscribe = Raw { bytes: subscribe.bytes.to_vec().into(), ..subscribe };
        Ok(Self {
            subscribe,
            events,
            authorization: None,
            principal: None,
            driver: None,
            suppressed: suppressed.into_iter().map(String::from).collect(),
            deadline: None,
            stream_id: None,
            pending_update: None,
            id_is_untold: false,
        })
    }

    /// The framework's description of itself. As on a master, if that names no principal, the
    /// authenticated principal is filled in.
    pub fn info(&self) -> FrameworkInfo {
        let call: Call = self.subscribe.decode().unwrap_or_default();
        let mut info = call.subscribe.unwrap_or_default().framework_info;
        if info.principal.is_none() {
            info.principal = self.principal.as_ref().map(Into::into);
        }
        info
    }

    /// The failover timeout that the framework has asked for.
    pub fn failover_timeout(&self) -> Duration {
        Duration::try_from_secs_f64(self.info().failover_timeout()).unwrap_or_default()
    }

    /// The failover timeout that haggle gives the master for the framework.
    pub fn upstream_failover_timeout(&self) -> Duration {
        self.failover_timeout().max(Self::LEAST_UPSTREAM_TIMEOUT)
    }

    /// The first SUBSCRIBE for a framework that is not on record, whose only purpose is to learn
    /// the framework's id.
    ///
    /// It suppresses every role, and gives a new framework a failover timeout of zero. So if haggle
    /// crashes before the id is stored, nothing is left behind at the master.
    pub fn provisional(&self) -> Result<Raw, DecodeError> {
        let info = self.info();
        let is_new = info.id.as_ref().is_none_or(|id| id.value.is_empty());
        // An invalid timeout is left as it is, for the master to refuse.
        let has_valid_timeout = (0.0..MAX_TIMEOUT_SECONDS).contains(&info.failover_timeout());
        let mut suppressed = self.suppressed.clone();
        suppressed.extend(info.all_roles());
        self.subscribe.edit(field::CALL_SUBSCRIBE, |mut body| {
            if is_new && has_valid_timeout {
                body = body.edit(field::SUBSCRIBE_FRAMEWORK_INFO, |info| {
                    info.with_double(field::FRAMEWORK_FAILOVER_TIMEOUT, 0.0)
                })?;
            }
            with_suppressed_roles(&body, &suppressed)
        })
    }

    /// The SUBSCRIBE for the master. It is the framework's own, but with a longer failover timeout,
    /// the roles that are suppressed at present, and `id` if the framework has been given one.
    pub fn upstream(&self, id: Option<&FrameworkId>) -> Result<Raw, DecodeError> {
        let id = id.map(|id| Raw::new(self.subscribe.encoding, id));
        let with_id = |message: Raw, id_field| match &id {
            Some(id) => message.with(id_field, id),
            None => Ok(message),
        };
        let subscribe = self.subscribe.edit(field::CALL_SUBSCRIBE, |body| {
            let body = with_upstream_timeout(body)?
                .edit(field::SUBSCRIBE_FRAMEWORK_INFO, |info| with_id(info, field::FRAMEWORK_ID))?;
            with_suppressed_roles(&body, &self.suppressed)
        })?;
        with_id(subscribe, field::CALL_FRAMEWORK_ID)
    }

    /// An UPDATE_FRAMEWORK as it goes to the master: with a longer failover timeout.
    pub(super) fn upstream_update(update: &Raw) -> Result<Raw, DecodeError> {
        update.edit(field::CALL_UPDATE_FRAMEWORK, with_upstream_timeout)
    }

    /// This registration as it is once the master has accepted an UPDATE_FRAMEWORK.
    pub(super) fn updated(&self, update: &Raw) -> Result<Self, DecodeError> {
        // The body of an UPDATE_FRAMEWORK has the same fields as that of a SUBSCRIBE.
        let body = update.get(field::CALL_UPDATE_FRAMEWORK)?;
        let empty = Call { r#type: Some(Type::Subscribe.into()), ..Call::default() };
        let subscribe = Raw::new(update.encoding, &empty).with(field::CALL_SUBSCRIBE, &body)?;
        let Self { subscribe, suppressed, .. } = Self::new(subscribe, self.events)?;
        Ok(Self { subscribe, suppressed, ..self.clone() })
    }
}

impl fmt::Debug for Registration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registration").field("driver", &self.driver).finish_non_exhaustive()
    }
}

/// The body of a SUBSCRIBE or an UPDATE_FRAMEWORK, with its failover timeout raised to
/// [`Registration::LEAST_UPSTREAM_TIMEOUT`]. An invalid timeout is left for the master to refuse.
fn with_upstream_timeout(body: Raw) -> Result<Raw, DecodeError> {
    let least = Registration::LEAST_UPSTREAM_TIMEOUT.as_secs_f64();
    body.edit(field::SUBSCRIBE_FRAMEWORK_INFO, |info| {
        let timeout = info.decode::<FrameworkInfo>()?.failover_timeout();
        if (-MAX_TIMEOUT_SECONDS..least).contains(&timeout) {
            info.with_double(field::FRAMEWORK_FAILOVER_TIMEOUT, least)
        } else {
            Ok(info)
        }
    })
}

/// The body of a SUBSCRIBE, with exactly these `roles` suppressed.
fn with_suppressed_roles(body: &Raw, roles: &BTreeSet<String>) -> Result<Raw, DecodeError> {
    let roles: Vec<String> = roles.iter().cloned().collect();
    body.with_texts(field::SUBSCRIBE_SUPPRESSED_ROLES, &roles)
}
