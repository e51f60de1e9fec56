//! The queues by which teams share the cluster.

use haggle_model::Quantities;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A queue: its terms, what it holds, and what waits in it. Amounts are by resource, with memory and disk in MiB.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = Queue)]
pub struct QueueView {
    /// The queue's name.
    pub name: String,
    /// The queue's share of a busy cluster, relative to the other queues' weights.
    pub weight: f64,
    /// What the queue is to get before any queue gets more than its own guarantee.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub guarantee: Quantities,
    /// The most that the queue may use.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub limit: Quantities,
    /// The only Mesos role that the queue's jobs run in, if it has one.
    #[schema(required)]
    pub role: Option<String>,
    /// What the queue's jobs and frameworks use.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub used: Quantities,
    /// What the queue's frameworks hold in offers. It is counted only if the queue has a limit.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub offered: Quantities,
    /// The queue's dominant share: the largest fraction that it uses of any one of the cluster's resources.
    pub share: f64,
    /// The queue's weight as a fraction of the weights of all the queues that use or wait for anything. It is 0 for
    /// a queue that does neither.
    pub fair_share: f64,
    /// How many tasks of the queue's jobs and frameworks have not ended.
    pub running: u64,
    /// How many tasks of the queue's jobs wait.
    pub waiting: u64,
    /// For how many seconds the longest-waiting of those has waited, or 0 if none waits.
    pub longest_wait_seconds: f64,
    /// The five jobs and frameworks of the queue that hold most, the largest first.
    pub holders: Vec<HolderView>,
    /// The room that preemption keeps for the queue's waiting tasks.
    pub claims: Vec<ClaimView>,
}

/// A job or a framework that holds resources.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = Holder)]
pub struct HolderView {
    /// The name of the job or the framework.
    pub name: String,
    /// `job` or `framework`.
    pub kind: String,
    /// Its queue.
    pub queue: String,
    /// Whether its tasks may be preempted.
    pub preemptible: bool,
    /// What it holds. A framework's outstanding offers count, if its queue has a limit.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub holds: Quantities,
}

/// Room on an agent that is kept for one waiting task.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = Claim)]
pub struct ClaimView {
    /// The waiting task's job.
    pub job: String,
    /// The agent's hostname.
    pub hostname: String,
    /// `preempt` if tasks are killed for the room, or `keep` if they are left to end by themselves.
    pub kind: String,
}

/// What a job's queue has to do with its wait.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct QueueWait {
    /// The job's queue.
    pub queue: QueueView,
    /// `limit` if the queue is at its limit, or `share` if other queues go first.
    #[schema(required)]
    pub cause: Option<String>,
    /// That cause, and what preemption does for the job, in sentences.
    pub notes: Vec<String>,
    /// Who holds most of what the job waits for: within its queue at a limit, and otherwise in the whole cluster.
    pub holders: Vec<HolderView>,
}

/// For whom a task has given way.
#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = PreemptedFor)]
pub struct PreemptedForView {
    /// The job that got the room.
    pub job: String,
    /// The queue of that job.
    pub queue: String,
}
