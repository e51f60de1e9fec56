use std::sync::Arc;

use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use haggle_mesos::Totals;

use super::ranking::Ranking;
use super::tenants::Lease;
use super::{Demand, Judge, Launch, Lot, Proposal, Seeker};
use crate::policy::{JobField, Policies, Stage};
use crate::verify::{Access, Claim};
use crate::{Blame, Caps, Cause, Job, Need, Want};

/// Jobs that neither the host nor any policy can tell apart. What one learns about an offer holds
/// for the next, so a long queue of equal jobs costs one pass over the offers.
pub(super) struct Group {
    /// The first of them.
    pub(super) job: Arc<Job>,
    /// The least that a task takes.
    pub(super) floor: Totals,
    /// Whether that is all that it takes, so that of a plain offer the totals tell whether it fits.
    is_simple: bool,
    /// A task's needs and a new executor's, added up.
    with_executor: Vec<Need>,
    briefing: Option<Result<Arc<Briefing>, Blame>>,
    /// Offers that are no use as they stand.
    pub(super) hopeless: FixedBitSet,
    /// How many of the round's launches and proposals `hopeless` takes into account.
    seen: (usize, usize),
    /// Why `partition` gave nothing of an offer.
    pub(super) setbacks: HashMap<usize, Cause>,
    /// If constraints score, and no placement can change the score of any offer but its own.
    pub(super) ranking: Option<Ranking>,
    /// Its jobs that have yet to be placed.
    unplaced: usize,
}

/// The ids under which the policies know a group's jobs.
pub(super) struct Briefing {
    /// For each constraint of the chain, unless it has nothing to say: the id, and whether it scores.
    pub(super) constraints: Vec<Option<(u32, bool)>>,
    /// The same without those that look at placements or free resources. They chose where an
    /// instance has its holding, and could now only keep it from ever using that.
    pub(super) on_return: Vec<Option<(u32, bool)>>,
    /// If its instances run only on holdings of their own.
    pub(super) lease: Option<Lease>,
    pub(super) partition: u32,
    /// Whether some constraint scores.
    pub(super) scores: bool,
    /// Whether some constraint looks at placements.
    pub(super) placements: bool,
    /// Whether some constraint looks at free resources.
    pub(super) resources: bool,
}

impl Group {
    pub(super) fn gather(policies: &Policies, demands: Vec<Demand>) -> (Vec<Self>, Vec<Seeker>) {
        let curious: Vec<_> =
            policies.mounts().filter(|mount| mount.sees(JobField::Name)).collect();
        let mut groups = Vec::<Self>::new();
        let mut positions = HashMap::default();
        let group_of = |demand| {
            let Demand { job, id, .. }: &Demand = demand;
            let singular = demand.is_singular() || curious.iter().any(|mount| mount.speaks_of(job));
            let key = (&job.shape, job.priority.to_bits(), singular.then_some(id));
            let position = *positions.entry(key).or_insert_with(|| {
                groups.push(Self::new(job.clone()));
                groups.len() - 1
            });
            groups.get_mut(position).into_iter().for_each(|group| group.unplaced += 1);
            position
        };
        let memberships: Vec<usize> = demands.iter().map(group_of).collect();
        let seeker = |(demand, group): (Demand, usize)| Seeker::new(demand, group);
        (groups, demands.into_iter().zip(memberships).map(seeker).collect())
    }

    /// Puts the job to the policies, the first time that it is needed.
    pub(super) fn briefing(&mut self, judge: &mut Judge) -> Result<Arc<Briefing>, Blame> {
        self.briefing.get_or_insert_with(|| Briefing::new(judge, &self.job).map(Arc::new)).clone()
    }

    /// All that a job would take from an offer for one more task, to see if it is worth asking.
    pub(super) fn claim<'a>(
        &'a self,
        lease: Option<&'a Lease>,
        executor: Option<&'a super::Executor>,
    ) -> Claim<'a> {
        if let Some(lease) = lease {
            return Claim {
                needs: &lease.needs,
                revocable: false,
                allowance: Caps::default(),
                executor: &[],
                access: Access::Unreserved,
            };
        }
        let new_executor = self.job.shape.executor.is_some() && executor.is_none();
        Claim {
            needs: if new_executor { &self.with_executor } else { &self.job.shape.needs },
            revocable: self.job.shape.revocable,
            allowance: Caps::default(),
            executor: executor.map_or(&[], |executor| &executor.resources),
            access: self.job.shape.role.as_deref().map_or(Access::Open, Access::Role),
        }
    }

    /// Whether a task fits in `lot`, if the totals can tell.
    pub(super) fn fits_by_totals(&self, briefing: &Briefing, lot: &Lot<'_>) -> Option<bool> {
        let may_fit = lot.may_hold(&self.floor);
        (!may_fit || (self.is_simple && briefing.lease.is_none() && lot.is_plain))
            .then_some(may_fit)
    }

    /// Gives the offers that have changed since it last looked another chance. Less of an offer is no
    /// more use to the host, but a policy that looks at amounts may think so.
    pub(super) fn catch_up(
        &mut self,
        briefing: &Briefing,
        offers: usize,
        launches: &[Launch],
        proposals: &[Proposal],
    ) {
        let seen = std::mem::replace(&mut self.seen, (launches.len(), proposals.len()));
        if self.hopeless.is_empty() {
            self.hopeless.grow(offers);
        } else if briefing.resources || briefing.scores || !self.setbacks.is_empty() {
            let reserved = proposals.iter().skip(seen.1).map(|it| it.offer);
            for offer in launches.iter().skip(seen.0).map(|it| it.offer).chain(reserved) {
                if briefing.resources || self.setbacks.contains_key(&offer) {
                    self.hopeless.remove(offer);
                }
                self.ranking.iter_mut().for_each(|ranking| ranking.unsettle(offer));
            }
        }
    }

    /// Forgets all that it has learnt of the offers.
    pub(super) fn start_afresh(&mut self) {
        self.hopeless.clear();
        self.ranking = None;
    }

    /// One of its jobs has had its turn.
    pub(super) fn next_turn(&mut self) {
        self.unplaced = self.unplaced.saturating_sub(1);
        if self.unplaced == 0 {
            (self.hopeless, self.ranking) = (FixedBitSet::new(), None);
        }
    }

    fn new(job: Arc<Job>) -> Self {
        let (mut floor, mut is_simple) = (Totals::default(), job.shape.executor.is_none());
        for need in &job.shape.needs {
            is_simple &=
                floor.add(&need.name, need.least()) && matches!(need.want, Want::Scalar(_));
        }
        Self {
            floor,
            is_simple,
            ranking: None,
            with_executor: job
                .shape
                .executor
                .as_ref()
                .map_or_else(Vec::new, |e| sum(&job.shape.needs, e)),
            job,
            briefing: None,
            hopeless: FixedBitSet::new(),
            seen: (0, 0),
            setbacks: HashMap::default(),
            unplaced: 0,
        }
    }
}

impl Briefing {
    pub(super) fn new(judge: &mut Judge, job: &Job) -> Result<Self, Blame> {
        let partition = judge.only(Stage::Partition).put_job(job)?.0;
        let mut briefing = Self {
            constraints: Vec::new(),
            on_return: Vec::new(),
            lease: None,
            partition,
            scores: false,
            placements: false,
            resources: false,
        };
        for session in judge.stage(Stage::Constraint) {
            if !session.mount.speaks_of(job) {
                briefing.constraints.push(None);
                briefing.on_return.push(None);
                continue;
            }
            let (id, interest) = session.put_job(job)?;
            briefing.constraints.push(Some((id, interest.scores)));
            briefing.scores |= interest.scores || session.mount.soft;
            briefing.on_return.push(
                (!interest.placements && interest.resources.is_empty()).then_some((id, false)),
            );
            briefing.placements |= interest.placements;
            briefing.resources |= !interest.resources.is_empty();
        }
        for session in
            judge.stage(Stage::Reservation).filter(|session| session.mount.speaks_of(job))
        {
            let (id, interest) = session.put_job(job)?;
            if interest.tenancy && job.shape.executor.is_some() {
                return Err(session.mount.blame(
                    "tasks that share an `executor` cannot have reservations of their own",
                ));
            }
            if interest.tenancy && job.identity.is_some() {
                return Err(session.mount.blame(
                    "a framework has no instances to reserve for; keep a pool for its role instead",
                ));
            }
            let lease = || {
                Lease::new(
                    session.mount.name.clone(),
                    id,
                    interest.volume.clone(),
                    &job.shape.needs,
                )
            };
            briefing.lease = briefing.lease.or_else(|| interest.tenancy.then(lease));
        }
        Ok(briefing)
    }
}

/// `task`, with the scalars of `more` added.
pub(super) fn sum(task: &[Need], more: &[Need]) -> Vec<Need> {
    let mut needs = task.to_vec();
    for extra in more {
        let same =
            |need: &&mut Need| need.name == extra.name && matches!(need.want, Want::Scalar(_));
        match needs.iter_mut().find(same) {
            Some(need) => *need = Need::exactly(&need.name, need.least() + extra.least()),
            None => needs.push(extra.clone()),
        }
    }
    needs
}
