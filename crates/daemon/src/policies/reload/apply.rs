//! Puts into force as much as possible of what the config file asks for, and records what that was.

use std::collections::BTreeMap;

use haggle_api::AuditAction;
use haggle_model::Rule;
use haggle_model::policy::{Chain, Stage};
use haggle_util::{RequestError, blocking, secrets};

use super::wanted::{PoliciesByName, Wanted, listed_names};
use crate::policies::state::PolicyState;
use crate::policies::stored::stored_policy;
use crate::policies::swap::{ChangeContext, Editor};

/// Swaps in the policies and rules of the editor's catalog. A part that is unusable, or that is refused,
/// adds a message to `errors` and holds up no other part.
pub(super) async fn apply_config(
    editor: &Editor<'_>,
    errors: &mut Vec<String>,
) -> Result<(), RequestError> {
    let catalog = editor.catalog.clone();
    let state = editor.state();
    let wanted = blocking(move || Wanted::of(&catalog, &state)).await?;
    let Wanted { chains, mut policies, rules, errors: load_errors } = wanted;
    errors.extend(load_errors);

    // Everything is first tried in one swap, since a job's key may move from one stage's policy to
    // another's, and then neither stage could be swapped alone.
    let mut stages_in_force: Vec<Stage> = chains.keys().copied().collect();
    if swap(editor, chains.clone(), rules.clone()).await.is_err() {
        for (stage, chain) in chains {
            if let Err(error) = swap(editor, BTreeMap::from([(stage, chain.clone())]), None).await {
                errors.push(format!("the {stage} stage: {error}"));
                stages_in_force.retain(|&other| other != stage);
                policies.retain(|name, _| {
                    chain.iter().all(|policy| *policy.name != secrets::shown_name(name))
                });
            }
        }
        if let Err(error) = swap(editor, BTreeMap::new(), rules).await {
            errors.push(error.to_string());
        }
    }
    record_applied(editor, &stages_in_force, &policies).await
}

/// Makes `chains` live, and `rules` too if they are given, in one change. Does nothing if they all are
/// live already.
async fn swap(
    editor: &Editor<'_>,
    chains: BTreeMap<Stage, Chain>,
    rules: Option<Vec<Rule>>,
) -> Result<(), RequestError> {
    let mut draft = editor.draft();
    for (stage, chain) in chains {
        draft.set_live(stage, chain);
    }
    if let Some(rules) = rules {
        draft.rules = rules;
    }
    let current = editor.state();
    if draft.rules == current.rules && draft.changed_stages(&current).is_empty() {
        return Ok(());
    }
    apply(editor, draft).await
}

/// Stores which of the config file's lists and definitions are in force. The others keep their old
/// record, so the next reload sees them as edited and tries them again.
async fn record_applied(
    editor: &Editor<'_>,
    stages_in_force: &[Stage],
    policies_in_force: &PoliciesByName,
) -> Result<(), RequestError> {
    let catalog = &editor.catalog;
    let mut draft = editor.draft();
    let applied = &mut draft.applied;
    applied.from_file = catalog.config.path.is_some();
    for &stage in stages_in_force {
        match listed_names(catalog, stage) {
            Some(names) => applied.stages.insert(stage, names),
            None => applied.stages.remove(&stage),
        };
    }
    applied.definitions.retain(|name, _| catalog.known().contains(name.as_str()));
    for (name, policy) in policies_in_force {
        applied.definitions.insert(name.clone(), stored_policy(policy));
    }

    if draft.applied == editor.state().applied {
        return Ok(());
    }
    apply(editor, draft).await
}

async fn apply(editor: &Editor<'_>, draft: PolicyState) -> Result<(), RequestError> {
    let context = ChangeContext { who: "the config file".to_owned(), force: false };
    editor.apply(draft, AuditAction::Reload, &context).await
}
