//! The claims that are in force, and when each expires.

use std::mem;
use std::time::Duration;

use foldhash::HashSet;
use haggle_mesos::proto::AgentId;
use haggle_model::{JobId, PreemptionBounds, Timestamp};

use crate::claim::{Claim, ClaimKind, Victim};

/// For how long the room that victims have freed is waited for. The master may have offered it to someone else.
const FREED_ROOM_WAIT: Duration = Duration::from_secs(60);

/// The claims, the oldest first.
#[derive(Default)]
pub(in crate::scheduler) struct Claims {
    entries: Vec<Entry>,
    pub(super) bounds: PreemptionBounds,
    /// Whether the claims have changed since they were last stored.
    is_unsaved: bool,
    /// The claims that have ended since this was last taken.
    pub(super) ended: Vec<Claim>,
}

/// A claim, and the times that are not stored with it.
struct Entry {
    claim: Claim,
    made: Timestamp,
    /// When the claim last came nearer to having its room.
    last_progress: Timestamp,
}

impl Claims {
    /// The claims that were stored. Their time starts with [`Self::restart_timers`].
    pub(super) fn restore(claims: Vec<Claim>) -> Self {
        let entry =
            |claim| Entry { claim, made: Timestamp::EPOCH, last_progress: Timestamp::EPOCH };
        Self { entries: claims.into_iter().map(entry).collect(), ..Self::default() }
    }

    pub(in crate::scheduler) fn iter(&self) -> impl Iterator<Item = &Claim> {
        self.entries.iter().map(|entry| &entry.claim)
    }

    pub(in crate::scheduler) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Gives each claim its whole time again. No room can be taken up while there is no subscription.
    pub(in crate::scheduler) fn restart_timers(&mut self, now: Timestamp) {
        for entry in &mut self.entries {
            entry.made = now;
            entry.last_progress = now;
        }
    }

    /// Adds `claim`, and ends any that it supersedes.
    pub(super) fn add(&mut self, now: Timestamp, claim: Claim) {
        self.end_where(|earlier| claim.supersedes(earlier));
        self.entries.push(Entry { claim, made: now, last_progress: now });
        self.is_unsaved = true;
    }

    /// Notes that `task` has ended on `agent`. That is progress for a claim there if the task was a victim of any,
    /// or was running when the agent began to be kept.
    pub(super) fn handle_end(&mut self, now: Timestamp, agent: &AgentId, task: &Victim) {
        let was_victim = self.forget_victims(|victim| victim == task);
        for entry in self.entries.iter_mut().filter(|entry| entry.claim.agent.id == *agent) {
            if was_victim || (entry.claim.is_keep() && task.launched <= entry.made) {
                entry.last_progress = now;
            }
        }
    }

    /// Takes the victims that `have_ended` off their claims, and returns whether there were any.
    pub(super) fn forget_victims(&mut self, have_ended: impl Fn(&Victim) -> bool) -> bool {
        let mut has_any = false;
        for entry in &mut self.entries {
            if let ClaimKind::Preempt(victims) = &mut entry.claim.kind {
                has_any |= victims.extract_if(.., |victim| have_ended(victim)).count() > 0;
            }
        }
        self.is_unsaved |= has_any;
        has_any
    }

    /// Ends one claim that `job` has on `agent`, since its task has the room now. Returns whether there was one.
    pub(super) fn fulfil(&mut self, job: JobId, agent: &AgentId) -> bool {
        let mut has_found = false;
        self.end_where(|claim| {
            claim.job == job && claim.agent.id == *agent && !mem::replace(&mut has_found, true)
        });
        has_found
    }

    /// Ends the claims for which `is_over` holds, going from the oldest to the newest.
    pub(super) fn end_where(&mut self, mut is_over: impl FnMut(&Claim) -> bool) {
        let before = self.entries.len();
        self.ended.extend(
            self.entries.extract_if(.., |entry| is_over(&entry.claim)).map(|entry| entry.claim),
        );
        self.is_unsaved |= self.entries.len() < before;
    }

    /// Ends the claims whose time is up, and returns them.
    pub(super) fn take_expired(&mut self, now: Timestamp) -> Vec<Claim> {
        let is_expired: Vec<bool> = self.deadlines().map(|deadline| deadline <= now).collect();
        let mut is_expired = is_expired.into_iter();
        let earlier = self.ended.len();
        self.end_where(|_| is_expired.next() == Some(true));
        self.ended.iter().skip(earlier).cloned().collect()
    }

    /// When the first claim expires.
    pub(super) fn timeout(&self) -> Option<Timestamp> {
        self.deadlines().min()
    }

    /// All the claims, if they have changed since this was last called.
    pub(in crate::scheduler) fn take_unsaved(&mut self) -> Option<Vec<Claim>> {
        mem::take(&mut self.is_unsaved).then(|| self.iter().cloned().collect())
    }

    /// When each claim expires. A claim may rest on the victims of another on the same agent.
    fn deadlines(&self) -> impl Iterator<Item = Timestamp> {
        let with_victims = self.iter().filter(|claim| !claim.victims().is_empty());
        let agents_with_victims: HashSet<&AgentId> =
            with_victims.map(|claim| &claim.agent.id).collect();
        let max_keep = self.bounds.max_keep;
        self.entries.iter().map(move |Entry { claim, last_progress, .. }| {
            let awaits_ends = claim.is_keep() || agents_with_victims.contains(&claim.agent.id);
            *last_progress + if awaits_ends { max_keep } else { FREED_ROOM_WAIT.min(max_keep) }
        })
    }
}
