//! What the scheduler knows of the frameworks behind the gateway: their queues, their tasks and their offers.

use std::collections::BTreeMap;
use std::sync::Arc;

use haggle_mesos::proto::{FrameworkId, FrameworkInfo};
use haggle_model::{Amounts, JobSpec, QueueName, RuleSpec};

use crate::claim::Victim;
use crate::proxy::{Allocation, Allocations};

/// The frameworks that are on record, by id.
pub(super) type Frameworks = BTreeMap<FrameworkId, Framework>;

/// One framework behind the gateway.
pub(super) struct Framework {
    pub(super) info: FrameworkInfo,
    /// The framework as policies see it, under its rule if it has one.
    pub(super) job: Arc<JobSpec>,
    has_rule: bool,
    /// Whether the framework's scheduler is there. Without it, nothing can be sent in the framework's name.
    pub(super) is_connected: bool,
    /// The tasks and executors that are not lost.
    allocations: Allocations,
    /// The sum of `allocations`.
    used: Amounts,
    /// What the framework was shown of the offers that it has yet to answer, if its queue has a limit.
    pub(super) offered: Amounts,
    /// What would give the framework more room under its queue's limit, if it has been denied some.
    pub(super) awaits: Option<Awaited>,
}

/// What a framework that is short of room waits for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Awaited {
    /// That a task of its queue ends.
    TaskEnd,
    /// That, or that another framework of its queue answers an offer.
    Answer,
}

impl Framework {
    pub(super) fn new(info: FrameworkInfo, rules: &[RuleSpec]) -> Self {
        let (job, has_rule) = job_under(rules, &info);
        Self {
            info,
            job,
            has_rule,
            is_connected: true,
            allocations: Allocations::new(),
            used: Amounts::default(),
            offered: Amounts::default(),
            awaits: None,
        }
    }

    /// Applies the first of `rules` that matches the framework.
    pub(super) fn match_rule(&mut self, rules: &[RuleSpec]) {
        (self.job, self.has_rule) = job_under(rules, &self.info);
    }

    /// The queue that the framework counts towards. A framework that no rule matches has none.
    pub(super) fn queue(&self) -> Option<&QueueName> {
        self.has_rule.then(|| self.job.queue())
    }

    pub(super) fn used(&self) -> &Amounts {
        &self.used
    }

    /// The numbers of the tasks and executors that are not lost.
    pub(super) fn allocation_numbers(&self) -> Vec<u64> {
        self.allocations.keys().copied().collect()
    }

    /// The tasks that are not lost.
    pub(super) fn tasks(&self) -> impl Iterator<Item = &Allocation> {
        self.allocations.values().filter(|allocation| allocation.task.is_some())
    }

    /// The task that `victim` names, unless it has ended.
    pub(super) fn task(&self, victim: &Victim) -> Option<&Allocation> {
        self.tasks().find(|task| {
            task.task.as_ref() == Some(&victim.task) && task.launched == victim.launched
        })
    }

    /// Replaces the allocation with this number, and returns what was there.
    pub(super) fn set_allocation(
        &mut self,
        number: u64,
        new: Option<&Allocation>,
    ) -> Option<Allocation> {
        let old = self.allocations.remove(&number);
        if let Some(old) = &old {
            self.used -= &old.amounts;
        }
        if let Some(new) = new {
            self.used += &new.amounts;
            self.allocations.insert(number, new.clone());
        }
        old
    }
}

/// The framework as policies see it, and whether one of `rules` matches it.
fn job_under(rules: &[RuleSpec], info: &FrameworkInfo) -> (Arc<JobSpec>, bool) {
    match rules.iter().find(|rule| rule.matches(info)) {
        Some(rule) => (Arc::new(rule.job(info)), true),
        None => (Arc::new(RuleSpec::default().job(info)), false),
    }
}
