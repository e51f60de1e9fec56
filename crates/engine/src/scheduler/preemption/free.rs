//! Estimating what is free on each agent, and making sure of it before anything is killed.
//!
//! Frameworks that haggle does not know of may use any part of an agent, so only an offer shows what is free. Between
//! offers, the estimate follows the tasks that haggle does know of. If a review would preempt on an estimate that may
//! be out of date, haggle first holds a *survey*: it revives, keeps those agents from the gateway's frameworks, and
//! waits for their offers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use haggle_mesos::proto::AgentId;
use haggle_mesos::{Agent, Offer, is_enough_to_offer};
use haggle_model::{Amounts, JobName, Reuse, Timestamp, Usage, is_interchangeable};
use haggle_resources::Scalar;

use crate::round::FreeResources;

/// For how long an offer is trusted to show what is free, if nothing has changed on its agent.
const OFFER_LIFETIME: Duration = Duration::from_secs(5);

/// For how long a survey waits for offers.
const SURVEY_TIME: Duration = Duration::from_secs(10);

/// For how long a survey waits if its agents are thought to have too little free for an offer.
const SHORT_SURVEY_TIME: Duration = Duration::from_secs(2);

/// The estimates for each agent and role.
#[derive(Default)]
pub(super) struct FreeEstimates {
    agents: BTreeMap<AgentId, AgentEntry>,
    /// The agents on which a task has ended, or a framework has launched one, since the last round began.
    changed: HashSet<AgentId>,
    survey: Option<Survey>,
}

struct AgentEntry {
    agent: Arc<Agent>,
    by_role: BTreeMap<Arc<str>, Estimate>,
}

struct Estimate {
    amounts: Amounts,
    last_offer: Option<Offer>,
    /// When the role was last offered the agent.
    offered_at: Timestamp,
    /// Whether `amounts` are those of that offer, and no task has been launched or has ended since.
    is_exact: bool,
}

/// One agent and role of a survey.
pub(super) struct SurveyTarget {
    pub(super) agent: Arc<Agent>,
    /// What the review took to be free.
    pub(super) free: FreeResources,
    /// The job that the review would make room for.
    pub(super) job: JobName,
}

struct Survey {
    began: Timestamp,
    length: Duration,
    targets: Vec<SurveyTarget>,
    /// The agents and roles of `targets` that have had no offer yet.
    awaited: HashSet<(AgentId, Arc<str>)>,
}

impl FreeEstimates {
    /// Every agent that has been offered, or has had a task.
    pub(super) fn agents(&self) -> impl Iterator<Item = &Arc<Agent>> {
        self.agents.values().map(|entry| &entry.agent)
    }

    /// What `role` could be offered of an agent. `unused` is what the agent's totals leave beside the tasks that haggle
    /// knows of, if the totals are known. That is the most that can be free, and is assumed until there is an offer.
    pub(super) fn estimate(
        &self,
        agent: &AgentId,
        role: &Arc<str>,
        unused: Option<&Amounts>,
    ) -> FreeResources {
        let estimate = self.agents.get(agent).and_then(|entry| entry.by_role.get(role));
        let amounts = match (estimate, unused) {
            (Some(Estimate { amounts, is_exact: false, .. }), Some(unused)) => {
                amounts.iter().map(|(name, amount)| (name, amount.min(unused.get(name)))).collect()
            }
            (Some(estimate), _) => estimate.amounts.clone(),
            (None, unused) => unused.cloned().unwrap_or_default(),
        };
        FreeResources {
            role: role.clone(),
            amounts,
            last_offer: estimate.and_then(|known| known.last_offer.clone()),
        }
    }

    /// Whether the estimate that the round under way was given for this agent and role is good enough to kill on.
    pub(super) fn is_confirmed(&self, now: Timestamp, agent: &AgentId, role: &str) -> bool {
        let estimate = self.agents.get(agent).and_then(|entry| entry.by_role.get(role));
        let is_fresh = estimate
            .is_some_and(|known| known.is_exact && now.since(known.offered_at) <= OFFER_LIFETIME);
        let was_surveyed =
            self.targets().any(|target| target.agent.id == *agent && *target.free.role == *role);
        (is_fresh || was_surveyed) && !self.changed.contains(agent)
    }

    pub(super) fn begin_round(&mut self) {
        self.changed.clear();
    }

    /// Takes what a round has left of its offers. Returns whether that differs from the estimates.
    pub(super) fn handle_leftovers(&mut self, now: Timestamp, leftovers: Vec<Offer>) -> bool {
        let mut seen = HashSet::default();
        let mut has_news = false;
        for offer in leftovers {
            let Some(role) = offer.role().map(Arc::<str>::from) else { continue };
            let key = (offer.agent().id.clone(), role.clone());
            let is_exact = !self.changed.contains(&key.0);
            if let Some(survey) = &mut self.survey {
                survey.awaited.remove(&key);
            }
            let mut amounts = Amounts::of(
                offer.resources().iter().filter(|resource| is_interchangeable(resource)),
            );
            let entry = self.entry(offer.agent());
            entry.agent = offer.agent().clone();
            let earlier = entry.by_role.get(&role).map(|estimate| &estimate.amounts);
            // One round can have several offers of an agent.
            if !seen.insert(key)
                && let Some(earlier) = earlier
            {
                amounts += earlier;
            }
            has_news |= earlier != Some(&amounts);
            entry.by_role.insert(
                role,
                Estimate { amounts, last_offer: Some(offer), offered_at: now, is_exact },
            );
        }
        has_news
    }

    /// Notes that a task has taken `amounts` of `agent`.
    pub(super) fn take(&mut self, agent: &Arc<Agent>, amounts: &Amounts, reuse: &Reuse) {
        for estimate in self.estimates_for(agent, reuse) {
            estimate.amounts -= amounts;
            estimate.is_exact = false;
        }
    }

    /// Notes that a task has given `amounts` of `agent` back.
    pub(super) fn release(&mut self, agent: &Arc<Agent>, amounts: &Amounts, reuse: &Reuse) {
        for estimate in self.estimates_for(agent, reuse) {
            estimate.amounts += amounts;
            estimate.is_exact = false;
        }
    }

    /// Notes a change on `agent` that the round under way knows nothing of.
    pub(super) fn note_change(&mut self, agent: &AgentId) {
        self.changed.insert(agent.clone());
    }

    /// Forgets the agents for which `is_gone` holds.
    pub(super) fn forget_agents(&mut self, is_gone: impl Fn(&AgentId) -> bool) {
        self.agents.retain(|id, _| !is_gone(id));
    }

    /// The agents that are being surveyed, or that the review under way has had surveyed.
    pub(super) fn targets(&self) -> impl Iterator<Item = &SurveyTarget> {
        self.survey.iter().flat_map(|survey| &survey.targets)
    }

    /// Ends the last survey, and starts one of `targets` if there are any.
    pub(super) fn set_survey(&mut self, now: Timestamp, targets: Vec<SurveyTarget>) {
        let could_be_offered = |target: &SurveyTarget| {
            let Usage { cpus, mem, .. } = target.free.amounts.usage();
            is_enough_to_offer(cpus.to_f64(), mem.to_f64())
        };
        let key = |target: &SurveyTarget| (target.agent.id.clone(), target.free.role.clone());
        let mut awaited: HashSet<_> =
            targets.iter().filter(|target| could_be_offered(target)).map(key).collect();
        let length = if awaited.is_empty() { SHORT_SURVEY_TIME } else { SURVEY_TIME };
        if awaited.is_empty() {
            awaited = targets.iter().map(key).collect();
        }
        self.survey =
            (!targets.is_empty()).then_some(Survey { began: now, length, targets, awaited });
    }

    /// When the survey ends at the latest, if there is one. That is at once when all its offers have come.
    pub(super) fn survey_end(&self) -> Option<Timestamp> {
        let survey = self.survey.as_ref()?;
        Some(if survey.awaited.is_empty() { survey.began } else { survey.began + survey.length })
    }

    /// Draws the conclusion of a survey that has ended. An agent that has not been offered in all that time has no cpus
    /// and no memory for the role, or someone else holds them.
    pub(super) fn conclude_survey(&mut self) {
        let Some(mut survey) = self.survey.take() else { return };
        if survey.length == SURVEY_TIME && !survey.awaited.is_empty() {
            for SurveyTarget { agent, free, .. } in &survey.targets {
                let amounts = free.amounts.clone();
                let assumed = Estimate {
                    amounts,
                    last_offer: None,
                    offered_at: Timestamp::EPOCH,
                    is_exact: false,
                };
                self.entry(agent).by_role.entry(free.role.clone()).or_insert(assumed);
            }
            let estimates = self.agents.values_mut().flat_map(|entry| entry.by_role.values_mut());
            for estimate in estimates.filter(|estimate| estimate.offered_at < survey.began) {
                let unoffered = Usage { gpus: Scalar::ZERO, ..estimate.amounts.usage() };
                estimate.amounts -= &unoffered.into();
            }
        }
        survey.awaited.clear();
        self.survey = Some(survey);
    }

    fn entry(&mut self, agent: &Arc<Agent>) -> &mut AgentEntry {
        let new = || AgentEntry { agent: agent.clone(), by_role: BTreeMap::new() };
        self.agents.entry(agent.id.clone()).or_insert_with(new)
    }

    /// The estimates of the roles that can use resources of `agent` as `reuse` says.
    fn estimates_for(
        &mut self,
        agent: &Arc<Agent>,
        reuse: &Reuse,
    ) -> impl Iterator<Item = &mut Estimate> {
        let estimates = self.entry(agent).by_role.iter_mut();
        estimates.filter(|(role, _)| reuse.is_open_to(role)).map(|(_, estimate)| estimate)
    }
}
