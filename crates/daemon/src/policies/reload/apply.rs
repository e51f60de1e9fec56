//! Puts into force as much as possible of what the config file asks for, and records what that was.

use std::collections::BTreeMap;

use haggle_api::{HistoryAction, RefusedJob};
use haggle_model::Rule;
use haggle_model::policy::{Chain, Stage};
use haggle_util::{RequestError, blocking, secrets};

use super::wanted::{DataEdits, PoliciesByName, Wanted, listed_names};
use crate::policies::state::PolicyState;
use crate::policies::stored::stored_policy;
use crate::policies::swap::{ChangeContext, Editor};

/// Swaps in the trusted keys, the policies and the rules of the editor's catalog. A part that is unusable, or that is refused,
/// adds to `errors` and holds up no other part.
pub(super) async fn apply_config(
    editor: &Editor<'_>,
    errors: &mut Vec<RequestError>,
) -> Result<(), RequestError> {
    let mut draft = editor.draft();
    if draft.trust != editor.catalog.loader.trust {
        draft.trust.clone_from(&editor.catalog.loader.trust);
        apply(editor, draft).await?;
    }

    let catalog = editor.catalog.clone();
    let state = editor.state();
    let wanted = blocking(move || Wanted::of(&catalog, &state)).await?;
    let Wanted { chains, mut policies, rules, mut data, errors: load_errors } = wanted;
    errors.extend(load_errors);

    // Everything is first tried in one swap, since a job's key may move from one stage's policy to
    // another's, and then neither stage could be swapped alone.
    let mut stages_in_force: Vec<Stage> = chains.keys().copied().collect();
    if swap(editor, chains.clone(), rules.clone(), &data).await.is_err() {
        for (name, own) in data.clone() {
            if let Err(error) =
                swap(editor, BTreeMap::new(), None, &DataEdits::from([(name.clone(), own)])).await
            {
                errors.push(error);
                data.remove(&name);
            }
        }
        let no_data = &DataEdits::new();
        for (stage, chain) in chains {
            if let Err(error) =
                swap(editor, BTreeMap::from([(stage, chain.clone())]), None, no_data).await
            {
                errors.push(RequestError::from_status(
                    error.status(),
                    format!("the {stage} stage: {error}"),
                ));
                stages_in_force.retain(|&other| other != stage);
                policies.retain(|name, _| {
                    chain.iter().all(|policy| *policy.name != secrets::shown_name(name))
                });
            }
        }
        if let Err(error) = swap(editor, BTreeMap::new(), rules, no_data).await {
            errors.push(error);
        }
    }
    record_applied(editor, &stages_in_force, &policies, &data).await
}

/// Makes `chains` and `data` live, and `rules` too if they are given, in one change. Does nothing if they all are
/// live already.
async fn swap(
    editor: &Editor<'_>,
    chains: BTreeMap<Stage, Chain>,
    rules: Option<Vec<Rule>>,
    data: &DataEdits,
) -> Result<(), RequestError> {
    let mut draft = editor.draft();
    for (stage, chain) in chains {
        draft.set_live(stage, chain);
    }
    if let Some(rules) = rules {
        draft.rules = rules;
    }
    for (name, own) in data {
        draft.set_data(name, own.clone());
    }
    let current = editor.state();
    if draft.rules == current.rules
        && draft.data == current.data
        && draft.changed_stages(&current).is_empty()
        && draft.has_provenance_of(&current)
    {
        return Ok(());
    }
    apply(editor, draft).await
}

/// Stores which of the config file's lists, definitions and data files are in force. The others keep their old
/// record, so the next reload sees them as edited and tries them again.
async fn record_applied(
    editor: &Editor<'_>,
    stages_in_force: &[Stage],
    policies_in_force: &PoliciesByName,
    data_in_force: &DataEdits,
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
    for (name, own) in data_in_force {
        match own {
            Some(own) => applied.data.insert(name.clone(), own.digest().to_owned()),
            None => applied.data.remove(name),
        };
    }

    draft.pulled = catalog.loader.pulled();
    let current = editor.state();
    if draft.applied == current.applied && draft.pulled == current.pulled {
        return Ok(());
    }
    apply(editor, draft).await
}

pub(super) async fn apply(editor: &Editor<'_>, draft: PolicyState) -> Result<(), RequestError> {
    let context = ChangeContext::config_file();
    let report = editor.apply(draft, HistoryAction::Reload, &context).await?;
    for (policy, keys) in &report.dropped_settings {
        tracing::warn!(
            "the config file has dropped these settings of `{policy}`: {}",
            keys.join(", ")
        );
    }
    for RefusedJob { job, message } in report.would_refuse {
        tracing::warn!(
            job,
            "it was admitted earlier and goes on, but would now be refused: {message}"
        );
    }
    Ok(())
}
