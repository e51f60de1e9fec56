//! The active policies and those before them, and how they are stored.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result};
use haggle_engine::gateway::{Regime, Rule, RuleSpec};
use haggle_engine::policy::{Limits, Mount, Options, Policies, PolicyError, Stage};
use haggle_store::{Batch, Store};
use serde::{Deserialize, Serialize};

use super::Source;
use crate::catalog::{Catalog, stock_name};

/// How many earlier choices a stage can be rolled back through.
const MAX_ROLLBACKS: usize = 10;

pub(super) type Chain = Vec<Arc<Mount>>;

#[derive(Clone)]
pub(super) struct Book {
    /// Each stage's chains, the oldest first. The last is active.
    history: BTreeMap<Stage, Vec<Chain>>,
    pub(super) applied: Applied,
    /// The last good rules for frameworks, which must hold even if the file is broken at a restart.
    pub(super) rules: Vec<Rule>,
}

/// What the config file said when it was last put into force. Only what differs from this is a
/// change, so an edit to one part never undoes a `policy set` of another.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Applied {
    pub(super) from_file: bool,
    pub(super) stages: BTreeMap<Stage, Vec<String>>,
    pub(super) definitions: BTreeMap<String, Spec>,
}

/// A [`Book`] as it is stored.
#[derive(Serialize, Deserialize)]
pub(super) struct Saved {
    history: BTreeMap<Stage, Vec<Vec<Spec>>>,
    applied: Applied,
    rules: Vec<SavedRule>,
}

#[derive(Serialize, Deserialize)]
struct SavedRule {
    spec: RuleSpec,
    stages: BTreeMap<Stage, Vec<Spec>>,
}

/// A [`Mount`] as it is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Spec {
    name: Arc<str>,
    code: Code,
    settings: Options,
    weight: f64,
    soft: bool,
    limits: Limits,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Code {
    /// By name, so that a new haggle brings its fixes with it.
    Stock(String),
    /// The digest of a stored component.
    Sha256(String),
}

impl Spec {
    pub(super) fn of(mount: &Mount) -> Self {
        let code = match stock_name(&*mount.component) {
            Some(name) => Code::Stock(name.to_owned()),
            None => Code::Sha256(mount.component.digest().to_owned()),
        };
        Self {
            name: mount.name.clone(),
            code,
            settings: mount.settings.clone(),
            weight: mount.weight,
            soft: mount.soft,
            limits: mount.limits,
        }
    }
}

impl Applied {
    /// All that `catalog` says, which must be free of errors.
    fn of(catalog: &Catalog) -> Result<Self> {
        let definitions = catalog
            .known()
            .into_iter()
            .map(|name| Ok((name.to_owned(), Spec::of(&catalog.mount(name)?))));
        Ok(Self {
            from_file: catalog.config.path.is_some(),
            stages: catalog
                .config
                .stages
                .keys()
                .map(|&stage| (stage, catalog.config.names(stage)))
                .collect(),
            definitions: definitions.collect::<Result<_>>()?,
        })
    }
}

impl Book {
    /// The stored policies. At the first start they are the config file's, and are stored at once.
    pub(super) fn open(
        saved: Option<Saved>,
        components: BTreeMap<String, Vec<u8>>,
        source: &Source,
        store: &mut dyn Store,
    ) -> Result<(Self, Catalog)> {
        let Some(Saved { history, applied, rules }) = saved else {
            let catalog = source.read()?;
            let Regime { policies, rules } = catalog.regime()?;
            let history =
                Stage::ALL.map(|stage| (stage, vec![policies.stage(stage).to_vec()])).into();
            let book = Self { history, applied: Applied::of(&catalog)?, rules };
            store.write(&book.changes_since(None))?;
            return Ok((book, catalog));
        };
        let catalog = source.without_file();
        let mount = |Spec { name, code, settings, weight, soft, limits }| {
            let component = match code {
                Code::Stock(name) => catalog.stock(&name)?,
                Code::Sha256(digest) => catalog
                    .sandbox
                    .load(components.get(&digest).context("its component is missing")?)?,
            };
            anyhow::Ok(Arc::new(Mount { name, component, settings, weight, soft, limits }))
        };
        let chain = |specs: Vec<Spec>| specs.into_iter().map(mount).collect::<Result<Chain>>();
        let history = history.into_iter().map(|(stage, chains)| {
            Ok((stage, chains.into_iter().map(chain).collect::<Result<_>>()?))
        });
        let rules = rules.into_iter().map(|SavedRule { spec, stages }| {
            let stages = stages.into_iter().map(|(stage, specs)| Ok((stage, chain(specs)?)));
            Ok(Rule { spec, stages: stages.collect::<Result<_>>()? })
        });
        let book = Self {
            rules: rules.collect::<Result<_>>().context("a stored rule is unusable")?,
            history: history.collect::<Result<_>>().context("a stored policy is unusable")?,
            applied,
        };
        // Compile now, rather than in the first round. One that fails will fault there, by name.
        book.active()?
            .mounts()
            .filter(|mount| !mount.is_silent())
            .for_each(|mount| _ = mount.check());
        Ok((book, catalog))
    }

    pub(super) fn active(&self) -> Result<Policies, PolicyError> {
        Policies::new(Stage::ALL.map(|stage| (stage, self.chain(stage).to_vec())).into())
    }

    pub(super) fn chain(&self, stage: Stage) -> &[Arc<Mount>] {
        self.history.get(&stage).and_then(|chains| chains.last()).map_or(&[], Vec::as_slice)
    }

    /// Makes `chain` active, unless it is.
    pub(super) fn push(&mut self, stage: Stage, chain: Chain) {
        if self.chain(stage) != chain {
            let chains = self.history.entry(stage).or_default();
            chains.drain(..chains.len().saturating_sub(MAX_ROLLBACKS));
            chains.push(chain);
        }
    }

    /// Makes the chain before the active one active. False if there is none.
    pub(super) fn pop(&mut self, stage: Stage) -> bool {
        self.history.get_mut(&stage).filter(|chains| chains.len() > 1).and_then(Vec::pop).is_some()
    }

    /// What to store to get from `old` to this.
    pub(super) fn changes_since(&self, old: Option<&Self>) -> Batch {
        let specs = |chain: &Chain| chain.iter().map(|it| Spec::of(it)).collect();
        let history = self
            .history
            .iter()
            .map(|(&stage, chains)| (stage, chains.iter().map(specs).collect()))
            .collect();
        let rules = self.rules.iter().map(|Rule { spec, stages }| SavedRule {
            spec: spec.clone(),
            stages: stages.iter().map(|(&stage, chain)| (stage, specs(chain))).collect(),
        });
        let mut batch = Batch::default();
        batch.policies(&Saved { history, applied: self.applied.clone(), rules: rules.collect() });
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
            .flatten()
            .map(|mount| &*mount.component);
        components.filter(|it| stock_name(*it).is_none()).map(|it| (it.digest(), it.bytes()))
    }
}
