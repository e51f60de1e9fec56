//! A round: some offers and the jobs that wait go in, and a plan comes out.
//!
//! The plan depends on nothing but the snapshot. What a [`Planner`] keeps between rounds is a cache.

mod dry_run;
mod equivalence_class;
mod explain;
mod filter;
mod input;
mod offer_state;
mod pending_job;
mod place;
mod pools;
mod ports;
mod ranking;
mod rejections;
mod tally;
mod tenants;

use std::cell::OnceCell;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use haggle_mesos::Offer;
use haggle_mesos::proto::AgentId;
use haggle_model::policy::{ConfiguredPolicy, Policies, PolicyError, Stage};
use haggle_model::{JobId, JobName, JobSpec, Timestamp};

pub use self::dry_run::{ClusterView, DryRun};
use self::equivalence_class::EquivalenceClass;
pub(crate) use self::filter::{BRIEF_REFUSAL, OfferAction, VisibleOffer};
pub use self::filter::{FilterKind, FilterRequest, FilterResult};
pub use self::input::{Outcome, RoundInput, RoundKind, RoundResult};
use self::offer_state::OfferState;
use self::pending_job::JobProgress;
pub use self::pending_job::{Executor, PendingJob};
pub use self::pools::HoldingsSnapshot;
pub(crate) use self::pools::{Proposal, Review};
pub use self::ports::{PortHistories, PortHistory};
use self::tally::Repeats;
pub use self::tenants::ReservedInstance;
use crate::pending_reasons::PendingReasons;
use crate::reason::Reason;
use crate::runner::{CheckMode, PolicyRunner, PolicyUsage, RoundContext};
use crate::verify::Verified;

/// Everything that a round depends on.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub(crate) now: Timestamp,
    pub(crate) policies: Arc<Policies>,
    pub(crate) offers: Vec<Offer>,
    /// For each offer, how many of its agent's in a row have gone unused.
    pub(crate) streaks: Vec<u32>,
    /// In the order of the queue.
    pub(crate) pending_jobs: Vec<PendingJob>,
    pub(crate) holdings: HoldingsSnapshot,
    /// The ports that tasks have had lately. With `None`, policies choose among all that are offered.
    pub(crate) ports: Option<PortHistories>,
}

/// What a round decided. Every slice in it is verified.
#[derive(Debug)]
pub struct Plan {
    pub(crate) policies: Arc<Policies>,
    pub(crate) offers: Vec<Offer>,
    /// One for each offer.
    pub(crate) answers: Vec<Answer>,
    /// In the order in which they were placed.
    pub(crate) launches: Vec<Launch>,
    pub(crate) proposals: Vec<Proposal>,
    /// If the reservation policies looked at their holdings.
    pub(crate) review: Option<Review>,
    /// Why jobs still wait.
    pub(crate) reasons_by_job: Vec<(JobId, Arc<PendingReasons>)>,
    /// When a verdict that it rests on may change.
    pub(crate) valid_until: Option<Timestamp>,
    policy_usage: Vec<PolicyUsage>,
}

#[derive(Debug)]
pub(crate) struct Answer {
    /// Why the offer takes no more tasks.
    pub(crate) reason: Reason,
    pub(crate) refusal: Option<Duration>,
}

#[derive(Debug)]
pub(crate) struct Launch {
    pub(crate) job: JobId,
    pub(crate) name: JobName,
    /// The instance, if it must be that one.
    pub(crate) instance: Option<u32>,
    /// The offer's position.
    pub(crate) offer: usize,
    pub(crate) task: Verified,
    /// The executor, if this task starts it.
    pub(crate) executor: Option<Verified>,
}

impl Plan {
    /// The policies that ran or faulted in the round.
    pub fn policy_usage(&self) -> &[PolicyUsage] {
        &self.policy_usage
    }

    /// The policies that made it.
    pub fn policies(&self) -> &Arc<Policies> {
        &self.policies
    }

    /// The offers that it is about.
    pub fn offers(&self) -> &[Offer] {
        &self.offers
    }
}

/// Runs rounds, and keeps the policies' instances between them. Guests recurse on the calling
/// thread's stack, which must have 2 MiB.
#[derive(Default)]
pub struct Planner {
    runners: Vec<(Stage, PolicyRunner)>,
    check_mode: CheckMode,
}

impl Planner {
    /// A judge for checking policies, or another judge.
    pub fn with(check_mode: CheckMode) -> Self {
        Self { runners: Vec::new(), check_mode }
    }

    /// Drops the cached answers and keeps the instances, which are then asked everything again.
    pub fn forget_answers(&mut self) {
        self.runners.iter_mut().for_each(|(_, runner)| runner.forget_answers());
    }

    /// Decides what happens to every offer of `snapshot`.
    pub fn plan(&mut self, snapshot: Snapshot) -> Plan {
        let Snapshot { now, policies, offers, streaks, pending_jobs, mut holdings, ports } =
            snapshot;
        self.begin(&policies, offers.len() + pending_jobs.len() + holdings.held.len());
        let (mut classes, mut all_progress) = EquivalenceClass::gather(&policies, pending_jobs);
        let mut round = Round::new(self, RoundContext { now, offers: &offers });
        round.ports = ports;
        let review = holdings.review_due.then(|| round.review(&mut holdings));
        round.fill_pools(&holdings);
        for progress in &mut all_progress {
            if let Some(class) = classes.get_mut(progress.class) {
                round.place(class, progress);
            }
        }
        let (answers, reasons_by_job) = round.explain(&mut classes, &all_progress, &streaks);
        let Round { launches, proposals, valid_until, .. } = round;
        let policy_usage = self.policy_usage();
        Plan {
            policies,
            offers,
            answers,
            launches,
            proposals,
            review,
            reasons_by_job,
            valid_until,
            policy_usage,
        }
    }

    /// Has every policy that will be asked about `job` check it.
    pub fn admit(&mut self, policies: &Policies, job: &JobSpec) -> Result<(), PolicyError> {
        policies.check_keys(&job.placement.options)?;
        self.begin(policies, 1);
        self.only(Stage::Decline).put_job(job).map_err(PolicyError::Refused)?;
        equivalence_class::JobBindings::new(self, job).map(drop).map_err(PolicyError::Refused)
    }

    /// Keeps the sessions of the policies that are still mounted, and opens the others.
    fn begin(&mut self, policies: &Policies, size: usize) {
        let mut old = std::mem::take(&mut self.runners);
        for stage in Stage::all() {
            for policy in policies.stage(stage) {
                let same = |(was, runner): &(Stage, PolicyRunner)| {
                    *was == stage && Arc::ptr_eq(&runner.policy, policy)
                };
                let kept = old.iter().position(same).map(|position| old.swap_remove(position).1);
                let mut runner = kept
                    .unwrap_or_else(|| PolicyRunner::new(Arc::<ConfiguredPolicy>::clone(policy)));
                runner.begin_round(size, self.check_mode);
                self.runners.push((stage, runner));
            }
        }
    }

    fn policy_usage(&self) -> Vec<PolicyUsage> {
        self.runners.iter().filter_map(|(stage, runner)| runner.usage(*stage)).collect()
    }

    /// The sessions of one stage, in the order of its chain.
    fn stage(&mut self, stage: Stage) -> impl Iterator<Item = &mut PolicyRunner> {
        self.runners.iter_mut().filter(move |entry| entry.0 == stage).map(|entry| &mut entry.1)
    }

    /// The session of a stage that is not a chain.
    #[expect(clippy::expect_used, reason = "`Policies` has exactly one for each such stage")]
    fn only(&mut self, stage: Stage) -> &mut PolicyRunner {
        self.stage(stage).next().expect("the stage has a policy")
    }
}

/// A round under way.
struct Round<'a> {
    context: RoundContext<'a>,
    planner: &'a mut Planner,
    /// One for each offer.
    offer_states: Vec<OfferState<'a>>,
    /// The positions of each agent's offers, once they are needed.
    by_agent: OnceCell<HashMap<&'a AgentId, Vec<usize>>>,
    /// Which offers share an agent, once that is needed.
    repeats: OnceCell<Repeats>,
    /// See [`Snapshot::ports`].
    ports: Option<PortHistories>,
    launches: Vec<Launch>,
    proposals: Vec<Proposal>,
    valid_until: Option<Timestamp>,
    /// Whether a constraint's fault counts as a pass.
    lenient: bool,
    /// Whether what is known of an offer is used again, and totals stand in for resources.
    shortcuts: bool,
}

impl<'a> Round<'a> {
    fn new(planner: &'a mut Planner, context: RoundContext<'a>) -> Self {
        let shortcuts = planner.check_mode != CheckMode::NoCache;
        Self {
            context,
            planner,
            offer_states: context.offers.iter().map(OfferState::new).collect(),
            shortcuts,
            by_agent: OnceCell::new(),
            repeats: OnceCell::new(),
            ports: None,
            launches: Vec::new(),
            proposals: Vec::new(),
            valid_until: None,
            lenient: false,
        }
    }
}
