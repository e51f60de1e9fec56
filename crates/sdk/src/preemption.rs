//! The preemption stage: its trait, its input and its answer.

use crate::{Agent, Cluster, Job, Policy, Timed, WaitingJob};

/// The stage that decides which tasks give way to a waiting task, or which agent is kept for it.
///
/// While tasks wait, the host holds a review whenever a job, a task or an agent has changed. It calls
/// [`select`](Self::select) once, and then [`make_room`](Self::make_room) for each selected job's tasks
/// in turn, until the answer for that job is not to preempt.
pub trait Preemption: Policy {
    /// Chooses the jobs to make room for. Returns indexes into `jobs`, the most urgent first. `jobs`
    /// are listed by priority and then by arrival.
    fn select(
        &self,
        cluster: &Cluster,
        jobs: &[WaitingJob<'_, Self::Options>],
    ) -> Timed<Vec<usize>>;

    /// Decides what to do for one waiting task. `cluster` has the effects of the earlier answers.
    fn make_room(&self, cluster: &Cluster, request: &RoomRequest<'_, Self::Options>) -> Remedy;
}

/// One waiting task, and where room could be made for it.
#[derive(Debug)]
#[non_exhaustive]
pub struct RoomRequest<'a, Options> {
    /// The task's job.
    pub job: WaitingJob<'a, Options>,
    /// How many waiting jobs of the same queue come before this one.
    pub jobs_ahead: usize,
    /// The agents that the job's constraints pass, and on which its task would fit if their tasks ended.
    pub candidates: Vec<BusyAgent<'a, Options>>,
    /// The most tasks that one answer may name.
    pub most_victims: usize,
}

/// An agent on which room could be made.
#[derive(Debug)]
#[non_exhaustive]
pub struct BusyAgent<'a, Options> {
    /// The agent, as far as the interest in the waiting job asks to see it.
    pub agent: &'a Agent,
    /// What is free or about to be, and is not kept for another task.
    pub free: Vec<u64>,
    /// The tasks whose resources the waiting task could use.
    pub tasks: Vec<RunningTask<'a, Options>>,
    /// Whether the answer may be to [keep](Remedy::Keep) this agent.
    pub may_keep: bool,
}

/// A task of one of haggle's jobs, or of a framework behind the gateway.
#[derive(Debug)]
#[non_exhaustive]
pub struct RunningTask<'a, Options> {
    /// The task's job or framework, as far as the manifest asks to see it.
    pub job: &'a Job<Options>,
    /// The index of the task's queue in [`Cluster::queues`]. A framework that no rule matches has none.
    pub queue: Option<usize>,
    /// The priority of the task's job. A framework's is 0.
    pub priority: f64,
    /// What the task holds.
    pub size: &'a [u64],
    /// When the task's job was submitted. For a retry or a framework's task, this is `launched`.
    pub queued: u64,
    /// When the task was launched, in milliseconds since the Unix epoch.
    pub launched: u64,
    /// Whether the task may be named as a victim.
    pub preemptible: bool,
}

/// What to do for a waiting task.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Remedy {
    /// Nothing.
    Wait,
    /// Kill some tasks, and keep the room for the waiting one. Each must be preemptible. Their end must
    /// let the task fit, on the agent and under its queue's limit, and none may be needless for that.
    Preempt {
        /// An index into [`RoomRequest::candidates`].
        candidate: usize,
        /// Indexes into that candidate's tasks. There are none if what is free is enough.
        victims: Vec<usize>,
    },
    /// Keep the candidate with this index for the task, as the tasks there end by themselves.
    Keep(usize),
}

impl<'a, Options> RoomRequest<'a, Options> {
    /// Creates the request for the first job of its queue, with no bound on the victims, for tests.
    pub fn new(job: WaitingJob<'a, Options>, candidates: Vec<BusyAgent<'a, Options>>) -> Self {
        Self { job, jobs_ahead: 0, candidates, most_victims: usize::MAX }
    }
}

impl<'a, Options> BusyAgent<'a, Options> {
    /// Creates an agent that may be kept, for tests.
    pub fn new(agent: &'a Agent, free: Vec<u64>, tasks: Vec<RunningTask<'a, Options>>) -> Self {
        Self { agent, free, tasks, may_keep: true }
    }

    /// How much of each resource must be freed for a task of this `size` to fit.
    pub fn shortfall(&self, size: &[u64]) -> Vec<u64> {
        size.iter().zip(&self.free).map(|(needed, free)| needed.saturating_sub(*free)).collect()
    }
}

impl<'a, Options> RunningTask<'a, Options> {
    /// Creates a preemptible task of this `size`, in the first queue, for tests.
    pub fn new(job: &'a Job<Options>, size: &'a [u64]) -> Self {
        Self { job, queue: Some(0), priority: 0.0, size, queued: 0, launched: 0, preemptible: true }
    }
}
