//! What is stored under which key. Values are JSON in the types of [`haggle_formats::state`], except
//! components.
//!
//! | Key | Value |
//! |---|---|
//! | `format` | the version of this layout and of every value in it |
//! | `framework` | the framework's id, whether it is paused, and the next job's id |
//! | `job/ID` | a job's record |
//! | `job/ID/NUMBER` | one of its instances, with its attempts |
//! | `holding/ID` | a reservation |
//! | `gateway/ID` | how a framework behind the gateway subscribed; its id is in hexadecimal |
//! | `gateway/ID/NUMBER` | one of its tasks or executors |
//! | `policies` | the active policies and their history |
//! | `component/SHA256` | a component that those refer to |
//!
//! Numbers in keys are hexadecimal and of fixed width, so a record sorts before its instances.

use std::collections::BTreeMap;

use haggle_engine::proxy::{GatewayChange, GatewayState};
use haggle_engine::{SchedulerChange, SchedulerState};
use haggle_formats::migrate::{CURRENT, Migration};
use haggle_formats::state::{
    PolicyState, {self},
};
use haggle_mesos::proto::FrameworkId;
use haggle_model::{HoldingId, JobId};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Entries, Error, Store};

const FORMAT_KEY: &str = "format";

/// Changes that are stored together: each key's new value, or none to remove it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Batch(pub(crate) BTreeMap<String, Option<Vec<u8>>>);

/// The state, decoded.
#[derive(Default)]
pub struct Loaded {
    /// The scheduler's part.
    pub scheduler: SchedulerState,
    /// The gateway's part.
    pub gateway: GatewayState,
    /// The policies, unless the state is new.
    pub policies: Option<PolicyState>,
    /// Components by their digests.
    pub components: BTreeMap<String, Vec<u8>>,
}

impl Batch {
    /// Adds a change to the scheduler's state.
    pub fn add_scheduler_change(&mut self, change: SchedulerChange) {
        let job_key = |id: JobId| format!("job/{:016x}", id.0);
        let instance_key = |id: JobId, number: u32| format!("{}/{number:08x}", job_key(id));
        match change {
            SchedulerChange::Meta(meta) => {
                self.put("framework".to_owned(), &state::SchedulerMeta::from(meta))
            }
            SchedulerChange::Desired(id, desired) => {
                self.put(job_key(id), &state::DesiredState::from(desired))
            }
            SchedulerChange::Instance(id, number, instance) => {
                self.put(instance_key(id, number), &state::Instance::from(instance))
            }
            SchedulerChange::Holding(id, holding) => {
                let holding = holding.map(|holding| state::Holding::from(*holding));
                self.set(format!("holding/{:016x}", id.0), holding.as_ref())
            }
            SchedulerChange::Forget(id, instance_count) => {
                for number in 0..instance_count {
                    self.0.insert(instance_key(id, number), None);
                }
                self.0.insert(job_key(id), None);
            }
        }
    }

    /// Adds a change to the gateway's state.
    pub fn add_gateway_change(&mut self, change: GatewayChange) {
        let framework_key = |id: &FrameworkId| format!("gateway/{}", hex::encode(&id.value));
        match change {
            GatewayChange::Registration(id, registration) => {
                let registration = registration.map(|boxed| state::Registration::from(*boxed));
                self.set(framework_key(&id), registration.as_ref())
            }
            GatewayChange::Allocation(id, number, allocation) => {
                let allocation = allocation.map(state::Allocation::from);
                self.set(format!("{}/{number:016x}", framework_key(&id)), allocation.as_ref())
            }
        }
    }

    /// Sets the policies.
    pub fn policies(&mut self, policies: &PolicyState) {
        self.put("policies".to_owned(), policies);
    }

    /// Adds a component, or removes it.
    pub fn component(&mut self, digest: &str, bytes: Option<&[u8]>) {
        self.0.insert(format!("component/{digest}"), bytes.map(<[u8]>::to_vec));
    }

    /// Adds the changes of a later batch.
    pub fn extend(&mut self, later: Self) {
        self.0.extend(later.0);
    }

    /// The bytes of its keys and values.
    pub fn bytes(&self) -> usize {
        self.0.iter().map(|(key, value)| key.len() + value.as_ref().map_or(0, Vec::len)).sum()
    }

    /// What a new store starts with.
    pub(crate) fn initial() -> Self {
        let mut batch = Self::default();
        batch.put(FORMAT_KEY.to_owned(), &CURRENT);
        batch
    }

    /// The changes that turn `before` into `after`.
    fn between(before: &Entries, after: &Entries) -> Self {
        let mut changes = BTreeMap::new();
        for key in before.keys().chain(after.keys()) {
            if before.get(key) != after.get(key) {
                changes.insert(key.clone(), after.get(key).cloned());
            }
        }
        Self(changes)
    }

    /// Makes these changes to `entries`.
    pub fn apply_to(self, entries: &mut Entries) {
        for (key, value) in self.0 {
            match value {
                Some(value) => entries.insert(key, value),
                None => entries.remove(&key),
            };
        }
    }

    fn set(&mut self, key: String, value: Option<&impl Serialize>) {
        match value {
            Some(value) => self.put(key, value),
            None => _ = self.0.insert(key, None),
        }
    }

    fn put(&mut self, key: String, value: &impl Serialize) {
        #[expect(
            clippy::expect_used,
            reason = "stored types have string keys, and no field can fail"
        )]
        self.0.insert(key, Some(serde_json::to_vec(value).expect("the state is valid JSON")));
    }
}

impl From<Entries> for Batch {
    fn from(entries: Entries) -> Self {
        Self(entries.into_iter().map(|(key, value)| (key, Some(value))).collect())
    }
}

impl Loaded {
    /// Reads the state from `store`. One in an earlier format is migrated, and stored again.
    pub fn open(store: &mut dyn Store) -> Result<Self, Error> {
        let mut entries = store.read()?;
        let changes = migrate(&mut entries)?;
        // A migration is stored only if its result can be read.
        let loaded = Self::decode(entries)?;
        if changes != Batch::default() {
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

    /// Adds one entry. They must come in the order of their keys.
    fn add(&mut self, key: &str, value: Vec<u8>) -> Result<(), Error> {
        let stray =
            || Error::Damaged("the state".to_owned(), format!("`{key}` does not belong in it"));
        let number = |hex| u64::from_str_radix(hex, 16).map_err(|_| stray());
        let framework_id = |hex| {
            let id = hex::decode(hex).ok().and_then(|bytes| String::from_utf8(bytes).ok());
            id.map(FrameworkId::from).ok_or_else(stray)
        };
        let parts: Vec<&str> = key.split('/').collect();
        let belongs = match *parts {
            ["framework"] => {
                let meta: state::SchedulerMeta = decode(key, &value)?;
                self.scheduler.apply(SchedulerChange::Meta(meta.into()))
            }
            ["job", job] => {
                let job = JobId(number(job)?);
                let desired: state::DesiredState = decode(key, &value)?;
                self.scheduler.apply(SchedulerChange::Desired(job, desired.into()))
            }
            ["job", job, instance] => {
                let job = JobId(number(job)?);
                let number = u32::try_from(number(instance)?).map_err(|_| stray())?;
                let instance: state::Instance = decode(key, &value)?;
                self.scheduler.apply(SchedulerChange::Instance(job, number, instance.into()))
            }
            ["holding", id] => {
                let id = HoldingId(number(id)?);
                let holding: state::Holding = decode(key, &value)?;
                self.scheduler.apply(SchedulerChange::Holding(id, Some(Box::new(holding.into()))))
            }
            ["gateway", id] => {
                let id = framework_id(id)?;
                let registration: state::Registration = decode(key, &value)?;
                let registration = Some(Box::new(registration.into()));
                self.gateway.apply(GatewayChange::Registration(id, registration))
            }
            ["gateway", id, allocation] => {
                let (id, number) = (framework_id(id)?, number(allocation)?);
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
            _ => false,
        };
        if belongs { Ok(()) } else { Err(stray()) }
    }
}

/// Brings `entries` up to the current format, and gives the changes that this made.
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

fn decode<T: DeserializeOwned>(key: &str, value: &[u8]) -> Result<T, Error> {
    // serde's message may quote the value, which may be a secret.
    serde_json::from_slice(value).map_err(|error| {
        Error::Damaged(
            "the state".to_owned(),
            format!("`{key}` is unreadable at byte {}", error.column()),
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_changes_between_two_states_turn_one_into_the_other() {
        let entries = |pairs: &[(&str, u8)]| -> Entries {
            pairs.iter().map(|&(key, value)| (key.to_owned(), vec![value])).collect()
        };
        let mut state = entries(&[("kept", 1), ("changed", 1), ("removed", 1)]);
        let migrated = entries(&[("kept", 1), ("changed", 2), ("added", 1)]);
        let changes = Batch::between(&state, &migrated);
        assert!(!changes.0.contains_key("kept"));
        changes.apply_to(&mut state);
        assert_eq!(state, migrated);
    }
}
