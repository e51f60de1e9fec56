//! The scheduler's state, and what the master's events do to it.

mod attempt;
mod commit;
mod holdings;
mod jobs;
mod loans;
mod ports;
mod queue;
mod record;
mod reservations;
mod stored;
mod subscription;
mod task;
mod updates;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use haggle_mesos::proto::scheduler::event::Failure;
use haggle_mesos::proto::scheduler::{Call, Event};
use haggle_mesos::proto::{self, InverseOffer, OfferId, TaskId};
use haggle_mesos::{Offer, UnusableOffer, call};

pub use self::attempt::{Attempt, AttemptState};
use self::holdings::Holdings;
pub use self::jobs::JobError;
use self::loans::Borrowed;
pub use self::loans::{Loan, Repayment};
use self::ports::RecentPorts;
use self::queue::Queue;
pub use self::record::{Counts, DesiredState, Instance, JobRecord, JobState, Stop};
pub use self::reservations::ReleaseError;
pub use self::stored::{Change, SchedulerMeta, Stored};
pub use self::subscription::{Config, ConnectionState};
use crate::policy::Policies;
use crate::revive::ReviveManager;
use crate::round::{HoldingsSnapshot, PendingJob};
use crate::time::{doubled, earliest};
use crate::{Cause, Decision, DryRun, JobId, JobName, JobSpec, Snapshot, Timestamp};

/// The master is asked for all the tasks that it knows, to find stale ones: soon after a
/// subscription or a stale task's kill, and then ever less often.
const FIRST_IMPLICIT_RECONCILIATION: Duration = Duration::from_secs(5);
const IMPLICIT_RECONCILIATION_INTERVAL: Duration = Duration::from_secs(600);

/// After how long the master may ask again whether haggle can leave an agent.
const INVERSE_REFUSAL: Duration = Duration::from_secs(30);

/// How soon after its submission a job can expect its first round: a revive, and an allocation.
const FIRST_ROUND: Duration = Duration::from_secs(5);

/// What the scheduler wants done, in this order.
#[derive(Debug, Default)]
pub struct Output {
    /// To be stored, all or nothing.
    pub changes: Vec<Change>,
    /// To be sent once `changes` are safe, and only on the subscription that is current now.
    /// A DECLINE need not wait.
    pub calls: Vec<Call>,
    /// To be logged.
    pub decisions: Vec<Decision>,
    /// Offers that were declined unread, to be logged as well.
    pub unusable: Vec<UnusableOffer>,
    /// Loans that can go back to their frameworks once `changes` are safe.
    pub repayments: Vec<(u64, Repayment)>,
}

/// A Mesos framework as a state machine.
///
/// After any `handle_*` call or command, and at [`Self::poll_timeout`], call [`Self::poll_output`]
/// and then [`Self::poll_round`]. A snapshot must come back as a plan, through
/// [`Self::handle_plan`], before there is another; everything else can go on meanwhile.
pub struct Scheduler {
    config: Config,
    framework: SchedulerMeta,
    link: ConnectionState,
    policies: Arc<Policies>,
    driver_master: String,
    /// The region of the master's fault domain, if it has one.
    master_region: Option<Arc<str>>,

    jobs: BTreeMap<JobId, JobRecord>,
    names: HashMap<JobName, JobId>,
    /// The job and instance of every attempt that has not ended.
    tasks: HashMap<TaskId, (JobId, u32)>,
    /// Jobs whose place in `queue` must be worked out again.
    dirty: BTreeSet<JobId>,
    queue: Queue,
    holdings: Holdings,
    recent_ports: RecentPorts,

    /// Offers for the next round.
    offers: Vec<Offer>,
    /// Those among them, or in the round under way, that the master has taken back.
    rescinded: HashSet<OfferId>,
    round: RoundState,
    /// Frameworks' offers that wait for a round, and those in the round under way.
    loans: VecDeque<(u64, Loan)>,
    borrowed: Option<Borrowed>,
    /// Loans take turns with the scheduler's own offers.
    loans_turn: bool,
    revive: ReviveManager,
    /// When all tasks are next asked for, and how often that has been done since there was cause to.
    implicit_reconciliation: (Timestamp, u32),
    /// Until when every role takes offers, in which orphans may show.
    orphan_scan_until: Option<Timestamp>,

    unsaved: stored::Unsaved,
    output: Output,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum RoundState {
    Idle,
    UnderWay,
    /// Under way, but its offers died with the subscription that they came on.
    Void,
}

impl Scheduler {
    /// A scheduler that carries on from `stored`, which is empty for a new one.
    pub fn new(config: Config, policies: Arc<Policies>, stored: Stored) -> Self {
        let mut scheduler = Self {
            config,
            link: if stored.framework.removed {
                ConnectionState::Removed
            } else {
                ConnectionState::Down("not connected yet".to_owned())
            },
            framework: stored.framework,
            policies,
            driver_master: String::new(),
            master_region: None,
            jobs: BTreeMap::new(),
            names: HashMap::default(),
            tasks: HashMap::default(),
            dirty: BTreeSet::new(),
            queue: Queue::default(),
            holdings: Holdings::default(),
            recent_ports: RecentPorts::default(),
            offers: Vec::new(),
            rescinded: HashSet::default(),
            round: RoundState::Idle,
            loans: VecDeque::new(),
            borrowed: None,
            loans_turn: false,
            revive: ReviveManager::default(),
            implicit_reconciliation: Default::default(),
            orphan_scan_until: None,
            unsaved: stored::Unsaved::default(),
            output: Output::default(),
        };
        for (id, (desired, instances)) in stored.jobs {
            scheduler.enter(id, JobRecord::new(desired, instances));
        }
        scheduler.recent_ports = RecentPorts::of(scheduler.jobs.values());
        stored
            .holdings
            .into_iter()
            .for_each(|(id, holding)| scheduler.holdings.insert(id, holding));
        scheduler.release_abandoned();
        scheduler
    }

    /// Takes an event from the master.
    pub fn handle_event(&mut self, now: Timestamp, event: Event) {
        if let Some(subscribed) = event.subscribed {
            self.handle_subscribed(now, subscribed);
        } else if let Some(offers) = event.offers {
            self.handle_offers(now, offers.offers);
        } else if let Some(rescind) = event.rescind {
            self.rescinded.insert(rescind.offer_id);
        } else if let Some(update) = event.update {
            self.handle_update(now, &update.status);
        } else if let Some(update) = event.update_operation_status {
            self.output.calls.extend(call::acknowledge_operation(&update.status));
            self.handle_operation_update(now, &update.status);
        } else if let Some(Failure { agent_id: Some(agent), executor_id: None, .. }) = event.failure
        {
            self.handle_agent_failure(&agent);
        } else if let Some(inverse) = event.inverse_offers {
            self.handle_inverse_offers(inverse.inverse_offers);
        } else if let Some(error) = event.error {
            self.handle_error(now, error.message.into());
        }
    }

    /// What is to be stored, sent and logged.
    pub fn poll_output(&mut self, now: Timestamp) -> Output {
        self.settle(now);
        self.settle_holdings(now);
        self.orphan_scan_until.take_if(|end| *end <= now);
        if self.link == ConnectionState::Up && self.implicit_reconciliation.0 <= now {
            self.implicit_reconciliation = (
                now + doubled(
                    FIRST_IMPLICIT_RECONCILIATION,
                    self.implicit_reconciliation.1,
                    IMPLICIT_RECONCILIATION_INTERVAL,
                ),
                self.implicit_reconciliation.1.saturating_add(1),
            );
            self.output.calls.push(call::reconcile([]));
            self.ask_about_holdings(|_| true);
        }
        // A round under way may yet refuse offers for reasons that a revive is meant to undo.
        if self.link == ConnectionState::Up && self.round == RoundState::Idle {
            let paused = self.framework.paused;
            let surveyed = |role: &str| self.orphan_scan_until.is_some() && role != "*";
            let wanted = |role: &str| {
                (!paused && self.queue.wants(role))
                    || self.holdings.wanted_roles(paused).any(|it| it == role)
                    || surveyed(role)
            };
            self.revive.poll(now, &self.config.roles, wanted, &mut self.output.calls);
        }
        let mut output = mem::take(&mut self.output);
        output.changes = self.take_changes();
        for call in &mut output.calls {
            call.framework_id.clone_from(&self.framework.id);
        }
        output
    }

    /// The next round, if there are offers or holdings to review, and none is under way.
    pub fn poll_round(&mut self, now: Timestamp) -> Option<Snapshot> {
        if self.round != RoundState::Idle {
            return None;
        }
        let review_due = self.review_due().is_some_and(|due| due <= now);
        let turn = mem::replace(&mut self.loans_turn, true) || self.offers.is_empty();
        if let Some(snapshot) = (turn && !review_due).then(|| self.poll_loan(now)).flatten() {
            self.loans_turn = false;
            return Some(snapshot);
        }
        let (mut offers, rescinded) = (mem::take(&mut self.offers), mem::take(&mut self.rescinded));
        if !rescinded.is_empty() {
            offers.retain(|offer| !rescinded.contains(offer.id()));
        }
        if offers.is_empty() && !review_due {
            return self.poll_loan(now);
        }
        self.holdings.review.take_if(|_| review_due);
        self.settle(now);
        self.round = RoundState::UnderWay;
        let streaks = self.revive.count_offers(now, &offers, self.master_region.as_deref());
        let queued =
            self.queue.in_order().take_while(|_| !self.framework.paused && !offers.is_empty());
        let pending_jobs: Vec<PendingJob> = queued.filter_map(|id| self.pending(id, now)).collect();
        let ports = Some(self.recent_ports.for_round(&offers, &pending_jobs));
        let holdings = HoldingsSnapshot {
            region: self.master_region.clone(),
            ..self.holdings_snapshot(now, review_due)
        };
        let policies = self.policies.clone();
        Some(Snapshot { now, policies, offers, streaks, pending_jobs, holdings, ports })
    }

    /// What is waiting of the job with this name, or of every job, to be
    /// [explained](crate::Judge::explain).
    pub fn dry_run(&self, now: Timestamp, name: Option<&str>) -> DryRun {
        let ids: Vec<JobId> = match name {
            Some(name) => self.names.get(name).copied().into_iter().collect(),
            None => self.jobs.keys().copied().collect(),
        };
        let (mut pending_jobs, mut missing_role, mut newcomers) =
            (Vec::new(), Vec::new(), Vec::new());
        for id in ids {
            let Some(record) = self.jobs.get(&id) else { continue };
            if record.next_ready(0, now).is_none() {
                continue;
            }
            let job = &record.desired.job;
            if let Some(cause) = self.missing_role(job) {
                missing_role.push((job.name.clone(), cause));
                continue;
            }
            let is_new = record.pending_reasons.is_none()
                && now.since(record.desired.submitted) < FIRST_ROUND;
            if is_new && !self.framework.paused {
                newcomers.push(job.name.clone());
            }
            pending_jobs.extend(self.pending(id, now));
        }
        DryRun { now, policies: self.policies.clone(), pending_jobs, missing_role, newcomers }
    }

    /// When [`Self::poll_output`] will have something to do, if nothing happens before then.
    pub fn poll_timeout(&self) -> Option<Timestamp> {
        let (up, idle) = (self.link == ConnectionState::Up, self.round == RoundState::Idle);
        let timeouts = [
            self.queue.timeout(),
            self.holdings.timeout(),
            self.orphan_scan_until,
            up.then_some(self.implicit_reconciliation.0),
            self.revive.timeout().filter(|_| up && idle),
            self.review_due().filter(|_| idle),
        ];
        timeouts.into_iter().fold(None, earliest)
    }

    /// The policies that the next round will use.
    pub fn policies(&self) -> &Arc<Policies> {
        &self.policies
    }

    /// Swaps the policies, from the next round on.
    pub fn set_policies(&mut self, policies: Arc<Policies>) {
        self.policies = policies;
        self.release_abandoned();
        self.revive.request_revive();
    }

    /// Sets the master that drivers are pointed at from now on, such as `mesos://leader:5050`.
    pub fn set_driver_master(&mut self, url: &str) {
        self.driver_master = shlex::try_quote(url).unwrap_or_default().into_owned();
    }

    /// Stops or resumes launching. Running tasks are left alone.
    pub fn set_paused(&mut self, paused: bool) {
        self.framework.paused = paused;
        self.unsaved.framework = true;
        self.revive.request_revive();
    }

    /// Why no offer can ever be of use to `job`: haggle has been restarted without its role.
    pub fn missing_role(&self, job: &JobSpec) -> Option<Cause> {
        job.placement
            .role
            .clone()
            .filter(|role| !self.config.accepts_role(role))
            .map(Cause::Unsubscribed)
    }

    /// The roles that haggle has been restarted without, though it has reservations or waiting jobs in them.
    pub fn missing_roles(&self) -> BTreeSet<&str> {
        // Behind the gateway, a pool is tended through the offers of its role's frameworks.
        let own = self.holdings().filter(|it| it.tenant.is_some() || !self.config.borrows);
        let roles = own.map(|it| &*it.role).chain(self.queue.wanted_roles());
        roles.filter(|role| !self.config.accepts_role(role)).collect()
    }

    /// Its configuration.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Its id, and whether it is paused.
    pub fn framework(&self) -> &SchedulerMeta {
        &self.framework
    }

    /// How things stand with the master.
    pub fn connection(&self) -> &ConnectionState {
        &self.link
    }

    fn pending(&self, id: JobId, now: Timestamp) -> Option<PendingJob> {
        let record = self.jobs.get(&id)?;
        let mut pending = PendingJob {
            reserved_instances: self.reserved_instances(id, record),
            ..record.pending(id, now)
        };
        for reserved_instance in &mut pending.reserved_instances {
            let instance = record.instances.get(reserved_instance.instance as usize);
            if let Some(attempt) = instance.and_then(|instance| instance.attempts.last()) {
                reserved_instance.ports.clone_from(&attempt.ports);
            }
        }
        let any_region = pending.job.placement.any_region;
        if !any_region {
            pending.region.clone_from(&self.master_region);
        }
        if pending.avoided.len() >= self.revive.agents(any_region) {
            pending.avoided.clear(); // There is nowhere better to go.
        }
        Some(pending)
    }

    fn handle_offers(&mut self, now: Timestamp, offers: Vec<proto::Offer>) {
        self.offers.reserve(offers.len());
        let mut unusable = Vec::new();
        for offer in offers {
            match Offer::try_from(offer) {
                Ok(offer) => {
                    let operations = self.pending_operations(now, &offer);
                    if operations.is_empty() {
                        self.offers.push(offer);
                        continue;
                    }
                    let decision =
                        Decision::converted(now, offer, operations.clone(), self.policies.clone());
                    self.output.calls.push(call::accept(
                        decision.offer.id().clone(),
                        operations,
                        decision.refusal,
                    ));
                    self.output.decisions.push(decision);
                }
                Err(error) => {
                    unusable.push(error.id.clone());
                    self.output.unusable.push(error);
                }
            }
        }
        self.output.calls.extend((!unusable.is_empty()).then(|| call::decline(unusable, None)));
    }

    /// haggle can leave an agent if it has no task there. It does not move tasks of its own accord.
    fn handle_inverse_offers(&mut self, offers: Vec<InverseOffer>) {
        let attempts = self.jobs.values().flat_map(JobRecord::live);
        let busy: HashSet<_> = attempts.map(|attempt| &attempt.agent.id).collect();
        let is_busy =
            |offer: &InverseOffer| offer.agent_id.as_ref().is_none_or(|id| busy.contains(id));
        let (staying, leaving): (Vec<_>, Vec<_>) = offers.into_iter().partition(is_busy);
        for (offers, accept) in [(staying, false), (leaving, true)] {
            let ids: Vec<OfferId> = offers.into_iter().map(|offer| offer.id).collect();
            self.output.calls.extend(
                (!ids.is_empty()).then(|| call::answer_inverse(ids, accept, INVERSE_REFUSAL)),
            );
        }
    }
}
