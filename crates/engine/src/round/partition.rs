//! Having the partition policy slice one task, and its new executor, out of an offer.

use std::borrow::Cow;

use haggle_model::policy::Stage;
use haggle_model::{Amounts, Caps, Need};
use haggle_resources::Remainder;

use super::bindings::JobBindings;
use super::ports::ask_with_best_ports;
use super::{Executor, Launch, PendingJob, Round};
use crate::reason::Cause;
use crate::runner::{Selection, SliceQuestion};
use crate::verify::{Access, ResourceRequest, Verified};

/// What one task would take of an offer.
pub(super) struct CarvedTask {
    task: Verified,
    new_executor: Option<NewExecutor>,
    /// What the task and its executor would leave of the offer.
    left: Remainder,
}

/// A custom executor that a task would start.
struct NewExecutor {
    slices: Verified,
    executor: Executor,
}

impl Round<'_> {
    /// Takes one task's resources out of the offer at `position`, and counts the task in `pending`.
    /// Changes nothing unless both the task and its executor are verified.
    pub(super) fn take_task(
        &mut self,
        bindings: &JobBindings,
        pending: &mut PendingJob,
        position: usize,
    ) -> Result<Launch, Cause> {
        let CarvedTask { task, new_executor, left } =
            self.ask_partition(bindings, pending, position)?;
        let state = self.offer_states.get_mut(position)?;
        state.set_left(left);

        let agent = state.offer.agent();
        pending.count_as_placed(agent, task.usage());
        self.queues.add_used(pending.job.queue(), task.amounts());
        self.context.cluster.add_task(agent, &pending.job);
        let mut executor_slices = None;
        if let Some(NewExecutor { slices, executor }) = new_executor {
            pending.used += slices.usage();
            self.queues.add_used(pending.job.queue(), slices.amounts());
            pending.executors.insert(agent.id.clone(), executor);
            executor_slices = Some(slices);
        }
        Ok(Launch {
            job: pending.id,
            name: pending.job.name.clone(),
            version: pending.job.version,
            instance: None,
            offer: position,
            task,
            executor: executor_slices,
        })
    }

    /// Asks the partition policy what one more task would take of the offer at `position`. Nothing is
    /// taken yet.
    pub(super) fn ask_partition(
        &mut self,
        bindings: &JobBindings,
        pending: &PendingJob,
        position: usize,
    ) -> Result<CarvedTask, Cause> {
        let state = self.offer_states.get(position)?;
        let offer = state.offer;
        let placement = &pending.job.placement;
        let runner = self.runners.only(Stage::Partition);
        let mut carve = |available: &Remainder, request: &ResourceRequest<'_>| {
            let question = SliceQuestion { request, offer, position, available };
            ask_with_best_ports(self.ports.as_ref(), question, |question| {
                runner.carve(bindings.partition, self.context, question)
            })
        };
        let mut request = ResourceRequest {
            needs: &[],
            revocable: placement.revocable,
            remaining_caps: pending.remaining_caps(),
            executor: &[],
            access: Access::for_role(placement.role.as_deref()),
        };

        // A new executor is carved first, by a call of its own.
        let running_executor = pending.executor_on(offer);
        let mut new_executor = None;
        let mut left_by_executor = None;
        let mut taken = Amounts::default();
        if let Some(needs) = &placement.executor
            && running_executor.is_none()
        {
            let Selection { slices, left } =
                carve(state.left(), &ResourceRequest { needs, ..request })?;
            request.remaining_caps = request.remaining_caps.less(slices.usage());
            taken += slices.amounts();
            let executor = Executor {
                role: offer.role().map(Into::into),
                resources: slices.resources(offer),
                paid_by: Some(position),
            };
            new_executor = Some(NewExecutor { slices, executor });
            left_by_executor = Some(left);
        }

        let executor = new_executor.as_ref().map(|new| &new.executor).or(running_executor);
        let needs = needs_within(&placement.needs, &request.remaining_caps);
        let needs = if self.takes_least {
            least_of(needs)
        } else {
            self.queues.within_limit(pending, needs, &taken)
        };
        let request = ResourceRequest {
            needs: &needs,
            executor: executor.map_or(&[], |executor| &executor.resources),
            ..request
        };
        let available = left_by_executor.as_ref().unwrap_or(state.left());
        let Selection { slices: task, left } = carve(available, &request)?;
        taken += task.amounts();
        if let Some(cause) = self.queues.limit_reached(pending, &taken) {
            return Err(cause);
        }
        Ok(CarvedTask { task, new_executor, left })
    }
}

/// `needs`, with each elastic need asking for no more than its least.
fn least_of(mut needs: Cow<'_, [Need]>) -> Cow<'_, [Need]> {
    for need in needs.to_mut() {
        need.ask_for_at_most(need.least());
    }
    needs
}

/// `needs`, with each elastic need asking for no more than `remaining_caps`.
pub(super) fn needs_within<'a>(needs: &'a [Need], remaining_caps: &Caps) -> Cow<'a, [Need]> {
    if remaining_caps.is_unlimited() {
        return Cow::Borrowed(needs);
    }
    needs.iter().map(|need| need.within(remaining_caps)).collect()
}
