//! Asking a policy for slices of an offer: the partition policy for a task, or a reservation policy
//! for a new holding. Every answer goes through the verifier, even one from the cache.

use std::hash::Hash;

use haggle_mesos::Offer;
use haggle_model::policy::{
    AgentHandle, Fault, Guest, JobHandle, KindHandle, Opening, ReserveRequest, SliceAnswer, Source,
};
use haggle_model::{Timed, Want};
use haggle_resources::{Amount, Remainder, Slice};

use super::instance::References;
use super::{CheckMode, PolicyRunner, RoundContext};
use crate::reason::Cause;
use crate::verify::{ResourceRequest, Verified};

/// The most bytes of text in a cached answer's reason, or in one of its sets.
const MAX_CACHED_TEXT: usize = 400;

/// The most ranges in one slice of a cached answer.
const MAX_CACHED_RANGES: usize = 16;

/// What a policy is asked to find slices for, and where.
#[derive(Clone, Copy)]
pub(crate) struct SliceQuestion<'a> {
    pub(crate) request: &'a ResourceRequest<'a>,
    pub(crate) offer: &'a Offer,
    /// The offer's position in the round.
    pub(crate) position: usize,
    /// The part of the offer that the policy may choose from.
    pub(crate) available: &'a Remainder,
}

/// Verified slices of an offer, and what would be left after taking them.
pub(crate) struct Selection {
    pub(crate) slices: Verified,
    pub(crate) left: Remainder,
}

/// The resources of an offer that a policy is shown.
struct Sources<'a> {
    /// Grouped by need, and otherwise in the offer's order. For a whole MOUNT disk, the smallest is first.
    shown: Vec<Source<'a>>,
    /// For each of `shown`, the index of its resource in the offer.
    offer_indices: Vec<usize>,
}

impl PolicyRunner {
    /// Asks the partition policy which slices a task or an executor of `job` takes.
    pub(crate) fn carve(
        &mut self,
        job: JobHandle,
        context: RoundContext<'_>,
        question: SliceQuestion<'_>,
    ) -> Result<Selection, Cause> {
        let needs = question.request.needs;
        let inputs = self.tables.job_inputs(job);
        self.require_totals(inputs.totals, context, question.position)?;
        let agent = self.agent_handle_at(inputs.projection, context, question.position);
        let sources = self.sources(question);

        let question_id = self.tables.slice_answers.intern(
            |key| {
                (job, agent, needs.len()).hash(key);
                for need in needs {
                    need.want.hash(key);
                }
                for source in &sources.shown {
                    (source.need as u32, source.kind, source.free).hash(key);
                }
            },
            || None,
        );
        let answer = match self.tables.slice_answers.get(question_id) {
            Some(Some(cached)) if self.check_mode != CheckMode::NoCache => cached.clone(),
            _ => {
                let answer = self.ask_for_slices(&[job], agent, &sources, |guest| {
                    guest.carve(job, agent, needs, &sources.shown)
                })?;
                if is_small_enough_to_cache(&answer, sources.shown.len())
                    && let Some(slot) = self.tables.slice_answers.get_mut(question_id)
                {
                    *slot = Some(answer.clone());
                }
                answer
            }
        };
        self.verify(answer, &sources, question)
    }

    /// Asks a reservation policy which slices become a new holding. Its answers are not cached.
    pub(crate) fn reserve(
        &mut self,
        opening: Opening<'_>,
        context: RoundContext<'_>,
        question: SliceQuestion<'_>,
    ) -> Result<Selection, Cause> {
        let inputs = match opening.applicant {
            Some(job) => self.tables.job_inputs(job),
            None => self.default_inputs().map_err(Cause::Fault)?,
        };
        self.require_totals(inputs.totals, context, question.position)?;
        let agent = self.agent_handle_at(inputs.projection, context, question.position);
        let role = question.offer.role().unwrap_or("*");
        let sources = self.sources(question);
        let request = ReserveRequest {
            opening,
            agent,
            role,
            needs: question.request.needs,
            sources: &sources.shown,
        };
        let timed =
            self.ask_for_slices(opening.applicant.as_slice(), agent, &sources, |guest| {
                if inputs.time {
                    guest.reserve_at(context.now, request)
                } else {
                    Ok(Timed { answer: guest.reserve(request)?, valid_until: None })
                }
            })?;
        self.expire_at(timed.valid_until);
        self.verify(timed.answer, &sources, question)
    }

    /// The available resources that can serve one of the question's needs.
    fn sources<'a>(&mut self, question: SliceQuestion<'a>) -> Sources<'a> {
        let SliceQuestion { request, offer, position, available } = question;
        let mut indexed = Vec::with_capacity(offer.resources().len());
        let resources = offer.resources().iter().zip(available.amounts());
        for (index, (resource, free)) in resources.enumerate() {
            if !free.is_empty()
                && let Some(need) = request.need_served_by(resource)
            {
                let kind =
                    self.offer_handles.kind(&mut self.tables, offer, position, index, resource);
                indexed.push((index, Source { need, kind, free }));
            }
        }
        indexed.sort_by_key(|(_, source)| {
            let want = request.needs.get(source.need).map(|need| &need.want);
            let disk_size = matches!(want, Some(Want::MountDisk(_))).then(|| source.free.scalar());
            (source.need, disk_size)
        });
        Sources {
            offer_indices: indexed.iter().map(|&(index, _)| index).collect(),
            shown: indexed.into_iter().map(|(_, source)| source).collect(),
        }
    }

    fn ask_for_slices<T>(
        &mut self,
        jobs: &[JobHandle],
        agent: AgentHandle,
        sources: &Sources<'_>,
        call: impl FnMut(&mut dyn Guest) -> Result<T, Fault>,
    ) -> Result<T, Cause> {
        let kinds: Vec<KindHandle> = sources.shown.iter().map(|source| source.kind).collect();
        self.ask(References { jobs, agents: &[agent], kinds: &kinds }, call).map_err(Cause::Fault)
    }

    /// Verifies `answer`. Slices that the verifier rejects are the policy's fault.
    fn verify(
        &mut self,
        answer: SliceAnswer,
        sources: &Sources<'_>,
        question: SliceQuestion<'_>,
    ) -> Result<Selection, Cause> {
        let slices = answer.map_err(|reason| Cause::Partition(self.policy.message(&reason)))?;
        let verified = sources.reindex(slices).and_then(|slices| {
            let SliceQuestion { request, offer, available, .. } = question;
            request.verify(offer, available, slices).map_err(|error| error.to_string())
        });
        match verified {
            Ok((slices, left)) => Ok(Selection { slices, left }),
            Err(error) => Err(Cause::Fault(self.report(&Fault::PlanRejected(error)))),
        }
    }
}

impl Sources<'_> {
    /// Changes the index of each slice from a position among the sources to one in the offer.
    fn reindex(&self, mut slices: Vec<Slice>) -> Result<Vec<Slice>, String> {
        for Slice { index, .. } in &mut slices {
            let Some(&offer_index) = self.offer_indices.get(*index) else {
                return Err(format!("it names source {index} of {}", self.offer_indices.len()));
            };
            *index = offer_index;
        }
        Ok(slices)
    }
}

/// Whether `answer` may be cached. An answer is cached before it is verified, so without this bound a
/// policy could fill the host's memory.
fn is_small_enough_to_cache(answer: &SliceAnswer, source_count: usize) -> bool {
    let is_small = |slice: &Slice| match &slice.amount {
        Amount::Scalar(_) => true,
        Amount::Ranges(ranges) => ranges.spans().len() <= MAX_CACHED_RANGES,
        // Each item costs some memory besides its text.
        Amount::Set(items) => {
            items.iter().map(|item| item.len() + 16).sum::<usize>() <= MAX_CACHED_TEXT
        }
    };
    match answer {
        Ok(slices) => slices.len() <= source_count && slices.iter().all(is_small),
        Err(reason) => reason.len() <= MAX_CACHED_TEXT,
    }
}
