//! Working out which policies and rules the config file asks for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use haggle_catalog::Catalog;
use haggle_engine::check_policy;
use haggle_formats::policy::StoredPolicy;
use haggle_formats::state::AppliedConfig;
use haggle_model::Rule;
use haggle_model::policy::{Chain, ConfiguredPolicy, Stage};
use haggle_util::secrets;

use crate::policies::state::PolicyState;
use crate::policies::stored::stored_policy;

/// What the config file asks for, as far as that can be had.
pub(super) struct Wanted {
    /// A stage is left out if it needs a policy that is unusable and has no last good copy.
    pub(super) chains: BTreeMap<Stage, Chain>,
    pub(super) mounts: BTreeMap<String, Arc<ConfiguredPolicy>>,
    /// The first rule that matches applies, so they are taken all together or not at all.
    pub(super) rules: Option<Vec<Rule>>,
    pub(super) failures: Vec<String>,
}

impl Wanted {
    pub(super) fn of(catalog: &Catalog, state: &PolicyState) -> Self {
        let AppliedConfig { stages, definitions, .. } = &state.applied;
        // A stage whose line is as it was keeps its names, even if `policy set` chose them.
        let relisted = |stage: Stage| line(catalog, stage).as_ref() != stages.get(&stage);
        let names = |stage: Stage| match relisted(stage) {
            true => catalog.config.names(stage),
            false => {
                state.chain(stage).iter().map(|policy| catalog.written_name(&policy.name)).collect()
            }
        };
        let listed = Stage::all().filter(|&stage| relisted(stage)).flat_map(names).collect();
        let active = Stage::all().flat_map(names).collect();
        let (mounts, mut failures) = load(catalog, definitions, &listed, &active);
        let rules = catalog.rules().map_err(|error| failures.push(format!("{error:#}"))).ok();

        let choose = |stage: Stage, name: &String| {
            let is_new = |policy: &&Arc<ConfiguredPolicy>| {
                relisted(stage) || definitions.get(name) != Some(&stored_policy(policy))
            };
            let serving =
                state.chain(stage).iter().find(|policy| *policy.name == secrets::shown_name(name));
            mounts.get(name).filter(is_new).or(serving).cloned()
        };
        let chain = |stage: Stage| {
            names(stage).iter().map(|name| choose(stage, name)).collect::<Option<Chain>>()
        };
        let chains = Stage::all().filter_map(|stage| Some((stage, chain(stage)?)));
        Self { chains: chains.collect(), mounts, rules, failures }
    }
}

/// The names that the config file gives for `stage`, if it gives any.
pub(super) fn line(catalog: &Catalog, stage: Stage) -> Option<Vec<String>> {
    catalog.config.stages.get(&stage).map(|names| names.as_slice().to_vec())
}

/// Every usable policy that the catalog knows, and what is wrong with the others. Those that are
/// newly `listed`, and those that are redefined and are `active` or in the file, are also started.
fn load(
    catalog: &Catalog,
    known: &BTreeMap<String, StoredPolicy>,
    listed: &BTreeSet<String>,
    active: &BTreeSet<String>,
) -> (BTreeMap<String, Arc<ConfiguredPolicy>>, Vec<String>) {
    let (mut mounts, mut errors) = (BTreeMap::new(), Vec::new());
    for name in catalog
        .known()
        .into_iter()
        .chain(listed.iter().map(String::as_str))
        .collect::<BTreeSet<_>>()
    {
        let loaded = catalog.policy(name).map(Arc::new).and_then(|policy| {
            if listed.contains(name)
                || ((active.contains(name) || catalog.config.policies.contains_key(name))
                    && known.get(name) != Some(&stored_policy(&policy)))
            {
                check_policy(&policy).map_err(|error| catalog.place(name, error.into()))?;
            }
            Ok(policy)
        });
        match loaded {
            Ok(policy) => _ = mounts.insert(name.to_owned(), policy),
            Err(error) => errors.push(format!("{error:#}")),
        }
    }
    (mounts, errors)
}
