//! The counts of a job's own tasks that constraints ask for, kept up to date as the round places more.

use std::collections::BTreeMap;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use haggle_mesos::proto::AgentId;
use haggle_mesos::{Agent, Offer, Text};
use haggle_model::JobId;
use haggle_model::policy::{Count, Grouping, Measure};
use indexmap::{IndexMap, IndexSet};

use super::PendingJob;

/// The number of the group of agents that have no value.
const NO_VALUE: usize = 0;

/// Up to how many tasks a job's counts are made again, rather than kept while other jobs are asked about.
const FEW_TASKS: usize = 8;

/// The groups of each grouping that some policy has asked for in this round.
#[derive(Default)]
pub(super) struct TaskCounts(IndexMap<Grouping, Groups, RandomState>);

/// The agents that have one value under one grouping, such as one rack.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Group {
    grouping: GroupingId,
    number: usize,
}

/// Names one of the groupings in [`TaskCounts`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct GroupingId(usize);

/// One grouping's groups, and the tasks that one job has in them.
#[derive(Default)]
struct Groups {
    /// A group's number is one more than the index of its value.
    values: IndexSet<Text, RandomState>,
    /// The number of each offer's group, once it has been looked up.
    by_position: Vec<Option<usize>>,
    tasks: JobCounts,
    /// The tasks of the other jobs that have been asked about. Under a `queue` policy, jobs take turns.
    other_jobs: HashMap<JobId, JobCounts>,
}

/// The tasks of the job that was last asked about.
#[derive(Default)]
struct JobCounts {
    job: Option<JobId>,
    /// How many of the job's placements have been counted.
    seen: usize,
    by_group: HashMap<usize, GroupCounts>,
    agents: HashSet<AgentId>,
    /// For each number of tasks, how many groups with a value have that many.
    groups_by_tasks: BTreeMap<u64, u32>,
    /// The group of the oldest task on an agent with a value.
    first: Option<usize>,
}

#[derive(Clone, Copy, Default)]
struct GroupCounts {
    tasks: u64,
    agents: u64,
}

#[expect(clippy::indexing_slicing, reason = "a `GroupingId` is an index, and none is removed")]
impl TaskCounts {
    /// Counts the tasks of `pending` by `grouping`. The other methods are then about that job.
    pub(super) fn update(&mut self, grouping: &Grouping, pending: &PendingJob) -> GroupingId {
        let index = match self.0.get_index_of(grouping) {
            Some(index) => index,
            None => self.0.insert_full(grouping.clone(), Groups::default()).0,
        };
        let groups = &mut self.0[index];
        if groups.tasks.job != Some(pending.id) {
            let own = groups.other_jobs.remove(&pending.id).unwrap_or_default();
            let other =
                std::mem::replace(&mut groups.tasks, JobCounts { job: Some(pending.id), ..own });
            if let Some(id) = other.job.filter(|_| other.seen > FEW_TASKS) {
                groups.other_jobs.insert(id, other);
            }
        }
        for agent in pending.placements.iter().skip(groups.tasks.seen) {
            let number = groups.number_of(grouping, agent);
            groups.tasks.add(number, agent);
        }
        GroupingId(index)
    }

    /// Drops the counts, so that [`Self::update`] starts from the job's first task.
    pub(super) fn forget(&mut self) {
        self.0.clear();
    }

    /// The group of the offer at `position`.
    pub(super) fn group_at(&mut self, id: GroupingId, offers: &[Offer], position: usize) -> Group {
        let mut number = NO_VALUE;
        if let Some((grouping, groups)) = self.0.get_index_mut(id.0)
            && let Some(offer) = offers.get(position)
        {
            groups.by_position.resize(offers.len(), None);
            number = match groups.by_position[position] {
                Some(number) => number,
                None => groups.number_of(grouping, offer.agent()),
            };
            groups.by_position[position] = Some(number);
        }
        Group { grouping: id, number }
    }

    /// The value of `count` for the agents of `group`.
    pub(super) fn value(&self, count: &Count, group: Group) -> u64 {
        let tasks = &self.0[group.grouping.0].tasks;
        let here = tasks.by_group.get(&group.number).copied().unwrap_or_default();
        match count.of {
            Measure::Tasks => here.tasks,
            Measure::Agents => here.agents,
            Measure::Skew if group.number == NO_VALUE => 0,
            Measure::Skew => here.tasks.saturating_sub(tasks.least(count.groups)),
            Measure::Elsewhere => tasks.first.is_some_and(|first| first != group.number).into(),
            Measure::Ungrouped => tasks.has_ungrouped().into(),
        }
    }

    /// All that `count` depends on besides the tasks in the group itself, as one number.
    pub(super) fn version(&self, count: &Count, id: GroupingId) -> u64 {
        let tasks = &self.0[id.0].tasks;
        match count.of {
            Measure::Tasks | Measure::Agents => 0,
            Measure::Skew => tasks.least(count.groups),
            Measure::Elsewhere => tasks.first.unwrap_or(NO_VALUE) as u64,
            Measure::Ungrouped => tasks.has_ungrouped().into(),
        }
    }

    /// The groups in which the job has a task, in no order.
    pub(super) fn used_groups(&self, id: GroupingId) -> impl Iterator<Item = Group> {
        self.0[id.0].tasks.by_group.keys().map(move |&number| Group { grouping: id, number })
    }
}

impl Group {
    /// The group's number within its grouping.
    pub(super) fn number(self) -> usize {
        self.number
    }
}

impl Groups {
    fn number_of(&mut self, grouping: &Grouping, agent: &Agent) -> usize {
        match grouping.value_of(agent) {
            Some(value) => self.values.insert_full(value).0 + 1,
            None => NO_VALUE,
        }
    }
}

impl JobCounts {
    /// Counts one more task, on `agent` in the group with this `number`.
    fn add(&mut self, number: usize, agent: &Agent) {
        self.seen += 1;
        let counts = self.by_group.entry(number).or_default();
        let before = counts.tasks;
        counts.tasks += 1;
        counts.agents += u64::from(self.agents.insert(agent.id.clone()));
        if number == NO_VALUE {
            return;
        }
        self.first.get_or_insert(number);
        *self.groups_by_tasks.entry(before + 1).or_default() += 1;
        match self.groups_by_tasks.get_mut(&before) {
            Some(groups) if *groups > 1 => *groups -= 1,
            _ => _ = self.groups_by_tasks.remove(&before),
        }
    }

    /// The tasks in the least used group that has a value, if the job is expected to use `groups`.
    fn least(&self, groups: u32) -> u64 {
        let used = self.by_group.len() - usize::from(self.has_ungrouped());
        match self.groups_by_tasks.first_key_value() {
            Some((&least, _)) if used >= groups as usize => least,
            _ => 0,
        }
    }

    fn has_ungrouped(&self) -> bool {
        self.by_group.contains_key(&NO_VALUE)
    }
}
