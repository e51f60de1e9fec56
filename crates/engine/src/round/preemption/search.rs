//! Asking the preemption policy how to make room for each selected job's tasks, and checking that each then fits.

use foldhash::HashMap;
use haggle_model::policy::{
    CandidateView, PolicyMessage, RoomAnswer, RoomRequest, Stage, WaitingJob,
};
use haggle_model::{Amounts, PreemptionBounds, Want, is_interchangeable};

use super::agents::{Agents, Room};
use super::{PreemptionReview, Remedy};
use crate::claim::{Claim, ClaimKind};
use crate::round::backlog::{Backlog, Capacity};
use crate::round::bindings::JobBindings;
use crate::round::budget::ROUND_SHARES;
use crate::round::equivalence_class::{EquivalenceClass, EquivalenceClasses};
use crate::round::offer_state::OfferState;
use crate::round::pending_job::JobProgress;
use crate::round::queues::QueueAccounts;
use crate::round::{PendingJob, Round};

/// After how many agents and tasks, over all its questions, a review leaves the rest to the next.
const MAX_ITEMS: usize = 100_000;

/// The most claims that there can be at once.
const MAX_CLAIMS: usize = 256;

/// A review's search for room.
pub(super) struct Search<'r, 'a> {
    /// A round whose offers are those of [`Agents::offers_without_tasks`].
    pub(super) round: &'r mut Round<'a>,
    pub(super) agents: Agents,
    pub(super) accounts: QueueAccounts<'r>,
    pub(super) capacity: &'r Capacity,
    pub(super) backlog: Backlog,
    pub(super) bounds: PreemptionBounds,
    pub(super) review: PreemptionReview,
    /// How many agents and tasks the questions so far have been about.
    pub(super) items: usize,
    /// For how many tasks room has been sought so far.
    pub(super) searches: u32,
    /// For a review that is run again: after how many tasks the live one ran out of fuel.
    pub(super) max_searches: Option<u32>,
    /// Whether the review stops once it has used a round's fuel.
    pub(super) is_bounded: bool,
}

/// How the search for one job has ended.
#[derive(Clone, Copy, PartialEq)]
enum Ending {
    /// The job's task would fit on no agent, even if every task there ended.
    Hopeless,
    /// The policy would do nothing more for the job.
    Wait,
    /// Something is being done for the job, or the review has reached one of its bounds.
    Helped,
}

/// One job, and what is known of it for the whole of its search.
struct Subject<'j> {
    class: &'j EquivalenceClass,
    bindings: &'j JobBindings,
    pending: &'j mut PendingJob,
    /// The job as the policy was shown it, when it selected the job.
    shown: WaitingJob,
    jobs_ahead: u32,
    /// The interchangeable scalars that one task needs, with a new executor.
    size: Amounts,
}

impl Search<'_, '_> {
    /// Makes room for the jobs that are `selected`, by their positions in the backlog, as far as the bounds allow.
    pub(super) fn run(
        mut self,
        selected: &[u32],
        classes: &mut EquivalenceClasses,
        jobs: &mut [JobProgress],
    ) -> PreemptionReview {
        let jobs_ahead = self.count_jobs_ahead();
        let mut hopeless_by_queue = vec![0; self.backlog.waiting.len()];
        let mut waiting = Vec::new();
        // Jobs of one class and one queue that nothing else sets apart end alike.
        let mut endings = HashMap::default();
        for &position in selected {
            if self.must_stop() {
                break;
            }
            let position = position as usize;
            let Some(progress) =
                self.backlog.indexes.get(position).and_then(|&index| jobs.get_mut(index))
            else {
                continue;
            };
            let Some(class) = classes.of(progress) else { continue };
            let Some(hopeless_ahead) = hopeless_by_queue.get_mut(progress.queue) else { continue };
            let ahead =
                jobs_ahead.get(position).map_or(0, |&ahead| ahead.saturating_sub(*hopeless_ahead));

            self.round.runners.begin_turn(&progress.pending.job.name);
            let key = (
                progress.class,
                progress.queue,
                self.round.id_if_placements_matter(class, &progress.pending),
            );
            let ending = match endings.get(&key) {
                Some(&ending) => Ok(ending),
                None => self.search(class, &mut progress.pending, position, ahead),
            };
            self.round.runners.end_turn();
            match ending {
                Err(fault) => {
                    return PreemptionReview { fault: Some(fault), ..PreemptionReview::default() };
                }
                Ok(Ending::Helped) => continue,
                Ok(Ending::Hopeless) => {
                    *hopeless_ahead += 1;
                    self.review.postponed.push(progress.pending.id);
                    endings.insert(key, Ending::Hopeless);
                }
                Ok(Ending::Wait) => {
                    waiting.push(progress.pending.id);
                    endings.insert(key, Ending::Wait);
                }
            }
        }
        self.review.is_cut_short |= self.is_full();
        if self.review.is_cut_short {
            self.review.postponed.append(&mut waiting);
        }
        self.review
    }

    /// For each job of the backlog, how many of its queue's come before it.
    fn count_jobs_ahead(&self) -> Vec<u32> {
        let mut counts = HashMap::<u32, u32>::default();
        let mut jobs_ahead = Vec::with_capacity(self.backlog.jobs.len());
        for job in &self.backlog.jobs {
            let count = counts.entry(job.queue).or_default();
            jobs_ahead.push(*count);
            *count += 1;
        }
        jobs_ahead
    }

    /// Whether the review has reached one of its bounds. If it has, the review notes that.
    fn must_stop(&mut self) -> bool {
        if self.is_bounded && self.searches > 0 && self.round.runners.has_used_shares(ROUND_SHARES)
        {
            self.review.out_of_fuel_after = Some(self.searches);
        }
        let is_out_of_fuel =
            self.review.out_of_fuel_after.is_some() || self.max_searches == Some(self.searches);
        self.review.is_cut_short = is_out_of_fuel || self.is_full();
        self.review.is_cut_short
    }

    fn is_full(&self) -> bool {
        self.items >= MAX_ITEMS || self.agents.claims().len() >= MAX_CLAIMS
    }

    /// Makes room for as many tasks as the policy will, of the job at `position` in the backlog.
    fn search(
        &mut self,
        class: &mut EquivalenceClass,
        pending: &mut PendingJob,
        position: usize,
        jobs_ahead: u32,
    ) -> Result<Ending, PolicyMessage> {
        let (Ok(bindings), Some(&shown)) =
            (class.bindings(self.round.runners), self.backlog.jobs.get(position))
        else {
            return Ok(Ending::Hopeless);
        };
        let needs = class.request(bindings.requirement.as_ref(), None).needs;
        let size = Amounts::least(needs.iter().filter(|need| matches!(need.want, Want::Scalar(_))));
        let mut subject = Subject { class, bindings: &bindings, pending, shown, jobs_ahead, size };

        let mut has_helped = false;
        while subject.pending.wants_task() && !self.must_stop() {
            // Each question is about every task of the cluster, so each has the fuel of a whole turn.
            self.round.runners.begin_turn(&subject.pending.job.name);
            self.searches += 1;
            let positions = self.feasible_positions(&subject);
            if positions.is_empty() && !has_helped {
                return Ok(Ending::Hopeless);
            }
            let Some(remedy) = self.find_remedy(&subject, &positions)? else {
                return Ok(Ending::Wait);
            };
            let is_keep = remedy.claim.is_keep();
            self.adopt(remedy, &mut subject);
            if is_keep {
                break;
            }
            has_helped = true;
        }
        Ok(Ending::Helped)
    }

    /// The position of one offer of each agent that the job's task would fit on, if all the tasks there ended.
    fn feasible_positions(
        &mut self,
        Subject { class, bindings, pending, .. }: &Subject<'_>,
    ) -> Vec<usize> {
        let request = class.request(bindings.requirement.as_ref(), None);
        let has_fixed_port = pending.job.placement.ports().iter().any(|&port| port != 0);
        let mut positions = Vec::new();
        for (position, state) in self.round.offer_states.iter().enumerate() {
            if state.has_totals(&class.least)
                && pending.barred_from(state.offer).is_none()
                && (!has_fixed_port || self.agents.knows_free_ports(position))
                && request.shortage(state.offer, state.left()).is_none()
            {
                positions.push(position);
            }
        }
        self.items += self.round.offer_states.len();
        let passed =
            self.round.filter_and_score(&bindings.constraints, pending, positions, |_, _| {});
        let mut positions: Vec<usize> = passed.iter().map(|offer| offer.position).collect();
        positions.dedup_by_key(|position| self.agents.index_at(*position));
        positions
    }

    /// Asks the policy for a remedy on one of the offers at `positions`. If another policy would then keep the task
    /// off that agent, the policy is asked again without it.
    fn find_remedy(
        &mut self,
        subject: &Subject<'_>,
        positions: &[usize],
    ) -> Result<Option<Remedy>, PolicyMessage> {
        let Subject { pending, size, shown, .. } = subject;
        let Round { runners, context, .. } = &mut *self.round;
        let Some(runner) = runners.optional(Stage::Preemption) else { return Ok(None) };
        let Some(account) = self.accounts.get(shown.queue as usize) else { return Ok(None) };
        let is_within_limit = account.spec.passed_limit(&account.with_kept(), size).is_none();
        let may_keep = account.spec.passed_limit(&Amounts::default(), size).is_none()
            && self.agents.may_keep_for(pending);
        let mut rooms = Vec::<Room>::new();
        let mut candidates = Vec::new();
        for &position in positions {
            let Some(room) = self.agents.room(position, pending, size, &self.accounts) else {
                continue;
            };
            candidates.push(CandidateView {
                agent: runner.agent_handle_for(shown.job, *context, position),
                free: room.free.clone(),
                tasks: self.agents.task_views(&room, pending),
                may_keep: may_keep && self.agents.may_keep(&room, pending),
            });
            rooms.push(room);
        }
        let mut request = RoomRequest {
            job: WaitingJob { tasks: pending.waiting, size: self.agents.size_row(size), ..*shown },
            jobs_ahead: subject.jobs_ahead,
            candidates,
            most_victims: self.bounds.max_per_minute,
        };

        let all_rooms = rooms.len();
        while !rooms.is_empty() {
            self.items +=
                request.candidates.iter().map(|candidate| 1 + candidate.tasks.len()).sum::<usize>();
            let now = self.round.context.now;
            let view =
                self.capacity.view(now, &self.accounts, &self.backlog.waiting, self.agents.sizes());
            let Some(runner) = self.round.runners.optional(Stage::Preemption) else { break };
            let answer = match runner.make_room(&view, &request) {
                // The policy's earlier answers for this task have used up the fuel, which is no reason to drop the others.
                Err(_) if runner.fuel.has_turn_lacked_fuel() && rooms.len() < all_rooms => break,
                answer => answer?,
            };
            let (index, victims) = match answer {
                // Whatever the policy says, a kept agent does not hold up a task that it yields to.
                RoomAnswer::Wait => match rooms.iter().position(|room| {
                    is_within_limit && self.agents.has_enough_kept_room(room, pending, size)
                }) {
                    Some(index) => (index, Some(Vec::new())),
                    None => break,
                },
                RoomAnswer::Preempt { candidate, victims } => (candidate as usize, Some(victims)),
                RoomAnswer::Keep(candidate) => (candidate as usize, None),
            };
            let room = rooms.remove(index);
            request.candidates.remove(index);
            let (kind, freed) = self.agents.outcome(&room, victims.as_deref());
            if self.fits(subject, room.position, &[&room.free, &freed].into_iter().sum()) {
                return Ok(self.remedy(subject, room.position, kind));
            }
            if self.is_full() {
                break;
            }
        }
        Ok(None)
    }

    /// Whether every policy would let the job's task onto the offer at `position`, if that had only `amounts`.
    fn fits(
        &mut self,
        Subject { class, bindings, pending, .. }: &Subject<'_>,
        position: usize,
        amounts: &Amounts,
    ) -> bool {
        let Ok(state) = self.round.offer_states.get_mut(position) else { return false };
        let offer = state.offer;
        state.withhold(
            &Amounts::of(offer.resources().iter().filter(|part| is_interchangeable(part)))
                .less(amounts),
        );
        let fits = self.round.cap_or_shortage(class, bindings, pending, position).is_none()
            && !self
                .round
                .filter_and_score(&bindings.constraints, pending, vec![position], |_, _| {})
                .is_empty()
            && self.round.try_slicing(bindings, pending, position).is_ok();
        if let Ok(state) = self.round.offer_states.get_mut(position) {
            *state = OfferState::new(offer);
        }
        fits
    }

    fn remedy(
        &self,
        Subject { pending, size, .. }: &Subject<'_>,
        position: usize,
        kind: ClaimKind,
    ) -> Option<Remedy> {
        let (load, free) = self.agents.at(position)?;
        let claim = Claim {
            job: pending.id,
            name: pending.job.name.clone(),
            queue: pending.job.queue().clone(),
            priority: pending.job.priority,
            agent: load.agent.clone(),
            size: size.clone(),
            kind,
        };
        Some(Remedy { claim, free: free.clone() })
    }

    /// Adds `remedy` to the review, and has the later questions take it into account.
    fn adopt(&mut self, remedy: Remedy, Subject { pending, shown, .. }: &mut Subject<'_>) {
        let claim = &remedy.claim;
        for task in self.agents.add_claim(claim) {
            if let Some(account) = self.accounts.find_mut(task.job.queue()) {
                account.used -= &task.amounts;
            }
        }
        if !claim.is_keep() {
            self.accounts.add_kept(&claim.queue, &claim.size);
            pending.count_as_placed(&claim.agent, claim.size.usage());
            self.round.context.cluster.add_task(&claim.agent, &pending.job);
            if let Some(waiting) = self.backlog.waiting.get_mut(shown.queue as usize) {
                *waiting = waiting.saturating_sub(1);
            }
        }
        self.review.remedies.push(remedy);
    }
}
