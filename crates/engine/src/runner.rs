//! One policy at work: its instance, and the jobs, agents and kinds that it knows by number.

mod calls;
mod intern;
mod verdicts;

use std::sync::Arc;

use foldhash::fast::RandomState;
use haggle_mesos::proto::Resource;
use haggle_mesos::{Agent, Offer};
use haggle_model::policy::{
    AgentProjection, ConfiguredPolicy, Fault, Guest, Interest, JobView, PolicyMessage, Stage,
    Volume,
};
use haggle_model::{JobSpec, Timestamp};
use haggle_resources::Scalar;
use indexmap::{IndexMap, IndexSet};

pub use self::calls::HoldingInfo;
use self::calls::SliceAnswer;
use self::intern::Interner;
use self::verdicts::Cache;
pub(crate) use self::verdicts::Verdict;

/// How many calls' worth of fuel a policy may overrun by in a round, in all and on one job. Past
/// that it is not asked again until the next, so a round ends promptly whatever a policy does.
const ROUND_OVERRUN: u64 = 64;
const JOB_OVERRUN: u64 = 16;

/// What starting a new instance after a fault counts as.
const RESTART_FUEL: u64 = 100_000;

/// The most items in one call.
const MAX_BATCH: usize = 1024;

/// The most verdicts kept from one round to the next.
const MAX_VERDICTS: usize = 1 << 20;

/// What stays the same throughout a round.
#[derive(Clone, Copy)]
pub(crate) struct RoundContext<'a> {
    pub(crate) now: Timestamp,
    pub(crate) offers: &'a [Offer],
}

pub(crate) struct PolicyRunner {
    pub(crate) policy: Arc<ConfiguredPolicy>,
    instance: Option<GuestInstance>,
    ids: IdTables,
    /// For each lens, the id of each of this round's offers' agents, once it has been needed.
    agent_ids: Vec<Vec<Option<u32>>>,
    /// Counts rounds, so that what is kept per job need not be reset for each.
    round: u64,
    overrun: u64,
    largest_round: usize,
    /// This round's faults.
    faults: Vec<PolicyMessage>,
    fuel: u64,
    check_mode: CheckMode,
    /// The kinds of each of this round's offers' resources, once they have been needed.
    kinds: Vec<Vec<u32>>,
}

/// How a judge departs from the daemon's way, in order to check that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CheckMode {
    /// It does not.
    #[default]
    Normal,
    /// Policies are shown everything, whatever they say that they depend on. Decisions differ only if
    /// that is untrue.
    FullInput,
    /// No answer is kept and no shortcut is taken. Decisions must never differ.
    NoCache,
}

/// What one policy cost in one round.
#[derive(Clone, Debug)]
pub struct PolicyUsage {
    /// The stage that it served.
    pub stage: Stage,
    /// The policy.
    pub policy: Arc<ConfiguredPolicy>,
    /// The fuel that it burnt.
    pub fuel: u64,
    /// Its distinct faults, up to eight.
    pub faults: Vec<PolicyMessage>,
}

/// What has been given a number. The numbers outlive an instance.
#[derive(Default)]
struct IdTables {
    jobs: IndexMap<JobView, KnownJob, RandomState>,
    projections: IndexSet<AgentProjection, RandomState>,
    /// The first agent seen of each class, and the lens that it was seen through.
    agents: Interner<(Arc<Agent>, usize)>,
    kinds: Interner<Resource>,
    /// Rows of free amounts.
    rows: Interner<Vec<u64>>,
    verdicts: usize,
    /// What `partition` has answered to each question, once it has.
    slice_answers: Interner<Option<SliceAnswer>>,
}

/// A job as one policy sees it.
#[derive(Default)]
struct KnownJob {
    /// What the policy made of it, once it has been put: the lens's id and the interest.
    interest: Option<(usize, Arc<Interest>)>,
    cache: Cache,
    /// The round in which it last overran, and by how much.
    overrun: (u64, u64),
}

/// The ids that a call refers to, which must be put first.
#[derive(Clone, Copy, Default)]
struct References<'a> {
    jobs: &'a [u32],
    agents: &'a [u32],
    kinds: &'a [u32],
}

impl PolicyRunner {
    pub(crate) fn new(policy: Arc<ConfiguredPolicy>) -> Self {
        Self {
            policy,
            instance: None,
            ids: IdTables::default(),
            agent_ids: Vec::new(),
            round: 0,
            overrun: 0,
            largest_round: 0,
            faults: Vec::new(),
            fuel: 0,
            check_mode: CheckMode::Normal,
            kinds: Vec::new(),
        }
    }

    /// Starts a round of `size` offers and jobs. Nothing is ever forgotten singly: when much more
    /// is known than any round has used, the session starts afresh, which keeps memory level.
    pub(crate) fn begin_round(&mut self, size: usize, check_mode: CheckMode) {
        self.largest_round = self.largest_round.max(size);
        let IdTables { jobs, agents, kinds, rows, verdicts, .. } = &self.ids;
        let entries = jobs.len() + agents.len() + kinds.len() + rows.len();
        if entries > 4096 + 4 * self.largest_round || *verdicts > MAX_VERDICTS {
            *self = Self { largest_round: size, ..Self::new(self.policy.clone()) };
        }
        if self.ids.slice_answers.len() > 4096 + 8 * self.largest_round {
            self.ids.slice_answers = Interner::default();
        }
        self.agent_ids.clear();
        self.faults.clear();
        self.round += 1;
        self.kinds.clear();
        (self.overrun, self.fuel, self.check_mode) = (0, 0, check_mode);
    }

    pub(crate) fn usage(&self, stage: Stage) -> Option<PolicyUsage> {
        (self.fuel > 0 || !self.faults.is_empty()).then(|| PolicyUsage {
            stage,
            policy: self.policy.clone(),
            fuel: self.fuel,
            faults: self.faults.clone(),
        })
    }

    pub(crate) fn forget_answers(&mut self) {
        self.ids.jobs.values_mut().for_each(|known_job| known_job.cache = Cache::default());
        self.ids.slice_answers = Interner::default();
    }

    /// Has the policy check `job`, unless it has seen one just like it, and gives its id.
    pub(crate) fn put_job(&mut self, job: &JobSpec) -> Result<(u32, Arc<Interest>), PolicyMessage> {
        let entry =
            self.ids.jobs.entry(self.policy.view(job, self.check_mode == CheckMode::FullInput));
        let id = entry.index() as u32;
        if entry.or_default().interest.is_none() {
            self.run(References { jobs: &[id], ..References::default() }, |_| Ok(()))?;
        }
        Ok((id, self.interest(id).1))
    }

    /// The id of the lens for questions that are not about one job.
    pub(crate) fn default_projection(&mut self) -> Result<usize, PolicyMessage> {
        if self.instance.is_none() {
            self.run(References::default(), |_| Ok(()))?;
        }
        Ok(self.instance.as_ref().map_or(0, |instance| instance.projection))
    }

    /// A job's lens and interest. Ids come from [`Self::put_job`], so they are always there.
    fn interest(&self, job: u32) -> (usize, Arc<Interest>) {
        self.ids
            .jobs
            .get_index(job as usize)
            .and_then(|(_, it)| it.interest.clone())
            .unwrap_or_default()
    }

    /// The same without the interest.
    fn projection(&self, job: u32) -> usize {
        self.ids
            .jobs
            .get_index(job as usize)
            .and_then(|(_, it)| it.interest.as_ref())
            .map_or(0, |it| it.0)
    }

    /// The id of the agent of the round's offer at `position`, as seen through `projection`.
    #[inline]
    pub(crate) fn agent_id_at(
        &mut self,
        projection: usize,
        context: RoundContext<'_>,
        position: usize,
    ) -> u32 {
        match self.agent_ids.get(projection).and_then(|ids| ids.get(position)) {
            Some(&Some(id)) => id,
            _ => self.intern_agent_at(projection, context, position),
        }
    }

    fn intern_agent_at(
        &mut self,
        projection: usize,
        context: RoundContext<'_>,
        position: usize,
    ) -> u32 {
        let Some(offer) = context.offers.get(position) else { return 0 };
        let id = self.agent(projection, offer.agent());
        self.agent_ids.resize_with(self.agent_ids.len().max(projection + 1), Vec::new);
        if let Some(ids) = self.agent_ids.get_mut(projection) {
            // Through some lenses every agent looks the same.
            let is_blind = ids.is_empty()
                && self
                    .ids
                    .projections
                    .get_index(projection)
                    .is_some_and(AgentProjection::is_blind);
            ids.resize(context.offers.len(), is_blind.then_some(id));
            ids.get_mut(position).into_iter().for_each(|slot| *slot = Some(id));
        }
        id
    }

    /// The id of the kind of resource `index` in the round's offer at `position`.
    fn kind(&mut self, (position, offer): (usize, &Offer), index: usize) -> u32 {
        self.kinds.resize_with(self.kinds.len().max(position + 1), Vec::new);
        let Some(ids) = self.kinds.get_mut(position) else { return 0 };
        ids.resize(offer.resources().len(), u32::MAX);
        let Some((id, resource)) = ids.get_mut(index).zip(offer.resources().get(index)) else {
            return 0;
        };
        if *id == u32::MAX {
            *id = self.ids.kinds.intern(|key| key.kind(resource), || resource.clone());
        }
        *id
    }

    /// The id of `agent` as seen through `projection`.
    fn agent(&mut self, projection: usize, agent: &Arc<Agent>) -> u32 {
        let IdTables { projections, agents, .. } = &mut self.ids;
        agents.intern(
            |key| {
                projections
                    .get_index(projection)
                    .into_iter()
                    .for_each(|projection| key.agent(projection, agent))
            },
            || (agent.clone(), projection),
        )
    }

    /// Makes one call to a stage. A policy in quarantine still checks jobs, but decides nothing.
    fn ask<T>(
        &mut self,
        references: References<'_>,
        call: impl FnOnce(&mut dyn Guest) -> Result<T, Fault>,
    ) -> Result<T, PolicyMessage> {
        if self.policy.quarantined {
            return Err(self.fault("it is in quarantine; see `haggle policy list`"));
        }
        self.run(references, call)
    }

    /// Makes one call, after starting an instance and putting whatever it refers to, if need be.
    fn run<T>(
        &mut self,
        references: References<'_>,
        call: impl FnOnce(&mut dyn Guest) -> Result<T, Fault>,
    ) -> Result<T, PolicyMessage> {
        let job = if let [job] = references.jobs { Some(*job) } else { None };
        if self.is_spent(job) {
            return Err(
                self.fault("it has used up its fuel for this round; see `limits.fuel_per_item`")
            );
        }
        let mut instance = match self.instance.take() {
            Some(instance) => instance,
            None => GuestInstance::start(
                &self.policy,
                &mut self.ids,
                self.check_mode == CheckMode::FullInput,
            )
            .map_err(|fault| {
                self.overrun = u64::MAX;
                self.fault(&fault.0)
            })?,
        };
        let result =
            instance.put(references, &mut self.ids).and_then(|()| call(&mut *instance.guest));
        let restart = if result.is_err() { RESTART_FUEL } else { 0 };
        let (fuel, overrun) = instance.guest.take_fuel();
        self.fuel = self.fuel.saturating_add(fuel);
        self.add_overrun(job, overrun.saturating_add(restart));
        self.instance = result.is_ok().then_some(instance);
        result.map_err(|fault| self.fault(&fault.0))
    }

    /// Records a fault.
    pub(crate) fn fault(&mut self, cause: &str) -> PolicyMessage {
        let message = self.policy.message(cause);
        self.note(&message);
        message
    }

    /// Records a fault that costs this round a decision, whenever it was that it happened.
    fn note(&mut self, message: &PolicyMessage) {
        if self.faults.len() < 8 && !self.faults.contains(message) {
            self.faults.push(message.clone());
        }
    }

    /// Whether the policy has overrun so far that it is not to be asked again in this round.
    fn is_spent(&self, job: Option<u32>) -> bool {
        let fuel = self.policy.limits.fuel.max(RESTART_FUEL);
        let known_job = job.and_then(|job| self.ids.jobs.get_index(job as usize));
        let (round, on_job) = known_job.map_or((0, 0), |(_, known_job)| known_job.overrun);
        self.overrun / ROUND_OVERRUN > fuel || (round == self.round && on_job / JOB_OVERRUN > fuel)
    }

    fn add_overrun(&mut self, job: Option<u32>, fuel: u64) {
        self.overrun = self.overrun.saturating_add(fuel);
        if let Some((_, known_job)) = job.and_then(|job| self.ids.jobs.get_index_mut(job as usize))
        {
            let before = if known_job.overrun.0 == self.round { known_job.overrun.1 } else { 0 };
            known_job.overrun = (self.round, before.saturating_add(fuel));
        }
    }
}

/// An instance, and which ids it has been given.
struct GuestInstance {
    guest: Box<dyn Guest>,
    projection: usize,
    full_input: bool,
    jobs: Sent,
    agents: Sent,
    kinds: Sent,
}

impl GuestInstance {
    fn start(
        policy: &ConfiguredPolicy,
        ids: &mut IdTables,
        full_input: bool,
    ) -> Result<Self, Fault> {
        let mut guest = policy.component.instantiate(&policy.name, policy.limits)?;
        let settings = serde_json::Value::from_iter(policy.settings.clone()).to_string();
        let interest = guest.configure(&settings)?.map_err(Fault)?;
        let projection = ids.projections.insert_full(bounded(interest, full_input)?.projection).0;
        Ok(Self {
            guest,
            projection,
            full_input,
            jobs: Sent::default(),
            agents: Sent::default(),
            kinds: Sent::default(),
        })
    }

    fn put(&mut self, references: References<'_>, ids: &mut IdTables) -> Result<(), Fault> {
        for id in self.jobs.missing(references.jobs) {
            let Some((view, known_job)) = ids.jobs.get_index_mut(id as usize) else { continue };
            let interest = bounded(self.guest.put_job(id, view)?.map_err(Fault)?, self.full_input)?;
            let projection = ids.projections.insert_full(interest.projection.clone()).0;
            known_job.interest.get_or_insert((projection, Arc::new(interest)));
        }
        let projected = |&id: &u32| {
            let (agent, projection) = ids.agents.get(id)?;
            Some((id, ids.projections.get_index(*projection)?.project(agent)))
        };
        for ids in self.agents.missing(references.agents).chunks(MAX_BATCH) {
            self.guest.put_agents(ids.iter().filter_map(projected).collect())?;
        }
        for batch in self.kinds.missing(references.kinds).chunks(MAX_BATCH) {
            let kinds = batch.iter().filter_map(|&id| Some((id, ids.kinds.get(id)?)));
            self.guest.put_kinds(&kinds.collect::<Vec<_>>())?;
        }
        Ok(())
    }
}

/// The host does work for every name in an interest, for every agent, and no fuel pays for that.
fn bounded(interest: Interest, full_input: bool) -> Result<Interest, Fault> {
    let attributes = interest.projection.attributes.as_deref().unwrap_or_default();
    let names = || attributes.iter().chain(&interest.resources);
    if names().count() > 256 || names().any(|name| name.len() > 1024) {
        return Err(Fault("its interest has more than 256 names, or one over 1 KiB".to_owned()));
    }
    let is_usable = |Volume { size, container_path: path }: &Volume| {
        let is_folder =
            |part: &str| !["", ".", ".."].contains(&part) && !part.contains(char::is_control);
        (Scalar::ONE..=Scalar::MAX).contains(size)
            && path.len() <= 255
            && path.split('/').all(is_folder)
    };
    if !interest.volume.iter().all(is_usable) {
        return Err(Fault(
            "a `volume` needs a size of at least 1 MiB, and a path inside the sandbox".to_owned(),
        ));
    }
    Ok(if full_input {
        Interest {
            projection: AgentProjection::EVERYTHING,
            placements: true,
            scores: true,
            ..interest
        }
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
