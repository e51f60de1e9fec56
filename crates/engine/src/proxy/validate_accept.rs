//! Checking an ACCEPT against what the framework was shown, as a master checks it against the
//! offer.

use foldhash::HashMap;
use haggle_mesos::proto::offer::Operation;
use haggle_mesos::proto::offer::operation::Type;
use haggle_mesos::proto::{ExecutorId, ExecutorInfo, Resource, TaskInfo};
use haggle_mesos::{OperationKind, Resources};
use haggle_model::Usage;

/// How many more kinds of resource an ACCEPT may make than it was shown. Each kind makes the rest
/// of the check slower.
const MAX_NEW_KINDS: usize = 128;

/// A task in a LAUNCH or a LAUNCH_GROUP.
pub(super) struct LaunchedTask<'a> {
    pub(super) task: &'a TaskInfo,
    /// The executor that the task or its group names.
    pub(super) executor: Option<&'a ExecutorInfo>,
}

/// The tasks that `operation` launches.
pub(super) fn launched_tasks(operation: &Operation) -> Vec<LaunchedTask<'_>> {
    match (operation.r#type(), &operation.launch, &operation.launch_group) {
        (Type::Launch, Some(launch), _) => {
            let tasks = launch.task_infos.iter();
            tasks.map(|task| LaunchedTask { task, executor: task.executor.as_deref() }).collect()
        }
        (Type::LaunchGroup, _, Some(group)) => {
            let tasks = group.task_group.tasks.iter();
            tasks.map(|task| LaunchedTask { task, executor: Some(&group.executor) }).collect()
        }
        _ => Vec::new(),
    }
}

/// Checks that `operations`, applied in order, use only what was `shown` of the `offered`
/// resources. The error is for the framework, and says what is wrong with its ACCEPT.
///
/// `running_executor_usage` gives the resources of an executor that is running already. Such an executor
/// takes nothing from the offers, but the ACCEPT must not give it other resources.
pub(super) fn check<'a>(
    offered: impl IntoIterator<Item = &'a Resource>,
    shown: &[Resource],
    operations: &[Operation],
    running_executor_usage: impl Fn(&ExecutorInfo) -> Option<Usage>,
) -> Result<(), String> {
    let mut available = Available::new(offered, shown);
    // The sizes of the executors that this ACCEPT starts.
    let mut started = HashMap::<&ExecutorId, Usage>::default();
    for operation in operations {
        if operation.r#type() == Type::Unknown {
            return Err("it has an operation of an unknown type".to_owned());
        }
        for LaunchedTask { task, executor } in launched_tasks(operation) {
            let mut executor_resources: &[Resource] = &[];
            if let Some(executor) = executor {
                let id = &executor.executor_id;
                let size = Usage::of(&executor.resources);
                match running_executor_usage(executor).or_else(|| started.get(id).copied()) {
                    None => {
                        started.insert(id, size);
                        executor_resources = &executor.resources;
                    }
                    Some(known_size) if known_size == size => {}
                    Some(_) => {
                        return Err(format!(
                            "it gives the executor `{id}` other resources than it has"
                        ));
                    }
                }
            }
            for resource in task.resources.iter().chain(executor_resources) {
                available.take_for_launch(resource)?;
            }
        }
        available.apply_conversions(operation)?;
        available.take_for_storage(operation)?;
    }
    Ok(())
}

/// What the rest of an ACCEPT may still use.
struct Available {
    /// What the framework was shown, as the operations so far have left it.
    left: Resources,
    /// What is in the master's offers, and was not shown to the framework.
    hidden: Resources,
    /// The most kinds of resource that `left` may have.
    max_kinds: usize,
}

impl Available {
    fn new<'a>(offered: impl IntoIterator<Item = &'a Resource>, shown: &[Resource]) -> Self {
        let offered = canonical_sum(offered);
        let left = canonical_sum(shown);
        let hidden = offered.without(left.resources()).unwrap_or(offered);
        let max_kinds = left.resources().len() + MAX_NEW_KINDS;
        Self { left, hidden, max_kinds }
    }

    /// Takes a resource for a task or an executor. A shared volume stays available, since several
    /// tasks can use it.
    fn take_for_launch(&mut self, resource: &Resource) -> Result<(), String> {
        self.take(resource)?;
        if resource.shared.is_some() {
            self.left.add(&resource.canonical());
        }
        Ok(())
    }

    /// Applies the RESERVE, UNRESERVE, CREATE and DESTROY in `operation`. Every body that the
    /// operation has is applied, whichever one its type names.
    fn apply_conversions(&mut self, operation: &Operation) -> Result<(), String> {
        // A RESERVE may name the resources that it consumes. If not, they follow from its result.
        let reserve_source = operation.reserve.as_ref().map(|reserve| reserve.source.as_slice());
        let reserve_source = reserve_source.unwrap_or_default();
        for resource in reserve_source {
            self.take(resource)?;
        }
        for (kind, resources) in OperationKind::all_of(operation) {
            let is_taken_already = kind == OperationKind::Reserve && !reserve_source.is_empty();
            for resource in resources {
                let (consumed, produced) = kind.exchange(&resource.canonical());
                if !is_taken_already {
                    self.take(&consumed)?;
                }
                // The master may drop this operation and carry on. A later launch on its result
                // would then be served from hidden resources of the same kind, so it must not be
                // allowed.
                if !self.hidden.has_kind(&produced) {
                    self.left.add(&produced);
                }
                if self.left.resources().len() > self.max_kinds {
                    return Err(format!("it makes over {MAX_NEW_KINDS} kinds of resource"));
                }
            }
        }
        Ok(())
    }

    /// Takes what the GROW_VOLUME, SHRINK_VOLUME, CREATE_DISK and DESTROY_DISK in `operation`
    /// consume. Their results cannot be used in the same ACCEPT.
    fn take_for_storage(&mut self, operation: &Operation) -> Result<(), String> {
        if let Some(grow) = &operation.grow_volume {
            self.take(&grow.volume)?;
            self.take(&grow.addition)?;
        }
        if let Some(shrink) = &operation.shrink_volume {
            self.take(&shrink.volume)?;
        }
        if let Some(create) = &operation.create_disk {
            self.take(&create.source)?;
        }
        if let Some(destroy) = &operation.destroy_disk {
            self.take(&destroy.source)?;
        }
        Ok(())
    }

    fn take(&mut self, resource: &Resource) -> Result<(), String> {
        if resource.amount().is_ok_and(|amount| amount.is_empty()) {
            return Ok(());
        }
        match self.left.without([&resource.canonical()]) {
            Some(rest) => {
                self.left = rest;
                Ok(())
            }
            None => Err(self.describe_shortage(resource)),
        }
    }

    /// The error for an ACCEPT that uses `wanted`, of which too little is left.
    fn describe_shortage(&self, wanted: &Resource) -> String {
        let same_name = self.left.resources().iter().filter(|left| left.name == wanted.name);
        let same_name: Vec<String> = same_name.map(ToString::to_string).collect();
        let left = if same_name.is_empty() { "none".to_owned() } else { same_name.join(" ") };
        format!(
            "it uses {wanted}, which is more than available: {left} is left of what was offered"
        )
    }
}

/// The sum of `resources`, each in its canonical form.
fn canonical_sum<'a>(resources: impl IntoIterator<Item = &'a Resource>) -> Resources {
    let mut sum = Resources::default();
    for resource in resources {
        sum.add(&resource.canonical());
    }
    sum
}
