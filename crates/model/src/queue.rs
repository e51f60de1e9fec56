//! The queues by which teams share a cluster, and the operator's bounds on preemption between them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use haggle_mesos::Text;
use haggle_resources::Scalar;
use serde::{Deserialize, Serialize};

use crate::amounts::Amounts;
use crate::holding::Quantities;
use crate::text;

/// The config file's `[queues]` and `[preemption]`. The queue `default` is always among them.
#[derive(Clone, Debug, PartialEq)]
pub struct Queues {
    by_name: BTreeMap<QueueName, QueueSpec>,
    /// What no preemption policy can go beyond.
    pub preemption: PreemptionBounds,
}

/// A `[queues.NAME]` table.
#[derive(Clone, Debug, PartialEq)]
pub struct QueueSpec {
    /// The queue's share of a busy cluster, relative to the other queues' weights.
    pub weight: f64,
    /// What the queue is to get before any queue gets more than its own guarantee.
    pub guarantee: Amounts,
    /// The most that the queue may use of each resource. A resource that is absent has no limit.
    pub limit: Quantities,
    /// The only Mesos role that the queue's jobs run in.
    pub role: Option<Arc<str>>,
}

/// The `[preemption]` table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PreemptionBounds {
    /// The most tasks that are preempted in any one minute.
    pub max_per_minute: u32,
    /// For how long room on an agent is kept for a waiting task, while no task ends there.
    pub max_keep: Duration,
}

/// A queue's name: 1 to 64 letters, digits, `-` and `_`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct QueueName(Text);

/// Why a job cannot be in the queue that it names.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QueueError {
    /// No queue has this name. The text suggests a name that one does have.
    #[error("there is no queue `{0}`; {1}")]
    Unknown(QueueName, String),
    /// The job names a role other than its queue's.
    #[error(
        "the jobs of the queue `{queue}` run in the role `{role}`, and this one names `{named}`"
    )]
    OtherRole {
        /// The job's queue.
        queue: QueueName,
        /// The queue's role.
        role: Arc<str>,
        /// The role that the job names.
        named: String,
    },
}

/// The queue of a job or a rule that names none.
pub static DEFAULT_QUEUE: QueueName = QueueName(Text::inline("default"));

impl Queues {
    /// The most queues that there can be. Each has series of its own among the metrics.
    pub const MAX: usize = 1000;

    /// These queues, and `default` if it is not among them.
    pub fn new(mut by_name: BTreeMap<QueueName, QueueSpec>, preemption: PreemptionBounds) -> Self {
        by_name.entry(DEFAULT_QUEUE.clone()).or_default();
        Self { by_name, preemption }
    }

    /// The queue with this name.
    pub fn get(&self, name: &QueueName) -> Option<&QueueSpec> {
        self.by_name.get(name)
    }

    /// The queue with this name, or an error that suggests another.
    pub fn find(&self, name: &QueueName) -> Result<&QueueSpec, QueueError> {
        self.get(name).ok_or_else(|| {
            let names = self.by_name.keys().map(QueueName::as_str);
            QueueError::Unknown(name.clone(), text::suggestion(name.as_str(), names))
        })
    }

    /// Every queue's name and terms, sorted by name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&QueueName, &QueueSpec)> {
        self.by_name.iter()
    }

    /// Adds or replaces a queue.
    pub fn insert(&mut self, name: QueueName, spec: QueueSpec) {
        self.by_name.insert(name, spec);
    }

    /// Whether the queue with this name has a limit on any resource.
    pub fn has_limit(&self, name: &QueueName) -> bool {
        self.get(name).is_some_and(|spec| !spec.limit.is_empty())
    }
}

impl Default for Queues {
    fn default() -> Self {
        Self::new(BTreeMap::new(), PreemptionBounds::default())
    }
}

impl QueueSpec {
    /// The first resource of which `more`, on top of `used`, would pass the limit, with that limit. A queue that is
    /// over its limit on one resource can still have more of the others.
    #[inline]
    pub fn passed_limit(&self, used: &Amounts, more: &Amounts) -> Option<(&str, Scalar)> {
        let mut limits = self.limit.iter().map(|(name, &limit)| (name.as_str(), limit));
        limits.find(|&(name, limit)| more.get(name) > limit.saturating_sub(used.get(name)))
    }

    /// What `used` leaves of each resource that has a limit.
    pub fn room(&self, used: &Amounts) -> Quantities {
        let room = |(name, limit): (&String, &Scalar)| {
            (name.clone(), limit.saturating_sub(used.get(name)))
        };
        self.limit.iter().map(room).collect()
    }

    /// Whether a queue that has `used` so much is under its guarantee for a task of this `size`. It is if the task
    /// needs a guaranteed resource, and the queue has less than its guarantee of each that the task needs.
    pub fn is_under_guarantee(&self, used: &Amounts, size: &Amounts) -> bool {
        self.holds_for_guarantee(size, |name, guarantee| used.get(name) < guarantee)
    }

    /// Whether a queue that has `used` so much would still be within its guarantee with a task of this `size`.
    pub fn guarantees(&self, used: &Amounts, size: &Amounts) -> bool {
        self.holds_for_guarantee(size, |name, guarantee| {
            used.get(name) + size.get(name) <= guarantee
        })
    }

    /// Whether a task of this `size` needs a guaranteed resource, and `holds` is true of each one that it needs.
    fn holds_for_guarantee(&self, size: &Amounts, holds: impl Fn(&str, Scalar) -> bool) -> bool {
        let mut needed =
            self.guarantee.iter().filter(|(name, _)| !size.get(name).is_zero()).peekable();
        needed.peek().is_some() && needed.all(|(name, guarantee)| holds(name, guarantee))
    }
}

impl Default for QueueSpec {
    fn default() -> Self {
        Self { weight: 1.0, guarantee: Amounts::default(), limit: Quantities::new(), role: None }
    }
}

/// Writes the queue as in `weight 2; guarantee 16 cpus; limit 64 cpus; role ml`.
impl fmt::Display for QueueSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "weight {}", self.weight)?;
        if !self.guarantee.is_empty() {
            write!(f, "; guarantee {}", self.guarantee)?;
        }
        for (name, &limit) in &self.limit {
            write!(f, "; limit {}", crate::Need::exactly(name, limit))?;
        }
        match &self.role {
            Some(role) => write!(f, "; role {role}"),
            None => Ok(()),
        }
    }
}

impl Default for PreemptionBounds {
    fn default() -> Self {
        Self { max_per_minute: 100, max_keep: Duration::from_secs(600) }
    }
}

impl QueueName {
    /// The name as text.
    #[inline]
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for QueueName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        if !text::is_identifier(&name) {
            return Err(format!(
                "`{}` cannot name a queue; use 1 to 64 letters, digits, `-` and `_`",
                text::one_line(&name, 80)
            ));
        }
        Ok(Self(name.into()))
    }
}

impl fmt::Display for QueueName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
