//! Bringing remembered offers up to date with the master's list of agents.
//!
//! An offer can be many minutes old. A master tells a framework nothing when it drains or
//! deactivates an agent, or when other frameworks fill it: it just makes no more offers.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use haggle_daemon::{FrameworkOffer, RecentOffer};
use haggle_engine::{Cause, ClusterView, PendingReasons};
use haggle_mesos::proto::resource::AllocationInfo;
use haggle_mesos::proto::{AgentId, Resource};
use haggle_mesos::{Agent, Offer, proto};
use haggle_model::{ReasonCount, Timestamp};
use haggle_resources::Remainder;

use super::listing::Listing;

/// For how long an offer or a list counts as proof that an agent is in service.
const PROOF_LIFETIME: Duration = Duration::from_secs(10);

/// haggle's own latest offers, and the master's list if there is one.
pub(super) struct Cluster {
    pub(super) now: Timestamp,
    /// Each agent's offers together.
    pub(super) offers: Vec<RecentOffer<Offer>>,
    pub(super) listing: Option<Arc<Listing>>,
}

impl Cluster {
    /// What the jobs of `role` are judged by, or those of any role.
    pub(super) fn cluster_view(&self, role: Option<&str>) -> ClusterView {
        let listing = self.listing.as_deref();
        let mut cluster_view = ClusterView::default();
        let mut in_service = HashSet::new();
        for offers in self.offers.chunk_by(|a, b| a.what.agent().id == b.what.agent().id) {
            let Some(newest) = offers.iter().max_by_key(|offer| offer.seen) else { continue };
            let agent = &newest.what.agent().id;
            if has_left_service(listing, agent, newest.seen) {
                continue;
            }
            in_service.insert(agent);
            let proven = listing.map_or(newest.seen, |listing| listing.asked.max(newest.seen));
            if self.now.since(proven) > PROOF_LIFETIME {
                cluster_view.unconfirmed.insert(agent.clone());
            }

            let before = cluster_view.offers.len();
            let in_role = offers.iter().filter(|it| role.is_none() || it.what.role() == role);
            cluster_view.offers.extend(in_role.map(|offer| self.still_free(offer)));
            if let Some(role) = role.filter(|_| cluster_view.offers.len() == before) {
                cluster_view.offers.push(self.stand_in(newest, role));
            }
        }
        cluster_view.inactive = inactive(listing, &in_service);
        cluster_view
    }

    /// When the first refusal of an offer in `role`, or in any role, expires.
    pub(super) fn next_expiry(&self, role: Option<&str>) -> Option<Timestamp> {
        let listing = self.listing.as_deref();
        let offers = self.offers.iter().filter(|offer| {
            (role.is_none() || offer.what.role() == role)
                && !has_left_service(listing, &offer.what.agent().id, offer.seen)
        });
        offers.map(|offer| offer.refused_until).filter(|&until| until > self.now).min()
    }

    /// The offer without what has gone into use since it was made.
    fn still_free(&self, offer: &RecentOffer<Offer>) -> Offer {
        let Some(free) = self.free_since(offer) else { return offer.what.clone() };
        let offered = offer.what.resources().iter().zip(offer.what.amounts().amounts());
        let left = offered.map(|(resource, amount)| {
            let kind = Resource { allocation_info: None, ..resource.canonical() };
            // An ACL can hide a role's resources from the list, so an unlisted kind stays as it was.
            match free.iter().find(|free| free.is_same_kind(&kind)).map(Resource::amount) {
                Some(Ok(free)) => amount.saturating_sub(&amount.saturating_sub(&free)),
                _ => amount.clone(),
            }
        });
        offer.what.reduced(&left.collect::<Remainder>())
    }

    /// What an agent would offer to `role`, given that it has only made `offer` to another. A master
    /// offers unreserved resources to one role at a time, so the missing offer is seldom the cause.
    /// It is the cause only if the agent's free cpus and memory are all reserved for other roles.
    fn stand_in(&self, offer: &RecentOffer<Offer>, role: &str) -> Offer {
        let free = self.listed_free(offer.what.agent()).unwrap_or(offer.what.resources());
        let free = free.iter().filter(|it| it.amount().is_ok_and(|amount| !amount.is_empty()));
        let (open, closed): (Vec<&Resource>, Vec<&Resource>) =
            free.partition(|resource| resource.is_open_to(role));
        let runs_tasks = |resource: &&Resource| matches!(&*resource.name, "cpus" | "mem");
        if closed.iter().any(runs_tasks) && !open.iter().any(runs_tasks) {
            return offer.what.clone();
        }
        let unallocated = |it: &Resource| Resource { allocation_info: None, ..it.clone() };
        let stand_in = proto::Offer {
            resources: open.into_iter().map(unallocated).collect(),
            allocation_info: Some(AllocationInfo { role: Some(role.into()) }),
            ..offer.what.clone().into()
        };
        Offer::try_from(stand_in).unwrap_or_else(|_| offer.what.clone())
    }

    /// What is free on the agent of `offer`, if the list is newer than the offer.
    fn free_since(&self, offer: &RecentOffer<Offer>) -> Option<&[Resource]> {
        let is_newer = self.listing.as_ref()?.asked >= offer.seen;
        self.listed_free(offer.what.agent()).filter(|_| is_newer)
    }

    fn listed_free(&self, agent: &Agent) -> Option<&[Resource]> {
        let listing = self.listing.as_ref()?;
        if self.now.since(listing.asked) > PROOF_LIFETIME {
            return None;
        }
        listing.agents.get(&agent.id)?.free.as_deref()
    }
}

/// What became of each agent's latest offer to a framework, and when the first refusal expires.
/// In `framework_offers`, each agent's are together.
pub(super) fn framework_steps(
    now: Timestamp,
    framework_offers: &[RecentOffer<FrameworkOffer>],
    listing: Option<&Listing>,
) -> (Vec<ReasonCount>, Option<Timestamp>) {
    let mut pending_reasons = PendingReasons::default();
    let mut in_service = HashSet::new();
    let mut expiries = Vec::new();
    for framework_offers in framework_offers.chunk_by(|a, b| a.what.agent.id == b.what.agent.id) {
        // Only the partition policy treats an agent's roles differently, so the latest offer speaks
        // for the agent unless that policy hid it.
        let speaks_for_agent = |offer: &FrameworkOffer| !matches!(offer.cause, Cause::Partition(_));
        let Some(offer) =
            framework_offers.iter().max_by_key(|it| (speaks_for_agent(&it.what), it.seen))
        else {
            continue;
        };
        let agent = &offer.what.agent;
        if framework_offers.iter().all(|it| has_left_service(listing, &agent.id, it.seen)) {
            continue;
        }
        in_service.insert(&agent.id);
        pending_reasons.record(&offer.what.cause, agent);
        expiries.extend(
            framework_offers.iter().map(|it| it.refused_until).filter(|&until| until > now),
        );
    }
    for agent in inactive(listing, &in_service) {
        pending_reasons.record(&Cause::Inactive, &agent);
    }
    (pending_reasons.steps(), expiries.into_iter().min())
}

/// Whether a list that is newer than an offer `seen` of `agent` has it as inactive, or not at all.
fn has_left_service(listing: Option<&Listing>, agent: &AgentId, seen: Timestamp) -> bool {
    let Some(listing) = listing.filter(|listing| listing.asked >= seen) else { return false };
    listing.agents.get(agent).is_none_or(|listed| !listed.active)
}

/// The agents that are listed as inactive, but for those that have come back `in_service` since.
fn inactive(listing: Option<&Listing>, in_service: &HashSet<&AgentId>) -> Vec<Arc<Agent>> {
    let Some(listing) = listing else { return Vec::new() };
    listing.inactive.iter().filter(|agent| !in_service.contains(&agent.id)).cloned().collect()
}
