//! A round apart from its policies, so that it can be heard again under others: by a replay, by a
//! shadow, or by a policy's tests.

use std::sync::Arc;

use haggle_mesos::proto::Resource;
use haggle_mesos::{Agent, Offer};
use haggle_model::policy::Policies;
use haggle_model::{
    EffectiveRule, JobId, JobSpec, OnFault, TaskTemplate, Timestamp, Usage, masked,
};

use super::{
    FilterKind, FilterRequest, FilterResult, HoldingsSnapshot, OfferAction, PendingJob, Plan,
    Planner, PortHistories, Snapshot,
};
use crate::reason::Cause;
use crate::runner::PolicyUsage;

/// All that a round depends on but its policies.
#[derive(Clone, Debug)]
pub struct RoundInput {
    /// When.
    pub time: Timestamp,
    /// The offers.
    pub offers: Vec<Offer>,
    /// For each offer, how many of its agent's offers in a row have gone unused.
    pub streaks: Vec<u32>,
    /// Whose round it is.
    pub kind: RoundKind,
}

/// Whose round it is, with what only that kind of round is given.
#[derive(Clone, Debug)]
pub enum RoundKind {
    /// A round of haggle's own scheduler.
    Jobs {
        /// The jobs that wait, in the order of the queue.
        pending_jobs: Vec<PendingJob>,
        /// The reservations.
        holdings: HoldingsSnapshot,
        /// The ports that tasks have had lately. `None` in the first release's recordings.
        ports: Option<PortHistories>,
    },
    /// A round for a framework behind the gateway.
    Framework {
        /// The framework, as the policies see it.
        job: Arc<JobSpec>,
        /// What a policy's fault does to an offer.
        on_fault: OnFault,
        /// What its tasks and executors use.
        used: Usage,
        /// The agent of each of its tasks, the oldest first.
        placements: Vec<Arc<Agent>>,
        /// What is to be decided.
        filter_kind: FilterKind,
    },
}

/// What some policies made of a [`RoundInput`].
#[derive(Debug)]
pub struct RoundResult {
    /// One for each offer, and one more if holdings were trimmed.
    pub outcomes: Vec<Outcome>,
    /// What each policy cost.
    pub policy_usage: Vec<PolicyUsage>,
    /// When a verdict that it rests on may change.
    pub valid_until: Option<Timestamp>,
}

/// What was decided about one offer, in a form that can be compared and printed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// The offer's id, unless this is about holdings.
    pub offer_id: String,
    /// Its agent's.
    pub hostname: String,
    /// Each task's job, and what it takes.
    pub tasks: Vec<(String, String)>,
    /// What is reserved, released, or shown to a framework, and that word.
    pub changes: Vec<(String, String)>,
    /// If nothing is: the [code](Cause::code) of the cause.
    pub cause: Option<String>,
    /// The words of the policy that is the cause.
    pub policy_says: Option<String>,
    /// The cause in words. They are haggle's and may be reworded, so they are not compared.
    pub message: Option<String>,
    /// For how long it, or what is left of it, is refused.
    pub refuse_ms: Option<u64>,
}

impl RoundInput {
    /// `jobs`, with every instance waiting, and nothing running or reserved.
    pub fn of_jobs(time: Timestamp, offers: Vec<Offer>, jobs: &[Arc<JobSpec>]) -> Self {
        let pending = |(number, job): (u64, &Arc<JobSpec>)| PendingJob {
            id: JobId(number),
            waiting: job.instances,
            untried: 0..job.instances,
            ..PendingJob::open(job.clone(), Usage::default(), Vec::new())
        };
        let holdings = HoldingsSnapshot { review_due: true, ..HoldingsSnapshot::default() };
        let pending_jobs = (0..).zip(jobs).map(pending).collect();
        let kind =
            RoundKind::Jobs { pending_jobs, holdings, ports: Some(PortHistories::default()) };
        Self { time, streaks: vec![0; offers.len()], offers, kind }
    }

    /// The framework that `job` stands for, with nothing running, is to be shown `offers`.
    pub fn of_framework(time: Timestamp, offers: Vec<Offer>, job: Arc<JobSpec>) -> Self {
        let (used, filter_kind) = (
            Usage::default(),
            FilterKind::Show { outstanding: Usage::default(), overdue: Vec::new() },
        );
        let kind = RoundKind::Framework {
            job,
            on_fault: OnFault::Closed,
            used,
            placements: Vec::new(),
            filter_kind,
        };
        Self { time, streaks: vec![0; offers.len()], offers, kind }
    }

    /// Without what may be secret: commands and environments, which no round looks at, and the values
    /// of job keys with telling names.
    pub fn masked(mut self) -> Self {
        let mask = |job: &mut Arc<JobSpec>| {
            let job = Arc::make_mut(job);
            (job.template, job.placement.options) =
                (TaskTemplate::default(), masked(&job.placement.options));
        };
        match &mut self.kind {
            RoundKind::Jobs { pending_jobs, .. } => {
                pending_jobs.iter_mut().for_each(|it| mask(&mut it.job))
            }
            RoundKind::Framework { job, .. } => mask(job),
        }
        self
    }

    /// How many jobs, placed tasks and holdings it lists. With its offers, they decide its size.
    pub fn entry_count(&self) -> usize {
        match &self.kind {
            RoundKind::Jobs { pending_jobs, holdings, .. } => {
                let tasks = |job: &PendingJob| {
                    job.placements.len() + job.retries.len() + job.reserved_instances.len()
                };
                pending_jobs.len()
                    + pending_jobs.iter().map(tasks).sum::<usize>()
                    + holdings.held.len()
            }
            RoundKind::Framework { placements, .. } => 1 + placements.len(),
        }
    }

    /// Has the reservation policies say what they want, as they would after a swap.
    pub fn call_for_review(&mut self) {
        if let RoundKind::Jobs { holdings, .. } = &mut self.kind {
            holdings.review_due = true;
        }
    }
}

impl Snapshot {
    /// A copy of it, and its policies.
    pub fn to_input(&self) -> (RoundInput, Arc<Policies>) {
        let Self { now, policies, offers, streaks, pending_jobs, holdings, ports } = self.clone();
        let kind = RoundKind::Jobs { pending_jobs, holdings, ports };
        (RoundInput { time: now, offers, streaks, kind }, policies)
    }
}

impl FilterRequest {
    /// A copy of it, and its policies.
    pub fn to_input(&self) -> (RoundInput, Arc<Policies>) {
        let Self { now, effective_rule, used, placements, offers, streaks, filter_kind } =
            self.clone();
        let kind = RoundKind::Framework {
            job: effective_rule.job.clone(),
            on_fault: effective_rule.on_fault,
            used,
            placements,
            filter_kind,
        };
        (RoundInput { time: now, offers, streaks, kind }, effective_rule.policies.clone())
    }
}

impl Planner {
    /// Decides `input` as the daemon would under `policies`.
    pub fn evaluate(&mut self, input: RoundInput, policies: Arc<Policies>) -> RoundResult {
        let RoundInput { time: now, offers, mut streaks, kind } = input;
        streaks.resize(offers.len(), 0);
        match kind {
            RoundKind::Jobs { pending_jobs, holdings, ports } => {
                let snapshot =
                    Snapshot { now, policies, offers, streaks, pending_jobs, holdings, ports };
                let plan = self.plan(snapshot);
                let valid_until = plan
                    .valid_until
                    .into_iter()
                    .chain(plan.review.iter().flat_map(|it| it.valid_until))
                    .min();
                RoundResult {
                    outcomes: plan.outcomes(),
                    valid_until,
                    policy_usage: plan.policy_usage,
                }
            }
            RoundKind::Framework { job, on_fault, used, placements, filter_kind } => {
                let effective_rule =
                    Arc::new(EffectiveRule { number: 0, job, policies, max_hold: None, on_fault });
                let filter_result = self.filter(FilterRequest {
                    now,
                    effective_rule,
                    used,
                    placements,
                    offers,
                    streaks,
                    filter_kind,
                });
                RoundResult {
                    outcomes: filter_result.outcomes(),
                    valid_until: filter_result.valid_until,
                    policy_usage: filter_result.policy_usage,
                }
            }
        }
    }
}

impl Plan {
    /// What it decides, offer by offer.
    pub fn outcomes(&self) -> Vec<Outcome> {
        let mut outcomes = Vec::from_iter(self.offers.iter().map(Outcome::of));
        for launch in &self.launches {
            let Some((offer, outcome)) =
                self.offers.get(launch.offer).zip(outcomes.get_mut(launch.offer))
            else {
                continue;
            };
            let slices = launch.executor.iter().chain([&launch.task]);
            outcome
                .tasks
                .push((launch.name.to_string(), spell(slices.flat_map(|it| it.resources(offer)))));
        }
        for proposal in &self.proposals {
            let Some((offer, outcome)) =
                self.offers.get(proposal.offer).zip(outcomes.get_mut(proposal.offer))
            else {
                continue;
            };
            outcome.changes.push(("reserve".to_owned(), spell(proposal.slices.resources(offer))));
        }
        for (outcome, answer) in outcomes.iter_mut().zip(&self.answers) {
            outcome.refuse_ms = answer.refusal.map(|refusal| refusal.as_millis() as u64);
            if outcome.tasks.is_empty() && outcome.changes.is_empty() {
                outcome.set_cause(&answer.reason.cause, answer.reason.to_string());
            }
        }
        let trims = self.review.iter().flat_map(|review| &review.trims).map(|(holding, keep)| {
            let keep = keep.iter().map(|(name, amount)| format!(" {name}:{amount}"));
            ("trim".to_owned(), format!("holding {} to{}", holding.0, String::from_iter(keep)))
        });
        let trims = Outcome { changes: trims.collect(), ..Outcome::default() };
        outcomes.extend((!trims.changes.is_empty()).then_some(trims));
        outcomes
    }
}

impl FilterResult {
    /// What it decides, offer by offer.
    pub fn outcomes(&self) -> Vec<Outcome> {
        let outcome = |(offer, action): &(Offer, OfferAction)| {
            let mut outcome = Outcome::of(offer);
            match action {
                OfferAction::Show(visible) => {
                    outcome.changes.push(("show".to_owned(), spell(visible.resources(offer))))
                }
                OfferAction::Wait => {
                    outcome.changes.push(("hold back".to_owned(), "for its caps".to_owned()))
                }
                OfferAction::Hide(cause, refusal) => {
                    outcome.refuse_ms = refusal.map(|refusal| refusal.as_millis() as u64);
                    if let Some(cause) =
                        self.violation.as_ref().or(Some(cause).filter(|it| **it != Cause::NoWork))
                    {
                        outcome
                            .set_cause(cause, format!("{}: {cause}", self.effective_rule.job.name));
                    }
                }
            }
            outcome
        };
        self.actions.iter().map(outcome).collect()
    }
}

impl Outcome {
    /// The outcomes of one round that differ between `before` and `after`, in pairs.
    pub fn differences(before: &[Self], after: &[Self]) -> Vec<(Self, Self)> {
        let mut pairs = indexmap::IndexMap::<&str, (Option<&Self>, Option<&Self>)>::new();
        before.iter().for_each(|it| pairs.entry(&it.offer_id).or_default().0 = Some(it));
        after.iter().for_each(|it| pairs.entry(&it.offer_id).or_default().1 = Some(it));
        let agree =
            |(a, b): (&Self, &Self)| a.agrees_but_for_refusal(b) && a.refuse_ms == b.refuse_ms;
        let differing = pairs.into_values().filter(|(a, b)| !a.zip(*b).is_some_and(agree));
        differing
            .map(|(a, b)| (a.cloned().unwrap_or_default(), b.cloned().unwrap_or_default()))
            .collect()
    }

    /// Whether `other` differs at most in how long it refuses.
    pub fn agrees_but_for_refusal(&self, other: &Self) -> bool {
        (&self.tasks, &self.changes, &self.cause, &self.policy_says)
            == (&other.tasks, &other.changes, &other.cause, &other.policy_says)
    }

    /// Whether it is a policy's fault.
    pub fn is_fault(&self) -> bool {
        self.cause.as_deref() == Some("fault")
    }

    fn of(offer: &Offer) -> Self {
        Self {
            offer_id: offer.id().to_string(),
            hostname: offer.agent().hostname.to_string(),
            ..Self::default()
        }
    }

    fn set_cause(&mut self, cause: &Cause, message: String) {
        self.policy_says = cause.policy_message().map(|message| message.text.to_string());
        (self.cause, self.message) = (Some(cause.code().to_owned()), Some(message));
    }
}

/// `launch web (cpus:1 mem:128)`, or `refuse for 120s: no work is waiting`.
impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let tasks = self.tasks.iter().map(|(job, takes)| format!("launch {job} ({takes})"));
        let mut parts = Vec::from_iter(
            self.changes.iter().map(|(verb, what)| format!("{verb} {what}")).chain(tasks),
        );
        let seconds =
            self.refuse_ms.map(|refusal| format!("refuse for {}s", refusal as f64 / 1000.0));
        parts.extend(seconds.or(parts.is_empty().then(|| "decline".to_owned())));
        f.write_str(&parts.join(", "))?;
        self.message.iter().try_for_each(|message| write!(f, ": {message}"))
    }
}

fn spell(resources: impl IntoIterator<Item = Resource>) -> String {
    Vec::from_iter(resources.into_iter().map(|resource| resource.to_string())).join(" ")
}
