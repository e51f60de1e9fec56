//! A round: some offers and the jobs that wait go in, and a plan comes out.
//!
//! [`Planner::plan`] is where an offer is decided. It turns a [`Snapshot`] into a [`Plan`] in four
//! steps, and each step sees only what the earlier ones have left of the offers.
//!
//! 1. **Review** (`pools`). If a review is due, each reservation policy says which of its holdings to
//!    trim, and what it wants more of.
//! 2. **Fill pools** (`pools`). Those policies reserve from the offers. Only a task for which preemption has
//!    made room goes before that (`claims`).
//! 3. **Place** (`place`). The `queue` policy says whose task is next (`order`). Without one, each job in turn
//!    places all of its tasks. For each task:
//!    - the host holds the job's queue to its limit (`queues`);
//!    - the host skips the offers that are too small or in the wrong role;
//!    - the constraint policies filter and score the rest (`constraints`);
//!    - the partition policy picks slices of the first or the best offer, and the
//!      [verifier](crate::verify) checks them (`partition`). That makes a [`Launch`].
//!
//!    A job's turn is bounded (`budget`), and room is kept for what it leaves unplaced (`kept_room`).
//!    A job whose instances need holdings of their own first reserves for each. It launches on those
//!    holdings in a later round (`tenants`).
//! 4. **Explain** (`explain`). The round works out why each offer takes no more tasks, and why each
//!    job still waits. The decline policy then says for how long each offer is refused (`refusals`).
//!
//! Before step 2, the tasks for which preemption has made room take it (`claims`). Preemption itself is decided in
//! rounds of its own, which have no offers (`preemption`).
//!
//! Throughout, an offer is known by its *position* in the snapshot's list. Policies are called through
//! a [`PolicyRunner`](crate::runner::PolicyRunner), which caches their answers. Jobs that look alike
//! share what is learnt about the offers (`equivalence_class`).
//!
//! What a [`Planner`] keeps between rounds is only a cache, so a plan depends on nothing but its snapshot.
//! The one exception is how far a bounded round gets before its fuel is spent (`budget`).
//!
//! Five other entry points use the same runners:
//!
//! - [`Planner::admit`] decides whether a job may be submitted (`admission`).
//! - [`Planner::check_holdings`] decides whether a job's holdings suit a change to it (`holding_check`).
//! - [`Planner::filter`] decides what a framework behind the gateway sees of its offers (`filter`).
//! - [`Planner::explain`] says why jobs wait, and places nothing (`dry_run`).
//! - [`Planner::evaluate`] runs a recorded round again, under any policies (`input`).

mod admission;
mod backlog;
mod bindings;
mod buckets;
mod budget;
mod claims;
mod constraints;
mod counted_search;
mod counts;
mod dry_run;
mod equivalence_class;
mod explain;
mod filter;
mod holding_check;
mod input;
mod kept_room;
mod offer_state;
mod order;
mod outcome;
mod partition;
mod pending_job;
mod place;
mod plan;
mod pools;
mod ports;
mod preemption;
mod queue_roles;
mod queues;
mod ranking;
mod refusals;
mod rejections;
mod runners;
mod tally;
mod tenants;
mod trace;
mod visible_offer;

use std::cell::OnceCell;

use foldhash::HashMap;
use haggle_mesos::Offer;
use haggle_mesos::proto::AgentId;
use haggle_model::policy::{Policies, PolicyError, Stage};
use haggle_model::{
    Amounts, ClusterState, JobSpec, OnFault, Timestamp, earliest, is_interchangeable,
};

pub use self::admission::{AdmissionResult, Submission};
use self::backlog::CapacityCache;
use self::bindings::JobBindings;
use self::budget::Budget;
pub(crate) use self::budget::Cutoff;
pub use self::budget::Deferral;
use self::counts::TaskCounts;
pub use self::dry_run::{ClusterView, DryRun};
use self::equivalence_class::EquivalenceClasses;
pub(crate) use self::filter::{BRIEF_REFUSAL, OfferAction};
pub use self::filter::{FilterKind, FilterRequest, FilterResult};
pub(crate) use self::holding_check::InstanceHoldings;
pub use self::holding_check::{HoldingChange, HoldingCheck};
pub use self::input::{RoundInput, RoundKind, RoundResult};
use self::kept_room::KeptRoom;
use self::offer_state::OfferStates;
pub(crate) use self::order::QueueTurns;
pub use self::outcome::Outcome;
pub use self::pending_job::{Executor, PendingJob};
use self::place::Turn;
pub(crate) use self::plan::{Decline, Launch, Proposal, ProposedTenant, Review};
pub use self::plan::{Plan, Snapshot};
pub use self::pools::HoldingsSnapshot;
pub use self::ports::{PortHistories, PortHistory};
pub use self::preemption::{AgentLoad, FreeResources, PreemptionInput, RunningTask};
pub(crate) use self::preemption::{PreemptionReview, Remedy};
use self::queues::QueueAccounts;
pub use self::queues::{QueueSnapshot, QueueUsage};
use self::runners::Runners;
use self::tally::RepeatedAgents;
pub use self::tenants::ReservedInstance;
use self::trace::Tracer;
pub use self::trace::{Choice, JobTrace, OfferTrace, PolicyTrace, TracedVerdict};
pub(crate) use self::visible_offer::VisibleOffer;
use crate::cluster::RoundCluster;
use crate::runner::{CheckMode, RoundContext, RoundShape, refuses_job};

/// Runs rounds, and keeps the policies' instances and cached answers between them.
///
/// Guests run on the calling thread's stack, which must have at least 2 MiB.
#[derive(Default)]
pub struct Planner {
    runners: Runners,
    capacity: CapacityCache,
    /// Set while the planner [traces](Self::start_tracing) its rounds.
    tracer: Option<Tracer>,
}

impl Planner {
    /// A planner that runs in `check_mode`, to test policies or to compare with a normal planner.
    pub fn with(check_mode: CheckMode) -> Self {
        Self { runners: Runners::new(check_mode), ..Self::default() }
    }

    /// Decides what happens to every offer of `snapshot`, or holds the review of preemption that it is for.
    pub fn plan(&mut self, mut snapshot: Snapshot) -> Plan {
        if let Some(input) = snapshot.preemption.take() {
            return self.review_preemption(snapshot, *input);
        }
        let Snapshot {
            now,
            policies,
            offers,
            streaks,
            may_repeat_agents,
            cluster,
            mut pending_jobs,
            queues,
            preemption: _,
            mut holdings,
            ports,
            is_bounded,
        } = snapshot;
        let others = pending_jobs.len() + holdings.held.len();
        let shape = RoundShape { offers: offers.len(), others, is_bounded };
        self.runners.begin_round(&policies, shape);
        queue_roles::assign(policies.queues(), &queues.roles, &offers, &mut pending_jobs);
        let is_ordered = !policies.stage(Stage::Queue).is_empty() && !pending_jobs.is_empty();
        let has_limits = policies.queues().iter().any(|(_, spec)| !spec.limit.is_empty());
        let mut accounts = QueueAccounts::default();
        if is_ordered || has_limits {
            accounts = QueueAccounts::new(policies.queues(), &queues, &pending_jobs);
        }
        let capacity = is_ordered.then(|| {
            let unlisted =
                offers.iter().filter(|offer| cluster.totals.of(&offer.agent().id).is_none());
            let resources =
                unlisted.flat_map(Offer::resources).filter(|part| is_interchangeable(part));
            self.capacity.capacity(&cluster.totals, &Amounts::of(resources), &accounts)
        });
        let cluster = cluster_with_holdings(cluster, &pending_jobs);
        let budget = Budget::new(is_bounded, &pending_jobs);
        let (mut classes, mut jobs) =
            EquivalenceClasses::group(&mut self.runners, pending_jobs, &accounts, is_bounded);
        let mut round =
            Round::new(&mut self.runners, RoundContext { now, offers: &offers, cluster: &cluster });
        round.ports = ports;
        round.budget = budget;
        round.queues = accounts;
        if !may_repeat_agents {
            round.repeated_agents = RepeatedAgents::default().into();
        }
        if let Some(tracer) = &mut self.tracer {
            tracer.begin_round(&policies, shape);
            round.tracer = Some(tracer);
        }

        let review = if holdings.review_due { Some(round.review(&mut holdings)) } else { None };
        round.place_claimed(&queues.claims, &mut classes, &mut jobs);
        round.fill_pools(&holdings);
        let mut queue_turns = QueueTurns::default();
        if let Some(capacity) = &capacity {
            queue_turns = round.place_in_order(&queues, capacity, &mut classes, &mut jobs);
        }
        for progress in &mut jobs {
            if let Some(class) = classes.of(progress) {
                round.take_turn(class, progress, Turn::Whole);
            }
        }
        let explanation = round.explain(&mut classes, &mut jobs);
        let declines = round.answer_offers(explanation.offers, &streaks);

        let Round { launches, proposals, valid_until, budget, .. } = round;
        let cutoffs =
            jobs.into_iter().filter_map(|progress| Some((progress.pending.id, progress.cutoff?)));
        Plan {
            policies,
            offers,
            declines,
            launches,
            proposals,
            review,
            preemption: None,
            queue_turns,
            reasons_by_job: explanation.reasons_by_job,
            cutoffs: cutoffs.collect(),
            has_skipped_for_fuel: budget.has_skipped_for_fuel,
            valid_until: earliest(valid_until, self.runners.valid_until()),
            cluster_inputs: cluster.inputs(),
            policy_usage: self.runners.usage(),
        }
    }

    /// Has `job` checked by every policy that a round would ask about it.
    pub fn check_job(&mut self, policies: &Policies, job: &JobSpec) -> Result<(), PolicyError> {
        policies.check_keys(&job.placement.options)?;
        self.runners.begin_round(policies, RoundShape::ONE_JOB);
        self.runners.only(Stage::Decline).put_job(job, None).map_err(PolicyError::Refused)?;
        JobBindings::new(&mut self.runners, job, None).map_err(PolicyError::Refused)?;
        for stage in Stage::all().filter(|stage| stage.is_about_queues()) {
            // Rounds go on without such a policy if it faults, so only its own refusal keeps a job out.
            if let Some(runner) = self.runners.optional(stage)
                && let Err(message) = runner.put_job(job, None)
                && refuses_job(&runner.policy, job)
            {
                return Err(PolicyError::Refused(message));
            }
        }
        Ok(())
    }

    /// Drops the cached answers, so that the policies are asked everything again. Their instances
    /// are kept.
    pub fn forget_answers(&mut self) {
        self.runners.forget_answers();
    }
}

/// A round under way. Its methods are in the modules of the steps.
struct Round<'a> {
    context: RoundContext<'a>,
    runners: &'a mut Runners,
    /// What is left of each offer.
    offer_states: OfferStates<'a>,
    /// See [`Snapshot::ports`].
    ports: Option<PortHistories>,
    /// What a policy's fault does to an offer. Only a gateway's rule can make this `Open`.
    on_fault: OnFault,
    /// Whether what is known about an offer is reused, and its totals stand in for its resources.
    /// False only under [`CheckMode::NoCache`].
    use_shortcuts: bool,
    tracer: Option<&'a mut Tracer>,
    budget: Budget,
    kept_room: KeptRoom,
    queues: QueueAccounts<'a>,
    /// Whether the task that is being placed takes only the least of each elastic need.
    takes_least: bool,
    counts: TaskCounts,

    /// The positions of each agent's offers, computed when first needed.
    positions_by_agent: OnceCell<HashMap<&'a AgentId, Vec<usize>>>,
    /// Which offers share an agent, computed when first needed.
    repeated_agents: OnceCell<RepeatedAgents>,

    // What has been decided so far. See the fields of `Plan`.
    launches: Vec<Launch>,
    proposals: Vec<Proposal>,
    valid_until: Option<Timestamp>,
}

impl<'a> Round<'a> {
    fn new(runners: &'a mut Runners, context: RoundContext<'a>) -> Self {
        Self {
            context,
            use_shortcuts: runners.check_mode() != CheckMode::NoCache,
            runners,
            offer_states: OfferStates::new(context.offers),
            ports: None,
            on_fault: OnFault::Closed,
            tracer: None,
            budget: Budget::default(),
            kept_room: KeptRoom::default(),
            queues: QueueAccounts::default(),
            takes_least: false,
            counts: TaskCounts::default(),
            positions_by_agent: OnceCell::new(),
            repeated_agents: OnceCell::new(),
            launches: Vec::new(),
            proposals: Vec::new(),
            valid_until: None,
        }
    }

    /// The positions of the offers from the agent with this id.
    fn offers_of(&self, agent: &AgentId) -> &[usize] {
        let positions_by_agent = self.positions_by_agent.get_or_init(|| {
            let mut positions = HashMap::<_, Vec<usize>>::default();
            for (position, offer) in self.context.offers.iter().enumerate() {
                positions.entry(&offer.agent().id).or_default().push(position);
            }
            positions
        });
        positions_by_agent.get(agent).map_or(&[], Vec::as_slice)
    }
}

/// The cluster for a round of `pending_jobs`. An instance that has a holding counts as running on its
/// agent, since it can run nowhere else.
fn cluster_with_holdings(mut cluster: ClusterState, pending_jobs: &[PendingJob]) -> RoundCluster {
    for pending in pending_jobs {
        for instance in &pending.reserved_instances {
            cluster.running.add(&instance.agent, &pending.job);
        }
    }
    RoundCluster::new(cluster)
}
