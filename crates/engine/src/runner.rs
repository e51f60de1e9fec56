//! Running one policy: its instance, its fuel for the round, and a cache of its answers.
//!
//! A round never calls a [`Guest`] itself. It asks a [`PolicyRunner`], which:
//!
//! 1. turns the question's jobs, agents and resources into handles (`tables`), so that things which
//!    look alike to the policy make the same question;
//! 2. returns a cached answer, if there is one;
//! 3. otherwise starts an instance if need be, and gives it any handle that it lacks (`instance`);
//! 4. makes the call, charges its fuel to the job whose turn it is (`fuel`), and checks the answer.
//!
//! A call that faults loses its instance, but not the handles or the cached answers.
//!
//! Each stage's questions have a module: `admission`, `verdicts` for constraints, `slices` for partitioning and
//! reserving, `review` for the review of holdings, `decline` for refusals, and `sharing` for queues and preemption.

mod admission;
mod decline;
mod fuel;
mod instance;
mod intern;
mod offer_handles;
mod placements;
mod review;
mod sharing;
mod slices;
mod tables;
mod trial;
mod verdicts;

use std::sync::Arc;
use std::time::Duration;

use haggle_mesos::Offer;
use haggle_model::policy::{
    AgentHandle, ConfiguredPolicy, Fault, Guest, Interest, JobField, JobHandle, JobView,
    PolicyData, PolicyMessage, Stage,
};
use haggle_model::{JobSpec, Timestamp, earliest, impossible};

pub(crate) use self::fuel::{FuelMeter, SpentTurn};
use self::instance::{GuestInstance, References};
use self::offer_handles::OfferHandles;
pub(crate) use self::placements::JobTasks;
use self::placements::PlacementList;
pub use self::review::HoldingInfo;
pub(crate) use self::slices::{Selection, SliceQuestion};
pub(crate) use self::tables::ProjectionId;
use self::tables::{HandleTables, Inputs};
pub use self::trial::refuses_job;
pub(crate) use self::trial::start;
pub(crate) use self::verdicts::Verdict;
use crate::cluster::RoundCluster;
use crate::reason::Cause;

/// After how long an offer is asked for again, if its agent's totals were not known yet.
const TOTALS_RETRY: Duration = Duration::from_secs(1);

/// The most candidates, agents or kinds in one call.
const MAX_BATCH: usize = 1024;

/// The most distinct faults that are reported of one policy in one round.
const MAX_REPORTED_FAULTS: usize = 8;

/// How far a planner departs from normal operation, in order to test a policy or the planner itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CheckMode {
    /// Normal operation, as in the daemon.
    #[default]
    Normal,
    /// Policies are shown everything, whatever they say that they depend on. Decisions differ from
    /// the normal ones only if a policy has understated its interest.
    FullInput,
    /// No answer is cached and no shortcut is taken. Decisions must never differ from the normal ones.
    NoCache,
}

/// What one policy cost in one round.
#[derive(Clone, Debug)]
pub struct PolicyUsage {
    /// The stage that the policy served.
    pub stage: Stage,
    /// The policy.
    pub policy: Arc<ConfiguredPolicy>,
    /// The fuel that the policy used.
    pub fuel: u64,
    /// For a constraint, how many verdicts the round has needed, cached ones included.
    pub verdicts: u64,
    /// The policy's distinct faults, up to eight.
    pub faults: Vec<PolicyMessage>,
}

/// What stays the same throughout a round. A "position" is an index into `offers`.
#[derive(Clone, Copy)]
pub(crate) struct RoundContext<'a> {
    pub(crate) now: Timestamp,
    pub(crate) offers: &'a [Offer],
    pub(crate) cluster: &'a RoundCluster,
}

/// How large a round is, and whether it is bounded.
#[derive(Clone, Copy, Default)]
pub(crate) struct RoundShape {
    pub(crate) offers: usize,
    /// The number of the round's jobs and holdings.
    pub(crate) others: usize,
    pub(crate) is_bounded: bool,
}

/// A job that a policy has accepted.
pub(crate) struct AcceptedJob {
    pub(crate) handle: JobHandle,
    /// What the policy's answers about the job depend on.
    pub(crate) interest: Arc<Interest>,
}

/// Runs one policy for one stage. It lasts from round to round.
pub(crate) struct PolicyRunner {
    pub(crate) policy: Arc<ConfiguredPolicy>,
    /// The policy's data file. Other data needs another runner, since every answer may change.
    pub(crate) data: Option<PolicyData>,
    /// `None` before the first call, and after a fault.
    instance: Option<GuestInstance>,
    tables: HandleTables,
    /// The most offers, jobs and holdings that any round has had, which bounds `tables`.
    largest_round: usize,

    // The other fields are reset for each round.
    check_mode: CheckMode,
    offer_handles: OfferHandles,
    placements: PlacementList,
    pub(crate) fuel: FuelMeter,
    verdict_count: u64,
    /// Why no instance could be started. That is not tried again in the same round.
    start_failure: Option<PolicyMessage>,
    faults: Vec<PolicyMessage>,
    /// The earliest time at which a refusal or a reservation of this round may change.
    valid_until: Option<Timestamp>,
}

impl RoundShape {
    /// A round that checks one job, and has no offers.
    pub(crate) const ONE_JOB: Self = Self { offers: 0, others: 1, is_bounded: false };
}

impl RoundContext<'_> {
    /// Whether the master is about to be asked for the totals of the agent at `position`.
    pub(crate) fn awaits_totals(&self, position: usize) -> bool {
        self.offers.get(position).is_some_and(|offer| self.cluster.awaits_totals(offer.agent()))
    }
}

impl PolicyRunner {
    pub(crate) fn new(policy: Arc<ConfiguredPolicy>, data: Option<PolicyData>) -> Self {
        Self {
            fuel: FuelMeter::new(policy.limits, 0, false),
            policy,
            data,
            instance: None,
            tables: HandleTables::default(),
            largest_round: 0,
            check_mode: CheckMode::Normal,
            offer_handles: OfferHandles::default(),
            placements: PlacementList::default(),
            verdict_count: 0,
            start_failure: None,
            faults: Vec::new(),
            valid_until: None,
        }
    }

    /// Starts a round.
    ///
    /// Handles are never dropped one at a time. Once there are many more than any round has needed,
    /// the runner starts again with a new instance and empty tables, which keeps memory level.
    pub(crate) fn begin_round(&mut self, shape: RoundShape, check_mode: CheckMode) {
        let size = shape.offers + shape.others;
        self.largest_round = self.largest_round.max(size);
        if self.tables.is_oversized(self.largest_round) {
            *self =
                Self { largest_round: size, ..Self::new(self.policy.clone(), self.data.take()) };
        }
        self.tables.trim_slice_answers(self.largest_round);
        self.check_mode = check_mode;
        self.offer_handles.clear();
        self.faults.clear();
        self.valid_until = None;
        self.placements = PlacementList::default();
        self.fuel = FuelMeter::new(self.policy.limits, shape.offers, shape.is_bounded);
        self.verdict_count = 0;
        self.start_failure = None;
    }

    /// The earliest time at which a refusal or a reservation of this round may change.
    pub(crate) fn valid_until(&self) -> Option<Timestamp> {
        self.valid_until
    }

    /// What the policy has cost in this round, or `None` if it has neither run nor faulted.
    pub(crate) fn usage(&self, stage: Stage) -> Option<PolicyUsage> {
        if self.fuel.used() == 0 && self.faults.is_empty() {
            return None;
        }
        Some(PolicyUsage {
            stage,
            policy: self.policy.clone(),
            fuel: self.fuel.used(),
            verdicts: self.verdict_count,
            faults: self.faults.clone(),
        })
    }

    /// Drops the cached answers, and keeps the instance and the handles.
    pub(crate) fn forget_answers(&mut self) {
        self.tables.forget_answers();
    }

    /// Has the policy check `job`, unless it has accepted one that looks the same. A policy that then
    /// asks for more of the job, such as `waiting_since`, is shown that under another handle.
    pub(crate) fn put_job(
        &mut self,
        job: &JobSpec,
        waiting_since: Option<Timestamp>,
    ) -> Result<AcceptedJob, PolicyMessage> {
        let fields = self.job_fields(job)?;
        let accepted = self.put_view(self.policy.view(job, &fields))?;
        if accepted.interest.waiting && waiting_since.is_some() {
            return self.put_view(JobView { waiting_since, ..self.policy.view(job, &fields) });
        }
        Ok(accepted)
    }

    /// The fields of `job` that the policy is shown. They are the same for all jobs with the same keys.
    pub(crate) fn job_fields(&mut self, job: &JobSpec) -> Result<Vec<JobField>, PolicyMessage> {
        if self.check_mode == CheckMode::FullInput {
            return Ok(JobField::ALL.to_vec());
        }
        let manifest = self.policy.component.manifest();
        let mut fields = manifest.job_fields.clone();
        if manifest.job_fields_on_request {
            let interest = self.put_view(self.policy.view(job, &[]))?.interest;
            if !interest.job_fields.iter().all(|field| fields.contains(field)) {
                let error =
                    "its interest asks for a job field that its manifest's `job_fields` lacks";
                return Err(self.report(&Fault::InvalidAnswer(error.to_owned())));
            }
            fields.retain(|field| interest.job_fields.contains(field));
        }
        Ok(fields)
    }

    /// The projection for questions that are not about one job. The policy states it when it is
    /// configured, so this starts an instance if there is none.
    pub(crate) fn default_projection(&mut self) -> Result<ProjectionId, PolicyMessage> {
        Ok(self.default_inputs()?.projection)
    }

    /// Fails if the policy would be told that the totals of the agent at `position` are unknown, only
    /// because the master has not been asked yet. The offer is then decided a moment later.
    pub(crate) fn require_totals(
        &mut self,
        wants_totals: bool,
        context: RoundContext<'_>,
        position: usize,
    ) -> Result<(), Cause> {
        if wants_totals && context.awaits_totals(position) {
            self.expire_at(Some(context.now + TOTALS_RETRY));
            return Err(Cause::AwaitingTotals);
        }
        Ok(())
    }

    /// The handle of the agent of the offer at `position`, as seen through `projection`.
    #[inline]
    pub(crate) fn agent_handle_at(
        &mut self,
        projection: ProjectionId,
        context: RoundContext<'_>,
        position: usize,
    ) -> AgentHandle {
        self.offer_handles.agent(&mut self.tables, projection, context, position)
    }

    /// The handle of the agent of the offer at `position`, as it is shown in questions about `job`.
    pub(crate) fn agent_handle_for(
        &mut self,
        job: JobHandle,
        context: RoundContext<'_>,
        position: usize,
    ) -> AgentHandle {
        self.agent_handle_at(self.tables.job_inputs(job).projection, context, position)
    }

    fn put_view(&mut self, view: JobView) -> Result<AcceptedJob, PolicyMessage> {
        let handle = self.tables.job_handle(view);
        if !self.tables.is_accepted(handle) {
            self.call(References { jobs: &[handle], ..References::default() }, |_| Ok(()))?;
        }
        Ok(AcceptedJob { handle, interest: self.tables.interest(handle) })
    }

    /// What the policy asks for in questions that are not about one job. This starts an instance if
    /// there is none.
    fn default_inputs(&mut self) -> Result<Inputs, PolicyMessage> {
        if self.instance.is_none() {
            self.call(References::default(), |_| Ok(()))?;
        }
        let Some(instance) = &self.instance else {
            impossible!("a successful call left no instance");
            return Ok(Inputs::default());
        };
        Ok(instance.default_inputs)
    }

    fn expire_at(&mut self, time: Option<Timestamp>) {
        self.valid_until = earliest(self.valid_until, time);
    }

    /// Fails if the policy cannot be asked a stage's question now. A policy in quarantine still checks
    /// jobs, but is asked no questions.
    fn check_can_ask(&mut self) -> Result<(), PolicyMessage> {
        if self.policy.quarantined {
            return Err(self.report(&Fault::Quarantined));
        }
        self.check_can_call()
    }

    fn check_can_call(&mut self) -> Result<(), PolicyMessage> {
        if let Some(message) = &self.start_failure {
            return Err(message.clone());
        }
        self.fuel.allow_call().map_err(|fault| self.report(&fault))
    }

    /// Asks the policy a stage's question.
    fn ask<T>(
        &mut self,
        references: References<'_>,
        question: impl FnMut(&mut dyn Guest) -> Result<T, Fault>,
    ) -> Result<T, PolicyMessage> {
        self.check_can_ask()?;
        self.call(references, question)
    }

    /// Makes one call to the guest. Before that, it starts an instance if there is none, and puts
    /// those of `references` that the instance lacks.
    ///
    /// An instance keeps every job that it is given, so it may run out of memory for what earlier jobs
    /// have used. The call is then made again on a new instance, and only that attempt counts.
    fn call<T>(
        &mut self,
        references: References<'_>,
        mut call: impl FnMut(&mut dyn Guest) -> Result<T, Fault>,
    ) -> Result<T, PolicyMessage> {
        self.check_can_call()?;
        loop {
            let mut instance = match self.instance.take() {
                Some(instance) => instance,
                None => self.start_instance()?,
            };
            let result = instance
                .put(references, &mut self.tables, &mut self.fuel)
                .and_then(|()| call(&mut *instance.guest));
            self.fuel.charge(instance.guest.take_fuel());
            match result {
                Ok(answer) => {
                    self.instance = Some(instance);
                    return Ok(answer);
                }
                Err(Fault::OutOfMemory(_)) if instance.has_jobs_besides(references.jobs) => {}
                Err(fault) => {
                    self.fuel.charge_fault(&fault, instance.data_size());
                    return Err(self.report(&fault));
                }
            }
        }
    }

    fn start_instance(&mut self) -> Result<GuestInstance, PolicyMessage> {
        let data = self.data.clone();
        match GuestInstance::start(&self.policy, data, &mut self.tables, self.check_mode) {
            Ok(mut instance) => {
                self.fuel.count_start(instance.guest.take_fuel());
                Ok(instance)
            }
            Err(fault) => {
                let message = self.report(&fault);
                self.start_failure = Some(message.clone());
                Err(message)
            }
        }
    }

    /// Adds `fault` to this round's faults, and returns it as a message that names the policy.
    fn report(&mut self, fault: &Fault) -> PolicyMessage {
        let message = self.policy.message(&fault.to_string());
        self.record_fault(&message);
        message
    }

    /// Adds a fault to this round's. That includes a cached fault which costs this round a decision.
    fn record_fault(&mut self, message: &PolicyMessage) {
        if self.faults.len() < MAX_REPORTED_FAULTS && !self.faults.contains(message) {
            self.faults.push(message.clone());
        }
    }
}
