//! Why a job waits, as users see it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One reason that a job waits, and the agents that it accounts for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReasonCount {
    /// A fixed word for the kind of cause, such as `resources`. It is text, so that the command line
    /// can show a cause that only a newer daemon knows.
    pub cause: String,
    /// The policy that is the cause, if one is.
    pub policy: Option<Arc<str>>,
    /// The resource that is short or capped, if one is.
    pub resource: Option<Arc<str>>,
    /// The cause in words.
    pub message: String,
    /// How many agents have this cause. An agent counts once, even if it has offers in several roles.
    pub offers: u32,
    /// A few of the agents that have this cause. For a shortage, they are the nearest to fitting.
    pub agents: Vec<Example>,
}

impl ReasonCount {
    /// The [`Self::cause`] of a policy's fault.
    pub const FAULT: &'static str = "fault";
    /// The [`Self::cause`] of an offer that is too small.
    pub const RESOURCES: &'static str = "resources";
    /// The [`Self::cause`] when nothing is in the way.
    pub const FITS: &'static str = "fits";
    /// The [`Self::cause`] of an offer that a framework was shown, and declined itself.
    pub const DECLINED: &'static str = "declined";

    /// Whether a framework has itself declined the offers of these agents.
    pub fn is_declined(&self) -> bool {
        self.cause == Self::DECLINED
    }

    /// Whether a policy has faulted on these agents.
    pub fn is_fault(&self) -> bool {
        self.cause == Self::FAULT
    }

    /// Whether these agents have too little of a resource.
    pub fn is_shortage(&self) -> bool {
        self.cause == Self::RESOURCES
    }

    /// Whether a task would fit on these agents.
    pub fn would_fit(&self) -> bool {
        self.cause == Self::FITS
    }

    /// Whether nothing is in the way but the room that other tasks have or are to get.
    pub fn is_about_room(&self) -> bool {
        self.is_shortage() || [Self::FITS, "kept", "limit"].contains(&self.cause.as_str())
    }
}

/// One of a [`ReasonCount`]'s agents.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Example {
    /// The agent's id.
    pub id: String,
    /// The agent's hostname.
    pub hostname: String,
    /// For a shortage: the amount of the resource that the agent offered, if any. For an offer that a
    /// framework has declined: its cpus, memory and GPUs.
    pub offered: Option<Value>,
    /// For a shortage: what else the agent offered of the resource, if the cause calls that unusable.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unusable: Option<Value>,
}
