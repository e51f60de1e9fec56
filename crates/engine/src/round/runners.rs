//! A planner's runners: one for each policy of each stage.

use std::sync::Arc;

use haggle_model::policy::{JobField, Policies, Stage};
use haggle_model::{JobName, JobSpec, Timestamp};

use crate::runner::{CheckMode, PolicyRunner, PolicyUsage, RoundShape, SpentTurn};

/// The runners of the policies that are in force.
#[derive(Default)]
pub(super) struct Runners {
    /// Ordered by stage, and within a stage by its chain.
    entries: Vec<Entry>,
    check_mode: CheckMode,
}

/// A runner, and the stage that it serves. A policy that serves two stages has two runners.
struct Entry {
    stage: Stage,
    runner: PolicyRunner,
}

impl Runners {
    pub(super) fn new(check_mode: CheckMode) -> Self {
        Self { entries: Vec::new(), check_mode }
    }

    pub(super) fn check_mode(&self) -> CheckMode {
        self.check_mode
    }

    /// Starts a round under `policies`. A policy that was in force in the last round keeps its runner,
    /// unless its data has changed.
    pub(super) fn begin_round(&mut self, policies: &Policies, shape: RoundShape) {
        let mut previous = std::mem::take(&mut self.entries);
        for stage in Stage::all() {
            for policy in policies.stage(stage) {
                let data = policies.data().get(&policy.name);
                let is_same = |entry: &Entry| {
                    entry.stage == stage
                        && Arc::ptr_eq(&entry.runner.policy, policy)
                        && entry.runner.data.as_ref() == data
                };
                let mut runner = match previous.iter().position(is_same) {
                    Some(index) => previous.swap_remove(index).runner,
                    None => PolicyRunner::new(policy.clone(), data.cloned()),
                };
                runner.begin_round(shape, self.check_mode);
                self.entries.push(Entry { stage, runner });
            }
        }
    }

    /// The runners of one stage, in the order of its chain.
    pub(super) fn chain(&mut self, stage: Stage) -> impl Iterator<Item = &mut PolicyRunner> {
        let entries = self.entries.iter_mut().filter(move |entry| entry.stage == stage);
        entries.map(|entry| &mut entry.runner)
    }

    /// The runner of a stage that takes exactly one policy.
    #[expect(clippy::expect_used, reason = "`Policies` has exactly one for each such stage")]
    pub(super) fn only(&mut self, stage: Stage) -> &mut PolicyRunner {
        self.chain(stage).next().expect("the stage has a policy")
    }

    /// The runner of a stage that takes at most one policy, if it has one.
    pub(super) fn optional(&mut self, stage: Stage) -> Option<&mut PolicyRunner> {
        self.chain(stage).next()
    }

    /// The runner of the policy with this name, if it serves `stage`.
    pub(super) fn named(&mut self, stage: Stage, name: &str) -> Option<&mut PolicyRunner> {
        self.chain(stage).find(|runner| *runner.policy.name == *name)
    }

    /// Whether some policy of a round looks at how long `job` has waited, or might.
    pub(super) fn any_uses_waiting(&mut self, job: &JobSpec) -> bool {
        self.asked_about(job).any(|runner| {
            runner.put_job(job, None).map_or(true, |accepted| accepted.interest.waiting)
        })
    }

    /// The fields by which the policies of a round may tell `job` from another with its placement spec.
    pub(super) fn telling_fields(&mut self, job: &JobSpec) -> Vec<JobField> {
        let mut fields = Vec::new();
        for runner in self.asked_about(job) {
            fields.extend(runner.job_fields(job).unwrap_or_else(|_| JobField::ALL.to_vec()));
        }
        fields.retain(|field| field.tells_jobs_apart());
        fields
    }

    /// Charges the calls that follow to `job`, until [`Self::end_turn`].
    pub(super) fn begin_turn(&mut self, job: &JobName) {
        for entry in &mut self.entries {
            entry.runner.fuel.begin_turn(job);
        }
    }

    /// Notes that the job's next turn goes on from the current one.
    pub(super) fn carry_over_turn(&mut self) {
        for entry in &mut self.entries {
            entry.runner.fuel.carry_over_turn();
        }
    }

    /// Gives the current turn little fuel, so that it hardly delays the round.
    pub(super) fn shorten_turn(&mut self) {
        for entry in &mut self.entries {
            entry.runner.fuel.shorten_turn();
        }
    }

    /// Does `work` in a turn of `job`.
    pub(super) fn in_turn_of<T>(&mut self, job: &JobName, work: impl FnOnce(&mut Self) -> T) -> T {
        self.begin_turn(job);
        let result = work(self);
        self.end_turn();
        result
    }

    /// Notes how many tasks the job has placed in its turn so far.
    pub(super) fn set_tasks(&mut self, tasks: u32) {
        for entry in &mut self.entries {
            entry.runner.fuel.set_tasks(tasks);
        }
    }

    /// Ends a job's turn, and says whether the job has used up its fuel with some policy.
    pub(super) fn end_turn(&mut self) -> Option<SpentTurn> {
        let mut first = None;
        for entry in &mut self.entries {
            first = first.or(entry.runner.fuel.end_turn(&entry.runner.policy));
        }
        first
    }

    /// Whether some policy has had no fuel for a question in the current turn.
    pub(super) fn has_turn_lacked_fuel(&self) -> bool {
        self.entries.iter().any(|entry| entry.runner.fuel.has_turn_lacked_fuel())
    }

    /// Whether the job whose turn it is has used its share of some policy's fuel.
    pub(super) fn has_turn_used_share(&self) -> bool {
        self.entries.iter().any(|entry| entry.runner.fuel.has_turn_used_share())
    }

    /// Whether the round's jobs together have used more than so many `shares` of some policy's fuel. The stages
    /// that are about queues do not count, since no job causes their calls, and the number of those is bounded.
    pub(super) fn has_used_shares(&self, shares: u64) -> bool {
        let mut about_jobs = self.entries.iter().filter(|entry| !entry.stage.is_about_queues());
        about_jobs.any(|entry| entry.runner.fuel.has_used_shares(shares))
    }

    /// The earliest time at which one of this round's refusals or reservations may change.
    pub(super) fn valid_until(&self) -> Option<Timestamp> {
        self.entries.iter().filter_map(|entry| entry.runner.valid_until()).min()
    }

    /// The cost of each policy that has run or faulted in this round.
    pub(super) fn usage(&self) -> Vec<PolicyUsage> {
        self.entries.iter().filter_map(|entry| entry.runner.usage(entry.stage)).collect()
    }

    pub(super) fn forget_answers(&mut self) {
        for entry in &mut self.entries {
            entry.runner.forget_answers();
        }
    }

    /// The runners that a round asks about `job`.
    fn asked_about(&mut self, job: &JobSpec) -> impl Iterator<Item = &mut PolicyRunner> {
        let is_asked = |Entry { stage, runner }: &&mut Entry| {
            let is_always_asked = !stage.may_be_empty() || stage.is_about_queues();
            *stage != Stage::Admission && (is_always_asked || runner.policy.applies_to(job))
        };
        self.entries.iter_mut().filter(is_asked).map(|entry| &mut entry.runner)
    }
}
