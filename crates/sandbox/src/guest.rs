//! One running instance of a component, behind the [`Guest`] trait.

use std::sync::Arc;
use std::time::Duration;

use haggle_mesos::Agent;
use haggle_mesos::proto::Resource;
use haggle_model::policy::{
    AgentHandle, Batch, ConstraintResult, DeclineRequest, Fault, FuelUsed, Guest, HoldingView,
    Interest, JobHandle, JobView, KindHandle, Limits, Opening, ReviewResult, SliceAnswer, Source,
};
use haggle_model::{Need, Timestamp};

use crate::exports::{Exports, Linked};
use crate::log::{Log, RateLimit};
use crate::store::MeteredStore;
use crate::{convert, numbers};

/// Everything that is needed to start an instance.
#[derive(Clone)]
pub(crate) struct GuestConfig {
    pub(crate) linked: Arc<Linked>,
    /// The name that the instance logs under.
    pub(crate) name: String,
    pub(crate) limits: Limits,
    pub(crate) log_rate_limit: Arc<RateLimit>,
}

/// An instance of a WebAssembly component.
pub(crate) struct WasmGuest {
    config: GuestConfig,
    store: MeteredStore,
    exports: Exports,
}

impl WasmGuest {
    pub(crate) fn start(config: GuestConfig) -> Result<Self, Fault> {
        let log = Log::new(&config.name, config.log_rate_limit.clone());
        let mut store = MeteredStore::new(config.linked.engine(), log, config.limits);
        let exports = config.linked.instantiate(&mut store)?;
        Ok(Self { config, store, exports })
    }

    fn call_configure(&mut self, settings: &str) -> Result<Result<Interest, String>, Fault> {
        let settings = settings.to_owned();
        let answer =
            self.store.call(0, |store| self.exports.setup.call_configure(store, &settings))?;
        Ok(answer.map(convert::interest))
    }

    fn call_put_job(
        &mut self,
        JobHandle(id): JobHandle,
        job: &JobView,
    ) -> Result<Result<Interest, String>, Fault> {
        let job = convert::job(job);
        let answer =
            self.store.call(0, |store| self.exports.setup.call_put_job(store, id, &job))?;
        Ok(answer.map(convert::interest))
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

    fn put_agents(&mut self, agents: Vec<(AgentHandle, Agent)>) -> Result<(), Fault> {
        let agents = convert::agents(agents);
        self.store.call(agents.len(), |store| self.exports.setup.call_put_agents(store, &agents))
    }

    fn put_kinds(&mut self, kinds: &[(KindHandle, &Resource)]) -> Result<(), Fault> {
        let kinds = convert::kinds(kinds);
        self.store.call(kinds.len(), |store| self.exports.setup.call_put_kinds(store, &kinds))
    }

    fn evaluate(&mut self, batch: Batch<'_>) -> Result<ConstraintResult, Fault> {
        let stage = self.exports.constraint.as_ref().ok_or(Fault::StageNotServed)?;
        let batch = convert::batch(batch);
        let item_count = batch.candidates.len() + batch.placements.len();
        let judgement = self.store.call(item_count, |store| stage.call_evaluate(store, &batch))?;
        Ok(convert::constraint_result(judgement))
    }

    fn carve(
        &mut self,
        JobHandle(job): JobHandle,
        AgentHandle(agent): AgentHandle,
        needs: &[Need],
        sources: &[Source<'_>],
    ) -> Result<SliceAnswer, Fault> {
        let stage = self.exports.partition.as_ref().ok_or(Fault::StageNotServed)?;
        let wants = convert::wants(needs);
        let sources = convert::sources(sources);
        let answer = self
            .store
            .call(sources.len(), |store| stage.call_carve(store, job, agent, &wants, &sources))?;
        convert::slice_answer(answer)
    }

    fn refuse(&mut self, request: &DeclineRequest) -> Result<Option<Duration>, Fault> {
        let stage = self.exports.decline.as_ref().ok_or(Fault::StageNotServed)?;
        let question = convert::question(request);
        let refusal =
            self.store.call(question.waiters.len(), |store| stage.call_refuse(store, &question))?;
        Ok(refusal.map(Duration::from_millis))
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

    fn reserve(
        &mut self,
        opening: Opening<'_>,
        agent: AgentHandle,
        role: &str,
        needs: &[Need],
        sources: &[Source<'_>],
    ) -> Result<SliceAnswer, Fault> {
        let stage = self.exports.reservation.as_ref().ok_or(Fault::StageNotServed)?;
        let opening = convert::opening(opening, agent, role, needs, sources);
        let answer = self.store.call(sources.len(), |store| stage.call_reserve(store, &opening))?;
        convert::slice_answer(answer)
    }

    fn take_fuel(&mut self) -> FuelUsed {
        self.store.take_fuel()
    }
}
