//! Bringing data that an earlier release wrote up to the current format.
//!
//! The state and recordings share one version number. A step works on JSON rather than on this
//! crate's types, which describe only the current format.

use std::collections::BTreeMap;

use serde_json::Value;

/// The steps, in order: the first turns format 1 into format 2. A released step must never change.
const STEPS: &[MigrationStep] = &[
    // Format 2 only adds: new keys, such as tokens and cordons, and fields that have defaults.
    MigrationStep { state: |_| Ok(()), recording_line: |_| Ok(()) },
];

/// The format that this release writes.
pub const CURRENT: u32 = 1 + STEPS.len() as u32;

/// Every key of the state, and its value.
pub type Entries = BTreeMap<String, Vec<u8>>;

/// How to get from one format to the next. An error says what is wrong with the data.
struct MigrationStep {
    /// Migrates all the entries of the state at once.
    state: fn(&mut Entries) -> Result<(), String>,
    /// Migrates one line of a recording.
    recording_line: fn(&mut Value) -> Result<(), String>,
}

/// The steps from one format to the current one.
#[derive(Clone, Copy)]
pub struct Migration {
    steps: &'static [MigrationStep],
}

/// Why data cannot be migrated.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MigrationError {
    /// A later release wrote the data, in this format.
    #[error("it is in format {0}, and this haggle reads formats up to {CURRENT}")]
    Newer(u32),
    /// No release wrote the data as it is. The text says what is wrong.
    #[error("{0}")]
    Damaged(String),
}

impl Migration {
    /// The migration for data that is in `format`.
    pub fn from_format(format: u32) -> Result<Self, MigrationError> {
        Self::among(STEPS, format)
    }

    /// Whether the data is in an earlier format than the current one.
    pub fn is_needed(self) -> bool {
        !self.steps.is_empty()
    }

    /// Migrates the state. After an error, `entries` must not be stored.
    pub fn apply_to_state(self, entries: &mut Entries) -> Result<(), MigrationError> {
        for step in self.steps {
            (step.state)(entries).map_err(MigrationError::Damaged)?;
        }
        Ok(())
    }

    /// Migrates one line of a recording.
    pub fn apply_to_line(self, line: &mut Value) -> Result<(), MigrationError> {
        for step in self.steps {
            (step.recording_line)(line).map_err(MigrationError::Damaged)?;
        }
        Ok(())
    }

    /// The migration for data in `format`, given the steps from format 1 on.
    fn among(all_steps: &'static [MigrationStep], format: u32) -> Result<Self, MigrationError> {
        let Some(steps_done) = format.checked_sub(1) else {
            return Err(MigrationError::Damaged("there is no format 0".to_owned()));
        };
        match all_steps.get(steps_done as usize..) {
            Some(steps) => Ok(Self { steps }),
            None => Err(MigrationError::Newer(format)),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Format 2 renames a key, and format 3 wraps each line in a list.
    const TWO_STEPS: &[MigrationStep] = &[
        MigrationStep {
            state: |entries| {
                let value = entries.remove("old").ok_or("`old` is missing")?;
                entries.insert("new".to_owned(), value);
                Ok(())
            },
            recording_line: |_| Ok(()),
        },
        MigrationStep {
            state: |entries| {
                entries.get_mut("new").ok_or("`new` is missing")?.push(3);
                Ok(())
            },
            recording_line: |line| {
                *line = json!([line]);
                Ok(())
            },
        },
    ];

    fn migrated(format: u32, key: &str) -> Result<Entries, MigrationError> {
        let mut entries = Entries::from([(key.to_owned(), vec![1])]);
        Migration::among(TWO_STEPS, format)?.apply_to_state(&mut entries)?;
        Ok(entries)
    }

    #[test]
    fn data_takes_only_the_steps_after_its_own_format_and_in_order() {
        let entry = |value: &[u8]| Ok(Entries::from([("new".to_owned(), value.to_vec())]));
        assert_eq!(migrated(1, "old"), entry(&[1, 3]));
        assert_eq!(migrated(2, "new"), entry(&[1, 3]));
        assert_eq!(migrated(3, "new"), entry(&[1]));

        let mut line = json!(7);
        Migration::among(TWO_STEPS, 1).unwrap().apply_to_line(&mut line).unwrap();
        assert_eq!(line, json!([7]));
    }

    #[test]
    fn only_a_higher_format_is_called_newer() {
        assert_eq!(migrated(4, "new"), Err(MigrationError::Newer(4)));
        assert!(matches!(migrated(0, "old"), Err(MigrationError::Damaged(_))));
        assert_eq!(migrated(1, "new"), Err(MigrationError::Damaged("`old` is missing".into())));
    }
}
