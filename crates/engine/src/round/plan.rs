//! What goes into one of the scheduler's rounds, and what comes out.

use std::sync::Arc;
use std::time::Duration;

use haggle_mesos::Offer;
use haggle_model::policy::{Appetite, Policies, Volume};
use haggle_model::{ClusterState, HoldingId, JobId, JobName, Quantities, Timestamp};

use super::{
    Cutoff, HoldingsSnapshot, PendingJob, PortHistories, PreemptionInput, PreemptionReview,
    QueueSnapshot, QueueTurns,
};
use crate::cluster::ClusterInputs;
use crate::pending_reasons::PendingReasons;
use crate::reason::Reason;
use crate::runner::PolicyUsage;
use crate::verify::Verified;

/// Everything that a round depends on.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub(crate) now: Timestamp,
    pub(crate) policies: Arc<Policies>,
    pub(crate) offers: Vec<Offer>,
    /// For each offer, how many of its agent's offers in a row have gone unused.
    pub(crate) streaks: Vec<u32>,
    /// False if each offer is known to be from another agent, which saves looking.
    pub(crate) may_repeat_agents: bool,
    pub(crate) cluster: ClusterState,
    /// The jobs to place, in the order of their turns.
    pub(crate) pending_jobs: Vec<PendingJob>,
    pub(crate) queues: QueueSnapshot,
    /// Set if the round is a review of preemption. It then has no offers.
    pub(crate) preemption: Option<Box<PreemptionInput>>,
    pub(crate) holdings: HoldingsSnapshot,
    /// The ports that tasks have had lately. With `None`, policies choose among all offered ports.
    pub(crate) ports: Option<PortHistories>,
    /// Whether the round stops at its [bounds](super::budget), and leaves the rest to the next.
    pub(crate) is_bounded: bool,
}

/// What a round decided. Every slice in a plan has been verified.
#[derive(Debug)]
pub struct Plan {
    pub(crate) policies: Arc<Policies>,
    pub(crate) offers: Vec<Offer>,
    /// One answer for each offer.
    pub(crate) declines: Vec<Decline>,
    /// The tasks to launch, in the order in which they were placed.
    pub(crate) launches: Vec<Launch>,
    /// The holdings to reserve.
    pub(crate) proposals: Vec<Proposal>,
    /// The review of the holdings, if one was due.
    pub(crate) review: Option<Review>,
    /// What the round decided, if it was a review of preemption.
    pub(crate) preemption: Option<PreemptionReview>,
    pub(crate) queue_turns: QueueTurns,
    /// Why each job that still waits does so.
    pub(crate) reasons_by_job: Vec<(JobId, Arc<PendingReasons>)>,
    /// The jobs that the round has not finished with.
    pub(crate) cutoffs: Vec<(JobId, Cutoff)>,
    /// Whether some job had no turn because the round's fuel was spent.
    pub(crate) has_skipped_for_fuel: bool,
    /// The earliest time at which the same offers may be decided differently.
    pub(crate) valid_until: Option<Timestamp>,
    pub(crate) cluster_inputs: ClusterInputs,
    pub(super) policy_usage: Vec<PolicyUsage>,
}

/// What becomes of an offer, or of the part of it that no task or holding takes.
#[derive(Debug)]
pub(crate) struct Decline {
    /// Why the offer takes no more tasks.
    pub(crate) reason: Arc<Reason>,
    /// For how long the offer is refused. `None` is the master's default.
    pub(crate) refusal: Option<Duration>,
}

/// A task to launch.
#[derive(Debug)]
pub(crate) struct Launch {
    pub(crate) job: JobId,
    pub(crate) name: JobName,
    /// The number of the job's version that the task was placed for.
    pub(crate) version: u32,
    /// The instance whose holding the task runs on. With `None`, any waiting instance will do.
    pub(crate) instance: Option<u32>,
    /// The offer's position.
    pub(crate) offer: usize,
    /// What the task takes.
    pub(crate) task: Verified,
    /// What the task's executor takes, if this task starts it.
    pub(crate) executor: Option<Verified>,
}

/// A holding to reserve.
#[derive(Debug)]
pub(crate) struct Proposal {
    /// The offer's position.
    pub(crate) offer: usize,
    /// The name of the policy that proposes the holding.
    pub(crate) policy: Arc<str>,
    /// The instance that the holding is for, unless it is part of a pool.
    pub(crate) tenant: Option<ProposedTenant>,
    pub(crate) slices: Verified,
    /// The holding's volume, after the position of the slice that it is made of.
    pub(crate) volume: Option<(usize, Volume)>,
}

/// The instance that a holding is proposed for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ProposedTenant {
    pub(crate) job: JobId,
    /// The number of the job's version that the holding is sized for.
    pub(crate) version: u32,
    pub(crate) instance: u32,
}

/// The reservation policies' review of their holdings.
#[derive(Debug, Default)]
pub(crate) struct Review {
    /// The holdings to shrink, and the most to keep of each.
    pub(crate) trims: Vec<(HoldingId, Quantities)>,
    /// What each policy, by name, wants more of.
    pub(crate) appetites: Vec<(Arc<str>, Appetite)>,
    /// When to review again.
    pub(crate) valid_until: Option<Timestamp>,
}

impl Snapshot {
    /// A round that has nothing to decide, and no bounds.
    pub(crate) fn empty(now: Timestamp, policies: Arc<Policies>, cluster: ClusterState) -> Self {
        Self {
            now,
            policies,
            offers: Vec::new(),
            streaks: Vec::new(),
            may_repeat_agents: true,
            cluster,
            pending_jobs: Vec::new(),
            queues: QueueSnapshot::default(),
            preemption: None,
            holdings: HoldingsSnapshot::default(),
            ports: None,
            is_bounded: false,
        }
    }
}

impl Plan {
    /// A plan that decides nothing.
    pub(super) fn empty(policies: Arc<Policies>) -> Self {
        Self {
            policies,
            offers: Vec::new(),
            declines: Vec::new(),
            launches: Vec::new(),
            proposals: Vec::new(),
            review: None,
            preemption: None,
            queue_turns: QueueTurns::default(),
            reasons_by_job: Vec::new(),
            cutoffs: Vec::new(),
            has_skipped_for_fuel: false,
            valid_until: None,
            cluster_inputs: ClusterInputs::default(),
            policy_usage: Vec::new(),
        }
    }

    /// Whether the plan would have any task preempted.
    pub fn has_victims(&self) -> bool {
        let mut remedies = self.preemption.iter().flat_map(|review| &review.remedies);
        remedies.any(|remedy| !remedy.claim.victims().is_empty())
    }

    /// The cost of each policy that ran or faulted in the round.
    pub fn policy_usage(&self) -> &[PolicyUsage] {
        &self.policy_usage
    }

    /// What the policies were shown of the cluster.
    pub fn cluster_inputs(&self) -> ClusterInputs {
        self.cluster_inputs
    }

    /// The earliest time at which the same offers may be decided differently.
    pub fn valid_until(&self) -> Option<Timestamp> {
        self.valid_until
    }

    /// The policies that made the plan.
    pub fn policies(&self) -> &Arc<Policies> {
        &self.policies
    }

    /// The offers that the plan decides.
    pub fn offers(&self) -> &[Offer] {
        &self.offers
    }
}
