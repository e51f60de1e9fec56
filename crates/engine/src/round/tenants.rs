//! Jobs whose instances each wait for a holding of their own, and then run only there.

use std::sync::Arc;

use foldhash::HashMap;
use haggle_mesos::Agent;
use haggle_model::policy::{JobHandle, Opening, Stage, Volume};
use haggle_model::{Need, Quantities, Usage, Want};
use haggle_resources::{Remainder, Scalar};

use super::equivalence_class::{JobBindings, sum};
use super::ports::ask_with_best_ports;
use super::{JobProgress, Launch, PendingJob, Proposal, Round};
use crate::reason::Cause;
use crate::runner::{Carving, SliceQuestion};
use crate::verify::{Access, ResourceRequest, Verified};

/// What an instance that has no task holds.
#[derive(Clone, Debug)]
pub struct ReservedInstance {
    /// The instance's number.
    pub instance: u32,
    /// The agent that its holdings are on.
    pub agent: Arc<Agent>,
    /// The role that they are reserved for.
    pub role: Arc<str>,
    /// Its holdings. After a scale-down and up, its volume is an older one's.
    pub keys: Vec<Arc<str>>,
    /// The id of its persistent volume, once that has been made.
    pub volume: Option<String>,
    /// What it has reserved for its task, unless it has only a volume.
    pub reserved: Option<Usage>,
    /// Whether the master has confirmed all that.
    pub confirmed: bool,
    /// Why the last operation on its holding failed.
    pub error: Option<String>,
    /// The ports of its last attempt.
    pub ports: Vec<u64>,
}

/// A reservation policy's claim on a job.
pub(super) struct HoldingRequirement {
    pub(super) policy: Arc<str>,
    pub(super) job: JobHandle,
    pub(super) volume: Option<Volume>,
    /// A task's needs, with the volume's size added to its disk.
    pub(super) needs: Vec<Need>,
}

/// What one instance would reserve of an offer.
pub(super) struct Reserved {
    slices: Verified,
    /// Its new volume, and the position of the slice that this is made of.
    volume: Option<(usize, Volume)>,
    /// What it would leave.
    left: Remainder,
}

impl ReservedInstance {
    pub(crate) fn new(instance: u32, agent: Arc<Agent>, role: Arc<str>) -> Self {
        Self {
            instance,
            agent,
            role,
            keys: Vec::new(),
            volume: None,
            reserved: None,
            confirmed: false,
            error: None,
            ports: Vec::new(),
        }
    }

    fn cause(&self) -> Cause {
        let agent = &self.agent.hostname;
        Cause::Reservation(match (&self.error, self.reserved.is_some(), self.confirmed) {
            (Some(error), ..) => format!("on {agent} it {error}").into(),
            (None, false, _) => format!("waits for room beside its volume on {agent}").into(),
            (None, true, _) => format!("waits for its reservation on {agent}").into(),
        })
    }

    /// Why the instance can use no other agent, when a constraint rejects its own.
    fn ruled_out(&self, rejection: &Cause) -> Cause {
        let agent = &self.agent.hostname;
        Cause::Reservation(
            format!("must return to {agent}, where it cannot run: {rejection}").into(),
        )
    }
}

impl HoldingRequirement {
    pub(super) fn new(
        policy: Arc<str>,
        job: JobHandle,
        volume: Option<Volume>,
        task: &[Need],
    ) -> Self {
        let disk = Vec::from_iter(volume.iter().map(|volume| Need::exactly("disk", volume.size)));
        Self { policy, job, volume, needs: sum(task, &disk) }
    }
}

impl Round<'_> {
    /// Launches the instances whose holdings are on offer. Afterwards `pending.waiting` counts only
    /// those that have no holding, and the others count as placements.
    pub(super) fn place_reserved_instances(
        &mut self,
        bindings: &JobBindings,
        requirement: &HoldingRequirement,
        progress: &mut JobProgress,
    ) {
        let JobProgress { pending, reservation_cause, failures, .. } = progress;
        let (reserved_instances, mut unused) =
            (std::mem::take(&mut pending.reserved_instances), Usage::default());
        for reserved_instance in &reserved_instances {
            let is_ready = pending.is_ready(reserved_instance.instance);
            pending.waiting = pending.waiting.saturating_sub(is_ready.into());
            let positions = if is_ready { self.offers_for(reserved_instance) } else { Vec::new() };
            let mut rejection = None;
            let passed = self.filter_and_score(
                &bindings.on_return,
                pending,
                positions,
                |position, cause| {
                    failures.insert(position, cause.clone());
                    rejection = Some(cause.clone());
                },
            );
            let cause = || match &rejection {
                Some(rejection) => reserved_instance.ruled_out(rejection),
                None => reserved_instance.cause(),
            };
            let mut tried = passed.into_iter().map(|(position, _)| {
                let result = match (reserved_instance.reserved, reserved_instance.confirmed) {
                    (Some(_), true) => {
                        self.launch_on(bindings, requirement, reserved_instance, pending, position)
                    }
                    (Some(_), false) => Err(reserved_instance.cause()),
                    (None, _) => self.reserve_for_instance(
                        requirement,
                        Some(reserved_instance),
                        reserved_instance.instance,
                        pending,
                        position,
                    ),
                };
                result.map_err(|cause| failures.insert(position, cause)).is_ok()
            });
            if !(tried.any(|done| done) && reserved_instance.confirmed) {
                unused += reserved_instance.reserved.unwrap_or_default();
                *reservation_cause = reservation_cause.take().or_else(|| is_ready.then(cause));
            }
        }
        pending.used += unused;
        pending.placements.extend(
            reserved_instances.iter().map(|reserved_instance| reserved_instance.agent.clone()),
        );
        pending.reserved_numbers =
            reserved_instances.iter().map(|reserved_instance| reserved_instance.instance).collect();
    }

    /// The positions of the offers in which `reserved_instance` can be.
    fn offers_for(&self, reserved_instance: &ReservedInstance) -> Vec<usize> {
        let by_agent = self.by_agent.get_or_init(|| {
            let mut by_agent = HashMap::<_, Vec<usize>>::default();
            self.offer_states.iter().enumerate().for_each(|(at, state)| {
                by_agent.entry(&state.offer.agent().id).or_default().push(at)
            });
            by_agent
        });
        let in_role = |&at: &usize| {
            self.offer_states
                .get(at)
                .is_some_and(|state| state.offer.role() == Some(&reserved_instance.role))
        };
        by_agent
            .get(&reserved_instance.agent.id)
            .into_iter()
            .flatten()
            .copied()
            .filter(in_role)
            .collect()
    }

    /// Reserves on the offer at `position` for the first instance that has no holding.
    pub(super) fn reserve_for_next_instance(
        &mut self,
        requirement: &HoldingRequirement,
        pending: &mut PendingJob,
        position: usize,
    ) -> Result<(), Cause> {
        let instance = pending
            .ready()
            .find(|number| !pending.reserved_numbers.contains(number))
            .ok_or(Cause::NoWork)?;
        pending.untried.start = pending.untried.start.max(instance);
        self.reserve_for_instance(requirement, None, instance, pending, position)?;
        pending.reserved_numbers.insert(instance);
        pending.waiting -= 1;
        pending
            .placements
            .extend(self.offer_states.get(position).map(|state| state.offer.agent().clone()));
        Ok(())
    }

    fn reserve_for_instance(
        &mut self,
        requirement: &HoldingRequirement,
        reserved_instance: Option<&ReservedInstance>,
        instance: u32,
        pending: &mut PendingJob,
        position: usize,
    ) -> Result<(), Cause> {
        let Reserved { slices, volume, left } =
            self.ask_reservation(requirement, reserved_instance, pending, position)?;
        self.offer_states.get_mut(position).ok_or(Cause::NoWork)?.leave(left);
        pending.used += slices.usage();
        self.proposals.push(Proposal {
            offer: position,
            policy: requirement.policy.clone(),
            tenant: Some((pending.id, instance)),
            slices,
            volume,
        });
        Ok(())
    }

    /// Asks the lease's policy what one instance would reserve of the offer at `position`. An
    /// instance that has a `reserved_instance` has its volume already. Nothing is taken yet.
    pub(super) fn ask_reservation(
        &mut self,
        requirement: &HoldingRequirement,
        reserved_instance: Option<&ReservedInstance>,
        pending: &PendingJob,
        position: usize,
    ) -> Result<Reserved, Cause> {
        let state = self.offer_states.get(position).ok_or(Cause::NoWork)?;
        if state.offer.role().is_none_or(|role| role == "*") {
            return Err(Cause::Reservation(
                "nothing can be reserved for the role `*`; start haggle with a --role".into(),
            ));
        }
        let runner = self
            .planner
            .stage(Stage::Reservation)
            .find(|it| it.policy.name == requirement.policy)
            .ok_or(Cause::NoWork)?;
        let remaining_caps = pending.remaining_caps();
        let is_new = reserved_instance.is_none();
        let needs = if is_new { &requirement.needs } else { &pending.job.placement.needs };
        let needs: Vec<Need> = needs.iter().map(|need| need.within(&remaining_caps)).collect();
        let request = ResourceRequest {
            needs: &needs,
            revocable: false,
            remaining_caps,
            executor: &[],
            access: Access::Unreserved,
        };
        if let Some(cause) = pending.cap_reached(false).or(state.shortage(&request)) {
            return Err(cause);
        }
        let none = Quantities::new();
        let opening =
            Opening { applicant: Some(requirement.job), held_here: &none, held_in_all: &none };
        // An instance that returns to its volume may have its own ports back.
        let on_return = match (&self.ports, reserved_instance) {
            (Some(histories), Some(reserved_instance)) => {
                Some(histories.ignoring(&reserved_instance.agent.id, &reserved_instance.ports))
            }
            _ => None,
        };
        let histories = on_return.as_ref().or(self.ports.as_ref());
        let (slices, left) =
            ask_with_best_ports(histories, state.offer, state.left(), &request, |shown| {
                runner
                    .reserve(
                        opening,
                        self.context,
                        SliceQuestion {
                            request: &request,
                            offer: state.offer,
                            position,
                            available: shown,
                        },
                    )
                    .map(|Carving { slices, left }| (slices, left))
            })?;

        let can_hold = |size: Scalar| {
            slices.resources(state.offer).iter().position(|disk| {
                let amount = disk.amount().map_or(Scalar::ZERO, |amount| amount.scalar());
                disk.name == "disk" && (amount == size || (amount > size && !disk.is_indivisible()))
            })
        };
        let too_small = || Cause::Reservation("no one disk of the offer holds its volume".into());
        let volume = requirement
            .volume
            .clone()
            .filter(|_| is_new)
            .map(|it| Ok((can_hold(it.size).ok_or_else(too_small)?, it)))
            .transpose()?;
        Ok(Reserved { slices, volume, left })
    }

    fn launch_on(
        &mut self,
        bindings: &JobBindings,
        requirement: &HoldingRequirement,
        reserved_instance: &ReservedInstance,
        pending: &mut PendingJob,
        position: usize,
    ) -> Result<(), Cause> {
        if requirement.volume.is_some() && reserved_instance.volume.is_none() {
            return Err(Cause::Reservation(
                "has lost its volume; scale the job down and up to start afresh".into(),
            ));
        }
        let state = self.offer_states.get_mut(position).ok_or(Cause::NoWork)?;
        let remaining_caps = pending.remaining_caps();
        let mut needs: Vec<Need> =
            pending.job.placement.needs.iter().map(|need| need.within(&remaining_caps)).collect();
        needs
            .extend(reserved_instance.volume.clone().map(|id| Need::new("disk", Want::Volume(id))));
        let request = ResourceRequest {
            needs: &needs,
            revocable: false,
            remaining_caps,
            executor: &[],
            access: Access::Holdings(&reserved_instance.keys),
        };
        if let Some(cause) = pending
            .cap_reached(false)
            .or(state.shortage(&request).map(|_| reserved_instance.cause()))
        {
            return Err(cause);
        }
        let runner = self.planner.only(Stage::Partition);
        let Carving { slices: task, left } = runner.carve(
            bindings.partition,
            self.context,
            SliceQuestion {
                request: &request,
                offer: state.offer,
                position,
                available: state.left(),
            },
        )?;
        state.leave(left);
        pending.used += task.usage();
        self.launches.push(Launch {
            job: pending.id,
            name: pending.job.name.clone(),
            instance: Some(reserved_instance.instance),
            offer: position,
            task,
            executor: None,
        });
        Ok(())
    }
}
