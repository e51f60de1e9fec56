//! An offer's way from the master to the framework.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use foldhash::fast::RandomState;
use haggle_mesos::proto::resource::AllocationInfo;
use haggle_mesos::proto::{
    AgentId, ExecutorId, OfferId, Resource, {self},
};
use haggle_mesos::raw::field;
use haggle_mesos::{DecodeError, Offer, Raw, call, event};
use haggle_model::policy::Stage;
use haggle_model::{KEY_LABEL, Timestamp, Usage, earliest};
use haggle_resources::Slice;
use indexmap::IndexMap;

use super::{FilterResult, FrameworkProxy, OWN_OPERATION};
use crate::decision::{Decision, GatewayDecision};
use crate::reason::Cause;
use crate::reservations::{OfferOperations, OfferOwner, ReserveOnOffers};
use crate::round::{FilterKind, OfferAction, VisibleOffer};

/// For how long an offer waits for the framework to answer the others that fill its caps.
const QUEUEING: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Offers {
    /// Those that the framework has not seen, in the master's order.
    unseen: IndexMap<OfferId, Unseen, RandomState>,
    pub(super) shown: IndexMap<OfferId, Shown, RandomState>,
    /// The last OFFERS event, without its offers.
    envelope: Option<Raw>,
    /// Whether the reservation manager has some of them, and has yet to answer.
    pub(super) is_reserving: bool,
    /// Whether an unseen offer may fare differently than in its last round.
    needs_refilter: bool,
    /// When those that are shown must be judged again.
    pub(super) recheck: Option<Timestamp>,
    /// Since the last revive: whether a policy has had a say in a refusal, and whether a cap or a
    /// placement has.
    pub(super) filtered_by_policy: bool,
    filtered_by_cap: bool,
    /// Whether some constraint looks at the framework's placements.
    placements_matter: bool,
}

struct Unseen {
    known: Known,
    raw: Raw,
    /// Whether the scheduler is to see it first, or is doing so.
    awaits_reservations: bool,
    /// When it has waited long enough for room under the caps.
    overdue: Timestamp,
}

/// An offer that the framework holds.
pub(super) struct Shown {
    pub(super) known: Known,
    pub(super) visible: VisibleOffer,
    since: Timestamp,
}

pub(super) struct Known {
    pub(super) offer: Offer,
    /// The framework's executors on its agent.
    pub(super) executors: Vec<ExecutorId>,
    streak: u32,
}

impl Offers {
    /// Forgets them all, and gives those that the framework holds.
    pub(super) fn void(&mut self) -> Vec<OfferId> {
        self.unseen.clear();
        mem::take(&mut self.shown).into_keys().collect()
    }

    /// Forgets one, and says whether the framework held it.
    pub(super) fn forget(&mut self, id: &OfferId) -> bool {
        self.needs_refilter = true;
        self.unseen.shift_remove(id);
        self.shown.swap_remove(id).is_some()
    }

    /// An executor that offers may list has ended.
    pub(super) fn end_executor(&mut self, agent: &AgentId, executor: &ExecutorId) {
        let all = self
            .unseen
            .values_mut()
            .map(|it| &mut it.known)
            .chain(self.shown.values_mut().map(|it| &mut it.known));
        all.filter(|it| it.offer.agent().id == *agent)
            .for_each(|it| it.executors.retain(|id| id != executor));
    }

    pub(super) fn outstanding(&self) -> Usage {
        self.shown.values().map(|shown| shown.visible.usage).sum()
    }

    pub(super) fn streak(&self, id: &OfferId) -> u32 {
        let known =
            self.unseen.get(id).map(|it| &it.known).or(self.shown.get(id).map(|it| &it.known));
        known.map_or(0, |known| known.streak)
    }

    pub(super) fn timeout(&self) -> Option<Timestamp> {
        let overdue =
            self.unseen.values().filter(|it| !it.awaits_reservations).map(|it| it.overdue).min();
        earliest(overdue, self.recheck)
    }

    pub(super) fn poll_recheck(&mut self, now: Timestamp) -> Option<(FilterKind, Vec<Offer>)> {
        self.recheck.take_if(|due| *due <= now)?;
        self.needs_refilter = true;
        let offers = Vec::from_iter(self.shown.values().map(|shown| shown.known.offer.clone()));
        (!offers.is_empty()).then_some((FilterKind::Recheck, offers))
    }

    pub(super) fn poll_unseen(&mut self, now: Timestamp) -> Option<(FilterKind, Vec<Offer>)> {
        let ready = || self.unseen.values().filter(|it| !it.awaits_reservations);
        let overdue = Vec::from_iter(ready().map(|it| it.overdue <= now));
        let is_due = mem::take(&mut self.needs_refilter) || overdue.contains(&true);
        let filter_kind = (is_due && !overdue.is_empty())
            .then(|| FilterKind::Show { outstanding: self.outstanding(), overdue })?;
        Some((
            filter_kind,
            self.unseen
                .values()
                .filter(|it| !it.awaits_reservations)
                .map(|it| it.known.offer.clone())
                .collect(),
        ))
    }
}

impl FrameworkProxy {
    /// The offers that the scheduler is to see before the framework does.
    pub fn poll_reservations(&mut self) -> Option<ReserveOnOffers> {
        let effective_rule = self.effective_rule.as_ref().filter(|_| !self.offers.is_reserving)?;
        let awaits_reservations = self.offers.unseen.values().filter(|it| it.awaits_reservations);
        let offers = Vec::from_iter(awaits_reservations.map(|it| it.known.offer.refined()));
        self.offers.is_reserving = !offers.is_empty();
        self.offers.is_reserving.then(|| ReserveOnOffers {
            offers,
            owner: OfferOwner {
                framework: Some(self.id.clone()),
                principal: self.info.principal.as_ref().map(Into::into),
            },
            policies: effective_rule
                .policies
                .stage(Stage::Reservation)
                .iter()
                .map(|it| it.name.clone())
                .collect(),
        })
    }

    /// Takes back the last loan. An offer on which something is reserved or released is spent, and
    /// the master offers the result next.
    pub fn handle_offer_operations(&mut self, now: Timestamp, decided: OfferOperations) {
        (self.offers.is_reserving, self.offers.needs_refilter) = (false, true);
        for (id, mut operations) in decided {
            let Some(unseen) = self.offers.unseen.get_mut(&id) else { continue };
            (unseen.awaits_reservations, unseen.overdue) = (false, now + QUEUEING);
            if !operations.is_empty() {
                let ids = operations.iter_mut().flat_map(|operation| &mut operation.id);
                ids.for_each(|id| id.value.insert_str(0, OWN_OPERATION));
                self.offers.forget(&id);
                self.call(call::accept(id, operations, Some(Duration::ZERO)));
            }
        }
    }

    /// Whether the event goes on as it is.
    pub(super) fn handle_offers(
        &mut self,
        now: Timestamp,
        offers: Vec<proto::Offer>,
        raw: &Raw,
    ) -> Result<bool, DecodeError> {
        let (body, passes) =
            (raw.get(field::EVENT_OFFERS)?, self.effective_rule.is_none() && !self.deactivated);
        let mut useless = Vec::new();
        for (mut offer, raw) in offers.into_iter().zip(body.list(field::OFFERS_OFFERS)?) {
            let (id, executors) = (offer.id.clone(), mem::take(&mut offer.executor_ids));
            // A framework with a single role is not told it.
            offer.allocation_info.get_or_insert_with(|| AllocationInfo {
                role: self.info.all_roles().pop().map(Into::into),
            });
            if self.tracker.keep_executors(&offer.agent_id, &executors) {
                self.note_freed();
            }
            let Some(offer) = Offer::try_from(offer).ok().filter(|_| !self.deactivated) else {
                useless.push(id);
                continue;
            };
            let streak = self.revive.count_offer(now, offer.agent().id.clone());
            let known = Known { streak, offer, executors };
            if passes {
                self.offers.shown.insert(
                    id,
                    Shown { visible: VisibleOffer::whole(&known.offer), known, since: now },
                );
                continue;
            }
            let awaits_reservations =
                known.offer.role().is_some_and(|role| self.reservation_roles.contains(role))
                    || known.offer.resources().iter().any(|it| it.label(KEY_LABEL).is_some());
            self.offers
                .unseen
                .insert(id, Unseen { known, raw, awaits_reservations, overdue: now + QUEUEING });
        }
        if !passes {
            self.offers.envelope =
                Some(raw.with(field::EVENT_OFFERS, &body.with_list(field::OFFERS_OFFERS, &[])?)?);
            self.offers.needs_refilter = true;
            self.decline(useless.into_iter().map(|id| (id, None)));
        }
        Ok(passes)
    }

    /// Shows, trims or hides each offer of a round.
    pub(super) fn show(
        &mut self,
        now: Timestamp,
        filter_result: FilterResult,
    ) -> Result<(), DecodeError> {
        self.note_expiry(&filter_result);
        let mut unseen: foldhash::HashSet<_> = self.offers.unseen.keys().cloned().collect();
        let (mut to_show, mut hidden) = (Vec::new(), Vec::new());
        for (offer, action) in filter_result.actions {
            if action != OfferAction::Wait && unseen.remove(offer.id()) {
                self.log(now, offer.clone(), &action);
                match action {
                    OfferAction::Show(visible) => to_show.push((offer, visible)),
                    OfferAction::Hide(_, refusal) => hidden.push((offer.id().clone(), refusal)),
                    OfferAction::Wait => {}
                }
            }
        }
        let mut decided: foldhash::HashMap<_, _> =
            self.offers.unseen.extract_if(.., |id, _| !unseen.contains(id)).collect();
        let mut raws = Vec::new();
        for (offer, visible) in to_show {
            let Some(Unseen { known, raw, .. }) = decided.remove(offer.id()) else { continue };
            raws.push(trimmed(raw, &offer, &visible.slices)?);
            self.offers.filtered_by_cap |= visible.capped;
            self.offers.filtered_by_policy |= visible.slices != VisibleOffer::whole(&offer).slices;
            self.offers.shown.insert(offer.id().clone(), Shown { known, visible, since: now });
        }
        if let Some(envelope) = self.offers.envelope.as_ref().filter(|_| !raws.is_empty()) {
            let event = envelope
                .edit(field::EVENT_OFFERS, |it| it.with_list(field::OFFERS_OFFERS, &raws))?;
            self.output.events.push(event);
        }
        self.offers.filtered_by_policy |= !hidden.is_empty();
        self.decline(hidden);
        // A task that ended during the round was too early to see what the round would withhold.
        if filter_result.used != self.tracker.used() {
            self.note_freed();
        }
        Ok(())
    }

    /// Takes back the offers that would not be shown as they were, or that no longer fit the caps.
    pub(super) fn recheck(&mut self, now: Timestamp, filter_result: FilterResult) {
        self.note_expiry(&filter_result);
        let (caps, mut held) = (filter_result.effective_rule.job.caps, self.tracker.used());
        let mut stale = Vec::new();
        for (offer, action) in filter_result.actions {
            let Some(Shown { visible, .. }) = self.offers.shown.get(offer.id()) else { continue };
            match &action {
                OfferAction::Show(new)
                    if new.granted == visible.granted && caps.less(held).admit(visible.usage) =>
                {
                    held += visible.usage
                }
                _ => stale.push(offer.id().clone()),
            }
            if matches!(action, OfferAction::Hide(..)) {
                self.log(now, offer, &action);
            }
        }
        self.take_back(stale, Some(Duration::ZERO));
    }

    /// Takes back what the framework has held for too long, and lets go of what no rule covers.
    pub(super) fn expire_offers(&mut self, now: Timestamp) {
        if self.effective_rule.is_none() || self.deactivated {
            let unseen = mem::take(&mut self.offers.unseen).into_keys();
            self.decline(unseen.map(|id| (id, Some(Duration::ZERO))));
        }
        if let Some(limit) =
            self.effective_rule.as_ref().and_then(|effective_rule| effective_rule.max_hold)
        {
            let expired = self.offers.shown.iter().filter(|(_, it)| it.since + limit <= now);
            self.take_back(expired.map(|(id, _)| id.clone()).collect(), None);
        }
    }

    pub(super) fn hold_timeout(&self) -> Option<Timestamp> {
        let limit = self.effective_rule.as_ref()?.max_hold?;
        Some(self.offers.shown.values().map(|shown| shown.since).min()? + limit)
    }

    /// Rescinds offers from the framework, and declines them to the master.
    pub(super) fn take_back(&mut self, ids: Vec<OfferId>, refusal: Option<Duration>) {
        for id in &ids {
            self.offers.forget(id);
            self.tell(&event::rescind(id.clone()));
        }
        self.decline(ids.into_iter().map(|id| (id, refusal)));
    }

    pub(super) fn decline(
        &mut self,
        offers: impl IntoIterator<Item = (OfferId, Option<Duration>)>,
    ) {
        let mut declines = BTreeMap::<_, Vec<OfferId>>::new();
        offers.into_iter().for_each(|(id, refusal)| declines.entry(refusal).or_default().push(id));
        declines.into_iter().for_each(|(refusal, ids)| self.call(call::decline(ids, refusal)));
    }

    pub(super) fn revive_if_filtered(&mut self) {
        if mem::take(&mut self.offers.filtered_by_policy)
            | mem::take(&mut self.offers.filtered_by_cap)
        {
            self.revive.request_revive();
        }
    }

    /// A task or an executor has ended, so what its cap or its placement kept back may be shown.
    pub(super) fn note_freed(&mut self) {
        self.offers
            .shown
            .values_mut()
            .for_each(|shown| shown.visible.cap_has_grown |= shown.visible.capped);
        self.offers.needs_refilter = true;
        if mem::take(&mut self.offers.filtered_by_cap) {
            self.revive.request_revive();
        }
    }

    /// A task has been launched, which may open some agents and close others.
    pub(super) fn note_placed(&mut self) {
        if self.offers.placements_matter {
            self.offers.recheck = Some(Timestamp::default());
            self.note_freed();
        }
    }

    pub(super) fn log(&mut self, now: Timestamp, offer: Offer, action: &OfferAction) {
        let Some(effective_rule) = &self.effective_rule else { return };
        let (outcome, refusal, shown) = match action {
            OfferAction::Show(visible) => (Ok(Vec::new()), None, visible.resources(&offer)),
            OfferAction::Hide(cause, refusal) => {
                (Err(cause.clone().about(&effective_rule.job.name)), *refusal, Vec::new())
            }
            OfferAction::Wait => return,
        };
        self.output.decisions.push(Decision {
            time: now,
            offer,
            outcome,
            operations: Vec::new(),
            refusal,
            policies: Arc::clone(&effective_rule.policies),
            gateway: Some(Box::new(GatewayDecision {
                framework: self.id.clone(),
                name: effective_rule.job.name.clone(),
                shown,
            })),
        });
    }

    /// Notes what would make a round's rulings stale.
    fn note_expiry(&mut self, filter_result: &FilterResult) {
        self.offers.placements_matter = filter_result.placements_matter;
        self.offers.recheck = earliest(self.offers.recheck, filter_result.valid_until);
        self.revive.request_revive_at(filter_result.valid_until);
        self.offers.filtered_by_cap |=
            filter_result.actions.iter().any(|(_, action)| match action {
                OfferAction::Hide(Cause::Cap(..), _) => true,
                OfferAction::Hide(Cause::Constraint(_), _) => filter_result.placements_matter,
                _ => false,
            });
    }
}

/// `raw` with only these slices of its resources, each changed in nothing but its amount.
fn trimmed(raw: Raw, offer: &Offer, slices: &[Slice]) -> Result<Raw, DecodeError> {
    if slices == VisibleOffer::whole(offer).slices {
        return Ok(raw);
    }
    let offered = raw.list(field::OFFER_RESOURCES)?;
    let resources = slices.iter().filter_map(|slice| {
        let (whole, encoding) = (offered.get(slice.index)?, raw.encoding);
        Some(match offer.resource(slice)? {
            Resource { scalar: Some(it), .. } => {
                whole.with(field::RESOURCE_SCALAR, &Raw::new(encoding, &it))
            }
            Resource { ranges: Some(it), .. } => {
                whole.with(field::RESOURCE_RANGES, &Raw::new(encoding, &it))
            }
            Resource { set, .. } => whole.with(field::RESOURCE_SET, &Raw::new(encoding, &set?)),
        })
    });
    raw.with_list(field::OFFER_RESOURCES, &resources.collect::<Result<Vec<_>, _>>()?)
}
