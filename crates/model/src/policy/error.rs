//! Why a policy cannot be used, or a job cannot be admitted.

use std::sync::Arc;

use super::{Policies, PolicyMessage, Stage};
use crate::queue::QueueError;

/// Why a policy cannot be used, or a job cannot be admitted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PolicyError {
    /// The policy's manifest does not list the stage.
    #[error("policy `{0}` does not serve the {1} stage")]
    WrongStage(Arc<str>, Stage),
    /// The stage does not take that many policies.
    #[error("the {0} stage takes {count}", count = .0.info().cardinality.describe())]
    WrongCount(Stage),
    /// A chain is too long.
    #[error("a stage takes at most {} policies", Policies::MAX_CHAIN)]
    TooMany,
    /// The same policy is listed twice in one stage.
    #[error("policy `{0}` is named twice")]
    Repeated(Arc<str>),
    /// A setting is not in the manifest. The last field is a suggestion.
    #[error("policy `{0}` has no setting `{1}`; {2}")]
    UnknownSetting(Arc<str>, String, String),
    /// A job's key is in no manifest. The last field is a suggestion.
    #[error("no active policy reads the key `{0}`; {1}")]
    UnreadKey(String, String),
    /// A job cannot be in the queue that it names.
    #[error(transparent)]
    Queue(#[from] QueueError),
    /// The policy refuses the settings or the job, or fails when it is given them.
    #[error("policy `{}`: {}", .0.policy, .0.text)]
    Refused(PolicyMessage),
    /// An admission policy refuses a submission, in its own words.
    #[error("{} (policy `{}`)", .0.text, .0.policy)]
    NotAdmitted(PolicyMessage),
    /// An admission policy has faulted.
    #[error("admission policy `{}` failed: {}", .0.policy, .0.text)]
    AdmissionFault(PolicyMessage),
}

impl PolicyError {
    /// Whether the admission stage has refused a submission that is otherwise usable.
    pub fn is_from_admission(&self) -> bool {
        matches!(self, Self::NotAdmitted(_) | Self::AdmissionFault(_))
    }
}
