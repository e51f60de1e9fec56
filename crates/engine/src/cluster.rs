//! The cluster as one round's policies see it: its [`ClusterState`] when the round began, and the tasks
//! that the round has placed since.
//!
//! Nothing is indexed until a policy asks, so a round whose policies look at no other jobs only keeps a
//! list of what it places.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use foldhash::HashMap;
use haggle_mesos::{Agent, Offer};
use haggle_model::policy::{
    AgentFacts, AgentProjection, FoundJobs, JobList, JobQuery, Scope, ShownTotals,
};
use haggle_model::{AgentTotals, ClusterState, JobSpec, RunningJob, RunningJobs};

/// Which parts of the [`ClusterState`] some policy was shown. When such a part changes, offers that were
/// refused may be of use again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ClusterInputs {
    /// Whether a policy asked for totals.
    pub totals: bool,
    /// Whether a policy asked for an agent's totals, and was told that they are unknown.
    pub unknown_totals: bool,
    /// Whether a policy asked for running jobs.
    pub jobs: bool,
}

/// One round's view of the cluster. The round and all of its runners share it.
pub(crate) struct RoundCluster {
    totals: Arc<AgentTotals>,
    /// The tasks that the round has placed, in order.
    placed: RefCell<Vec<PlacedTask>>,
    jobs: RefCell<JobIndex>,
    /// For each scope, the positions of the offers in each place.
    positions: RefCell<HashMap<Scope, HashMap<String, Vec<usize>>>>,
    /// For each query that asks only whether any job matches: in each place, the index in `placed` of the
    /// earliest task that is known to match. Later tasks there do not change the answer.
    first_matches: RefCell<HashMap<JobQuery, HashMap<String, usize>>>,
    /// Whether a query finds any of the first so many tasks of `placed`.
    has_match: RefCell<HashMap<(JobQuery, usize), bool>>,
    inputs: Cell<ClusterInputs>,
}

struct PlacedTask {
    agent: Arc<Agent>,
    job: Arc<JobSpec>,
}

/// The running jobs, by agent and by each wider scope that a policy has asked for.
struct JobIndex {
    running: RunningJobs,
    places: HashMap<Scope, HashMap<String, Place>>,
    /// How many of the round's placed tasks are in the index.
    placed_count: usize,
}

/// The agents that are together under some scope, such as one rack.
#[derive(Default)]
struct Place {
    jobs: Vec<RunningJob>,
    /// Those of `jobs` that each query has found. All the agents of the place share these.
    found: HashMap<JobQuery, Arc<[RunningJob]>>,
}

impl ClusterInputs {
    /// The inputs that are in either of the two.
    pub fn union(self, other: Self) -> Self {
        Self {
            totals: self.totals || other.totals,
            unknown_totals: self.unknown_totals || other.unknown_totals,
            jobs: self.jobs || other.jobs,
        }
    }
}

impl RoundCluster {
    pub(crate) fn new(ClusterState { totals, running }: ClusterState) -> Self {
        Self {
            totals,
            placed: RefCell::default(),
            jobs: RefCell::new(JobIndex { running, places: HashMap::default(), placed_count: 0 }),
            positions: RefCell::default(),
            first_matches: RefCell::default(),
            has_match: RefCell::default(),
            inputs: Cell::default(),
        }
    }

    /// What the policies have been shown so far.
    pub(crate) fn inputs(&self) -> ClusterInputs {
        self.inputs.get()
    }

    /// Whether the master is about to be asked for the totals of `agent`.
    pub(crate) fn awaits_totals(&self, agent: &Agent) -> bool {
        self.totals.is_awaited(&agent.id)
    }

    /// What `projection` shows of `agent` that its offers do not say.
    pub(crate) fn facts(&self, projection: &AgentProjection, agent: &Agent) -> AgentFacts {
        let mut facts = AgentFacts::default();
        let mut inputs = self.inputs.get();
        if projection.totals {
            facts.totals =
                self.totals.of(&agent.id).cloned().map_or(ShownTotals::Unknown, ShownTotals::Known);
            inputs.totals = true;
            inputs.unknown_totals |=
                facts.totals == ShownTotals::Unknown && !self.awaits_totals(agent);
        }
        for query in &projection.jobs {
            let mut index = self.jobs.borrow_mut();
            index.catch_up(&self.placed.borrow());
            let jobs = index.find(query, agent);
            let found =
                if query.any { FoundJobs::Any(!jobs.is_empty()) } else { FoundJobs::List(jobs) };
            facts.job_lists.push(JobList { key: query.key.clone(), found });
            inputs.jobs = true;
        }
        self.inputs.set(inputs);
        facts
    }

    /// Records that the round has placed a task of `job` on `agent`.
    pub(crate) fn add_task(&self, agent: &Arc<Agent>, job: &Arc<JobSpec>) {
        self.placed.borrow_mut().push(PlacedTask { agent: agent.clone(), job: job.clone() });
    }

    /// How many tasks the round has placed.
    pub(crate) fn placed_count(&self) -> usize {
        self.placed.borrow().len()
    }

    /// Whether one of `queries` finds a task that the round has placed.
    pub(crate) fn has_placed_any(&self, queries: &[JobQuery]) -> bool {
        let placed = self.placed.borrow();
        // A job's tasks are next to each other, so only the first of each run is looked at.
        let runs = || placed.chunk_by(|one, other| Arc::ptr_eq(&one.job, &other.job));
        let mut known = self.has_match.borrow_mut();
        queries.iter().any(|query| {
            let has_match = || runs().filter_map(<[_]>::first).any(|task| query.matches(&task.job));
            *known.entry((query.clone(), placed.len())).or_insert_with(has_match)
        })
    }

    /// The positions of those `offers` for which one of `queries` now has another answer than it had when
    /// the round had placed `seen` tasks.
    pub(crate) fn changed_positions(
        &self,
        queries: &[JobQuery],
        seen: usize,
        offers: &[Offer],
    ) -> Vec<usize> {
        let mut changed = Vec::new();
        let mut by_scope = self.positions.borrow_mut();
        for query in queries {
            for place in self.changed_places(query, seen) {
                let by_place = by_scope
                    .entry(query.scope.clone())
                    .or_insert_with(|| positions_by_place(&query.scope, offers));
                changed.extend(by_place.get(&place).into_iter().flatten());
            }
        }
        changed
    }

    /// The places for which `query` may have another answer than when the round had placed `seen` tasks.
    fn changed_places(&self, query: &JobQuery, seen: usize) -> Vec<String> {
        let mut places = Vec::new();
        for (index, task) in self.placed.borrow().iter().enumerate().skip(seen) {
            if query.matches(&task.job)
                && let Some(place) = query.scope.place_of(&task.agent)
                && (!query.any || self.first_match(query, &place, index) >= seen)
            {
                places.push(place);
            }
        }
        places.sort_unstable();
        places.dedup();
        places
    }

    /// Notes that the task at `index` matches `query` in `place`, and returns the earliest such index.
    fn first_match(&self, query: &JobQuery, place: &str, index: usize) -> usize {
        let mut by_query = self.first_matches.borrow_mut();
        let first =
            by_query.entry(query.clone()).or_default().entry(place.to_owned()).or_insert(index);
        *first = index.min(*first);
        *first
    }
}

impl JobIndex {
    /// Adds those of the round's `placed` tasks that are new.
    fn catch_up(&mut self, placed: &[PlacedTask]) {
        for PlacedTask { agent, job } in placed.iter().skip(self.placed_count) {
            self.running.add(agent, job);
            for (scope, places) in &mut self.places {
                if let Some(place) = scope.place_of(agent) {
                    let place = places.entry(place).or_default();
                    RunningJob { job: job.clone(), tasks: 1 }.add_to(&mut place.jobs);
                    place.found.retain(|query, _| !query.matches(job));
                }
            }
        }
        self.placed_count = placed.len();
    }

    /// The jobs that `query` finds for `agent`.
    fn find(&mut self, query: &JobQuery, agent: &Agent) -> Arc<[RunningJob]> {
        let matching = |jobs: &[RunningJob]| -> Arc<[RunningJob]> {
            jobs.iter().filter(|running| query.matches(&running.job)).cloned().collect()
        };
        if query.scope == Scope::Agent {
            return matching(self.running.on(&agent.id));
        }
        let places = self
            .places
            .entry(query.scope.clone())
            .or_insert_with(|| jobs_by_place(&query.scope, &self.running));
        let Some(place) = query.scope.place_of(agent).and_then(|place| places.get_mut(&place))
        else {
            return Arc::default();
        };
        if let Some(found) = place.found.get(query) {
            return found.clone();
        }
        place.found.entry(query.clone()).or_insert(matching(&place.jobs)).clone()
    }
}

fn jobs_by_place(scope: &Scope, running: &RunningJobs) -> HashMap<String, Place> {
    let mut places = HashMap::<String, Place>::default();
    for entry in running.agents() {
        let Some(place) = scope.place_of(&entry.agent) else { continue };
        let place = places.entry(place).or_default();
        for job in &entry.jobs {
            job.clone().add_to(&mut place.jobs);
        }
    }
    places
}

fn positions_by_place(scope: &Scope, offers: &[Offer]) -> HashMap<String, Vec<usize>> {
    let mut positions = HashMap::<String, Vec<usize>>::default();
    for (position, offer) in offers.iter().enumerate() {
        if let Some(place) = scope.place_of(offer.agent()) {
            positions.entry(place).or_default().push(position);
        }
    }
    positions
}
