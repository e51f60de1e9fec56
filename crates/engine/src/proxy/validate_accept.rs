//! Checking an ACCEPT against what the framework was shown, as a master checks it against the offer.

use haggle_mesos::proto::offer::Operation;
use haggle_mesos::proto::offer::operation::Type;
use haggle_mesos::proto::{ExecutorInfo, Resource, TaskInfo};
use haggle_mesos::{OperationKind, Resources};
use haggle_model::Usage;

const MAX_NEW_KINDS: usize = 128;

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

/// Applies `operations` in order to what was `shown` of the `offered` resources, or says what one of
/// them uses that is not there. An executor takes nothing more if it is `running`, at that size.
pub(super) fn check<'a>(
    offered: impl IntoIterator<Item = &'a Resource>,
    shown: &[Resource],
    operations: &[Operation],
    running: impl Fn(&ExecutorInfo) -> Option<Usage>,
) -> Result<(), String> {
    let (mut all, mut left) = (Resources::default(), Resources::default());
    offered.into_iter().for_each(|resource| all.add(&resource.canonical()));
    shown.iter().for_each(|resource| left.add(&resource.canonical()));
    let (most_kinds, hidden) =
        (left.resources().len() + MAX_NEW_KINDS, all.without(left.resources()).unwrap_or(all));
    let (mut available, mut started) =
        (Available { left, hidden, most_kinds }, foldhash::HashMap::default());
    for operation in operations {
        if operation.r#type() == Type::Unknown {
            return Err("it has an operation of an unknown type".to_owned());
        }
        for (task, executor) in tasks(operation) {
            let mut new = None;
            if let Some(executor) = executor {
                let (id, size) = (&executor.executor_id, Usage::of(&executor.resources));
                match running(executor).or_else(|| started.insert(id, size)) {
                    None => new = Some(executor),
                    Some(known) if known == size => {}
                    Some(_) => {
                        return Err(format!(
                            "it gives the executor `{id}` other resources than it has"
                        ));
                    }
                }
            }
            let resources = task.resources.iter().chain(new.iter().flat_map(|it| &it.resources));
            resources.into_iter().try_for_each(|resource| available.share(resource))?;
        }
        available.convert(operation)?;
    }
    Ok(())
}

struct Available {
    left: Resources,
    /// What the master has in the offers, and the framework was not shown.
    hidden: Resources,
    most_kinds: usize,
}

impl Available {
    /// Every body that the operation has is charged, whichever its type names.
    fn convert(&mut self, operation: &Operation) -> Result<(), String> {
        let source = operation.reserve.as_ref().map(|it| &it.source).filter(|it| !it.is_empty());
        source.into_iter().flatten().try_for_each(|resource| self.take(resource))?;
        for (conversion, named) in OperationKind::all_of(operation) {
            for (taken, made) in named.iter().map(|it| conversion.exchange(&it.canonical())) {
                if conversion != OperationKind::Reserve || source.is_none() {
                    self.take(&taken)?;
                }
                // The master may drop the operation, and would then meet a launch from what is hidden.
                if !self.hidden.has_kind(&made) {
                    self.left.add(&made);
                }
                if self.left.resources().len() > self.most_kinds {
                    return Err(format!("it makes over {MAX_NEW_KINDS} kinds of resource"));
                }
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
        resource.shared.iter().for_each(|_| self.left.add(&resource.canonical()));
        Ok(())
    }

    fn take(&mut self, resource: &Resource) -> Result<(), String> {
        if resource.amount().is_ok_and(|amount| amount.is_empty()) {
            return Ok(());
        }
        self.left = self.left.without([&resource.canonical()]).ok_or_else(|| {
            let alike = self.left.resources().iter().filter(|it| it.name == resource.name);
            let left = Vec::from_iter(alike.map(ToString::to_string)).join(" ");
            let left = if left.is_empty() { "none" } else { &left };
            format!("it uses {resource}, which is more than available: {left} is left of what was offered")
        })?;
        Ok(())
    }
}
