//! The lines of a recording. Each is one JSON object.

mod activity;
mod cluster;
mod holdings;
mod jobs;
mod outcome;
mod round;
mod sharing;

use std::collections::BTreeMap;

use haggle_mesos::proto::Offer;
use haggle_model::Timestamp;
use haggle_model::policy::Stage;
use serde::{Deserialize, Serialize};

pub use self::activity::{Activity, Checkpoint};
pub use self::cluster::{AgentJobs, AgentTotals};
pub use self::outcome::Outcome;
pub use self::round::{RestoreDraft, RoundInput};
use crate::policy::StoredPolicy;
use crate::queue::Queues;

/// One line of a recording.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    /// The first line, with the format's version.
    HaggleRecording(u32),
    /// A component that later lines refer to by its digest.
    Component {
        /// The component's bytes.
        base64: String,
    },
    /// A data file, or large settings, that later lines refer to by the digest of this text.
    Document(String),
    /// The queues of the later `Policies` lines. Before the first such line, there is only `default`.
    Queues(Queues),
    /// The policies of each stage. A stage that is absent has none.
    Policies(BTreeMap<Stage, Vec<RecordedPolicy>>),
    /// The agents' totals in the later rounds. Before the first such line, none are known.
    Totals(AgentTotals),
    /// The agents whose running jobs have changed since the previous round. A segment starts with none.
    Running(Vec<AgentJobs>),
    /// One round.
    Round {
        /// Which of the segment's `Policies` lines decided the round, counted from 0.
        policies: usize,
        /// Everything that the round depended on, except for its policies and the cluster.
        #[serde(rename = "docket")]
        input: Box<RoundInput>,
        /// What was decided about each offer.
        outcomes: Vec<Outcome>,
        /// The policies' faults.
        faults: Vec<String>,
    },
    /// This many rounds are missing here, because the recorder fell behind.
    Gap(u64),
    /// A part of the history of jobs and agents, which a forecast needs and a replay does not.
    History {
        /// When it happened.
        time: Timestamp,
        /// What happened.
        entry: HistoryEntry,
    },
}

/// What a [`Line::History`] holds.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HistoryEntry {
    /// Something has happened to a job or a task.
    Activity(Activity),
    /// Each segment has one of these near its start, so that it does not depend on the earlier ones.
    Checkpoint(Checkpoint),
    /// The agents that the master makes offers of, each as an offer of all its resources.
    Agents(Vec<Offer>),
}

/// A policy, and the documents that it refers to.
#[derive(Serialize, Deserialize)]
pub struct RecordedPolicy {
    /// The policy. Its settings are empty if there is a `settings_digest`.
    #[serde(flatten)]
    pub policy: StoredPolicy,
    /// The digest of the policy's settings, if they are large.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settings_digest: Option<String>,
    /// The digest of the policy's data, if it has any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data_digest: Option<String>,
}
