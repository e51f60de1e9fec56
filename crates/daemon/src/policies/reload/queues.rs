//! Puts the config file's queues into force. A queue that is still in use is not removed.

use std::collections::BTreeSet;
use std::sync::Arc;

use haggle_model::QueueName;
use haggle_util::RequestError;

use super::apply::apply;
use crate::actor::SchedulerHandle;
use crate::policies::swap::Editor;

/// Makes the queues those of the editor's catalog. A queue that the catalog lacks stays while a rule names it or it has
/// work. Returns those that stay for their work.
pub(super) async fn apply_queues(
    editor: &Editor<'_>,
    scheduler: &SchedulerHandle,
) -> Result<BTreeSet<QueueName>, RequestError> {
    let mut draft = editor.draft();
    let mut queues = editor.catalog.config.queues();
    let removed: Vec<_> =
        draft.queues.iter().filter(|(name, _)| queues.get(name).is_none()).collect();
    let mut busy =
        if removed.is_empty() { BTreeSet::new() } else { scheduler.busy_queues().await? };
    busy.retain(|name| removed.iter().any(|&(other, _)| other == name));
    for (name, spec) in removed {
        if busy.contains(name)
            || draft.rules.iter().any(|rule| rule.spec.queue.as_ref() == Some(name))
        {
            queues.insert(name.clone(), spec.clone());
        }
    }
    if *draft.queues != queues {
        draft.queues = Arc::new(queues);
        apply(editor, draft).await?;
    }
    Ok(busy)
}
