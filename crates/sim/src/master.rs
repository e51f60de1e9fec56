use std::collections::{BTreeMap, BTreeSet};

use haggle_mesos::event::{
    of, {self as events},
};
use haggle_mesos::proto::scheduler::{Call, Event, call, event};
use haggle_mesos::proto::task_status::Reason;
use haggle_mesos::proto::{
    AgentId, ExecutorId, ExecutorInfo, Offer, OperationId, OperationState, OperationStatus, TaskId,
    TaskInfo, TaskState, TaskStatus, Uuid,
};
use haggle_mesos::{OperationKind, Resources};
use serde_json::json;

use crate::allocator::Allocator;
use crate::tasks::{RESEND_AFTER, status};
use crate::{Machine, Task};

/// The master and its agents, without I/O. Times are in milliseconds.
#[derive(Default)]
pub struct Master {
    allocator: Allocator,
    tasks: BTreeMap<TaskId, Task>,
    executors: BTreeMap<ExecutorId, ExecutorInfo>,
    /// Operations that are done but not acknowledged, and when each is next reported.
    operations: BTreeMap<OperationId, (AgentId, u64)>,
    subscribed: bool,
    removed: bool,
    events: Vec<Event>,
    /// Tasks that were refused as invalid.
    invalid: BTreeSet<TaskId>,
}

impl Master {
    /// A master with these agents.
    pub fn new(machines: impl IntoIterator<Item = Machine>) -> Self {
        let mut master = Self::default();
        master
            .allocator
            .machines
            .extend(machines.into_iter().map(|machine| (machine.id.clone(), machine)));
        master
    }

    /// Adds an agent.
    pub fn add_machine(&mut self, machine: Machine) {
        self.allocator.machines.insert(machine.id.clone(), machine);
    }

    /// Takes a call from the framework.
    pub fn handle_call(&mut self, now: u64, call: Call) {
        if let Some(subscribe) = call.subscribe {
            self.subscribe(subscribe.framework_info.all_roles());
        } else if !self.subscribed {
            // A real master answers 403.
        } else if call.r#type() == call::Type::Teardown {
            self.remove_framework();
        } else if let Some(accept) = call.accept {
            self.accept(now, accept);
        } else if let Some(decline) = call.decline {
            for offer in Vec::from_iter(
                decline.offer_ids.iter().filter_map(|id| self.allocator.offers.remove(id)),
            ) {
                self.allocator.refuse(
                    now,
                    &offer,
                    offer.resources.iter().collect(),
                    decline.filters,
                );
            }
        } else if let Some(revive) = call.revive {
            self.allocator.revive(&revive.roles);
        } else if let Some(suppress) = call.suppress {
            self.allocator.suppressed.extend(suppress.roles.iter().map(String::from));
        } else if let Some(acknowledge) = call.acknowledge {
            self.tasks
                .get_mut(&acknowledge.task_id)
                .into_iter()
                .for_each(|it| it.acknowledge(&acknowledge.uuid));
        } else if let Some(kill) = call.kill {
            self.kill(&kill.task_id, &kill.agent_id.unwrap_or_default());
        } else if let Some(shutdown) = call.shutdown {
            let executor = self.executors.remove(&shutdown.executor_id).unwrap_or_default();
            self.allocator.recover(&shutdown.agent_id, &executor.resources.iter().collect());
        } else if let Some(reconcile) = call.reconcile {
            self.reconcile(reconcile.tasks);
        } else if let Some(acknowledge) = call.acknowledge_operation_status {
            self.operations.remove(&acknowledge.operation_id);
        } else if let Some(reconcile) = call.reconcile_operations {
            for asked in reconcile.operations {
                let state = match self.allocator.machines.get(&asked.agent_id.unwrap_or_default()) {
                    Some(machine) if !machine.reachable => OperationState::OperationUnreachable,
                    _ if self.operations.contains_key(&asked.operation_id) => {
                        OperationState::OperationFinished
                    }
                    _ => OperationState::OperationUnknown,
                };
                self.events.push(feedback(asked.operation_id, state, None));
            }
        }
    }

    /// Lets tasks end and makes offers, and gives the events that are due.
    pub fn poll(&mut self, now: u64) -> Vec<Event> {
        let mut updates = Vec::new();
        for task in self.tasks.values_mut() {
            task.meet_fate(now)
                .into_iter()
                .for_each(|freed| self.allocator.recover(&task.info.agent_id, &freed));
            let reachable =
                self.allocator.machines.get(&task.info.agent_id).is_some_and(|it| it.reachable);
            updates.extend((reachable && self.subscribed).then(|| task.poll_update(now)).flatten());
        }
        updates.into_iter().for_each(|status| self.update(status));
        for (id, (agent, due)) in
            self.operations.iter_mut().filter(|(_, it)| self.subscribed && it.1 <= now)
        {
            *due = now + RESEND_AFTER;
            self.events.push(feedback(
                id.clone(),
                OperationState::OperationFinished,
                Some(agent.clone()),
            ));
        }
        let offers = if self.subscribed { self.allocator.allocate(now) } else { Vec::new() };
        if !offers.is_empty() {
            self.events.push(events::offers(offers));
        }
        std::mem::take(&mut self.events)
    }

    /// The stream breaks, as it also does in a failover: offers are void, and filters are forgotten.
    pub fn disconnect(&mut self) {
        self.subscribed = false;
        self.events.clear();
        self.allocator.rescind(|_| true);
        self.allocator.revive(&[]);
    }

    /// Takes back the offers that `chosen` picks.
    pub fn rescind(&mut self, chosen: impl Fn(&Offer) -> bool) {
        for offer_id in self.allocator.rescind(chosen) {
            self.events.push(events::rescind(offer_id));
        }
    }

    /// Cuts an agent off, or lets it back. Its tasks go on meanwhile.
    pub fn set_reachable(&mut self, agent: &AgentId, reachable: bool) {
        self.allocator
            .machines
            .get_mut(agent)
            .into_iter()
            .for_each(|machine| machine.reachable = reachable);
        self.rescind(|offer| offer.agent_id == *agent);
        if self.subscribed && !reachable {
            let failure =
                Some(event::Failure { agent_id: Some(agent.clone()), ..Default::default() });
            self.events.push(Event { failure, ..of(event::Type::Failure) });
        }
        let there = self
            .tasks
            .values()
            .filter(|it| it.info.agent_id == *agent && it.known_state().is_some());
        for id in Vec::from_iter(there.map(|task| task.info.task_id.clone())) {
            self.answer(&id, agent);
        }
    }

    /// Ends a task, if it is running.
    pub fn end_task(&mut self, id: &TaskId, state: TaskState) {
        let Some(task) = self.tasks.get_mut(id) else { return };
        task.end(state)
            .into_iter()
            .for_each(|freed| self.allocator.recover(&task.info.agent_id, &freed));
    }

    /// Kills every task, and refuses the framework's id from now on.
    pub fn remove_framework(&mut self) {
        for id in Vec::from_iter(self.tasks.keys().cloned()) {
            self.end_task(&id, TaskState::TaskKilled);
        }
        self.removed = true;
        self.subscribe(Vec::new());
    }

    /// Every task that was ever started.
    pub fn tasks(&self) -> impl Iterator<Item = &Task> {
        self.tasks.values()
    }

    /// The tasks that were refused with TASK_ERROR.
    pub fn invalid_tasks(&self) -> &BTreeSet<TaskId> {
        &self.invalid
    }

    /// The agents.
    pub fn machines(&self) -> impl Iterator<Item = &Machine> {
        self.allocator.machines.values()
    }

    /// The agents as `/master/slaves` lists them.
    pub(crate) fn list_agents(&self) -> serde_json::Value {
        let (mut used, mut offered) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        self.tasks()
            .filter(|task| task.is_running())
            .for_each(|it| used.entry(&it.info.agent_id).or_default().extend(&it.info.resources));
        self.allocator
            .offers
            .values()
            .for_each(|it| offered.entry(&it.agent_id).or_default().extend(&it.resources));
        let agents = self.machines().map(|machine| {
            let [used, offered] = [&mut used, &mut offered].map(|it| it.remove(&machine.id).unwrap_or_default());
            let all = machine.free.resources().iter().chain(offered).chain(used.clone());
            let (unreserved, reserved): (Vec<_>, Vec<_>) = all.partition(|it| it.reservations.is_empty());
            let attributes = machine.attributes.iter().filter_map(|it| Some((&it.name, it.value()?.to_string())));
            json!({"id": machine.id.value, "hostname": machine.id.value, "active": machine.reachable,
                "attributes": BTreeMap::from_iter(attributes), "used_resources_full": used,
                "unreserved_resources_full": unreserved, "reserved_resources_full": {"all": reserved}})
        });
        json!({"slaves": Vec::from_iter(agents)})
    }

    /// Drops the tasks whose end has been acknowledged, as a real master does.
    pub fn forget_ended_tasks(&mut self) {
        self.tasks.retain(|_, task| task.known_state().is_some());
    }

    /// How many offers have been neither answered nor taken back.
    pub fn outstanding_offers(&self) -> usize {
        self.allocator.offers.len()
    }

    /// Whether `role` is suppressed.
    pub fn is_suppressed(&self, role: &str) -> bool {
        self.allocator.suppressed.contains(role)
    }

    fn subscribe(&mut self, roles: Vec<String>) {
        self.disconnect();
        if self.removed {
            return self.events.push(events::error("Framework has been removed"));
        }
        (self.subscribed, self.allocator.roles) = (true, roles);
        let subscribed =
            Some(event::Subscribed { framework_id: "simulated".into(), ..Default::default() });
        self.events.push(Event { subscribed, ..of(event::Type::Subscribed) });
    }

    fn accept(&mut self, now: u64, accept: call::Accept) {
        let offer = accept.offer_ids.first().and_then(|id| self.allocator.offers.remove(id));
        let mut left: Resources = offer.iter().flat_map(|offer| &offer.resources).collect();
        for operation in accept.operations {
            if let Some(((conversion, named), id)) =
                OperationKind::of(&operation).zip(operation.id.clone())
            {
                let (taken, made): (Vec<_>, Vec<_>) =
                    named.iter().map(|it| conversion.exchange(it)).unzip();
                match offer.as_ref().zip(left.without(&taken)) {
                    Some((offer, rest)) => {
                        left = rest;
                        left.extend(&made);
                        self.operations.insert(id, (offer.agent_id.clone(), now));
                    }
                    None => self.events.push(feedback(id, OperationState::OperationError, None)),
                }
            }
            for task in operation.launch.into_iter().flat_map(|launch| launch.task_infos) {
                match offer.as_ref().map(|_| self.launch(now, &task, &left)) {
                    Some(Some(rest)) => left = rest,
                    Some(None) => {
                        self.invalid.insert(task.task_id.clone());
                        self.update(status(
                            &task.task_id,
                            &task.agent_id,
                            TaskState::TaskError,
                            Some(Reason::TaskInvalid),
                        ));
                    }
                    None => self.update(status(
                        &task.task_id,
                        &task.agent_id,
                        TaskState::TaskDropped,
                        Some(Reason::InvalidOffers),
                    )),
                }
            }
        }
        offer
            .into_iter()
            .for_each(|offer| self.allocator.refuse(now, &offer, left.clone(), accept.filters));
    }

    /// Gives what the task leaves of `offered`, unless it is invalid.
    fn launch(&mut self, now: u64, task: &TaskInfo, offered: &Resources) -> Option<Resources> {
        let mut left =
            offered.without(&task.resources).filter(|_| !self.tasks.contains_key(&task.task_id))?;
        if let Some(executor) = task.executor.as_deref() {
            match self.executors.get(&executor.executor_id) {
                Some(running) if running != executor => return None,
                Some(_) => {}
                None => left = left.without(&executor.resources)?,
            }
            self.executors.insert(executor.executor_id.clone(), executor.clone());
        }
        self.tasks.insert(task.task_id.clone(), Task::start(now, task.clone()));
        Some(left)
    }

    fn kill(&mut self, id: &TaskId, agent: &AgentId) {
        let reachable = self.allocator.machines.get(agent).is_some_and(|machine| machine.reachable);
        match self.tasks.get(id).and_then(Task::known_state) {
            Some(_) if reachable => self.end_task(id, TaskState::TaskKilled),
            _ => self.answer(id, agent),
        }
    }

    fn reconcile(&mut self, asked: Vec<call::reconcile::Task>) {
        let mut asked: Vec<_> =
            asked.into_iter().map(|it| (it.task_id, it.agent_id.unwrap_or_default())).collect();
        if asked.is_empty() {
            let known = self.tasks.values().filter(|task| task.known_state().is_some());
            asked.extend(known.map(|task| (task.info.task_id.clone(), task.info.agent_id.clone())));
        }
        asked.iter().for_each(|(id, agent)| self.answer(id, agent));
    }

    fn answer(&mut self, id: &TaskId, agent: &AgentId) {
        let state = match self.allocator.machines.get(agent) {
            None => TaskState::TaskUnknown,
            Some(machine) if !machine.reachable => TaskState::TaskUnreachable,
            Some(_) => {
                self.tasks.get(id).and_then(Task::known_state).unwrap_or(TaskState::TaskGone)
            }
        };
        self.update(status(id, agent, state, Some(Reason::Reconciliation)));
    }

    fn update(&mut self, status: TaskStatus) {
        if self.subscribed {
            self.events.push(events::update(status));
        }
    }
}

/// With an agent, it must be acknowledged.
fn feedback(id: OperationId, state: OperationState, agent_id: Option<AgentId>) -> Event {
    let uuid = agent_id.as_ref().map(|_| Uuid { value: id.value.as_bytes().into() });
    let status = OperationStatus {
        operation_id: Some(id),
        state: state.into(),
        agent_id,
        uuid,
        ..Default::default()
    };
    events::operation_update(status)
}
