//! The policies of every stage, with their data and the queues.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};

use super::{ConfiguredPolicy, PolicyData, PolicyError, Stage};
use crate::options::{Options, masked};
use crate::queue::Queues;
use crate::text;

/// One stage's policies, in the order in which they are asked.
pub type Chain = Vec<Arc<ConfiguredPolicy>>;

/// Data files, by the name of their policy.
pub type DataFiles = BTreeMap<Arc<str>, PolicyData>;

/// The policies of every stage, and the queues that they decide between.
#[derive(Clone, Debug)]
pub struct Policies {
    chains: BTreeMap<Stage, Chain>,
    /// This also has the data of policies that are in no chain here, so that they have it in a copy
    /// [with](Self::with) them.
    data: DataFiles,
    queues: Arc<Queues>,
    /// The result of [`Self::summary`], which every decision repeats.
    summary: OnceLock<Arc<Value>>,
}

impl Policies {
    /// The most policies in one stage.
    pub const MAX_CHAIN: usize = 32;

    /// Checks each stage's chain. A stage that is left out of `chains` has no policies.
    pub fn new(chains: BTreeMap<Stage, Chain>) -> Result<Self, PolicyError> {
        let policies = Self {
            chains,
            data: DataFiles::new(),
            queues: Arc::default(),
            summary: OnceLock::new(),
        };
        for stage in Stage::all() {
            policies.check_chain(stage)?;
        }
        Ok(policies)
    }

    /// A copy in which `chain` serves `stage`.
    pub fn with(&self, stage: Stage, chain: Chain) -> Result<Self, PolicyError> {
        let mut chains = self.chains.clone();
        chains.insert(stage, chain);
        Ok(Self::new(chains)?.with_data(self.data.clone()).with_queues(self.queues.clone()))
    }

    /// The same policies, with `data` in place of all their data files.
    pub fn with_data(self, data: DataFiles) -> Self {
        Self { data, summary: OnceLock::new(), ..self }
    }

    /// The same policies, with `queues` in place of theirs.
    pub fn with_queues(self, queues: Arc<Queues>) -> Self {
        Self { queues, ..self }
    }

    /// The queues, and the bounds on preemption.
    pub fn queues(&self) -> &Arc<Queues> {
        &self.queues
    }

    /// The data files.
    pub fn data(&self) -> &DataFiles {
        &self.data
    }

    /// The policies as a decision lists them. Data and large settings are named by their digests.
    pub fn summary(&self) -> &Arc<Value> {
        self.summary.get_or_init(|| {
            let mut entries = Vec::new();
            for (&stage, chain) in &self.chains {
                entries.extend(chain.iter().map(|policy| self.summarize(stage, policy)));
            }
            Arc::new(Value::Array(entries))
        })
    }

    /// One stage's policies, in order.
    pub fn stage(&self, stage: Stage) -> &[Arc<ConfiguredPolicy>] {
        self.chains.get(&stage).map_or(&[], Vec::as_slice)
    }

    /// Whether the policy with this name serves `stage`.
    pub fn serves(&self, stage: Stage, name: &str) -> bool {
        self.stage(stage).iter().any(|policy| *policy.name == *name)
    }

    /// Whether some policy reads this key of a job's `[policy]` table.
    pub fn reads(&self, key: &str) -> bool {
        self.iter().any(|policy| policy.reads(key))
    }

    /// Checks that no manifest refuses a new job's keys, and that some policy reads each.
    pub fn check_keys(&self, options: &Options) -> Result<(), PolicyError> {
        for policy in self.iter() {
            let manifest = policy.component.manifest();
            if let Some(why) = manifest.refusal(options, &manifest.job_keys) {
                return Err(PolicyError::Refused(policy.message(&why)));
            }
        }
        let Some(key) = options.keys().find(|key| !self.reads(key)) else {
            return Ok(());
        };
        let known = self.iter().flat_map(|policy| policy.component.manifest().job_keys.keys());
        Err(PolicyError::UnreadKey(key.clone(), text::suggestion(key, known.map(String::as_str))))
    }

    /// The policies of all the stages. A policy that serves several appears once for each.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<ConfiguredPolicy>> {
        self.chains.values().flatten()
    }

    fn summarize(&self, stage: Stage, policy: &ConfiguredPolicy) -> Value {
        let mut entry = Options::from([
            ("stage".to_owned(), json!(stage)),
            ("name".to_owned(), json!(policy.name)),
            ("digest".to_owned(), json!(policy.component.digest())),
        ]);
        match policy.large_settings() {
            Some(settings) => entry.insert("settings_digest".to_owned(), json!(settings.digest())),
            None => entry.insert("settings".to_owned(), json!(masked(&policy.settings))),
        };
        if let Some(data) = self.data.get(&policy.name) {
            entry.insert("data_digest".to_owned(), json!(data.digest()));
        }
        entry.into_iter().collect()
    }

    fn check_chain(&self, stage: Stage) -> Result<(), PolicyError> {
        let chain = self.stage(stage);
        if !stage.info().cardinality.allows(chain.len()) {
            return Err(PolicyError::WrongCount(stage));
        }
        if chain.len() > Self::MAX_CHAIN {
            return Err(PolicyError::TooMany);
        }
        for (position, policy) in chain.iter().enumerate() {
            if !policy.component.manifest().stages.contains(&stage) {
                return Err(PolicyError::WrongStage(policy.name.clone(), stage));
            }
            if chain.iter().take(position).any(|earlier| earlier.name == policy.name) {
                return Err(PolicyError::Repeated(policy.name.clone()));
            }
        }
        Ok(())
    }
}

impl PartialEq for Policies {
    fn eq(&self, other: &Self) -> bool {
        self.chains == other.chains && self.data == other.data && self.queues == other.queues
    }
}
