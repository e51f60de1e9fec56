//! Following the scheduler's orders: withholding kept and cordoned agents from a framework, and killing its
//! preempted tasks.

use std::mem;
use std::time::Duration;

use haggle_mesos::call;
use haggle_model::Timestamp;

use super::FrameworkProxy;
use super::grants::REFUSAL_UNTIL_REVIVED;
use crate::grant::GatewayOrders;

/// How often the kill of a preempted task is repeated, until the task has ended.
const KILL_INTERVAL: Duration = Duration::from_secs(10);

impl FrameworkProxy {
    /// Takes the scheduler's latest orders.
    pub fn set_orders(&mut self, orders: &GatewayOrders) {
        let earlier = mem::replace(&mut self.orders, orders.clone());
        if earlier.wakeups.get(&self.id) != orders.wakeups.get(&self.id) {
            self.note_freed();
        }
        if orders.releases_any_of(&earlier) && self.has_refused_withheld_agent {
            self.has_refused_withheld_agent = orders.withholds_any();
            self.revive.request_revive();
        }

        let kept = self
            .offers
            .all_shown()
            .filter(|shown| orders.withholds(shown.offer().agent()).is_some());
        let kept: Vec<_> = kept.map(|shown| shown.id().clone()).collect();
        self.has_refused_withheld_agent |= !kept.is_empty();
        self.rescind_and_decline(kept, Some(REFUSAL_UNTIL_REVIVED));

        for (victim, preempted_for) in &orders.victims {
            if victim.framework.as_ref() == Some(&self.id)
                && self.tracker.mark_preempted(victim, preempted_for)
            {
                self.next_kill = Some(Timestamp::EPOCH);
            }
        }
    }

    /// Kills the preempted tasks that have not ended, if that is due. Each is marked in the changes that are stored
    /// before the calls are sent.
    pub(super) fn kill_when_due(&mut self, now: Timestamp) {
        if self.next_kill.take_if(|due| *due <= now).is_none() {
            return;
        }
        let preempted = self.tracker.counted_tasks().filter(|task| task.preempted_for.is_some());
        let kills: Vec<_> = preempted
            .filter_map(|task| Some(call::kill(task.task.clone()?, Some(task.agent.id.clone()))))
            .collect();
        self.next_kill = (!kills.is_empty()).then_some(now + KILL_INTERVAL);
        for kill in kills {
            self.send_to_master(kill);
        }
    }
}
