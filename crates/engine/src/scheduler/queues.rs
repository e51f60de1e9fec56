//! What the queues hold, and sharing each one's limit between its jobs and its frameworks.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use haggle_mesos::proto::FrameworkId;
use haggle_model::{Amounts, QueueName, QueueSpec, Timestamp};
use haggle_resources::Scalar;

use super::Scheduler;
use super::frameworks::Awaited;
use crate::grant::{GatewayOrders, Grant, GrantRequest, Grants, WantedOffer};
use crate::reason::Cause;
use crate::round::{QueueSnapshot, QueueTurns, QueueUsage};

/// For how long the `queue` policy may pass over a queue that is owed a turn.
const MAX_PASSED_OVER: Duration = Duration::from_secs(60);

/// The queues that the `queue` policy has passed over since they last had a turn.
#[derive(Default)]
pub(super) struct PassedOver {
    since: BTreeMap<QueueName, Timestamp>,
    /// Those that have been passed over for [`MAX_PASSED_OVER`], and go first.
    overdue: BTreeSet<QueueName>,
}

impl PassedOver {
    pub(super) fn handle_turns(
        &mut self,
        now: Timestamp,
        QueueTurns { served, passed_over }: QueueTurns,
    ) {
        for queue in served {
            self.since.remove(&queue);
            self.overdue.remove(&queue);
        }
        for queue in passed_over {
            if now.since(*self.since.entry(queue.clone()).or_insert(now)) >= MAX_PASSED_OVER {
                self.overdue.insert(queue);
            }
        }
    }
}

impl Scheduler {
    /// What the scheduler wants of the frameworks' proxies, as of the last [`Self::poll_output`]. A proxy may be
    /// given it at once, since it stores what it is told before it acts on that.
    pub fn gateway_orders(&self) -> &GatewayOrders {
        &self.orders
    }

    /// Shares out what is left of a queue's limit among the offers that one of its frameworks is about to be shown.
    /// What is granted counts against the limit until the framework's next request says otherwise.
    pub fn grant(&mut self, request: GrantRequest) -> Grants {
        let GrantRequest { framework: id, outstanding, offers } = request;
        let queue = self.set_offered(&id, outstanding);
        let policies = self.policies.clone();
        let Some((queue, spec)) =
            queue.as_ref().and_then(|queue| Some((queue, policies.queues().get(queue)?)))
        else {
            let whole = |_| Grant::UpTo { room: BTreeMap::new(), may_grow: false };
            return Grants(offers.iter().map(whole).collect());
        };

        let QueueUsage { mut used, mut offered } = self.queue_usage(queue);
        for claim in self.preemption.claims.iter().filter(|claim| claim.queue == *queue) {
            used += &claim.size;
        }
        let Some(framework) = self.cluster.frameworks.get_mut(&id) else {
            return Grants(Vec::new());
        };
        let mut grants = Vec::with_capacity(offers.len());
        for offer in offers {
            let (grant, granted) = grant_offer(queue, spec, &used, &offered, &offer);
            let awaits = match grant {
                Grant::Wait => Some(Awaited::Answer),
                _ => (granted != offer.amounts).then_some(Awaited::TaskEnd),
            };
            framework.awaits = framework.awaits.max(awaits);
            framework.offered += &granted;
            offered += &granted;
            grants.push(grant);
        }
        Grants(grants)
    }

    /// What one queue holds.
    pub(super) fn queue_usage(&self, queue: &QueueName) -> QueueUsage {
        let used = self.jobs.usage.of(queue).cloned().unwrap_or_default();
        let mut usage = QueueUsage { used, offered: Amounts::default() };
        for framework in
            self.cluster.frameworks.values().filter(|framework| framework.queue() == Some(queue))
        {
            usage.used += framework.used();
            usage.offered += &framework.offered;
        }
        usage
    }

    /// The queues, as a round needs them.
    pub(super) fn queue_snapshot(&self) -> QueueSnapshot {
        let mut usage = BTreeMap::<QueueName, QueueUsage>::new();
        for (queue, used) in self.jobs.usage.iter() {
            usage.entry(queue.clone()).or_default().used += used;
        }
        for framework in self.cluster.frameworks.values() {
            if let Some(queue) = framework.queue() {
                let usage = usage.entry(queue.clone()).or_default();
                usage.used += framework.used();
                usage.offered += &framework.offered;
            }
        }
        QueueSnapshot {
            usage,
            claims: self.preemption.claims.iter().cloned().collect(),
            overdue: self.passed_over.overdue.clone(),
            roles: self.config.roles.clone(),
        }
    }

    /// Whether `queue` can take `more` within its limit. Frameworks may have been granted offers since a round began.
    pub(super) fn is_within_limit<'a>(
        &self,
        queue: &QueueName,
        more: impl Iterator<Item = &'a Amounts>,
    ) -> bool {
        let Some(spec) = self.policies.queues().get(queue).filter(|spec| !spec.limit.is_empty())
        else {
            return true;
        };
        let QueueUsage { used, offered } = self.queue_usage(queue);
        spec.passed_limit(&[&used, &offered].into_iter().sum(), &more.sum()).is_none()
    }

    /// Tells the jobs and the frameworks that wait for room under the limit of `queue` that some has come, by `event`.
    pub(super) fn handle_room(&mut self, queue: &QueueName, event: Awaited) {
        if !self.policies.queues().has_limit(queue) {
            return;
        }
        if event == Awaited::TaskEnd {
            self.revive.request_revive();
        }
        for (id, framework) in &mut self.cluster.frameworks {
            if framework.queue() == Some(queue)
                && framework.awaits.take_if(|awaits| *awaits >= event).is_some()
            {
                *self.orders.wakeups.entry(id.clone()).or_default() += 1;
            }
        }
    }

    pub(super) fn handle_room_in_all_queues(&mut self) {
        for (queue, _) in self.policies.queues().clone().iter() {
            self.handle_room(queue, Awaited::TaskEnd);
        }
        self.preemption.schedule.note_change();
    }

    /// Takes what a framework says that it holds in offers. Returns the framework's queue.
    fn set_offered(&mut self, id: &FrameworkId, outstanding: Amounts) -> Option<QueueName> {
        let framework = self.cluster.frameworks.get_mut(id)?;
        let has_answered = !outstanding.covers(&framework.offered);
        framework.offered = outstanding;
        let queue = framework.queue()?.clone();
        if has_answered {
            self.handle_room(&queue, Awaited::Answer);
        }
        Some(queue)
    }
}

/// The grant for one offer, and how much of the offer that is, if the queue has `used` so much and has been `offered`
/// so much besides.
fn grant_offer(
    queue: &QueueName,
    spec: &QueueSpec,
    used: &Amounts,
    offered: &Amounts,
    offer: &WantedOffer,
) -> (Grant, Amounts) {
    // No task runs without cpus and memory, so with no room for either there is nothing worth showing.
    let exhausted = |held: &Amounts| {
        let least: Amounts =
            ["cpus", "mem"].map(|name| (name, Scalar::LEAST)).into_iter().collect();
        spec.passed_limit(held, &least).map(|limit| Cause::limit(queue, limit))
    };
    let part_within = |held: &Amounts| -> Amounts {
        let room = spec.room(held);
        offer
            .amounts
            .iter()
            .map(|(name, amount)| (name, room.get(name).map_or(amount, |&room| room.min(amount))))
            .collect()
    };
    if let Some(cause) = exhausted(used) {
        return (Grant::Refused { cause, may_grow: false }, Amounts::default());
    }
    let held: Amounts = [used, offered].into_iter().sum();
    let part = part_within(&held);
    let refusal = exhausted(&held);
    let may_grow = refusal.is_some() || part != part_within(used);
    match refusal {
        _ if may_grow && offer.may_wait => (Grant::Wait, Amounts::default()),
        Some(cause) => (Grant::Refused { cause, may_grow }, Amounts::default()),
        None => (Grant::UpTo { room: spec.room(&held), may_grow }, part),
    }
}
