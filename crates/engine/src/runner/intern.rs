//! Small numbers for things that look alike.

use std::hash::{Hash, Hasher};

use foldhash::HashMap;
use haggle_mesos::proto::Resource;
use haggle_mesos::{Agent, AttributeValue};
use haggle_model::policy::AgentProjection;
use prost::Message;

/// Numbers values by the bytes that describe them, and keeps the first value of each number.
#[derive(Debug)]
pub(super) struct Interner<T> {
    ids: HashMap<Box<[u8]>, u32>,
    values: Vec<T>,
    scratch: Key,
}

impl<T> Interner<T> {
    /// The id of whatever `describe` describes. Nothing is allocated unless it is new.
    pub(super) fn intern(
        &mut self,
        describe: impl FnOnce(&mut Key),
        make: impl FnOnce() -> T,
    ) -> u32 {
        self.scratch.0.clear();
        describe(&mut self.scratch);
        if let Some(&id) = self.ids.get(self.scratch.0.as_slice()) {
            return id;
        }
        let id = self.values.len() as u32;
        self.ids.insert(self.scratch.0.as_slice().into(), id);
        self.values.push(make());
        id
    }

    pub(super) fn get_mut(&mut self, id: u32) -> Option<&mut T> {
        self.values.get_mut(id as usize)
    }

    pub(super) fn get(&self, id: u32) -> Option<&T> {
        self.values.get(id as usize)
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

/// A sequence of fields, each written with its length so that no two sequences are confused.
#[derive(Debug, Default)]
pub(super) struct Key(Vec<u8>);

impl Key {
    pub(super) fn number(&mut self, number: u64) {
        self.0.extend_from_slice(&number.to_le_bytes());
    }

    #[inline]
    pub(super) fn text(&mut self, text: Option<&str>) {
        self.length(text.map(str::len));
        text.into_iter().for_each(|text| self.0.extend_from_slice(text.as_bytes()));
    }

    pub(super) fn message(&mut self, message: Option<&impl Message>) {
        self.length(message.map(Message::encoded_len));
        if let Some(message) = message {
            message.encode_raw(&mut self.0);
        }
    }

    /// Writes bytes that are equal for two agents exactly when their projections are.
    pub(super) fn agent(&mut self, projection: &AgentProjection, agent: &Agent) {
        self.text(Some(agent.id.value.as_str()).filter(|_| projection.id));
        self.text(Some(agent.hostname.as_str()).filter(|_| projection.hostname));
        self.text(agent.region.as_deref().filter(|_| projection.region));
        self.text(agent.zone.as_deref().filter(|_| projection.zone));
        self.message(agent.unavailability.as_ref().filter(|_| projection.unavailability));
        for attribute in projection.attributes_of(agent) {
            self.text(Some(&attribute.name));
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

    /// Everything about a resource that a policy sees, but its amount.
    pub(super) fn kind(&mut self, resource: &Resource) {
        self.text(Some(&resource.name));
        self.text(resource.role.as_deref());
        self.message(resource.reservation.as_deref());
        self.message(resource.disk.as_deref());
        self.message(resource.revocable.as_ref());
        self.message(resource.shared.as_ref());
        resource.reservations.iter().for_each(|level| self.message(Some(level)));
    }

    #[inline]
    fn length(&mut self, length: Option<usize>) {
        match length.map_or(0, |length| length as u64 + 1) {
            short @ ..0xff => self.0.push(short as u8),
            long => {
                self.0.push(0xff);
                self.number(long);
            }
        }
    }
}

/// Whatever can be hashed can be a field. `Hash` asks that no value's bytes begin another's.
impl Hasher for Key {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    /// Only the bytes are of use.
    fn finish(&self) -> u64 {
        0
    }
}
