//! One running instance. It has a store to itself, since a trap poisons the whole store.

use std::sync::Arc;
use std::time::Duration;

use haggle_mesos::Agent;
use haggle_mesos::proto::Resource;
use haggle_model::policy::{
    Batch, ConstraintResult, DeclineRequest, Fault, Guest, HoldingView, Interest, JobView, Limits,
    Opening, ReviewResult, Source,
};
use haggle_model::{Need, Timestamp};
use haggle_resources::Slice;
use wasmtime::{Store, Trap};

use crate::bindings::{constraint, decline, partition, reservation, setup};
use crate::component::Compiled;
use crate::log::{Budget, Log};
use crate::resources::MemoryLimiter;
use crate::{convert, numbers};

/// Everything that the host keeps for a guest, which is everything that it can touch.
pub(crate) struct State {
    pub(crate) log: Log,
    limiter: MemoryLimiter,
    limits: Limits,
}

/// What an instance is started from.
#[derive(Clone)]
pub(crate) struct Origin {
    pub(crate) compiled: Arc<Compiled>,
    pub(crate) name: String,
    pub(crate) limits: Limits,
    pub(crate) log_budget: Arc<Budget>,
}

pub(crate) struct WasmGuest {
    origin: Origin,
    meter: Meter,
    setup: setup::Guest,
    constraint: Option<constraint::Guest>,
    partition: Option<partition::Guest>,
    decline: Option<decline::Guest>,
    reservation: Option<reservation::Guest>,
}

impl WasmGuest {
    pub(crate) fn start(origin: Origin) -> Result<Self, Fault> {
        let compiled = origin.compiled.clone();
        let state = State {
            log: Log::new(&origin.name, origin.log_budget.clone()),
            limiter: MemoryLimiter::new(origin.limits.memory_mib),
            limits: origin.limits,
        };
        let result_size = (state.limits.result_kib as usize).saturating_mul(1 << 10);
        let mut store = Store::new(compiled.pre.engine(), state);
        store.limiter(|state| &mut state.limiter);
        store.set_hostcall_fuel(result_size);
        let mut meter = Meter { store, burnt: 0, overrun: 0 };
        // Start functions run here, so this burns fuel like any call.
        let instance = meter.run(0, |store| compiled.pre.instantiate(store))?;
        macro_rules! load {
            ($stage:ident) => {
                meter.run(0, |store| {
                    compiled.$stage.as_ref().map(|it| it.load(store, &instance)).transpose()
                })?
            };
        }

        Ok(Self {
            setup: meter.run(0, |store| compiled.setup.load(store, &instance))?,
            constraint: load!(constraint),
            partition: load!(partition),
            decline: load!(decline),
            reservation: load!(reservation),
            meter,
            origin,
        })
    }

    fn call_configure(&mut self, settings: &str) -> Result<Result<Interest, String>, Fault> {
        let answer =
            self.meter.run(0, |store| self.setup.call_configure(store, &settings.to_owned()))?;
        Ok(answer.map(convert::interest))
    }

    fn call_put_job(&mut self, id: u32, job: &JobView) -> Result<Result<Interest, String>, Fault> {
        let answer =
            self.meter.run(0, |store| self.setup.call_put_job(store, id, &convert::job(job)))?;
        Ok(answer.map(convert::interest))
    }
}

impl Guest for WasmGuest {
    fn configure(&mut self, settings: &str) -> Result<Result<Interest, String>, Fault> {
        let answer = self.call_configure(settings)?;
        if answer.is_err()
            && let Some(settings) = numbers::with_integers(settings)
        {
            // An instance is configured only once.
            *self = Self::start(self.origin.clone())?;
            return self.call_configure(&settings);
        }
        Ok(answer)
    }

    fn put_job(&mut self, id: u32, job: &JobView) -> Result<Result<Interest, String>, Fault> {
        let answer = self.call_put_job(id, job)?;
        if answer.is_err()
            && let Some(options) = numbers::with_integers(&job.options)
        {
            return self.call_put_job(id, &JobView { options, ..job.clone() });
        }
        Ok(answer)
    }

    fn put_agents(&mut self, agents: Vec<(u32, Agent)>) -> Result<(), Fault> {
        let agents: Vec<_> =
            agents.into_iter().map(|(id, agent)| (id, convert::agent(agent))).collect();
        self.meter.run(agents.len(), |store| self.setup.call_put_agents(store, &agents))
    }

    fn put_kinds(&mut self, kinds: &[(u32, &Resource)]) -> Result<(), Fault> {
        let kinds: Vec<_> =
            kinds.iter().map(|&(id, resource)| (id, convert::kind(resource))).collect();
        self.meter.run(kinds.len(), |store| self.setup.call_put_kinds(store, &kinds))
    }

    fn evaluate(&mut self, batch: Batch<'_>) -> Result<ConstraintResult, Fault> {
        let (stage, batch) = (exported(&self.constraint)?, convert::batch(batch));
        let items = batch.candidates.len() + batch.placements.len();
        self.meter.run(items, |store| stage.call_evaluate(store, &batch)).map(convert::judgement)
    }

    fn carve(
        &mut self,
        job: u32,
        agent: u32,
        needs: &[Need],
        sources: &[Source<'_>],
    ) -> Result<Result<Vec<Slice>, String>, Fault> {
        let stage = exported(&self.partition)?;
        let wants: Vec<_> = needs.iter().map(|need| convert::want(&need.want)).collect();
        let sources: Vec<_> = sources.iter().map(convert::source).collect();
        convert::slices(
            self.meter.run(sources.len(), |store| {
                stage.call_carve(store, job, agent, &wants, &sources)
            })?,
        )
    }

    fn review(
        &mut self,
        now: Timestamp,
        holdings: &[HoldingView<'_>],
    ) -> Result<ReviewResult, Fault> {
        let (stage, holdings) =
            (exported(&self.reservation)?, Vec::from_iter(holdings.iter().map(convert::holding)));
        self.meter
            .run(holdings.len(), |store| stage.call_review(store, now.0, &holdings))
            .map(convert::findings)
    }

    fn reserve(
        &mut self,
        opening: Opening<'_>,
        agent: u32,
        role: &str,
        needs: &[Need],
        sources: &[Source<'_>],
    ) -> Result<Result<Vec<Slice>, String>, Fault> {
        let opening = reservation::Opening {
            agent,
            role: role.to_owned(),
            applicant: opening.applicant,
            wants: needs.iter().map(|need| convert::want(&need.want)).collect(),
            sources: sources.iter().map(convert::source).collect(),
            held_here: convert::quantities(opening.held_here),
            held_in_all: convert::quantities(opening.held_in_all),
        };
        let stage = exported(&self.reservation)?;
        convert::slices(self.meter.run(sources.len(), |store| stage.call_reserve(store, &opening))?)
    }

    fn refuse(&mut self, question: &DeclineRequest) -> Result<Option<Duration>, Fault> {
        let (stage, question) = (exported(&self.decline)?, convert::question(question));
        let refusal =
            self.meter.run(question.waiters.len(), |store| stage.call_refuse(store, &question))?;
        Ok(refusal.map(Duration::from_millis))
    }

    fn take_fuel(&mut self) -> (u64, u64) {
        (std::mem::take(&mut self.meter.burnt), std::mem::take(&mut self.meter.overrun))
    }
}

fn exported<T>(stage: &Option<T>) -> Result<&T, Fault> {
    stage.as_ref().ok_or_else(|| Fault("it does not serve this stage".to_owned()))
}

/// A store that is fuelled for one call at a time.
struct Meter {
    store: Store<State>,
    burnt: u64,
    overrun: u64,
}

impl Meter {
    fn run<T>(
        &mut self,
        items: usize,
        call: impl FnOnce(&mut Store<State>) -> wasmtime::Result<T>,
    ) -> Result<T, Fault> {
        let limits = self.store.data().limits;
        let entitled = limits.fuel_per_item.saturating_mul(items.max(1) as u64);
        let fuel = limits.fuel.saturating_add(entitled);
        self.store.data_mut().log.begin_call();
        let result = self.store.set_fuel(fuel).and_then(|()| call(&mut self.store));
        let burnt = fuel.saturating_sub(self.store.get_fuel().unwrap_or(0));
        self.burnt = self.burnt.saturating_add(burnt);
        self.overrun = self.overrun.saturating_add(burnt.saturating_sub(entitled));
        result.map_err(|error| self.explain(&error))
    }

    fn explain(&self, error: &wasmtime::Error) -> Fault {
        Fault(match (error.downcast_ref::<Trap>(), self.store.data().log.last_error()) {
            (Some(Trap::OutOfFuel), _) => "it ran out of fuel; see `limits.fuel`".to_owned(),
            (Some(Trap::UnreachableCodeReached), Some(last_words)) => last_words.to_owned(),
            (Some(trap), _) => trap.to_string(),
            // wasmtime has no type for this error.
            (None, _) if error.root_cause().to_string().contains("fuel") => {
                "its answer is too large; see `limits.result_kib`".to_owned()
            }
            (None, _) => error.root_cause().to_string(),
        })
    }
}
