//! What `haggle status` says of frameworks that haggle has left alone.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use haggle_mesos::proto::FrameworkId;
use haggle_util::lock;

/// For how long a notice is shown after it was last given.
const LIFETIME: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(super) struct Notices(Mutex<BTreeMap<FrameworkId, (String, Instant)>>);

impl Notices {
    /// Replaces the notice about a framework, and logs it unless it is the same.
    pub(super) fn give(&self, id: &FrameworkId, text: String) {
        let mut notices = lock(&self.0);
        notices.retain(|_, (_, given)| given.elapsed() < LIFETIME);
        if notices.get(id).is_none_or(|(old, _)| *old != text) {
            tracing::warn!("{text}");
        }
        notices.insert(id.clone(), (text, Instant::now()));
    }

    pub(super) fn withdraw(&self, id: &FrameworkId) {
        lock(&self.0).remove(id);
    }

    pub(super) fn current(&self) -> Vec<String> {
        let notices = lock(&self.0);
        let current = notices.values().filter(|(_, given)| given.elapsed() < LIFETIME);
        current.map(|(text, _)| text.clone()).collect()
    }
}
