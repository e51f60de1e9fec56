//! What is stored under which key. Values are JSON in the types of [`haggle_formats::state`], except
//! components and data files.
//!
//! | Key | Value |
//! |---|---|
//! | `format` | the version of this layout and of every value in it |
//! | `framework` | the framework's id, whether it is paused, and the next job's id |
//! | `job/ID` | a job's spec, its desired number of instances, and its rollout |
//! | `job/ID/NUMBER` | one of that job's instances, with its attempts |
//! | `holding/ID` | a reservation |
//! | `claims` | the room that preemption keeps for waiting tasks |
//! | `cordon/HOSTNAME` | a host's cordon; its name is in hexadecimal |
//! | `gateway/ID` | how a framework behind the gateway subscribed; its id is in hexadecimal |
//! | `gateway/ID/NUMBER` | one of that framework's tasks or executors |
//! | `policies` | the active policies and their history, and the queues |
//! | `component/SHA256` | a component that the policies or their history refer to |
//! | `data/SHA256` | a policy's data file |
//! | `token/NAME` | a named token's hash and rights |
//! | `audit/ID` | an entry of the audit log |
//!
//! Numbers in keys are hexadecimal and of fixed width, so a job sorts before its instances.

use std::collections::BTreeMap;

use haggle_engine::proxy::{GatewayChange, GatewayState};
use haggle_engine::{SchedulerChange, SchedulerMeta, SchedulerState};
use haggle_formats::migrate::{CURRENT, Migration};
use haggle_formats::state::{self, PolicyState};
use haggle_mesos::proto::FrameworkId;
use haggle_model::{HoldingId, JobId};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Batch, Entries, Error, Store};

const FORMAT_KEY: &str = "format";

/// The whole state, decoded.
#[derive(Default)]
pub struct Loaded {
    /// The scheduler's jobs, reservations and framework id.
    pub scheduler: SchedulerState,
    /// The frameworks behind the gateway.
    pub gateway: GatewayState,
    /// The policies and their history, or `None` if the state is new.
    pub policies: Option<PolicyState>,
    /// The components' bytes, by digest.
    pub components: BTreeMap<String, Vec<u8>>,
    /// The policies' data files, by digest.
    pub data: BTreeMap<String, String>,
    /// Whether the state has been restored from a backup, and no daemon has checked its policies since.
    pub is_unchecked: bool,
    /// The named tokens, by name.
    pub tokens: BTreeMap<String, state::Token>,
    /// The entries of the audit log, by number.
    pub audit_log: BTreeMap<u64, state::AuditEntry>,
}

impl Batch {
    /// Adds a change to the scheduler's state.
    pub fn add_scheduler_change(&mut self, change: SchedulerChange) {
        match change {
            SchedulerChange::Meta(meta) => {
                self.put_json("framework".to_owned(), &state::SchedulerMeta::from(meta));
            }
            SchedulerChange::Desired(id, desired) => {
                self.put_json(job_key(id), &state::DesiredState::from(desired));
            }
            SchedulerChange::Instance(id, number, instance) => {
                self.put_json(instance_key(id, number), &state::Instance::from(instance));
            }
            SchedulerChange::Holding(id, Some(holding)) => {
                self.put_json(holding_key(id), &state::Holding::from(*holding));
            }
            SchedulerChange::Holding(id, None) => self.remove(holding_key(id)),
            SchedulerChange::Claims(claims) => {
                let claims: Vec<state::Claim> = claims.into_iter().map(Into::into).collect();
                self.put_json("claims".to_owned(), &claims);
            }
            SchedulerChange::Cordon(hostname, Some(cordon)) => {
                self.put_json(cordon_key(&hostname), &state::Cordon::from(cordon));
            }
            SchedulerChange::Cordon(hostname, None) => self.remove(cordon_key(&hostname)),
            SchedulerChange::Forget(id, instance_count) => {
                for number in 0..instance_count {
                    self.remove(instance_key(id, number));
                }
                self.remove(job_key(id));
            }
        }
    }

    /// Stores `meta`, and marks the state as one whose policies the next daemon must check. The next
    /// [`SchedulerChange::Meta`] removes the mark.
    pub fn mark_unchecked(&mut self, meta: SchedulerMeta) {
        let mut stored = state::SchedulerMeta::from(meta);
        stored.is_unchecked = true;
        self.put_json("framework".to_owned(), &stored);
    }

    /// Adds a change to the gateway's state.
    pub fn add_gateway_change(&mut self, change: GatewayChange) {
        match change {
            GatewayChange::Registration(id, Some(registration)) => {
                self.put_json(registration_key(&id), &state::Registration::from(*registration));
            }
            GatewayChange::Registration(id, None) => self.remove(registration_key(&id)),
            GatewayChange::Allocation(id, number, Some(allocation)) => {
                self.put_json(allocation_key(&id, number), &state::Allocation::from(allocation));
            }
            GatewayChange::Allocation(id, number, None) => self.remove(allocation_key(&id, number)),
        }
    }

    /// Replaces the stored policies and their history.
    pub fn policies(&mut self, policies: &PolicyState) {
        self.put_json("policies".to_owned(), policies);
    }

    /// Stores the component with this digest, or removes it if `bytes` is `None`.
    pub fn component(&mut self, digest: &str, bytes: Option<&[u8]>) {
        let key = format!("component/{digest}");
        match bytes {
            Some(bytes) => self.put(key, bytes.to_vec()),
            None => self.remove(key),
        }
    }

    /// Stores the data file with this digest, or removes it if `json` is `None`.
    pub fn data(&mut self, digest: &str, json: Option<&str>) {
        let key = format!("data/{digest}");
        match json {
            Some(json) => self.put(key, json.into()),
            None => self.remove(key),
        }
    }

    /// Stores the token with this name, or removes it if `token` is `None`.
    pub fn token(&mut self, name: &str, token: Option<&state::Token>) {
        let key = format!("token/{name}");
        match token {
            Some(token) => self.put_json(key, token),
            None => self.remove(key),
        }
    }

    /// Stores the audit log's entry with this number, or removes it if `entry` is `None`.
    pub fn audit_entry(&mut self, id: u64, entry: Option<&state::AuditEntry>) {
        let key = format!("audit/{id:016x}");
        match entry {
            Some(entry) => self.put_json(key, entry),
            None => self.remove(key),
        }
    }

    /// The batch that a new store starts with, which only sets the current format.
    pub(crate) fn initial() -> Self {
        let mut batch = Self::default();
        batch.put_json(FORMAT_KEY.to_owned(), &CURRENT);
        batch
    }

    fn put_json(&mut self, key: String, value: &impl Serialize) {
        #[expect(
            clippy::expect_used,
            reason = "stored types have string keys, and no field can fail"
        )]
        let json = serde_json::to_vec(value).expect("the state is valid JSON");
        self.put(key, json);
    }
}

impl Loaded {
    /// Reads the state from `store`. A state in an earlier format is migrated, and stored again.
    pub fn open(store: &mut dyn Store) -> Result<Self, Error> {
        let mut entries = store.read()?;
        let changes = migrate(&mut entries)?;
        // A migration is stored only if its result can be read.
        let loaded = Self::decode(entries)?;
        if !changes.is_empty() {
            store.write(&changes)?;
        }
        Ok(loaded)
    }

    /// Decodes entries that are in the current format or in an earlier one.
    pub fn decode(mut entries: Entries) -> Result<Self, Error> {
        migrate(&mut entries)?;
        entries.remove(FORMAT_KEY);
        let mut loaded = Self::default();
        for (key, value) in entries {
            loaded.add(&key, value)?;
        }
        Ok(loaded)
    }

    /// Decodes one entry. Entries must be added in the order of their keys, because an instance is
    /// only accepted after its job, and an allocation after its framework.
    fn add(&mut self, key: &str, value: Vec<u8>) -> Result<(), Error> {
        let unexpected_key = || Error::damaged_state(format!("`{key}` does not belong in it"));
        let parse_number = |hex| u64::from_str_radix(hex, 16).map_err(|_| unexpected_key());
        let parse_text = |hex| {
            let text = hex::decode(hex).ok().and_then(|bytes| String::from_utf8(bytes).ok());
            text.ok_or_else(unexpected_key)
        };
        let parse_framework_id = |hex| parse_text(hex).map(FrameworkId::from);
        let parts: Vec<&str> = key.split('/').collect();
        let belongs = match *parts {
            ["framework"] => {
                let meta: state::SchedulerMeta = decode(key, &value)?;
                self.is_unchecked = meta.is_unchecked;
                self.scheduler.apply(SchedulerChange::Meta(meta.into()))
            }
            ["job", job] => {
                let job = JobId(parse_number(job)?);
                let desired: state::DesiredState = decode(key, &value)?;
                self.scheduler.apply(SchedulerChange::Desired(job, desired.into()))
            }
            ["job", job, instance] => {
                let job = JobId(parse_number(job)?);
                let number =
                    u32::try_from(parse_number(instance)?).map_err(|_| unexpected_key())?;
                let instance: state::Instance = decode(key, &value)?;
                self.scheduler.apply(SchedulerChange::Instance(job, number, instance.into()))
            }
            ["holding", id] => {
                let id = HoldingId(parse_number(id)?);
                let holding: state::Holding = decode(key, &value)?;
                self.scheduler.apply(SchedulerChange::Holding(id, Some(Box::new(holding.into()))))
            }
            ["claims"] => {
                let claims: Vec<state::Claim> = decode(key, &value)?;
                self.scheduler
                    .apply(SchedulerChange::Claims(claims.into_iter().map(Into::into).collect()))
            }
            ["cordon", hostname] => {
                let cordon: state::Cordon = decode(key, &value)?;
                self.scheduler
                    .apply(SchedulerChange::Cordon(parse_text(hostname)?, Some(cordon.into())))
            }
            ["gateway", id] => {
                let id = parse_framework_id(id)?;
                let registration: state::Registration = decode(key, &value)?;
                let registration = Some(Box::new(registration.into()));
                self.gateway.apply(GatewayChange::Registration(id, registration))
            }
            ["gateway", id, allocation] => {
                let id = parse_framework_id(id)?;
                let number = parse_number(allocation)?;
                let allocation: state::Allocation = decode(key, &value)?;
                self.gateway.apply(GatewayChange::Allocation(id, number, Some(allocation.into())))
            }
            ["policies"] => {
                self.policies = Some(decode(key, &value)?);
                true
            }
            ["component", digest] => {
                self.components.insert(digest.to_owned(), value);
                true
            }
            ["data", digest] => {
                let json = String::from_utf8(value)
                    .map_err(|_| Error::damaged_state(format!("`{key}` is not text")))?;
                self.data.insert(digest.to_owned(), json);
                true
            }
            ["token", name] => {
                self.tokens.insert(name.to_owned(), decode(key, &value)?);
                true
            }
            ["audit", id] => {
                self.audit_log.insert(parse_number(id)?, decode(key, &value)?);
                true
            }
            _ => false,
        };
        if belongs { Ok(()) } else { Err(unexpected_key()) }
    }
}

/// Brings `entries` up to the current format, and returns the changes that this made.
pub fn migrate(entries: &mut Entries) -> Result<Batch, Error> {
    let format = entries.get(FORMAT_KEY).map_or(&[][..], Vec::as_slice);
    let migration = Migration::from_format(decode(FORMAT_KEY, format)?)?;
    if !migration.is_needed() {
        return Ok(Batch::default());
    }
    let before = entries.clone();
    migration.apply_to_state(entries)?;
    Batch::initial().apply_to(entries);
    Ok(Batch::between(&before, entries))
}

fn job_key(JobId(id): JobId) -> String {
    format!("job/{id:016x}")
}

fn instance_key(job: JobId, number: u32) -> String {
    format!("{}/{number:08x}", job_key(job))
}

fn holding_key(HoldingId(id): HoldingId) -> String {
    format!("holding/{id:016x}")
}

fn cordon_key(hostname: &str) -> String {
    format!("cordon/{}", hex::encode(hostname))
}

fn registration_key(framework: &FrameworkId) -> String {
    format!("gateway/{}", hex::encode(&framework.value))
}

fn allocation_key(framework: &FrameworkId, number: u64) -> String {
    format!("{}/{number:016x}", registration_key(framework))
}

fn decode<T: DeserializeOwned>(key: &str, value: &[u8]) -> Result<T, Error> {
    // serde's message is left out, because it may quote the value, which may be a secret.
    serde_json::from_slice(value).map_err(|error| {
        Error::damaged_state(format!("`{key}` is unreadable at byte {}", error.column()))
    })
}
