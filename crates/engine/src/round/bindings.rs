//! Putting a job to the policies that place it, and what they say in return.

use std::sync::Arc;

use haggle_model::policy::{Count, Interest, JobHandle, JobQuery, PolicyMessage, Stage, Volume};
use haggle_model::{JobSpec, Need, Timestamp, Want};

use super::Runners;
use crate::runner::AcceptedJob;

/// The handle under which each policy knows a job, and what the policies' answers depend on.
pub(super) struct JobBindings {
    /// One entry for each policy of the constraint chain.
    pub(super) constraints: Vec<Option<ConstraintBinding>>,
    /// The constraints for an instance that returns to its holding. This leaves out the policies that
    /// look at placements, running jobs or free resources: they chose where the holding is, and could now only keep
    /// the instance from ever using it.
    pub(super) constraints_on_return: Vec<Option<ConstraintBinding>>,
    /// The job's handle with the partition policy.
    pub(super) partition: JobHandle,
    /// Set if the job's instances run only on holdings of their own.
    pub(super) requirement: Option<HoldingRequirement>,
    /// Whether some constraint scores offers, so that the best offer must be found.
    pub(super) uses_scores: bool,
    /// Whether some constraint looks at where the job's tasks are, in a list or in counts.
    pub(super) uses_placements: bool,
    /// Whether some constraint reads the list of placements, so that any task can change any verdict.
    pub(super) uses_placement_list: bool,
    /// The distinct counts that the constraints ask for.
    pub(super) counts: Vec<Count>,
    /// Whether some constraint looks at an offer's free resources.
    pub(super) uses_free_resources: bool,
    /// The lists of running jobs that the policies look at.
    pub(super) job_queries: Vec<JobQuery>,
}

/// How one constraint policy is asked about a job. In a list of these, `None` skips the policy.
#[derive(Clone)]
pub(super) struct ConstraintBinding {
    pub(super) job: JobHandle,
    /// Whether the policy's scores count.
    pub(super) scores: bool,
    pub(super) interest: Arc<Interest>,
}

/// A reservation policy's demand that each instance of a job have a holding of its own.
pub(super) struct HoldingRequirement {
    /// The policy's name.
    pub(super) policy: Arc<str>,
    /// The job's handle with that policy.
    pub(super) job: JobHandle,
    /// The volume that each holding has.
    pub(super) volume: Option<Volume>,
    /// What a new holding needs: a task's needs, with the volume's size added to its disk.
    pub(super) needs: Vec<Need>,
    /// What the task itself needs of the holding, besides the volume.
    pub(super) task_needs: Vec<Need>,
}

impl JobBindings {
    /// Puts `job` to the partition, constraint and reservation policies. Fails if one refuses it.
    pub(super) fn new(
        runners: &mut Runners,
        job: &JobSpec,
        waiting_since: Option<Timestamp>,
    ) -> Result<Self, PolicyMessage> {
        let partition = runners.only(Stage::Partition).put_job(job, waiting_since)?;
        let mut bindings = Self {
            constraints: Vec::new(),
            constraints_on_return: Vec::new(),
            partition: partition.handle,
            job_queries: partition.interest.projection.jobs.clone(),
            requirement: None,
            uses_scores: false,
            uses_placements: false,
            uses_placement_list: false,
            counts: Vec::new(),
            uses_free_resources: false,
        };
        bindings.bind_constraints(runners, job, waiting_since)?;
        bindings.bind_reservations(runners, job, waiting_since)?;
        Ok(bindings)
    }

    fn bind_constraints(
        &mut self,
        runners: &mut Runners,
        job: &JobSpec,
        waiting_since: Option<Timestamp>,
    ) -> Result<(), PolicyMessage> {
        for runner in runners.chain(Stage::Constraint) {
            if !runner.policy.applies_to(job) {
                self.constraints.push(None);
                self.constraints_on_return.push(None);
                continue;
            }
            let accepted = runner.put_job(job, waiting_since)?;
            let binding = ConstraintBinding::of(&accepted);
            let interest = accepted.interest;
            let uses_free_resources = !interest.resources.is_empty();
            let applies_on_return = !interest.uses_placements()
                && interest.projection.jobs.is_empty()
                && !uses_free_resources;
            self.constraints.push(Some(binding.clone()));
            self.constraints_on_return
                .push(applies_on_return.then_some(ConstraintBinding { scores: false, ..binding }));
            self.job_queries.extend_from_slice(&interest.projection.jobs);
            self.uses_scores |= interest.scores || runner.policy.soft;
            self.uses_placements |= interest.uses_placements();
            self.uses_placement_list |= interest.placements;
            for count in &interest.counts {
                if !self.counts.contains(count) {
                    self.counts.push(count.clone());
                }
            }
            self.uses_free_resources |= uses_free_resources;
        }
        Ok(())
    }

    /// Puts `job` to every reservation policy, and keeps the demand of the first that makes one.
    fn bind_reservations(
        &mut self,
        runners: &mut Runners,
        job: &JobSpec,
        waiting_since: Option<Timestamp>,
    ) -> Result<(), PolicyMessage> {
        for runner in runners.chain(Stage::Reservation) {
            if !runner.policy.applies_to(job) {
                continue;
            }
            let AcceptedJob { handle, interest } = runner.put_job(job, waiting_since)?;
            if !interest.tenancy {
                continue;
            }
            if job.placement.executor.is_some() {
                return Err(runner.policy.message(
                    "tasks that share an `executor` cannot have reservations of their own",
                ));
            }
            if job.identity.is_some() {
                return Err(runner.policy.message(
                    "a framework has no instances to reserve for; keep a pool for its role instead",
                ));
            }
            if self.requirement.is_none() {
                self.job_queries.extend_from_slice(&interest.projection.jobs);
                let policy = runner.policy.name.clone();
                self.requirement =
                    Some(HoldingRequirement::new(policy, handle, interest.volume.clone(), job));
            }
        }
        Ok(())
    }
}

impl ConstraintBinding {
    pub(super) fn of(AcceptedJob { handle, interest }: &AcceptedJob) -> Self {
        Self { job: *handle, scores: interest.scores, interest: interest.clone() }
    }
}

impl HoldingRequirement {
    fn new(policy: Arc<str>, handle: JobHandle, volume: Option<Volume>, job: &JobSpec) -> Self {
        let mut task_needs = job.placement.needs.clone();
        let mut volume_need = None;
        if let Some(volume) = &volume {
            // A job that takes a whole MOUNT disk gets all of that disk as its volume.
            let mount_disk =
                task_needs.extract_if(.., |need| matches!(need.want, Want::MountDisk(_))).next();
            volume_need = Some(match mount_disk {
                Some(disk) => Need::new("disk", Want::MountDisk(disk.least().max(volume.size))),
                None => Need::exactly("disk", volume.size),
            });
        }
        Self {
            policy,
            job: handle,
            volume,
            needs: add_needs(&task_needs, volume_need.as_slice()),
            task_needs,
        }
    }

    /// Whether this asks the same policy for the same volume as `other` does, or for none as well.
    pub(super) fn has_volume_of(&self, other: &Self) -> bool {
        self.policy == other.policy
            && self.volume == other.volume
            && self.takes_mount_disk() == other.takes_mount_disk()
    }

    /// Whether the holding's volume is all of a MOUNT disk, however large that is.
    pub(super) fn takes_mount_disk(&self) -> bool {
        self.needs.iter().any(|need| matches!(need.want, Want::MountDisk(_)))
    }
}

/// The needs of `task` and of `extra` together. Two scalar needs for one resource become one need for
/// exactly the sum of their least amounts.
pub(super) fn add_needs(task: &[Need], extra: &[Need]) -> Vec<Need> {
    let mut needs = task.to_vec();
    for extra in extra {
        let same_scalar = needs
            .iter_mut()
            .find(|need| need.name == extra.name && matches!(need.want, Want::Scalar(_)));
        match same_scalar {
            Some(need) => *need = Need::exactly(&need.name, need.least() + extra.least()),
            None => needs.push(extra.clone()),
        }
    }
    needs
}
