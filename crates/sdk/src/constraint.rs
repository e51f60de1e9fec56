//! The constraint stage: its trait, its input and its answer.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use crate::{Agent, Count, Field, Job, Policy};

/// The stage that decides whether a job may run on an agent, and how well it fits there.
pub trait Constraint: Policy {
    /// Passes or rejects one candidate agent for the job's next task.
    fn check(&self, job: &Job<Self::Options>, candidate: &Candidate<'_>) -> Verdict;
}

/// An agent that a job's next task could run on. Only the parts that the policy's
/// [interest](Policy::interest) asks for are filled in.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Candidate<'a> {
    /// The agent to pass or reject.
    pub agent: &'a Agent,
    /// The current time, in milliseconds since the Unix epoch. A verdict that depends on the time
    /// must use [`Verdict::until`].
    pub now: u64,
    /// Where the job's unfinished tasks are. Agents are listed in the order in which the job first
    /// used them.
    pub placements: &'a [Placement<'a>],
    /// The names of the scalar resources that the interest asks for.
    pub(crate) resources: &'a [String],
    /// The offer's free amount of each of `resources`, in thousandths.
    pub(crate) free: &'a [u64],
    /// The counts that the interest asks for.
    pub(crate) counts: &'a [Count],
    /// The candidate's number for each of `counts`.
    pub(crate) numbers: &'a [u64],
    /// The cache behind [`Self::tally`], which all the candidates of a batch share.
    pub(crate) tallies: Option<&'a RefCell<BTreeMap<Field, Rc<Tally>>>>,
}

impl<'a> Candidate<'a> {
    /// Creates a candidate with no free resources and no placements, for tests.
    pub fn new(agent: &'a Agent) -> Self {
        Self {
            agent,
            now: 0,
            placements: &[],
            resources: &[],
            free: &[],
            counts: &[],
            numbers: &[],
            tallies: None,
        }
    }

    /// Sets the candidate's free resources, for tests. `free` has an amount, in thousandths, for
    /// each name in `resources`.
    pub fn with_free(self, resources: &'a [String], free: &'a [u64]) -> Self {
        Self { resources, free, ..self }
    }

    /// Sets what [`Self::count`] returns, for tests. `numbers` has one for each of `counts`.
    pub fn with_counts(self, counts: &'a [Count], numbers: &'a [u64]) -> Self {
        Self { counts, numbers, ..self }
    }

    /// The candidate's number for `count`.
    ///
    /// # Panics
    ///
    /// If the policy's interest does not ask for [that count](crate::Interest::count). A 0 would hide
    /// the mistake.
    pub fn count(&self, count: &Count) -> u64 {
        let found = self.counts.iter().zip(self.numbers).find(|&(known, _)| known == count);
        assert!(found.is_some(), "the interest does not ask for {}", serde_json::json!(count));
        found.map_or(0, |(_, &number)| number)
    }

    /// Counts [`Self::placements`] by their agents' value of `field`. The result is computed once for a
    /// whole batch of candidates.
    pub fn tally(&self, field: &Field) -> Rc<Tally> {
        let count = || Rc::new(Tally::new(field, self.placements));
        match self.tallies {
            Some(cache) => cache.borrow_mut().entry(field.clone()).or_insert_with(count).clone(),
            None => count(),
        }
    }

    /// The offer's free amount of a scalar resource, in thousandths. Returns `None` unless the
    /// policy's interest names the resource.
    pub fn free(&self, resource: &str) -> Option<u64> {
        let index = self.resources.iter().position(|name| name == resource)?;
        self.free.get(index).copied()
    }
}

/// How many of a job's tasks are on one agent, or on several that look alike to the policy.
#[derive(Clone, Copy, Debug)]
pub struct Placement<'a> {
    /// The agent that the tasks are on.
    pub agent: &'a Agent,
    /// The number of tasks.
    pub tasks: u32,
}

/// A job's tasks, counted by their agents' value of a [`Field`]. Tasks on agents that have no value
/// for the field are not counted.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    /// The number of tasks for each value. A value with no tasks has no entry.
    pub counts: BTreeMap<String, u32>,
    /// The smallest number in `counts`, or 0 if `counts` is empty.
    pub least: u32,
    /// The field's value on the agent of the oldest task that was counted.
    pub first: Option<String>,
}

impl Tally {
    /// The number of tasks on agents that have `value`.
    pub fn count(&self, value: &str) -> u32 {
        self.counts.get(value).copied().unwrap_or(0)
    }

    fn new(field: &Field, placements: &[Placement<'_>]) -> Self {
        let mut tally = Self::default();
        for placement in placements {
            let Some(value) = field.of(placement.agent) else { continue };
            if tally.first.is_none() {
                tally.first = Some(value.to_string());
            }
            *tally.counts.entry(value.into_owned()).or_default() += placement.tasks;
        }
        tally.least = tally.counts.values().copied().min().unwrap_or(0);
        tally
    }
}

/// A constraint's answer for one candidate: a pass with a score, or a rejection with a reason.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    /// The score of a pass, or the reason for a rejection.
    pub(crate) outcome: Result<f64, Cow<'static, str>>,
    pub(crate) valid_until: Option<u64>,
}

impl Verdict {
    /// Passes the candidate with a score of 0.
    pub const PASS: Self = Self::score(0.0);

    /// Passes the candidate with a score from 0 to 1. Higher scores win. Scores count only if the
    /// policy's interest has [`scores`](crate::Interest::scores).
    pub const fn score(score: f64) -> Self {
        Self { outcome: Ok(score), valid_until: None }
    }

    /// Rejects the candidate. The reason is shown to operators.
    pub fn reject(reason: impl Into<Cow<'static, str>>) -> Self {
        Self { outcome: Err(reason.into()), valid_until: None }
    }

    /// Sets the time at which the verdict may change. A verdict that depends on [`Candidate::now`]
    /// needs this, since the host otherwise caches it for ever.
    pub fn until(self, timestamp: u64) -> Self {
        Self { valid_until: Some(timestamp), ..self }
    }

    /// Whether the verdict lets the job run on the candidate.
    pub fn passes(&self) -> bool {
        self.outcome.is_ok()
    }
}
