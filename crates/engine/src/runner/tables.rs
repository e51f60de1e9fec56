//! The handles that one policy's jobs, agents and kinds of resource have been given, and the answers
//! that are cached under them.

use std::sync::Arc;

use foldhash::fast::RandomState;
use haggle_mesos::Agent;
use haggle_mesos::proto::Resource;
use haggle_model::impossible;
use haggle_model::policy::{
    AgentFacts, AgentHandle, AgentProjection, AgentView, Interest, JobHandle, JobView, KindHandle,
    SliceAnswer,
};
use indexmap::map::Entry;
use indexmap::{IndexMap, IndexSet};

use super::intern::Interner;
use super::verdicts::VerdictCache;
use crate::cluster::RoundCluster;

/// The number of entries that the tables may always have, however small the rounds are.
const MIN_CAPACITY: usize = 4096;

/// A large job counts as one more entry for each so many of its bytes.
const BYTES_PER_ENTRY: usize = 4096;

/// The most verdicts that are kept from one round to the next.
const MAX_VERDICTS: usize = 1 << 20;

/// Names one of the [`AgentProjection`]s that a policy has asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ProjectionId(pub(super) usize);

/// The part of an [`Interest`] that every question needs, in a form that is cheap to copy.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Inputs {
    pub(super) projection: ProjectionId,
    pub(super) totals: bool,
    pub(super) time: bool,
}

/// Everything that has been given a handle. The tables outlive an instance of the policy.
#[derive(Default)]
pub(super) struct HandleTables {
    /// A job's handle is its index.
    jobs: IndexMap<JobView, KnownJob, RandomState>,
    projections: IndexSet<AgentProjection, RandomState>,
    agents: Interner<KnownAgent>,
    /// The first resource seen of each kind.
    kinds: Interner<Resource>,
    /// Each distinct row of free amounts and counts that a constraint has been shown.
    pub(super) rows: IndexSet<Box<[u64]>, RandomState>,
    /// Each distinct question to the partition policy, with its answer once there is one.
    pub(super) slice_answers: Interner<Option<SliceAnswer>>,
    /// The number of verdicts in all the jobs' caches.
    verdict_count: usize,
    /// How many more entries the large jobs count as.
    large_job_entries: usize,
}

/// What is kept about all the jobs that look the same to the policy.
#[derive(Default)]
struct KnownJob {
    /// `None` until the policy has accepted the job.
    acceptance: Option<Acceptance>,
    verdicts: VerdictCache,
}

/// What the policy said when it accepted a job.
struct Acceptance {
    interest: Arc<Interest>,
    inputs: Inputs,
}

/// The first agent that was given some handle, and the projection that it was seen through.
struct KnownAgent {
    agent: Arc<Agent>,
    facts: Option<Box<AgentFacts>>,
    projection: ProjectionId,
}

impl HandleTables {
    /// Whether the tables hold far more than rounds of `round_size` need.
    pub(super) fn is_oversized(&self, round_size: usize) -> bool {
        let entries = self.jobs.len()
            + self.large_job_entries
            + self.agents.len()
            + self.kinds.len()
            + self.rows.len();
        entries > MIN_CAPACITY + 4 * round_size || self.verdict_count > MAX_VERDICTS
    }

    /// Drops the partition policy's answers, if there are far more than rounds of `round_size` need.
    pub(super) fn trim_slice_answers(&mut self, round_size: usize) {
        if self.slice_answers.len() > MIN_CAPACITY + 8 * round_size {
            self.slice_answers = Interner::default();
        }
    }

    pub(super) fn forget_answers(&mut self) {
        for job in self.jobs.values_mut() {
            job.verdicts = VerdictCache::default();
        }
        self.slice_answers = Interner::default();
    }

    pub(super) fn job_handle(&mut self, view: JobView) -> JobHandle {
        let entry = self.jobs.entry(view);
        let handle = JobHandle(entry.index() as u32);
        if let Entry::Vacant(entry) = entry {
            self.large_job_entries += entry.key().text_size() / BYTES_PER_ENTRY;
            entry.insert(KnownJob::default());
        }
        handle
    }

    pub(super) fn job_view(&self, JobHandle(index): JobHandle) -> Option<&JobView> {
        self.jobs.get_index(index as usize).map(|(view, _)| view)
    }

    pub(super) fn is_accepted(&self, job: JobHandle) -> bool {
        self.job(job).is_some_and(|job| job.acceptance.is_some())
    }

    /// Records that the policy has accepted `job`. If an earlier instance did, its interest stands.
    pub(super) fn accept_job(&mut self, job: JobHandle, interest: Interest) {
        let inputs = self.inputs(&interest);
        if let Some(job) = self.job_mut(job) {
            job.acceptance
                .get_or_insert_with(|| Acceptance { interest: Arc::new(interest), inputs });
        }
    }

    /// The policy's interest in a job that it has accepted.
    pub(super) fn interest(&self, job: JobHandle) -> Arc<Interest> {
        self.acceptance(job).map(|acceptance| acceptance.interest.clone()).unwrap_or_default()
    }

    /// What the policy asks for in questions about a job that it has accepted.
    pub(super) fn job_inputs(&self, job: JobHandle) -> Inputs {
        self.acceptance(job).map(|acceptance| acceptance.inputs).unwrap_or_default()
    }

    /// Takes a job's verdicts out of the table, until [`Self::return_verdicts`] puts them back.
    pub(super) fn take_verdicts(&mut self, job: JobHandle) -> VerdictCache {
        let cache = self.job_mut(job).map(|job| std::mem::take(&mut job.verdicts));
        let cache = cache.unwrap_or_default();
        self.verdict_count = self.verdict_count.saturating_sub(cache.len());
        cache
    }

    pub(super) fn return_verdicts(&mut self, job: JobHandle, cache: VerdictCache) {
        self.verdict_count += cache.len();
        if let Some(job) = self.job_mut(job) {
            job.verdicts = cache;
        }
    }

    /// Gives the projection of `interest` an id.
    pub(super) fn inputs(&mut self, interest: &Interest) -> Inputs {
        let (index, _is_new) = self.projections.insert_full(interest.projection.clone());
        Inputs {
            projection: ProjectionId(index),
            totals: interest.projection.totals,
            time: interest.time,
        }
    }

    pub(super) fn projection(&self, ProjectionId(index): ProjectionId) -> Option<&AgentProjection> {
        self.projections.get_index(index)
    }

    /// The handle of all the agents that look like `agent` through `projection`.
    pub(super) fn agent_handle(
        &mut self,
        projection: ProjectionId,
        agent: &Arc<Agent>,
        cluster: &RoundCluster,
    ) -> AgentHandle {
        let ProjectionId(index) = projection;
        let Some(fields) = self.projections.get_index(index) else {
            impossible!("there is no projection {index}");
            return AgentHandle(0);
        };
        let facts = fields.shows_facts().then(|| Box::new(cluster.facts(fields, agent)));
        AgentHandle(self.agents.intern(
            |key| {
                key.length(Some(index));
                if let Some(facts) = &facts {
                    key.facts(facts);
                }
                key.agent(fields, agent);
            },
            || KnownAgent { agent: agent.clone(), facts: facts.clone(), projection },
        ))
    }

    /// The agent with this handle, as the policy is shown it.
    pub(super) fn projected_agent(&self, AgentHandle(id): AgentHandle) -> Option<AgentView> {
        let KnownAgent { agent, facts, projection } = self.agents.get(id)?;
        Some(AgentView {
            agent: self.projection(*projection)?.project(agent),
            facts: facts.as_deref().cloned().unwrap_or_default(),
        })
    }

    /// A resource of the kind with this handle.
    pub(super) fn kind(&self, KindHandle(id): KindHandle) -> Option<&Resource> {
        self.kinds.get(id)
    }

    pub(super) fn kind_handle(&mut self, resource: &Resource) -> KindHandle {
        KindHandle(self.kinds.intern(|key| key.kind(resource), || resource.clone()))
    }

    fn job(&self, JobHandle(index): JobHandle) -> Option<&KnownJob> {
        let job = self.jobs.get_index(index as usize).map(|(_, job)| job);
        if job.is_none() {
            impossible!("there is no job with the handle {index}");
        }
        job
    }

    fn job_mut(&mut self, JobHandle(index): JobHandle) -> Option<&mut KnownJob> {
        let job = self.jobs.get_index_mut(index as usize).map(|(_, job)| job);
        if job.is_none() {
            impossible!("there is no job with the handle {index}");
        }
        job
    }

    fn acceptance(&self, job: JobHandle) -> Option<&Acceptance> {
        let acceptance = self.job(job)?.acceptance.as_ref();
        if acceptance.is_none() {
            impossible!("a policy is asked about a job that it has not accepted");
        }
        acceptance
    }
}
