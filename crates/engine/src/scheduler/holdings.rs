//! Making holdings what they should be: one operation at a time, each stored before it is sent and
//! believed only when the master has confirmed it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use haggle_mesos::proto::offer::Operation;
use haggle_mesos::proto::resource::AllocationInfo;
use haggle_mesos::proto::{AgentId, OperationId, OperationState, OperationStatus, Resource};
use haggle_mesos::{Offer, OperationKind, Resources, call};

use super::{ConnectionState, Scheduler};
use crate::holding::{KEY_LABEL, PendingOperation};
use crate::policy::Appetite;
use crate::time::earliest;
use crate::{Holding, HoldingId, JobId, JobName, Orphan, Timestamp, text};

/// How often an operation that has had no answer is asked about.
const QUESTION_INTERVAL: Duration = Duration::from_secs(10);
/// How long after a failed operation the next is tried.
const REST: Duration = Duration::from_secs(5);
/// For how long a reservation that the master has never heard of stays on record, in case it has.
const DOUBT: Duration = Duration::from_secs(600);
const MAX_ORPHANS: usize = 100_000;

/// No operation has this number, so asking about it only tells how its agent is.
const PROBE: &str = ".0";

#[derive(Default)]
pub(super) struct Holdings {
    pub(super) all: BTreeMap<HoldingId, Holding>,
    keys: HashMap<Arc<str>, HoldingId>,
    pub(super) tenants: HashMap<JobId, BTreeSet<HoldingId>>,
    /// The same holdings by their job's name, which outlives the job's record.
    names: HashMap<JobName, BTreeSet<HoldingId>>,
    pub(super) orphans: BTreeMap<Arc<str>, Orphan>,
    /// What each policy wants more of.
    pub(super) appetites: Vec<(Arc<str>, Appetite)>,
    /// When the policies must next look at their holdings.
    pub(super) review: Option<Timestamp>,
    /// Changed since they were last stored.
    pub(super) unsaved: BTreeSet<HoldingId>,
    /// The roles in which a holding needs an offer, and when one next needs attention.
    roles_needing_offers: BTreeSet<Arc<str>>,
    timer: Option<Timestamp>,
    /// The agents that are out of reach.
    absent: BTreeSet<AgentId>,
    next_question: Option<Timestamp>,
}

impl Holdings {
    pub(super) fn insert(&mut self, id: HoldingId, holding: Holding) {
        self.keys.insert(holding.key.clone(), id);
        if let Some(tenant) = &holding.tenant {
            self.tenants.entry(tenant.job).or_default().insert(id);
            self.names.entry(tenant.name.clone()).or_default().insert(id);
        }
        self.all.insert(id, holding);
        self.timer = Some(Timestamp::default());
    }

    /// A holding that is about to be changed.
    pub(super) fn edit(&mut self, id: HoldingId) -> Option<&mut Holding> {
        self.unsaved.insert(id);
        (self.timer, self.review) = (Some(Timestamp::default()), Some(Timestamp::default()));
        self.all.get_mut(&id)
    }

    pub(super) fn remove(&mut self, id: HoldingId) {
        self.edit(id);
        let Some(holding) = self.all.remove(&id) else { return };
        self.keys.remove(&holding.key);
        if let Some(tenant) = holding.tenant {
            self.tenants.get_mut(&tenant.job).into_iter().for_each(|ids| _ = ids.remove(&id));
            self.tenants.retain(|_, ids| !ids.is_empty());
            if let Some(ids) = self.names.get_mut(&tenant.name) {
                ids.remove(&id);
                if ids.is_empty() {
                    self.names.remove(&tenant.name);
                }
            }
        }
    }

    pub(super) fn find(&self, key: &str) -> Option<HoldingId> {
        self.keys.get(key).copied()
    }

    pub(super) fn of_job(&self, job: JobId) -> impl Iterator<Item = (HoldingId, &Holding)> {
        self.tenants.get(&job).into_iter().flatten().filter_map(|id| Some((*id, self.all.get(id)?)))
    }

    /// The holdings of every job that has had this name.
    pub(super) fn of_name(&self, name: &JobName) -> impl Iterator<Item = (HoldingId, &Holding)> {
        let ids = self.names.get(name).into_iter().flatten();
        ids.filter_map(|&id| Some((id, self.all.get(&id)?)))
    }

    /// The roles in which cleanup is owed or, unless launching is paused, a policy wants more.
    pub(super) fn wanted_roles(&self, paused: bool) -> impl Iterator<Item = &str> {
        let appetites = self.appetites.iter().filter(move |_| !paused);
        self.roles_needing_offers
            .iter()
            .chain(appetites.map(|(_, it)| &it.role))
            .map(|role| &**role)
    }

    pub(super) fn timeout(&self) -> Option<Timestamp> {
        earliest(self.timer, self.next_question)
    }
}

impl Scheduler {
    /// What the holdings in `offer` need done. If anything, the offer is answered with just that.
    pub(super) fn pending_operations(&mut self, now: Timestamp, offer: &Offer) -> Vec<Operation> {
        if self.holdings.absent.remove(&offer.agent().id) {
            self.set_reachable(&offer.agent().id, true);
        }
        if offer.is_plain() {
            return Vec::new();
        }
        let mut labelled = BTreeMap::<&str, Vec<Resource>>::new();
        for resource in offer.resources() {
            resource
                .label(KEY_LABEL)
                .into_iter()
                .for_each(|key| labelled.entry(key).or_default().push(resource.clone()));
        }
        let mut operations = Vec::new();
        for (key, resources) in labelled {
            match self.holdings.find(key) {
                Some(id) => operations.extend(self.reconcile_holding(now, id, offer, &resources)),
                None if self.holdings.orphans.len() < MAX_ORPHANS => {
                    let orphan = Orphan {
                        agent: offer.agent().clone(),
                        resources: resources.iter().collect(),
                    };
                    self.holdings.orphans.insert(key.into(), orphan);
                }
                None => {}
            }
        }
        operations
    }

    /// Takes the master's word on an operation. Whoever's subscription it came on acknowledges it.
    pub fn handle_operation_update(&mut self, now: Timestamp, status: &OperationStatus) {
        let Some(operation) = &status.operation_id else { return };
        let Some(id) =
            operation.value.rsplit_once('.').and_then(|(key, _)| self.holdings.find(key))
        else {
            return;
        };
        let Some(mut holding) = self.holdings.all.get(&id).cloned() else { return };
        let is_this = |step: &PendingOperation| step.id == *operation;
        match OperationState::try_from(status.state) {
            Ok(OperationState::OperationFinished) => {
                let unconfirmed = holding.unconfirmed.extract_if(.., |step| is_this(step)).next();
                let step = holding.pending.take_if(|step| is_this(step)).or(unconfirmed);
                step.iter().for_each(|step| holding.complete(step));
            }
            Ok(
                OperationState::OperationFailed
                | OperationState::OperationError
                | OperationState::OperationDropped,
            ) => {
                let Some(step) = holding.pending.take_if(|step| is_this(step)) else { return };
                let error = format!(
                    "cannot {}: {}",
                    step.kind.name(),
                    text::one_line(status.message(), 500)
                );
                (holding.error, holding.retry_at) = (Some(error), Some(now + REST));
            }
            Ok(OperationState::OperationUnknown) => {
                if let Some(step) = holding.pending.take_if(|step| is_this(step)) {
                    if step.kind == OperationKind::Reserve {
                        holding.trim(&Default::default());
                        holding.retry_at = Some(now + DOUBT);
                    }
                    holding.unconfirmed.drain(..holding.unconfirmed.len().saturating_sub(3));
                    holding.unconfirmed.push(step);
                }
            }
            Ok(OperationState::OperationUnreachable) => holding.reachable = false,
            Ok(OperationState::OperationGoneByOperator) => {
                self.revive.request_revive();
                return self.holdings.remove(id);
            }
            _ => {}
        }
        if self.holdings.all.get(&id) != Some(&holding) {
            self.holdings.edit(id).into_iter().for_each(|it| it.clone_from(&holding));
            self.revive.request_revive();
        }
    }

    /// The master has lost `agent`, perhaps for good.
    pub(super) fn handle_agent_failure(&mut self, agent: &AgentId) {
        self.set_reachable(agent, false);
        self.holdings.orphans.retain(|_, orphan| orphan.agent.id != *agent);
        self.ask_about_holdings(|holding| holding.agent.id == *agent);
    }

    /// Asks about the pending operations of the holdings that `chosen` picks, or else their agents.
    pub(super) fn ask_about_holdings(&mut self, chosen: impl Fn(&Holding) -> bool) {
        let question = |holding: &Holding| {
            let probe = || OperationId::from(format!("{}{PROBE}", holding.key));
            (
                holding.pending.as_ref().map_or_else(probe, |step| step.id.clone()),
                holding.agent.id.clone(),
            )
        };
        let questions: Vec<_> =
            self.holdings.all.values().filter(|it| chosen(it)).map(question).collect();
        if self.link == ConnectionState::Up && !questions.is_empty() {
            self.output.calls.push(call::reconcile_operations(questions));
        }
    }

    /// Forgets the holdings that are done with, and works out what the others are waiting for.
    pub(super) fn settle_holdings(&mut self, now: Timestamp) {
        if self.holdings.next_question.take_if(|due| *due <= now).is_some() {
            self.ask_about_holdings(|holding| holding.pending.is_some());
        } else if self.holdings.timer.is_none_or(|due| due > now) {
            return;
        }
        let is_done = |holding: &Holding| {
            holding.held.is_empty() && holding.pending.is_none() && holding.retry_at.is_none()
        };
        let due = self
            .holdings
            .all
            .iter()
            .filter(|(_, it)| is_done(it) || it.retry_at.is_some_and(|end| end <= now));
        for id in Vec::from_iter(due.map(|(&id, _)| id)) {
            if self.holdings.edit(id).is_some_and(|holding| {
                holding.retry_at = None;
                is_done(holding)
            }) {
                self.holdings.remove(id);
            }
            self.revive.request_revive();
        }
        let Holdings { all, roles_needing_offers, absent, timer, next_question, .. } =
            &mut self.holdings;
        // Only an offer shows that an agent is back.
        let needy = all.values().filter(|holding| holding.needs_offer() || !holding.reachable);
        *roles_needing_offers = needy.map(|holding| holding.role.clone()).collect();
        *absent = all.values().filter(|it| !it.reachable).map(|it| it.agent.id.clone()).collect();
        *timer = all.values().filter_map(|holding| holding.retry_at).min();
        let waiting = all.values().any(|holding| holding.pending.is_some());
        *next_question = waiting.then(|| next_question.unwrap_or(now + QUESTION_INTERVAL));
    }

    fn set_reachable(&mut self, agent: &AgentId, reachable: bool) {
        let there = self.holdings.all.iter().filter(|(_, holding)| holding.agent.id == *agent);
        for id in Vec::from_iter(there.map(|(&id, _)| id)) {
            self.holdings.edit(id).into_iter().for_each(|holding| holding.reachable = reachable);
        }
    }

    /// Brings a holding up to date with what `offer` shows of it, and gives its next operation.
    fn reconcile_holding(
        &mut self,
        now: Timestamp,
        id: HoldingId,
        offer: &Offer,
        offered: &[Resource],
    ) -> Option<Operation> {
        let holding =
            self.holdings.all.get(&id).filter(|holding| holding.agent.id == offer.agent().id)?;
        if !holding.reachable || holding.agent != *offer.agent() {
            let holding = self.holdings.edit(id)?;
            (holding.reachable, holding.agent) = (true, offer.agent().clone());
        }
        let holding = self.holdings.all.get(&id).filter(|holding| holding.pending.is_none())?;
        // The offer is the truth. More than was confirmed means that a doubted operation was done.
        if holding.held.without(offered).is_none() {
            let holding = self.holdings.edit(id)?;
            (holding.held, holding.retry_at) = (Resources::from_iter(offered), None);
            holding.planned_volume.take_if(|_| offered.iter().any(|it| it.volume_id().is_some()));
            holding.unconfirmed.clear();
        }
        // A child role is offered it too, but may not change it.
        let is_ready = |it: &&Holding| {
            it.retry_at.is_none_or(|end| end <= now) && offer.role() == Some(&it.role)
        };
        let (kind, resources) = self.holdings.all.get(&id).filter(is_ready)?.next_step(offered)?;
        Some(operation(self.holdings.edit(id)?.begin(kind, resources), offer))
    }
}

pub(super) fn operation(
    PendingOperation { id, kind, mut resources }: PendingOperation,
    offer: &Offer,
) -> Operation {
    let allocation = offer.role().map(|role| AllocationInfo { role: Some(role.into()) });
    resources.iter_mut().for_each(|resource| resource.allocation_info.clone_from(&allocation));
    kind.operation(id, resources)
}
