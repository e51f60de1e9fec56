//! Queues, fair share and preemption.

mod fair_share;
mod frameworks;
mod reclaim;
mod rogues;
mod storms;

use std::sync::Arc;
use std::time::Duration;

use haggle_engine::Config;
use haggle_engine::proxy::Registration;
use haggle_engine::virtual_time::{Faults, NoFaults};
use haggle_mesos::proto::TaskState::{TaskKilling, TaskRunning, TaskStaging, TaskStarting};
use haggle_mesos::proto::scheduler::Event;
use haggle_mesos::proto::{FrameworkInfo, Resource, TaskInfo};
use haggle_mesos::{Encoding, Raw, call};
use haggle_model::{Amounts, PolicySet};
use haggle_resources::{Amount, Scalar};
use haggle_sim::Master;

use crate::support::catalog;
use crate::support::world::World;

/// The start of a config file under which both stock policies are in service.
const STOCK: &str = "stages = { queue = 'fair-share', preemption = 'reclaim' }\n";

fn policy_set(config: &str) -> Arc<PolicySet> {
    Arc::new(catalog(config).policy_set().unwrap())
}

/// A world under the stock policies and the `rest` of a config file.
fn world(machines: &[&str], rest: &str) -> World {
    world_with(machines, policy_set(&format!("{STOCK}{rest}")), NoFaults)
}

/// A world with a gateway, whose scheduler has the role `web` and knows the agents' totals.
fn world_with<F: Faults<Master>>(
    machines: &[&str],
    policy_set: Arc<PolicySet>,
    faults: F,
) -> World<F> {
    let config = Config { roles: vec!["web".to_owned()], has_gateway: true, ..Config::default() };
    let mut world = World::with_faults(machines, config, policy_set, faults);
    world.learn_totals();
    world
}

impl<F: Faults<Master>> World<F> {
    /// How many tasks each of `jobs` has running.
    fn counts<const N: usize>(&self, jobs: [&str; N]) -> [usize; N] {
        jobs.map(|job| self.running(job).len())
    }

    /// The job of each task that has been preempted, in that order.
    fn victims(&self) -> Vec<&str> {
        self.preemptions.iter().map(|preemption| preemption.job.as_str()).collect()
    }

    /// What the tasks whose names start with `prefix` hold, by the master's account.
    fn held_by(&self, prefix: &str) -> Amounts {
        let live = self.master.tasks().filter(|task| {
            matches!(task.state, TaskStaging | TaskStarting | TaskRunning | TaskKilling)
                && task.info.name.starts_with(prefix)
        });
        Amounts::of(live.flat_map(|task| &task.info.resources))
    }

    /// Adds a framework that launches a task of one cpu on each offer that has one. The tasks have its name.
    pub(super) fn add_greedy_framework(&mut self, name: &str, command: &'static str) {
        let info = FrameworkInfo {
            name: name.into(),
            role: Some("web".into()),
            ..FrameworkInfo::default()
        };
        let subscribe = Raw::new(Encoding::Protobuf, &call::subscribe(info));
        self.add_framework(Registration::new(subscribe, Encoding::Protobuf).unwrap());
        let name = name.to_owned();
        let mut launches = 0;
        let script = move |event: &Event| {
            let mut calls = Vec::new();
            for offer in event.offers.iter().flat_map(|offers| &offers.offers) {
                if Amounts::of(&offer.resources).get("cpus") < Scalar::ONE {
                    calls.push(call::decline(vec![offer.id.clone()], None));
                    continue;
                }
                launches += 1;
                let mut task = TaskInfo {
                    name: name.as_str().into(),
                    task_id: format!("{name}-{launches}").into(),
                    agent_id: offer.agent_id.clone(),
                    resources: vec![Resource::new("cpus", &Amount::Scalar(Scalar::ONE))],
                    ..TaskInfo::default()
                };
                task.command.get_or_insert_default().value = Some(command.into());
                calls.push(call::accept(
                    offer.id.clone(),
                    vec![call::launch(vec![task])],
                    Some(Duration::ZERO),
                ));
            }
            calls
        };
        self.frameworks.last_mut().unwrap().script = Some(Box::new(script));
    }
}
