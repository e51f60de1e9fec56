//! Estimates of the bytes of memory that an item in one of the daemon's queues holds. The queues are
//! bounded by these. An estimate is cheap to make, and grows with whatever can make an item large.

use haggle_engine::{Activity, Attempt, Decision, Outcome, Placed, RoundKind, SchedulerChange};
use haggle_mesos::proto::Resource;
use haggle_mesos::{Attribute, AttributeValue, Offer};
use haggle_recording::{History, Round};

/// The estimate for a small allocation whose real size is not worth finding out.
pub(super) const SMALL: usize = 256;

/// The size of decisions that wait to be logged.
pub(super) fn of_decisions(decisions: &[Decision]) -> usize {
    decisions.iter().map(of_decision).sum()
}

/// The size of a round that waits for the recorder or for a shadow.
pub(super) fn of_round(round: &Round) -> usize {
    // A job file is held as its keys and as a job.
    let submitted = match &round.input.kind {
        RoundKind::Admission(submission) => 2 * submission.job().approximate_bytes(),
        _ => 0,
    };
    (1 + round.input.entry_count()) * SMALL
        + submitted
        + round.input.offers.iter().map(of_offer).sum::<usize>()
        + round.outcomes.iter().map(of_outcome).sum::<usize>()
}

/// The size of a step of history that waits for the recorder.
pub(super) fn of_history(history: &History) -> usize {
    match history {
        History::Activity(activity) | History::Checkpoint(_, activity) => {
            SMALL + activity.iter().map(of_activity).sum::<usize>()
        }
        History::Agents(agents) => {
            agents.iter().map(|agent| 2 * SMALL + of_resources(&agent.resources)).sum()
        }
    }
}

/// The size of a change that waits for the store.
pub(super) fn of_change(change: &SchedulerChange) -> usize {
    let contents = match change {
        SchedulerChange::Desired(_, record) => SMALL + record.job.approximate_bytes(),
        SchedulerChange::Instance(_, _, instance) => {
            instance.attempts.len() * (size_of::<Attempt>() + SMALL)
        }
        SchedulerChange::Holding(_, Some(holding)) => SMALL + of_resources(holding.resources()),
        SchedulerChange::Claims(claims) => claims.len() * 2 * SMALL,
        _ => 0,
    };
    size_of::<SchedulerChange>() + contents
}

fn of_activity(activity: &Activity) -> usize {
    match activity {
        Activity::Job { job, .. } => SMALL + job.approximate_bytes(),
        _ => size_of::<Activity>(),
    }
}

fn of_decision(decision: &Decision) -> usize {
    let task_count = decision.outcome.as_ref().map_or(0, Vec::len);
    let tasks = task_count * (size_of::<Placed>() + SMALL);
    let operations = decision.operations.len() * 4 * SMALL;
    let shown = decision.gateway.as_ref().map_or(0, |gateway| of_resources(&gateway.shown));
    size_of::<Decision>() + of_offer(&decision.offer) + tasks + operations + shown
}

fn of_outcome(outcome: &Outcome) -> usize {
    size_of::<Outcome>() + (1 + outcome.tasks.len() + outcome.changes.len()) * SMALL
}

fn of_offer(offer: &Offer) -> usize {
    let attributes: usize = offer.agent().attributes.iter().map(of_attribute).sum();
    2 * SMALL + attributes + of_resources(offer.resources())
}

fn of_attribute(attribute: &Attribute) -> usize {
    let value = match attribute.value() {
        Some(AttributeValue::Text(text)) => text.len(),
        Some(AttributeValue::Ranges(ranges)) => size_of_val(ranges),
        Some(AttributeValue::Set(items)) => size_of_val(items),
        Some(AttributeValue::Scalar(_)) | None => 0,
    };
    size_of::<Attribute>() + attribute.name.len() + value
}

fn of_resources(resources: &[Resource]) -> usize {
    resources.iter().map(of_resource).sum()
}

fn of_resource(resource: &Resource) -> usize {
    size_of::<Resource>()
        + resource.ranges.as_ref().map_or(0, |ranges| size_of_val(&*ranges.range))
        + resource.set.as_ref().map_or(0, |set| size_of_val(&*set.item))
        + resource.reservations.len() * SMALL
}
