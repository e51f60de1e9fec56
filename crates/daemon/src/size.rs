//! Roughly how much memory the items of the daemon's queues hold. The estimates are cheap to make,
//! and grow with whatever can make an item large.

use haggle_engine::{Attempt, Decision, Outcome, Placed, SchedulerChange};
use haggle_mesos::proto::Resource;
use haggle_mesos::{Attribute, AttributeValue, Offer};
use haggle_recording::Round;

/// What is charged for a small allocation whose size is not worth finding out.
pub(super) const SMALL: usize = 256;

pub(super) fn of_decisions(decisions: &[Decision]) -> usize {
    let size = |decision: &Decision| {
        let tasks = decision.outcome.as_ref().map_or(0, Vec::len);
        let shown = decision.gateway.as_ref().map_or(0, |gateway| of_resources(&gateway.shown));
        size_of::<Decision>()
            + of_offer(&decision.offer)
            + tasks * (size_of::<Placed>() + SMALL)
            + decision.operations.len() * 4 * SMALL
            + shown
    };
    decisions.iter().map(size).sum()
}

pub(super) fn of_round(round: &Round) -> usize {
    let outcome = |outcome: &Outcome| {
        size_of::<Outcome>() + (1 + outcome.tasks.len() + outcome.changes.len()) * SMALL
    };
    (1 + round.input.entry_count()) * SMALL
        + round.input.offers.iter().map(of_offer).sum::<usize>()
        + round.outcomes.iter().map(outcome).sum::<usize>()
}

pub(super) fn of_change(change: &SchedulerChange) -> usize {
    let contents = match change {
        SchedulerChange::Desired(_, record) => SMALL + record.job.approximate_bytes(),
        SchedulerChange::Instance(_, _, instance) => {
            instance.attempts.len() * (size_of::<Attempt>() + SMALL)
        }
        SchedulerChange::Holding(_, Some(holding)) => SMALL + of_resources(holding.resources()),
        _ => 0,
    };
    size_of::<SchedulerChange>() + contents
}

fn of_offer(offer: &Offer) -> usize {
    let attribute = |attribute: &Attribute| {
        let value = match attribute.value() {
            Some(AttributeValue::Text(text)) => text.len(),
            Some(AttributeValue::Ranges(ranges)) => size_of_val(&**ranges),
            Some(AttributeValue::Set(items)) => size_of_val(&**items),
            Some(AttributeValue::Scalar(_)) | None => 0,
        };
        size_of::<Attribute>() + attribute.name.len() + value
    };
    let attributes: usize = offer.agent().attributes.iter().map(attribute).sum();
    2 * SMALL + attributes + of_resources(offer.resources())
}

fn of_resources(resources: &[Resource]) -> usize {
    let size = |resource: &Resource| {
        size_of::<Resource>()
            + resource.ranges.as_ref().map_or(0, |ranges| size_of_val(&*ranges.range))
            + resource.set.as_ref().map_or(0, |set| size_of_val(&*set.item))
            + resource.reservations.len() * SMALL
    };
    resources.iter().map(size).sum()
}
