//! Why a job waits: the agents, counted by the cause that keeps the job off each.

use std::cmp::Reverse;
use std::sync::Arc;

use haggle_mesos::Agent;
use haggle_model::{Example, ReasonCount};
use haggle_resources::Amount;
use serde_json::json;

use crate::reason::Cause;
use crate::shortage::{Exclusion, Shortage};

/// The number of groups after which a new cause is counted under the first group of its kind, if there
/// is one. Without this limit, a policy that gives each agent its own reason would make a group of each.
const MAX_GROUPS: usize = 16;

/// The most agents that are named as examples of one cause.
const MAX_EXAMPLES: usize = 3;

/// Why one job waits. Each agent is counted under the first thing that keeps the job off it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PendingReasons {
    groups: Vec<ReasonGroup>,
}

/// The agents that have one cause in common.
#[derive(Clone, Debug, PartialEq)]
struct ReasonGroup {
    /// The first agent's cause. A shortage stands for every shortage of that need, whatever its size.
    cause: Cause,
    agent_count: u32,
    /// The agents that came nearest to fitting, the nearest first.
    examples: Vec<Miss>,
}

/// An agent, and its own cause.
#[derive(Clone, Debug, PartialEq)]
struct Miss {
    agent: Arc<Agent>,
    cause: Cause,
}

/// How far a task got before something stopped it. A later variant is nearer to a launch.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Progress {
    /// The offer was never considered, for example because it is for another role.
    NotConsidered,
    /// The host keeps the job off the agent.
    Barred,
    Reservation,
    Constraint,
    Cap,
    Resources,
    Kept,
    Partition,
    Fault,
    Unconfirmed,
    Fits,
}

/// How near an offer came to meeting a need. Higher is nearer, and the fields are compared in this
/// order.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Nearness {
    /// Whether the offer had enough until other tasks took from it.
    was_enough: bool,
    /// How many of the ports or items that the need names are not in the offer.
    missing: Reverse<u64>,
    /// How much the offer has.
    offered: u64,
}

impl PendingReasons {
    /// The reasons as users see them: the commonest first, and among equals the nearest to fitting.
    /// Agents that are out of service or offered to other roles come last, since they say least about
    /// the job.
    pub fn counts(&self) -> Vec<ReasonCount> {
        let mut counts: Vec<_> =
            self.groups.iter().map(|group| (group, group.to_count())).collect();
        // The message breaks ties. If the order of the offers did, `eval` and the daemon could differ.
        counts.sort_by_cached_key(|(group, count)| {
            let says_little = group.cause.is_wrong_role()
                || matches!(group.cause, Cause::Inactive | Cause::Cordoned);
            let weight = (group.agent_count, Progress::of(&group.cause));
            (says_little, Reverse(weight), count.message.clone())
        });
        counts.into_iter().map(|(_, count)| count).collect()
    }

    /// Counts `agent` under `cause`.
    #[inline]
    pub fn record(&mut self, cause: &Cause, agent: &Arc<Agent>) {
        if let Some(group) = self.groups.iter_mut().find(|group| group.covers(cause)) {
            group.agent_count += 1;
            group.consider_example(agent, cause);
        } else if self.groups.len() >= MAX_GROUPS
            && let Some(group) =
                self.groups.iter_mut().find(|group| group.cause.code() == cause.code())
        {
            group.agent_count += 1;
        } else {
            let examples = vec![Miss { agent: agent.clone(), cause: cause.clone() }];
            self.groups.push(ReasonGroup { cause: cause.clone(), agent_count: 1, examples });
        }
    }

    /// The same reasons for a job of another queue, which has reached `limit` in place of this job's limit.
    pub(crate) fn with_limit(&self, limit: &Cause) -> Self {
        let mut reasons = self.clone();
        for group in
            reasons.groups.iter_mut().filter(|group| matches!(group.cause, Cause::Limit(_)))
        {
            group.cause = limit.clone();
            for example in &mut group.examples {
                example.cause = limit.clone();
            }
        }
        reasons
    }

    /// A single reason that is not about any agent.
    pub(crate) fn of(cause: Cause) -> Self {
        Self { groups: vec![ReasonGroup { cause, agent_count: 0, examples: Vec::new() }] }
    }
}

impl ReasonGroup {
    /// Whether an agent with `cause` belongs in this group.
    #[inline]
    fn covers(&self, cause: &Cause) -> bool {
        match (&self.cause, cause) {
            (Cause::Resources(known), Cause::Resources(new)) => {
                known.need == new.need && exclusion(known) == exclusion(new)
            }
            (known, new) => known == new,
        }
    }

    /// Makes `agent` an example, unless there are enough that came at least as near.
    #[inline]
    fn consider_example(&mut self, agent: &Arc<Agent>, cause: &Cause) {
        let nearness = Nearness::of(cause);
        let is_as_near = |example: &Miss| Nearness::of(&example.cause) >= nearness;
        if self.examples.get(MAX_EXAMPLES - 1).is_some_and(is_as_near) {
            return;
        }
        let index = self.examples.partition_point(is_as_near);
        self.examples.insert(index, Miss { agent: agent.clone(), cause: cause.clone() });
        self.examples.truncate(MAX_EXAMPLES);
    }

    fn to_count(&self) -> ReasonCount {
        let resource = match &self.cause {
            Cause::Resources(shortage) => Some(shortage.need.name.clone()),
            &Cause::Cap(name, _) => Some(name.into()),
            Cause::Limit(limit) => Some(limit.resource.clone()),
            _ => None,
        };
        let message = match self.examples.first().map_or(&self.cause, |nearest| &nearest.cause) {
            Cause::Resources(shortage) => describe_nearest(shortage),
            other => other.to_string(),
        };
        ReasonCount {
            cause: self.cause.code().to_owned(),
            policy: self.cause.policy_message().map(|message| message.policy.clone()),
            resource,
            message,
            offers: self.agent_count,
            agents: self.examples.iter().map(Miss::to_example).collect(),
        }
    }
}

impl Miss {
    fn to_example(&self) -> Example {
        let mut example = Example {
            id: self.agent.id.to_string(),
            hostname: self.agent.hostname.to_string(),
            offered: None,
            unusable: None,
        };
        if let Cause::Resources(shortage) = &self.cause {
            example.offered = shortage.offered.as_ref().map(|amount| json!(amount));
            example.unusable = shortage.unusable.as_ref().map(|unusable| json!(unusable.amount));
        }
        example
    }
}

impl Progress {
    pub(crate) fn of(cause: &Cause) -> Self {
        match cause {
            Cause::Fits | Cause::Shown => Self::Fits,
            Cause::Unconfirmed => Self::Unconfirmed,
            Cause::Fault(_) => Self::Fault,
            Cause::Partition(_) => Self::Partition,
            Cause::Resources(_) => Self::Resources,
            Cause::Cap(..) | Cause::Limit(_) => Self::Cap,
            Cause::Kept(_) => Self::Kept,
            Cause::Constraint(_) | Cause::AwaitingTotals => Self::Constraint,
            Cause::Reservation(_) => Self::Reservation,
            Cause::Avoided | Cause::Region(..) => Self::Barred,
            _ => Self::NotConsidered,
        }
    }
}

impl Nearness {
    /// All causes but a shortage are equally near.
    #[inline]
    pub(crate) fn of(cause: &Cause) -> Self {
        let Cause::Resources(shortage) = cause else { return Self::default() };
        Self {
            was_enough: shortage.taken,
            missing: Reverse(shortage.missing().as_ref().map_or(0, size)),
            offered: shortage.offered.as_ref().map_or(0, size),
        }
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

/// A number by which two amounts of the same resource can be compared.
fn size(amount: &Amount) -> u64 {
    match amount {
        Amount::Scalar(scalar) => scalar.get(),
        Amount::Ranges(ranges) => ranges.count(),
        Amount::Set(items) => items.len() as u64,
    }
}
