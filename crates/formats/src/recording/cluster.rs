//! The agents' totals and the running jobs, as a recording holds them.

use std::collections::BTreeMap;
use std::sync::Arc;

use haggle_mesos::Text;
use haggle_model as model;
use haggle_model::{JobName, PlacementSpec, Quantities, TaskTemplate};
use serde::{Deserialize, Serialize};

use crate::agent::Agent;
use crate::convert::convert_all;

/// Each agent's whole amount of each scalar resource.
#[derive(Serialize, Deserialize)]
pub struct AgentTotals {
    /// The totals by agent id. `None` means that the master gave none.
    agents: BTreeMap<Text, Option<Arc<Quantities>>>,
    /// Whether haggle was about to ask the master about any other agent.
    asks_about_others: bool,
}

/// An agent, and all the jobs that have tasks there.
#[derive(Serialize, Deserialize)]
pub struct AgentJobs {
    agent: Agent,
    jobs: Vec<RunningJob>,
}

#[derive(Serialize, Deserialize)]
struct RunningJob {
    name: JobName,
    /// The job's labels, with secrets masked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    labels: Vec<(String, String)>,
    tasks: u32,
}

impl From<&model::AgentTotals> for AgentTotals {
    fn from(totals: &model::AgentTotals) -> Self {
        let agents = totals.by_agent.iter().map(|(id, totals)| (id.value.clone(), totals.clone()));
        Self { agents: agents.collect(), asks_about_others: totals.asks_about_others }
    }
}

impl From<AgentTotals> for model::AgentTotals {
    fn from(totals: AgentTotals) -> Self {
        let by_agent = totals.agents.into_iter().map(|(id, totals)| (id.into(), totals));
        Self {
            by_agent: by_agent.collect(),
            asks_about_others: totals.asks_about_others,
            ..Self::default()
        }
    }
}

impl From<model::AgentJobs> for AgentJobs {
    fn from(entry: model::AgentJobs) -> Self {
        Self { agent: entry.agent.into(), jobs: convert_all(entry.jobs) }
    }
}

impl From<AgentJobs> for model::AgentJobs {
    fn from(entry: AgentJobs) -> Self {
        Self { agent: entry.agent.into(), jobs: convert_all(entry.jobs) }
    }
}

impl From<model::RunningJob> for RunningJob {
    fn from(model::RunningJob { job, tasks }: model::RunningJob) -> Self {
        let labels = job.public_labels().map(|(key, value)| (key.to_owned(), value.to_owned()));
        Self { name: job.name.clone(), labels: labels.collect(), tasks }
    }
}

impl From<RunningJob> for model::RunningJob {
    fn from(RunningJob { name, labels, tasks }: RunningJob) -> Self {
        let template =
            TaskTemplate { labels: Some(labels.into_iter().collect()), ..TaskTemplate::default() };
        Self { job: Arc::new(model::JobSpec::new(name, PlacementSpec::default(), template)), tasks }
    }
}
