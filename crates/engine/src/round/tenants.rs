//! Jobs whose instances each wait for a holding of their own, and then run only there.

use std::sync::Arc;

use foldhash::HashMap;
use haggle_mesos::Agent;
use haggle_resources::{Millis, Remainder};

use super::group::{Briefing, sum};
use super::ports::ask_with_best_ports;
use super::{Demand, Launch, Proposal, Round, Seeker};
use crate::policy::{Opening, Stage, Volume};
use crate::verify::{Access, Claim, Verified};
use crate::{Cause, Holding, Need, Quantities, Usage, Want};

/// What an instance that has no task holds.
#[derive(Clone, Debug)]
pub struct Seat {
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
    pub settled: bool,
    /// Why the last operation on its holding failed.
    pub error: Option<String>,
    /// The ports of its last attempt.
    pub ports: Vec<u64>,
}

/// A reservation policy's claim on a job.
pub(super) struct Lease {
    pub(super) policy: Arc<str>,
    pub(super) job: u32,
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

impl Seat {
    pub(crate) fn new(instance: u32, holding: &Holding) -> Self {
        let (agent, role) = (holding.agent.clone(), holding.role.clone());
        Self {
            instance,
            agent,
            role,
            keys: Vec::new(),
            volume: None,
            reserved: None,
            settled: false,
            error: None,
            ports: Vec::new(),
        }
    }

    fn cause(&self) -> Cause {
        let agent = &self.agent.hostname;
        Cause::Reservation(match (&self.error, self.reserved.is_some(), self.settled) {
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

impl Lease {
    pub(super) fn new(policy: Arc<str>, job: u32, volume: Option<Volume>, task: &[Need]) -> Self {
        let disk = Vec::from_iter(volume.iter().map(|volume| Need::exactly("disk", volume.size)));
        Self { policy, job, volume, needs: sum(task, &disk) }
    }
}

impl Round<'_> {
    /// Launches the instances whose holdings are on offer. Afterwards `demand.waiting` counts only
    /// those that have no holding, and the others count as placements.
    pub(super) fn seat(&mut self, briefing: &Briefing, lease: &Lease, seeker: &mut Seeker) {
        let Seeker { demand, pinned, setbacks, .. } = seeker;
        let (seats, mut unused) = (std::mem::take(&mut demand.seats), Usage::default());
        for seat in &seats {
            let is_ready = demand.is_ready(seat.instance);
            demand.waiting = demand.waiting.saturating_sub(is_ready.into());
            let positions = if is_ready { self.offers_for(seat) } else { Vec::new() };
            let mut rejection = None;
            let passed = self.sift(&briefing.on_return, demand, positions, |position, cause| {
                setbacks.insert(position, cause.clone());
                rejection = Some(cause.clone());
            });
            let cause = || match &rejection {
                Some(rejection) => seat.ruled_out(rejection),
                None => seat.cause(),
            };
            let mut tried = passed.into_iter().map(|(position, _)| {
                let result = match (seat.reserved, seat.settled) {
                    (Some(_), true) => self.launch_on(briefing, lease, seat, demand, position),
                    (Some(_), false) => Err(seat.cause()),
                    (None, _) => self.apply(lease, Some(seat), seat.instance, demand, position),
                };
                result.map_err(|cause| setbacks.insert(position, cause)).is_ok()
            });
            if !(tried.any(|done| done) && seat.settled) {
                unused += seat.reserved.unwrap_or_default();
                *pinned = pinned.take().or_else(|| is_ready.then(cause));
            }
        }
        demand.used += unused;
        demand.placements.extend(seats.iter().map(|seat| seat.agent.clone()));
        demand.seated = seats.iter().map(|seat| seat.instance).collect();
    }

    /// The positions of the offers in which `seat` can be.
    fn offers_for(&self, seat: &Seat) -> Vec<usize> {
        let by_agent = self.by_agent.get_or_init(|| {
            let mut by_agent = HashMap::<_, Vec<usize>>::default();
            self.lots
                .iter()
                .enumerate()
                .for_each(|(at, lot)| by_agent.entry(&lot.offer.agent().id).or_default().push(at));
            by_agent
        });
        let in_role =
            |&at: &usize| self.lots.get(at).is_some_and(|lot| lot.offer.role() == Some(&seat.role));
        by_agent.get(&seat.agent.id).into_iter().flatten().copied().filter(in_role).collect()
    }

    /// Reserves on the offer at `position` for the first instance that has no holding.
    pub(super) fn apply_for_next(
        &mut self,
        lease: &Lease,
        demand: &mut Demand,
        position: usize,
    ) -> Result<(), Cause> {
        let instance =
            demand.ready().find(|number| !demand.seated.contains(number)).ok_or(Cause::NoWork)?;
        demand.untried.start = demand.untried.start.max(instance);
        self.apply(lease, None, instance, demand, position)?;
        demand.seated.insert(instance);
        demand.waiting -= 1;
        demand.placements.extend(self.lots.get(position).map(|lot| lot.offer.agent().clone()));
        Ok(())
    }

    fn apply(
        &mut self,
        lease: &Lease,
        seat: Option<&Seat>,
        instance: u32,
        demand: &mut Demand,
        position: usize,
    ) -> Result<(), Cause> {
        let Reserved { slices, volume, left } =
            self.ask_reservation(lease, seat, demand, position)?;
        self.lots.get_mut(position).ok_or(Cause::NoWork)?.leave(left);
        demand.used += slices.usage();
        self.proposals.push(Proposal {
            offer: position,
            policy: lease.policy.clone(),
            tenant: Some((demand.id, instance)),
            slices,
            volume,
        });
        Ok(())
    }

    /// Asks the lease's policy what one instance would reserve of the offer at `position`. An
    /// instance that has a `seat` has its volume already. Nothing is taken yet.
    pub(super) fn ask_reservation(
        &mut self,
        lease: &Lease,
        seat: Option<&Seat>,
        demand: &Demand,
        position: usize,
    ) -> Result<Reserved, Cause> {
        let lot = self.lots.get(position).ok_or(Cause::NoWork)?;
        if lot.offer.role().is_none_or(|role| role == "*") {
            return Err(Cause::Reservation(
                "nothing can be reserved for the role `*`; start haggle with a --role".into(),
            ));
        }
        let session = self
            .judge
            .stage(Stage::Reservation)
            .find(|it| it.mount.name == lease.policy)
            .ok_or(Cause::NoWork)?;
        let allowance = demand.allowance();
        let is_new = seat.is_none();
        let needs = if is_new { &lease.needs } else { &demand.job.shape.needs };
        let needs: Vec<Need> = needs.iter().map(|need| need.within(&allowance)).collect();
        let claim = Claim {
            needs: &needs,
            revocable: false,
            allowance,
            executor: &[],
            access: Access::Unreserved,
        };
        if let Some(cause) = demand.cap_reached(false).or(lot.shortage(&claim)) {
            return Err(cause);
        }
        let none = Quantities::new();
        let opening = Opening { applicant: Some(lease.job), held_here: &none, held_in_all: &none };
        // An instance that returns to its volume may have its own ports back.
        let on_return = match (&self.ports, seat) {
            (Some(histories), Some(seat)) => Some(histories.ignoring(&seat.agent.id, &seat.ports)),
            _ => None,
        };
        let histories = on_return.as_ref().or(self.ports.as_ref());
        let (slices, left) =
            ask_with_best_ports(histories, lot.offer, lot.left(), &claim, |shown| {
                session.reserve(opening, self.scene, (position, lot.offer), shown, &claim)
            })?;

        let can_hold = |size: Millis| {
            slices.resources(lot.offer).iter().position(|disk| {
                let amount = disk.amount().map_or(Millis::ZERO, |amount| amount.scalar());
                disk.name == "disk" && (amount == size || (amount > size && !disk.is_indivisible()))
            })
        };
        let too_small = || Cause::Reservation("no one disk of the offer holds its volume".into());
        let volume = lease
            .volume
            .clone()
            .filter(|_| is_new)
            .map(|it| Ok((can_hold(it.size).ok_or_else(too_small)?, it)))
            .transpose()?;
        Ok(Reserved { slices, volume, left })
    }

    fn launch_on(
        &mut self,
        briefing: &Briefing,
        lease: &Lease,
        seat: &Seat,
        demand: &mut Demand,
        position: usize,
    ) -> Result<(), Cause> {
        if lease.volume.is_some() && seat.volume.is_none() {
            return Err(Cause::Reservation(
                "has lost its volume; scale the job down and up to start afresh".into(),
            ));
        }
        let lot = self.lots.get_mut(position).ok_or(Cause::NoWork)?;
        let allowance = demand.allowance();
        let mut needs: Vec<Need> =
            demand.job.shape.needs.iter().map(|need| need.within(&allowance)).collect();
        needs.extend(seat.volume.clone().map(|id| Need::new("disk", Want::Volume(id))));
        let claim = Claim {
            needs: &needs,
            revocable: false,
            allowance,
            executor: &[],
            access: Access::Holdings(&seat.keys),
        };
        if let Some(cause) =
            demand.cap_reached(false).or(lot.shortage(&claim).map(|_| seat.cause()))
        {
            return Err(cause);
        }
        let session = self.judge.only(Stage::Partition);
        let (task, left) = session.carve(
            briefing.partition,
            self.scene,
            (position, lot.offer),
            lot.left(),
            &claim,
        )?;
        lot.leave(left);
        demand.used += task.usage();
        self.launches.push(Launch {
            job: demand.id,
            name: demand.job.name.clone(),
            instance: Some(seat.instance),
            offer: position,
            task,
            executor: None,
        });
        Ok(())
    }
}
