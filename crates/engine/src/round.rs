//! A round: some offers and the jobs that wait go in, and a plan comes out.
//!
//! The plan depends on nothing but the snapshot. What a [`Judge`] keeps between rounds is a cache.

mod docket;
mod explain;
mod group;
mod inquiry;
mod lot;
mod place;
mod ports;
mod ranking;
mod rejections;
mod reserve;
mod screen;
mod seeker;
mod tally;
mod tenants;

use std::cell::OnceCell;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use haggle_mesos::Offer;
use haggle_mesos::proto::AgentId;

pub use self::docket::{Business, Docket, Hearing, Outcome};
use self::group::Group;
pub use self::inquiry::{Evidence, Inquiry};
use self::lot::Lot;
pub use self::ports::{PortHistories, PortHistory};
pub use self::reserve::{Estate, Held};
pub(crate) use self::reserve::{Proposal, Review};
pub(crate) use self::screen::{BRIEF_REFUSAL, Ruling, View};
pub use self::screen::{Errand, Screened, Screening};
use self::seeker::Seeker;
pub use self::seeker::{Demand, Executor};
use self::tally::Repeats;
pub use self::tenants::Seat;
use crate::policy::{Mount, Policies, PolicyError, Rigour, Scene, Session, Stage};
use crate::verify::Verified;
use crate::{Blame, Funnel, Job, JobId, JobName, Reason, Timestamp};

/// Everything that a round depends on.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub(crate) now: Timestamp,
    pub(crate) policies: Arc<Policies>,
    pub(crate) offers: Vec<Offer>,
    /// For each offer, how many of its agent's in a row have gone unused.
    pub(crate) streaks: Vec<u32>,
    /// In the order of the queue.
    pub(crate) demands: Vec<Demand>,
    pub(crate) estate: Estate,
    /// The ports that tasks have had lately. With `None`, policies choose among all that are offered.
    pub(crate) ports: Option<PortHistories>,
}

/// What a round decided. Every slice in it is verified.
#[derive(Debug)]
pub struct Plan {
    pub(crate) policies: Arc<Policies>,
    pub(crate) offers: Vec<Offer>,
    /// One for each offer.
    pub(crate) answers: Vec<Answer>,
    /// In the order in which they were placed.
    pub(crate) launches: Vec<Launch>,
    pub(crate) proposals: Vec<Proposal>,
    /// If the reservation policies looked at their holdings.
    pub(crate) review: Option<Review>,
    /// Why jobs still wait.
    pub(crate) funnels: Vec<(JobId, Arc<Funnel>)>,
    /// When a verdict that it rests on may change.
    pub(crate) valid_until: Option<Timestamp>,
    bills: Vec<Bill>,
}

/// What one policy cost in one round.
#[derive(Clone, Debug)]
pub struct Bill {
    /// The stage that it served.
    pub stage: Stage,
    /// The policy.
    pub mount: Arc<Mount>,
    /// The fuel that it burnt.
    pub fuel: u64,
    /// Its distinct faults, up to eight.
    pub faults: Vec<Blame>,
}

#[derive(Debug)]
pub(crate) struct Answer {
    /// Why the offer takes no more tasks.
    pub(crate) reason: Reason,
    pub(crate) refusal: Option<Duration>,
}

#[derive(Debug)]
pub(crate) struct Launch {
    pub(crate) job: JobId,
    pub(crate) name: JobName,
    /// The instance, if it must be that one.
    pub(crate) instance: Option<u32>,
    /// The offer's position.
    pub(crate) offer: usize,
    pub(crate) task: Verified,
    /// The executor, if this task starts it.
    pub(crate) executor: Option<Verified>,
}

impl Plan {
    /// The policies that ran or faulted in the round.
    pub fn bills(&self) -> &[Bill] {
        &self.bills
    }

    /// The policies that made it.
    pub fn policies(&self) -> &Arc<Policies> {
        &self.policies
    }

    /// The offers that it is about.
    pub fn offers(&self) -> &[Offer] {
        &self.offers
    }
}

/// Runs rounds, and keeps the policies' instances between them. Guests recurse on the calling
/// thread's stack, which must have 2 MiB.
#[derive(Default)]
pub struct Judge {
    sessions: Vec<(Stage, Session)>,
    rigour: Rigour,
}

impl Judge {
    /// A judge for checking policies, or another judge.
    pub fn with(rigour: Rigour) -> Self {
        Self { sessions: Vec::new(), rigour }
    }

    /// Drops the cached answers and keeps the instances, which are then asked everything again.
    pub fn forget_answers(&mut self) {
        self.sessions.iter_mut().for_each(|(_, session)| session.forget_answers());
    }

    /// Decides what happens to every offer of `snapshot`.
    pub fn judge(&mut self, snapshot: Snapshot) -> Plan {
        let Snapshot { now, policies, offers, streaks, demands, mut estate, ports } = snapshot;
        self.begin(&policies, offers.len() + demands.len() + estate.held.len());
        let (mut groups, mut seekers) = Group::gather(&policies, demands);
        let mut round = Round::new(self, Scene { now, offers: &offers });
        round.ports = ports;
        let review = estate.review_due.then(|| round.review(&mut estate));
        round.feed(&estate);
        for seeker in &mut seekers {
            if let Some(group) = groups.get_mut(seeker.group) {
                round.place(group, seeker);
            }
        }
        let (answers, funnels) = round.explain(&mut groups, &seekers, &streaks);
        let Round { launches, proposals, valid_until, .. } = round;
        let bills = self.bills();
        Plan { policies, offers, answers, launches, proposals, review, funnels, valid_until, bills }
    }

    /// Has every policy that will be asked about `job` check it.
    pub fn admit(&mut self, policies: &Policies, job: &Job) -> Result<(), PolicyError> {
        policies.check_keys(&job.shape.options)?;
        self.begin(policies, 1);
        self.only(Stage::Decline).put_job(job).map_err(PolicyError::Refused)?;
        group::Briefing::new(self, job).map(drop).map_err(PolicyError::Refused)
    }

    /// Keeps the sessions of the policies that are still mounted, and opens the others.
    fn begin(&mut self, policies: &Policies, size: usize) {
        let mut old = std::mem::take(&mut self.sessions);
        for stage in Stage::ALL {
            for mount in policies.stage(stage) {
                let same = |(was, session): &(Stage, Session)| {
                    *was == stage && Arc::ptr_eq(&session.mount, mount)
                };
                let kept = old.iter().position(same).map(|position| old.swap_remove(position).1);
                let mut session = kept.unwrap_or_else(|| Session::new(Arc::<Mount>::clone(mount)));
                session.begin_round(size, self.rigour);
                self.sessions.push((stage, session));
            }
        }
    }

    fn bills(&self) -> Vec<Bill> {
        self.sessions.iter().filter_map(|(stage, session)| session.bill(*stage)).collect()
    }

    /// The sessions of one stage, in the order of its chain.
    fn stage(&mut self, stage: Stage) -> impl Iterator<Item = &mut Session> {
        self.sessions.iter_mut().filter(move |entry| entry.0 == stage).map(|entry| &mut entry.1)
    }

    /// The session of a stage that is not a chain.
    #[expect(clippy::expect_used, reason = "`Policies` has exactly one for each such stage")]
    fn only(&mut self, stage: Stage) -> &mut Session {
        self.stage(stage).next().expect("the stage has a policy")
    }
}

/// A round under way.
struct Round<'a> {
    scene: Scene<'a>,
    judge: &'a mut Judge,
    /// One for each offer.
    lots: Vec<Lot<'a>>,
    /// The positions of each agent's offers, once they are needed.
    by_agent: OnceCell<HashMap<&'a AgentId, Vec<usize>>>,
    /// Which offers share an agent, once that is needed.
    repeats: OnceCell<Repeats>,
    /// See [`Snapshot::ports`].
    ports: Option<PortHistories>,
    launches: Vec<Launch>,
    proposals: Vec<Proposal>,
    valid_until: Option<Timestamp>,
    /// Whether a constraint's fault counts as a pass.
    lenient: bool,
    /// Whether what is known of an offer is used again, and totals stand in for resources.
    shortcuts: bool,
}

impl<'a> Round<'a> {
    fn new(judge: &'a mut Judge, scene: Scene<'a>) -> Self {
        let shortcuts = judge.rigour != Rigour::Uncached;
        Self {
            scene,
            judge,
            lots: scene.offers.iter().map(Lot::new).collect(),
            shortcuts,
            by_agent: OnceCell::new(),
            repeats: OnceCell::new(),
            ports: None,
            launches: Vec::new(),
            proposals: Vec::new(),
            valid_until: None,
            lenient: false,
        }
    }
}
