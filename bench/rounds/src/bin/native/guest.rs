//! A guest that calls the SDK's exports directly.

use std::any::Any;
use std::cell::RefCell;
use std::marker::PhantomData;
use std::time::Duration;

use haggle_mesos::Agent;
use haggle_mesos::proto::Resource;
use haggle_model::policy::{
    Batch, ConstraintResult, DeclineRequest, Fault, Guest, HoldingView, Interest, JobView, Opening,
    ReviewResult, Source,
};
use haggle_model::{Need, Timestamp};
use haggle_resources::Slice;
use haggle_sdk::Policy;
use haggle_sdk::exports::{Exports, swap_state};

use crate::bindings::setup::Guest as _;
use crate::bindings::{constraint, decline, types};
use crate::convert;

type Carve =
    fn(u32, u32, Vec<types::Want>, Vec<types::Source>) -> Result<Vec<types::Slice>, String>;

#[derive(Clone, Copy)]
pub(crate) enum Stage {
    Constraint(fn(constraint::Batch) -> constraint::Judgement),
    Partition(Carve),
    Decline(fn(decline::Question) -> Option<u64>),
}

thread_local! {
    /// Each instance's state, which cannot go between threads as a guest must.
    static STATES: RefCell<Vec<Option<Box<dyn Any>>>> = RefCell::default();
}

pub(crate) struct NativeGuest<P> {
    slot: usize,
    stage: Stage,
    policy: PhantomData<fn() -> P>,
}

impl<P: Policy> NativeGuest<P> {
    pub(crate) fn start(stage: Stage) -> Box<dyn Guest> {
        let slot = STATES.with_borrow_mut(|states| {
            states.push(None);
            states.len() - 1
        });
        Box::new(Self { slot, stage, policy: PhantomData })
    }

    fn run<T>(&self, call: impl FnOnce() -> T) -> Result<T, Fault> {
        STATES.with_borrow_mut(|states| {
            let state = states
                .get_mut(self.slot)
                .ok_or_else(|| Fault("it has changed threads".to_owned()))?;
            swap_state(state);
            let answer = call();
            swap_state(state);
            Ok(answer)
        })
    }
}

impl<P: Policy> Guest for NativeGuest<P> {
    fn configure(&mut self, settings: &str) -> Result<Result<Interest, String>, Fault> {
        self.run(|| Exports::<P>::configure(settings.to_owned()).map(convert::interest))
    }

    fn put_job(&mut self, id: u32, job: &JobView) -> Result<Result<Interest, String>, Fault> {
        self.run(|| Exports::<P>::put_job(id, convert::job(job)).map(convert::interest))
    }

    fn put_agents(&mut self, agents: Vec<(u32, Agent)>) -> Result<(), Fault> {
        self.run(|| {
            Exports::<P>::put_agents(
                agents.into_iter().map(|(id, it)| (id, convert::agent(it))).collect(),
            )
        })
    }

    fn put_kinds(&mut self, kinds: &[(u32, &Resource)]) -> Result<(), Fault> {
        self.run(|| {
            Exports::<P>::put_kinds(kinds.iter().map(|&(id, it)| (id, convert::kind(it))).collect())
        })
    }

    fn evaluate(&mut self, batch: Batch<'_>) -> Result<ConstraintResult, Fault> {
        let Stage::Constraint(evaluate) = self.stage else { return Err(not_served()) };
        self.run(|| convert::judgement(evaluate(convert::batch(batch))))
    }

    fn carve(
        &mut self,
        job: u32,
        agent: u32,
        needs: &[Need],
        sources: &[Source<'_>],
    ) -> Result<Result<Vec<Slice>, String>, Fault> {
        let Stage::Partition(carve) = self.stage else { return Err(not_served()) };
        let wants = needs.iter().map(|need| convert::want(&need.want)).collect();
        convert::slices(
            self.run(|| carve(job, agent, wants, sources.iter().map(convert::source).collect()))?,
        )
    }

    fn refuse(&mut self, question: &DeclineRequest) -> Result<Option<Duration>, Fault> {
        let Stage::Decline(refuse) = self.stage else { return Err(not_served()) };
        self.run(|| refuse(convert::question(question)).map(Duration::from_millis))
    }

    fn review(&mut self, _: Timestamp, _: &[HoldingView<'_>]) -> Result<ReviewResult, Fault> {
        Err(not_served())
    }

    fn reserve(
        &mut self,
        _: Opening<'_>,
        _: u32,
        _: &str,
        _: &[Need],
        _: &[Source<'_>],
    ) -> Result<Result<Vec<Slice>, String>, Fault> {
        Err(not_served())
    }

    fn take_fuel(&mut self) -> (u64, u64) {
        (0, 0)
    }
}

fn not_served() -> Fault {
    Fault("it does not serve this stage".to_owned())
}
