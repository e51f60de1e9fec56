//! A set of changes to the state that is stored atomically.
//!
//! This module deals in keys and bytes. `records` adds the methods that take typed changes.

use std::collections::BTreeMap;

use crate::Entries;

/// Changes that are stored together or not at all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Batch {
    /// Each key's new value, or `None` if the key is to be removed.
    changes: BTreeMap<String, Option<Vec<u8>>>,
}

impl Batch {
    /// Adds the changes of a later batch. Where both change a key, the later change wins.
    pub fn extend(&mut self, later: Self) {
        self.changes.extend(later.changes);
    }

    /// The total size of the batch's keys and values.
    pub fn bytes(&self) -> usize {
        self.changes().map(|(key, value)| key.len() + value.map_or(0, <[u8]>::len)).sum()
    }

    /// Makes the batch's changes to `entries`.
    pub fn apply_to(self, entries: &mut Entries) {
        for (key, value) in self.changes {
            match value {
                Some(value) => entries.insert(key, value),
                None => entries.remove(&key),
            };
        }
    }

    /// The changes that turn `before` into `after`.
    pub(crate) fn between(before: &Entries, after: &Entries) -> Self {
        let mut changes = BTreeMap::new();
        for key in before.keys().chain(after.keys()) {
            if before.get(key) != after.get(key) {
                changes.insert(key.clone(), after.get(key).cloned());
            }
        }
        Self { changes }
    }

    pub(crate) fn put(&mut self, key: String, value: Vec<u8>) {
        self.changes.insert(key, Some(value));
    }

    pub(crate) fn remove(&mut self, key: String) {
        self.changes.insert(key, None);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// Each changed key with its new value, or with `None` if it is to be removed.
    pub(crate) fn changes(&self) -> impl Iterator<Item = (&str, Option<&[u8]>)> {
        self.changes.iter().map(|(key, value)| (key.as_str(), value.as_deref()))
    }
}

impl From<Entries> for Batch {
    fn from(entries: Entries) -> Self {
        Self { changes: entries.into_iter().map(|(key, value)| (key, Some(value))).collect() }
    }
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
        assert!(!changes.changes.contains_key("kept"));
        changes.apply_to(&mut state);
        assert_eq!(state, migrated);
    }
}
