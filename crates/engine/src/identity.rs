//! The names that haggle's own framework gives to tasks and reservations.

use haggle_mesos::proto::FrameworkId;
use haggle_mesos::{Text, format_text};
use haggle_model::HoldingId;

/// What makes this haggle's task ids and holding keys unique in the cluster.
#[derive(Clone, Debug, Default)]
pub(crate) struct FrameworkIdentity {
    /// The framework's id, once it has one.
    pub(crate) id: Option<FrameworkId>,
    /// When the state was last restored from a backup, in seconds since the epoch.
    pub(crate) restored: Option<u64>,
}

impl FrameworkIdentity {
    /// `name`, with a suffix if the state has been restored from a backup. A backup has old counters,
    /// so without the suffix a name could repeat that of a task or reservation made after the backup.
    pub(crate) fn unique(&self, name: Text) -> Text {
        match self.restored {
            Some(time) => format_text!("{name}-r{time:x}"),
            None => name,
        }
    }

    /// The key of a new holding. There is none until the framework has an id.
    pub(crate) fn holding_key(&self, HoldingId(number): HoldingId) -> Option<Text> {
        let framework = self.id.as_ref()?;
        Some(self.unique(format_text!("{framework}-{number}")))
    }
}
