//! Asking a partition policy and a decline policy.

use std::time::Duration;

use haggle_mesos::Offer;
use haggle_resources::{Remainder, Slice};

use super::session::References;
use super::{Question, Scene, Session, Source};
use crate::verify::{Claim, Verified};
use crate::{Blame, Cause};

/// The longest filter that a master keeps.
const MAX_REFUSAL: Duration = Duration::from_secs(365 * 24 * 60 * 60);

impl Session {
    /// Has the policy meet `claim` from `left` of the round's offer at `position`, and verifies
    /// what it proposes.
    pub(crate) fn carve(
        &mut self,
        job: u32,
        scene: Scene<'_>,
        (position, offer): (usize, &Offer),
        left: &Remainder,
        claim: &Claim<'_>,
    ) -> Result<(Verified, Remainder), Cause> {
        let mut shown = Vec::with_capacity(offer.resources().len());
        for (index, (resource, free)) in offer.resources().iter().zip(left.amounts()).enumerate() {
            if let Some(need) = claim.need_served_by(resource).filter(|_| !free.is_empty()) {
                let kind = self.known.kinds.intern(|key| key.kind(resource), || resource.clone());
                shown.push((index, Source { need, kind, free }));
            }
        }
        shown.sort_by_key(|(_, source)| source.need);
        let (indices, sources): (Vec<usize>, Vec<Source<'_>>) = shown.into_iter().unzip();
        let kinds: Vec<u32> = sources.iter().map(|source| source.kind).collect();
        let agent = self.class(self.interest(job).0, scene, position);

        let references = References { jobs: &[job], agents: &[agent], kinds: &kinds };
        let answer = self.ask(references, |guest| guest.carve(job, agent, claim.needs, &sources));
        let slices = answer
            .map_err(Cause::Fault)?
            .map_err(|why| Cause::Partition(self.mount.blame(&why)))?;

        let in_offer = |Slice { index, amount }| match indices.get(index) {
            Some(&index) => Ok(Slice { index, amount }),
            None => Err(format!("it names source {index} of {}", indices.len())),
        };
        let slices: Result<_, String> = slices.into_iter().map(in_offer).collect();
        let verified =
            slices.and_then(|all| claim.verify(offer, left, all).map_err(|e| e.to_string()));
        verified.map_err(|why| Cause::Fault(self.fault(&format!("its plan was rejected: {why}"))))
    }

    /// Asks for how long an offer is refused.
    pub(crate) fn refuse(&mut self, question: &Question) -> Result<Option<Duration>, Blame> {
        let jobs: Vec<u32> = question.waiters.iter().map(|waiter| waiter.0).collect();
        let references = References { jobs: &jobs, agents: &[question.agent], kinds: &[] };
        let refusal = self.ask(references, |guest| guest.refuse(question))?;
        Ok(refusal.map(|refusal| refusal.min(MAX_REFUSAL)))
    }
}
