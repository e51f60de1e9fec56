//! A round apart from its policies, so that it can be heard again under others: by a replay, by a
//! shadow, or by a policy's tests.

use std::sync::Arc;

use haggle_mesos::proto::Resource;
use haggle_mesos::{Agent, Offer};

use super::{
    Bill, Demand, Errand, Estate, Judge, Plan, PortHistories, Ruling, Screened, Screening, Snapshot,
};
use crate::gateway::{OnFault, Terms};
use crate::policy::{Policies, masked};
use crate::{Cause, Job, JobId, Template, Timestamp, Usage};

/// All that a round depends on but its policies.
#[derive(Clone, Debug)]
pub struct Docket {
    /// When.
    pub time: Timestamp,
    /// The offers.
    pub offers: Vec<Offer>,
    /// For each offer, how many of its agent's offers in a row have gone unused.
    pub streaks: Vec<u32>,
    /// Whose round it is.
    pub business: Business,
}

/// Whose round it is, with what only that kind of round is given.
#[derive(Clone, Debug)]
pub enum Business {
    /// A round of haggle's own scheduler.
    Jobs {
        /// The jobs that wait, in the order of the queue.
        demands: Vec<Demand>,
        /// The reservations.
        estate: Estate,
        /// The ports that tasks have had lately. `None` in the first release's recordings.
        ports: Option<PortHistories>,
    },
    /// A round for a framework behind the gateway.
    Framework {
        /// The framework, as the policies see it.
        job: Arc<Job>,
        /// What a policy's fault does to an offer.
        on_fault: OnFault,
        /// What its tasks and executors use.
        used: Usage,
        /// The agent of each of its tasks, the oldest first.
        placements: Vec<Arc<Agent>>,
        /// What is to be decided.
        errand: Errand,
    },
}

/// What some policies made of a [`Docket`].
#[derive(Debug)]
pub struct Hearing {
    /// One for each offer, and one more if holdings were trimmed.
    pub outcomes: Vec<Outcome>,
    /// What each policy cost.
    pub bills: Vec<Bill>,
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

impl Docket {
    /// `jobs`, with every instance waiting, and nothing running or reserved.
    pub fn of_jobs(time: Timestamp, offers: Vec<Offer>, jobs: &[Arc<Job>]) -> Self {
        let demand = |(number, job): (u64, &Arc<Job>)| Demand {
            id: JobId(number),
            waiting: job.instances,
            untried: 0..job.instances,
            ..Demand::open(job.clone(), Usage::default(), Vec::new())
        };
        let estate = Estate { review_due: true, ..Estate::default() };
        let demands = (0..).zip(jobs).map(demand).collect();
        let business = Business::Jobs { demands, estate, ports: Some(PortHistories::default()) };
        Self { time, streaks: vec![0; offers.len()], offers, business }
    }

    /// The framework that `job` stands for, with nothing running, is to be shown `offers`.
    pub fn of_framework(time: Timestamp, offers: Vec<Offer>, job: Arc<Job>) -> Self {
        let (used, errand) =
            (Usage::default(), Errand::Show { outstanding: Usage::default(), overdue: Vec::new() });
        let business = Business::Framework {
            job,
            on_fault: OnFault::Closed,
            used,
            placements: Vec::new(),
            errand,
        };
        Self { time, streaks: vec![0; offers.len()], offers, business }
    }

    /// Without what may be secret: commands and environments, which no round looks at, and the values
    /// of job keys with telling names.
    pub fn masked(mut self) -> Self {
        let mask = |job: &mut Arc<Job>| {
            let job = Arc::make_mut(job);
            (job.template, job.shape.options) = (Template::default(), masked(&job.shape.options));
        };
        match &mut self.business {
            Business::Jobs { demands, .. } => demands.iter_mut().for_each(|it| mask(&mut it.job)),
            Business::Framework { job, .. } => mask(job),
        }
        self
    }

    /// How many jobs, placed tasks and holdings it lists. With its offers, they decide its size.
    pub fn entry_count(&self) -> usize {
        match &self.business {
            Business::Jobs { demands, estate, .. } => {
                let tasks =
                    |job: &Demand| job.placements.len() + job.retries.len() + job.seats.len();
                demands.len() + demands.iter().map(tasks).sum::<usize>() + estate.held.len()
            }
            Business::Framework { placements, .. } => 1 + placements.len(),
        }
    }

    /// Has the reservation policies say what they want, as they would after a swap.
    pub fn call_for_review(&mut self) {
        if let Business::Jobs { estate, .. } = &mut self.business {
            estate.review_due = true;
        }
    }
}

impl Snapshot {
    /// A copy of it, and its policies.
    pub fn docket(&self) -> (Docket, Arc<Policies>) {
        let Self { now, policies, offers, streaks, demands, estate, ports } = self.clone();
        let business = Business::Jobs { demands, estate, ports };
        (Docket { time: now, offers, streaks, business }, policies)
    }
}

impl Screening {
    /// A copy of it, and its policies.
    pub fn docket(&self) -> (Docket, Arc<Policies>) {
        let Self { now, terms, used, placements, offers, streaks, errand } = self.clone();
        let business = Business::Framework {
            job: terms.job.clone(),
            on_fault: terms.on_fault,
            used,
            placements,
            errand,
        };
        (Docket { time: now, offers, streaks, business }, terms.policies.clone())
    }
}

impl Judge {
    /// Decides `docket` as the daemon would under `policies`.
    pub fn hear(&mut self, docket: Docket, policies: Arc<Policies>) -> Hearing {
        let Docket { time: now, offers, mut streaks, business } = docket;
        streaks.resize(offers.len(), 0);
        match business {
            Business::Jobs { demands, estate, ports } => {
                let snapshot = Snapshot { now, policies, offers, streaks, demands, estate, ports };
                let plan = self.judge(snapshot);
                let valid_until = plan
                    .valid_until
                    .into_iter()
                    .chain(plan.review.iter().flat_map(|it| it.valid_until))
                    .min();
                Hearing { outcomes: plan.outcomes(), valid_until, bills: plan.bills }
            }
            Business::Framework { job, on_fault, used, placements, errand } => {
                let terms = Arc::new(Terms { rule: 0, job, policies, max_hold: None, on_fault });
                let screened = self.screen(Screening {
                    now,
                    terms,
                    used,
                    placements,
                    offers,
                    streaks,
                    errand,
                });
                Hearing {
                    outcomes: screened.outcomes(),
                    valid_until: screened.valid_until,
                    bills: screened.bills,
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
                outcome.blame(&answer.reason.cause, answer.reason.to_string());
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

impl Screened {
    /// What it decides, offer by offer.
    pub fn outcomes(&self) -> Vec<Outcome> {
        let outcome = |(offer, ruling): &(Offer, Ruling)| {
            let mut outcome = Outcome::of(offer);
            match ruling {
                Ruling::Show(view) => {
                    outcome.changes.push(("show".to_owned(), spell(view.resources(offer))))
                }
                Ruling::Wait => {
                    outcome.changes.push(("hold back".to_owned(), "for its caps".to_owned()))
                }
                Ruling::Hide(cause, refusal) => {
                    outcome.refuse_ms = refusal.map(|refusal| refusal.as_millis() as u64);
                    if let Some(cause) =
                        self.breach.as_ref().or(Some(cause).filter(|it| **it != Cause::NoWork))
                    {
                        outcome.blame(cause, format!("{}: {cause}", self.terms.job.name));
                    }
                }
            }
            outcome
        };
        self.rulings.iter().map(outcome).collect()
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

    fn blame(&mut self, cause: &Cause, message: String) {
        self.policy_says = cause.blame().map(|blame| blame.text.to_string());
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
