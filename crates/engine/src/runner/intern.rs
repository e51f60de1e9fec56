//! Giving the same small number to values that look alike to a policy.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use foldhash::HashMap;
use haggle_mesos::proto::Resource;
use haggle_mesos::{Agent, AttributeValue};
use haggle_model::policy::{AgentFacts, AgentProjection, FoundJobs, Shown};
use prost::Message;

/// Numbers values by a [`Key`] that describes them, and keeps the first value with each number.
#[derive(Debug)]
pub(super) struct Interner<T> {
    ids: HashMap<Box<[u8]>, u32>,
    values: Vec<T>,
    /// The buffer that every key is written to, so that a look-up allocates nothing.
    scratch: Key,
}

impl<T> Interner<T> {
    /// Returns the id of the key that `write_key` writes. If the key is new, keeps the value that
    /// `make_value` returns under that id.
    pub(super) fn intern(
        &mut self,
        write_key: impl FnOnce(&mut Key),
        make_value: impl FnOnce() -> T,
    ) -> u32 {
        self.scratch.bytes.clear();
        write_key(&mut self.scratch);
        let key = self.scratch.bytes.as_slice();
        if let Some(&id) = self.ids.get(key) {
            return id;
        }
        let id = self.values.len() as u32;
        self.ids.insert(key.into(), id);
        self.values.push(make_value());
        id
    }

    pub(super) fn get(&self, id: u32) -> Option<&T> {
        self.values.get(id as usize)
    }

    pub(super) fn get_mut(&mut self, id: u32) -> Option<&mut T> {
        self.values.get_mut(id as usize)
    }

    pub(super) fn len(&self) -> usize {
        self.values.len()
    }
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { ids: HashMap::default(), values: Vec::new(), scratch: Key::default() }
    }
}

/// A sequence of fields as bytes. A field of variable size starts with its length, so different
/// sequences never have the same bytes.
#[derive(Debug, Default)]
pub(super) struct Key {
    bytes: Vec<u8>,
}

impl Key {
    /// Writes what `projection` shows of `agent`. Under one projection, two agents get the same bytes
    /// exactly when they look the same through it.
    pub(super) fn agent(&mut self, projection: &AgentProjection, agent: &Agent) {
        if projection.id {
            self.text(Some(&agent.id.value));
        }
        if projection.hostname {
            self.text(Some(&agent.hostname));
        }
        if projection.region {
            self.text(agent.region.as_deref());
        }
        if projection.zone {
            self.text(agent.zone.as_deref());
        }
        if projection.unavailability {
            self.message(agent.unavailability.as_ref());
        }
        for attribute in &agent.attributes {
            match projection.find_attribute(&attribute.name) {
                Some(Shown::WithAll) => self.text(Some(&attribute.name)),
                Some(Shown::ByName(index)) => self.length(Some(index)),
                None => continue,
            }
            // A value starts with a byte that tells its type.
            match attribute.value() {
                Some(AttributeValue::Text(text)) => {
                    b't'.hash(self);
                    self.text(Some(text));
                }
                Some(AttributeValue::Scalar(number)) => (b'n', number.to_bits()).hash(self),
                Some(AttributeValue::Ranges(ranges)) => (b'r', ranges).hash(self),
                Some(AttributeValue::Set(items)) => (b's', items).hash(self),
                None => b'-'.hash(self),
            }
        }
    }

    /// Writes `facts`. A job is written as its address, since its labels can be large. The caller must
    /// keep `facts` for as long as the key, so that no other job can get that address.
    pub(super) fn facts(&mut self, facts: &AgentFacts) {
        facts.totals.hash(self);
        facts.job_lists.len().hash(self);
        for list in &facts.job_lists {
            self.text(Some(&list.key));
            std::mem::discriminant(&list.found).hash(self);
            match &list.found {
                FoundJobs::Any(any) => any.hash(self),
                FoundJobs::List(jobs) => {
                    jobs.len().hash(self);
                    for running in jobs.iter() {
                        (Arc::as_ptr(&running.job), running.tasks).hash(self);
                    }
                }
            }
        }
    }

    /// Writes everything that a policy sees of `resource`, except its amount.
    pub(super) fn kind(&mut self, resource: &Resource) {
        self.text(Some(&resource.name));
        self.text(resource.role.as_deref());
        self.message(resource.reservation.as_deref());
        self.message(resource.disk.as_deref());
        self.message(resource.revocable.as_ref());
        self.message(resource.shared.as_ref());
        for level in resource.reservations.iter() {
            self.message(Some(level));
        }
    }

    #[inline(always)]
    fn text(&mut self, text: Option<&str>) {
        self.length(text.map(str::len));
        if let Some(text) = text {
            self.bytes.extend_from_slice(text.as_bytes());
        }
    }

    fn message(&mut self, message: Option<&impl Message>) {
        self.length(message.map(Message::encoded_len));
        if let Some(message) = message {
            message.encode_raw(&mut self.bytes);
        }
    }

    /// Writes 0 for an absent field, and otherwise its length plus 1. A small number takes one byte,
    /// and a large one follows the byte `0xff`.
    #[inline]
    pub(super) fn length(&mut self, length: Option<usize>) {
        match length.map_or(0, |length| length as u64 + 1) {
            short @ ..0xff => self.bytes.push(short as u8),
            long => {
                self.bytes.push(0xff);
                long.hash(self);
            }
        }
    }
}

/// Lets any value that implements [`Hash`] be a field. That is unambiguous, because `Hash` requires
/// that the bytes of one value are never a prefix of another's.
impl Hasher for Key {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// Never called: a key is compared by its bytes.
    fn finish(&self) -> u64 {
        0
    }
}
