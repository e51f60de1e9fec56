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

use haggle_engine::{Change, HoldingId, JobId, Stored};
use haggle_formats::migrate::{CURRENT, Migration};
use haggle_formats::state::{self, PolicyState};
use haggle_mesos::proto::FrameworkId;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Entries, Error, Store};

const FORMAT_KEY: &str = "format";

/// Changes that are stored together: each key's new value, or none to remove it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Batch(pub(crate) BTreeMap<String, Option<Vec<u8>>>);

/// The state, decoded.
pub struct Loaded {
    /// The scheduler's part.
    pub stored: Stored,
    /// The policies, unless the state is new.
    pub policies: Option<PolicyState>,
    /// Components by their digests.
    pub components: BTreeMap<String, Vec<u8>>,
}

impl Batch {
    /// Adds a change to the scheduler's state.
    pub fn change(&mut self, change: Change) {
        let job = |id: JobId| format!("job/{:016x}", id.0);
        let instance = |id: JobId, number: u32| format!("{}/{number:08x}", job(id));
        let framework = |id: &FrameworkId| format!("gateway/{}", hex::encode(&id.value));
        match change {
            Change::Meta(meta) => {
                self.put("framework".to_owned(), &state::SchedulerMeta::from(meta))
            }
            Change::Desired(id, desired) => self.put(job(id), &state::DesiredState::from(desired)),
            Change::Instance(id, number, value) => {
                self.put(instance(id, number), &state::Instance::from(value))
            }
            Change::Holding(id, holding) => {
                let holding = holding.map(|holding| state::Holding::from(*holding));
                self.set(format!("holding/{:016x}", id.0), holding.as_ref())
            }
            Change::Registration(id, registration) => {
                let registration =
                    registration.map(|registration| state::Registration::from(*registration));
                self.set(framework(&id), registration.as_ref())
            }
            Change::Allocation(id, number, allocation) => {
                let allocation = allocation.map(state::Allocation::from);
                self.set(format!("{}/{number:016x}", framework(&id)), allocation.as_ref())
            }
            Change::Forget(id, instances) => {
                let keys = (0..instances).map(|number| instance(id, number)).chain([job(id)]);
                self.0.extend(keys.map(|key| (key, None)));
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
        let mut loaded =
            Self { stored: Stored::default(), policies: None, components: BTreeMap::new() };
        for (key, value) in entries {
            let stray =
                || Error::Damaged("the state".to_owned(), format!("`{key}` does not belong in it"));
            let id = |hex| u64::from_str_radix(hex, 16).map(JobId).map_err(|_| stray());
            let framework = |name| {
                let name = hex::decode(name).ok().and_then(|bytes| String::from_utf8(bytes).ok());
                name.map(FrameworkId::from).ok_or_else(stray)
            };
            let change = match key.split('/').collect::<Vec<_>>().as_slice() {
                ["framework"] => Change::Meta(decode::<state::SchedulerMeta>(&key, &value)?.into()),
                ["job", job] => {
                    Change::Desired(id(job)?, decode::<state::DesiredState>(&key, &value)?.into())
                }
                ["job", job, number] => {
                    let number = u32::from_str_radix(number, 16).map_err(|_| stray())?;
                    Change::Instance(
                        id(job)?,
                        number,
                        decode::<state::Instance>(&key, &value)?.into(),
                    )
                }
                ["holding", number] => Change::Holding(
                    HoldingId(id(number)?.0),
                    Some(Box::new(decode::<state::Holding>(&key, &value)?.into())),
                ),
                ["gateway", name] => Change::Registration(
                    framework(name)?,
                    Some(Box::new(decode::<state::Registration>(&key, &value)?.into())),
                ),
                ["gateway", name, number] => Change::Allocation(
                    framework(name)?,
                    id(number)?.0,
                    Some(decode::<state::Allocation>(&key, &value)?.into()),
                ),
                ["policies"] => {
                    loaded.policies = Some(decode(&key, &value)?);
                    continue;
                }
                ["component", digest] => {
                    loaded.components.insert((*digest).to_owned(), value);
                    continue;
                }
                _ => return Err(stray()),
            };
            if !loaded.stored.apply(change) {
                return Err(stray());
            }
        }
        Ok(loaded)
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
