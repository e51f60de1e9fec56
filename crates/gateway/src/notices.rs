//! The warnings in `haggle status` about frameworks that haggle could not safely tear down or take back.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use haggle_mesos::proto::FrameworkId;
use haggle_util::lock;

/// For how long a notice is shown after it was last posted.
const LIFETIME: Duration = Duration::from_secs(600);

/// The current warnings, at most one for each framework.
#[derive(Default)]
pub(crate) struct Notices {
    by_framework: Mutex<BTreeMap<FrameworkId, Notice>>,
}

struct Notice {
    text: String,
    posted: Instant,
}

impl Notices {
    /// Replaces the notice about a framework. The text is also logged, unless it is unchanged.
    pub(crate) fn post(&self, id: &FrameworkId, text: String) {
        let mut notices = lock(&self.by_framework);
        notices.retain(|_, notice| notice.is_current());
        if notices.get(id).is_none_or(|previous| previous.text != text) {
            tracing::warn!("{text}");
        }
        notices.insert(id.clone(), Notice { text, posted: Instant::now() });
    }

    pub(crate) fn withdraw(&self, id: &FrameworkId) {
        lock(&self.by_framework).remove(id);
    }

    /// The texts of the notices that have not expired.
    pub(crate) fn current(&self) -> Vec<String> {
        let notices = lock(&self.by_framework);
        let current = notices.values().filter(|notice| notice.is_current());
        current.map(|notice| notice.text.clone()).collect()
    }
}

impl Notice {
    fn is_current(&self) -> bool {
        self.posted.elapsed() < LIFETIME
    }
}
