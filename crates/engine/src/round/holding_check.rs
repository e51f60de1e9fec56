//! Whether the instances of a job could return to their holdings after a change to the job.

use std::sync::Arc;

use haggle_mesos::Offer;
use haggle_mesos::proto::Resource;
use haggle_model::policy::Policies;
use haggle_model::{Caps, ClusterState, JobSpec, Timestamp, Usage};

use super::bindings::{HoldingRequirement, JobBindings};
use super::{PendingJob, Planner, ReservedInstance, Round};
use crate::cluster::RoundCluster;
use crate::reason::Cause;
use crate::runner::{RoundContext, RoundShape};
use crate::verify::{Access, ResourceRequest};

const VOLUME_CHANGE: &str = "a volume cannot be added, removed, resized or moved";

/// A job's holdings at one moment, with what else is needed to check a change against them.
#[derive(Clone, Debug, Default)]
pub struct HoldingCheck {
    pub(crate) instances: Vec<InstanceHoldings>,
    /// The earlier versions that an incomplete rollout has yet to replace on some instances.
    pub(crate) half_replaced: Vec<Arc<JobSpec>>,
    pub(crate) cluster: ClusterState,
    /// The master's region, if it has one.
    pub(crate) region: Option<Arc<str>>,
}

/// What a change to a job does to its holdings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HoldingChange {
    /// Each instance keeps what it has.
    Keep,
    /// The job no longer asks for holdings, so they are released. Any volumes stay.
    Release,
}

/// The holdings of one instance.
#[derive(Clone, Debug)]
pub(crate) struct InstanceHoldings {
    pub(crate) instance: ReservedInstance,
    /// The resources of the holding that the instance's task runs on. Empty if there is only a volume.
    pub(crate) resources: Vec<Resource>,
}

impl HoldingCheck {
    /// Whether the job has no holding.
    pub fn is_empty(&self) -> bool {
        self.instances.is_empty()
    }

    /// Whether every holding of this was already in `earlier`.
    pub(crate) fn is_covered_by(&self, earlier: &Self) -> bool {
        self.instances.iter().all(|InstanceHoldings { instance, .. }| {
            let position = earlier
                .instances
                .binary_search_by_key(&instance.instance, |own| own.instance.instance);
            let known = position.ok().and_then(|position| earlier.instances.get(position));
            known.is_some_and(|known| {
                instance.keys.iter().all(|key| known.instance.keys.contains(key))
            })
        })
    }
}

impl Planner {
    /// Checks that each instance of `job` that has a holding could run on it, now that the job is no longer
    /// `previous`. The error says why one could not.
    pub fn check_holdings(
        &mut self,
        policies: &Policies,
        now: Timestamp,
        holdings: &HoldingCheck,
        previous: &JobSpec,
        job: &Arc<JobSpec>,
    ) -> Result<HoldingChange, String> {
        let mut kept: Vec<&InstanceHoldings> = holdings.instances.iter().collect();
        kept.retain(|own| own.instance.instance < job.instances);
        if kept.is_empty() {
            return Ok(HoldingChange::Keep);
        }
        let offers: Vec<Offer> = kept
            .iter()
            .map(|InstanceHoldings { instance, resources }| {
                Offer::hypothetical(instance.agent.clone(), &instance.role, resources.clone())
            })
            .collect();
        self.runners
            .begin_round(policies, RoundShape { offers: offers.len(), ..RoundShape::ONE_JOB });

        let before = JobBindings::new(&mut self.runners, previous, None).map(|own| own.requirement);
        let bindings = JobBindings::new(&mut self.runners, job, None)
            .map_err(|message| message.text.to_string())?;
        let is_return = holdings.half_replaced.iter().any(|earlier| earlier.has_same_tasks(job));
        let requirement = match (&before, &bindings.requirement) {
            (Ok(None), None) => return Ok(HoldingChange::Keep),
            // Running without its volume is seldom what a job's author means, unless the volume came with a bad version.
            (Ok(Some(before)), None) if before.volume.is_none() || is_return => {
                return Ok(HoldingChange::Release);
            }
            (_, None) => return Err(VOLUME_CHANGE.to_owned()),
            (Ok(Some(before)), Some(after)) if !after.has_volume_of(before) => {
                return Err(VOLUME_CHANGE.to_owned());
            }
            (_, Some(requirement)) => requirement,
        };

        let mut pending = PendingJob::idle(job.clone(), Usage::default(), Vec::new());
        pending.region = holdings.region.clone().filter(|_| !job.placement.any_region);
        for (own, offer) in kept.iter().zip(&offers) {
            if let Some(cause) = pending.barred_from(offer) {
                return Err(own.cannot_return(&cause));
            }
            own.check_size(requirement, offer)?;
        }

        let cluster = RoundCluster::new(holdings.cluster.clone());
        let mut round =
            Round::new(&mut self.runners, RoundContext { now, offers: &offers, cluster: &cluster });
        let mut rejection = None;
        let positions = (0..offers.len()).collect();
        round.filter_and_score(
            &bindings.constraints_on_return,
            &pending,
            positions,
            |position, cause| {
                if rejection.is_none() {
                    rejection = kept.get(position).map(|own| own.cannot_return(cause));
                }
            },
        );
        rejection.map_or(Ok(HoldingChange::Keep), Err)
    }
}

impl InstanceHoldings {
    /// Checks that the holding, which `offer` has all of, is enough for a task under `requirement`.
    fn check_size(&self, requirement: &HoldingRequirement, offer: &Offer) -> Result<(), String> {
        if self.resources.is_empty() {
            return Ok(());
        }
        let request = ResourceRequest {
            needs: &requirement.task_needs,
            revocable: false,
            remaining_caps: Caps::default(),
            executor: &[],
            access: Access::Holdings(&self.instance.keys),
        };
        let Some(shortage) = request.shortage(offer, offer.amounts()) else { return Ok(()) };
        let reservation = format!("its reservation on {}", self.instance.agent.hostname);
        Err(format!("instance {} {}", self.instance.instance, shortage.describe(&reservation)))
    }

    fn cannot_return(&self, cause: &Cause) -> String {
        let ReservedInstance { instance, agent, role, .. } = &self.instance;
        format!(
            "instance {instance} is reserved on {} for the role `{role}`, and {cause}",
            agent.hostname
        )
    }
}
