//! Asking the policies of the partition, decline and reservation stages.

use std::collections::BTreeSet;
use std::time::Duration;

use haggle_mesos::Offer;
use haggle_resources::{Remainder, Slice};

use super::session::References;
use super::{
    Appetite, Fault, Findings, Guest, HoldingView, Opening, Question, Scene, Session, Source,
};
use crate::round::Held;
use crate::verify::{self, Claim, Verified};
use crate::{Blame, Cause, Timestamp, text};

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
        let agent = self.class(self.interest(job).0, scene, position);
        self.slice(&[job], agent, offer, left, claim, |guest, sources| {
            guest.carve(job, agent, claim.needs, sources)
        })
    }

    /// The same for a new holding.
    pub(crate) fn reserve(
        &mut self,
        opening: Opening<'_>,
        scene: Scene<'_>,
        (position, offer): (usize, &Offer),
        left: &Remainder,
        claim: &Claim<'_>,
    ) -> Result<(Verified, Remainder), Cause> {
        let lens = match opening.applicant {
            Some(job) => self.interest(job).0,
            None => self.own_lens().map_err(Cause::Fault)?,
        };
        let (agent, role) = (self.class(lens, scene, position), offer.role().unwrap_or("*"));
        self.slice(opening.applicant.as_slice(), agent, offer, left, claim, |guest, sources| {
            guest.reserve(opening, agent, role, claim.needs, sources)
        })
    }

    /// Has the policy look over its `own` holdings, and verifies what it would release. One that
    /// wants a role which is not among `roles` is misconfigured, and releases nothing.
    pub(crate) fn review(
        &mut self,
        now: Timestamp,
        own: &[&mut Held],
        roles: &[String],
    ) -> Result<Findings, Blame> {
        let lens = self.own_lens()?;
        let views = own.iter().map(|held| HoldingView {
            agent: self.agent(lens, &held.agent),
            reachable: held.reachable,
            role: &held.role,
            tenant: held.tenant,
            keeps: &held.keeps,
        });
        let views: Vec<HoldingView<'_>> = views.collect();
        let agents: Vec<u32> = views.iter().map(|view| view.agent).collect();
        self.ask(References { agents: &agents, ..References::default() }, |guest| {
            let findings = guest.review(now, &views)?;
            let trimmed = findings.trims.iter().map(|trim| trim.0);
            verify::trims(trimmed, own.len())
                .map_err(|why| Fault(format!("its plan was rejected: {why}")))?;
            let is_modest = |it: &Appetite| {
                it.resources.len() <= 64
                    && BTreeSet::from_iter(&it.resources).len() == it.resources.len()
            };
            if findings.wants.len() > 16 || !findings.wants.iter().all(is_modest) {
                return Err(Fault(
                    "it wants over 16 roles, or over 64 resources, or one twice".to_owned(),
                ));
            }
            let known = || roles.iter().map(String::as_str);
            match findings
                .wants
                .iter()
                .find(|it| !roles.is_empty() && known().all(|role| *role != *it.role))
            {
                Some(Appetite { role, .. }) => Err(Fault(format!(
                    "haggle has not subscribed with the role `{role}`; {}",
                    text::suggestion(role, known())
                ))),
                None => Ok(findings),
            }
        })
    }

    /// Shows `call` what of `left` can serve `claim`, and verifies the slices that it names.
    fn slice(
        &mut self,
        jobs: &[u32],
        agent: u32,
        offer: &Offer,
        left: &Remainder,
        claim: &Claim<'_>,
        call: impl FnOnce(&mut dyn Guest, &[Source<'_>]) -> Result<Result<Vec<Slice>, String>, Fault>,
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

        let references = References { jobs, agents: &[agent], kinds: &kinds };
        let answer = self.ask(references, |guest| call(guest, &sources));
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
