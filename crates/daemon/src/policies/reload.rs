//! Following the config file, and the components that it names.
//!
//! This shares a task with the event loop, so every file is touched on another thread.

mod removal;
mod seen;
mod wanted;

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use haggle_api::AuditAction;
use haggle_catalog::Catalog;
use haggle_formats::state::AppliedConfig;
use haggle_model::policy::{Chain, Stage};
use haggle_model::{Rule, text};
use haggle_util::{RequestError, blocking, secrets};

use self::seen::Seen;
use self::wanted::{Wanted, line};
use super::state::PolicyState;
use super::stored::stored_policy;
use super::swap::Editor;
use super::{ChangeContext, ConfigStatus, PolicyManager, PolicySource};

/// How often the files are looked at. A change is read once it has held still for as long.
const POLL: Duration = Duration::from_millis(250);
/// For how long the config file must be still before an edit that removes something is applied.
const REMOVAL_DELAY: Duration = Duration::from_secs(5);

/// Puts the config file's edits into force.
pub(crate) struct Reloader<'a> {
    policy_manager: &'a PolicyManager,
    source: &'a PolicySource,
    /// How the config file, and the components that it names, looked when they were last read.
    config: Seen,
    components: Seen,
    /// The config file's text when it was last applied, if that has happened since the start.
    applied_text: Option<String>,
}

/// How sure it is that the config file has been written in full.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Completeness {
    /// It changed a moment ago.
    Unknown,
    /// It has been still for [`REMOVAL_DELAY`].
    Still,
    /// An operator has sent SIGHUP.
    Confirmed,
}

impl<'a> Reloader<'a> {
    /// Applies whatever has changed in the files while the daemon was not leading.
    pub(crate) async fn start(policy_manager: &'a PolicyManager, source: &'a PolicySource) -> Self {
        let config = Seen::of(source.config.iter().cloned().collect()).await;
        let completeness = Completeness::after(config.age());
        let mut reloader = Self {
            policy_manager,
            source,
            config,
            components: Seen::default(),
            applied_text: None,
        };
        reloader.reload(completeness).await;
        reloader
    }

    /// Applies each change to the files, for ever.
    pub(crate) async fn watch(mut self) {
        let (mut last_config, mut last_components) = (self.config.clone(), self.components.clone());
        let mut still_since = Instant::now();
        loop {
            let is_asked = tokio::time::timeout(POLL, self.source.hangup.notified()).await.is_ok();
            let (config, components) = (self.config.again().await, self.components.again().await);
            if config != last_config {
                still_since = Instant::now();
            }
            let completeness = match is_asked {
                true => Completeness::Confirmed,
                false => Completeness::after(still_since.elapsed()),
            };
            let has_changed = config != self.config || components != self.components;
            let is_still = config == last_config && components == last_components;
            let is_wait_over = self.policy_manager.config_status().waiting_edit.is_some()
                && completeness == Completeness::Still;
            if is_asked || (has_changed && is_still) || is_wait_over {
                self.config = config.clone();
                self.reload(completeness).await;
            }
            (last_config, last_components) = (config, components);
        }
    }

    /// Puts into force whatever differs from the config file as it was last applied. A part that is
    /// unusable leaves the old policy serving, is shown as an error, and holds up no other part.
    async fn reload(&mut self, completeness: Completeness) {
        let mut errors = Vec::new();
        let waiting_edit =
            self.try_reload(completeness, &mut errors).await.unwrap_or_else(|error| {
                errors.push(format!("{error:#}"));
                None
            });
        for error in &mut errors {
            *error = text::one_line(&secrets::masked(error), 1000);
            tracing::error!("not applied: {error}");
        }
        if let Some(edit) = &waiting_edit {
            tracing::info!("{edit}");
        }
        if errors.is_empty()
            && waiting_edit.is_none()
            && !self.policy_manager.config_status().errors.is_empty()
        {
            tracing::info!("all of the config file is in force again");
        }
        self.policy_manager.set_config_status(ConfigStatus { errors, waiting_edit });
    }

    /// Gives a description of the edit, if it must wait.
    async fn try_reload(
        &mut self,
        mut completeness: Completeness,
        errors: &mut Vec<String>,
    ) -> Result<Option<String>> {
        let source = self.source.clone();
        let (catalog, text) = blocking(move || source.read()).await??;
        self.components = Seen::of(catalog.files()).await;
        if completeness == Completeness::Still && self.config.again().await != self.config {
            completeness = Completeness::Unknown;
        }
        let mut editor = Editor::lock(self.policy_manager).await;
        let state = editor.state();
        match &self.source.config {
            None if state.applied.from_file => {
                tracing::warn!(
                    "there is no --config this time, so the stored policies stay, and --conf does not change their settings"
                );
                return Ok(None);
            }
            Some(path) if self.has_become_blank(&text, &catalog, &state) => bail!(
                "{} has become blank, so nothing changes; to remove all that it had, leave a comment in it",
                path.display()
            ),
            _ => {}
        }
        if completeness == Completeness::Unknown
            && let Some(removal) = self.removal(&text, &catalog, &state)
        {
            return Ok(Some(format!(
                "an edit of the config file removes {removal}, so it waits until the file has been still for {} s; SIGHUP applies it at once",
                REMOVAL_DELAY.as_secs()
            )));
        }
        for warning in &catalog.config.warnings {
            tracing::warn!("the config file: {warning}");
        }
        *editor.catalog = catalog;
        self.applied_text = Some(text);
        converge(&editor, errors).await?;
        Ok(None)
    }

    fn has_become_blank(&self, text: &str, catalog: &Catalog, state: &PolicyState) -> bool {
        text.trim().is_empty()
            && match &self.applied_text {
                Some(applied) => !applied.trim().is_empty(),
                None => removal::has_more_than(catalog, state),
            }
    }

    /// What the edit takes away, if anything. A file that is cut short may end within a number.
    fn removal(&self, text: &str, catalog: &Catalog, state: &PolicyState) -> Option<String> {
        let lost_end = self.applied_text.as_ref().and_then(|applied| applied.strip_prefix(text));
        let is_cut_short = lost_end.is_some_and(|end| !end.trim().is_empty());
        removal::first_removal(catalog, state).or(is_cut_short.then(|| "its last part".to_owned()))
    }
}

impl Completeness {
    fn after(stillness: Duration) -> Self {
        if stillness >= REMOVAL_DELAY { Self::Still } else { Self::Unknown }
    }
}

async fn converge(editor: &Editor<'_>, errors: &mut Vec<String>) -> Result<(), RequestError> {
    let (catalog, state) = (editor.catalog.clone(), editor.draft());
    let Wanted { chains, mut mounts, failures, rules } =
        blocking(move || Wanted::of(&catalog, &state)).await?;
    errors.extend(failures);

    // All at once if that works, since a key may move from one stage's policy to another's.
    let mut in_force = Vec::from_iter(chains.keys().copied());
    if swap(editor, chains.clone(), rules.clone()).await.is_err() {
        for (stage, chain) in chains {
            if let Err(error) = swap(editor, [(stage, chain.clone())], None).await {
                errors.push(format!("the {stage} stage: {error}"));
                in_force.retain(|&other| other != stage);
                mounts.retain(|name, _| {
                    chain.iter().all(|policy| *policy.name != secrets::shown_name(name))
                });
            }
        }
        errors.extend(swap(editor, [], rules).await.err().map(|error| error.to_string()));
    }

    // What is not in force stays unrecorded, and so counts as a change next time too.
    let (catalog, mut state) = (&editor.catalog, editor.draft());
    let AppliedConfig { from_file, stages, definitions } = &mut state.applied;
    *from_file = catalog.config.path.is_some();
    stages.retain(|stage, _| !in_force.contains(stage));
    stages.extend(in_force.iter().filter_map(|&stage| Some((stage, line(catalog, stage)?))));
    definitions.retain(|name, _| catalog.known().contains(name.as_str()));
    definitions.extend(mounts.iter().map(|(name, policy)| (name.clone(), stored_policy(policy))));
    if state.applied == editor.state().applied {
        return Ok(());
    }
    apply(editor, state).await
}

async fn swap(
    editor: &Editor<'_>,
    chains: impl IntoIterator<Item = (Stage, Chain)>,
    rules: Option<Vec<Rule>>,
) -> Result<(), RequestError> {
    let mut state = editor.draft();
    chains.into_iter().for_each(|(stage, chain)| state.set_live(stage, chain));
    state.rules = rules.unwrap_or(state.rules);
    if state.rules == editor.state().rules
        && Stage::all().all(|stage| state.chain(stage) == editor.state().chain(stage))
    {
        return Ok(());
    }
    apply(editor, state).await
}

async fn apply(editor: &Editor<'_>, state: PolicyState) -> Result<(), RequestError> {
    let context = ChangeContext { who: "the config file".to_owned(), force: false };
    editor.apply(state, AuditAction::Reload, &context).await
}
