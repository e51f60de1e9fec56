//! What must hold during a run, and after it. These checks go by what the master has, not by what haggle believes.

use std::collections::{BTreeMap, BTreeSet};

use haggle_engine::VolumeHandling;
use haggle_mesos::proto::Resource;
use haggle_model::{JobState, KEY_LABEL, TENANT_LABEL, Usage};
use haggle_resources::Scalar;
use haggle_sim::Task;

use super::{Command, FRAMEWORK_CAP, HIDDEN_AGENT, Happening, Kind, POOL_TOTAL, Run, TASK_CPUS};

impl Run {
    pub(super) fn check_no_instance_runs_twice(&self) {
        for (instance, tasks) in self.tasks_by_instance() {
            let running = tasks.iter().filter(|task| self.is_surely_running(task));
            assert!(running.count() <= 1, "{instance} runs twice");
        }
    }

    /// No reservation is made twice over, no instance has two volumes, and a volume disappears only
    /// if the user has asked for that.
    pub(super) fn check_reservations_and_volumes(&mut self) {
        let mut volumes = BTreeMap::new();
        let reserved = self.reserved();
        for resource in &reserved {
            if resource.name == "cpus" {
                assert_eq!(resource.amount().unwrap().scalar(), TASK_CPUS, "{resource:?}");
                self.world.faults.note(Happening::Reserve);
            }
            if let Some(id) = resource.volume_id() {
                let tenant = resource.label(TENANT_LABEL).unwrap().to_owned();
                assert!(
                    !volumes.values().any(|other| *other == tenant),
                    "{tenant} has two volumes"
                );
                volumes.insert(id.to_owned(), tenant);
                self.world.faults.note(Happening::VolumeCreated);
            }
        }
        for (id, tenant) in &self.volumes {
            if !volumes.contains_key(id) {
                let (job, _instance) = tenant.split_once('/').unwrap();
                let was_asked =
                    matches!(self.intents[job].command, Command::Delete(VolumeHandling::Destroy));
                assert!(was_asked, "the volume of {tenant} was destroyed unasked");
                self.world.faults.note(Happening::VolumeDestroyed);
            }
        }
        self.volumes = volumes;
    }

    pub(super) fn check_framework_keeps_to_its_rule(&mut self) {
        let Some(framework) = self.world.frameworks.first() else { return };
        for offer in &framework.shown {
            assert_ne!(
                offer.hostname, HIDDEN_AGENT,
                "the framework saw an offer that its rule hides"
            );
        }
        let mut used = Usage::default();
        for task in self.world.master.tasks() {
            if task.framework == *framework.proxy.id() && self.is_surely_running(task) {
                used += Usage::of(&task.info.resources);
            }
        }
        assert!(used.cpus <= FRAMEWORK_CAP, "the framework uses {} cpus", used.cpus);
        if used.cpus == FRAMEWORK_CAP {
            self.world.faults.note(Happening::FrameworkAtCap);
        }
    }

    pub(super) fn check_jobs_have_converged(&self) {
        let world = &self.world;
        assert!(world.master.invalid_tasks().is_empty() && world.master.outstanding_offers() == 0);
        let was_partitioned = !self.cut_off.is_empty();
        let tasks_by_instance = self.tasks_by_instance();
        for (&name, intent) in &self.intents {
            let running = world.running(name).len();
            if let Command::Delete(_) = intent.command {
                let mut stored_jobs = world.stored.scheduler.jobs.values();
                let is_stored = stored_jobs.any(|(desired, _)| desired.job.name.as_str() == name);
                assert!(running == 0 && !is_stored, "{name} has outlived its deletion");
                continue;
            }
            let instances =
                tasks_by_instance.iter().filter(|(instance, _)| instance.starts_with(name));
            let starts: Vec<usize> = instances.map(|(_, tasks)| tasks.len()).collect();
            match (intent.kind, intent.command, world.state(name)) {
                (Kind::Batch, _, JobState::Finished) => {
                    assert_eq!((starts, running), (vec![1, 1], 0), "{name}");
                }
                (Kind::Batch, _, JobState::Lost) => {
                    assert!(was_partitioned && starts.iter().all(|&count| count == 1), "{name}");
                }
                (Kind::Batch, _, state) => panic!("{name} is left {state:?}"),
                (_, Command::Kill, JobState::Killed) | (_, Command::Scale(0), JobState::Idle) => {
                    assert_eq!(running, 0, "{name}");
                }
                (_, Command::Scale(instances), JobState::Running) => {
                    assert_eq!(running, instances as usize, "{name}");
                }
                (_, Command::Submit, JobState::Running) => {
                    assert!(running == 2 && (starts == [1, 1] || was_partitioned), "{name}");
                }
                (_, _, state) => panic!("{name} is left {state:?}"),
            }
        }
    }

    /// Each instance that should have a reservation has exactly one, the pool is at its total, and
    /// nothing else is reserved but the volumes that are to be kept.
    pub(super) fn check_reservations_have_converged(&mut self) {
        let mut expected = Vec::new();
        for (name, intent) in
            self.intents.iter().filter(|(_, intent)| intent.kind == Kind::Stateful)
        {
            let instances = match intent.command {
                Command::Submit => 2,
                Command::Scale(instances) => instances,
                Command::Kill | Command::Delete(_) => 0,
            };
            for instance in 0..instances {
                let tenant = format!("{name}/{instance}");
                assert!(
                    self.volumes.values().any(|owner| *owner == tenant),
                    "{tenant} has no volume"
                );
                expected.push(format!("{tenant} cpus"));
                expected.push(format!("{tenant} mem"));
            }
        }
        let reserved = self.reserved();
        let mut actual = Vec::new();
        let mut pool = Scalar::ZERO;
        for resource in reserved.iter().filter(|resource| resource.volume_id().is_none()) {
            match resource.label(TENANT_LABEL) {
                Some(tenant) => actual.push(format!("{tenant} {}", resource.name)),
                None => pool += resource.amount().unwrap().scalar(),
            }
        }
        actual.sort();
        assert_eq!(actual, expected, "the instances' reservations");
        let has_pool = !self.world.frameworks.is_empty();
        assert_eq!(pool, if has_pool { POOL_TOTAL } else { Scalar::ZERO }, "the pool's cpus");

        for tenant in self.volumes.values() {
            let (job, _instance) = tenant.split_once('/').unwrap();
            if let Command::Delete(handling) = self.intents[job].command {
                assert_eq!(handling, VolumeHandling::Keep, "the volume of {tenant} is left");
                self.world.faults.note(Happening::VolumeKept);
            }
        }

        let reservations = self.world.scheduler.reservations();
        let holdings = reservations.holdings().filter(|holding| !holding.resources().is_empty());
        let keys_on_record: BTreeSet<&str> = holdings.map(|holding| &*holding.key).collect();
        let keys_in_mesos =
            reserved.iter().filter_map(|resource| resource.label(KEY_LABEL)).collect();
        assert_eq!(keys_on_record, keys_in_mesos);
        assert_eq!(reservations.orphans().count(), 0);

        let accepts = self.world.sent.iter().flat_map(|call| &call.accept);
        if accepts
            .flat_map(|accept| &accept.operations)
            .any(|operation| operation.unreserve.is_some())
        {
            self.world.faults.note(Happening::Unreserve);
        }
    }

    /// Every task that the scheduler has started, by its id without the attempt's number.
    fn tasks_by_instance(&self) -> BTreeMap<&str, Vec<&Task>> {
        let mut instances = BTreeMap::<_, Vec<_>>::new();
        for task in self.world.master.tasks() {
            if task.framework == *self.world.framework_id() {
                let (instance, _attempt) = task.info.task_id.value.rsplit_once('.').unwrap();
                instances.entry(instance).or_default().push(task);
            }
        }
        instances
    }

    /// Whether `task` runs, on an agent where haggle has had no cause to give it up.
    fn is_surely_running(&self, task: &Task) -> bool {
        task.is_running() && !self.cut_off.contains(task.info.agent_id.value.as_str())
    }

    /// The resources that haggle has reserved, on all agents.
    fn reserved(&self) -> Vec<Resource> {
        let master = &self.world.master;
        let mut reserved = Vec::new();
        for machine in master.machines() {
            let total =
                master.total_resources(machine, |resource| resource.label(KEY_LABEL).is_some());
            reserved.extend_from_slice(total.resources());
        }
        reserved
    }
}
