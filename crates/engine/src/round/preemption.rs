//! A review of preemption: a round with no offers, which decides how to make room for waiting tasks.
//!
//! The policy first selects jobs, and is then asked about their tasks one by one (`search`). Whether a task would
//! fit is decided as for any placement, on a hypothetical offer of the agent (`input`).

mod agents;
mod input;
mod search;
mod trial;

use haggle_model::policy::{PolicyMessage, Stage};
use haggle_model::{Amounts, JobId, Timestamp, earliest};

use self::agents::Agents;
pub use self::input::{AgentLoad, FreeResources, PreemptionInput, RunningTask};
use self::search::Search;
use super::backlog::Backlog;
use super::equivalence_class::EquivalenceClasses;
use super::queues::QueueAccounts;
use super::{PendingJob, Plan, Planner, Round, Snapshot, queue_roles};
use crate::claim::Claim;
use crate::cluster::RoundCluster;
use crate::runner::{RoundContext, RoundShape};

/// What a review has decided.
#[derive(Debug, Default)]
pub(crate) struct PreemptionReview {
    /// The new claims, in order. Each may rest on the earlier ones.
    pub(crate) remedies: Vec<Remedy>,
    /// The jobs that later reviews should leave out for a while, so that they get further.
    pub(crate) postponed: Vec<JobId>,
    /// After seeking room for how many tasks the review ran out of fuel, if it did.
    pub(crate) out_of_fuel_after: Option<u32>,
    /// Whether the review has stopped at one of its bounds.
    pub(crate) is_cut_short: bool,
    /// The policy's fault, if it had one. There are no remedies then.
    pub(crate) fault: Option<PolicyMessage>,
    /// When to review again, if nothing changes before then.
    pub(crate) valid_until: Option<Timestamp>,
}

/// A claim that a review proposes.
#[derive(Debug)]
pub(crate) struct Remedy {
    pub(crate) claim: Claim,
    /// The role in which the task would fit, and what the review took to be free for that role.
    pub(crate) free: FreeResources,
}

impl Planner {
    /// Holds the review that `input` is for. `snapshot` has the rest of what it depends on.
    pub(super) fn review_preemption(&mut self, snapshot: Snapshot, input: PreemptionInput) -> Plan {
        let Snapshot { now, policies, cluster, mut pending_jobs, queues, is_bounded, .. } =
            snapshot;
        let task_count: usize = input.agents.iter().map(|load| load.tasks.len()).sum();
        let others = pending_jobs.len() + task_count;
        self.runners
            .begin_round(&policies, RoundShape { offers: input.agents.len(), others, is_bounded });

        let mut accounts = QueueAccounts::new(policies.queues(), &queues, &pending_jobs);
        for task in input.agents.iter().flat_map(|load| &load.tasks) {
            if task.is_leaving
                && task.is_in_queue
                && let Some(account) = accounts.find_mut(task.job.queue())
            {
                account.used -= &task.amounts;
            }
        }
        let unlisted =
            input.agents.iter().filter(|load| cluster.totals.of(&load.agent.id).is_none());
        let of_unlisted: Amounts =
            unlisted.filter_map(|load| Some(&load.free.first()?.amounts)).sum();
        let capacity = self.capacity.capacity(&cluster.totals, &of_unlisted, &accounts);
        let cluster = RoundCluster::new(cluster);
        count_claims(&queues.claims, &mut accounts, &mut pending_jobs, &cluster);
        pending_jobs.retain(PendingJob::wants_task);
        queue_roles::assign(policies.queues(), &queues.roles, &[], &mut pending_jobs);

        let mut review = PreemptionReview::default();
        let (mut classes, mut jobs) =
            EquivalenceClasses::group(&mut self.runners, pending_jobs, &accounts, is_bounded);
        if let Some(runner) = self.runners.optional(Stage::Preemption) {
            let all: Vec<usize> = (0..jobs.len()).collect();
            let backlog = Backlog::new(runner, accounts.iter().len(), &mut classes, &jobs, &all);
            let view = capacity.view(now, &accounts, &backlog.waiting, &backlog.sizes);
            match runner.select(&view, &backlog.jobs) {
                Err(fault) => review.fault = Some(fault),
                Ok(selection) if selection.answer.is_empty() => {
                    review.valid_until = selection.valid_until
                }
                Ok(selection) => {
                    let max_searches = input.max_searches;
                    let agents = Agents::new(input, queues.claims, runner, &accounts);
                    let offers = agents.offers_without_tasks();
                    let context = RoundContext { now, offers: &offers, cluster: &cluster };
                    let mut round = Round::new(&mut self.runners, context);
                    let search = Search {
                        round: &mut round,
                        agents,
                        accounts,
                        capacity: &capacity,
                        backlog,
                        bounds: policies.queues().preemption,
                        review,
                        items: 0,
                        searches: 0,
                        max_searches,
                        is_bounded,
                    };
                    review = search.run(&selection.answer, &mut classes, &mut jobs);
                    review.valid_until = earliest(selection.valid_until, round.valid_until);
                }
            }
        }
        Plan {
            preemption: Some(review),
            cluster_inputs: cluster.inputs(),
            policy_usage: self.runners.usage(),
            ..Plan::empty(policies.clone())
        }
    }
}

/// Counts the tasks for which room is being made already, by preemption or by a holding, as placed. A task for
/// which an agent is only kept still waits, since preempting may get it room sooner.
fn count_claims(
    claims: &[Claim],
    accounts: &mut QueueAccounts<'_>,
    pending_jobs: &mut [PendingJob],
    cluster: &RoundCluster,
) {
    let mut claims: Vec<&Claim> = claims.iter().filter(|claim| !claim.is_keep()).collect();
    claims.sort_by_key(|claim| claim.job);
    for claim in &claims {
        accounts.add_kept(&claim.queue, &claim.size);
    }
    for pending in pending_jobs {
        for instance in std::mem::take(&mut pending.reserved_instances) {
            if pending.is_ready(instance.instance) {
                pending.count_as_placed(&instance.agent, instance.reserved.unwrap_or_default());
            }
        }
        let first = claims.partition_point(|claim| claim.job < pending.id);
        let id = pending.id;
        for claim in claims.iter().skip(first).take_while(|claim| claim.job == id) {
            pending.count_as_placed(&claim.agent, claim.size.usage());
            cluster.add_task(&claim.agent, &pending.job);
        }
    }
}
