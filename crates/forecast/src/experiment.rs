//! A workload under one config: what is the same for every seed.

use std::collections::BTreeSet;
use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use haggle_engine::{Planner, Submission, check_appetite};
use haggle_model::policy::{Policies, PolicyError, Stage};
use haggle_model::{JobSpec, Queues};

use crate::forecast::PolicyCosts;
use crate::workload::Workload;

/// How the simulated cluster behaves, apart from its policies.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The roles that haggle subscribes with. With none, it has those that the workload names.
    pub roles: Vec<String>,
    /// The role that haggle has if the workload names none either.
    pub default_role: String,
    /// The milliseconds between two of the master's allocations.
    pub allocation_interval: NonZeroU64,
    /// How long after its launch each task is running. With `None`, a recorded task takes as long as it did.
    pub launch_delay: Option<Duration>,
}

/// A workload whose jobs have been put to one config's policies.
pub struct Experiment<'a> {
    /// What the config is called in the results.
    pub name: String,
    pub(crate) workload: &'a Workload,
    pub(crate) policies: Arc<Policies>,
    pub(crate) settings: Settings,
    /// Each of the workload's jobs with its defaults, or why the policies refuse it.
    pub(crate) admitted: Vec<Result<JobSpec, PolicyError>>,
    /// What the admission stage has cost.
    pub(crate) admission_costs: PolicyCosts,
}

impl<'a> Experiment<'a> {
    /// Admits each job as of the time of its submission. Fails if a job from a file has keys that the
    /// policies cannot use, or if a reservation policy wants a role that haggle does not have.
    pub fn new(
        name: String,
        workload: &'a Workload,
        policies: Arc<Policies>,
        mut settings: Settings,
    ) -> Result<Self> {
        let mut planner = Planner::default();
        let mut admission_costs = PolicyCosts::default();
        let mut admitted = Vec::with_capacity(workload.jobs.len());
        for job in &workload.jobs {
            let now = workload.start + Duration::from_millis(job.submit_at);
            let review =
                planner.review_submission(&policies, now, &Submission::New(job.draft.clone()));
            admission_costs.add(review.policy_usage());
            let result = review.into_job().and_then(|job| {
                planner.check_job(&policies, &job)?;
                let mut job = Arc::unwrap_or_clone(job);
                job.drop_command();
                Ok(job)
            });
            match (result, &job.place) {
                (Err(error), Some(place)) if !error.is_from_admission() => {
                    return Err(error).context(place.clone());
                }
                (result, _) => admitted.push(result),
            }
        }

        if settings.roles.is_empty() {
            settings.roles = roles(workload, &admitted, policies.queues(), &settings.default_role);
        }
        for policy in policies.stage(Stage::Reservation) {
            check_appetite(
                policy,
                policies.data().get(&policy.name),
                workload.start,
                &settings.roles,
            )
            .context("give each role of a reservation policy with --role")?;
        }
        Ok(Self { name, workload, policies, settings, admitted, admission_costs })
    }

    /// The roles that haggle subscribes with.
    pub fn roles(&self) -> &[String] {
        &self.settings.roles
    }
}

/// The roles that the workload or its jobs name, or else `default_role`.
fn roles(
    workload: &Workload,
    admitted: &[Result<JobSpec, PolicyError>],
    queues: &Queues,
    default_role: &str,
) -> Vec<String> {
    let of_jobs = admitted.iter().flatten().filter_map(|job| job.placement.role.as_deref());
    let mut roles: BTreeSet<&str> =
        of_jobs.chain(workload.roles.iter().map(String::as_str)).collect();
    // A job without a role stays out of the roles of other queues, so it needs one that no queue has.
    let is_of_a_queue =
        |role: &&str| queues.iter().any(|(_, queue)| queue.role.as_deref() == Some(role));
    let is_any_job_without_role = admitted.iter().flatten().any(|job| job.placement.role.is_none());
    if roles.is_empty() || (is_any_job_without_role && roles.iter().all(is_of_a_queue)) {
        roles.insert(default_role);
    }
    roles.into_iter().map(str::to_owned).collect()
}
