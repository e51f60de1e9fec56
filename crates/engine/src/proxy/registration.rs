//! All that is needed to subscribe in a framework's place.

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

/// A master counts nanoseconds in 63 bits, and refuses a longer timeout.
const LONGEST_TIMEOUT: f64 = 9.2e9;

/// How a framework subscribed. It holds the framework's secret.
#[derive(Clone, PartialEq)]
pub struct Registration {
    /// Its SUBSCRIBE, as v1 writes it.
    pub subscribe: Raw,
    /// The encoding in which it takes events.
    pub events: Encoding,
    /// The `Authorization` header that it has earned, and that goes with every call in its name.
    pub authorization: Option<String>,
    /// The principal in that.
    pub principal: Option<String>,
    /// If it speaks v0: how to reach its driver.
    pub driver: Option<Driver>,
    /// The roles that it has suppressed.
    pub suppressed: BTreeSet<String>,
    /// Once it has gone: when it is to be torn down.
    pub deadline: Option<Timestamp>,
    /// The master's id for the last stream that haggle opened in its name.
    pub stream_id: Option<String>,
    /// Its driver's latest UPDATE_FRAMEWORK, until the master has answered it.
    pub pending_update: Option<Raw>,
    /// Whether it has yet to be told its id, so that no scheduler can come back for it.
    pub id_is_untold: bool,
}

/// A v0 scheduler driver.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Driver {
    /// Where it listens.
    pub pid: Pid,
    /// Where its messages come from.
    pub peer: IpAddr,
    /// Whom it takes haggle for.
    pub master: Pid,
}

impl Registration {
    /// The least for which the master is asked to keep a framework's tasks while haggle is away.
    pub const LEAST_UPSTREAM_TIMEOUT: Duration = Duration::from_secs(7 * 24 * 60 * 60);

    /// A framework that sent this SUBSCRIBE, and no credentials.
    pub fn new(subscribe: Raw, events: Encoding) -> Result<Self, DecodeError> {
        let suppressed = subscribe.decode::<Call>()?.subscribe.unwrap_or_default().suppressed_roles;
        // The request's buffer must not be kept for as long as the framework lives.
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

    /// How it describes itself. As on a master, a principal that it leaves out is filled in.
    pub fn info(&self) -> FrameworkInfo {
        let call: Call = self.subscribe.decode().unwrap_or_default();
        let info = call.subscribe.unwrap_or_default().framework_info;
        FrameworkInfo {
            principal: info.principal.or(self.principal.as_ref().map(Into::into)),
            ..info
        }
    }

    /// For how long it asked that its tasks be kept once it has gone.
    pub fn failover_timeout(&self) -> Duration {
        Duration::try_from_secs_f64(self.info().failover_timeout()).unwrap_or_default()
    }

    /// The failover timeout that the master has for it while haggle was the last to subscribe.
    pub fn upstream_failover_timeout(&self) -> Duration {
        self.failover_timeout().max(Self::LEAST_UPSTREAM_TIMEOUT)
    }

    /// The first SUBSCRIBE for a framework that is not on record, which only learns its id. It takes no
    /// offers and does not raise the failover timeout, so a crash before the id is stored leaves
    /// nothing behind.
    pub fn provisional(&self) -> Result<Raw, DecodeError> {
        let info = self.info();
        let is_new = info.id.as_ref().is_none_or(|id| id.value.is_empty());
        let is_valid = (0.0..LONGEST_TIMEOUT).contains(&info.failover_timeout());
        let mut suppressed = self.suppressed.clone();
        suppressed.extend(info.all_roles());
        self.subscribe.edit(field::CALL_SUBSCRIBE, |mut body| {
            if is_new && is_valid {
                body = body.edit(field::SUBSCRIBE_FRAMEWORK_INFO, |info| {
                    info.with_double(field::FRAMEWORK_FAILOVER_TIMEOUT, 0.0)
                })?;
            }
            body.with_texts(field::SUBSCRIBE_SUPPRESSED_ROLES, &Vec::from_iter(suppressed))
        })
    }

    /// The SUBSCRIBE for the master: with a longer failover timeout, the suppression as it stands,
    /// and `id` if the framework has been given one since.
    pub fn upstream(&self, id: Option<&FrameworkId>) -> Result<Raw, DecodeError> {
        let id = id.map(|id| Raw::new(self.subscribe.encoding, id));
        let name = |it: Raw, field| id.iter().try_fold(it, |it, id| it.with(field, id));
        let subscribe = self.subscribe.edit(field::CALL_SUBSCRIBE, |body| {
            outlasting(body)?
                .edit(field::SUBSCRIBE_FRAMEWORK_INFO, |info| name(info, field::FRAMEWORK_ID))?
                .with_texts(
                    field::SUBSCRIBE_SUPPRESSED_ROLES,
                    &Vec::from_iter(self.suppressed.clone()),
                )
        })?;
        name(subscribe, field::CALL_FRAMEWORK_ID)
    }

    /// An UPDATE_FRAMEWORK as it goes to the master: with a longer failover timeout.
    pub(super) fn upstream_update(call: &Raw) -> Result<Raw, DecodeError> {
        call.edit(field::CALL_UPDATE_FRAMEWORK, outlasting)
    }

    /// The same once the master has accepted this UPDATE_FRAMEWORK.
    pub(super) fn updated(&self, call: &Raw) -> Result<Self, DecodeError> {
        // The two bodies have the same fields.
        let blank = Raw::new(
            call.encoding,
            &Call { r#type: Some(Type::Subscribe.into()), ..Call::default() },
        );
        let subscribe =
            blank.with(field::CALL_SUBSCRIBE, &call.get(field::CALL_UPDATE_FRAMEWORK)?)?;
        let Self { subscribe, suppressed, .. } = Self::new(subscribe, self.events)?;
        Ok(Self { subscribe, suppressed, ..self.clone() })
    }
}

/// A timeout that a master would refuse is left for it to refuse.
fn outlasting(body: Raw) -> Result<Raw, DecodeError> {
    body.edit(field::SUBSCRIBE_FRAMEWORK_INFO, |info| {
        let least = Registration::LEAST_UPSTREAM_TIMEOUT.as_secs_f64();
        match (-LONGEST_TIMEOUT..least)
            .contains(&info.decode::<FrameworkInfo>()?.failover_timeout())
        {
            true => info.with_double(field::FRAMEWORK_FAILOVER_TIMEOUT, least),
            false => Ok(info),
        }
    })
}

impl fmt::Debug for Registration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Enrolment").field("driver", &self.driver).finish_non_exhaustive()
    }
}
