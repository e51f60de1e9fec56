//! An account of how a round has placed each job, for `haggle eval --explain`.
//!
//! A round asks as little as it can, so its own answers would leave most of the account empty. The
//! tracer has instances of its own, and asks every constraint about every offer, one at a time. That
//! changes neither the round's decisions nor its fuel.

use std::sync::Arc;

use foldhash::HashMap;
use haggle_mesos::Offer;
use haggle_model::policy::{Policies, Stage};
use haggle_model::{JobId, JobName};
use tracing::subscriber::{NoSubscriber, with_default};

use super::bindings::{ConstraintBinding, JobBindings};
use super::constraints::{row_writer, weighted_score};
use super::equivalence_class::EquivalenceClass;
use super::{PendingJob, Planner, Round, Runners};
use crate::reason::Cause;
use crate::runner::{CheckMode, RoundShape, Verdict};

/// How a round has placed one job.
#[derive(Clone, Debug)]
pub struct JobTrace {
    /// The job's name.
    pub job: JobName,
    /// Each offer as it was when the job's turn came, before its first task was placed.
    pub offers: Vec<OfferTrace>,
    /// Where each task went, in order.
    pub choices: Vec<Choice>,
}

/// What was held for and against one offer.
#[derive(Clone, Debug)]
pub struct OfferTrace {
    /// The offer.
    pub offer: Offer,
    /// What the host itself has against the offer, such as its size or its role.
    pub obstacle: Option<Cause>,
    /// The answer of each constraint that applies to the job.
    pub policies: Vec<PolicyTrace>,
}

/// One constraint's answer about one offer.
#[derive(Clone, Debug)]
pub struct PolicyTrace {
    /// The policy's name.
    pub policy: Arc<str>,
    /// The policy's verdict.
    pub verdict: TracedVerdict,
    /// The fuel that the policy used when it was asked about this offer alone.
    pub fuel: u64,
}

/// A constraint's verdict, as it counts in the chain.
#[derive(Clone, Debug)]
pub enum TracedVerdict {
    /// The offer passes. If the policy's scores count, this is what it adds to the offer's score.
    Pass(Option<f64>),
    /// A soft constraint is not met, so the offer passes and gains nothing.
    Unmet(Cause),
    /// The offer is ruled out, by the policy's answer or by its fault.
    Reject(Cause),
}

/// The offer that one task went to.
#[derive(Clone, Copy, Debug)]
pub struct Choice {
    /// The offer's position in [`JobTrace::offers`].
    pub offer: usize,
    /// The offer's score at the time. `None` if no policy scores, so that the first fit wins.
    pub score: Option<f64>,
    /// The position and the score of the best other offer that passed, if there was one.
    pub runner_up: Option<(usize, f64)>,
}

/// The instances that answer for a trace, and the traces so far.
pub(super) struct Tracer {
    runners: Runners,
    jobs: Vec<JobTrace>,
    /// The index in `jobs` of each job of the current round that has had a turn.
    index_by_job: HashMap<JobId, usize>,
    /// The index in `jobs` of the job whose turn it is.
    current: usize,
}

impl Planner {
    /// Has the planner keep a [`JobTrace`] of each job in its later rounds, which makes those slow.
    pub fn start_tracing(&mut self) {
        self.tracer = Some(Tracer {
            runners: Runners::new(CheckMode::NoCache),
            jobs: Vec::new(),
            index_by_job: HashMap::default(),
            current: 0,
        });
    }

    /// Returns the traces that have been kept since the last call.
    pub fn take_traces(&mut self) -> Vec<JobTrace> {
        self.tracer.as_mut().map(|tracer| std::mem::take(&mut tracer.jobs)).unwrap_or_default()
    }
}

impl Tracer {
    pub(super) fn begin_round(&mut self, policies: &Policies, shape: RoundShape) {
        self.runners.begin_round(policies, shape);
        self.index_by_job.clear();
    }

    /// Records where the current job's next task has gone.
    pub(super) fn add_choice(&mut self, choice: Choice) {
        if let Some(job) = self.jobs.get_mut(self.current) {
            job.choices.push(choice);
        }
    }
}

impl Round<'_> {
    /// Starts or resumes the trace of a job whose turn has come, if the round is traced.
    pub(super) fn trace_job(&mut self, class: &EquivalenceClass, pending: &PendingJob) {
        let Some(tracer) = self.tracer.take() else { return };
        tracer.current = *tracer.index_by_job.entry(pending.id).or_insert(tracer.jobs.len());
        if tracer.current == tracer.jobs.len() {
            // The policies have logged these lines already, or are about to, in the round itself.
            let offers = with_default(NoSubscriber::new(), || {
                self.trace_offers(&mut tracer.runners, class, pending)
            });
            tracer.jobs.push(JobTrace {
                job: pending.job.name.clone(),
                offers,
                choices: Vec::new(),
            });
        }
        self.tracer = Some(tracer);
    }

    fn trace_offers(
        &mut self,
        runners: &mut Runners,
        class: &EquivalenceClass,
        pending: &PendingJob,
    ) -> Vec<OfferTrace> {
        runners.begin_turn(&pending.job.name);
        let bindings = JobBindings::new(runners, &pending.job, pending.waiting_since);
        let mut offers = Vec::with_capacity(self.offer_states.len());
        for (position, offer) in self.context.offers.iter().enumerate() {
            let mut trace =
                OfferTrace { offer: offer.clone(), obstacle: None, policies: Vec::new() };
            match &bindings {
                Ok(bindings) => {
                    let shortage = || self.cap_or_shortage(class, bindings, pending, position);
                    trace.obstacle = pending.barred_from(offer).or_else(shortage);
                    trace.policies = self.trace_constraints(runners, bindings, pending, position);
                }
                Err(message) => trace.obstacle = Some(Cause::Fault(message.clone())),
            }
            offers.push(trace);
        }
        offers
    }

    fn trace_constraints(
        &mut self,
        runners: &mut Runners,
        bindings: &JobBindings,
        pending: &PendingJob,
        position: usize,
    ) -> Vec<PolicyTrace> {
        let mut traces = Vec::new();
        for (runner, binding) in runners.chain(Stage::Constraint).zip(&bindings.constraints) {
            let Some(ConstraintBinding { job, scores, ref interest }) = *binding else { continue };
            let policy = runner.policy.clone();
            // Each answer has a turn of its own, so that a costly job still has all of them.
            runner.fuel.begin_turn(&pending.job.name);
            let fuel_before = runner.fuel.used();
            let offers = self.context.offers;
            let rows = row_writer(interest, pending, offers, &self.offer_states, &mut self.counts);
            let mut verdicts = Vec::new();
            runner.verdicts(job, self.context, pending.tasks(), &[position], rows, |verdict| {
                verdicts.push(match verdict.clone() {
                    Verdict::Fit(score) => {
                        let counts = scores || policy.soft;
                        TracedVerdict::Pass(counts.then(|| weighted_score(&policy, scores, score)))
                    }
                    Verdict::Unfit(cause @ Cause::Constraint(_)) if policy.soft => {
                        TracedVerdict::Unmet(cause)
                    }
                    Verdict::Unfit(cause) => TracedVerdict::Reject(cause),
                });
            });
            if let Some(verdict) = verdicts.pop() {
                traces.push(PolicyTrace {
                    policy: policy.name.clone(),
                    verdict,
                    fuel: runner.fuel.used() - fuel_before,
                });
            }
        }
        traces
    }
}
