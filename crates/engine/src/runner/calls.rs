//! Asking the policies of the partition, decline and reservation stages.

use std::collections::BTreeSet;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use haggle_mesos::{Agent, Offer};
use haggle_model::policy::{
    Appetite, DeclineRequest, Fault, Guest, HoldingView, Opening, PolicyMessage, ReviewResult,
    Source, Tenancy,
};
use haggle_model::{HoldingId, Quantities, Timestamp, text};
use haggle_resources::{Amount, Remainder, Slice};

use super::{CheckMode, PolicyRunner, References, RoundContext};
use crate::reason::Cause;
use crate::verify::{
    ResourceRequest, Verified, {self},
};

/// The longest filter that a master keeps.
const MAX_REFUSAL: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// Slices of some sources, or why there are none.
pub(super) type SliceAnswer = Result<Vec<Slice>, String>;

/// A holding as its policy sees it.
#[derive(Clone, Debug)]
pub struct HoldingInfo {
    /// The holding's id.
    pub id: HoldingId,
    /// The policy that made it.
    pub policy: Arc<str>,
    /// The agent that it is on.
    pub agent: Arc<Agent>,
    /// False while the master has lost that agent.
    pub reachable: bool,
    /// The role that it is reserved for.
    pub role: Arc<str>,
    /// What has become of the instance that it is for, if it is for one.
    pub tenant: Option<Tenancy>,
    /// Its scalars, less whatever is being released.
    pub keeps: Quantities,
    /// It was refused, and its agent is to be left alone for a moment.
    pub has_failed: bool,
}

impl PolicyRunner {
    /// Has the policy meet `request` from `left` of the round's offer at `position`, and verifies
    /// what it proposes.
    pub(crate) fn carve(
        &mut self,
        job: u32,
        context: RoundContext<'_>,
        (position, offer): (usize, &Offer),
        left: &Remainder,
        request: &ResourceRequest<'_>,
    ) -> Result<(Verified, Remainder), Cause> {
        let agent = self.agent_id_at(self.projection(job), context, position);
        let (indices, sources) = self.sources((position, offer), left, request);
        let question = self.ids.slice_answers.intern(
            |key| {
                (job, agent, request.needs.len()).hash(key);
                request.needs.iter().for_each(|need| need.want.hash(key));
                sources.iter().for_each(|it| (it.need as u32, it.kind, it.free).hash(key));
            },
            || None,
        );
        let known = self
            .ids
            .slice_answers
            .get(question)
            .cloned()
            .flatten()
            .filter(|_| self.check_mode != CheckMode::NoCache);
        let answer = match known {
            Some(answer) => answer,
            None => {
                let answer = self.ask_for_slices(&[job], agent, &sources, |guest| {
                    guest.carve(job, agent, request.needs, &sources)
                })?;
                // The verifier has yet to see it, so only an answer of a sane size is kept.
                let is_small = answer.as_ref().map_or_else(
                    |why| why.len() <= 400,
                    |all| all.len() <= sources.len() && all.iter().all(is_small),
                );
                self.ids
                    .slice_answers
                    .get_mut(question)
                    .filter(|_| is_small)
                    .into_iter()
                    .for_each(|slot| *slot = Some(answer.clone()));
                answer
            }
        };
        self.verify(answer, &indices, offer, left, request)
    }

    /// The same for a new holding.
    pub(crate) fn reserve(
        &mut self,
        opening: Opening<'_>,
        context: RoundContext<'_>,
        (position, offer): (usize, &Offer),
        left: &Remainder,
        request: &ResourceRequest<'_>,
    ) -> Result<(Verified, Remainder), Cause> {
        let projection = match opening.applicant {
            Some(job) => self.projection(job),
            None => self.default_projection().map_err(Cause::Fault)?,
        };
        let (agent, role) =
            (self.agent_id_at(projection, context, position), offer.role().unwrap_or("*"));
        let (indices, sources) = self.sources((position, offer), left, request);
        let answer =
            self.ask_for_slices(opening.applicant.as_slice(), agent, &sources, |guest| {
                guest.reserve(opening, agent, role, request.needs, &sources)
            })?;
        self.verify(answer, &indices, offer, left, request)
    }

    /// Has the policy look over its `own` holdings, and verifies what it would release. One that
    /// wants a role which is not among `roles` is misconfigured, and releases nothing.
    pub(crate) fn review(
        &mut self,
        now: Timestamp,
        own: &[&mut HoldingInfo],
        roles: &[String],
    ) -> Result<ReviewResult, PolicyMessage> {
        let projection = self.default_projection()?;
        let views = own.iter().map(|held| HoldingView {
            agent: self.agent(projection, &held.agent),
            reachable: held.reachable,
            role: &held.role,
            tenant: held.tenant,
            keeps: &held.keeps,
        });
        let views: Vec<HoldingView<'_>> = views.collect();
        let agents: Vec<u32> = views.iter().map(|view| view.agent).collect();
        self.ask(References { agents: &agents, ..References::default() }, |guest| {
            let result = guest.review(now, &views)?;
            let trimmed = result.trims.iter().map(|trim| trim.0);
            verify::trims(trimmed, own.len())
                .map_err(|why| Fault(format!("its plan was rejected: {why}")))?;
            let is_modest = |it: &Appetite| {
                it.resources.len() <= 64
                    && BTreeSet::from_iter(&it.resources).len() == it.resources.len()
            };
            if result.appetites.len() > 16 || !result.appetites.iter().all(is_modest) {
                return Err(Fault(
                    "it wants over 16 roles, or over 64 resources, or one twice".to_owned(),
                ));
            }
            let known = || roles.iter().map(String::as_str);
            match result
                .appetites
                .iter()
                .find(|it| !roles.is_empty() && known().all(|role| *role != *it.role))
            {
                Some(Appetite { role, .. }) => Err(Fault(format!(
                    "haggle has not subscribed with the role `{role}`; {}",
                    text::suggestion(role, known())
                ))),
                None => Ok(result),
            }
        })
    }

    /// What of `left` can serve `request`, grouped by need, and each one's position in the offer.
    fn sources<'a>(
        &mut self,
        (position, offer): (usize, &Offer),
        left: &'a Remainder,
        request: &ResourceRequest<'_>,
    ) -> (Vec<usize>, Vec<Source<'a>>) {
        let mut shown = Vec::with_capacity(offer.resources().len());
        for (index, (resource, free)) in offer.resources().iter().zip(left.amounts()).enumerate() {
            if let Some(need) =
                (!free.is_empty()).then(|| request.need_served_by(resource)).flatten()
            {
                shown.push((
                    index,
                    Source { need, kind: self.kind((position, offer), index), free },
                ));
            }
        }
        shown.sort_by_key(|(_, source)| source.need);
        (shown.iter().map(|it| it.0).collect(), shown.into_iter().map(|it| it.1).collect())
    }

    fn ask_for_slices(
        &mut self,
        jobs: &[u32],
        agent: u32,
        sources: &[Source<'_>],
        call: impl FnOnce(&mut dyn Guest) -> Result<SliceAnswer, Fault>,
    ) -> Result<SliceAnswer, Cause> {
        let kinds: Vec<u32> = sources.iter().map(|source| source.kind).collect();
        self.ask(References { jobs, agents: &[agent], kinds: &kinds }, call).map_err(Cause::Fault)
    }

    /// Verifies an answer about the sources that are at `indices` in `offer`.
    fn verify(
        &mut self,
        answer: SliceAnswer,
        indices: &[usize],
        offer: &Offer,
        left: &Remainder,
        request: &ResourceRequest<'_>,
    ) -> Result<(Verified, Remainder), Cause> {
        let slices = answer.map_err(|why| Cause::Partition(self.policy.message(&why)))?;
        let in_offer = |Slice { index, amount }| match indices.get(index) {
            Some(&index) => Ok(Slice { index, amount }),
            None => Err(format!("it names source {index} of {}", indices.len())),
        };
        let slices: Result<_, String> = slices.into_iter().map(in_offer).collect();
        let verified =
            slices.and_then(|all| request.verify(offer, left, all).map_err(|e| e.to_string()));
        verified.map_err(|why| Cause::Fault(self.fault(&format!("its plan was rejected: {why}"))))
    }

    /// Asks for how long an offer is refused.
    pub(crate) fn refuse(
        &mut self,
        question: &DeclineRequest,
    ) -> Result<Option<Duration>, PolicyMessage> {
        let jobs: Vec<u32> = question.waiters.iter().map(|waiter| waiter.0).collect();
        let references = References { jobs: &jobs, agents: &[question.agent], kinds: &[] };
        let refusal = self.ask(references, |guest| guest.refuse(question))?;
        Ok(refusal.map(|refusal| refusal.min(MAX_REFUSAL)))
    }
}

fn is_small(slice: &Slice) -> bool {
    match &slice.amount {
        Amount::Scalar(_) => true,
        Amount::Ranges(ranges) => ranges.spans().len() <= 16,
        Amount::Set(items) => items.iter().map(|item| item.len() + 16).sum::<usize>() <= 400,
    }
}
