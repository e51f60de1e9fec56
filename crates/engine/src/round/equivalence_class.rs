//! Grouping a round's jobs, so that jobs which look alike share what is learnt about the offers.

use std::sync::Arc;

use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use haggle_mesos::Totals;
use haggle_model::policy::{JobField, JobView, PolicyMessage, Stage};
use haggle_model::{
    Amounts, Caps, JobId, JobSpec, Need, PlacementSpec, Timestamp, Want, impossible,
};

use super::bindings::{HoldingRequirement, JobBindings, add_needs};
use super::budget::ROUND_SHARES;
use super::counted_search::CountedSearch;
use super::offer_state::{OfferState, OfferStates};
use super::pending_job::JobProgress;
use super::queue_roles::QueueRoles;
use super::queues::QueueAccounts;
use super::ranking::Ranking;
use super::{Executor, PendingJob, Round, Runners};
use crate::CheckMode;
use crate::reason::Cause;
use crate::verify::{Access, ResourceRequest};

/// The classes of a round's jobs. [`JobProgress::class`] is an index into them.
pub(super) struct EquivalenceClasses(Vec<EquivalenceClass>);

/// Jobs that neither the host nor any policy can tell apart. What one of them learns about an offer
/// holds for the next, so many equal jobs cost one pass over the offers.
pub(super) struct EquivalenceClass {
    /// The first of the jobs, which stands for all of them.
    job: Arc<JobSpec>,
    /// Whether the jobs have caps. Reading that here spares a look at each job.
    has_caps: bool,
    /// Since when `job` has waited.
    waiting_since: Option<Timestamp>,
    /// The least that a task takes of the resources that [`Totals`] counts.
    pub(super) least: Totals,
    /// Whether a task needs nothing besides `least`.
    needs_only_totals: bool,
    /// The least that a task takes. If its instances need holdings, this is the least that one of those takes.
    task_size: Amounts,
    /// The least that a task and a new executor take, if the jobs have a custom executor.
    size_with_executor: Option<Box<Amounts>>,
    /// The needs of a task and of a new executor, added up.
    needs_with_executor: Vec<Need>,
    /// `None` until the job has been put to the policies.
    bindings: Option<Result<Arc<JobBindings>, PolicyMessage>>,
    /// The fields by which some policy may tell the jobs apart. `None` until that matters.
    telling_fields: Option<Vec<JobField>>,
    /// Whether some policy looks at how long the jobs have waited. `None` until that matters.
    uses_waiting: Option<bool>,
    /// How many of the jobs have yet to have their turn.
    jobs_left: usize,

    /// The positions of the offers that cannot take a task, unless they change.
    pub(super) infeasible: FixedBitSet,
    /// No offer before this position can take a task.
    first_possible: usize,
    /// Whether one of `failures` is due to the limit of the current job's queue, which the next job may not be in.
    pub(super) has_failed_for_limit: bool,
    /// For each position at which a policy was asked for slices and gave none, the cause.
    pub(super) failures: HashMap<usize, Cause>,
    /// The feasible offers by score. It is kept between tasks only if the constraints score. If they
    /// look at placements, it is the ranking for a job that has no tasks yet.
    pub(super) ranking: Option<Ranking>,
    /// The feasible offers in buckets. It is used in place of `ranking` for a job with many tasks, if the
    /// constraints ask for counts of them.
    pub(super) counted_search: Option<CountedSearch>,
    /// How many of the round's launches `infeasible` and `ranking` take into account.
    seen_launches: usize,
    /// How many of the round's proposals `infeasible` and `ranking` take into account.
    seen_proposals: usize,
    /// How many of the tasks that the round has placed `infeasible` and `ranking` take into account.
    seen_tasks: usize,
}

/// What the jobs of one class have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
struct ClassKey<'a> {
    placement: &'a PlacementSpec,
    priority_bits: u64,
    queue_roles: &'a Option<QueueRoles>,
    /// The index of the jobs' queue, if the queues take turns task by task and a constraint counts the jobs' tasks. Such
    /// a search is slow to switch from one job to another.
    queue: Option<usize>,
    /// The id of a job that must have a class to itself.
    sole_job: Option<JobId>,
    /// What policies see of the jobs besides the above, if that sets them apart from the first job that
    /// has the above.
    details: Option<Box<JobView>>,
    /// Since when the jobs have waited, if some policy looks at that and it sets them apart from the
    /// first job that has the rest of this key.
    waiting_since: Option<Option<Timestamp>>,
}

impl EquivalenceClasses {
    /// Sorts `pending_jobs` into classes. Returns the classes, and the jobs in their original order.
    pub(super) fn group(
        runners: &mut Runners,
        pending_jobs: Vec<PendingJob>,
        accounts: &QueueAccounts<'_>,
        is_bounded: bool,
    ) -> (Self, Vec<JobProgress>) {
        let mut classes = Vec::<EquivalenceClass>::new();
        let is_ordered = runners.optional(Stage::Queue).is_some();
        let has_accounts = accounts.iter().len() > 0;
        let mut index_by_key = HashMap::default();
        let mut class_indices = Vec::with_capacity(pending_jobs.len());
        for pending in &pending_jobs {
            let job = &pending.job;
            let queue = if has_accounts { accounts.index_of(job.queue()) } else { 0 };
            // Comparing jobs asks the policies, which may use half of a bounded round's fuel.
            let is_unique = pending.has_own_state()
                || runners.check_mode() == CheckMode::NoCache
                || (is_bounded && runners.has_used_shares(ROUND_SHARES / 2));
            let mut key = ClassKey {
                placement: &job.placement,
                priority_bits: job.priority.to_bits(),
                queue_roles: &pending.queue_roles,
                queue: None,
                sole_job: is_unique.then_some(pending.id),
                details: None,
                waiting_since: None,
            };
            let mut index = *index_by_key.entry(key.clone()).or_insert(classes.len());
            if let Some(class) = classes.get_mut(index)
                && let Some(details) = class.differing_details(job, runners)
            {
                key.details = Some(Box::new(details));
                index = *index_by_key.entry(key.clone()).or_insert(classes.len());
            }
            if is_ordered
                && pending.waiting > 1
                && let Some(class) = classes.get_mut(index)
                && class.counts_tasks(runners)
            {
                key.queue = Some(queue);
                index = *index_by_key.entry(key.clone()).or_insert(classes.len());
            }
            if let Some(class) = classes.get_mut(index)
                && class.waiting_since != pending.waiting_since
                && class.uses_waiting(runners)
            {
                key.waiting_since = Some(pending.waiting_since);
                index = *index_by_key.entry(key).or_insert(classes.len());
            }
            match classes.get_mut(index) {
                Some(EquivalenceClass { jobs_left, .. }) => *jobs_left += 1,
                None => classes.push(EquivalenceClass::new(pending)),
            }
            class_indices.push((index, queue));
        }
        let jobs = pending_jobs
            .into_iter()
            .zip(class_indices)
            .map(|(pending, (class, queue))| JobProgress::new(pending, class, queue));
        (Self(classes), jobs.collect())
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// The class of a job that [`Self::group`] returned. `None` is a bug, and has been reported.
    pub(super) fn of(&mut self, progress: &JobProgress) -> Option<&mut EquivalenceClass> {
        let class = self.0.get_mut(progress.class);
        if class.is_none() {
            impossible!("the job `{}` has no class", progress.pending.job.name);
        }
        class
    }
}

impl EquivalenceClass {
    /// The jobs' bindings. The first call puts the job to the policies.
    pub(super) fn bindings(
        &mut self,
        runners: &mut Runners,
    ) -> Result<Arc<JobBindings>, PolicyMessage> {
        let bind = || {
            let bindings = JobBindings::new(runners, &self.job, self.waiting_since)?;
            if let Some(requirement) = &bindings.requirement {
                self.task_size = Amounts::least(&requirement.needs);
            }
            Ok(Arc::new(bindings))
        };
        self.bindings.get_or_insert_with(bind).clone()
    }

    /// The least that the next task of `pending`, which is one of the jobs, counts against its queue.
    #[inline]
    pub(super) fn size(&self, pending: &PendingJob) -> &Amounts {
        match &self.size_with_executor {
            Some(size) if pending.executors.is_empty() => size,
            _ => &self.task_size,
        }
    }

    /// Like [`PendingJob::wants_task`], for one of the jobs.
    #[inline]
    pub(super) fn wants_task(&self, pending: &PendingJob) -> bool {
        if self.has_caps { pending.wants_task() } else { pending.waiting > 0 }
    }

    /// The priority of each of the jobs.
    pub(super) fn priority(&self) -> f64 {
        self.job.priority
    }

    /// Whether the policies have been asked about the jobs, and no offer can take one of their tasks.
    #[inline]
    pub(super) fn is_known_to_fit_nowhere(&mut self, offer_states: &OfferStates<'_>) -> bool {
        matches!(&self.bindings, Some(Ok(bindings)) if bindings.requirement.is_none())
            && !self.may_fit_somewhere(offer_states)
    }

    /// Whether some offer has the totals for a task, and is not known to be infeasible for the rest of the round.
    #[inline]
    pub(super) fn may_fit_somewhere(&mut self, offer_states: &OfferStates<'_>) -> bool {
        let failures_last = matches!(&self.bindings, Some(Ok(bindings))
            if bindings.job_queries.is_empty() && !bindings.uses_free_resources && self.size_with_executor.is_none());
        while self.first_possible < offer_states.len() {
            let has_failed = failures_last && self.infeasible.contains(self.first_possible);
            if !has_failed && offer_states.totals(self.first_possible).covers(&self.least) {
                return true;
            }
            self.first_possible += 1;
        }
        false
    }

    /// Everything that one more instance needs of an offer, for the host's own check of whether it
    /// could fit. That is a holding if there is a `requirement`. Otherwise it is a task, with a new
    /// executor if the job has one and none is `running` on the agent.
    pub(super) fn request<'a>(
        &'a self,
        requirement: Option<&'a HoldingRequirement>,
        running: Option<&'a Executor>,
    ) -> ResourceRequest<'a> {
        if let Some(requirement) = requirement {
            return ResourceRequest::to_reserve(&requirement.needs, Caps::default());
        }
        let placement = &self.job.placement;
        let starts_executor = placement.executor.is_some() && running.is_none();
        ResourceRequest {
            needs: if starts_executor { &self.needs_with_executor } else { &placement.needs },
            revocable: placement.revocable,
            remaining_caps: Caps::default(),
            executor: running.map_or(&[], |executor| &executor.resources),
            access: Access::for_role(placement.role.as_deref()),
        }
    }

    /// Whether a task fits in what is left of an offer, judging by its totals alone. `None` means that
    /// the totals cannot tell, and the offer's resources must be looked at.
    pub(super) fn fits_by_totals(
        &self,
        bindings: &JobBindings,
        state: &OfferState<'_>,
    ) -> Option<bool> {
        if !state.has_totals(&self.least) {
            return Some(false);
        }
        let totals_suffice =
            self.needs_only_totals && bindings.requirement.is_none() && state.is_plain;
        totals_suffice.then_some(true)
    }

    /// Takes into account the launches and proposals since the last call.
    ///
    /// An offer that they have shrunk must be scored again. It may also have become feasible: less of
    /// an offer is no more use to the host, but a policy that looks at amounts may think otherwise.
    /// The same goes for every offer beside which a policy now sees other jobs.
    pub(super) fn catch_up(&mut self, bindings: &JobBindings, round: &Round<'_>) {
        let Round { context, launches, proposals, .. } = round;
        let seen_launches = std::mem::replace(&mut self.seen_launches, launches.len());
        let seen_proposals = std::mem::replace(&mut self.seen_proposals, proposals.len());
        let seen_tasks = std::mem::replace(&mut self.seen_tasks, context.cluster.placed_count());
        // A bit set is "empty" while its length is zero, so this is the first call.
        if self.infeasible.is_empty() {
            self.infeasible.grow(context.offers.len());
            return;
        }
        if !bindings.job_queries.is_empty() {
            for position in
                context.cluster.changed_positions(&bindings.job_queries, seen_tasks, context.offers)
            {
                self.reconsider(position);
            }
        }
        if self.job.placement.executor.is_some() {
            // An agent's other offers may fit once it has an executor, since they need no room for one.
            for launch in launches.iter().skip(seen_launches) {
                if launch.executor.is_some()
                    && let Some(offer) = context.offers.get(launch.offer)
                {
                    for &position in round.offers_of(&offer.agent().id) {
                        self.reconsider(position);
                    }
                }
            }
        }
        let is_ranked = bindings.uses_scores || self.counted_search.is_some();
        if !bindings.uses_free_resources && !is_ranked && self.failures.is_empty() {
            return;
        }

        let launched_on = launches.iter().skip(seen_launches).map(|launch| launch.offer);
        let reserved_on = proposals.iter().skip(seen_proposals).map(|proposal| proposal.offer);
        for position in launched_on.chain(reserved_on) {
            if bindings.uses_free_resources || self.failures.contains_key(&position) {
                self.infeasible.remove(position);
            }
            self.mark_changed(position);
        }
    }

    /// Notes that the offer at `position` may have become feasible, or have another score.
    pub(super) fn reconsider(&mut self, position: usize) {
        self.infeasible.remove(position);
        self.mark_changed(position);
    }

    /// Forgets which offers are infeasible, and how the others rank.
    pub(super) fn forget_offers(&mut self) {
        self.infeasible.clear();
        self.ranking = None;
        self.counted_search = None;
    }

    /// Forgets all that has failed. It may have been for one job's lack of fuel, or of room in its queue.
    pub(super) fn forget_failures(&mut self) {
        self.has_failed_for_limit = false;
        self.forget_offers();
        self.failures.clear();
        self.bindings.take_if(|bindings| bindings.is_err());
    }

    /// Records that one job has had its turn. After the last, frees what only a search needs.
    pub(super) fn finish_job(&mut self) {
        self.jobs_left = self.jobs_left.saturating_sub(1);
        if self.jobs_left == 0 {
            self.infeasible = FixedBitSet::new();
            self.ranking = None;
            self.counted_search = None;
        }
    }

    fn mark_changed(&mut self, position: usize) {
        if let Some(ranking) = &mut self.ranking {
            ranking.mark_changed(position);
        }
        if let Some(search) = &mut self.counted_search {
            search.changed.push(position);
        }
    }

    /// What policies see of `job` besides its placement spec, if they see something else of this class.
    fn differing_details(&mut self, job: &JobSpec, runners: &mut Runners) -> Option<JobView> {
        let fields = self.telling_fields.get_or_insert_with(|| {
            runners.in_turn_of(&self.job.name, |runners| runners.telling_fields(&self.job))
        });
        if fields.is_empty() {
            return None;
        }
        let details = JobView::of(job, fields);
        (details != JobView::of(&self.job, fields)).then_some(details)
    }

    fn counts_tasks(&mut self, runners: &mut Runners) -> bool {
        if self.bindings.is_none() {
            let name = self.job.name.clone();
            _ = runners.in_turn_of(&name, |runners| self.bindings(runners));
            // A failure is for the job's own turn to report.
            self.bindings.take_if(|bindings| bindings.is_err());
        }
        matches!(&self.bindings, Some(Ok(bindings)) if !bindings.counts.is_empty())
    }

    fn uses_waiting(&mut self, runners: &mut Runners) -> bool {
        *self.uses_waiting.get_or_insert_with(|| {
            runners.in_turn_of(&self.job.name, |runners| runners.any_uses_waiting(&self.job))
        })
    }

    /// A class with the `pending` job as its only member.
    fn new(pending: &PendingJob) -> Self {
        let job = pending.job.clone();
        let placement = &job.placement;
        let mut least = Totals::default();
        let mut needs_only_totals = placement.executor.is_none();
        for need in &placement.needs {
            let is_counted = least.add(&need.name, need.least());
            needs_only_totals &= is_counted && matches!(need.want, Want::Scalar(_));
        }
        let needs_with_executor = match &placement.executor {
            Some(executor) => add_needs(&placement.needs, executor),
            None => Vec::new(),
        };
        Self {
            task_size: Amounts::least(&placement.needs),
            size_with_executor: placement
                .executor
                .is_some()
                .then(|| Box::new(Amounts::least(&needs_with_executor))),
            job,
            has_caps: !pending.job.caps.is_unlimited(),
            waiting_since: pending.waiting_since,
            telling_fields: None,
            uses_waiting: None,
            seen_tasks: 0,
            least,
            needs_only_totals,
            needs_with_executor,
            bindings: None,
            jobs_left: 1,
            infeasible: FixedBitSet::new(),
            first_possible: 0,
            has_failed_for_limit: false,
            failures: HashMap::default(),
            ranking: None,
            counted_search: None,
            seen_launches: 0,
            seen_proposals: 0,
        }
    }
}
