//! Having the live policies check a job, or a change to one, before the scheduler takes it.

use std::sync::{Arc, Mutex};

use haggle_api::RefusedJob;
use haggle_engine::{HoldingChange, Planner, Submission, UpdateBasis};
use haggle_input::job::draft_of;
use haggle_model::policy::{Policies, PolicyError};
use haggle_model::{JobSpec, PolicySet};
use haggle_util::{RequestError, blocking, clock, lock};
use tokio::sync::{RwLock, RwLockWriteGuard, Semaphore, watch};

use crate::actor::AdmittedJob;
use crate::rounds::RoundRunner;

/// The most submissions that are checked at once. Each has a planner, with its own instances of the policies.
const MAX_PLANNERS: usize = 4;

/// Checks submissions against the live policies.
pub(super) struct Admission {
    policy_set: watch::Receiver<Arc<PolicySet>>,
    rounds: Arc<RoundRunner>,
    /// Held for reading from a job's admission until it is queued, and for writing while a swap is
    /// checked against the queue and published. So no job gets in that the new policies have not seen.
    swap_lock: Arc<RwLock<()>>,
    idle_planners: Mutex<Vec<Planner>>,
    turns: Arc<Semaphore>,
}

impl Admission {
    pub(super) fn new(
        policy_set: watch::Receiver<Arc<PolicySet>>,
        rounds: Arc<RoundRunner>,
    ) -> Self {
        Self {
            policy_set,
            rounds,
            swap_lock: Arc::default(),
            idle_planners: Mutex::default(),
            turns: Arc::new(Semaphore::new(MAX_PLANNERS)),
        }
    }

    /// Runs the admission stage on `submission`, and has the other stages check the job unless it is only scaled or
    /// restarted. The inner error is their refusal. The job is also checked against the holdings in `basis`.
    pub(super) async fn admit(
        &self,
        submission: Submission,
        basis: Option<&UpdateBasis>,
    ) -> Result<Result<AdmittedJob, PolicyError>, RequestError> {
        let turn = self.turns.clone().acquire_owned().await;
        let guard = self.swap_lock.clone().read_owned().await;
        let policies = self.policy_set.borrow().policies.clone();
        let rounds = self.rounds.clone();
        let basis = basis.filter(|basis| !basis.holdings.is_empty()).cloned();
        let admit = move |planner: &mut Planner| {
            let is_known = matches!(&submission, Submission::Change { job, previous } if job.has_same_tasks(previous));
            let job = rounds.review_submission(planner, &policies, submission).into_job()?;
            if !is_known {
                planner.check_job(&policies, &job)?;
            }
            let mut holding_change = Ok(HoldingChange::Keep);
            if let Some(UpdateBasis { job: previous, holdings, .. }) = &basis
                && !job.has_same_tasks(previous)
            {
                holding_change =
                    planner.check_holdings(&policies, clock::now(), holdings, previous, &job);
            }
            Ok(AdmittedJob::new(job, holding_change, guard))
        };
        let mut planner = lock(&self.idle_planners).pop().unwrap_or_default();
        // The turn goes with the work, which goes on even if the request is cancelled.
        let (admitted, planner, _turn) =
            blocking(move || (admit(&mut planner), planner, turn)).await?;
        lock(&self.idle_planners).push(planner);
        Ok(admitted)
    }

    /// Waits until every admitted job is queued, and admits no other until the guard is dropped.
    pub(super) async fn pause(&self) -> RwLockWriteGuard<'_, ()> {
        self.swap_lock.write().await
    }
}

/// Those of `live_jobs` that the admission stage of `policies` would refuse if they were submitted now. This
/// runs policies, so it blocks.
pub(super) fn would_refuse(live_jobs: Vec<Arc<JobSpec>>, policies: &Policies) -> Vec<RefusedJob> {
    let mut planner = Planner::default();
    let mut refused = Vec::new();
    for job in live_jobs {
        let submission = Submission::New(draft_of(job.clone(), None));
        if let Err(error) =
            planner.review_submission(policies, clock::now(), &submission).into_job()
        {
            refused.push(RefusedJob { job: job.name.to_string(), message: error.to_string() });
        }
    }
    refused
}
