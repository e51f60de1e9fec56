//! Holding the offers that a framework is shown to its queue's limit, and to the agents that are not withheld.

use std::mem;
use std::time::Duration;

use haggle_mesos::{DecodeError, Offer};
use haggle_model::{Amounts, Timestamp};

use super::FrameworkProxy;
use crate::grant::{Grant, GrantRequest, Grants, WantedOffer};
use crate::reason::Cause;
use crate::round::{BRIEF_REFUSAL, OfferAction, VisibleOffer};

/// For how long an offer is refused if the scheduler will say when that should end. With a short refusal, the master
/// would go on offering the agent to frameworks that cannot have it, and might never offer it to haggle's jobs.
pub(super) const REFUSAL_UNTIL_REVIVED: Duration = Duration::from_secs(120);

impl FrameworkProxy {
    /// What to ask of [`Scheduler::grant`](crate::Scheduler::grant), if there are offers to show or the framework's
    /// outstanding offers have changed. The changes of the last [`Self::poll_output`] must have reached the scheduler,
    /// so that an accepted offer never stops counting before its tasks do.
    pub fn poll_grants(&mut self, now: Timestamp) -> Option<GrantRequest> {
        let outstanding =
            if self.has_limit() { self.offers.outstanding_amounts() } else { Amounts::default() };
        if self.awaiting_grants.is_empty()
            && self.reported_outstanding.as_ref() == Some(&outstanding)
        {
            return None;
        }
        self.reported_outstanding = self.awaiting_grants.is_empty().then(|| outstanding.clone());
        let wanted = |(offer, visible): &(Offer, VisibleOffer)| WantedOffer {
            amounts: visible.amounts(offer),
            may_wait: self.offers.may_wait(now, offer.id()),
        };
        let offers = self.awaiting_grants.iter().map(wanted).collect();
        Some(GrantRequest { framework: self.id.clone(), outstanding, offers })
    }

    /// Takes the answer to the last request from [`Self::poll_grants`], and shows or declines its offers.
    pub fn handle_grants(
        &mut self,
        now: Timestamp,
        Grants(grants): Grants,
    ) -> Result<(), DecodeError> {
        let mut actions = Vec::new();
        for ((offer, mut visible), grant) in
            mem::take(&mut self.awaiting_grants).into_iter().zip(grants)
        {
            let action = match grant {
                // The agent may have been withheld while the grant was on its way.
                _ if let Some(cause) = self.orders.withholds(offer.agent()) => {
                    self.has_refused_withheld_agent = true;
                    OfferAction::Hide(cause, Some(REFUSAL_UNTIL_REVIVED))
                }
                Grant::UpTo { room, may_grow } => {
                    visible.limit_to(&offer, room);
                    visible.cap_has_grown |= may_grow;
                    if visible.slices.is_empty() {
                        self.filtered_by_cap = true;
                        OfferAction::Hide(Cause::NoWork, Some(REFUSAL_UNTIL_REVIVED))
                    } else {
                        OfferAction::Show(visible)
                    }
                }
                Grant::Wait => OfferAction::Wait,
                Grant::Refused { cause, may_grow } => {
                    self.filtered_by_cap = true;
                    OfferAction::Hide(
                        cause,
                        Some(if may_grow { BRIEF_REFUSAL } else { REFUSAL_UNTIL_REVIVED }),
                    )
                }
            };
            actions.push((offer, action));
        }
        self.carry_out(now, actions)
    }

    /// Takes out of a round's `actions` the offers that need a grant, and hides those of withheld agents.
    pub(super) fn hold_back(
        &mut self,
        actions: Vec<(Offer, OfferAction)>,
    ) -> Vec<(Offer, OfferAction)> {
        let has_limit = self.has_limit();
        let mut decided = Vec::with_capacity(actions.len());
        for (offer, action) in actions {
            match (action, self.orders.withholds(offer.agent())) {
                (OfferAction::Show(_) | OfferAction::Wait, Some(cause)) => {
                    self.has_refused_withheld_agent = true;
                    decided.push((offer, OfferAction::Hide(cause, Some(REFUSAL_UNTIL_REVIVED))));
                }
                (OfferAction::Show(visible), None) if has_limit => {
                    self.awaiting_grants.push((offer, visible))
                }
                (action, _) => decided.push((offer, action)),
            }
        }
        decided
    }

    /// Whether the framework is in a queue that has a limit.
    pub(super) fn has_limit(&self) -> bool {
        self.effective_rule
            .as_ref()
            .is_some_and(|rule| rule.policies.queues().has_limit(rule.job.queue()))
    }

    /// Takes back every offer that the framework holds, since what was granted may no longer fit under the limit.
    pub(super) fn take_back_grants(&mut self) {
        let shown = self.offers.all_shown().map(|shown| shown.id().clone()).collect();
        self.rescind_and_decline(shown, Some(Duration::ZERO));
    }
}
