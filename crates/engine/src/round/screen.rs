//! A round for a framework behind the gateway: what it may see of its offers, and whether its answer
//! to them may stand.

use std::sync::Arc;
use std::time::Duration;

use haggle_mesos::proto::Resource;
use haggle_mesos::{Agent, Offer};
use haggle_resources::{Amount, Millis, Remainder, Slice};

use super::explain::FAULT_REFUSAL;
use super::{Bill, Demand, Judge, Round};
use crate::gateway::{OnFault, Terms};
use crate::policy::{Obstacles, Policies, Question, Scene, Stage};
use crate::verify::{Access, Claim};
use crate::{Blame, Caps, Cause, Need, Timestamp, Usage, Want};

/// For how long an offer is refused if the framework is likely to have room for it soon.
pub(crate) const BRIEF_REFUSAL: Duration = Duration::from_secs(1);

/// Everything that a framework's round depends on.
#[derive(Clone, Debug)]
pub struct Screening {
    pub(crate) now: Timestamp,
    pub(crate) terms: Arc<Terms>,
    /// What its tasks and executors hold.
    pub(crate) used: Usage,
    /// The agent of each of its tasks, the oldest first.
    pub(crate) placements: Vec<Arc<Agent>>,
    pub(crate) offers: Vec<Offer>,
    /// For each offer, how many of its agent's in a row have gone unused.
    pub(crate) streaks: Vec<u32>,
    pub(crate) errand: Errand,
}

/// What is to be decided about a round's offers.
#[derive(Clone, Debug)]
pub enum Errand {
    /// What to show of offers that the framework has not seen.
    Show {
        /// What it was shown of the offers that it has yet to answer.
        outstanding: Usage,
        /// For each offer, whether it has waited long enough for room under the caps.
        overdue: Vec<bool>,
    },
    /// What the policies would now show of offers that the framework holds.
    Recheck,
    /// Whether the framework's ACCEPT or DECLINE may go on, and for how long the offers are refused.
    Answer {
        /// How many tasks it launches.
        tasks: usize,
        /// Whether it uses part of the offers, so that only the rest is refused.
        leftover: bool,
        /// The refusal that it asks for.
        requested: Duration,
    },
}

/// What a framework's round decided.
#[derive(Debug)]
pub struct Screened {
    pub(crate) terms: Arc<Terms>,
    pub(crate) used: Usage,
    pub(crate) errand: Errand,
    /// The best offer first. For an answer, each is hidden for as long as it is to be refused.
    pub(crate) rulings: Vec<(Offer, Ruling)>,
    /// What an answer's tasks break.
    pub(crate) breach: Option<Cause>,
    pub(crate) placements_matter: bool,
    /// When a verdict that it rests on may change.
    pub(crate) valid_until: Option<Timestamp>,
    pub(super) bills: Vec<Bill>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Ruling {
    Show(View),
    /// Offers that the framework has yet to answer leave no room for it.
    Wait,
    Hide(Cause, Option<Duration>),
}

/// What a framework sees of an offer.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct View {
    /// At most one of each resource, in the offer's order.
    pub(crate) slices: Vec<Slice>,
    pub(crate) usage: Usage,
    /// What it would see without its caps.
    pub(crate) granted: Vec<Slice>,
    /// Whether the caps cut anything off, and whether they would now cut less.
    pub(crate) capped: bool,
    pub(crate) pinched: bool,
}

impl Screened {
    /// The policies that ran or faulted in the round.
    pub fn bills(&self) -> &[Bill] {
        &self.bills
    }

    /// The policies that made it.
    pub fn policies(&self) -> &Arc<Policies> {
        &self.terms.policies
    }

    /// The offers that it is about.
    pub fn offers(&self) -> impl Iterator<Item = &Offer> {
        self.rulings.iter().map(|ruling| &ruling.0)
    }
}

impl View {
    pub(crate) fn whole(offer: &Offer) -> Self {
        Self::of(offer, &everything(offer), Caps::default())
    }

    pub(crate) fn resources(&self, offer: &Offer) -> Vec<Resource> {
        self.slices.iter().filter_map(|slice| offer.resource(slice)).collect()
    }

    /// As much of `granted` as fits in `room`, taken in the policy's order.
    fn of(offer: &Offer, granted: &[Slice], room: Caps) -> Self {
        let (mut usage, mut cut) = (Usage::default(), Vec::new());
        for (slice, resource) in
            granted.iter().filter_map(|it| Some((it, offer.resources().get(it.index)?)))
        {
            let amount = match (&slice.amount, room.less(usage).on(&resource.name)) {
                (&Amount::Scalar(amount), Some(left)) => Amount::Scalar(amount.min(left)),
                (amount, _) => amount.clone(),
            };
            usage += Usage::from_iter([(&*resource.name, amount.scalar())]);
            cut.push(Slice { index: slice.index, amount });
        }
        let (slices, granted) = (merged(cut), merged(granted.to_vec()));
        Self { capped: slices != granted, pinched: false, slices, usage, granted }
    }
}

impl Judge {
    /// Decides a round of a framework behind the gateway.
    pub fn screen(&mut self, screening: Screening) -> Screened {
        let Screening { now, terms, used, placements, offers, streaks, errand } = screening;
        self.begin(&terms.policies, offers.len());
        let mut round = Round::new(self, Scene { now, offers: &offers });
        round.lenient = terms.on_fault == OnFault::Open;
        let mut screen = Screen {
            round,
            demand: Demand::open(terms.job.clone(), used, placements),
            streaks,
            placements_matter: false,
        };
        let (rulings, breach) = match &errand {
            Errand::Show { outstanding, overdue } => {
                (screen.show(screen.demand.allowance(), *outstanding, overdue), None)
            }
            Errand::Recheck => (screen.show(Caps::default(), Usage::default(), &[]), None),
            &Errand::Answer { tasks, leftover, requested } => {
                let breach = screen.breach(tasks);
                let refusal = |position| {
                    let refusal =
                        screen.refusal(position, Obstacles::empty(), leftover, Some(requested));
                    (position, Ruling::Hide(Cause::NoWork, refusal.unwrap_or(Some(requested))))
                };
                ((0..offers.len()).map(refusal).collect(), breach)
            }
        };
        let (placements_matter, valid_until) = (screen.placements_matter, screen.round.valid_until);
        let mut offers: Vec<Option<Offer>> = offers.into_iter().map(Some).collect();
        let rulings = rulings
            .into_iter()
            .filter_map(|(at, ruling)| Some((offers.get_mut(at)?.take()?, ruling)))
            .collect();
        Screened {
            terms,
            used,
            errand,
            rulings,
            breach,
            placements_matter,
            valid_until,
            bills: self.bills(),
        }
    }
}

struct Screen<'a> {
    round: Round<'a>,
    demand: Demand,
    streaks: Vec<u32>,
    placements_matter: bool,
}

impl Screen<'_> {
    /// The offers with the best scores are shown first, and so get what room there is.
    fn show(
        &mut self,
        allowance: Caps,
        mut outstanding: Usage,
        overdue: &[bool],
    ) -> Vec<(usize, Ruling)> {
        let (all, mut hidden) = (Vec::from_iter(0..self.round.lots.len()), Vec::new());
        let mut passed = match self.constraints(false) {
            Ok(constraints) => self.round.sift(&constraints, &self.demand, all, |at, cause| {
                hidden.push((at, cause.clone()))
            }),
            Err(blame) => {
                hidden.extend(all.into_iter().map(|at| (at, Cause::Fault(blame.clone()))));
                Vec::new()
            }
        };
        passed.sort_by(|a, b| b.1.total_cmp(&a.1));
        let (mut rulings, mut queueing) = (Vec::new(), false);
        for (position, offer) in
            passed.into_iter().filter_map(|(at, _)| Some((at, self.round.scene.offers.get(at)?)))
        {
            let (room, can_wait) =
                (allowance.less(outstanding), overdue.get(position) == Some(&false));
            if let Some(cause) = self.cap_reached(allowance) {
                hidden.push((position, cause));
            } else if can_wait && (queueing || self.cap_reached(room).is_some()) {
                rulings.push((position, Ruling::Wait));
            } else if let Some(cause) = self.cap_reached(room) {
                rulings.push((position, Ruling::Hide(cause, Some(BRIEF_REFUSAL))));
            } else {
                match self.grant(position, offer).map(|it| (View::of(offer, &it, allowance), it)) {
                    Err(cause) => hidden.push((position, cause)),
                    Ok((view, _)) if can_wait && !room.admit(view.usage) => {
                        queueing = true;
                        rulings.push((position, Ruling::Wait));
                    }
                    Ok((view, granted)) => {
                        let view = View {
                            pinched: !room.admit(view.usage),
                            ..View::of(offer, &granted, room)
                        };
                        outstanding += view.usage;
                        rulings.push((position, Ruling::Show(view)));
                    }
                }
            }
        }
        rulings.extend(
            hidden.into_iter().map(|(position, cause)| (position, self.hide(position, cause))),
        );
        rulings
    }

    /// What the first of so many tasks on the first offer's agent breaks, given those before it.
    fn breach(&mut self, tasks: usize) -> Option<Cause> {
        let agent = self.round.scene.offers.first().filter(|_| tasks > 0)?.agent();
        let constraints = match self.constraints(true) {
            Ok(constraints) => constraints,
            Err(blame) => return Some(Cause::Fault(blame)),
        };
        (0..tasks).take_while(|_| self.placements_matter).find_map(|_| {
            let mut breach = None;
            self.round
                .sift(&constraints, &self.demand, vec![0], |_, cause| breach = Some(cause.clone()));
            self.demand.placements.push(agent.clone());
            breach
        })
    }

    /// The framework's id with each constraint that has a say.
    fn constraints(&mut self, only_of_placements: bool) -> Result<Vec<Option<(u32, bool)>>, Blame> {
        let (job, lenient) = (&self.demand.job, self.round.lenient);
        let sessions = self.round.judge.stage(Stage::Constraint).map(|session| {
            match session.mount.speaks_of(job).then(|| session.put_job(job)) {
                Some(Ok((id, interest))) => {
                    self.placements_matter |= interest.placements;
                    Ok((interest.placements || !only_of_placements)
                        .then_some((id, interest.scores)))
                }
                Some(Err(blame)) if !lenient => Err(blame),
                _ => Ok(None),
            }
        });
        sessions.collect()
    }

    /// No task runs without cpus and memory, so once either is used up there is nothing to show.
    fn cap_reached(&self, left: Caps) -> Option<Cause> {
        let name = ["cpus", "mem"].into_iter().find(|name| left.on(name) == Some(Millis::ZERO))?;
        Some(Cause::Cap(name, self.demand.job.caps.on(name)?))
    }

    /// The slices that the partition policy lets the framework see.
    fn grant(&mut self, position: usize, offer: &Offer) -> Result<Vec<Slice>, Cause> {
        let mut names = Vec::from_iter(offer.resources().iter().map(|resource| &*resource.name));
        names.sort_unstable();
        names.dedup();
        let needs: Vec<Need> = names.into_iter().map(|name| Need::new(name, Want::Any)).collect();
        let claim = Claim {
            needs: &needs,
            revocable: true,
            allowance: Caps::default(),
            executor: &[],
            access: Access::Open,
        };
        let (session, left): (_, &Remainder) =
            (self.round.judge.only(Stage::Partition), offer.amounts());
        let carved =
            (session.put_job(&self.demand.job).map_err(Cause::Fault)).and_then(|(job, _)| {
                session.carve(job, self.round.scene, (position, offer), left, &claim)
            });
        match carved {
            Ok((slices, _)) if slices.slices().is_empty() => {
                Err(Cause::Partition(session.mount.blame("none of the offer may be seen")))
            }
            Ok((slices, _)) => Ok(slices.slices().to_vec()),
            Err(Cause::Fault(_)) if self.round.lenient => {
                let open = |it: &Slice| {
                    offer
                        .resources()
                        .get(it.index)
                        .and_then(|it| claim.need_served_by(it))
                        .is_some()
                };
                Ok(everything(offer).into_iter().filter(open).collect())
            }
            Err(cause) => Err(cause),
        }
    }

    fn hide(&mut self, position: usize, cause: Cause) -> Ruling {
        let obstacles = match cause {
            Cause::Fault(_) => return Ruling::Hide(cause, Some(FAULT_REFUSAL)),
            Cause::Constraint(_) => Obstacles::CONSTRAINT,
            Cause::Cap(..) => Obstacles::CAP,
            _ => Obstacles::RESOURCES,
        };
        Ruling::Hide(
            cause,
            self.refusal(position, obstacles, false, None).unwrap_or(Some(FAULT_REFUSAL)),
        )
    }

    fn refusal(
        &mut self,
        position: usize,
        obstacles: Obstacles,
        leftover: bool,
        requested: Option<Duration>,
    ) -> Result<Option<Duration>, Blame> {
        let session = self.round.judge.only(Stage::Decline);
        let (job, lens) = (session.put_job(&self.demand.job)?.0, session.own_lens()?);
        let (agent, streak) =
            (session.class(lens, self.round.scene, position), self.streaks.get(position));
        let waiters = vec![(job, obstacles)];
        session.refuse(&Question {
            agent,
            leftover,
            streak: streak.copied().unwrap_or_default(),
            waiters,
            requested,
        })
    }
}

fn everything(offer: &Offer) -> Vec<Slice> {
    let amounts = offer.amounts().amounts().iter().cloned().enumerate();
    amounts.map(|(index, amount)| Slice { index, amount }).collect()
}

/// One slice of each resource of which there is anything, in the offer's order.
fn merged(mut slices: Vec<Slice>) -> Vec<Slice> {
    slices.retain(|slice| !slice.amount.is_empty());
    slices.sort_by_key(|slice| slice.index);
    slices.dedup_by(|next, kept| {
        let sum = (next.index == kept.index).then(|| kept.amount.checked_add(&next.amount));
        sum.flatten().map(|sum| kept.amount = sum).is_some()
    });
    slices
}
