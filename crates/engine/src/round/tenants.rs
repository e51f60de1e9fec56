//! Placing a job whose instances each run only on a holding of their own.
//!
//! Such an instance, the holding's tenant, takes at least two rounds. The first searches the offers as
//! for any task, but reserves instead of launching. Once the master offers the reservation, a later
//! round launches the task on it.

use std::sync::Arc;

use haggle_mesos::{Agent, Offer};
use haggle_model::policy::{Opening, Stage, Volume};
use haggle_model::{Amounts, Need, Quantities, Usage, Want, impossible};
use haggle_resources::Scalar;

use super::bindings::{HoldingRequirement, JobBindings};
use super::constraints::ScoredOffer;
use super::partition::needs_within;
use super::pending_job::JobProgress;
use super::ports::ask_with_best_ports;
use super::{Launch, PendingJob, Proposal, ProposedTenant, Round};
use crate::reason::Cause;
use crate::runner::{Selection, SliceQuestion};
use crate::verify::{Access, ResourceRequest, Verified};

/// An instance that has holdings and no task.
#[derive(Clone, Debug)]
pub struct ReservedInstance {
    /// The instance's number.
    pub instance: u32,
    /// The agent that the holdings are on.
    pub agent: Arc<Agent>,
    /// The role that the holdings are reserved for.
    pub role: Arc<str>,
    /// The keys of the holdings. There can be several: after a job is scaled down and up again, the
    /// instance's volume belongs to a released holding. The keys of released holdings come first.
    pub keys: Vec<Arc<str>>,
    /// The id of the instance's persistent volume, once that has been created.
    pub volume: Option<String>,
    /// What is reserved for the instance's task. `None` if it has only a volume.
    pub reserved: Option<Usage>,
    /// Whether the master has confirmed the reservation and the volume.
    pub confirmed: bool,
    /// Why the last operation on the instance's holding failed.
    pub error: Option<String>,
    /// The ports of the instance's last attempt.
    pub ports: Vec<u64>,
}

/// What one instance would reserve of an offer.
pub(super) struct CarvedHolding {
    selection: Selection,
    /// The holding's new volume, after the position of the slice that it is made of.
    volume: Option<(usize, Volume)>,
}

/// What a round did for a [`ReservedInstance`].
struct ReturnOutcome {
    /// Whether the round launched the task, or reserved room for the task beside its volume.
    is_placed: bool,
    /// Why a constraint rejected an offer of the instance's agent, if one did.
    rejection: Option<Cause>,
}

impl ReservedInstance {
    /// An instance of which nothing is known yet but where its holdings are.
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

    /// Why the instance waits, when no offer has what it needs.
    fn waiting_cause(&self) -> Cause {
        let agent = &self.agent.hostname;
        let message = if let Some(error) = &self.error {
            format!("on {agent} it {error}")
        } else if self.reserved.is_none() {
            format!("waits for room beside its volume on {agent}")
        } else {
            format!("waits for its reservation on {agent}")
        };
        Cause::Reservation(message.into())
    }

    /// Why the instance waits, when a constraint has rejected its agent with `rejection`.
    fn rejected_cause(&self, rejection: &Cause) -> Cause {
        let agent = &self.agent.hostname;
        Cause::Reservation(
            format!("must return to {agent}, where it cannot run: {rejection}").into(),
        )
    }
}

impl Round<'_> {
    /// Launches the instances whose holdings are on offer.
    ///
    /// Afterwards `pending.waiting` counts only the instances that have no holding. Every instance
    /// that has one counts as a placement and against the caps, whether or not it was launched.
    pub(super) fn place_reserved_instances(
        &mut self,
        bindings: &JobBindings,
        requirement: &HoldingRequirement,
        progress: &mut JobProgress,
    ) {
        let instances = std::mem::take(&mut progress.pending.reserved_instances);
        let mut idle_usage = Usage::default();
        for instance in &instances {
            if !progress.pending.is_ready(instance.instance) {
                idle_usage += instance.reserved.unwrap_or_default();
                continue;
            }
            progress.pending.waiting = progress.pending.waiting.saturating_sub(1);
            let outcome = if self.may_continue(progress) {
                self.return_to_holding(bindings, requirement, instance, progress)
            } else {
                ReturnOutcome { is_placed: false, rejection: None }
            };
            if outcome.is_placed && instance.confirmed {
                continue;
            }
            idle_usage += instance.reserved.unwrap_or_default();
            progress.reservation_cause.get_or_insert_with(|| match &outcome.rejection {
                Some(rejection) => instance.rejected_cause(rejection),
                None => instance.waiting_cause(),
            });
        }

        let pending = &mut progress.pending;
        pending.used += idle_usage;
        pending.placements.extend(instances.iter().map(|instance| instance.agent.clone()));
        pending.reserved_numbers = instances.iter().map(|instance| instance.instance).collect();
    }

    /// Reserves on the offer at `position` for the first waiting instance that has no holding.
    pub(super) fn reserve_for_next_instance(
        &mut self,
        requirement: &HoldingRequirement,
        pending: &mut PendingJob,
        position: usize,
    ) -> Result<(), Cause> {
        let number = pending
            .ready_instances()
            .find(|number| !pending.reserved_numbers.contains(number))
            .ok_or(Cause::NoWork)?;
        // The next search need not pass over the lower numbers again.
        pending.untried.start = pending.untried.start.max(number);

        let holding = self.ask_reservation(requirement, None, pending, position)?;
        self.propose(requirement, number, holding, pending, position)?;
        pending.reserved_numbers.insert(number);
        pending.waiting -= 1;
        let agent = self.offer_states.get(position)?.offer.agent();
        pending.placements.push(agent.clone());
        self.context.cluster.add_task(agent, &pending.job);
        Ok(())
    }

    /// Asks the policy behind `requirement` what one instance would reserve of the offer at
    /// `position`. Nothing is taken yet.
    ///
    /// `returning` is an instance that has its volume already, and needs only room for its task.
    pub(super) fn ask_reservation(
        &mut self,
        requirement: &HoldingRequirement,
        returning: Option<&ReservedInstance>,
        pending: &PendingJob,
        position: usize,
    ) -> Result<CarvedHolding, Cause> {
        let state = self.offer_states.get(position)?;
        let offer = state.offer;
        if offer.role().is_none_or(|role| role == "*") {
            return Err(Cause::Reservation(
                "nothing can be reserved for the role `*`; start haggle with a --role".into(),
            ));
        }
        let Some(runner) = self.runners.named(Stage::Reservation, &requirement.policy) else {
            impossible!("the policy `{}` has left in the middle of a round", requirement.policy);
            return Err(Cause::NoWork);
        };

        let (needs, new_volume) = match returning {
            Some(_) => (&requirement.task_needs, None),
            None => (&requirement.needs, requirement.volume.as_ref()),
        };
        let remaining_caps = pending.remaining_caps();
        let needs = self.queues.within_limit(
            pending,
            needs_within(needs, &remaining_caps),
            &Amounts::default(),
        );
        let request = ResourceRequest::to_reserve(&needs, remaining_caps);
        if let Some(cause) = pending.cap_reached(false).or_else(|| state.shortage(&request)) {
            return Err(cause);
        }

        // An instance that returns to its volume may have its own ports back.
        let without_own_ports = match (&self.ports, returning) {
            (Some(histories), Some(instance)) => {
                Some(histories.ignoring(&instance.agent.id, &instance.ports))
            }
            _ => None,
        };
        let histories = without_own_ports.as_ref().or(self.ports.as_ref());
        let nothing = Quantities::new();
        let opening = Opening {
            applicant: Some(requirement.job),
            held_here: &nothing,
            held_in_all: &nothing,
        };
        let question =
            SliceQuestion { request: &request, offer, position, available: state.left() };
        let selection = ask_with_best_ports(histories, question, |question| {
            runner.reserve(opening, self.context, question)
        })?;

        if let Some(cause) = self.queues.limit_reached(pending, selection.slices.amounts()) {
            return Err(cause);
        }
        let volume = match new_volume {
            Some(volume) => Some(place_volume(requirement, volume, &selection.slices, offer)?),
            None => None,
        };
        Ok(CarvedHolding { selection, volume })
    }

    /// Tries the offers that can have the holdings of `instance`, until one of them takes its task or
    /// the room for its task. Records why each of the others does not in `progress.failures`.
    fn return_to_holding(
        &mut self,
        bindings: &JobBindings,
        requirement: &HoldingRequirement,
        instance: &ReservedInstance,
        progress: &mut JobProgress,
    ) -> ReturnOutcome {
        let JobProgress { pending, failures, .. } = progress;
        let positions = self.offers_for(instance);
        let mut rejection = None;
        let on_reject = |position, cause: &Cause| {
            failures.insert(position, cause.clone());
            rejection = Some(cause.clone());
        };
        let passed =
            self.filter_and_score(&bindings.constraints_on_return, pending, positions, on_reject);

        for ScoredOffer { position, .. } in passed {
            let result = if instance.reserved.is_none() {
                self.ask_reservation(requirement, Some(instance), pending, position).and_then(
                    |holding| {
                        self.propose(requirement, instance.instance, holding, pending, position)
                    },
                )
            } else if instance.confirmed {
                self.launch_on_holding(bindings, requirement, instance, pending, position)
            } else {
                Err(instance.waiting_cause())
            };
            match result {
                Ok(()) => return ReturnOutcome { is_placed: true, rejection },
                Err(cause) => _ = failures.insert(position, cause),
            }
        }
        ReturnOutcome { is_placed: false, rejection }
    }

    /// The positions of the offers that are from the agent of `instance`, and in its role.
    fn offers_for(&self, instance: &ReservedInstance) -> Vec<usize> {
        let is_in_role = |&position: &usize| {
            let state = self.offer_states.get(position);
            state.is_ok_and(|state| state.offer.role() == Some(&instance.role))
        };
        self.offers_of(&instance.agent.id).iter().copied().filter(is_in_role).collect()
    }

    /// Takes `holding` out of the offer at `position`, and adds it to the plan for instance `number`.
    fn propose(
        &mut self,
        requirement: &HoldingRequirement,
        number: u32,
        holding: CarvedHolding,
        pending: &mut PendingJob,
        position: usize,
    ) -> Result<(), Cause> {
        let CarvedHolding { selection: Selection { slices, left }, volume } = holding;
        self.offer_states.get_mut(position)?.set_left(left);
        pending.used += slices.usage();
        self.queues.add_kept(pending.job.queue(), slices.amounts());
        self.proposals.push(Proposal {
            offer: position,
            policy: requirement.policy.clone(),
            tenant: Some(ProposedTenant {
                job: pending.id,
                version: pending.job.version,
                instance: number,
            }),
            slices,
            volume,
        });
        Ok(())
    }

    /// Launches the task of `instance` on its holdings, which should be in the offer at `position`.
    fn launch_on_holding(
        &mut self,
        bindings: &JobBindings,
        requirement: &HoldingRequirement,
        instance: &ReservedInstance,
        pending: &mut PendingJob,
        position: usize,
    ) -> Result<(), Cause> {
        if requirement.volume.is_some() && instance.volume.is_none() {
            return Err(Cause::Reservation(
                "has lost its volume; scale the job down and up to start afresh".into(),
            ));
        }
        if let Some(cap) = pending.cap_reached(false) {
            return Err(cap);
        }

        let remaining_caps = pending.remaining_caps();
        let mut needs = needs_within(&requirement.task_needs, &remaining_caps).into_owned();
        if let Some(volume) = &instance.volume {
            needs.push(Need::new("disk", Want::Volume(volume.clone())));
        }
        let request = ResourceRequest {
            needs: &needs,
            revocable: false,
            remaining_caps,
            executor: &[],
            access: Access::Holdings(&instance.keys),
        };
        let state = self.offer_states.get_mut(position)?;
        if state.shortage(&request).is_some() {
            return Err(instance.waiting_cause());
        }

        let question = SliceQuestion {
            request: &request,
            offer: state.offer,
            position,
            available: state.left(),
        };
        let Selection { slices: task, left } = self.runners.only(Stage::Partition).carve(
            bindings.partition,
            self.context,
            question,
        )?;
        let reserved = instance.reserved.unwrap_or_default().into();
        self.queues.launch_on_holding(pending.job.queue(), task.amounts(), &reserved)?;
        state.set_left(left);
        pending.used += task.usage();
        self.launches.push(Launch {
            job: pending.id,
            name: pending.job.name.clone(),
            version: pending.job.version,
            instance: Some(instance.instance),
            offer: position,
            task,
            executor: None,
        });
        Ok(())
    }
}

/// The position of the first of `slices` that `volume` can be made of, and the volume with its final
/// size. A volume lies on one disk, and takes all of an indivisible one.
fn place_volume(
    requirement: &HoldingRequirement,
    volume: &Volume,
    slices: &Verified,
    offer: &Offer,
) -> Result<(usize, Volume), Cause> {
    for (position, resource) in slices.resources(offer).iter().enumerate() {
        let size = resource.amount().map_or(Scalar::ZERO, |amount| amount.scalar());
        if resource.name != "disk" || size < volume.size {
            continue;
        }
        if requirement.takes_mount_disk() {
            return Ok((position, Volume { size, ..volume.clone() }));
        }
        if size == volume.size || !resource.is_indivisible() {
            return Ok((position, volume.clone()));
        }
    }
    Err(Cause::Reservation("no one disk of the offer holds its volume".into()))
}
