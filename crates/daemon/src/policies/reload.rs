//! Watches the config file and the components, data files and keys that it names, and applies their edits.
//!
//! The reloader shares a task with the event loop, so it touches files only on other threads.

mod apply;
mod queues;
mod removal;
mod snapshot;
mod wanted;

use std::collections::BTreeSet;
use std::mem;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use haggle_catalog::Catalog;
use haggle_model::{QueueName, text};
use haggle_store::Batch;
use haggle_util::{RequestError, blocking, secrets};

use self::apply::apply_config;
use self::queues::apply_queues;
use self::snapshot::FileSnapshot;
use super::checks::still_has_work;
use super::state::PolicyState;
use super::swap::{ChangeContext, Editor};
use super::{ConfigStatus, PolicyManager, PolicySource};
use crate::audit::{self, Action};

/// How often the files' metadata is checked. A file is read only once it has been unchanged for this long.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// For how long the config file must be unchanged before an edit that removes something is applied.
const REMOVAL_DELAY: Duration = Duration::from_secs(5);
/// For how long the daemon's start waits for what the config file names and the state lacks.
const PULL_TIMEOUT_AT_START: Duration = Duration::from_secs(3);

/// Puts the config file's edits into force.
pub(crate) struct Reloader<'a> {
    policy_manager: &'a PolicyManager,
    source: &'a PolicySource,
    /// The config file's metadata when the file was last read.
    config_as_read: FileSnapshot,
    /// The metadata of the files that the config file names, when they were last read.
    named_files_as_read: FileSnapshot,
    /// The config file's text when it was last applied, if that has happened in this term as leader.
    applied_text: Option<String>,
    /// Whether the first reload of this term is over.
    has_started: bool,
    /// Whether the first reload has left a slow pull to the next.
    has_postponed_pulls: bool,
    /// The queues that the config file no longer has, and that stay until their work has ended.
    busy_queues: BTreeSet<QueueName>,
}

/// How a reload has gone.
#[derive(Default)]
struct Outcome {
    /// Why some parts of the config file are not in force.
    errors: Vec<RequestError>,
    /// A description of the edit, if it waits for the file to stop changing.
    waiting_edit: Option<String>,
}

/// How sure the reloader is that the config file has been written in full.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Completeness {
    /// The file changed a moment ago, and may still be being written.
    Unknown,
    /// The file has been unchanged for [`REMOVAL_DELAY`].
    Settled,
    /// An operator has sent SIGHUP.
    Confirmed,
}

impl<'a> Reloader<'a> {
    /// Applies whatever has changed in the files while the daemon was not leading.
    pub(crate) async fn start(policy_manager: &'a PolicyManager, source: &'a PolicySource) -> Self {
        let config = FileSnapshot::take(source.config.iter().cloned().collect()).await;
        let completeness = Completeness::after(config.age());
        let mut reloader = Self {
            policy_manager,
            source,
            config_as_read: config,
            named_files_as_read: FileSnapshot::default(),
            applied_text: None,
            has_started: false,
            has_postponed_pulls: false,
            busy_queues: BTreeSet::new(),
        };
        reloader.reload(completeness).await;
        reloader.has_started = true;
        reloader
    }

    /// Applies each change to the files, and never returns.
    pub(crate) async fn watch(mut self) {
        let mut previous_config = self.config_as_read.clone();
        let mut previous_named_files = self.named_files_as_read.clone();
        let mut config_unchanged_since = Instant::now();
        loop {
            let hangup = self.source.hangup.notified();
            let got_sighup = tokio::time::timeout(POLL_INTERVAL, hangup).await.is_ok();
            let config = self.config_as_read.retake().await;
            let named_files = self.named_files_as_read.retake().await;
            if config != previous_config {
                config_unchanged_since = Instant::now();
            }
            let completeness = if got_sighup {
                Completeness::Confirmed
            } else {
                Completeness::after(config_unchanged_since.elapsed())
            };

            let is_edited =
                config != self.config_as_read || named_files != self.named_files_as_read;
            let is_same_as_last_poll =
                config == previous_config && named_files == previous_named_files;
            let is_removal_due = self.policy_manager.config_status().waiting_edit.is_some()
                && completeness == Completeness::Settled;
            let is_pull_due = is_same_as_last_poll && mem::take(&mut self.has_postponed_pulls);
            let is_due = is_removal_due
                || is_pull_due
                || (is_same_as_last_poll && self.has_queue_emptied().await);
            if got_sighup || (is_edited && is_same_as_last_poll) || is_due {
                self.config_as_read = config.clone();
                self.reload(completeness).await;
            }
            previous_config = config;
            previous_named_files = named_files;
        }
    }

    /// Applies whatever has been edited since the config file was last applied, and publishes how that
    /// went. A part that is unusable is shown as an error, and its old policy stays live.
    async fn reload(&mut self, completeness: Completeness) {
        let mut outcome = Outcome::default();
        self.busy_queues.clear();
        if let Err(error) = self.try_reload(completeness, &mut outcome).await {
            outcome.errors.push(RequestError::from_causes(error));
        }

        let earlier_errors = self.policy_manager.config_status().errors;
        let mut status = ConfigStatus { errors: Vec::new(), waiting_edit: outcome.waiting_edit };
        let requester = ChangeContext::config_file().requester;
        let mut events = Vec::new();
        for error in outcome.errors {
            let message = text::one_line(&secrets::masked(&error.to_string()), 1000);
            tracing::error!("not applied: {message}");
            if !earlier_errors.contains(&message) {
                events.push(audit::refusal(&requester, Action::PolicyReload, "", &error));
            }
            status.errors.push(message);
        }
        if !events.is_empty() {
            // This fails only if the daemon is about to stop leading.
            _ = self.policy_manager.scheduler.store(Batch::default(), events).await;
        }
        if let Some(edit) = &status.waiting_edit {
            tracing::info!("{edit}");
        } else if !earlier_errors.is_empty() && status.errors.is_empty() {
            tracing::info!("all of the config file is in force again");
        }
        self.policy_manager.set_config_status(status);
    }

    /// Reads the config file and applies it, unless it may be half written. Notes in `outcome` the parts
    /// that failed, or that the edit must wait.
    async fn try_reload(
        &mut self,
        mut completeness: Completeness,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let source = self.source.clone();
        let pulled = self.policy_manager.state().pulled.clone();
        let (catalog, text) = blocking(move || source.read(&pulled)).await??;
        self.named_files_as_read = FileSnapshot::take(catalog.files()).await;
        // This comes before the lock is taken, so that a slow registry holds up no operator's swap.
        let catalog = self.pull_references(catalog).await?;
        // The file may have changed between the last poll and the read.
        if completeness == Completeness::Settled
            && self.config_as_read.retake().await != self.config_as_read
        {
            completeness = Completeness::Unknown;
        }

        let mut editor = Editor::lock(self.policy_manager).await;
        let state = editor.state();
        if self.source.config.is_none() && state.applied.from_file {
            tracing::warn!(
                "there is no --config this time, so the stored policies stay, and --conf does not change their settings"
            );
            return Ok(());
        }
        if let Some(path) = &self.source.config
            && self.has_become_blank(&text, &catalog, &state)
        {
            bail!(
                "{} has become blank, so nothing changes; to remove all that it had, leave a comment in it",
                path.display()
            );
        }
        if completeness == Completeness::Unknown
            && let Some(removal) = self.describe_removal(&text, &catalog, &state)
        {
            outcome.waiting_edit = Some(format!(
                "an edit of the config file removes {removal}, so it waits until the file has been still for {} s; SIGHUP applies it at once",
                REMOVAL_DELAY.as_secs()
            ));
            return Ok(());
        }

        for warning in &catalog.config.warnings {
            tracing::warn!("the config file: {warning}");
        }
        outcome.errors.extend(catalog.key_errors.iter().cloned().map(RequestError::Unusable));
        *editor.catalog = catalog;
        self.applied_text = Some(text);
        // A new rule needs its queue in force before it, and an old rule needs its own until it has gone.
        let scheduler = &self.policy_manager.scheduler;
        _ = apply_queues(&editor, scheduler).await;
        apply_config(&editor, &mut outcome.errors).await?;
        self.busy_queues = apply_queues(&editor, scheduler).await?;
        outcome.errors.extend(self.busy_queues.iter().map(still_has_work));
        for warning in editor.catalog.unused_policies(&editor.state().live()?) {
            tracing::warn!("the config file: {warning}");
        }
        Ok(())
    }

    /// Whether a queue that has stayed only for its work can now be removed.
    async fn has_queue_emptied(&self) -> bool {
        !self.busy_queues.is_empty()
            && self
                .policy_manager
                .scheduler
                .busy_queues()
                .await
                .is_ok_and(|busy| !busy.is_superset(&self.busy_queues))
    }

    /// Pulls what `catalog` needs from registries. The daemon's start waits for the first reload, so that one
    /// asks nothing about what is stored already, and leaves a slow pull to the next.
    async fn pull_references(&mut self, mut catalog: Catalog) -> Result<Catalog, RequestError> {
        let mut pulling = catalog.clone();
        pulling.loader.refreshes_signatures = self.has_started;
        let pull = blocking(move || {
            pulling.pull_references();
            pulling.loader.refreshes_signatures = false;
            pulling
        });
        if self.has_started {
            return pull.await;
        }
        tokio::time::timeout(PULL_TIMEOUT_AT_START, pull).await.unwrap_or_else(|_| {
            self.has_postponed_pulls = true;
            catalog.postpone_pulls();
            Ok(catalog)
        })
    }

    /// Whether the config file's `text` is blank, although it was not when the file was last applied.
    fn has_become_blank(&self, text: &str, catalog: &Catalog, state: &PolicyState) -> bool {
        if !text.trim().is_empty() {
            return false;
        }
        match &self.applied_text {
            Some(applied) => !applied.trim().is_empty(),
            None => removal::has_more_than_blank_file(catalog, state),
        }
    }

    /// Describes something that the config file's new `text` removes, if it removes anything.
    fn describe_removal(
        &self,
        text: &str,
        catalog: &Catalog,
        state: &PolicyState,
    ) -> Option<String> {
        if let Some(removal) = removal::first_removal(catalog, state) {
            return Some(removal);
        }
        // A file that is cut off in the middle of a number would seem only to change that number.
        let lost_end = self.applied_text.as_ref()?.strip_prefix(text)?;
        (!lost_end.trim().is_empty()).then(|| "its last part".to_owned())
    }
}

impl Completeness {
    /// How sure the reloader can be of a file that has been `unchanged_for` so long.
    fn after(unchanged_for: Duration) -> Self {
        if unchanged_for >= REMOVAL_DELAY { Self::Settled } else { Self::Unknown }
    }
}
