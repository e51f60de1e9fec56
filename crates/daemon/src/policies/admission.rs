//! Having the live policies check a job before it is queued.

use std::sync::{Arc, Mutex};

use haggle_engine::Planner;
use haggle_model::policy::PolicyError;
use haggle_model::{JobSpec, PolicySet};
use haggle_util::{RequestError, blocking, lock};
use tokio::sync::{RwLock, RwLockWriteGuard, watch};

use crate::actor::AdmittedJob;

/// The most planners that are kept, with their policies' instances, for the next submissions.
const MAX_IDLE_PLANNERS: usize = 4;

/// Checks new jobs against the live policies.
pub(super) struct Admission {
    policy_set: watch::Receiver<Arc<PolicySet>>,
    /// Held for reading from a job's admission until it is queued, and for writing while a swap is
    /// checked against the queue and published. So no job gets in that the new policies have not seen.
    swap_lock: Arc<RwLock<()>>,
    idle_planners: Mutex<Vec<Planner>>,
}

impl Admission {
    pub(super) fn new(policy_set: watch::Receiver<Arc<PolicySet>>) -> Self {
        Self { policy_set, swap_lock: Arc::default(), idle_planners: Mutex::default() }
    }

    /// Has the live policies check `job`. The inner error is their refusal.
    pub(super) async fn admit(
        &self,
        job: JobSpec,
    ) -> Result<Result<AdmittedJob, PolicyError>, RequestError> {
        let guard = self.swap_lock.clone().read_owned().await;
        let policies = self.policy_set.borrow().policies.clone();
        let mut planner = lock(&self.idle_planners).pop().unwrap_or_default();
        let (planner, admitted) = blocking(move || {
            let admitted = planner.admit(&policies, &job).map(|()| AdmittedJob::new(job, guard));
            (planner, admitted)
        })
        .await?;
        let mut idle = lock(&self.idle_planners);
        idle.truncate(MAX_IDLE_PLANNERS - 1);
        idle.push(planner);
        Ok(admitted)
    }

    /// Waits until every admitted job is queued, and admits no other until the guard is dropped.
    pub(super) async fn pause(&self) -> RwLockWriteGuard<'_, ()> {
        self.swap_lock.write().await
    }
}
