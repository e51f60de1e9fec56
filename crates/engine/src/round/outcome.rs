//! A round's decisions as text, so that two runs of it can be compared and printed.

use std::fmt;
use std::time::Duration;

use haggle_mesos::Offer;
use haggle_mesos::proto::Resource;
use haggle_model::ReasonCount;
use haggle_model::{HoldingId, impossible};
use indexmap::IndexMap;

use super::{
    AdmissionResult, FilterKind, FilterResult, OfferAction, Plan, PreemptionReview, Remedy, Review,
};
use crate::reason::Cause;

/// What was decided about one offer. The trims of a round's review make one more outcome, which has no
/// offer, and so do a submission and a review of preemption.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// The offer's id. Empty for the outcome that lists trims.
    pub offer_id: String,
    /// The hostname of the offer's agent.
    pub hostname: String,
    /// For each task that is launched: its job's name, and the resources that it takes.
    pub tasks: Vec<(String, String)>,
    /// For everything else that is done: a verb, such as `reserve` or `show`, and its object.
    pub changes: Vec<(String, String)>,
    /// If nothing is done, the [code](Cause::code) of the cause.
    pub cause: Option<String>,
    /// If a policy is the cause, its own words.
    pub policy_says: Option<String>,
    /// The cause in haggle's words. Another version may word it differently, so it is not compared.
    pub message: Option<String>,
    /// For how long the offer, or what is left of it, is refused.
    pub refuse_ms: Option<u64>,
}

impl Plan {
    /// What the plan decides, offer by offer.
    pub fn outcomes(&self) -> Vec<Outcome> {
        let mut outcomes: Vec<Outcome> = self.offers.iter().map(Outcome::of).collect();
        for launch in &self.launches {
            if let Some((offer, outcome)) = at_position(&self.offers, &mut outcomes, launch.offer) {
                let taken = launch.executor.iter().chain([&launch.task]);
                let resources = describe(taken.flat_map(|slices| slices.resources(offer)));
                outcome.tasks.push((launch.name.to_string(), resources));
            }
        }
        for proposal in &self.proposals {
            if let Some((offer, outcome)) = at_position(&self.offers, &mut outcomes, proposal.offer)
            {
                outcome.add_change("reserve", describe(proposal.slices.resources(offer)));
            }
        }
        for (outcome, decline) in outcomes.iter_mut().zip(&self.declines) {
            outcome.set_refusal(decline.refusal);
            if outcome.tasks.is_empty() && outcome.changes.is_empty() {
                outcome.set_cause(&decline.reason.cause, decline.reason.to_string());
            }
        }
        if let Some(review) = &self.review
            && !review.trims.is_empty()
        {
            outcomes.push(Outcome::of_trims(review));
        }
        outcomes.extend(self.preemption.as_ref().and_then(Outcome::of_preemption));
        outcomes
    }
}

impl FilterResult {
    /// What the round decided, offer by offer.
    pub fn outcomes(&self) -> Vec<Outcome> {
        self.actions.iter().map(|(offer, action)| self.outcome(offer, action)).collect()
    }

    fn outcome(&self, offer: &Offer, action: &OfferAction) -> Outcome {
        let mut outcome = Outcome::of(offer);
        match action {
            OfferAction::Show(visible) => {
                outcome.add_change("show", describe(visible.resources(offer)))
            }
            OfferAction::Wait => outcome.add_change("hold back", "for its caps".to_owned()),
            OfferAction::Hide(cause, refusal) => {
                outcome.set_refusal(*refusal);
                // An offer that the framework has answered has `NoWork` in place of a cause.
                let first_refusal = self.refused_launches.first().map(|(_, cause)| cause);
                let cause = self.violation.as_ref().or(first_refusal).unwrap_or(cause);
                if *cause != Cause::NoWork {
                    outcome.set_cause(cause, format!("{}: {cause}", self.effective_rule.job.name));
                }
            }
        }
        if let FilterKind::Response { launches, .. } = &self.filter_kind {
            for task in self
                .refused_launches
                .iter()
                .filter_map(|&(position, _)| launches.get(position)?.first())
            {
                outcome.add_change("refuse the task", task.name.to_string());
            }
        }
        outcome
    }
}

impl AdmissionResult {
    /// What was decided about the submission.
    pub fn outcome(&self) -> Outcome {
        let mut outcome = Outcome::default();
        match &self.refusal {
            Some(refusal) => {
                let cause = Cause::from(refusal.clone());
                outcome.add_change("refuse", self.job.name.to_string());
                outcome.set_cause(&cause, cause.to_string());
            }
            None => outcome.add_change("admit", self.job.summary()),
        }
        outcome
    }
}

impl Outcome {
    /// Pairs the outcomes of two runs of one round by offer, and returns the pairs that differ. An
    /// outcome that only one run has is paired with an empty one.
    pub fn differences(before: &[Self], after: &[Self]) -> Vec<(Self, Self)> {
        #[derive(Default)]
        struct Pair<'a> {
            before: Option<&'a Outcome>,
            after: Option<&'a Outcome>,
        }

        let mut pairs = IndexMap::<&str, Pair<'_>>::new();
        for outcome in before {
            pairs.entry(&outcome.offer_id).or_default().before = Some(outcome);
        }
        for outcome in after {
            pairs.entry(&outcome.offer_id).or_default().after = Some(outcome);
        }

        let mut differences = Vec::new();
        for Pair { before, after } in pairs.into_values() {
            if let (Some(before), Some(after)) = (before, after)
                && before.agrees_but_for_refusal(after)
                && before.refuse_ms == after.refuse_ms
            {
                continue;
            }
            differences
                .push((before.cloned().unwrap_or_default(), after.cloned().unwrap_or_default()));
        }
        differences
    }

    /// Whether `other` makes the same decision, except perhaps for how long it refuses the offer.
    pub fn agrees_but_for_refusal(&self, other: &Self) -> bool {
        self.tasks == other.tasks
            && self.changes == other.changes
            && self.cause == other.cause
            && self.policy_says == other.policy_says
    }

    /// Whether `other` does the same with the offer, whatever reason it gives. A fault is not the same as
    /// an answer.
    pub fn has_same_effect(&self, other: &Self) -> bool {
        self.tasks == other.tasks
            && self.changes == other.changes
            && self.refuse_ms == other.refuse_ms
            && self.cause.is_some() == other.cause.is_some()
            && self.is_fault() == other.is_fault()
    }

    /// Whether the offer goes back only because nothing wants it, or because a framework has answered it.
    pub fn is_idle(&self) -> bool {
        self.tasks.is_empty()
            && self.changes.is_empty()
            && self.cause.as_deref().is_none_or(|cause| cause == Cause::NoWork.code())
    }

    /// Whether the cause is a policy's fault.
    pub fn is_fault(&self) -> bool {
        self.cause.as_deref() == Some(ReasonCount::FAULT)
    }

    /// An outcome for `offer`, with nothing decided yet.
    fn of(offer: &Offer) -> Self {
        Self {
            offer_id: offer.id().to_string(),
            hostname: offer.agent().hostname.to_string(),
            ..Self::default()
        }
    }

    fn of_trims(review: &Review) -> Self {
        let mut outcome = Self::default();
        for (HoldingId(number), keep) in &review.trims {
            let keep: String =
                keep.iter().map(|(name, amount)| format!(" {name}:{amount}")).collect();
            outcome.add_change("trim", format!("holding {number} to{keep}"));
        }
        outcome
    }

    /// `None` if the review has decided nothing.
    fn of_preemption(review: &PreemptionReview) -> Option<Self> {
        let mut outcome = Self::default();
        if let Some(fault) = &review.fault {
            let cause = Cause::Fault(fault.clone());
            outcome.set_cause(&cause, cause.to_string());
        }
        for Remedy { claim, .. } in &review.remedies {
            let (name, hostname) = (&claim.name, &claim.agent.hostname);
            for victim in claim.victims() {
                outcome.add_change("preempt", format!("{} on {hostname} for {name}", victim.task));
            }
            if claim.is_keep() {
                outcome.add_change("keep", format!("{hostname} for {name}"));
            } else if claim.victims().is_empty() {
                outcome.add_change("claim", format!("free room on {hostname} for {name}"));
            }
        }
        (outcome != Self::default()).then_some(outcome)
    }

    fn add_change(&mut self, verb: &str, object: String) {
        self.changes.push((verb.to_owned(), object));
    }

    fn set_refusal(&mut self, refusal: Option<Duration>) {
        self.refuse_ms = refusal.map(|refusal| refusal.as_millis() as u64);
    }

    fn set_cause(&mut self, cause: &Cause, message: String) {
        self.cause = Some(cause.code().to_owned());
        self.policy_says = cause.policy_message().map(|message| message.text.to_string());
        self.message = Some(message);
    }
}

/// Writes `launch web (cpus:1 mem:128)`, or `refuse for 120s: no work is waiting`.
impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = Vec::new();
        for (verb, object) in &self.changes {
            parts.push(format!("{verb} {object}"));
        }
        for (job, resources) in &self.tasks {
            parts.push(format!("launch {job} ({resources})"));
        }
        if let Some(millis) = self.refuse_ms {
            parts.push(format!("refuse for {}s", millis as f64 / 1000.0));
        }
        if parts.is_empty() {
            parts.push("decline".to_owned());
        }
        f.write_str(&parts.join(", "))?;
        if let Some(message) = &self.message {
            write!(f, ": {message}")?;
        }
        Ok(())
    }
}

/// The offer at `position`, and its outcome. `None` is a bug, and has been reported.
fn at_position<'a>(
    offers: &'a [Offer],
    outcomes: &'a mut [Outcome],
    position: usize,
) -> Option<(&'a Offer, &'a mut Outcome)> {
    let pair = offers.get(position).zip(outcomes.get_mut(position));
    if pair.is_none() {
        impossible!("the plan has no offer at position {position}");
    }
    pair
}

/// Writes `resources` as in `cpus:1 mem:128`.
fn describe(resources: impl IntoIterator<Item = Resource>) -> String {
    let parts: Vec<String> = resources.into_iter().map(|resource| resource.to_string()).collect();
    parts.join(" ")
}
