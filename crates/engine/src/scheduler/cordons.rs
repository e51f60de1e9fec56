//! Cordoning hosts, and refusing their offers.

use std::time::Duration;

use haggle_mesos::{Agent, Offer, call};
use haggle_model::Timestamp;

use super::Scheduler;
use super::jobs::InstanceId;
use crate::cordon::{Cordon, Cordons};
use crate::decision::Decision;
use crate::reason::Cause;
use crate::reservations::ReservationManager;

/// For how long a cordoned agent's offer is refused. Lifting the cordon ends the refusal at once.
const REFUSAL: Duration = Duration::from_secs(120);

impl Scheduler {
    /// The hosts that are cordoned.
    pub fn cordons(&self) -> &Cordons {
        &self.cordons
    }

    /// Replaces or lifts the cordon of a host.
    pub fn set_cordon(&mut self, hostname: &str, cordon: Option<Cordon>) {
        if cordon.is_some() {
            self.preemption.handle_cordon(hostname);
        } else {
            self.revive.request_revive();
        }
        self.cordons.set(hostname.to_owned(), cordon);
        self.unsaved_cordons.insert(hostname.to_owned());
        self.orders.cordons = self.cordons.clone();
        self.preemption.schedule.note_change();
        self.jobs.review_rollouts();
        self.drains.start_over();
    }

    /// Declines the offers of cordoned agents, and logs that.
    pub(super) fn decline_cordoned(&mut self, now: Timestamp, offers: Vec<Offer>) {
        if offers.is_empty() {
            return;
        }
        let ids = offers.iter().map(|offer| offer.id().clone()).collect();
        self.output.declines.push(call::decline(ids, Some(REFUSAL)));
        for offer in offers {
            self.output.decisions.push(Decision {
                time: now,
                offer,
                outcome: Err(Cause::Cordoned.into()),
                operations: Vec::new(),
                refusal: Some(REFUSAL),
                policies: self.policies.summary().clone(),
                gateway: None,
            });
        }
    }
}

/// Whether an instance, once its task on `agent` was killed, could not start again: it is reserved there, and the agent
/// is cordoned.
pub(super) fn is_trapped(
    cordons: &Cordons,
    reservations: &ReservationManager,
    id: InstanceId,
    agent: &Agent,
) -> bool {
    cordons.has(agent) && reservations.tied_instances(id.job).contains(&id.number)
}
