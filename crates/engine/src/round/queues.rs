//! What each queue holds in the course of a round, and holding it to its limit.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use foldhash::fast::RandomState;
use haggle_model::{Amounts, DEFAULT_QUEUE, JobId, Need, QueueName, QueueSpec, Queues, Want};
use indexmap::IndexMap;

use super::PendingJob;
use super::pending_job::JobProgress;
use crate::claim::Claim;
use crate::reason::Cause;

/// The state of the queues at the start of a round.
#[derive(Clone, Debug, Default)]
pub struct QueueSnapshot {
    /// What each queue holds. A queue that is absent holds nothing.
    pub usage: BTreeMap<QueueName, QueueUsage>,
    /// The room that is kept for waiting tasks, the oldest claim first.
    pub claims: Vec<Claim>,
    /// The queues that the `queue` policy has passed over for too long.
    pub overdue: BTreeSet<QueueName>,
    /// The roles that haggle has subscribed with. If this is empty, they are those of the offers.
    pub roles: Vec<String>,
}

/// What a queue holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QueueUsage {
    /// What the tasks and executors of its jobs and its frameworks use.
    pub used: Amounts,
    /// What its frameworks were shown of the offers that they have yet to answer.
    pub offered: Amounts,
}

/// The queues' accounts. The default has none, and limits nothing.
#[derive(Default)]
pub(super) struct QueueAccounts<'a> {
    accounts: IndexMap<&'a QueueName, Account<'a>, RandomState>,
    has_limits: bool,
    /// The sum of each job's claims. Those count against the limit for every job but their own.
    claims_by_job: HashMap<JobId, Amounts>,
}

/// What one queue holds, with what the round has given it so far.
pub(super) struct Account<'a> {
    pub(super) name: &'a QueueName,
    pub(super) spec: &'a QueueSpec,
    pub(super) used: Amounts,
    offered: Amounts,
    /// The room that is kept for waiting tasks: their claims, and their holdings.
    pub(super) kept: Amounts,
}

impl<'a> QueueAccounts<'a> {
    /// An account for each of `queues`. The claims are not counted until [`Self::add_claim`].
    pub(super) fn new(
        queues: &'a Queues,
        snapshot: &QueueSnapshot,
        pending_jobs: &[PendingJob],
    ) -> Self {
        let mut accounts = Self::default();
        for (name, spec) in queues.iter() {
            let QueueUsage { used, offered } =
                snapshot.usage.get(name).cloned().unwrap_or_default();
            accounts.has_limits |= !spec.limit.is_empty();
            accounts
                .accounts
                .insert(name, Account { name, spec, used, offered, kept: Amounts::default() });
        }
        for pending in pending_jobs {
            for reserved in
                pending.reserved_instances.iter().filter_map(|instance| instance.reserved)
            {
                accounts.add_kept(pending.job.queue(), &reserved.into());
            }
        }
        accounts
    }

    /// The accounts, in the order of their indexes.
    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = &Account<'a>> {
        self.accounts.values()
    }

    /// The index of a queue's account. A round that is run again under another config may lack a job's queue, and
    /// `default` then stands in.
    pub(super) fn index_of(&self, name: &QueueName) -> usize {
        let index = self.accounts.get_index_of(&name);
        index.or_else(|| self.accounts.get_index_of(&&DEFAULT_QUEUE)).unwrap_or_default()
    }

    pub(super) fn get(&self, index: usize) -> Option<&Account<'a>> {
        self.accounts.get_index(index).map(|(_, account)| account)
    }

    pub(super) fn find_mut(&mut self, name: &QueueName) -> Option<&mut Account<'a>> {
        if self.accounts.is_empty() {
            return None;
        }
        self.accounts.get_index_mut(self.index_of(name)).map(|(_, account)| account)
    }

    /// Whether a task of this `size` would leave `queue` within its guarantee.
    pub(super) fn guarantees(&self, queue: &QueueName, size: &Amounts) -> bool {
        self.get(self.index_of(queue))
            .is_some_and(|account| account.spec.guarantees(&account.with_kept(), size))
    }

    /// Counts a task or an executor that the round has placed.
    #[inline]
    pub(super) fn add_used(&mut self, queue: &QueueName, amounts: &Amounts) {
        if let Some(account) = self.find_mut(queue) {
            account.used += amounts;
        }
    }

    /// Counts room that is kept for a waiting task.
    pub(super) fn add_kept(&mut self, queue: &QueueName, amounts: &Amounts) {
        if let Some(account) = self.find_mut(queue) {
            account.kept += amounts;
        }
    }

    /// Counts a claim whose task has not been placed.
    pub(super) fn add_claim(&mut self, claim: &Claim) {
        self.add_kept(&claim.queue, &claim.size);
        *self.claims_by_job.entry(claim.job).or_default() += &claim.size;
    }

    /// The limit that the job's queue would pass by taking `more`, as a cause.
    #[inline]
    pub(super) fn limit_reached(&self, pending: &PendingJob, more: &Amounts) -> Option<Cause> {
        let account = self.limited(pending)?;
        let limit = account.spec.passed_limit(&self.held(account, pending), more)?;
        Some(Cause::limit(account.name, limit))
    }

    /// Whether the job's queue may take `more`. This is quicker than [`Self::limit_reached`].
    #[inline]
    pub(super) fn has_room(&self, progress: &JobProgress, more: &Amounts) -> bool {
        let account = self.get(progress.queue).filter(|account| !account.spec.limit.is_empty());
        account.is_none_or(|account| {
            account.spec.passed_limit(&self.held(account, &progress.pending), more).is_none()
        })
    }

    /// Whether the job's queue has outstanding offers, which may soon stop counting against its limit.
    pub(super) fn has_offers(&self, pending: &PendingJob) -> bool {
        self.limited(pending).is_some_and(|account| !account.offered.is_empty())
    }

    /// Counts a task that takes `amounts` of its own holding, which has been counted as `reserved`. Fails if that
    /// would pass the limit. Room that is kept for others does not stand in its way, since it can run nowhere else.
    pub(super) fn launch_on_holding(
        &mut self,
        queue: &QueueName,
        amounts: &Amounts,
        reserved: &Amounts,
    ) -> Result<(), Cause> {
        let Some(account) = self.find_mut(queue) else { return Ok(()) };
        let held = [&account.used, &account.offered].into_iter().sum();
        if let Some(limit) = account.spec.passed_limit(&held, amounts) {
            return Err(Cause::limit(account.name, limit));
        }
        account.kept -= reserved;
        account.used += amounts;
        Ok(())
    }

    /// `needs`, with each elastic need asking for no more than the limit leaves once `taken` is counted too.
    pub(super) fn within_limit<'n>(
        &self,
        pending: &PendingJob,
        mut needs: Cow<'n, [Need]>,
        taken: &Amounts,
    ) -> Cow<'n, [Need]> {
        let is_elastic =
            |need: &Need| matches!(need.want, Want::Scalar(span) if span.least < span.most);
        if let Some(account) = self.limited(pending)
            && needs.iter().any(is_elastic)
        {
            let room = account.spec.room(&[&self.held(account, pending), taken].into_iter().sum());
            for need in needs.to_mut() {
                if let Some(&room) = room.get(&*need.name) {
                    need.ask_for_at_most(room);
                }
            }
        }
        needs
    }

    /// The account of the job's queue, if that has a limit.
    #[inline]
    fn limited(&self, pending: &PendingJob) -> Option<&Account<'a>> {
        if !self.has_limits {
            return None;
        }
        self.get(self.index_of(pending.job.queue()))
            .filter(|account| !account.spec.limit.is_empty())
    }

    /// All that counts against the limit of `account`, when `pending` asks for more.
    fn held(&self, account: &Account<'_>, pending: &PendingJob) -> Amounts {
        let mut held = account.with_kept();
        held += &account.offered;
        match self.claims_by_job.get(&pending.id) {
            Some(own) => held.less(own),
            None => held,
        }
    }
}

impl Account<'_> {
    /// What the queue uses, and the room that is kept for it. This is what policies are shown.
    pub(super) fn with_kept(&self) -> Amounts {
        [&self.used, &self.kept].into_iter().sum()
    }
}
