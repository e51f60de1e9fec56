//! Loading the [`PolicyState`] from the store, and turning a change to it into a batch.

mod history;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use haggle_catalog::{Artifact, Catalog, Pulled, stock_name};
use haggle_formats::policy::{ComponentRef, StoredPolicy};
use haggle_formats::state;
use haggle_formats::state::{PulledArtifact, StoredRule, TrustedKey};
use haggle_model::Rule;
use haggle_model::policy::{Chain, Component, ConfiguredPolicy, DataFiles, PolicyData, Stage};
use haggle_store::Batch;
use haggle_trust::{Key, TrustedKeys};
use haggle_util::secrets;

use super::state::PolicyState;
use super::trust::Verdicts;

/// The policies that the state holds. `components` has the bytes of those that are not stock, and
/// `data_files` has their data, each by digest.
pub(super) fn load(
    stored: state::PolicyState,
    components: &BTreeMap<String, Vec<u8>>,
    data_files: &BTreeMap<String, String>,
    catalog: &Catalog,
) -> Result<PolicyState> {
    let resolver = Resolver { components, catalog };
    let shadows = resolver.stages(stored.shadows)?;

    let mut rules = Vec::new();
    for rule in stored.rules {
        let stages = resolver.stages(rule.stages).context("a stored rule is unusable")?;
        rules.push(Rule { spec: rule.spec.into(), stages });
    }

    let mut by_stage = BTreeMap::new();
    for (stage, chains) in stored.chains {
        let chains: Result<Vec<Chain>> =
            chains.into_iter().map(|chain| resolver.chain(chain)).collect();
        by_stage.insert(stage, chains.context("a stored policy is unusable")?);
    }
    // A stage that is newer than the state has had no policy so far, and can be rolled back to that.
    for stage in Stage::all() {
        by_stage.entry(stage).or_insert_with(|| vec![Chain::new()]);
    }

    let mut applied = stored.applied;
    for definition in applied.definitions.values_mut() {
        mask_name(definition);
        definition.drop_default_limits();
    }
    let mut data = DataFiles::new();
    for (name, digest) in stored.data {
        let json = data_files
            .get(&digest)
            .with_context(|| format!("the stored data of `{name}` is missing"))?;
        data.insert(name, PolicyData::new(json));
    }
    let mut pulled = Pulled::new();
    for (reference, PulledArtifact { digest, provenance }) in stored.pulled {
        let component = resolver
            .component(&digest)
            .with_context(|| format!("the stored {reference} is unusable"))?;
        pulled.insert(reference, Artifact { component, provenance: provenance.into() });
    }
    Ok(PolicyState {
        trust: stored.trusted_keys.map(load_keys).transpose()?,
        verdicts: Verdicts::default(),
        pulled,
        chains: by_stage,
        applied,
        rules,
        queues: Arc::new(stored.queues.map(Into::into).unwrap_or_default()),
        shadows,
        data,
        history: history::load(stored.history),
    })
}

/// What to store so that a state which holds `old`, or no policies at all, holds `new`.
pub(super) fn changes(old: Option<&PolicyState>, new: &PolicyState) -> Batch {
    let mut by_stage = BTreeMap::new();
    for (&stage, chains) in &new.chains {
        by_stage.insert(stage, chains.iter().map(stored_chain).collect());
    }
    let stored_rule = |rule: &Rule| StoredRule {
        spec: rule.spec.clone().into(),
        stages: stored_stages(&rule.stages),
    };
    let mut pulled = BTreeMap::new();
    for (reference, Artifact { component, provenance }) in &new.pulled {
        let artifact = PulledArtifact {
            digest: component.digest().to_owned(),
            provenance: (&**provenance).into(),
        };
        pulled.insert(reference.clone(), artifact);
    }
    let mut batch = Batch::default();
    batch.policies(&state::PolicyState {
        trusted_keys: new.trust.as_ref().map(stored_keys),
        pulled,
        chains: by_stage,
        applied: new.applied.clone(),
        rules: new.rules.iter().map(stored_rule).collect(),
        queues: Some((&*new.queues).into()),
        shadows: stored_stages(&new.shadows),
        data: new
            .data
            .iter()
            .map(|(name, data)| (name.clone(), data.digest().to_owned()))
            .collect(),
        history: history::store(new.history.clone()),
    });

    let mut unused = old.map(own_components).unwrap_or_default();
    for (digest, bytes) in own_components(new) {
        if unused.remove(digest).is_none() {
            batch.component(digest, Some(bytes));
        }
    }
    for digest in unused.into_keys() {
        batch.component(digest, None);
    }

    let has_data =
        |state: &PolicyState, data: &PolicyData| state.data.values().any(|own| own == data);
    for data in new.data.values().filter(|data| !old.is_some_and(|old| has_data(old, data))) {
        batch.data(data.digest(), Some(data.json()));
    }
    for data in old.iter().flat_map(|old| old.data.values()).filter(|data| !has_data(new, data)) {
        batch.data(data.digest(), None);
    }
    batch
}

/// A SHA-256 of `chain`, which covers each policy's component, settings and limits.
pub(super) fn chain_digest(chain: &Chain) -> String {
    let policies: Vec<_> =
        chain.iter().map(|policy| (policy.component.digest(), stored_policy(policy))).collect();
    haggle_sandbox::digest(serde_json::json!(policies).to_string().as_bytes())
}

/// `policy` as the state holds it, without its provenance.
pub(super) fn stored_policy(policy: &ConfiguredPolicy) -> StoredPolicy {
    let code = match stock_name(&*policy.component) {
        Some(name) => ComponentRef::Stock(name.to_owned()),
        None => ComponentRef::Digest(policy.component.digest().to_owned()),
    };
    StoredPolicy::for_state(policy, code)
}

fn stored_chain(chain: &Chain) -> Vec<StoredPolicy> {
    let with_provenance = |policy: &Arc<ConfiguredPolicy>| {
        let mut stored = stored_policy(policy);
        if policy.provenance.source.is_some() {
            stored.provenance = Some((&*policy.provenance).into());
        }
        stored
    };
    chain.iter().map(with_provenance).collect()
}

fn stored_keys(TrustedKeys(keys): &TrustedKeys) -> Vec<TrustedKey> {
    keys.iter()
        .map(|key| TrustedKey { name: key.name().to_owned(), pem: key.pem().to_owned() })
        .collect()
}

fn load_keys(stored: Vec<TrustedKey>) -> Result<TrustedKeys> {
    let mut keys = Vec::new();
    for TrustedKey { name, pem } in stored {
        keys.push(Key::from_pem(&name, &pem).with_context(|| format!("the stored key {name}"))?);
    }
    Ok(TrustedKeys(keys))
}

fn stored_stages(stages: &BTreeMap<Stage, Chain>) -> BTreeMap<Stage, Vec<StoredPolicy>> {
    stages.iter().map(|(&stage, chain)| (stage, stored_chain(chain))).collect()
}

/// The bytes of the components in `state` that are pulled or not stock, by digest.
fn own_components(state: &PolicyState) -> BTreeMap<&str, &[u8]> {
    let chains =
        state.chains.values().flatten().chain(state.rule_chains()).chain(state.shadows.values());
    let mut components = BTreeMap::new();
    for policy in chains.flatten() {
        if stock_name(&*policy.component).is_none() {
            components.insert(policy.component.digest(), policy.component.bytes());
        }
    }
    for Artifact { component, .. } in state.pulled.values() {
        components.insert(component.digest(), component.bytes());
    }
    components
}

/// Masks the query in a policy's name that is a URL. The first release stored the query, which may hold a
/// token.
fn mask_name(policy: &mut StoredPolicy) {
    policy.name = secrets::shown_name(&policy.name).into();
}

/// Finds the components that stored policies refer to.
struct Resolver<'a> {
    components: &'a BTreeMap<String, Vec<u8>>,
    catalog: &'a Catalog,
}

impl Resolver<'_> {
    fn stages(&self, stored: BTreeMap<Stage, Vec<StoredPolicy>>) -> Result<BTreeMap<Stage, Chain>> {
        stored.into_iter().map(|(stage, chain)| Ok((stage, self.chain(chain)?))).collect()
    }

    fn chain(&self, stored: Vec<StoredPolicy>) -> Result<Chain> {
        stored.into_iter().map(|policy| self.policy(policy)).collect()
    }

    fn component(&self, digest: &str) -> Result<Arc<dyn Component>> {
        let bytes = self.components.get(digest).context("its component is missing")?;
        Ok(self.catalog.loader.sandbox.load(bytes)?)
    }

    fn policy(&self, mut stored: StoredPolicy) -> Result<Arc<ConfiguredPolicy>> {
        let component = match &stored.code {
            ComponentRef::Stock(name) => self.catalog.stock(name)?,
            ComponentRef::Digest(digest) => self.component(digest)?,
        };
        mask_name(&mut stored);
        Ok(Arc::new(stored.with_component(component)))
    }
}
