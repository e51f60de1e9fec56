//! What [`export!`](crate::export) exports: the WIT's interfaces, over the SDK's traits.

#![expect(clippy::expect_used, reason = "a host that breaks the contract gets a trap")]

use std::any::Any;
use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::time::Duration;

use serde::de::DeserializeOwned;

use crate::bindings::constraint::exports::haggle::policy::constraint;
use crate::bindings::decline::exports::haggle::policy::decline;
use crate::bindings::partition::exports::haggle::policy::partition;
use crate::bindings::reservation::exports::haggle::policy::reservation;
use crate::bindings::setup::exports::haggle::policy::setup;
use crate::bindings::setup::haggle::policy::types;
use crate::*;

pub struct Exports<P>(PhantomData<P>);

pub mod implements {
    pub fn constraint<P: crate::Constraint>() {}
    pub fn partition<P: crate::Partition>() {}
    pub fn decline<P: crate::Decline>() {}
    pub fn reservation<P: crate::Reservation>() {}
}

pub const fn to_array<const N: usize>(bytes: &[u8]) -> [u8; N] {
    *bytes.first_chunk().expect("the length is the slice's own")
}

impl<P: Policy> setup::Guest for Exports<P> {
    fn configure(settings: String) -> Result<Interest, String> {
        std::panic::set_hook(Box::new(|panic| log::write(log::Level::Error, &panic.to_string())));
        let policy: P = parse(&settings)?;
        policy.validate()?;
        let interest = policy.interest(None);
        let state =
            State { policy, jobs: Table(vec![]), agents: Table(vec![]), kinds: Table(vec![]) };
        STATE.set(Some(Box::new(state)));
        Ok(interest)
    }

    fn put_job(id: u32, job: types::Job) -> Result<Interest, String> {
        let options = parse(&job.options)?;
        let job = Job { kind: job.kind, options, name: job.name, demand: job.demand };
        State::<P>::with(|state| {
            state.policy.admit(&job)?;
            let interest = state.policy.interest(Some(&job));
            state.jobs.put(id, (job, interest.resources.clone()));
            Ok(interest)
        })
    }

    fn put_agents(agents: Vec<(u32, Agent)>) {
        State::<P>::with(|state| agents.into_iter().for_each(|(id, it)| state.agents.put(id, it)));
    }

    fn put_kinds(kinds: Vec<(u32, Kind)>) {
        State::<P>::with(|state| kinds.into_iter().for_each(|(id, it)| state.kinds.put(id, it)));
    }
}

impl<P: Constraint> constraint::Guest for Exports<P> {
    fn evaluate(batch: constraint::Batch) -> constraint::Judgement {
        State::<P>::with(|state| {
            let (job, resources) = state.jobs.get(batch.job);
            let placed = |p: &constraint::Placement| Placement {
                agent: state.agents.get(p.agent),
                tasks: p.tasks,
            };
            let placements: &[_] = &batch.placements.iter().map(placed).collect::<Vec<_>>();
            let mut rows = batch.free.chunks(resources.len().max(1));
            let tallies = Some(&RefCell::default());
            let mut positions = BTreeMap::<Cow<'_, str>, u32>::new();
            let (mut reasons, mut valid_until) = (Vec::new(), None);
            let verdicts = batch.candidates.iter().map(|&id| {
                let (agent, free) = (state.agents.get(id), rows.next().unwrap_or_default());
                let candidate =
                    Candidate { agent, now: batch.now, placements, resources, free, tallies };
                let verdict = state.policy.check(job, &candidate);
                valid_until = valid_until.into_iter().chain(verdict.valid_until).min();
                verdict.outcome.map_or_else(
                    |reason| {
                        constraint::Verdict::Reject(*positions.entry(reason).or_insert_with_key(
                            |new| {
                                reasons.push(new.to_string());
                                reasons.len() as u32 - 1
                            },
                        ))
                    },
                    constraint::Verdict::Fit,
                )
            });
            constraint::Judgement { verdicts: verdicts.collect(), reasons, valid_until }
        })
    }
}

impl<P: Partition> partition::Guest for Exports<P> {
    fn carve(
        job: u32,
        agent: u32,
        wants: Vec<Want>,
        sources: Vec<types::Source>,
    ) -> Result<Vec<Slice>, String> {
        State::<P>::with(|state| {
            state.policy.carve(state.job(job), &state.request(agent, wants, sources))
        })
    }
}

impl<P: Decline> decline::Guest for Exports<P> {
    fn refuse(question: decline::Question) -> Option<u64> {
        let refusal = State::<P>::with(|state| {
            let waiter =
                |w: &decline::Waiter| Waiter { job: state.job(w.job), obstacles: w.obstacles };
            state.policy.refuse(&Question {
                agent: state.agents.get(question.agent),
                leftover: question.leftover,
                streak: question.streak,
                waiters: question.waiters.iter().map(waiter).collect(),
                requested: question.requested.map(Duration::from_millis),
            })
        });
        refusal.map(|refusal| refusal.as_millis().try_into().unwrap_or(u64::MAX))
    }
}

impl<P: Reservation> reservation::Guest for Exports<P> {
    fn review(now: u64, holdings: Vec<reservation::Holding>) -> Findings {
        State::<P>::with(|state| {
            let holding = |reservation::Holding { agent, reachable, role, tenant, keeps }| {
                Holding { reachable, agent: state.agents.get(agent), role, tenant, keeps }
            };
            state.policy.review(now, &holdings.into_iter().map(holding).collect::<Vec<_>>())
        })
    }

    fn reserve(opening: reservation::Opening) -> Result<Vec<Slice>, String> {
        State::<P>::with(|state| {
            state.policy.reserve(&Opening {
                request: state.request(opening.agent, opening.wants, opening.sources),
                role: opening.role,
                applicant: opening.applicant.map(|id| state.job(id)),
                held_here: opening.held_here,
                held_in_all: opening.held_in_all,
            })
        })
    }
}

thread_local! {
    /// The instance's `State<P>`. A static cannot be generic.
    static STATE: RefCell<Option<Box<dyn Any>>> = const { RefCell::new(None) };
}

/// Lets a benchmark keep several instances on one thread.
#[cfg(not(target_arch = "wasm32"))]
pub fn swap_state(other: &mut Option<Box<dyn Any>>) {
    STATE.with_borrow_mut(|state| std::mem::swap(state, other));
}

struct State<P: Policy> {
    policy: P,
    /// Each job, with the resources that its interest names.
    jobs: Table<(Job<P::Options>, Vec<String>)>,
    agents: Table<Agent>,
    kinds: Table<Kind>,
}

impl<P: Policy> State<P> {
    fn with<T>(work: impl FnOnce(&mut Self) -> T) -> T {
        STATE.with_borrow_mut(|state| {
            work(
                state.as_mut().and_then(|any| any.downcast_mut()).expect("`configure` comes first"),
            )
        })
    }

    fn job(&self, id: u32) -> &Job<P::Options> {
        &self.jobs.get(id).0
    }

    fn request(&self, agent: u32, wants: Vec<Want>, sources: Vec<types::Source>) -> Request<'_> {
        let sources = (0..).zip(sources).map(|(id, source)| Source {
            id,
            want: source.want as usize,
            kind: self.kinds.get(source.kind),
            free: source.free,
        });
        Request { agent: self.agents.get(agent), wants, sources: sources.collect() }
    }
}

struct Table<T>(Vec<Option<Box<T>>>);

impl<T> Table<T> {
    fn put(&mut self, id: u32, item: T) {
        self.0.resize_with(self.0.len().max(id as usize + 1), || None);
        *self.0.get_mut(id as usize).expect("the table has just grown") = Some(Box::new(item));
    }

    fn get(&self, id: u32) -> &T {
        self.0.get(id as usize).and_then(Option::as_deref).expect("an id is put before it is used")
    }
}

/// Errors name the key, not a position in JSON that the user never wrote.
fn parse<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    let value: serde_json::Value = serde_json::from_str(json).map_err(|error| error.to_string())?;
    serde_path_to_error::deserialize(value).map_err(|error| match error.path().iter().next() {
        Some(_) => format!("`{}`: {}", error.path(), error.inner()),
        None => error.inner().to_string(),
    })
}
