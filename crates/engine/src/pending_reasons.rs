//! Why a job waits.

use std::cmp::Reverse;
use std::sync::Arc;

use haggle_mesos::Agent;
use haggle_model::{Example, ReasonCount};
use haggle_resources::Amount;
use serde_json::json;

use crate::reason::Cause;
use crate::shortage::{Exclusion, Shortage};

/// A policy can give every agent a reason of its own. Beyond this many, they are counted under the
/// first cause of their kind.
const MAX_CAUSES: usize = 16;
const MAX_EXAMPLES: usize = 3;

/// Agents, each charged to the first thing that stood in the way.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PendingReasons(Vec<ReasonGroup>);

#[derive(Clone, Debug, PartialEq)]
struct ReasonGroup {
    /// A shortage stands for all of that resource.
    cause: Cause,
    agents: u32,
    /// The nearest misses first.
    examples: Vec<(Arc<Agent>, Cause)>,
}

impl PendingReasons {
    /// The causes, the commonest first, and among equals the nearest to fitting. Agents that are out
    /// of service or offered to other roles come last, since they say least about the job.
    pub fn steps(&self) -> Vec<ReasonCount> {
        let example = |(agent, cause): &(Arc<Agent>, Cause)| Example {
            id: agent.id.to_string(),
            hostname: agent.hostname.to_string(),
            offered: match cause {
                Cause::Resources(it) => it.offered.as_ref().map(|amount| json!(amount)),
                _ => None,
            },
            unusable: match cause {
                Cause::Resources(it) => it.unusable.as_ref().map(|it| json!(it.amount)),
                _ => None,
            },
        };
        let step = |group: &ReasonGroup| ReasonCount {
            cause: group.cause.code().to_owned(),
            policy: group.cause.policy_message().map(|message| message.policy.clone()),
            resource: match &group.cause {
                Cause::Resources(shortage) => Some(shortage.need.name.clone()),
                &Cause::Cap(name, _) => Some(name.into()),
                _ => None,
            },
            message: match group.examples.first().map_or(&group.cause, |nearest| &nearest.1) {
                Cause::Resources(shortage) => describe_nearest(shortage),
                other => other.to_string(),
            },
            offers: group.agents,
            agents: group.examples.iter().map(example).collect(),
        };
        let mut steps: Vec<(&ReasonGroup, ReasonCount)> =
            self.0.iter().map(|group| (group, step(group))).collect();
        // The order of the offers must not matter, or `eval` and the daemon could differ.
        steps.sort_by_cached_key(|(group, step)| {
            let says_little = matches!(group.cause, Cause::Role(_) | Cause::Inactive);
            (says_little, Reverse((group.agents, progress(&group.cause))), step.message.clone())
        });
        steps.into_iter().map(|(_, step)| step).collect()
    }

    /// Charges `agent` to `cause`.
    #[inline]
    pub fn record(&mut self, cause: &Cause, agent: &Arc<Agent>) {
        let same = |group: &ReasonGroup| match (&group.cause, cause) {
            (Cause::Resources(a), Cause::Resources(b)) => {
                a.need == b.need && exclusion(a) == exclusion(b)
            }
            (known, _) => known == cause,
        };
        let exact = self.0.iter().position(same);
        let alike = || {
            self.0
                .iter()
                .position(|it| it.cause.code() == cause.code())
                .filter(|_| self.0.len() >= MAX_CAUSES)
        };
        let Some(group) = exact.or_else(alike).and_then(|at| self.0.get_mut(at)) else {
            return self.0.push(ReasonGroup {
                cause: cause.clone(),
                agents: 1,
                examples: vec![(agent.clone(), cause.clone())],
            });
        };
        group.agents += 1;
        let own = nearness(cause);
        let is_nearer = |known: &(_, Cause)| nearness(&known.1) >= own;
        if exact.is_some() && !group.examples.get(MAX_EXAMPLES - 1).is_some_and(is_nearer) {
            let place = group.examples.partition_point(is_nearer);
            group.examples.insert(place, (agent.clone(), cause.clone()));
            group.examples.truncate(MAX_EXAMPLES);
        }
    }

    /// A cause that no agent has been charged to.
    pub(crate) fn of(cause: Cause) -> Self {
        Self(vec![ReasonGroup { cause, agents: 0, examples: Vec::new() }])
    }
}

/// How far a task got before `cause` stopped it. Higher is nearer to a launch.
pub(crate) fn progress(cause: &Cause) -> u8 {
    match cause {
        Cause::Fits | Cause::Shown => 9,
        Cause::Unconfirmed => 8,
        Cause::Fault(_) => 7,
        Cause::Partition(_) => 6,
        Cause::Resources(_) => 5,
        Cause::Cap(..) => 4,
        Cause::Constraint(_) => 3,
        Cause::Reservation(_) => 2,
        Cause::Avoided | Cause::Region(..) => 1,
        _ => 0,
    }
}

fn exclusion(shortage: &Shortage) -> Option<Exclusion> {
    shortage.unusable.as_ref().map(|unusable| unusable.why)
}

/// The shortage of the offer that came nearest, in words.
fn describe_nearest(shortage: &Shortage) -> String {
    match (shortage.missing(), &shortage.unusable) {
        (Some(missing), None) => {
            format!("needs {} and the nearest offer lacks {missing}", shortage.need)
        }
        (Some(_), Some(_)) => shortage.describe("the nearest offer"),
        (None, _) => shortage.describe("the largest offer"),
    }
}

/// How near an offer came to meeting a need. Higher is nearer, and the fields count in this order.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Nearness {
    /// It had enough until other tasks took of it.
    was_enough: bool,
    /// How many of the ports or items that the need names it lacks.
    missing: Reverse<u64>,
    offered: u64,
}

pub(crate) fn nearness(cause: &Cause) -> Nearness {
    let Cause::Resources(shortage) = cause else { return Nearness::default() };
    Nearness {
        was_enough: shortage.taken,
        missing: Reverse(shortage.missing().as_ref().map_or(0, size)),
        offered: shortage.offered.as_ref().map_or(0, size),
    }
}

/// A number that orders amounts of one form.
fn size(amount: &Amount) -> u64 {
    match amount {
        Amount::Scalar(scalar) => scalar.get(),
        Amount::Ranges(ranges) => ranges.count(),
        Amount::Set(items) => items.len() as u64,
    }
}
