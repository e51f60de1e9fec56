//! Small numbers for things that look alike.

use std::hash::Hasher;

use foldhash::HashMap;
use haggle_mesos::proto::Resource;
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
