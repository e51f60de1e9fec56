//! Why a job waits.

use std::cmp::Reverse;
use std::sync::Arc;

use haggle_mesos::Agent;
use haggle_resources::{Amount, Millis};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Cause;

/// A policy can give every agent a reason of its own. Beyond this many, they are counted under the
/// first cause of their kind.
const MAX_CAUSES: usize = 16;
const MAX_EXAMPLES: usize = 3;

/// Offers, each charged to the first thing that stood in the way.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Funnel(Vec<Tier>);

#[derive(Clone, Debug, PartialEq)]
struct Tier {
    /// A shortage stands for all of that resource.
    cause: Cause,
    offers: u32,
    /// The nearest misses first.
    examples: Vec<(Arc<Agent>, Cause)>,
}

/// One line of a [`Funnel`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    /// The [code](Cause::code) of the cause.
    pub cause: String,
    /// The policy that is the cause, if one is.
    pub policy: Option<Arc<str>>,
    /// The resource that is short or capped, if one is.
    pub resource: Option<Arc<str>>,
    /// The cause in words.
    pub message: String,
    /// How many offers it accounts for.
    pub offers: u32,
    /// A few of their agents: for a shortage, the nearest misses.
    pub agents: Vec<Example>,
}

/// One of a [`Step`]'s agents.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Example {
    /// Its id.
    pub id: String,
    /// Its name.
    pub hostname: String,
    /// For a shortage: the [`Amount`] that it offered of that resource, if any.
    pub offered: Option<Value>,
}

impl Funnel {
    /// The causes, the commonest first.
    pub fn steps(&self) -> Vec<Step> {
        let example = |(agent, cause): &(Arc<Agent>, Cause)| Example {
            id: agent.id.to_string(),
            hostname: agent.hostname.to_string(),
            offered: match cause {
                Cause::Resources(it) => it.offered.as_ref().map(|amount| json!(amount)),
                _ => None,
            },
        };
        let step = |tier: &Tier| Step {
            cause: tier.cause.code().to_owned(),
            policy: tier.cause.blame().map(|blame| blame.policy.clone()),
            resource: match &tier.cause {
                Cause::Resources(shortage) => Some(shortage.need.name.clone()),
                &Cause::Cap(name, _) => Some(name.into()),
                _ => None,
            },
            message: match tier.examples.first().map_or(&tier.cause, |nearest| &nearest.1) {
                Cause::Resources(shortage) => shortage.describe("the largest offer"),
                other => other.to_string(),
            },
            offers: tier.offers,
            agents: tier.examples.iter().map(example).collect(),
        };
        let mut steps: Vec<Step> = self.0.iter().map(step).collect();
        steps.sort_by_key(|step| Reverse(step.offers));
        steps
    }

    /// Charges one of `agent`'s offers to `cause`.
    #[inline]
    pub fn charge(&mut self, cause: &Cause, agent: &Arc<Agent>) {
        let same = |tier: &Tier| match (&tier.cause, cause) {
            (Cause::Resources(a), Cause::Resources(b)) => a.need == b.need,
            (known, _) => known == cause,
        };
        let exact = self.0.iter().position(same);
        let alike = || {
            self.0
                .iter()
                .position(|it| it.cause.code() == cause.code())
                .filter(|_| self.0.len() >= MAX_CAUSES)
        };
        let Some(tier) = exact.or_else(alike).and_then(|at| self.0.get_mut(at)) else {
            return self.0.push(Tier {
                cause: cause.clone(),
                offers: 1,
                examples: vec![(agent.clone(), cause.clone())],
            });
        };
        tier.offers += 1;
        let is_nearer = |known: &(_, Cause)| nearness(&known.1) >= nearness(cause);
        if exact.is_some() && !tier.examples.get(MAX_EXAMPLES - 1).is_some_and(is_nearer) {
            let place = tier.examples.partition_point(is_nearer);
            tier.examples.insert(place, (agent.clone(), cause.clone()));
            tier.examples.truncate(MAX_EXAMPLES);
        }
    }

    /// A cause that no offer has been charged to.
    pub(crate) fn of(cause: Cause) -> Self {
        Self(vec![Tier { cause, offers: 0, examples: Vec::new() }])
    }
}

/// An offer that was large enough until others took of it is nearer than any that never was.
fn nearness(cause: &Cause) -> (bool, Millis) {
    let Cause::Resources(shortage) = cause else { return Default::default() };
    (shortage.taken, shortage.offered.as_ref().map_or(Millis::ZERO, Amount::scalar))
}
