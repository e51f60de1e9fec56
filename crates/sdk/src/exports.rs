//! The code behind [`export!`](crate::export): it implements the WIT's exported interfaces by
//! calling the SDK's traits.
//!
//! The WIT refers to jobs, agents and kinds by id. This module stores them as the host sends them,
//! and resolves the ids, so that a policy sees only references.

#![expect(clippy::expect_used, reason = "a host that breaks the contract gets a trap")]

mod sharing;

use std::any::Any;
use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::time::Duration;

use crate::bindings::admission::exports::haggle::policy::admission;
use crate::bindings::constraint::exports::haggle::policy::constraint;
use crate::bindings::data::exports::haggle::policy::data;
use crate::bindings::decline::exports::haggle::policy::{decline, timed_decline};
use crate::bindings::partition::exports::haggle::policy::partition;
use crate::bindings::reservation::exports::haggle::policy::{reservation, timed_reservation};
use crate::bindings::setup::exports::haggle::policy::setup;
use crate::bindings::setup::haggle::policy::types;
use crate::json::parse_keys;
use crate::{
    Admission, Agent, Candidate, Constraint, Count, Decline, Findings, Holding, Interest, Job,
    Kind, Opening, Partition, Placement, Policy, Question, Request, Reservation, Slice, Source,
    Submission, Timed, Waiter, Want, log,
};

/// Implements `setup` for the policy `P`, and the WIT interface of each stage that `P` implements.
pub struct Exports<P>(PhantomData<P>);

/// A function for each stage, which compiles only for a policy that implements the stage.
/// [`export!`](crate::export) names these, so that a native build also reports a missing `impl`.
pub mod implements {
    pub fn admission<P: crate::Admission>() {}
    pub fn queue<P: crate::Queue>() {}
    pub fn constraint<P: crate::Constraint>() {}
    pub fn partition<P: crate::Partition>() {}
    pub fn decline<P: crate::Decline>() {}
    pub fn reservation<P: crate::Reservation>() {}
    pub fn preemption<P: crate::Preemption>() {}
}

/// Copies the manifest into an array at compile time, since a link section cannot hold a reference.
pub const fn to_array<const N: usize>(bytes: &[u8]) -> [u8; N] {
    *bytes.first_chunk().expect("the length is the slice's own")
}

/// Swaps this thread's policy state with `other`, so that a native benchmark can run several
/// policy instances on one thread.
#[cfg(not(target_arch = "wasm32"))]
pub fn swap_state(other: &mut Option<Box<dyn Any>>) {
    STATE.with_borrow_mut(|state| std::mem::swap(state, other));
}

impl<P: Policy> setup::Guest for Exports<P> {
    fn configure(settings: String) -> Result<Interest, String> {
        // The host reports the last `error` line as the cause of a trap.
        std::panic::set_hook(Box::new(|panic| log::write(log::Level::Error, &panic.to_string())));
        let policy: P = parse_keys(&settings)?;
        policy.validate()?;
        let interest = policy.interest(None);
        let state = State { policy, jobs: Table::new(), agents: Table::new(), kinds: Table::new() };
        STATE.set(Some(Box::new(state)));
        Ok(interest)
    }

    fn put_job(id: u32, job: types::Job) -> Result<Interest, String> {
        let options = parse_keys(&job.options)?;
        let job = Job::received(job, options);
        State::<P>::with(|state| {
            state.policy.admit(&job)?;
            let interest = state.policy.interest(Some(&job));
            let resources = interest.resources.clone();
            state.jobs.put(id, StoredJob { job, resources, counts: Count::all_in(&interest) });
            Ok(interest)
        })
    }

    fn put_agents(agents: Vec<(u32, Agent)>) {
        State::<P>::with(|state| {
            for (id, agent) in agents {
                state.agents.put(id, agent);
            }
        });
    }

    fn put_kinds(kinds: Vec<(u32, Kind)>) {
        State::<P>::with(|state| {
            for (id, kind) in kinds {
                state.kinds.put(id, kind);
            }
        });
    }
}

impl<P: Policy> data::Guest for Exports<P> {
    fn set_data(text: String) -> Result<(), String> {
        State::<P>::with(|state| state.policy.set_data(&text))
    }
}

impl<P: Admission> admission::Guest for Exports<P> {
    fn defaults(submission: admission::Submission) -> String {
        let keys = State::<P>::with(|state| state.policy.defaults(&state.submission(submission)));
        serde_json::Value::Object(keys).to_string()
    }

    fn approve(submission: admission::Submission) -> Result<(), String> {
        State::<P>::with(|state| state.policy.approve(&state.submission(submission)))
    }
}

impl<P: Constraint> constraint::Guest for Exports<P> {
    fn evaluate(batch: constraint::Batch) -> constraint::Judgement {
        State::<P>::with(|state| {
            let StoredJob { job, resources, counts } = state.jobs.get(batch.job);
            let placements: Vec<_> =
                batch.placements.iter().map(|placement| state.placement(placement)).collect();
            let tallies = RefCell::default();
            // If the interest has no resources and no counts, `batch.free` is empty and has no rows.
            let mut rows = batch.free.chunks((resources.len() + counts.len()).max(1));

            let mut reasons = Reasons::default();
            let mut valid_until = None;
            let check = |&agent: &u32| {
                let (free, numbers) = rows.next().unwrap_or_default().split_at(resources.len());
                let candidate = Candidate {
                    agent: state.agents.get(agent),
                    now: batch.now,
                    placements: &placements,
                    resources,
                    free,
                    counts,
                    numbers,
                    tallies: Some(&tallies),
                };
                let verdict = state.policy.check(job, &candidate);
                if let Some(until) = verdict.valid_until {
                    valid_until = Some(until.min(valid_until.unwrap_or(u64::MAX)));
                }
                match verdict.outcome {
                    Ok(score) => constraint::Verdict::Fit(score),
                    Err(reason) => constraint::Verdict::Reject(reasons.intern(reason)),
                }
            };
            let verdicts = batch.candidates.iter().map(check).collect();
            constraint::Judgement { verdicts, reasons: reasons.texts, valid_until }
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
        State::<P>::with(|state| state.policy.refuse(&state.question(&question))).map(millis)
    }
}

impl<P: Decline> timed_decline::Guest for Exports<P> {
    fn refuse_at(now: u64, question: decline::Question) -> timed_decline::TimedRefusal {
        let Timed { answer, valid_until } =
            State::<P>::with(|state| state.policy.refuse_at(now, &state.question(&question)));
        timed_decline::TimedRefusal { refusal: answer.map(millis), valid_until }
    }
}

impl<P: Reservation> reservation::Guest for Exports<P> {
    fn review(now: u64, holdings: Vec<reservation::Holding>) -> Findings {
        State::<P>::with(|state| {
            let holdings: Vec<_> =
                holdings.into_iter().map(|holding| state.holding(holding)).collect();
            state.policy.review(now, &holdings)
        })
    }

    fn reserve(opening: reservation::Opening) -> Result<Vec<Slice>, String> {
        State::<P>::with(|state| state.policy.reserve(&state.opening(opening)))
    }
}

impl<P: Reservation> timed_reservation::Guest for Exports<P> {
    fn reserve_at(now: u64, opening: reservation::Opening) -> timed_reservation::TimedSlices {
        let Timed { answer, valid_until } =
            State::<P>::with(|state| state.policy.reserve_at(now, &state.opening(opening)));
        timed_reservation::TimedSlices { slices: answer, valid_until }
    }
}

fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

thread_local! {
    /// The instance's `State<P>`, set by `configure`. Its type is erased, since a static cannot be
    /// generic.
    static STATE: RefCell<Option<Box<dyn Any>>> = const { RefCell::new(None) };
}

/// The configured policy, and everything that the host has sent it through `setup`.
struct State<P: Policy> {
    policy: P,
    jobs: Table<StoredJob<P::Options>>,
    agents: Table<Agent>,
    kinds: Table<Kind>,
}

struct StoredJob<Options> {
    job: Job<Options>,
    /// The resources that the policy's interest in the job names: the first columns of a batch's `free`.
    resources: Vec<String>,
    /// The counts that the interest asks for: the other columns.
    counts: Vec<Count>,
}

impl<P: Policy> State<P> {
    /// Runs `work` on the instance's state. Traps if the policy has not been configured.
    fn with<T>(work: impl FnOnce(&mut Self) -> T) -> T {
        STATE.with_borrow_mut(|erased| {
            let state = erased.as_mut().and_then(|erased| erased.downcast_mut());
            work(state.expect("`configure` comes first"))
        })
    }

    fn job(&self, id: u32) -> &Job<P::Options> {
        &self.jobs.get(id).job
    }

    fn submission(&self, submission: admission::Submission) -> Submission<'_, P::Options> {
        let admission::Submission { job, previous, now, .. } = submission;
        Submission { job: self.job(job), previous: previous.map(|id| self.job(id)), now }
    }

    fn question(&self, question: &decline::Question) -> Question<'_, P::Options> {
        Question {
            agent: self.agents.get(question.agent),
            leftover: question.leftover,
            streak: question.streak,
            waiters: question.waiters.iter().map(|waiter| self.waiter(waiter)).collect(),
            requested: question.requested.map(Duration::from_millis),
        }
    }

    fn opening(&self, opening: reservation::Opening) -> Opening<'_, P::Options> {
        Opening {
            request: self.request(opening.agent, opening.wants, opening.sources),
            role: opening.role,
            applicant: opening.applicant.map(|id| self.job(id)),
            held_here: opening.held_here,
            held_in_all: opening.held_in_all,
        }
    }

    fn placement(&self, placement: &constraint::Placement) -> Placement<'_> {
        Placement { agent: self.agents.get(placement.agent), tasks: placement.tasks }
    }

    fn waiter(&self, waiter: &decline::Waiter) -> Waiter<'_, P::Options> {
        Waiter { job: self.job(waiter.job), obstacles: waiter.obstacles }
    }

    fn holding(&self, holding: reservation::Holding) -> Holding<'_> {
        let reservation::Holding { agent, reachable, role, tenant, keeps } = holding;
        Holding { agent: self.agents.get(agent), reachable, role, tenant, keeps }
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

/// Values by id. The host's ids are small, so they index a vector.
struct Table<T> {
    slots: Vec<Option<Box<T>>>,
}

impl<T> Table<T> {
    fn new() -> Self {
        Self { slots: Vec::new() }
    }

    fn put(&mut self, id: u32, value: T) {
        let index = id as usize;
        if index >= self.slots.len() {
            self.slots.resize_with(index + 1, || None);
        }
        *self.slots.get_mut(index).expect("the table has just grown") = Some(Box::new(value));
    }

    fn get(&self, id: u32) -> &T {
        let value = self.slots.get(id as usize).and_then(Option::as_deref);
        value.expect("an id is put before it is used")
    }
}

/// The distinct reasons for a batch's rejections, in the order in which they first occurred.
#[derive(Default)]
struct Reasons {
    texts: Vec<String>,
    /// The index of each reason in `texts`.
    indexes: BTreeMap<Cow<'static, str>, u32>,
}

impl Reasons {
    /// Returns the index of `reason`, after adding it if it is new.
    fn intern(&mut self, reason: Cow<'static, str>) -> u32 {
        *self.indexes.entry(reason).or_insert_with_key(|reason| {
            self.texts.push(reason.to_string());
            self.texts.len() as u32 - 1
        })
    }
}
