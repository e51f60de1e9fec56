//! Searching for the fewest and least costly tasks whose end lets a waiting task fit.

use std::collections::BTreeMap;

use haggle_sdk::{BusyAgent, NoOptions, QueueState, Remedy, RoomRequest, RunningTask};

use crate::rights::Rights;

/// How many steps the search may take on an agent, besides [`STEPS_PER_TASK`]. Trying a task is one step, and
/// weighing a victim is two. The first tries take the largest tasks, so there is a good answer early.
const STEPS_PER_AGENT: usize = 24;
/// How many more steps the search may take for each task on the agent.
const STEPS_PER_TASK: usize = 3;

/// What preempting some tasks costs. The least wins, and the fields are compared in this order.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
struct Cost {
    tasks: usize,
    /// The sum of the weighted shares of the tasks' queues, negated, so that whoever has most gives way.
    shares: f64,
    priorities: f64,
    /// The sum of the tasks' sizes, each as a fraction of the cluster.
    sizes: f64,
    /// For how many milliseconds the tasks have run, which is work that is lost.
    runtime: u64,
}

/// A depth-first search among the tasks of one agent.
struct Search<'a> {
    rights: &'a Rights<'a>,
    request: &'a RoomRequest<'a, NoOptions>,
    agent: &'a BusyAgent<'a, NoOptions>,
    /// The queues of the waiting task and of the agent's tasks, by index, as they would be after `chosen`.
    queues: BTreeMap<usize, QueueState>,
    /// What the agent would have free after `chosen`.
    free: Vec<u64>,
    chosen: Vec<usize>,
    best: Option<(Cost, Vec<usize>)>,
    most_victims: usize,
    steps_left: usize,
}

/// The cheapest victims on any one agent, if `rights` allow enough.
pub(crate) fn cheapest(
    rights: &Rights<'_>,
    request: &RoomRequest<'_, NoOptions>,
) -> Option<Remedy> {
    let mut best: Option<(Cost, Remedy)> = None;
    for (candidate, agent) in request.candidates.iter().enumerate() {
        let most_victims = best.as_ref().map_or(request.most_victims, |(cost, _)| cost.tasks);
        if let Some((cost, victims)) = Search::new(rights, request, agent, most_victims).run()
            && best.as_ref().is_none_or(|(known, _)| cost < *known)
        {
            best = Some((cost, Remedy::Preempt { candidate, victims }));
        }
    }
    best.map(|(_, remedy)| remedy)
}

impl<'a> Search<'a> {
    fn new(
        rights: &'a Rights<'a>,
        request: &'a RoomRequest<'a, NoOptions>,
        agent: &'a BusyAgent<'a, NoOptions>,
        most_victims: usize,
    ) -> Self {
        let job = &request.job;
        let mut own = rights.cluster.queues[job.queue].clone();
        own.add(job.size);
        let mut queues = BTreeMap::from([(job.queue, own)]);
        for index in
            agent.tasks.iter().filter(|task| task.preemptible).filter_map(|task| task.queue)
        {
            queues.entry(index).or_insert_with(|| rights.cluster.queues[index].clone());
        }
        Self {
            rights,
            request,
            agent,
            queues,
            free: agent.free.clone(),
            chosen: Vec::new(),
            best: None,
            most_victims,
            steps_left: STEPS_PER_AGENT + STEPS_PER_TASK * agent.tasks.len(),
        }
    }

    fn run(mut self) -> Option<(Cost, Vec<usize>)> {
        let mut options = Vec::new();
        for index in 0..self.agent.tasks.len() {
            if let Some(gain) = self.gain(index) {
                options.push((-gain, self.cost(&[index]), index));
            }
        }
        options.sort_by(|one, other| one.partial_cmp(other).unwrap_or(std::cmp::Ordering::Equal));
        self.extend(&options.into_iter().map(|(_, _, index)| index).collect::<Vec<_>>());
        self.best
    }

    /// Tries each way to add some of `options` to the tasks that are chosen already.
    fn extend(&mut self, options: &[usize]) {
        if self.fits() {
            return self.consider_chosen();
        }
        let mut last_tried: Option<&RunningTask<'_, NoOptions>> = None;
        for (position, &index) in options.iter().enumerate() {
            if self.chosen.len() >= self.most_victims || self.steps_left == 0 {
                return;
            }
            // Equal tasks are in the order of their cost, so only the first is worth a try.
            let task = &self.agent.tasks[index];
            if last_tried
                .replace(task)
                .is_some_and(|last| (last.queue, last.size) == (task.queue, task.size))
            {
                continue;
            }
            self.steps_left -= 1;
            if self.gain(index).is_some() {
                self.end(index);
                self.chosen.push(index);
                self.extend(&options[position + 1..]);
                self.chosen.pop();
                self.restore(index);
            }
        }
    }

    /// Keeps the chosen tasks, without any that later ones have made needless, if they are the best so far.
    fn consider_chosen(&mut self) {
        self.steps_left = self.steps_left.saturating_sub(2 * self.chosen.len());
        let mut victims = Vec::new();
        let mut spared = Vec::new();
        for index in self.chosen.clone() {
            self.restore(index);
            if self.fits() {
                spared.push(index);
            } else {
                self.end(index);
                victims.push(index);
            }
        }
        let cost = self.cost(&victims);
        if self.rights.allows_result(&self.queues[&self.request.job.queue])
            && self.best.as_ref().is_none_or(|(known, _)| cost < *known)
        {
            self.most_victims = victims.len();
            self.best = Some((cost, victims));
        }
        for index in spared {
            self.end(index);
        }
    }

    /// How much of what is still lacking a task's end would free, as a sum of fractions. `None` if it would
    /// free nothing of that, or if the task may not be preempted.
    fn gain(&mut self, index: usize) -> Option<f64> {
        let task = &self.agent.tasks[index];
        let is_in_own_queue = task.queue == Some(self.request.job.queue);
        let mut shortfall = Vec::new();
        let mut gain = 0.0;
        for (at, &held) in task.size.iter().enumerate() {
            shortfall.push(self.shortfall(at));
            let lacking =
                self.shortfall(at).max(if is_in_own_queue { self.over_limit(at) } else { 0 });
            if lacking > 0 {
                gain += held.min(lacking) as f64 / lacking as f64;
            }
        }
        let queue = self.queues.get_mut(&task.queue?)?;
        (gain > 0.0 && self.rights.may_preempt(task, queue, &shortfall)).then_some(gain)
    }

    fn fits(&self) -> bool {
        (0..self.free.len()).all(|at| self.shortfall(at) == 0 && self.over_limit(at) == 0)
    }

    /// How much the agent lacks of the resource at this index.
    fn shortfall(&self, at: usize) -> u64 {
        self.request.job.size[at].saturating_sub(self.free[at])
    }

    /// By how much the waiting task would take its queue over its limit on the resource at this index.
    fn over_limit(&self, at: usize) -> u64 {
        let own = &self.queues[&self.request.job.queue];
        match own.limit[at] {
            Some(limit) if self.request.job.size[at] > 0 => own.used[at].saturating_sub(limit),
            _ => 0,
        }
    }

    fn end(&mut self, index: usize) {
        let task = &self.agent.tasks[index];
        for (free, held) in self.free.iter_mut().zip(task.size) {
            *free += held;
        }
        if let Some(queue) = task.queue.and_then(|queue| self.queues.get_mut(&queue)) {
            queue.remove(task.size);
        }
    }

    /// Undoes [`Self::end`].
    fn restore(&mut self, index: usize) {
        let task = &self.agent.tasks[index];
        for (free, held) in self.free.iter_mut().zip(task.size) {
            *free -= held;
        }
        if let Some(queue) = task.queue.and_then(|queue| self.queues.get_mut(&queue)) {
            queue.add(task.size);
        }
    }

    fn cost(&self, victims: &[usize]) -> Cost {
        let cluster = self.rights.cluster;
        let mut cost = Cost { tasks: victims.len(), ..Cost::default() };
        for task in victims.iter().map(|&index| &self.agent.tasks[index]) {
            cost.shares -= task.queue.map_or(0.0, |queue| cluster.share(&cluster.queues[queue]));
            cost.priorities += task.priority;
            cost.sizes += cluster.fraction(task.size);
            cost.runtime += cluster.now.saturating_sub(task.launched);
        }
        cost
    }
}
