//! Checking an ACCEPT against what the framework was shown, as a master checks it against the offer.

use haggle_mesos::proto::offer::Operation;
use haggle_mesos::proto::offer::operation::Type;
use haggle_mesos::proto::{ExecutorId, ExecutorInfo, Resource, TaskInfo};
use haggle_mesos::{Bag, Conversion};

/// The tasks that `operation` launches, each with its executor.
pub(super) fn tasks(operation: &Operation) -> Vec<(&TaskInfo, Option<&ExecutorInfo>)> {
    match (operation.r#type(), &operation.launch, &operation.launch_group) {
        (Type::Launch, Some(launch), _) => {
            launch.task_infos.iter().map(|task| (task, task.executor.as_deref())).collect()
        }
        (Type::LaunchGroup, _, Some(group)) => {
            group.task_group.tasks.iter().map(|task| (task, Some(&group.executor))).collect()
        }
        _ => Vec::new(),
    }
}

/// Applies `operations` in order to `shown`, or says what one of them uses that is not there. An
/// executor that `is_running` takes nothing more.
pub(super) fn check<'a>(
    shown: impl IntoIterator<Item = &'a Resource>,
    operations: &[Operation],
    is_running: impl Fn(&ExecutorId) -> bool,
) -> Result<(), String> {
    let mut purse = Purse(Bag::default());
    shown.into_iter().for_each(|resource| purse.0.add(&resource.canonical()));
    let mut started = foldhash::HashSet::default();
    for operation in operations {
        if operation.r#type() == Type::Unknown {
            return Err("it has an operation of an unknown type".to_owned());
        }
        for (task, executor) in tasks(operation) {
            let new = executor
                .filter(|it| !is_running(&it.executor_id) && started.insert(&it.executor_id));
            let resources = task.resources.iter().chain(new.iter().flat_map(|it| &it.resources));
            resources.into_iter().try_for_each(|resource| purse.share(resource))?;
        }
        purse.convert(operation)?;
    }
    Ok(())
}

struct Purse(Bag);

impl Purse {
    /// Every body that the operation has is charged, whichever its type names.
    fn convert(&mut self, operation: &Operation) -> Result<(), String> {
        let source = operation.reserve.as_ref().map(|it| &it.source).filter(|it| !it.is_empty());
        source.into_iter().flatten().try_for_each(|resource| self.take(resource))?;
        for (conversion, named) in Conversion::all_of(operation) {
            for (taken, made) in named.iter().map(|it| conversion.exchange(&it.canonical())) {
                if conversion != Conversion::Reserve || source.is_none() {
                    self.take(&taken)?;
                }
                self.0.add(&made);
            }
        }
        let Operation { grow_volume, shrink_volume, create_disk, destroy_disk, .. } = operation;
        (grow_volume.iter().flat_map(|it| [&it.volume, &it.addition]))
            .chain(shrink_volume.iter().map(|it| &it.volume))
            .chain(create_disk.iter().map(|it| &it.source))
            .chain(destroy_disk.iter().map(|it| &it.source))
            .try_for_each(|resource| self.take(resource))
    }

    /// Several tasks can use one shared volume.
    fn share(&mut self, resource: &Resource) -> Result<(), String> {
        self.take(resource)?;
        resource.shared.iter().for_each(|_| self.0.add(&resource.canonical()));
        Ok(())
    }

    fn take(&mut self, resource: &Resource) -> Result<(), String> {
        if resource.amount().is_ok_and(|amount| amount.is_empty()) {
            return Ok(());
        }
        self.0 = self.0.without([&resource.canonical()]).ok_or_else(|| {
            let alike = self.0.resources().iter().filter(|it| it.name == resource.name);
            let left = Vec::from_iter(alike.map(ToString::to_string)).join(" ");
            let left = if left.is_empty() { "none" } else { &left };
            format!("it uses {resource}, which is more than available: {left} is left of what was offered")
        })?;
        Ok(())
    }
}
