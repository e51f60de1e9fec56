//! The handles that one policy's jobs, agents and kinds of resource have been given, and the answers
//! that are cached under them.

use std::sync::Arc;

use foldhash::fast::RandomState;
use haggle_mesos::proto::Resource;
use haggle_mesos::{Agent, Offer};
use haggle_model::impossible;
use haggle_model::policy::{
    AgentHandle, AgentProjection, Interest, JobHandle, JobView, KindHandle, SliceAnswer,
};
use indexmap::{IndexMap, IndexSet};

use super::intern::Interner;
use super::verdicts::VerdictCache;

/// The number of entries that the tables may always have, however small the rounds are.
const MIN_CAPACITY: usize = 4096;

/// The most verdicts that are kept from one round to the next.
const MAX_VERDICTS: usize = 1 << 20;

/// Names one of the [`AgentProjection`]s that a policy has asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ProjectionId(usize);

/// Everything that has been given a handle. The tables outlive an instance of the policy.
#[derive(Default)]
pub(super) struct HandleTables {
    /// A job's handle is its index.
    jobs: IndexMap<JobView, KnownJob, RandomState>,
    projections: IndexSet<AgentProjection, RandomState>,
    agents: Interner<KnownAgent>,
    /// The first resource seen of each kind.
    kinds: Interner<Resource>,
    /// Each distinct row of free amounts that a constraint has been shown.
    pub(super) free_rows: Interner<Vec<u64>>,
    /// Each distinct question to the partition policy, with its answer once there is one.
    pub(super) slice_answers: Interner<Option<SliceAnswer>>,
    /// The number of verdicts in all the jobs' caches.
    verdict_count: usize,
}

/// What is kept about all the jobs that look the same to the policy.
#[derive(Default)]
struct KnownJob {
    /// `None` until the policy has accepted the job.
    acceptance: Option<Acceptance>,
    verdicts: VerdictCache,
    /// The policy's overrun on this job in the round `overrun_round`. Keeping the round's number
    /// saves resetting every job for each round.
    overrun: u64,
    overrun_round: u64,
}

/// What the policy said when it accepted a job.
struct Acceptance {
    interest: Arc<Interest>,
    /// The id of `interest.projection`.
    projection: ProjectionId,
}

/// The first agent that was given some handle, and the projection that it was seen through.
struct KnownAgent {
    agent: Arc<Agent>,
    projection: ProjectionId,
}

impl HandleTables {
    /// Whether the tables hold far more than rounds of `round_size` need.
    pub(super) fn is_oversized(&self, round_size: usize) -> bool {
        let entries = self.jobs.len() + self.agents.len() + self.kinds.len() + self.free_rows.len();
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
        entry.or_default();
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
        let projection = self.projection_id(interest.projection.clone());
        if let Some(job) = self.job_mut(job) {
            job.acceptance
                .get_or_insert_with(|| Acceptance { interest: Arc::new(interest), projection });
        }
    }

    /// The policy's interest in a job that it has accepted.
    pub(super) fn interest(&self, job: JobHandle) -> Arc<Interest> {
        self.acceptance(job).map(|acceptance| acceptance.interest.clone()).unwrap_or_default()
    }

    /// The projection for questions about a job that the policy has accepted.
    pub(super) fn job_projection(&self, job: JobHandle) -> ProjectionId {
        self.acceptance(job).map(|acceptance| acceptance.projection).unwrap_or_default()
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

    /// How far the policy has overrun on `job` in the round with this number.
    pub(super) fn job_overrun(&self, job: JobHandle, round: u64) -> u64 {
        match self.job(job) {
            Some(job) if job.overrun_round == round => job.overrun,
            _ => 0,
        }
    }

    pub(super) fn add_job_overrun(&mut self, job: JobHandle, round: u64, fuel: u64) {
        let overrun = self.job_overrun(job, round).saturating_add(fuel);
        if let Some(job) = self.job_mut(job) {
            job.overrun = overrun;
            job.overrun_round = round;
        }
    }

    pub(super) fn projection_id(&mut self, projection: AgentProjection) -> ProjectionId {
        let (index, _is_new) = self.projections.insert_full(projection);
        ProjectionId(index)
    }

    /// The handle of all the agents that look like `agent` through `projection`.
    pub(super) fn agent_handle(
        &mut self,
        projection: ProjectionId,
        agent: &Arc<Agent>,
    ) -> AgentHandle {
        let ProjectionId(index) = projection;
        let Some(fields) = self.projections.get_index(index) else {
            impossible!("there is no projection {index}");
            return AgentHandle(0);
        };
        AgentHandle(self.agents.intern(
            |key| key.agent(fields, agent),
            || KnownAgent { agent: agent.clone(), projection },
        ))
    }

    /// The agent with this handle, as the policy is shown it.
    pub(super) fn projected_agent(&self, AgentHandle(id): AgentHandle) -> Option<Agent> {
        let KnownAgent { agent, projection: ProjectionId(index) } = self.agents.get(id)?;
        Some(self.projections.get_index(*index)?.project(agent))
    }

    /// A resource of the kind with this handle.
    pub(super) fn kind(&self, KindHandle(id): KindHandle) -> Option<&Resource> {
        self.kinds.get(id)
    }

    fn kind_handle(&mut self, resource: &Resource) -> KindHandle {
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

/// The handles of one round's offers, by position. Each is looked up in the [`HandleTables`] when it
/// is first needed, since that takes hashing.
#[derive(Default)]
pub(super) struct OfferHandles {
    /// For each projection, the handle of each offer's agent.
    agents: Vec<Vec<Option<AgentHandle>>>,
    /// For each offer, the kind of each of its resources.
    kinds: Vec<Vec<Option<KindHandle>>>,
}

impl OfferHandles {
    pub(super) fn clear(&mut self) {
        self.agents.clear();
        self.kinds.clear();
    }

    /// The handle of the agent of the offer at `position`, as seen through `projection`.
    #[inline]
    pub(super) fn agent(
        &mut self,
        tables: &mut HandleTables,
        projection: ProjectionId,
        offers: &[Offer],
        position: usize,
    ) -> AgentHandle {
        let ProjectionId(index) = projection;
        match self.agents.get(index).and_then(|handles| handles.get(position)) {
            Some(&Some(handle)) => handle,
            _ => self.look_up_agent(tables, projection, offers, position),
        }
    }

    /// The kind of `resource`, which is at `index` in the offer at `position`.
    pub(super) fn kind(
        &mut self,
        tables: &mut HandleTables,
        offer: &Offer,
        position: usize,
        index: usize,
        resource: &Resource,
    ) -> KindHandle {
        let handles = grow_to(&mut self.kinds, position);
        handles.resize(offer.resources().len(), None);
        *grow_to(handles, index).get_or_insert_with(|| tables.kind_handle(resource))
    }

    fn look_up_agent(
        &mut self,
        tables: &mut HandleTables,
        projection: ProjectionId,
        offers: &[Offer],
        position: usize,
    ) -> AgentHandle {
        let Some(offer) = offers.get(position) else {
            impossible!("the round has no offer at position {position}");
            return AgentHandle(0);
        };
        let handle = tables.agent_handle(projection, offer.agent());
        let ProjectionId(index) = projection;
        let handles = grow_to(&mut self.agents, index);
        if handles.is_empty() {
            // Through a blind projection all agents look the same, so one look-up serves every offer.
            let is_blind =
                tables.projections.get_index(index).is_some_and(AgentProjection::is_blind);
            handles.resize(offers.len(), is_blind.then_some(handle));
        }
        *grow_to(handles, position) = Some(handle);
        handle
    }
}

/// The item at `index`, after adding default items if there are too few.
#[expect(clippy::indexing_slicing, reason = "the vector has just been made long enough")]
fn grow_to<T: Default>(items: &mut Vec<T>, index: usize) -> &mut T {
    if items.len() <= index {
        items.resize_with(index + 1, T::default);
    }
    &mut items[index]
}
