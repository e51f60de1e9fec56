//! An offer's way from the master to the framework: receiving it, showing or hiding it as a round
//! has decided, and taking it back.

use std::collections::BTreeMap;
use std::mem;
use std::time::Duration;

use foldhash::HashSet;
use haggle_mesos::proto::resource::AllocationInfo;
use haggle_mesos::proto::{self, OfferId};
use haggle_mesos::raw::field;
use haggle_mesos::{DecodeError, Offer, Raw, call, event};
use haggle_model::{Timestamp, impossible};
use haggle_resources::Slice;

use super::FrameworkProxy;
use super::events::Delivery;
use super::grants::REFUSAL_UNTIL_REVIVED;
use super::offer_table::{Readiness, ReceivedOffer};
use crate::decision::{Decision, GatewayDecision};
use crate::reason::Cause;
use crate::round::{FilterResult, OfferAction, VisibleOffer};

impl FrameworkProxy {
    /// Takes the `offers` of an OFFERS event. An active framework that no rule matches gets the
    /// event as it is, but for the offers of withheld agents. Otherwise the offers wait for a round, and those that are of
    /// no use are declined.
    pub(super) fn handle_offers(
        &mut self,
        now: Timestamp,
        offers: Vec<proto::Offer>,
        raw_event: &Raw,
    ) -> Result<Delivery, DecodeError> {
        let body = raw_event.get(field::EVENT_OFFERS)?;
        let is_passed_through = self.effective_rule.is_none() && !self.is_deactivated;
        let mut unusable = Vec::new();
        let mut kept = Vec::new();
        let mut passed_through = Vec::new();
        for (offer, raw) in offers.into_iter().zip(body.list(field::OFFERS_OFFERS)?) {
            let id = offer.id.clone();
            let Some(received) = self.receive(now, offer) else {
                unusable.push(id);
                continue;
            };
            if is_passed_through && self.orders.withholds(received.offer.agent()).is_some() {
                kept.push(id);
            } else if is_passed_through {
                passed_through.push(raw);
                let visible = VisibleOffer::whole(&received.offer);
                self.offers.add_shown(now, received, visible);
            } else if self.is_wanted_for_reservations(&received.offer) {
                self.offers.add_unseen(received, raw, Readiness::AwaitsReservations);
            } else {
                self.offers.add_unseen(received, raw, Readiness::ready_from(now));
            }
        }
        if is_passed_through && kept.is_empty() {
            return Ok(Delivery::Forward);
        }

        let empty_body = body.with_list(field::OFFERS_OFFERS, &[])?;
        self.offers.envelope = Some(raw_event.with(field::EVENT_OFFERS, &empty_body)?);
        self.offers.request_refilter();
        self.send_offers(&passed_through)?;
        self.has_refused_withheld_agent |= !kept.is_empty();
        self.decline(kept.into_iter().map(|id| (id, Some(REFUSAL_UNTIL_REVIVED))));
        self.decline(unusable.into_iter().map(|id| (id, None)));
        Ok(Delivery::Withhold)
    }

    /// Shows, trims or declines each unseen offer, as a round has decided.
    pub(super) fn apply_show_result(
        &mut self,
        now: Timestamp,
        filter_result: FilterResult,
    ) -> Result<(), DecodeError> {
        self.note_dependencies(&filter_result);
        let actions = self.hold_back(filter_result.actions);
        self.carry_out(now, actions)?;
        // If a task ended during the round, `note_freed` ran before the round's refusals were
        // known, and so did not revive.
        if filter_result.used != self.tracker.used() {
            self.note_freed();
        }
        Ok(())
    }

    /// Shows or declines each of the offers that is still unseen, as its action says.
    pub(super) fn carry_out(
        &mut self,
        now: Timestamp,
        actions: Vec<(Offer, OfferAction)>,
    ) -> Result<(), DecodeError> {
        let mut decided = HashSet::default();
        let mut to_show = Vec::new();
        let mut to_decline = Vec::new();
        for (offer, action) in actions {
            // The master may have rescinded the offer during the round.
            let is_decided = action != OfferAction::Wait && self.offers.is_unseen(offer.id());
            if !is_decided || !decided.insert(offer.id().clone()) {
                continue;
            }
            self.log_decision(now, offer.clone(), &action);
            match action {
                OfferAction::Show(visible) => to_show.push((offer, visible)),
                OfferAction::Hide(_, refusal) => to_decline.push((offer.id().clone(), refusal)),
                OfferAction::Wait => {}
            }
        }

        let mut decided = self.offers.take_unseen(&decided);
        let mut raw_offers = Vec::new();
        for (offer, visible) in to_show {
            let Some(unseen) = decided.remove(offer.id()) else {
                impossible!("offer {} is to be shown, and was not unseen", offer.id());
                continue;
            };
            if visible.slices == VisibleOffer::whole(&offer).slices {
                raw_offers.push(unseen.raw);
            } else {
                raw_offers.push(trimmed(&unseen.raw, &offer, &visible.slices)?);
                self.filtered_by_policy = true;
            }
            self.filtered_by_cap |= visible.capped;
            self.offers.add_shown(now, unseen.received, visible);
        }
        self.send_offers(&raw_offers)?;
        self.filtered_by_policy |= !to_decline.is_empty();
        self.decline(to_decline);
        Ok(())
    }

    /// Takes back each shown offer that the policies would now show differently, or that no longer
    /// fits under the caps.
    pub(super) fn apply_recheck_result(&mut self, now: Timestamp, filter_result: FilterResult) {
        self.note_dependencies(&filter_result);
        let caps = filter_result.effective_rule.job.caps;
        let mut counted = self.tracker.used();
        let mut outdated = Vec::new();
        for (offer, action) in filter_result.actions {
            // The offer may have been rescinded during the round.
            let Some(shown) = self.offers.shown(offer.id()) else { continue };
            let is_unchanged = matches!(
                &action,
                OfferAction::Show(visible) if visible.granted == shown.visible.granted
            );
            if is_unchanged && caps.less(counted).admit(shown.visible.usage) {
                counted += shown.visible.usage;
            } else {
                outdated.push(offer.id().clone());
            }
            if matches!(action, OfferAction::Hide(..)) {
                self.log_decision(now, offer, &action);
            }
        }
        self.rescind_and_decline(outdated, Some(Duration::ZERO));
    }

    /// Declines the unseen offers if no round will show them, and takes back the shown offers that
    /// the framework has held for longer than its rule allows.
    pub(super) fn expire_offers(&mut self, now: Timestamp) {
        if self.effective_rule.is_none() || self.is_deactivated {
            let unseen = self.offers.clear_unseen();
            self.decline(unseen.into_iter().map(|id| (id, Some(Duration::ZERO))));
        }
        if let Some(max_hold) = self.max_hold() {
            let expired = self.offers.all_shown().filter(|shown| shown.since + max_hold <= now);
            let expired = expired.map(|shown| shown.id().clone()).collect();
            self.rescind_and_decline(expired, None);
        }
    }

    /// When the framework will have held an offer for longer than its rule allows.
    pub(super) fn hold_timeout(&self) -> Option<Timestamp> {
        let max_hold = self.max_hold()?;
        let oldest = self.offers.all_shown().map(|shown| shown.since).min()?;
        Some(oldest + max_hold)
    }

    /// Takes back shown offers: rescinds them from the framework, and declines them to the master.
    pub(super) fn rescind_and_decline(&mut self, ids: Vec<OfferId>, refusal: Option<Duration>) {
        for id in &ids {
            self.offers.remove(id);
            self.send_to_framework(&event::rescind(id.clone()));
        }
        self.decline(ids.into_iter().map(|id| (id, refusal)));
    }

    /// Declines each offer with its refusal, in one DECLINE for each length of refusal. A refusal
    /// of `None` leaves the length to the master.
    pub(super) fn decline(
        &mut self,
        offers: impl IntoIterator<Item = (OfferId, Option<Duration>)>,
    ) {
        let mut by_refusal = BTreeMap::<Option<Duration>, Vec<OfferId>>::new();
        for (id, refusal) in offers {
            by_refusal.entry(refusal).or_default().push(id);
        }
        for (refusal, ids) in by_refusal {
            self.send_to_master(call::decline(ids, refusal));
        }
    }

    /// Notes that a task or an executor has stopped counting. Resources that were hidden because of
    /// the caps, or because of where that task was, may now be shown.
    pub(super) fn note_freed(&mut self) {
        self.offers.mark_caps_grown();
        self.offers.request_refilter();
        if mem::take(&mut self.filtered_by_cap) {
            self.revive.request_revive();
        }
    }

    /// Notes that the framework has launched a task. A constraint that looks at placements may now
    /// allow some agents that it ruled out, and rule out some that it allowed.
    pub(super) fn recheck_after_launch(&mut self) {
        if self.placements_matter {
            self.offers.request_recheck();
            self.note_freed();
        }
    }

    /// Logs that `offer` has been shown or hidden.
    pub(super) fn log_decision(&mut self, now: Timestamp, offer: Offer, action: &OfferAction) {
        let Some(effective_rule) = &self.effective_rule else {
            return impossible!("an offer has been decided for a framework that has no rule");
        };
        let name = &effective_rule.job.name;
        let (outcome, refusal, shown) = match action {
            OfferAction::Show(visible) => (Ok(Vec::new()), None, visible.resources(&offer)),
            OfferAction::Hide(cause, refusal) => {
                (Err(cause.clone().about(name)), *refusal, Vec::new())
            }
            OfferAction::Wait => return,
        };
        let gateway = GatewayDecision { framework: self.id.clone(), name: name.clone(), shown };
        self.output.decisions.push(Decision {
            time: now,
            offer,
            outcome,
            operations: Vec::new(),
            refusal,
            policies: effective_rule.policies.summary().clone(),
            gateway: Some(Box::new(gateway)),
        });
    }

    /// Notes which executors an offer lists, and parses the offer. `None` if the offer makes no
    /// sense, or if the framework has been deactivated.
    fn receive(&mut self, now: Timestamp, mut offer: proto::Offer) -> Option<ReceivedOffer> {
        let executors = mem::take(&mut offer.executor_ids);
        if self.tracker.sync_executors(&offer.agent_id, &executors) {
            self.note_freed();
        }
        if self.is_deactivated {
            return None;
        }
        // The master does not name the role in its offers to a framework that has only one.
        offer.allocation_info.get_or_insert_with(|| AllocationInfo {
            role: self.info.all_roles().pop().map(Into::into),
        });
        let offer = Offer::try_from(offer).ok()?;
        let streak = self.revive.count_offer(now, offer.agent().id.clone());
        Some(ReceivedOffer { offer, executors, streak })
    }

    /// Sends the framework one OFFERS event with these offers, if there are any.
    fn send_offers(&mut self, raw_offers: &[Raw]) -> Result<(), DecodeError> {
        if !raw_offers.is_empty()
            && let Some(envelope) = &self.offers.envelope
        {
            let event = envelope.edit(field::EVENT_OFFERS, |body| {
                body.with_list(field::OFFERS_OFFERS, raw_offers)
            })?;
            self.output.events.push(event);
        }
        Ok(())
    }

    /// Notes what a round's decisions depend on, so that they are made again when that changes: the
    /// time, the caps, and the framework's placements.
    fn note_dependencies(&mut self, filter_result: &FilterResult) {
        self.placements_matter = filter_result.placements_matter;
        self.offers.request_recheck_at(filter_result.valid_until);
        self.revive.request_revive_at(filter_result.valid_until);
        self.filtered_by_cap |= filter_result.actions.iter().any(|(_, action)| match action {
            OfferAction::Hide(Cause::Cap(..), _) => true,
            OfferAction::Hide(Cause::Constraint(_), _) => filter_result.placements_matter,
            _ => false,
        });
    }

    /// For how long the framework's rule lets it hold an offer, if the rule sets a limit.
    fn max_hold(&self) -> Option<Duration> {
        self.effective_rule.as_ref()?.max_hold
    }
}

/// `raw_offer`, which is the encoding of `offer`, with only these `slices` of its resources.
/// Nothing about a resource changes except its amount.
fn trimmed(raw_offer: &Raw, offer: &Offer, slices: &[Slice]) -> Result<Raw, DecodeError> {
    let encoding = raw_offer.encoding;
    let raw_resources = raw_offer.list(field::OFFER_RESOURCES)?;
    let mut kept = Vec::new();
    for slice in slices {
        let Some(whole) = raw_resources.get(slice.index) else { continue };
        let Some(part) = offer.resource(slice) else { continue };
        if let Some(scalar) = &part.scalar {
            kept.push(whole.with(field::RESOURCE_SCALAR, &Raw::new(encoding, scalar))?);
        } else if let Some(ranges) = &part.ranges {
            kept.push(whole.with(field::RESOURCE_RANGES, &Raw::new(encoding, ranges))?);
        } else if let Some(set) = &part.set {
            kept.push(whole.with(field::RESOURCE_SET, &Raw::new(encoding, set))?);
        }
    }
    raw_offer.with_list(field::OFFER_RESOURCES, &kept)
}
