//! A round's input apart from its policies, so that the round can be run again under others: by a
//! replay, by a shadow policy, or by a policy's tests.

use std::sync::Arc;

use foldhash::HashMap;
use haggle_mesos::{Agent, Offer};
use haggle_model::policy::{Policies, Stage};
use haggle_model::{
    ClusterState, EffectiveRule, HoldingId, JobId, JobSpec, OnFault, Quantities, Timestamp, Usage,
    earliest,
};

use super::{
    AdmissionResult, Cutoff, FilterKind, FilterRequest, FilterResult, HoldingsSnapshot, Outcome,
    PendingJob, Plan, Planner, PortHistories, PreemptionInput, QueueSnapshot, Snapshot, Submission,
};
use crate::claim::Claim;
use crate::runner::PolicyUsage;

/// Everything that a round depends on, except its policies.
#[derive(Clone, Debug)]
pub struct RoundInput {
    /// The time of the round.
    pub time: Timestamp,
    /// The offers to decide.
    pub offers: Vec<Offer>,
    /// For each offer, how many of its agent's offers in a row have gone unused.
    pub streaks: Vec<u32>,
    /// The agents' totals, and the jobs that run on them.
    pub cluster: ClusterState,
    /// Whose round it is.
    pub kind: RoundKind,
}

/// Whose round it is, with the input that only that kind of round has.
#[derive(Clone, Debug)]
pub enum RoundKind {
    /// A round of haggle's own scheduler.
    Jobs {
        /// The jobs that wait, in the order of their turns.
        pending_jobs: Vec<PendingJob>,
        /// The state of the queues.
        queues: QueueSnapshot,
        /// The state of the reservations.
        holdings: HoldingsSnapshot,
        /// The ports that tasks have had lately. `None` in the first release's recordings.
        ports: Option<PortHistories>,
    },
    /// A review of preemption. It has no offers.
    Preemption {
        /// The jobs that wait, by priority and arrival.
        pending_jobs: Vec<PendingJob>,
        /// The state of the queues.
        queues: QueueSnapshot,
        /// The agents and their tasks.
        input: PreemptionInput,
    },
    /// A round for a framework behind the gateway.
    Framework {
        /// The framework, as the policies see it.
        job: Arc<JobSpec>,
        /// What a policy's fault does to an offer.
        on_fault: OnFault,
        /// What the framework's tasks and executors use.
        used: Usage,
        /// The agent of each of the framework's tasks, the oldest first.
        placements: Vec<Arc<Agent>>,
        /// What is to be decided.
        filter_kind: FilterKind,
    },
    /// The admission of one submission. It has no offers.
    Admission(Submission),
}

/// What some policies decided about a [`RoundInput`].
#[derive(Debug)]
pub struct RoundResult {
    /// One outcome for each offer, and one more if holdings were trimmed.
    pub outcomes: Vec<Outcome>,
    /// The holdings to shrink, and the most to keep of each.
    pub trims: Vec<(HoldingId, Quantities)>,
    /// The room that a review of preemption has decided to make.
    pub claims: Vec<Claim>,
    /// What each policy cost.
    pub policy_usage: Vec<PolicyUsage>,
    /// The earliest time at which the same input may be decided differently.
    pub valid_until: Option<Timestamp>,
}

impl Planner {
    /// Decides `input` as the daemon would under `policies`. The round has no bounds of its own, since how
    /// far its fuel goes depends on what is cached. It defers the jobs that `input` says to.
    pub fn evaluate(&mut self, input: RoundInput, policies: Arc<Policies>) -> RoundResult {
        let RoundInput { time: now, offers, mut streaks, cluster, kind } = input;
        streaks.resize(offers.len(), 0);
        match kind {
            RoundKind::Preemption { pending_jobs, queues, input } => {
                let snapshot = Snapshot {
                    pending_jobs,
                    queues,
                    preemption: Some(Box::new(input)),
                    ..Snapshot::empty(now, policies, cluster)
                };
                RoundResult::of_plan(self.plan(snapshot))
            }
            RoundKind::Jobs { pending_jobs, queues, holdings, ports } => {
                let snapshot = Snapshot {
                    offers,
                    streaks,
                    pending_jobs,
                    queues,
                    holdings,
                    ports,
                    ..Snapshot::empty(now, policies, cluster)
                };
                RoundResult::of_plan(self.plan(snapshot))
            }
            RoundKind::Framework { job, on_fault, used, placements, filter_kind } => {
                // A round looks at neither the rule's number nor its `max_hold`.
                let effective_rule =
                    Arc::new(EffectiveRule { number: 0, job, policies, max_hold: None, on_fault });
                let request = FilterRequest {
                    now,
                    effective_rule,
                    used,
                    placements,
                    offers,
                    streaks,
                    cluster,
                    filter_kind,
                };
                RoundResult::of_filter(self.filter(request))
            }
            RoundKind::Admission(submission) => {
                RoundResult::of_admission(self.review_submission(&policies, now, &submission))
            }
        }
    }
}

impl RoundInput {
    /// A round of `offers` that are all their agents' first, in a cluster of which nothing else is known.
    pub fn new(time: Timestamp, offers: Vec<Offer>, kind: RoundKind) -> Self {
        Self {
            time,
            streaks: vec![0; offers.len()],
            offers,
            cluster: ClusterState::default(),
            kind,
        }
    }

    /// A round in which every instance of `jobs` waits, and nothing is running or reserved.
    pub fn of_jobs(time: Timestamp, offers: Vec<Offer>, jobs: &[Arc<JobSpec>]) -> Self {
        let pending_jobs =
            (0..).zip(jobs).map(|(id, job)| PendingJob::untried(JobId(id), job.clone(), time));
        let kind = RoundKind::Jobs {
            pending_jobs: pending_jobs.collect(),
            queues: QueueSnapshot::default(),
            holdings: HoldingsSnapshot { review_due: true, ..HoldingsSnapshot::default() },
            ports: Some(PortHistories::default()),
        };
        Self::new(time, offers, kind)
    }

    /// A round that decides what to show of `offers` to the framework that `job` stands for, which has
    /// nothing running.
    pub fn of_framework(time: Timestamp, offers: Vec<Offer>, job: Arc<JobSpec>) -> Self {
        let kind = RoundKind::Framework {
            job,
            on_fault: OnFault::Closed,
            used: Usage::default(),
            placements: Vec::new(),
            filter_kind: FilterKind::Show { outstanding: Usage::default(), overdue: Vec::new() },
        };
        Self::new(time, offers, kind)
    }

    /// Removes what may be secret: the jobs' commands and environments, which no round looks at, and
    /// the values of job keys and labels whose names suggest a secret.
    pub fn masked(mut self) -> Self {
        match &mut self.kind {
            RoundKind::Jobs { pending_jobs, .. } => {
                for pending in pending_jobs {
                    mask(&mut pending.job);
                }
            }
            RoundKind::Preemption { pending_jobs, input, .. } => {
                let tasks = input.agents.iter_mut().flat_map(|load| &mut load.tasks);
                let jobs = pending_jobs.iter_mut().map(|pending| &mut pending.job);
                // The tasks of one job go on sharing it.
                let mut masked = HashMap::default();
                for job in jobs.chain(tasks.map(|task| &mut task.job)) {
                    let (_original, copy) = masked
                        .entry(Arc::as_ptr(job))
                        .or_insert_with(|| (job.clone(), Arc::new(job.masked())));
                    *job = copy.clone();
                }
            }
            RoundKind::Framework { job, filter_kind, .. } => {
                mask(job);
                if let FilterKind::Response { launches, .. } = filter_kind {
                    launches.iter_mut().flatten().for_each(mask);
                }
            }
            RoundKind::Admission(Submission::New(draft)) => *draft = draft.masked(),
            RoundKind::Admission(Submission::Update { draft, previous }) => {
                *draft = draft.masked();
                mask(previous);
            }
            RoundKind::Admission(Submission::Change { job, previous }) => {
                mask(job);
                mask(previous);
            }
        }
        self
    }

    /// How many jobs, tasks, instances and holdings the input lists. This and the number of offers
    /// determine its size.
    pub fn entry_count(&self) -> usize {
        let job_entries = |job: &PendingJob| {
            1 + job.placements.len() + job.retries.len() + job.reserved_instances.len()
        };
        match &self.kind {
            RoundKind::Jobs { pending_jobs, holdings, .. } => {
                pending_jobs.iter().map(job_entries).sum::<usize>() + holdings.held.len()
            }
            RoundKind::Preemption { pending_jobs, input, .. } => {
                let of_agents: usize =
                    input.agents.iter().map(|load| load.free.len() + load.tasks.len()).sum();
                pending_jobs.iter().map(job_entries).sum::<usize>() + of_agents
            }
            RoundKind::Framework {
                placements,
                filter_kind: FilterKind::Response { tasks, .. },
                ..
            } => 1 + placements.len() + tasks,
            RoundKind::Framework { placements, .. } => 1 + placements.len(),
            RoundKind::Admission(_) => 1,
        }
    }

    /// Whether the policies of `stage` can have a part in the round.
    pub fn involves(&self, stage: Stage) -> bool {
        match &self.kind {
            RoundKind::Admission(_) => stage == Stage::Admission,
            RoundKind::Preemption { .. } => stage == Stage::Preemption,
            RoundKind::Framework { .. } if stage.is_about_queues() => false,
            RoundKind::Framework {
                filter_kind: FilterKind::Response { tasks: 1.., .. }, ..
            } => true,
            RoundKind::Jobs { .. } | RoundKind::Framework { .. } => {
                !matches!(stage, Stage::Admission | Stage::Preemption)
            }
        }
    }

    /// Notes which jobs the live round of this input has deferred, and where, so that the round defers
    /// them again when it is replayed.
    pub fn defer_like(&mut self, plan: &Plan) {
        if let (RoundKind::Preemption { input, .. }, Some(review)) =
            (&mut self.kind, &plan.preemption)
        {
            input.max_searches = review.out_of_fuel_after;
        }
        let RoundKind::Jobs { pending_jobs, .. } = &mut self.kind else { return };
        let cutoffs: HashMap<JobId, &Cutoff> =
            plan.cutoffs.iter().map(|(job, cutoff)| (*job, cutoff)).collect();
        for pending in pending_jobs {
            if let Some(Cutoff::Deferred(deferral)) = cutoffs.get(&pending.id) {
                pending.deferral = Some(*deferral);
            }
        }
    }

    /// Makes the reservation policies review their holdings in this round, as they would after a swap.
    pub fn call_for_review(&mut self) {
        if let RoundKind::Jobs { holdings, .. } = &mut self.kind {
            holdings.review_due = true;
        }
    }
}

impl Snapshot {
    /// A copy of the snapshot, split into its input and its policies.
    pub fn to_input(&self) -> (RoundInput, Arc<Policies>) {
        let Self {
            now,
            policies,
            offers,
            streaks,
            cluster,
            pending_jobs,
            queues,
            preemption,
            holdings,
            ports,
            ..
        } = self.clone();
        let kind = match preemption {
            Some(input) => RoundKind::Preemption { pending_jobs, queues, input: *input },
            None => RoundKind::Jobs { pending_jobs, queues, holdings, ports },
        };
        (RoundInput { time: now, offers, streaks, cluster, kind }, policies)
    }
}

impl FilterRequest {
    /// A copy of the request, split into its input and its policies.
    pub fn to_input(&self) -> (RoundInput, Arc<Policies>) {
        let Self { now, effective_rule, used, placements, offers, streaks, cluster, filter_kind } =
            self.clone();
        let kind = RoundKind::Framework {
            job: effective_rule.job.clone(),
            on_fault: effective_rule.on_fault,
            used,
            placements,
            filter_kind,
        };
        (RoundInput { time: now, offers, streaks, cluster, kind }, effective_rule.policies.clone())
    }
}

impl RoundResult {
    fn of_plan(plan: Plan) -> Self {
        let next_review = plan.review.as_ref().and_then(|review| review.valid_until);
        let next_review =
            next_review.or(plan.preemption.as_ref().and_then(|review| review.valid_until));
        Self {
            outcomes: plan.outcomes(),
            valid_until: earliest(plan.valid_until, next_review),
            claims: plan
                .preemption
                .into_iter()
                .flat_map(|review| review.remedies)
                .map(|remedy| remedy.claim)
                .collect(),
            trims: plan.review.map(|review| review.trims).unwrap_or_default(),
            policy_usage: plan.policy_usage,
        }
    }

    fn of_filter(result: FilterResult) -> Self {
        Self {
            outcomes: result.outcomes(),
            valid_until: result.valid_until,
            trims: Vec::new(),
            claims: Vec::new(),
            policy_usage: result.policy_usage,
        }
    }

    fn of_admission(result: AdmissionResult) -> Self {
        Self {
            outcomes: vec![result.outcome()],
            valid_until: None,
            trims: Vec::new(),
            claims: Vec::new(),
            policy_usage: result.policy_usage,
        }
    }
}

fn mask(job: &mut Arc<JobSpec>) {
    *job = Arc::new(job.masked());
}
