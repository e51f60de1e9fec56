//! Asking a constraint policy: in batches, and only about candidates that it has not answered before.

use std::time::Duration;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use haggle_model::policy::{
    AgentHandle, Batch, CandidateVerdict, ConfiguredPolicy, ConstraintResult, Fault, JobHandle,
    Limits, Placement, PolicyMessage,
};
use haggle_model::{Timestamp, earliest, impossible};
use indexmap::IndexSet;

use super::instance::References;
use super::{CheckMode, JobTasks, MAX_BATCH, PolicyRunner, RoundContext};
use crate::reason::Cause;

/// For how long a candidate that made the policy fault is not tried again.
const FAULT_LIFETIME: Duration = Duration::from_secs(60);

/// How many times larger a batch may be than the one before it.
const BATCH_GROWTH: usize = 32;

/// A batch is sized to overrun by at most `limits.fuel` divided by this.
const BATCHES_PER_FUEL: u64 = 16;

/// The most reasons that are shared between one job's batches.
const MAX_SHARED_REASONS: usize = 8;

/// The [`Candidate::row`] of a policy that looks at no free amounts and no counts.
const NO_ROW: u32 = u32::MAX;

/// A constraint's checked answer for one candidate.
#[derive(Clone, Debug)]
pub(crate) enum Verdict {
    /// The job may run there, with this score.
    Fit(f64),
    /// The job may not run there. The cause is a [`Cause::Constraint`] or a [`Cause::Fault`].
    Unfit(Cause),
}

/// A constraint's verdicts on one job. They are all dropped when the first of them expires, or when the
/// policy reads the list of the job's placements and that looks different.
#[derive(Default)]
pub(super) struct VerdictCache {
    verdicts: HashMap<Candidate, Verdict>,
    /// The placements that the policy was shown.
    placements: Vec<Placement>,
    valid_until: Option<Timestamp>,
    /// The first few distinct reasons. Batches share them, since a round compares reasons by address.
    reasons: Vec<PolicyMessage>,
    /// How many candidates the next call may have, going by the fuel of the last. 0 before the first.
    batch_size: usize,
}

/// All that the policy sees of an offer. Offers that are equal in this share a verdict.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Candidate {
    agent: AgentHandle,
    /// The id of the offer's free amounts and counts in the table of rows, or [`NO_ROW`].
    row: u32,
}

impl VerdictCache {
    pub(super) fn len(&self) -> usize {
        self.verdicts.len()
    }
}

impl PolicyRunner {
    /// Calls `on_verdict` with the verdict on `job` for each of the offers at `positions`, in order.
    /// Returns the earliest time at which one of the verdicts may change.
    ///
    /// `write_row` appends the free amounts and the counts that the policy's interest asks for, of the
    /// offer at a position.
    pub(crate) fn verdicts(
        &mut self,
        job: JobHandle,
        context: RoundContext<'_>,
        tasks: JobTasks<'_>,
        positions: &[usize],
        mut write_row: impl FnMut(usize, &mut Vec<u64>),
        mut on_verdict: impl FnMut(&Verdict),
    ) -> Option<Timestamp> {
        let projection = self.tables.job_inputs(job).projection;
        let mut placements = Vec::new();
        if self.tables.interest(job).placements {
            if self.check_mode == CheckMode::NoCache {
                self.placements = Default::default();
            }
            placements = self.placements.of(tasks, projection, &mut self.tables, context);
        }

        let mut cache = self.tables.take_verdicts(job);
        let has_expired = cache.valid_until.is_some_and(|end| end <= context.now);
        if cache.placements != placements || has_expired || self.check_mode == CheckMode::NoCache {
            cache = VerdictCache { placements, ..VerdictCache::default() };
        }

        self.verdict_count += positions.len() as u64;
        let mut row = Vec::new();
        let mut candidates = Vec::with_capacity(positions.len());
        for &position in positions {
            row.clear();
            write_row(position, &mut row);
            let agent = self.agent_handle_at(projection, context, position);
            candidates.push(Candidate { agent, row: self.row_id(&row) });
        }

        // The first miss in the cache asks the policy about all the later misses too. If the policy
        // cannot be asked, the candidates that are still missing get `fallback`, which is not cached.
        let mut has_asked = false;
        let mut fallback = None;
        for (index, candidate) in candidates.iter().enumerate() {
            let mut verdict = cache.verdicts.get(candidate);
            if verdict.is_none() && !has_asked {
                has_asked = true;
                let remaining = candidates.iter().skip(index);
                if let Err(message) = self.evaluate_missing(job, context.now, remaining, &mut cache)
                {
                    fallback = Some(Verdict::Unfit(Cause::Fault(message)));
                }
                verdict = cache.verdicts.get(candidate);
            }
            let Some(verdict) = verdict.or(fallback.as_ref()) else {
                impossible!("a constraint left a candidate without a verdict");
                continue;
            };
            if let Verdict::Unfit(Cause::Fault(message)) = verdict {
                self.record_fault(message);
            }
            on_verdict(verdict);
        }

        let valid_until = cache.valid_until;
        self.tables.return_verdicts(job, cache);
        valid_until
    }

    #[inline]
    fn row_id(&mut self, row: &[u64]) -> u32 {
        if row.is_empty() {
            return NO_ROW;
        }
        let rows = &mut self.tables.rows;
        rows.get_index_of(row).unwrap_or_else(|| rows.insert_full(row.into()).0) as u32
    }

    /// Asks about each distinct one of `candidates` that is not in `cache`.
    fn evaluate_missing<'a>(
        &mut self,
        job: JobHandle,
        now: Timestamp,
        candidates: impl Iterator<Item = &'a Candidate>,
        cache: &mut VerdictCache,
    ) -> Result<(), PolicyMessage> {
        let missing: IndexSet<Candidate, RandomState> = candidates
            .copied()
            .filter(|candidate| !cache.verdicts.contains_key(candidate))
            .collect();
        let missing: Vec<Candidate> = missing.into_iter().collect();
        let mut rest = missing.as_slice();
        while !rest.is_empty() {
            let batch;
            (batch, rest) = rest.split_at(cache.batch_size.clamp(1, rest.len()));
            self.evaluate(job, now, batch, cache)?;
        }
        Ok(())
    }

    /// Puts a verdict on each of `candidates` in `cache`. Fails only if the policy cannot be asked,
    /// because it is in quarantine, cannot start, or has no fuel left for the job.
    ///
    /// If the batch faults, each candidate is tried alone, so that only those that cause the fault
    /// are lost.
    fn evaluate(
        &mut self,
        job: JobHandle,
        now: Timestamp,
        candidates: &[Candidate],
        cache: &mut VerdictCache,
    ) -> Result<(), PolicyMessage> {
        self.check_can_ask()?;
        let placed = cache.placements.iter().map(|placement| placement.agent);
        let agents: Vec<AgentHandle> =
            placed.chain(candidates.iter().map(|candidate| candidate.agent)).collect();
        let references = References { jobs: &[job], agents: &agents, kinds: &[] };
        let rows = candidates.iter().filter_map(|it| self.tables.rows.get_index(it.row as usize));
        let batch = Batch {
            job,
            now,
            candidates: candidates.iter().map(|candidate| candidate.agent).collect(),
            free: rows.flatten().copied().collect(),
            placements: &cache.placements,
        };

        let policy = self.policy.clone();
        let mut fuel = 0;
        let answer = self.call(references, |guest| {
            let result = guest.evaluate(batch.clone());
            fuel = guest.pending_fuel().total;
            let result = result?;
            Ok((
                check_verdicts(&policy, &result, candidates.len(), &mut cache.reasons)?,
                result.valid_until,
            ))
        });
        let affordable = affordable_batch(policy.limits, fuel, candidates.len(), &cache.placements);
        let largest = cache.batch_size.max(candidates.len() * BATCH_GROWTH).min(MAX_BATCH);
        cache.batch_size = affordable.min(largest);

        let (verdicts, valid_until) = match answer {
            Ok(answer) => answer,
            Err(message) if self.start_failure.is_some() => return Err(message),
            Err(message) if candidates.len() == 1 => {
                (vec![Verdict::Unfit(Cause::Fault(message))], Some(now + FAULT_LIFETIME))
            }
            Err(_) => {
                for &candidate in candidates {
                    self.evaluate(job, now, &[candidate], cache)?;
                }
                return Ok(());
            }
        };

        cache.verdicts.extend(candidates.iter().copied().zip(verdicts));
        // An expiry at or before `now` would empty the cache for every question of this round.
        let valid_until = valid_until.map(|end| end.max(now + Duration::from_millis(1)));
        cache.valid_until = earliest(cache.valid_until, valid_until);
        Ok(())
    }
}

/// The most candidates that the next batch can have with little overrun, if the last had `asked` candidates
/// and used `fuel`. A costly job thus makes many short calls, and can be stopped between them.
fn affordable_batch(limits: Limits, fuel: u64, asked: usize, placements: &[Placement]) -> usize {
    let overrun_per_candidate = (fuel / asked as u64).saturating_sub(limits.fuel_per_item);
    let for_placements =
        limits.fuel_per_item.saturating_mul(placements.len().min(MAX_BATCH) as u64);
    let slack = (for_placements / 2).max(limits.fuel / BATCHES_PER_FUEL);
    slack.checked_div(overrun_per_candidate).map_or(MAX_BATCH, |size| size as usize)
}

/// Checks that `result` has a well-formed verdict for each of the `asked` candidates.
fn check_verdicts(
    policy: &ConfiguredPolicy,
    result: &ConstraintResult,
    asked: usize,
    known_reasons: &mut Vec<PolicyMessage>,
) -> Result<Vec<Verdict>, Fault> {
    let given = result.verdicts.len();
    if given != asked {
        return Err(Fault::InvalidAnswer(format!(
            "it gave {given} verdicts for {asked} candidates"
        )));
    }
    let mut reasons = Vec::new();
    for text in result.reasons.iter().take(MAX_BATCH) {
        let reason = policy.message(text);
        let known = known_reasons.iter().find(|known| **known == reason).cloned();
        if known.is_none() && known_reasons.len() < MAX_SHARED_REASONS {
            known_reasons.push(reason.clone());
        }
        reasons.push(known.unwrap_or(reason));
    }
    let check = |verdict: &CandidateVerdict| match *verdict {
        CandidateVerdict::Fit(score) if score.is_finite() => Ok(Verdict::Fit(score)),
        CandidateVerdict::Fit(score) => {
            Err(Fault::InvalidAnswer(format!("it gave the score {score}")))
        }
        CandidateVerdict::Reject(index) => match reasons.get(index as usize) {
            Some(reason) => Ok(Verdict::Unfit(Cause::Constraint(reason.clone()))),
            None => {
                Err(Fault::InvalidAnswer(format!("it named reason {index} of {}", reasons.len())))
            }
        },
    };
    result.verdicts.iter().map(check).collect()
}
