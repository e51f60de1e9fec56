//! The two traits through which the engine runs a policy. They mirror the WIT in `wit/`, which
//! documents what each call means.

use std::fmt::Debug;
use std::time::Duration;

use haggle_mesos::proto::Resource;

use super::{
    AdmissionRequest, AgentHandle, AgentView, Batch, ConstraintResult, DeclineRequest, Fault,
    FuelUsed, HoldingView, Interest, JobHandle, JobView, KindHandle, Limits, Manifest,
    ReserveRequest, ReviewResult, RoomAnswer, RoomRequest, SharingView, SliceAnswer, Source,
    WaitingJob,
};
use crate::need::Need;
use crate::time::{Timed, Timestamp};

/// A policy's code.
pub trait Component: Debug + Send + Sync {
    /// The component's description of itself.
    fn manifest(&self) -> &Manifest;

    /// The SHA-256 of the component's bytes, in hexadecimal.
    fn digest(&self) -> &str;

    /// The component's WebAssembly.
    fn bytes(&self) -> &[u8];

    /// Starts a new instance, which logs as `name`. The first call may wait for the compiler.
    fn instantiate(&self, name: &str, limits: Limits) -> Result<Box<dyn Guest>, Fault>;
}

/// A running instance of a policy. After any call returns a [`Fault`], the guest must be dropped.
///
/// [`configure`](Self::configure) is called first, and once. A handle is always given to one of the
/// `put_*` methods before another call refers to it. A guest implements only the methods of the
/// stages that it serves: the others return [`Fault::StageNotServed`].
///
/// Where a method returns two nested results, the inner error is no fault. It is the policy saying
/// no, in its own words.
pub trait Guest: Send {
    /// Gives the policy its settings, as a JSON object (`setup.configure`). The interest that it
    /// returns applies to questions that are not about one job.
    fn configure(&mut self, settings: &str) -> Result<Result<Interest, String>, Fault>;

    /// Has the policy check a job and keep it (`setup.put-job`). The interest that it returns
    /// applies to questions about that job.
    fn put_job(
        &mut self,
        handle: JobHandle,
        job: &JobView,
    ) -> Result<Result<Interest, String>, Fault>;

    /// Has the policy keep some agents (`setup.put-agents`).
    fn put_agents(&mut self, agents: Vec<(AgentHandle, AgentView)>) -> Result<(), Fault>;

    /// Has the policy keep some kinds of resource (`setup.put-kinds`). The amounts are ignored.
    fn put_kinds(&mut self, kinds: &[(KindHandle, &Resource)]) -> Result<(), Fault>;

    /// Gives the policy the text of its data file (`data.set-data`). A guest that reads no data
    /// accepts any.
    fn set_data(&mut self, _json: &str) -> Result<Result<(), String>, Fault> {
        Ok(Ok(()))
    }

    /// Asks for the keys to fill in where a new job leaves them out, as a JSON object
    /// (`admission.defaults`).
    fn defaults(&mut self, _request: AdmissionRequest) -> Result<String, Fault> {
        Err(Fault::StageNotServed)
    }

    /// Asks whether a submission is admitted (`admission.approve`).
    fn approve(&mut self, _request: AdmissionRequest) -> Result<Result<(), String>, Fault> {
        Err(Fault::StageNotServed)
    }

    /// Asks in which order the first `most` of the waiting tasks are placed (`queue.order`). The answer has
    /// an index into `jobs` for each task.
    fn order(
        &mut self,
        _cluster: &SharingView<'_>,
        _jobs: &[WaitingJob],
        _most: u32,
    ) -> Result<Vec<u32>, Fault> {
        Err(Fault::StageNotServed)
    }

    /// Asks whether a job may run on each candidate, and how well it fits (`constraint.evaluate`).
    fn evaluate(&mut self, _batch: Batch<'_>) -> Result<ConstraintResult, Fault> {
        Err(Fault::StageNotServed)
    }

    /// Asks which slices of the sources meet a task's needs (`partition.carve`).
    fn carve(
        &mut self,
        _job: JobHandle,
        _agent: AgentHandle,
        _needs: &[Need],
        _sources: &[Source<'_>],
    ) -> Result<SliceAnswer, Fault> {
        Err(Fault::StageNotServed)
    }

    /// Asks for how long an offer is refused (`decline.refuse`). `None` sends no filter.
    fn refuse(&mut self, _request: &DeclineRequest) -> Result<Option<Duration>, Fault> {
        Err(Fault::StageNotServed)
    }

    /// Asks the same as [`Self::refuse`] at the time `now` (`timed-decline.refuse-at`).
    fn refuse_at(
        &mut self,
        _now: Timestamp,
        request: &DeclineRequest,
    ) -> Result<Timed<Option<Duration>>, Fault> {
        Ok(Timed { answer: self.refuse(request)?, valid_until: None })
    }

    /// Asks which of its holdings the policy would trim, and what it wants more of
    /// (`reservation.review`).
    fn review(
        &mut self,
        _now: Timestamp,
        _holdings: &[HoldingView<'_>],
    ) -> Result<ReviewResult, Fault> {
        Err(Fault::StageNotServed)
    }

    /// Asks which slices of the sources become a new holding (`reservation.reserve`).
    fn reserve(&mut self, _request: ReserveRequest<'_>) -> Result<SliceAnswer, Fault> {
        Err(Fault::StageNotServed)
    }

    /// Asks the same as [`Self::reserve`] at the time `now` (`timed-reservation.reserve-at`).
    fn reserve_at(
        &mut self,
        _now: Timestamp,
        request: ReserveRequest<'_>,
    ) -> Result<Timed<SliceAnswer>, Fault> {
        Ok(Timed { answer: self.reserve(request)?, valid_until: None })
    }

    /// Asks which of `jobs` to make room for, by their indexes (`preemption.select`).
    fn select(
        &mut self,
        _cluster: &SharingView<'_>,
        _jobs: &[WaitingJob],
    ) -> Result<Timed<Vec<u32>>, Fault> {
        Err(Fault::StageNotServed)
    }

    /// Asks what to do for one waiting task (`preemption.make-room`).
    fn make_room(
        &mut self,
        _cluster: &SharingView<'_>,
        _request: &RoomRequest,
    ) -> Result<RoomAnswer, Fault> {
        Err(Fault::StageNotServed)
    }

    /// The fuel used since the last call of [`Self::take_fuel`]. A guest that is not metered uses none.
    fn pending_fuel(&self) -> FuelUsed {
        FuelUsed::default()
    }

    /// Returns [`Self::pending_fuel`], and starts counting from zero.
    fn take_fuel(&mut self) -> FuelUsed {
        FuelUsed::default()
    }
}
