//! Where the daemon's policies come from: its config file, its Spark properties and the stock ones.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use haggle_api::HistoryAction;
use haggle_catalog::{Catalog, Pulled, Registries, files};
use haggle_engine::check_policy;
use haggle_formats::state;
use haggle_formats::state::AppliedConfig;
use haggle_input::config::Config;
use haggle_model::policy::Stage;
use haggle_sandbox::Sandbox;
use haggle_spark::Properties;
use haggle_store::Store;
use tokio::sync::Notify;

use super::history::History;
use super::state::PolicyState;
use super::stored::stored_policy;
use super::swap::ChangeContext;
use super::trust::Verdicts;
use super::{audit, restore, stored};
use crate::audit::{Action, AuditLog};
use crate::requester::Requester;

/// Where the daemon's policies come from.
#[derive(Clone)]
pub struct PolicySource {
    /// Where components are loaded.
    pub sandbox: Arc<Sandbox>,
    /// How registries are reached.
    pub registries: Registries,
    /// The config file, if there is one.
    pub config: Option<PathBuf>,
    /// Spark's properties, some of which are policies' settings.
    pub properties: Properties,
    /// Notified on SIGHUP, which asks for the files to be read again whether or not they have changed.
    pub hangup: Arc<Notify>,
}

/// The policies that a daemon begins to lead with.
pub(crate) struct InitialPolicies {
    pub(super) state: PolicyState,
    pub(super) catalog: Catalog,
}

impl PolicySource {
    /// Loads the `stored` policies. If the state is new, the config file's are loaded and written to
    /// `store`. A state that `is_unchecked` comes from a backup, and first loses what is not trusted. This
    /// runs the compiler, so it blocks.
    pub(crate) fn load(
        &self,
        stored: Option<state::PolicyState>,
        is_unchecked: bool,
        components: &BTreeMap<String, Vec<u8>>,
        data_files: &BTreeMap<String, String>,
        store: &mut dyn Store,
        audit_log: &AuditLog,
    ) -> Result<InitialPolicies> {
        let Some(stored) = stored else {
            let (catalog, _) = self.read(&Pulled::new())?;
            let mut state = first_state(&catalog)?;
            state.verdicts = Verdicts::of(&state);
            let mut batch = stored::changes(None, &state);
            let event =
                audit::trust_event(&ChangeContext::config_file(), None, state.trust.as_ref());
            batch.extend(audit_log.add_and_take_changes(event));
            store.write(&batch)?;
            return Ok(InitialPolicies { state, catalog });
        };
        let mut catalog = self.catalog(Config::default());
        let mut state = stored::load(stored, components, data_files, &catalog)?;
        if is_unchecked {
            state = self.check_restored(&state, store, audit_log)?;
        }
        state.verdicts = Verdicts::of(&state);
        // These keys hold until the config file has been read, and for good if it cannot be.
        catalog.loader.trust.clone_from(&state.trust);
        for policy in state.live()?.iter().filter(|policy| !policy.is_opt_in()) {
            // This only saves the first round from compiling. A policy that fails will fault there.
            _ = check_policy(policy);
        }
        Ok(InitialPolicies { state, catalog })
    }

    /// Reads the config file. Gives its catalog and its text. The references in `pulled` are not resolved again.
    pub(super) fn read(&self, pulled: &Pulled) -> Result<(Catalog, String)> {
        let Some(path) = &self.config else {
            return Ok((self.catalog(Config::default()), String::new()));
        };
        let text = files::read_text(path)?;
        let config = Config::parse(&text).with_context(|| path.display().to_string())?;
        let catalog = self.catalog(Config { path: Some(path.clone()), ..config });
        catalog.remember(pulled);
        Ok((catalog, text))
    }

    /// Takes what is not trusted out of a `restored` state, and stores the result.
    fn check_restored(
        &self,
        restored: &PolicyState,
        store: &mut dyn Store,
        audit_log: &AuditLog,
    ) -> Result<PolicyState> {
        let (catalog, _) = self.read(&restored.pulled)?;
        let mut checked = restore::without_untrusted(restored, &catalog)?;
        let context = ChangeContext::config_file();
        let entries =
            checked.add_to_history(restored, &context.requester.describe(), HistoryAction::Reload);
        let mut events = vec![crate::audit::change(
            &Requester::internal("haggle"),
            Action::StateRestore,
            "",
            "starts from a backup",
        )];
        events.extend(audit::events(&context, &entries, restored, &checked));
        let mut batch = stored::changes(Some(restored), &checked);
        batch.extend(audit_log.add_and_take_changes(events));
        store.write(&batch)?;
        Ok(checked)
    }

    fn catalog(&self, config: Config) -> Catalog {
        let mut catalog = Catalog::new(self.sandbox.clone(), config, self.properties.clone());
        catalog.loader.registries = self.registries.clone();
        catalog
    }
}

/// The policies of a new state: all that `catalog` says, which must be free of errors.
fn first_state(catalog: &Catalog) -> Result<PolicyState> {
    let set = catalog.policy_set()?;
    let mut applied =
        AppliedConfig { from_file: catalog.config.path.is_some(), ..AppliedConfig::default() };
    for &stage in catalog.config.stages.keys() {
        applied.stages.insert(stage, catalog.config.names(stage));
    }
    for name in catalog.known() {
        applied.definitions.insert(name.to_owned(), stored_policy(&catalog.policy(name)?));
    }
    for (name, data) in set.policies.data() {
        applied.data.insert(name.to_string(), data.digest().to_owned());
    }
    Ok(PolicyState {
        data: set.policies.data().clone(),
        chains: Stage::all()
            .map(|stage| (stage, vec![set.policies.stage(stage).to_vec()]))
            .collect(),
        applied,
        trust: catalog.loader.trust.clone(),
        verdicts: Verdicts::default(),
        pulled: catalog.loader.pulled(),
        queues: set.policies.queues().clone(),
        rules: set.rules,
        shadows: BTreeMap::new(),
        history: History::default(),
    })
}
