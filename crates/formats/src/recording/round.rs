//! What a recorded round was given.
//!
//! Each type is the recorded form of the engine's type of the same name. A `serde(rename)` keeps the key
//! that existing recordings use.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use haggle_engine as engine;
use haggle_mesos::{Offer, Text};
use haggle_model::{ClusterState, Draft, Options, Timestamp};
use serde::{Deserialize, Serialize};

use super::holdings::HoldingsSnapshot;
use super::jobs::{PendingJob, PortHistory};
use super::sharing::{PreemptionInput, QueueSnapshot};
use crate::agent::Agent;
use crate::convert::{convert_all, convert_values};
use crate::job::JobSpec;
use crate::resources::Usage;
use crate::rule::OnFault;

/// Makes a draft again of a recorded job, and of the keys of its file if it had one.
pub type RestoreDraft = fn(Arc<haggle_model::JobSpec>, Option<Options>) -> Arc<dyn Draft>;

/// Everything that a round depended on, except for its policies and the cluster.
#[derive(Serialize, Deserialize)]
pub struct RoundInput {
    time: Timestamp,
    /// The round's offers, in Mesos' own JSON.
    offers: Vec<Offer>,
    /// For each offer, how many of its agent's offers in a row had gone unused.
    streaks: Vec<u32>,
    #[serde(rename = "business")]
    kind: RoundKind,
}

/// Whether a round was for haggle's own jobs, for preemption, for a framework behind the gateway or for a submission, with
/// the input that only that kind of round has.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum RoundKind {
    Jobs {
        #[serde(rename = "demands")]
        pending_jobs: Vec<PendingJob>,
        #[serde(default)]
        queues: QueueSnapshot,
        #[serde(rename = "estate")]
        holdings: HoldingsSnapshot,
        /// The port histories, by agent id. `None` in recordings that were made before this field existed.
        #[serde(default)]
        ports: Option<BTreeMap<Text, PortHistory>>,
    },
    /// A review of preemption.
    Preemption { pending_jobs: Vec<PendingJob>, queues: QueueSnapshot, input: PreemptionInput },
    Framework {
        /// The framework, as the policies see it.
        job: Box<JobSpec>,
        on_fault: OnFault,
        used: Usage,
        placements: Vec<Agent>,
        #[serde(rename = "errand")]
        filter_kind: FilterKind,
    },
    /// A job from a file or from Spark, before any defaults were filled in.
    Submission {
        job: Box<JobSpec>,
        /// The keys of the job's file, with its command and environment masked. A Spark driver has none.
        keys: Option<Options>,
        /// The job on record that the file is to replace, unless the job is new.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        previous: Option<Box<JobSpec>>,
    },
    /// A change to a job.
    Change { job: Box<JobSpec>, previous: Box<JobSpec> },
}

/// What was to be decided about a framework's offers.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum FilterKind {
    /// What to show of offers that the framework had not seen.
    Show {
        /// What the framework had been shown of the offers that it had yet to answer.
        outstanding: Usage,
        /// For each offer, whether it had waited for room under the caps for as long as it may.
        overdue: Vec<bool>,
    },
    /// What the policies would now show of offers that the framework held.
    Recheck,
    /// Whether the framework's ACCEPT or DECLINE may be forwarded, and with which refusal.
    #[serde(rename = "answer")]
    Response {
        /// How many tasks the call launches.
        tasks: usize,
        /// For each of those tasks, what the admission policies must approve.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        launches: Vec<Vec<JobSpec>>,
        /// Whether the call uses part of the offers, so that only the rest is refused.
        leftover: bool,
        /// The refusal that the framework asked for.
        #[serde(with = "humantime_serde")]
        requested: Duration,
    },
}

impl From<engine::RoundInput> for RoundInput {
    fn from(input: engine::RoundInput) -> Self {
        Self {
            time: input.time,
            offers: input.offers,
            streaks: input.streaks,
            kind: input.kind.into(),
        }
    }
}

impl RoundInput {
    /// The round's input, given the `cluster` that the earlier lines describe.
    pub fn restore(self, cluster: ClusterState, restore_draft: RestoreDraft) -> engine::RoundInput {
        engine::RoundInput {
            time: self.time,
            offers: self.offers,
            streaks: self.streaks,
            cluster,
            kind: self.kind.restore(restore_draft),
        }
    }
}

impl From<engine::RoundKind> for RoundKind {
    fn from(kind: engine::RoundKind) -> Self {
        match kind {
            engine::RoundKind::Preemption { pending_jobs, queues, input } => Self::Preemption {
                pending_jobs: convert_all(pending_jobs),
                queues: queues.into(),
                input: input.into(),
            },
            engine::RoundKind::Jobs { pending_jobs, queues, holdings, ports } => Self::Jobs {
                queues: queues.into(),
                pending_jobs: convert_all(pending_jobs),
                holdings: holdings.into(),
                ports: ports.map(|engine::PortHistories(by_agent)| convert_values(by_agent)),
            },
            engine::RoundKind::Framework { job, on_fault, used, placements, filter_kind } => {
                Self::Framework {
                    job: Box::new(job.into()),
                    on_fault: on_fault.into(),
                    used: used.into(),
                    placements: convert_all(placements),
                    filter_kind: filter_kind.into(),
                }
            }
            engine::RoundKind::Admission(engine::Submission::New(draft)) => Self::Submission {
                job: Box::new(draft.job().clone().into()),
                keys: draft.keys().cloned(),
                previous: None,
            },
            engine::RoundKind::Admission(engine::Submission::Update { draft, previous }) => {
                Self::Submission {
                    job: Box::new(draft.job().clone().into()),
                    keys: draft.keys().cloned(),
                    previous: Some(Box::new(previous.into())),
                }
            }
            engine::RoundKind::Admission(engine::Submission::Change { job, previous }) => {
                Self::Change { job: Box::new(job.into()), previous: Box::new(previous.into()) }
            }
        }
    }
}

impl RoundKind {
    fn restore(self, restore_draft: RestoreDraft) -> engine::RoundKind {
        match self {
            Self::Submission { job, keys, previous } => {
                let draft = restore_draft((*job).into(), keys);
                engine::RoundKind::Admission(match previous {
                    Some(previous) => {
                        engine::Submission::Update { draft, previous: (*previous).into() }
                    }
                    None => engine::Submission::New(draft),
                })
            }
            Self::Change { job, previous } => {
                let change =
                    engine::Submission::Change { job: (*job).into(), previous: (*previous).into() };
                engine::RoundKind::Admission(change)
            }
            Self::Preemption { pending_jobs, queues, input } => engine::RoundKind::Preemption {
                pending_jobs: convert_all(pending_jobs),
                queues: queues.into(),
                input: input.into(),
            },
            Self::Jobs { pending_jobs, queues, holdings, ports } => engine::RoundKind::Jobs {
                queues: queues.into(),
                pending_jobs: convert_all(pending_jobs),
                holdings: holdings.into(),
                ports: ports.map(|by_agent| engine::PortHistories(convert_values(by_agent))),
            },
            Self::Framework { job, on_fault, used, placements, filter_kind } => {
                engine::RoundKind::Framework {
                    job: (*job).into(),
                    on_fault: on_fault.into(),
                    used: used.into(),
                    placements: convert_all(placements),
                    filter_kind: filter_kind.into(),
                }
            }
        }
    }
}

impl From<engine::FilterKind> for FilterKind {
    fn from(kind: engine::FilterKind) -> Self {
        match kind {
            engine::FilterKind::Show { outstanding, overdue } => {
                Self::Show { outstanding: outstanding.into(), overdue }
            }
            engine::FilterKind::Recheck => Self::Recheck,
            engine::FilterKind::Response { tasks, launches, leftover, requested } => {
                let launches = launches.into_iter().map(convert_all).collect();
                Self::Response { tasks, launches, leftover, requested }
            }
        }
    }
}

impl From<FilterKind> for engine::FilterKind {
    fn from(kind: FilterKind) -> Self {
        match kind {
            FilterKind::Show { outstanding, overdue } => {
                Self::Show { outstanding: outstanding.into(), overdue }
            }
            FilterKind::Recheck => Self::Recheck,
            FilterKind::Response { tasks, launches, leftover, requested } => {
                let launches = launches.into_iter().map(convert_all).collect();
                Self::Response { tasks, launches, leftover, requested }
            }
        }
    }
}
