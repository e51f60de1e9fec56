//! One policy at work: its instance, and the jobs, agents and kinds that it knows by number.

use std::sync::Arc;

use foldhash::fast::RandomState;
use haggle_mesos::proto::Resource;
use haggle_mesos::{Agent, Offer};
use haggle_resources::Millis;
use indexmap::{IndexMap, IndexSet};

use super::intern::Interner;
use super::questions::Carving;
use super::verdicts::Cache;
use super::{Fault, Guest, Interest, JobView, Lens, Mount, Stage, Volume};
use crate::{Bill, Blame, Job, Timestamp};

/// How many calls' worth of fuel a policy may overrun by in a round, in all and on one job. Past
/// that it is not asked again until the next, so a round ends promptly whatever a policy does.
const ROUND_OVERRUN: u64 = 64;
const JOB_OVERRUN: u64 = 16;

/// What starting a new instance after a fault counts as.
const RESTART_FUEL: u64 = 100_000;

/// The most items in one call.
pub(super) const MAX_BATCH: usize = 1024;

/// The most verdicts kept from one round to the next.
const MAX_VERDICTS: usize = 1 << 20;

/// What stays the same throughout a round.
#[derive(Clone, Copy)]
pub(crate) struct Scene<'a> {
    pub(crate) now: Timestamp,
    pub(crate) offers: &'a [Offer],
}

pub(crate) struct Session {
    pub(crate) mount: Arc<Mount>,
    running: Option<Running>,
    pub(super) known: Known,
    /// For each lens, the id of each of this round's offers' agents, once it has been needed.
    classes: Vec<Vec<Option<u32>>>,
    /// Counts rounds, so that what is kept per job need not be reset for each.
    round: u64,
    overrun: u64,
    largest_round: usize,
    /// This round's faults.
    faults: Vec<Blame>,
    fuel: u64,
    pub(super) rigour: Rigour,
    /// The kinds of each of this round's offers' resources, once they have been needed.
    kinds: Vec<Vec<u32>>,
}

/// How a judge departs from the daemon's way, in order to check that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rigour {
    /// It does not.
    #[default]
    Ordinary,
    /// Policies are shown everything, whatever they say that they depend on. Decisions differ only if
    /// that is untrue.
    Revealing,
    /// No answer is kept and no shortcut is taken. Decisions must never differ.
    Uncached,
}

/// What has been given a number. The numbers outlive an instance.
#[derive(Default)]
pub(super) struct Known {
    pub(super) jobs: IndexMap<JobView, Parsed, RandomState>,
    lenses: IndexSet<Lens, RandomState>,
    /// The first agent seen of each class, and the lens that it was seen through.
    agents: Interner<(Arc<Agent>, usize)>,
    pub(super) kinds: Interner<Resource>,
    /// Rows of free amounts.
    pub(super) rows: Interner<Vec<u64>>,
    pub(super) verdicts: usize,
    /// What `partition` has answered to each question, once it has.
    pub(super) carvings: Interner<Option<Carving>>,
}

/// A job as one policy sees it.
#[derive(Default)]
pub(super) struct Parsed {
    /// What the policy made of it, once it has been put: the lens's id and the interest.
    pub(super) interest: Option<(usize, Arc<Interest>)>,
    pub(super) cache: Cache,
    /// The round in which it last overran, and by how much.
    overrun: (u64, u64),
}

/// The ids that a call refers to, which must be put first.
#[derive(Clone, Copy, Default)]
pub(super) struct References<'a> {
    pub(super) jobs: &'a [u32],
    pub(super) agents: &'a [u32],
    pub(super) kinds: &'a [u32],
}

impl Session {
    pub(crate) fn new(mount: Arc<Mount>) -> Self {
        Self {
            mount,
            running: None,
            known: Known::default(),
            classes: Vec::new(),
            round: 0,
            overrun: 0,
            largest_round: 0,
            faults: Vec::new(),
            fuel: 0,
            rigour: Rigour::Ordinary,
            kinds: Vec::new(),
        }
    }

    /// Starts a round of `size` offers and jobs. Nothing is ever forgotten singly: when much more
    /// is known than any round has used, the session starts afresh, which keeps memory level.
    pub(crate) fn begin_round(&mut self, size: usize, rigour: Rigour) {
        self.largest_round = self.largest_round.max(size);
        let Known { jobs, agents, kinds, rows, verdicts, .. } = &self.known;
        let entries = jobs.len() + agents.len() + kinds.len() + rows.len();
        if entries > 4096 + 4 * self.largest_round || *verdicts > MAX_VERDICTS {
            *self = Self { largest_round: size, ..Self::new(self.mount.clone()) };
        }
        if self.known.carvings.len() > 4096 + 8 * self.largest_round {
            self.known.carvings = Interner::default();
        }
        self.classes.clear();
        self.faults.clear();
        self.round += 1;
        self.kinds.clear();
        (self.overrun, self.fuel, self.rigour) = (0, 0, rigour);
    }

    pub(crate) fn bill(&self, stage: Stage) -> Option<Bill> {
        (self.fuel > 0 || !self.faults.is_empty()).then(|| Bill {
            stage,
            mount: self.mount.clone(),
            fuel: self.fuel,
            faults: self.faults.clone(),
        })
    }

    pub(crate) fn forget_answers(&mut self) {
        self.known.jobs.values_mut().for_each(|parsed| parsed.cache = Cache::default());
        self.known.carvings = Interner::default();
    }

    /// Has the policy check `job`, unless it has seen one just like it, and gives its id.
    pub(crate) fn put_job(&mut self, job: &Job) -> Result<(u32, Arc<Interest>), Blame> {
        let entry = self.known.jobs.entry(self.mount.view(job, self.rigour == Rigour::Revealing));
        let id = entry.index() as u32;
        if entry.or_default().interest.is_none() {
            self.run(References { jobs: &[id], ..References::default() }, |_| Ok(()))?;
        }
        Ok((id, self.interest(id).1))
    }

    /// The id of the lens for questions that are not about one job.
    pub(crate) fn own_lens(&mut self) -> Result<usize, Blame> {
        if self.running.is_none() {
            self.run(References::default(), |_| Ok(()))?;
        }
        Ok(self.running.as_ref().map_or(0, |running| running.lens))
    }

    /// A job's lens and interest. Ids come from [`Self::put_job`], so they are always there.
    pub(super) fn interest(&self, job: u32) -> (usize, Arc<Interest>) {
        self.known
            .jobs
            .get_index(job as usize)
            .and_then(|(_, it)| it.interest.clone())
            .unwrap_or_default()
    }

    /// The same without the interest.
    pub(super) fn lens(&self, job: u32) -> usize {
        self.known
            .jobs
            .get_index(job as usize)
            .and_then(|(_, it)| it.interest.as_ref())
            .map_or(0, |it| it.0)
    }

    /// The id of the agent of the round's offer at `position`, as seen through `lens`.
    #[inline]
    pub(crate) fn class(&mut self, lens: usize, scene: Scene<'_>, position: usize) -> u32 {
        match self.classes.get(lens).and_then(|ids| ids.get(position)) {
            Some(&Some(id)) => id,
            _ => self.classify(lens, scene, position),
        }
    }

    fn classify(&mut self, lens: usize, scene: Scene<'_>, position: usize) -> u32 {
        let Some(offer) = scene.offers.get(position) else { return 0 };
        let id = self.agent(lens, offer.agent());
        self.classes.resize_with(self.classes.len().max(lens + 1), Vec::new);
        if let Some(ids) = self.classes.get_mut(lens) {
            // Through some lenses every agent looks the same.
            let is_blind =
                ids.is_empty() && self.known.lenses.get_index(lens).is_some_and(Lens::is_blind);
            ids.resize(scene.offers.len(), is_blind.then_some(id));
            ids.get_mut(position).into_iter().for_each(|slot| *slot = Some(id));
        }
        id
    }

    /// The id of the kind of resource `index` in the round's offer at `position`.
    pub(super) fn kind(&mut self, (position, offer): (usize, &Offer), index: usize) -> u32 {
        self.kinds.resize_with(self.kinds.len().max(position + 1), Vec::new);
        let Some(ids) = self.kinds.get_mut(position) else { return 0 };
        ids.resize(offer.resources().len(), u32::MAX);
        let Some((id, resource)) = ids.get_mut(index).zip(offer.resources().get(index)) else {
            return 0;
        };
        if *id == u32::MAX {
            *id = self.known.kinds.intern(|key| key.kind(resource), || resource.clone());
        }
        *id
    }

    /// The id of `agent` as seen through `lens`.
    pub(super) fn agent(&mut self, lens: usize, agent: &Arc<Agent>) -> u32 {
        let Known { lenses, agents, .. } = &mut self.known;
        agents.intern(
            |key| lenses.get_index(lens).into_iter().for_each(|lens| lens.write_key(agent, key)),
            || (agent.clone(), lens),
        )
    }

    /// Makes one call to a stage. A policy in quarantine still checks jobs, but decides nothing.
    pub(super) fn ask<T>(
        &mut self,
        references: References<'_>,
        call: impl FnOnce(&mut dyn Guest) -> Result<T, Fault>,
    ) -> Result<T, Blame> {
        if self.mount.quarantined {
            return Err(self.fault("it is in quarantine; see `haggle policy list`"));
        }
        self.run(references, call)
    }

    /// Makes one call, after starting an instance and putting whatever it refers to, if need be.
    fn run<T>(
        &mut self,
        references: References<'_>,
        call: impl FnOnce(&mut dyn Guest) -> Result<T, Fault>,
    ) -> Result<T, Blame> {
        let job = if let [job] = references.jobs { Some(*job) } else { None };
        if self.is_spent(job) {
            return Err(
                self.fault("it has used up its fuel for this round; see `limits.fuel_per_item`")
            );
        }
        let mut running = match self.running.take() {
            Some(running) => running,
            None => Running::start(&self.mount, &mut self.known, self.rigour == Rigour::Revealing)
                .map_err(|fault| {
                    self.overrun = u64::MAX;
                    self.fault(&fault.0)
                })?,
        };
        let result =
            running.put(references, &mut self.known).and_then(|()| call(&mut *running.guest));
        let restart = if result.is_err() { RESTART_FUEL } else { 0 };
        let (fuel, overrun) = running.guest.take_fuel();
        self.fuel = self.fuel.saturating_add(fuel);
        self.charge(job, overrun.saturating_add(restart));
        self.running = result.is_ok().then_some(running);
        result.map_err(|fault| self.fault(&fault.0))
    }

    /// Records a fault.
    pub(crate) fn fault(&mut self, cause: &str) -> Blame {
        let blame = self.mount.blame(cause);
        self.note(&blame);
        blame
    }

    /// Records a fault that costs this round a decision, whenever it was that it happened.
    pub(super) fn note(&mut self, blame: &Blame) {
        if self.faults.len() < 8 && !self.faults.contains(blame) {
            self.faults.push(blame.clone());
        }
    }

    /// Whether the policy has overrun so far that it is not to be asked again in this round.
    pub(super) fn is_spent(&self, job: Option<u32>) -> bool {
        let fuel = self.mount.limits.fuel.max(RESTART_FUEL);
        let parsed = job.and_then(|job| self.known.jobs.get_index(job as usize));
        let (round, on_job) = parsed.map_or((0, 0), |(_, parsed)| parsed.overrun);
        self.overrun / ROUND_OVERRUN > fuel || (round == self.round && on_job / JOB_OVERRUN > fuel)
    }

    fn charge(&mut self, job: Option<u32>, fuel: u64) {
        self.overrun = self.overrun.saturating_add(fuel);
        if let Some((_, parsed)) = job.and_then(|job| self.known.jobs.get_index_mut(job as usize)) {
            let before = if parsed.overrun.0 == self.round { parsed.overrun.1 } else { 0 };
            parsed.overrun = (self.round, before.saturating_add(fuel));
        }
    }
}

/// An instance, and which ids it has been given.
struct Running {
    guest: Box<dyn Guest>,
    lens: usize,
    revealing: bool,
    jobs: Sent,
    agents: Sent,
    kinds: Sent,
}

impl Running {
    fn start(mount: &Mount, known: &mut Known, revealing: bool) -> Result<Self, Fault> {
        let mut guest = mount.component.instantiate(&mount.name, mount.limits)?;
        let settings = serde_json::Value::from_iter(mount.settings.clone()).to_string();
        let interest = guest.configure(&settings)?.map_err(Fault)?;
        let lens = known.lenses.insert_full(bounded(interest, revealing)?.lens).0;
        Ok(Self {
            guest,
            lens,
            revealing,
            jobs: Sent::default(),
            agents: Sent::default(),
            kinds: Sent::default(),
        })
    }

    fn put(&mut self, references: References<'_>, known: &mut Known) -> Result<(), Fault> {
        for id in self.jobs.missing(references.jobs) {
            let Some((view, parsed)) = known.jobs.get_index_mut(id as usize) else { continue };
            let interest = bounded(self.guest.put_job(id, view)?.map_err(Fault)?, self.revealing)?;
            let lens = known.lenses.insert_full(interest.lens.clone()).0;
            parsed.interest.get_or_insert((lens, Arc::new(interest)));
        }
        let projected = |&id: &u32| {
            let (agent, lens) = known.agents.get(id)?;
            Some((id, known.lenses.get_index(*lens)?.project(agent)))
        };
        for ids in self.agents.missing(references.agents).chunks(MAX_BATCH) {
            self.guest.put_agents(ids.iter().filter_map(projected).collect())?;
        }
        for ids in self.kinds.missing(references.kinds).chunks(MAX_BATCH) {
            let kinds = ids.iter().filter_map(|&id| Some((id, known.kinds.get(id)?)));
            self.guest.put_kinds(&kinds.collect::<Vec<_>>())?;
        }
        Ok(())
    }
}

/// The host does work for every name in an interest, for every agent, and no fuel pays for that.
fn bounded(interest: Interest, revealing: bool) -> Result<Interest, Fault> {
    let attributes = interest.lens.attributes.as_deref().unwrap_or_default();
    let names = || attributes.iter().chain(&interest.resources);
    if names().count() > 256 || names().any(|name| name.len() > 1024) {
        return Err(Fault("its interest has more than 256 names, or one over 1 KiB".to_owned()));
    }
    let is_usable = |Volume { size, container_path: path }: &Volume| {
        let is_folder =
            |part: &str| !["", ".", ".."].contains(&part) && !part.contains(char::is_control);
        (Millis::ONE..=Millis::MAX).contains(size)
            && path.len() <= 255
            && path.split('/').all(is_folder)
    };
    if !interest.volume.iter().all(is_usable) {
        return Err(Fault(
            "a `volume` needs a size of at least 1 MiB, and a path inside the sandbox".to_owned(),
        ));
    }
    Ok(if revealing {
        Interest { lens: Lens::EVERYTHING, placements: true, scores: true, ..interest }
    } else {
        interest
    })
}

#[derive(Default)]
struct Sent(fixedbitset::FixedBitSet);

impl Sent {
    /// Those of `ids` that have not been sent, which from now on count as sent.
    fn missing(&mut self, ids: &[u32]) -> Vec<u32> {
        let is_new = |&id: &u32| {
            self.0.grow(id as usize + 1);
            !self.0.put(id as usize)
        };
        ids.iter().copied().filter(is_new).collect()
    }
}
