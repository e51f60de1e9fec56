//! The WIT in the engine's own types. `wit/` documents what each call means.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use haggle_mesos::Agent;
use haggle_mesos::proto::Resource;
use haggle_resources::{Amount, Scalar, Slice};
use serde::{Deserialize, Serialize};

use super::{AgentProjection, Manifest};
use crate::caps::Caps;
use crate::holding::Quantities;
use crate::job::{Identity, JobKind};
use crate::need::Need;
use crate::time::Timestamp;

/// A policy's code.
pub trait Component: Debug + Send + Sync {
    /// What it says about itself.
    fn manifest(&self) -> &Manifest;

    /// The SHA-256 of its bytes, in hex.
    fn digest(&self) -> &str;

    /// Its bytes.
    fn bytes(&self) -> &[u8];

    /// A new instance, which logs as `name`. The first may have to wait for the compiler.
    fn instantiate(&self, name: &str, limits: Limits) -> Result<Box<dyn Guest>, Fault>;
}

/// A running instance of a policy. After a fault it must be dropped.
pub trait Guest: Send {
    /// `setup.configure`.
    fn configure(&mut self, settings: &str) -> Result<Result<Interest, String>, Fault>;

    /// `setup.put-job`.
    fn put_job(&mut self, id: u32, job: &JobView) -> Result<Result<Interest, String>, Fault>;

    /// `setup.put-agents`.
    fn put_agents(&mut self, agents: Vec<(u32, Agent)>) -> Result<(), Fault>;

    /// `setup.put-kinds`.
    fn put_kinds(&mut self, kinds: &[(u32, &Resource)]) -> Result<(), Fault>;

    /// `constraint.evaluate`.
    fn evaluate(&mut self, batch: Batch<'_>) -> Result<ConstraintResult, Fault>;

    /// `partition.carve`. A slice's index is a position in `sources`.
    fn carve(
        &mut self,
        job: u32,
        agent: u32,
        needs: &[Need],
        sources: &[Source<'_>],
    ) -> Result<Result<Vec<Slice>, String>, Fault>;

    /// `decline.refuse`.
    fn refuse(&mut self, question: &DeclineRequest) -> Result<Option<Duration>, Fault>;

    /// `reservation.review`.
    fn review(
        &mut self,
        now: Timestamp,
        holdings: &[HoldingView<'_>],
    ) -> Result<ReviewResult, Fault>;

    /// `reservation.reserve`. A slice's index is a position in `sources`.
    fn reserve(
        &mut self,
        opening: Opening<'_>,
        agent: u32,
        role: &str,
        needs: &[Need],
        sources: &[Source<'_>],
    ) -> Result<Result<Vec<Slice>, String>, Fault>;

    /// The fuel burnt since this was last asked: in all, and beyond what the calls' items were
    /// entitled to.
    fn take_fuel(&mut self) -> (u64, u64);
}

/// A trap, an exhausted limit, or an answer that breaks the contract.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Fault(pub String);

/// What one policy may use. The defaults suit a policy written in Rust.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Fuel for any one call. A unit is about one WebAssembly instruction.
    pub fuel: u64,
    /// More fuel for each item that a call carries.
    pub fuel_per_item: u64,
    /// MiB of memory.
    pub memory_mib: u32,
    /// KiB in any one result.
    pub result_kib: u32,
    /// Seconds of CPU to compile it.
    pub compile_seconds: u32,
    /// MiB of memory to compile it.
    pub compile_mib: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            fuel: 20_000_000,
            fuel_per_item: 100_000,
            memory_mib: 128,
            result_kib: 1024,
            compile_seconds: 120,
            compile_mib: 1024,
        }
    }
}

/// What a policy's answers depend on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Interest {
    /// The parts of an agent.
    pub projection: AgentProjection,
    /// The scalars whose free amounts it needs.
    pub resources: Vec<String>,
    /// Whether it needs the job's placements.
    pub placements: bool,
    /// Whether its scores count.
    pub scores: bool,
    /// Whether each instance runs only on a holding of its own.
    pub tenancy: bool,
    /// The volume that such a holding has.
    pub volume: Option<Volume>,
}

/// A persistent volume.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Volume {
    /// Its size in MiB.
    pub size: Scalar,
    /// Where a task finds it, relative to its sandbox.
    pub container_path: String,
}

/// As much of a job as one policy sees.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct JobView {
    /// Where it came from.
    pub kind: JobKind,
    /// The policy's keys, as JSON.
    pub options: String,
    /// Its name, if the manifest asks.
    pub name: Option<String>,
    /// What it asks for, if the manifest asks.
    pub demand: Option<DemandView>,
}

/// What a job asks for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum DemandView {
    /// Tasks of a known size.
    Tasks {
        /// The role that it must run in.
        role: Option<Arc<str>>,
        /// Its priority, as the bits of a double.
        priority_bits: u64,
        /// What each task needs.
        needs: Vec<Need>,
    },
    /// Whatever a framework behind the gateway likes, up to its caps.
    Framework(Identity, Caps),
}

/// One job, and candidates for its next task.
#[derive(Clone, Debug)]
pub struct Batch<'a> {
    /// The job.
    pub job: u32,
    /// The time.
    pub now: Timestamp,
    /// The candidates' agents.
    pub candidates: Vec<u32>,
    /// A row of thousandths for each candidate.
    pub free: Vec<u64>,
    /// Agents, and how many of the job's tasks are on each.
    pub placements: &'a [(u32, u32)],
}

/// A constraint's unchecked answer to a [`Batch`].
#[derive(Clone, Debug)]
pub struct ConstraintResult {
    /// A score, or a position in `reasons`.
    pub verdicts: Vec<Result<f64, u32>>,
    /// Why candidates were rejected.
    pub reasons: Vec<String>,
    /// When a verdict may change.
    pub valid_until: Option<Timestamp>,
}

/// What is free of one offered resource.
#[derive(Clone, Copy, Debug)]
pub struct Source<'a> {
    /// The position of the need that it can serve.
    pub need: usize,
    /// Its kind.
    pub kind: u32,
    /// The amount.
    pub free: &'a Amount,
}

/// An offer that is going back to the master.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DeclineRequest {
    /// Its agent.
    pub agent: u32,
    /// Whether it is what an ACCEPT leaves over.
    pub leftover: bool,
    /// How many of the agent's offers in a row went unused before it.
    pub streak: u32,
    /// Jobs, and what keeps each off it.
    pub waiters: Vec<(u32, Obstacles)>,
    /// The refusal that a framework behind the gateway asked for.
    pub requested: Option<Duration>,
}

/// As much of a holding as its policy sees.
#[derive(Clone, Copy, Debug)]
pub struct HoldingView<'a> {
    /// Its agent.
    pub agent: u32,
    /// False while the master has lost that.
    pub reachable: bool,
    /// Its role.
    pub role: &'a str,
    /// What has become of the instance that it is for.
    pub tenant: Option<Tenancy>,
    /// Its scalars, less whatever is being released.
    pub keeps: &'a Quantities,
}

/// What has become of the instance that a holding is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tenancy {
    /// It runs, or is to run.
    Active,
    /// Its job has ended.
    Ended,
    /// Its job was scaled down past it.
    ScaledDown,
}

/// A policy's unchecked review of its holdings.
#[derive(Clone, Debug)]
pub struct ReviewResult {
    /// Positions among the holdings, and what to keep of each.
    pub trims: Vec<(usize, Quantities)>,
    /// What it wants more of.
    pub appetites: Vec<Appetite>,
    /// When to review again.
    pub valid_until: Option<Timestamp>,
}

/// Scalars that a policy would like to be shown in a role's offers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Appetite {
    /// The role.
    pub role: Arc<str>,
    /// The scalars' names.
    pub resources: Vec<String>,
}

/// For whom something could be reserved, and what the policy has already.
#[derive(Clone, Copy, Debug)]
pub struct Opening<'a> {
    /// A job one of whose instances has no holding.
    pub applicant: Option<u32>,
    /// The sum of the policy's holdings without a tenant, on this agent.
    pub held_here: &'a Quantities,
    /// The same on all agents that are reachable.
    pub held_in_all: &'a Quantities,
}

bitflags::bitflags! {
    /// Everything that keeps a job from putting one more task on an offer.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct Obstacles: u16 {
        /// It had no instance waiting when the round began.
        const IDLE = 1;
        /// It has none waiting now.
        const SATISFIED = 1 << 1;
        /// The offer is for another role.
        const ROLE = 1 << 2;
        /// A constraint rejects the agent.
        const CONSTRAINT = 1 << 3;
        /// One more task would take it over a cap.
        const CAP = 1 << 4;
        /// The offer is too small.
        const RESOURCES = 1 << 5;
    }
}
