//! The active policies and those before them, and how they are stored.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result};
use haggle_engine::policy::{Cardinality, ConfiguredPolicy, Policies, PolicyError, Stage};
use haggle_engine::proxy::{PolicySet, Rule};
use haggle_formats::policy::{ComponentRef, StoredPolicy};
use haggle_formats::state::{self, AppliedConfig, StoredRule};
use haggle_store::{Batch, Store};

use super::Source;
use super::audit_log::{
    AuditEntry, AuditLog, PolicyRef, Quarantine, Scope, describe_chain, describe_rules,
};
use crate::catalog::{Catalog, stock_name};
use crate::clock;
use crate::secrets;
use crate::spec::stored_policy;

/// How many earlier choices a stage can be rolled back through.
const MAX_ROLLBACKS: usize = 10;
/// The action of haggle's own.
pub(super) const QUARANTINE: &str = "quarantine";

pub(crate) type Chain = Vec<Arc<ConfiguredPolicy>>;

#[derive(Clone)]
pub(super) struct PolicyState {
    /// Each stage's chains, the oldest first. The last is active.
    history: BTreeMap<Stage, Vec<Chain>>,
    pub(super) applied: AppliedConfig,
    /// The last good rules for frameworks, which must hold even if the file is broken at a restart.
    pub(super) rules: Vec<Rule>,
    pub(super) shadows: BTreeMap<Stage, Chain>,
    pub(super) audit_log: AuditLog,
}

/// All that `catalog` says, which must be free of errors.
fn applied_config(catalog: &Catalog) -> Result<AppliedConfig> {
    let mut definitions = BTreeMap::new();
    for name in catalog.known() {
        definitions.insert(name.to_owned(), stored_policy(&catalog.policy(name)?));
    }
    let stages = catalog.config.stages.keys().map(|&stage| (stage, catalog.config.names(stage)));
    Ok(AppliedConfig {
        from_file: catalog.config.path.is_some(),
        stages: stages.collect(),
        definitions,
    })
}

impl PolicyState {
    /// The stored policies. At the first start they are the config file's, and are stored at once.
    pub(super) fn open(
        saved: Option<state::PolicyState>,
        components: BTreeMap<String, Vec<u8>>,
        source: &Source,
        store: &mut dyn Store,
    ) -> Result<(Self, Catalog)> {
        let Some(state::PolicyState { history, mut applied, rules, shadows, audit_log }) = saved
        else {
            let (catalog, _) = source.read()?;
            let PolicySet { policies, rules } = catalog.policy_set()?;
            let history =
                Stage::all().map(|stage| (stage, vec![policies.stage(stage).to_vec()])).collect();
            let state = Self {
                history,
                applied: applied_config(&catalog)?,
                rules,
                shadows: BTreeMap::new(),
                audit_log: AuditLog::default(),
            };
            store.write(&state.changes_since(None))?;
            return Ok((state, catalog));
        };
        let catalog = source.without_file();
        let find = |code: &ComponentRef| match code {
            ComponentRef::Stock(name) => catalog.stock(name),
            ComponentRef::Digest(digest) => Ok(catalog
                .sandbox
                .load(components.get(digest).context("its component is missing")?)?),
        };
        let chain = |specs: Vec<StoredPolicy>| {
            let load = |mut stored: StoredPolicy| {
                // The first release stored a URL with its query, which may hold a token.
                stored.name = secrets::shown_name(&stored.name).into();
                let component = find(&stored.code)?;
                Ok(Arc::new(stored.with_component(component)))
            };
            specs.into_iter().map(load).collect::<Result<Chain>>()
        };
        for definition in applied.definitions.values_mut() {
            definition.name = secrets::shown_name(&definition.name).into();
            definition.drop_default_limits();
        }
        let history = history.into_iter().map(|(stage, chains)| {
            Ok((stage, chains.into_iter().map(chain).collect::<Result<_>>()?))
        });
        let rules = rules.into_iter().map(|StoredRule { spec, stages }| {
            let stages = stages.into_iter().map(|(stage, specs)| Ok((stage, chain(specs)?)));
            Ok(Rule { spec: spec.into(), stages: stages.collect::<Result<_>>()? })
        });
        let state = Self {
            shadows: shadows
                .into_iter()
                .map(|(stage, specs)| Ok((stage, chain(specs)?)))
                .collect::<Result<_>>()?,
            audit_log: audit_log.into(),
            rules: rules.collect::<Result<_>>().context("a stored rule is unusable")?,
            history: history.collect::<Result<_>>().context("a stored policy is unusable")?,
            applied,
        };
        // Compile now, rather than in the first round. One that fails will fault there, by name.
        state
            .active()?
            .iter()
            .filter(|policy| !policy.is_opt_in())
            .for_each(|policy| _ = policy.check());
        Ok((state, catalog))
    }

    pub(super) fn active(&self) -> Result<Policies, PolicyError> {
        Policies::new(Stage::all().map(|stage| (stage, self.chain(stage).to_vec())).collect())
    }

    pub(super) fn chain(&self, stage: Stage) -> &[Arc<ConfiguredPolicy>] {
        self.history.get(&stage).and_then(|chains| chains.last()).map_or(&[], Vec::as_slice)
    }

    fn shadow(&self, stage: Stage) -> &[Arc<ConfiguredPolicy>] {
        self.shadows.get(&stage).map_or(&[], Vec::as_slice)
    }

    /// Makes `chain` active, unless it is.
    pub(super) fn push(&mut self, stage: Stage, chain: Chain) {
        if self.chain(stage) != chain {
            let chains = self.history.entry(stage).or_default();
            chains.drain(..chains.len().saturating_sub(MAX_ROLLBACKS));
            chains.push(chain);
        }
    }

    /// The stages that have a chain before the active one.
    pub(super) fn rollbacks(&self) -> Vec<Stage> {
        self.history.iter().filter(|(_, chains)| chains.len() > 1).map(|it| *it.0).collect()
    }

    /// Makes the chain before the active one active. False if there is none.
    pub(super) fn pop(&mut self, stage: Stage) -> bool {
        self.history.get_mut(&stage).filter(|chains| chains.len() > 1).and_then(Vec::pop).is_some()
    }

    /// Takes `policy` out of service. Its stage goes back to its last good chain, unless that would drop
    /// a constraint or release reservations: that is, unless it lacks some version of this
    /// policy, or differs in another.
    /// Otherwise, and in rules, the policy stays and fails closed. False if it is not in service.
    pub(super) fn quarantine(
        &mut self,
        stage: Stage,
        policy: &ConfiguredPolicy,
        fault: String,
        may_fall_back: bool,
    ) -> bool {
        let is_it = |it: &Arc<ConfiguredPolicy>| **it == *policy;
        let chains = self.history.entry(stage).or_default();
        let current = chains.last().filter(|chain| chain.iter().any(is_it)).cloned();
        let fallback = current.as_ref().filter(|_| may_fall_back).and_then(|current| {
            let good = chains
                .iter()
                .rposition(|chain| !chain.iter().any(|it| is_it(it) || it.quarantined))?;
            let is_kept = |it: &Arc<ConfiguredPolicy>| {
                let stands_in = |old: &Arc<ConfiguredPolicy>| {
                    old == it || (is_it(it) && old.name == it.name && !old.soft)
                };
                it.soft || chains.get(good).into_iter().flatten().any(stands_in)
            };
            (stage.info().cardinality == Cardinality::ExactlyOne || current.iter().all(is_kept))
                .then_some(good)
        });
        chains.truncate(fallback.map_or(usize::MAX, |good| good + 1));
        let rules = self.rules.iter_mut().filter_map(|rule| rule.stages.get_mut(&stage));
        let serving = chains.last_mut().into_iter().chain(rules).flatten().filter(|it| is_it(it));
        let marked = serving.map(|it| Arc::make_mut(it).quarantined = true).count();
        self.audit_log.quarantined.push(Quarantine {
            time: clock::rfc3339(clock::now()),
            stage,
            policy: policy.name.to_string(),
            digest: policy.component.digest().to_owned(),
            fault,
            fell_back: fallback.is_some(),
        });
        marked > 0 || fallback.is_some()
    }

    /// Notes all that differs from `old` as one `action`, and gives those notes.
    pub(super) fn annotate(&mut self, old: &Self, who: &str, action: &str) -> Vec<AuditEntry> {
        let time = clock::rfc3339(clock::now());
        let change = |scope, stage, mounts: &[Arc<ConfiguredPolicy>], before, after| AuditEntry {
            time: time.clone(),
            who: who.to_owned(),
            action: action.to_owned(),
            scope,
            stage,
            policies: mounts.iter().map(|policy| PolicyRef::of(policy)).collect(),
            before: Some(before),
            after: Some(after),
        };
        let of_stage =
            |scope, stage, before: &[Arc<ConfiguredPolicy>], after: &[Arc<ConfiguredPolicy>]| {
                change(scope, Some(stage), after, describe_chain(before), describe_chain(after))
            };
        let mut changes = Vec::new();
        for stage in Stage::all() {
            if self.chain(stage) != old.chain(stage) {
                changes.push(of_stage(Scope::Live, stage, old.chain(stage), self.chain(stage)));
                self.audit_log.quarantined.retain(|it| it.stage != stage || action == QUARANTINE);
            } else if self.shadows.get(&stage) != old.shadows.get(&stage) {
                changes.push(of_stage(Scope::Shadow, stage, old.shadow(stage), self.shadow(stage)));
            }
        }
        if self.rules != old.rules {
            let chains = self.rules.iter().flat_map(|rule| rule.stages.values());
            let mounts: Chain = chains.flatten().cloned().collect();
            let before = describe_rules(&old.rules, &self.rules);
            let after = describe_rules(&self.rules, &old.rules);
            changes.push(change(Scope::Rules, None, &mounts, before, after));
        }
        let active = self.history.values().filter_map(|chains| chains.last());
        let serving = Vec::from_iter(
            active.chain(self.rules.iter().flat_map(|it| it.stages.values())).flatten(),
        );
        self.audit_log.quarantined.retain(|it| {
            it.fell_back
                || serving.iter().any(|policy| policy.quarantined && *policy.name == it.policy)
        });
        self.audit_log.add(&changes);
        changes
    }

    /// What to store to get from `old` to this.
    pub(super) fn changes_since(&self, old: Option<&Self>) -> Batch {
        let specs = |chain: &Chain| chain.iter().map(|it| stored_policy(it)).collect();
        let history = self
            .history
            .iter()
            .map(|(&stage, chains)| (stage, chains.iter().map(specs).collect()))
            .collect();
        let rules = self.rules.iter().map(|Rule { spec, stages }| StoredRule {
            spec: spec.clone().into(),
            stages: stages.iter().map(|(&stage, chain)| (stage, specs(chain))).collect(),
        });
        let mut batch = Batch::default();
        batch.policies(&state::PolicyState {
            history,
            applied: self.applied.clone(),
            rules: rules.collect(),
            shadows: self.shadows.iter().map(|(&stage, chain)| (stage, specs(chain))).collect(),
            audit_log: self.audit_log.clone().into(),
        });
        let mut unused: BTreeSet<&str> =
            old.into_iter().flat_map(Self::components).map(|it| it.0).collect();
        for (digest, bytes) in BTreeMap::from_iter(self.components()) {
            if !unused.remove(digest) {
                batch.component(digest, Some(bytes));
            }
        }
        unused.into_iter().for_each(|digest| batch.component(digest, None));
        batch
    }

    fn components(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let components = self
            .history
            .values()
            .flatten()
            .chain(self.rules.iter().flat_map(|rule| rule.stages.values()))
            .chain(self.shadows.values())
            .flatten()
            .map(|policy| &*policy.component);
        components.filter(|it| stock_name(*it).is_none()).map(|it| (it.digest(), it.bytes()))
    }
}
