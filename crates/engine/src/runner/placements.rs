//! The list of a job's placements, as a constraint that asks for it is shown it.

use std::sync::Arc;

use foldhash::fast::RandomState;
use haggle_mesos::Agent;
use haggle_model::JobId;
use haggle_model::policy::{AgentHandle, Placement};
use indexmap::IndexMap;

use super::RoundContext;
use super::tables::{HandleTables, ProjectionId};

/// Where one job's tasks are. Within a round, a job's list only grows.
#[derive(Clone, Copy)]
pub(crate) struct JobTasks<'a> {
    pub(crate) job: JobId,
    /// The agent of each task, the oldest first.
    pub(crate) agents: &'a [Arc<Agent>],
}

/// The tasks of the job that was last asked about, counted by the handle of their agent.
#[derive(Default)]
pub(super) struct PlacementList {
    job: Option<(JobId, ProjectionId)>,
    /// How many of the job's tasks have been counted.
    seen: usize,
    counts: IndexMap<AgentHandle, u32, RandomState>,
}

impl PlacementList {
    /// The placements of `tasks` as they look through `projection`, in the order of first use.
    pub(super) fn of(
        &mut self,
        tasks: JobTasks<'_>,
        projection: ProjectionId,
        tables: &mut HandleTables,
        context: RoundContext<'_>,
    ) -> Vec<Placement> {
        // If running jobs are shown, a new task changes the handles of earlier ones.
        let shows_jobs = tables.projection(projection).is_some_and(|shown| !shown.jobs.is_empty());
        let job = Some((tasks.job, projection));
        if self.job != job || shows_jobs {
            *self = Self { job, ..Self::default() };
        }
        for agent in tasks.agents.iter().skip(self.seen) {
            let handle = tables.agent_handle(projection, agent, context.cluster);
            *self.counts.entry(handle).or_default() += 1;
        }
        self.seen = tasks.agents.len();
        self.counts.iter().map(|(&agent, &tasks)| Placement { agent, tasks }).collect()
    }
}
