//! Describes the queues for the API, and says what a job's queue has to do with its wait.

use haggle_api::{ClaimView, HolderView, QueueView, QueueWait};
use haggle_engine::{Claim, Holder, JobRecord, QueueStatus, Scheduler};
use haggle_model::policy::Stage;
use haggle_model::text::count;
use haggle_model::{Amounts, JobSpec, Need, Timestamp};

/// The most jobs and frameworks that are named as holding resources, and the most queues that are named as going first.
const MAX_NAMED: usize = 5;

/// The queues at one moment, and what their shares are measured against.
struct Shares {
    now: Timestamp,
    queues: Vec<QueueStatus>,
    capacity: Amounts,
    /// The sum of the weights of the queues that are [active](is_active).
    active_weight: f64,
}

/// Each queue's terms, use and waiting tasks, sorted by name.
pub(super) fn list(scheduler: &Scheduler, now: Timestamp) -> Vec<QueueView> {
    let shares = Shares::of(scheduler, now);
    shares.queues.iter().map(|queue| shares.view(queue)).collect()
}

/// A warning for each term of the queues that has no effect, or that cannot be met.
pub(super) fn warnings(scheduler: &Scheduler) -> Vec<String> {
    let policies = scheduler.policies();
    let capacity = scheduler.cluster().totals.sum();
    let guaranteed: Amounts = policies.queues().iter().map(|(_, spec)| &spec.guarantee).sum();
    let mut warnings = Vec::new();
    let has_policy = |stage| !policies.stage(stage).is_empty();
    if !guaranteed.is_empty() && !has_policy(Stage::Queue) && !has_policy(Stage::Preemption) {
        warnings.push("the queues' guarantees have no effect, since neither `queue` nor `preemption` has a policy".to_owned());
    }
    if capacity.is_empty() {
        return warnings;
    }
    for (resource, sum) in guaranteed.iter().filter(|&(resource, sum)| sum > capacity.get(resource))
    {
        let (sum, all) = (Need::exactly(resource, sum), capacity.get(resource));
        warnings.push(format!("the queues are guaranteed {sum} in all, and the agents have {all}"));
    }
    for (name, spec) in policies.queues().iter() {
        let limits = spec
            .limit
            .iter()
            .filter(|&(resource, limit)| !limit.is_zero() && capacity.get(resource).is_zero());
        for (resource, _) in limits {
            warnings.push(format!(
                "the queue `{name}` has a limit on `{resource}`, which no agent has"
            ));
        }
    }
    warnings
}

/// What the queue of a job has to do with its wait. `None` if queues and preemption are not in use.
pub(super) fn wait(scheduler: &Scheduler, record: &JobRecord, now: Timestamp) -> Option<QueueWait> {
    let (job, policies) = (&record.desired.job, scheduler.policies());
    let has_policy = |stage| !policies.stage(stage).is_empty();
    if policies.queues().iter().len() == 1
        && !policies.queues().has_limit(job.queue())
        && !has_policy(Stage::Preemption)
    {
        return None;
    }
    let shares = Shares::of(scheduler, now);
    let own = shares.queues.iter().find(|queue| queue.name == *job.queue())?;
    let size = Amounts::least(&job.placement.needs);

    let at_limit = describe_limit(own, job, &size);
    let holders = match at_limit {
        Some(_) => shares.largest_holders([own]),
        None => shares.largest_holders(&shares.queues),
    };
    let behind_others =
        || has_policy(Stage::Queue).then(|| shares.describe_queues_ahead(own, &size)).flatten();
    let (cause, note) = match at_limit {
        Some(note) => Some(("limit", note)),
        None => behind_others().map(|note| ("share", note)),
    }
    .unzip();
    let mut notes = Vec::from_iter(note);
    notes.extend(describe_claims(own.claims.iter().filter(|claim| claim.job == record.id)));
    if let Some(until) = scheduler.preemption_paused_until(now, record) {
        notes.push(format!(
            "Room that preemption made for it or its queue did not reach haggle, so it tries again in {} s.",
            until.since(now).as_secs()
        ));
    }
    Some(QueueWait { queue: shares.view(own), cause: cause.map(str::to_owned), notes, holders })
}

impl Shares {
    fn of(scheduler: &Scheduler, now: Timestamp) -> Self {
        let queues = scheduler.queues(now);
        let mut capacity = scheduler.cluster().totals.sum();
        if capacity.is_empty() {
            capacity = queues.iter().map(|queue| &queue.usage.used).sum();
        }
        let active_weight =
            queues.iter().filter(|queue| is_active(queue)).map(|queue| queue.spec.weight).sum();
        Self { now, queues, capacity, active_weight }
    }

    fn view(&self, queue: &QueueStatus) -> QueueView {
        let claim_view = |claim: &Claim| ClaimView {
            job: claim.name.to_string(),
            hostname: claim.agent.hostname.to_string(),
            kind: if claim.is_keep() { "keep" } else { "preempt" }.to_owned(),
        };
        QueueView {
            name: queue.name.to_string(),
            weight: queue.spec.weight,
            guarantee: queue.spec.guarantee.to_quantities(),
            limit: queue.spec.limit.clone(),
            role: queue.spec.role.as_deref().map(str::to_owned),
            used: queue.usage.used.to_listed_quantities(),
            offered: queue.usage.offered.to_quantities(),
            share: self.share(queue),
            fair_share: if is_active(queue) { queue.spec.weight / self.active_weight } else { 0.0 },
            running: queue.running,
            waiting: queue.waiting,
            longest_wait_seconds: queue
                .waiting_since
                .map_or(0.0, |since| self.now.since(since).as_secs_f64()),
            holders: self.largest_holders([queue]),
            claims: queue.claims.iter().map(claim_view).collect(),
        }
    }

    fn share(&self, queue: &QueueStatus) -> f64 {
        queue.usage.used.share_of(&self.capacity)
    }

    /// The jobs and frameworks of `queues` that hold most.
    fn largest_holders<'a>(
        &self,
        queues: impl IntoIterator<Item = &'a QueueStatus>,
    ) -> Vec<HolderView> {
        let mut holders = Vec::new();
        for queue in queues {
            holders.extend(
                queue
                    .holders
                    .iter()
                    .map(|holder| (holder.amounts.share_of(&self.capacity), queue, holder)),
            );
        }
        holders.sort_by(|(one, ..), (other, ..)| other.total_cmp(one));
        let view = |(_, queue, holder): (f64, &QueueStatus, &Holder)| HolderView {
            name: holder.name.to_string(),
            kind: if holder.is_framework { "framework" } else { "job" }.to_owned(),
            queue: queue.name.to_string(),
            preemptible: holder.preemptible,
            holds: holder.amounts.to_quantities(),
        };
        holders.into_iter().take(MAX_NAMED).map(view).collect()
    }

    /// A sentence on the queues with waiting tasks that fair shares put before `own`, for a task of this `size`.
    fn describe_queues_ahead(&self, own: &QueueStatus, size: &Amounts) -> Option<String> {
        let rank = |queue: &QueueStatus, size: &Amounts| {
            (
                !queue.spec.is_under_guarantee(&queue.usage.used, size),
                self.share(queue) / queue.spec.weight,
            )
        };
        let is_ahead = |queue: &&QueueStatus| {
            queue.name != own.name
                && queue.next_size.as_ref().is_some_and(|next| {
                    queue.spec.passed_limit(&queue.usage.used, next).is_none()
                        && rank(queue, next) <= rank(own, size)
                })
        };
        let describe = |queue: &QueueStatus| {
            format!(
                "`{}` has {:.0}% with a weight of {}",
                queue.name,
                100.0 * self.share(queue),
                queue.spec.weight
            )
        };
        let ahead: Vec<String> =
            self.queues.iter().filter(is_ahead).take(MAX_NAMED).map(describe).collect();
        (!ahead.is_empty()).then(|| {
            format!(
                "Of the cluster, its queue {}. By share and guarantee, these waiting queues go first or take turns with it: {}.",
                describe(own),
                ahead.join(", ")
            )
        })
    }
}

/// Whether a queue uses or waits for anything.
fn is_active(queue: &QueueStatus) -> bool {
    queue.waiting > 0 || !queue.usage.used.is_empty()
}

/// A sentence on the limit that a task of `job`, of this `size`, would take its queue past, if there is one.
fn describe_limit(queue: &QueueStatus, job: &JobSpec, size: &Amounts) -> Option<String> {
    let for_others =
        queue.claims.iter().filter(|claim| claim.name != job.name).map(|claim| &claim.size);
    let held: Amounts =
        [&queue.usage.used, &queue.usage.offered].into_iter().chain(for_others).sum();
    let (resource, limit) = queue.spec.passed_limit(&held, size)?;
    let (name, needed, limit) = (&queue.name, size.get(resource), Need::exactly(resource, limit));
    Some(if needed > limit.least() {
        let needed = Need::exactly(resource, needed);
        format!(
            "A task needs {needed}, so it cannot run while its queue `{name}` has a limit of {limit}."
        )
    } else {
        format!(
            "Its queue `{name}` holds {} of its limit of {limit}, and a task needs {needed}.",
            held.get(resource)
        )
    })
}

/// A sentence for each kind of claim that a job has.
fn describe_claims<'a>(claims: impl Iterator<Item = &'a Claim>) -> Vec<String> {
    let (keeps, others): (Vec<&Claim>, Vec<&Claim>) = claims.partition(|claim| claim.is_keep());
    let describe_keep =
        |claim: &Claim| format!("{} is kept for it, as the tasks there end.", claim.agent.hostname);
    let mut notes: Vec<String> = keeps.into_iter().map(describe_keep).collect();
    if !others.is_empty() {
        notes.push(format!("Preemption is making room for {}.", count(others.len(), "task")));
    }
    notes
}
