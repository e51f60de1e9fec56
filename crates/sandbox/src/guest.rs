//! One running instance of a component, behind the [`Guest`] trait.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use haggle_mesos::proto::Resource;
use haggle_model::policy::{
    AdmissionRequest, AgentHandle, AgentView, Batch, ConstraintResult, DeclineRequest, Fault,
    FuelUsed, Guest, HoldingView, Interest, JobHandle, JobView, KindHandle, Limits, ReserveRequest,
    ReviewResult, RoomAnswer, RoomRequest, SharingView, SliceAnswer, Source, WaitingJob,
};
use haggle_model::{Need, Timed, Timestamp};

use crate::exports::{Exports, Linked};
use crate::log::{Log, RateLimit};
use crate::store::MeteredStore;
use crate::{convert, numbers, sharing};

/// How many bytes of settings or data get the fuel of one item.
const BYTES_PER_ITEM: usize = 128;

/// Everything that is needed to start an instance.
#[derive(Clone)]
pub(crate) struct GuestConfig {
    pub(crate) linked: Arc<Linked>,
    /// The name that the instance logs under.
    pub(crate) name: String,
    pub(crate) limits: Limits,
    pub(crate) log_rate_limit: Option<Arc<RateLimit>>,
}

/// An instance of a WebAssembly component.
pub(crate) struct WasmGuest {
    config: GuestConfig,
    store: MeteredStore,
    exports: Exports,
    /// How many running jobs each agent was shown with, if any. Each counts as an item of a call
    /// about that agent.
    job_counts: HashMap<AgentHandle, usize>,
}

impl WasmGuest {
    pub(crate) fn start(config: GuestConfig) -> Result<Self, Fault> {
        let log = Log::new(&config.name, config.log_rate_limit.clone());
        let mut store = MeteredStore::new(config.linked.engine(), log, config.limits);
        let exports = config.linked.instantiate(&mut store)?;
        Ok(Self { config, store, exports, job_counts: HashMap::new() })
    }

    /// How many running jobs were shown with `agent`.
    fn jobs_on(&self, agent: AgentHandle) -> usize {
        self.job_counts.get(&agent).copied().unwrap_or(0)
    }

    fn call_configure(&mut self, settings: &str) -> Result<Result<Interest, String>, Fault> {
        let settings = settings.to_owned();
        let answer = self.store.call(settings.len() / BYTES_PER_ITEM, |store| {
            self.exports.setup.call_configure(store, &settings)
        })?;
        convert::interest_answer(answer)
    }

    fn call_put_job(
        &mut self,
        JobHandle(id): JobHandle,
        job: &JobView,
    ) -> Result<Result<Interest, String>, Fault> {
        let job = convert::job(job);
        let answer = self
            .store
            .call(job.extensions.len(), |store| self.exports.setup.call_put_job(store, id, &job))?;
        convert::interest_answer(answer)
    }
}

impl Guest for WasmGuest {
    fn configure(&mut self, settings: &str) -> Result<Result<Interest, String>, Fault> {
        let answer = self.call_configure(settings)?;
        if answer.is_err()
            && let Some(settings) = numbers::with_integers(settings)
        {
            // An instance is configured only once, so the second try needs a new one.
            *self = Self::start(self.config.clone())?;
            return self.call_configure(&settings);
        }
        Ok(answer)
    }

    fn put_job(
        &mut self,
        handle: JobHandle,
        job: &JobView,
    ) -> Result<Result<Interest, String>, Fault> {
        let answer = self.call_put_job(handle, job)?;
        if answer.is_err()
            && let Some(options) = numbers::with_integers(&job.options)
        {
            return self.call_put_job(handle, &JobView { options, ..job.clone() });
        }
        Ok(answer)
    }

    fn put_agents(&mut self, agents: Vec<(AgentHandle, AgentView)>) -> Result<(), Fault> {
        let mut item_count = agents.len();
        for (handle, view) in &agents {
            let job_count = view.facts.job_count();
            if job_count > 0 {
                self.job_counts.insert(*handle, job_count);
                item_count += job_count;
            }
        }
        let agents = convert::agents(agents);
        // An interpreter spends most of this call on making objects of the agents' contents.
        for (_, agent) in &agents {
            let texts = [
                Some(&agent.id),
                Some(&agent.hostname),
                agent.region.as_ref(),
                agent.zone.as_ref(),
            ];
            item_count += texts.into_iter().flatten().filter(|text| !text.is_empty()).count();
            item_count += agent.attributes.len() + agent.extensions.len();
        }
        self.store.call(item_count, |store| self.exports.setup.call_put_agents(store, &agents))
    }

    fn put_kinds(&mut self, kinds: &[(KindHandle, &Resource)]) -> Result<(), Fault> {
        let kinds = convert::kinds(kinds);
        self.store.call(kinds.len(), |store| self.exports.setup.call_put_kinds(store, &kinds))
    }

    fn set_data(&mut self, json: &str) -> Result<Result<(), String>, Fault> {
        let Some(data) = &self.exports.data else { return Ok(Ok(())) };
        self.store.make_room_for_data(json.len());
        self.store.call(json.len() / BYTES_PER_ITEM, |store| data.call_set_data(store, json))
    }

    fn defaults(&mut self, request: AdmissionRequest) -> Result<String, Fault> {
        let stage = self.exports.admission.as_ref().ok_or(Fault::StageNotServed)?;
        self.store.call(0, |store| stage.call_defaults(store, &convert::submission(request)))
    }

    fn approve(&mut self, request: AdmissionRequest) -> Result<Result<(), String>, Fault> {
        let stage = self.exports.admission.as_ref().ok_or(Fault::StageNotServed)?;
        self.store.call(0, |store| stage.call_approve(store, &convert::submission(request)))
    }

    fn order(
        &mut self,
        cluster: &SharingView<'_>,
        jobs: &[WaitingJob],
        most: u32,
    ) -> Result<Vec<u32>, Fault> {
        let stage = self.exports.queue.as_ref().ok_or(Fault::StageNotServed)?;
        let cluster = sharing::cluster(cluster);
        let jobs: Vec<_> = jobs.iter().map(sharing::waiting_job).collect();
        let item_count = cluster.queues.len() + jobs.len() + most as usize;
        self.store.call(item_count, |store| stage.call_order(store, &cluster, &jobs, most))
    }

    fn evaluate(&mut self, batch: Batch<'_>) -> Result<ConstraintResult, Fault> {
        let stage = self.exports.constraint.as_ref().ok_or(Fault::StageNotServed)?;
        let job_count: usize = batch.candidates.iter().map(|&agent| self.jobs_on(agent)).sum();
        let item_count = batch.candidates.len() + batch.placements.len() + job_count;
        let batch = convert::batch(batch);
        let judgement = self.store.call(item_count, |store| stage.call_evaluate(store, &batch))?;
        Ok(convert::constraint_result(judgement))
    }

    fn carve(
        &mut self,
        JobHandle(job): JobHandle,
        handle @ AgentHandle(agent): AgentHandle,
        needs: &[Need],
        sources: &[Source<'_>],
    ) -> Result<SliceAnswer, Fault> {
        let stage = self.exports.partition.as_ref().ok_or(Fault::StageNotServed)?;
        let wants = convert::wants(needs);
        let sources = convert::sources(sources);
        let item_count = sources.len() + self.jobs_on(handle);
        let answer = self
            .store
            .call(item_count, |store| stage.call_carve(store, job, agent, &wants, &sources))?;
        convert::slice_answer(answer)
    }

    fn refuse(&mut self, request: &DeclineRequest) -> Result<Option<Duration>, Fault> {
        let stage = self.exports.decline.as_ref().ok_or(Fault::StageNotServed)?;
        let question = convert::question(request);
        let item_count = question.waiters.len() + self.jobs_on(request.agent);
        let refusal = self.store.call(item_count, |store| stage.call_refuse(store, &question))?;
        Ok(refusal.map(Duration::from_millis))
    }

    fn refuse_at(
        &mut self,
        Timestamp(now): Timestamp,
        request: &DeclineRequest,
    ) -> Result<Timed<Option<Duration>>, Fault> {
        let Some(stage) = &self.exports.timed_decline else {
            return Ok(Timed { answer: self.refuse(request)?, valid_until: None });
        };
        let question = convert::question(request);
        let item_count = question.waiters.len() + self.jobs_on(request.agent);
        let timed =
            self.store.call(item_count, |store| stage.call_refuse_at(store, now, &question))?;
        Ok(Timed {
            answer: timed.refusal.map(Duration::from_millis),
            valid_until: timed.valid_until.map(Timestamp),
        })
    }

    fn review(
        &mut self,
        Timestamp(now): Timestamp,
        holdings: &[HoldingView<'_>],
    ) -> Result<ReviewResult, Fault> {
        let stage = self.exports.reservation.as_ref().ok_or(Fault::StageNotServed)?;
        let holdings: Vec<_> = holdings.iter().map(convert::holding).collect();
        let findings =
            self.store.call(holdings.len(), |store| stage.call_review(store, now, &holdings))?;
        Ok(convert::review_result(findings))
    }

    fn reserve(&mut self, request: ReserveRequest<'_>) -> Result<SliceAnswer, Fault> {
        let stage = self.exports.reservation.as_ref().ok_or(Fault::StageNotServed)?;
        let opening = convert::opening(request);
        let item_count = request.sources.len() + self.jobs_on(request.agent);
        let answer = self.store.call(item_count, |store| stage.call_reserve(store, &opening))?;
        convert::slice_answer(answer)
    }

    fn reserve_at(
        &mut self,
        Timestamp(now): Timestamp,
        request: ReserveRequest<'_>,
    ) -> Result<Timed<SliceAnswer>, Fault> {
        let Some(stage) = &self.exports.timed_reservation else {
            return Ok(Timed { answer: self.reserve(request)?, valid_until: None });
        };
        let opening = convert::opening(request);
        let item_count = request.sources.len() + self.jobs_on(request.agent);
        let timed =
            self.store.call(item_count, |store| stage.call_reserve_at(store, now, &opening))?;
        Ok(Timed {
            answer: convert::slice_answer(timed.slices)?,
            valid_until: timed.valid_until.map(Timestamp),
        })
    }

    fn select(
        &mut self,
        cluster: &SharingView<'_>,
        jobs: &[WaitingJob],
    ) -> Result<Timed<Vec<u32>>, Fault> {
        let stage = self.exports.preemption.as_ref().ok_or(Fault::StageNotServed)?;
        let cluster = sharing::cluster(cluster);
        let jobs: Vec<_> = jobs.iter().map(sharing::waiting_job).collect();
        let item_count = cluster.queues.len() + jobs.len();
        let selection =
            self.store.call(item_count, |store| stage.call_select(store, &cluster, &jobs))?;
        Ok(Timed { answer: selection.jobs, valid_until: selection.valid_until.map(Timestamp) })
    }

    fn make_room(
        &mut self,
        cluster: &SharingView<'_>,
        request: &RoomRequest,
    ) -> Result<RoomAnswer, Fault> {
        let stage = self.exports.preemption.as_ref().ok_or(Fault::StageNotServed)?;
        let request = sharing::request(cluster, request);
        let cluster = sharing::cluster(cluster);
        let candidate_items: usize =
            request.candidates.iter().map(|candidate| 1 + candidate.tasks.len()).sum();
        let item_count = cluster.queues.len() + candidate_items;
        let remedy =
            self.store.call(item_count, |store| stage.call_make_room(store, &cluster, &request))?;
        Ok(sharing::room_answer(remedy))
    }

    fn pending_fuel(&self) -> FuelUsed {
        self.store.pending_fuel()
    }

    fn take_fuel(&mut self) -> FuelUsed {
        self.store.take_fuel()
    }
}
