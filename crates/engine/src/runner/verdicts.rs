//! Asking a constraint: in batches, and only what it has not answered before.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use haggle_mesos::Agent;
use haggle_model::policy::{Batch, ConfiguredPolicy, Fault, PolicyMessage};
use haggle_model::{Timestamp, earliest};
use haggle_resources::Scalar;
use indexmap::{IndexMap, IndexSet};

use super::{CheckMode, MAX_BATCH, PolicyRunner, References, RoundContext};
use crate::reason::Cause;

/// For how long a candidate that made the policy fault is not tried again.
const FAULT_MEMORY: Duration = Duration::from_secs(60);

/// A constraint's checked answer for one candidate.
#[derive(Clone, Debug)]
pub(crate) enum Verdict {
    Fit(f64),
    /// A [`Cause::Constraint`] or a [`Cause::Fault`].
    Unfit(Cause),
}

impl Verdict {
    fn fault(message: PolicyMessage) -> Self {
        Self::Unfit(Cause::Fault(message))
    }
}

/// One job's verdicts. They hold for as long as its placements look the same to the policy.
#[derive(Default)]
pub(super) struct Cache {
    verdicts: HashMap<Subject, Verdict>,
    placements: Vec<(u32, u32)>,
    valid_until: Option<Timestamp>,
}

/// All that the policy sees of a candidate.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Subject {
    agent: u32,
    row: u32,
}

impl PolicyRunner {
    /// Gives `each` a verdict for every one of the round's offers at `positions`, in that order,
    /// and returns the time at which one of them may change.
    pub(crate) fn verdicts<'a>(
        &mut self,
        job: u32,
        context: RoundContext<'_>,
        placements: impl Iterator<Item = (&'a Arc<Agent>, u32)>,
        positions: &[usize],
        free: impl Fn(usize, &str) -> Scalar,
        mut each: impl FnMut(&Verdict),
    ) -> Option<Timestamp> {
        let (projection, interest) = self.interest(job);
        let mut placed = IndexMap::<u32, u32, RandomState>::default();
        for (agent, tasks) in placements.take_while(|_| interest.placements) {
            *placed.entry(self.agent(projection, agent)).or_default() += tasks;
        }
        let mut cache = self.swap_cache(job, Cache::default());
        let cached = cache.verdicts.len();
        let placements = Vec::from_iter(placed);
        if cache.placements != placements
            || self.check_mode == CheckMode::NoCache
            || cache.valid_until.is_some_and(|end| end <= context.now)
        {
            cache = Cache { placements, ..Cache::default() };
        }

        let subjects = positions.iter().map(|&position| {
            let amounts = || interest.resources.iter().map(|name| free(position, name).get());
            let row = match interest.resources.is_empty() {
                true => u32::MAX,
                false => self
                    .ids
                    .rows
                    .intern(|key| amounts().for_each(|n| key.number(n)), || amounts().collect()),
            };
            Subject { agent: self.agent_id_at(projection, context, position), row }
        });
        let subjects: Vec<Subject> = subjects.collect();
        let (mut unasked, mut has_asked) = (None, false);
        for (done, subject) in subjects.iter().enumerate() {
            let mut verdict = cache.verdicts.get(subject);
            if verdict.is_none() && !std::mem::replace(&mut has_asked, true) {
                let unknown =
                    subjects.iter().skip(done).filter(|it| !cache.verdicts.contains_key(it));
                let unknown =
                    Vec::from_iter(unknown.copied().collect::<IndexSet<_, RandomState>>());
                let failure = unknown
                    .chunks(MAX_BATCH)
                    .find_map(|batch| self.learn(job, context.now, batch, &mut cache).err());
                (unasked, verdict) = (failure.map(Verdict::fault), cache.verdicts.get(subject));
            }
            let Some(verdict) = verdict.or(unasked.as_ref()) else { continue };
            if let Verdict::Unfit(Cause::Fault(message)) = verdict {
                self.note(message);
            }
            each(verdict);
        }
        let valid_until = cache.valid_until;
        self.ids.verdicts = (self.ids.verdicts + cache.verdicts.len()).saturating_sub(cached);
        self.swap_cache(job, cache);
        valid_until
    }

    /// Puts a verdict for each of `subjects` in `cache`, unless the round's fuel runs out first.
    /// When a batch faults, its subjects are tried singly, so that only those at fault pay.
    fn learn(
        &mut self,
        job: u32,
        now: Timestamp,
        subjects: &[Subject],
        cache: &mut Cache,
    ) -> Result<(), PolicyMessage> {
        let candidates: Vec<u32> = subjects.iter().map(|subject| subject.agent).collect();
        let agents: Vec<u32> =
            cache.placements.iter().map(|p| p.0).chain(candidates.clone()).collect();
        let rows = subjects.iter().filter_map(|subject| self.ids.rows.get(subject.row));
        let free = rows.flatten().copied().collect();
        let batch = Batch { job, now, candidates, free, placements: &cache.placements };
        let (policy, spent) =
            (self.policy.clone(), self.is_spent(Some(job)) || self.policy.quarantined);
        let answer = self.ask(References { jobs: &[job], agents: &agents, kinds: &[] }, |guest| {
            let result = guest.evaluate(batch)?;
            let verdicts = check(&policy, subjects.len(), &result.verdicts, &result.reasons)?;
            Ok((verdicts, result.valid_until))
        });
        let (verdicts, valid_until) = match answer {
            Ok(answer) => answer,
            Err(message) if spent => return Err(message),
            Err(message) if subjects.len() == 1 => {
                (vec![Verdict::fault(message)], Some(now + FAULT_MEMORY))
            }
            Err(_) => {
                return subjects.chunks(1).try_for_each(|one| self.learn(job, now, one, cache));
            }
        };
        cache.verdicts.extend(subjects.iter().copied().zip(verdicts));
        // An expiry in the past would have every question of this round asked again.
        let valid_until = valid_until.map(|end| end.max(now + Duration::from_millis(1)));
        cache.valid_until = earliest(cache.valid_until, valid_until);
        Ok(())
    }

    fn swap_cache(&mut self, job: u32, cache: Cache) -> Cache {
        match self.ids.jobs.get_index_mut(job as usize) {
            Some((_, known_job)) => std::mem::replace(&mut known_job.cache, cache),
            None => cache,
        }
    }
}

fn check(
    policy: &ConfiguredPolicy,
    asked: usize,
    verdicts: &[Result<f64, u32>],
    reasons: &[String],
) -> Result<Vec<Verdict>, Fault> {
    if verdicts.len() != asked {
        return Err(Fault(format!("it gave {} verdicts for {asked} candidates", verdicts.len())));
    }
    let reasons: Vec<PolicyMessage> =
        reasons.iter().take(MAX_BATCH).map(|text| policy.message(text)).collect();
    let verdict = |verdict: &Result<f64, u32>| match *verdict {
        Ok(score) if score.is_finite() => Ok(Verdict::Fit(score)),
        Ok(score) => Err(Fault(format!("it gave the score {score}"))),
        Err(position) => match reasons.get(position as usize) {
            Some(reason) => Ok(Verdict::Unfit(Cause::Constraint(reason.clone()))),
            None => Err(Fault(format!("it named reason {position} of {}", reasons.len()))),
        },
    };
    verdicts.iter().map(verdict).collect()
}
