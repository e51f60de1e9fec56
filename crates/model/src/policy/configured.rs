//! Policies as an operator has configured them: one at a time, and by stage.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Component, DemandView, JobField, JobView, Limits, PolicyMessage, Stage};
use crate::job::JobSpec;
use crate::options::Options;
use crate::text;

/// A component under a name, with its settings. One component can be configured under many names.
#[derive(Clone, Debug)]
pub struct ConfiguredPolicy {
    /// The name that operators know the policy by.
    pub name: Arc<str>,
    /// The policy's code.
    pub component: Arc<dyn Component>,
    /// The policy's settings.
    pub settings: Options,
    /// What the policy's scores are multiplied by.
    pub weight: f64,
    /// Whether, as a constraint, the policy only states a preference. It then rejects no agent: a pass
    /// adds 1 to the agent's score, and a rejection adds nothing.
    pub soft: bool,
    /// The fuel and memory that the policy may use.
    pub limits: Limits,
    /// Whether the policy has faulted so often that it is no longer asked. Every question to it then
    /// counts as a fault.
    pub quarantined: bool,
}

/// One stage's policies, in the order in which they are asked.
pub type Chain = Vec<Arc<ConfiguredPolicy>>;

/// The policies of every stage.
#[derive(Clone, Debug, PartialEq)]
pub struct Policies {
    chains: BTreeMap<Stage, Chain>,
}

/// Why a policy cannot be used, or a job cannot be admitted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PolicyError {
    /// The policy's manifest does not list the stage.
    #[error("policy `{0}` does not serve the {1} stage")]
    WrongStage(Arc<str>, Stage),
    /// The stage does not take that many policies.
    #[error("the {0} stage takes {count}", count = .0.info().cardinality.describe())]
    WrongCount(Stage),
    /// A chain is too long.
    #[error("a stage takes at most {} policies", Policies::MAX_CHAIN)]
    TooMany,
    /// A chain has one name twice.
    #[error("policy `{0}` is named twice")]
    Repeated(Arc<str>),
    /// A setting is not in the manifest. The last field is a suggestion.
    #[error("policy `{0}` has no setting `{1}`; {2}")]
    UnknownSetting(Arc<str>, String, String),
    /// A job's key is in no manifest. The last field is a suggestion.
    #[error("no active policy reads the key `{0}`; {1}")]
    UnreadKey(String, String),
    /// The policy refuses the settings or the job, or fails when it is given them.
    #[error("policy `{}`: {}", .0.policy, .0.text)]
    Refused(PolicyMessage),
}

impl ConfiguredPolicy {
    /// `component` under its own name, with no settings.
    pub fn new(component: Arc<dyn Component>) -> Self {
        let name = component.manifest().name.as_str().into();
        Self {
            name,
            component,
            settings: Options::new(),
            weight: 1.0,
            soft: false,
            limits: Limits::default(),
            quarantined: false,
        }
    }

    /// Whether the policy is asked only about jobs that set one of its keys.
    #[inline]
    pub fn is_opt_in(&self) -> bool {
        self.component.manifest().silent_by_default && self.settings.is_empty()
    }

    /// Whether the policy, as part of a chain, must be asked about `job`.
    #[inline]
    pub fn applies_to(&self, job: &JobSpec) -> bool {
        !self.is_opt_in() || job.placement.options.keys().any(|key| self.reads(key))
    }

    /// Whether the manifest asks to see this field of a job.
    #[inline]
    pub fn sees(&self, field: JobField) -> bool {
        self.component.manifest().job_fields.contains(&field)
    }

    /// The job as this policy is shown it. `full_input` adds the fields that the manifest does not ask for.
    pub fn view(&self, job: &JobSpec, full_input: bool) -> JobView {
        let options: serde_json::Value = job
            .placement
            .options
            .iter()
            .filter(|(key, _)| self.reads(key))
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect();
        let shows = |field| full_input || self.sees(field);
        JobView {
            kind: job.placement.kind,
            options: options.to_string(),
            name: shows(JobField::Name).then(|| job.name.to_string()),
            demand: shows(JobField::Demand).then(|| demand(job)),
        }
    }

    /// The settings as the JSON object that the policy is configured with.
    pub fn settings_json(&self) -> String {
        let settings: serde_json::Value = self.settings.clone().into_iter().collect();
        settings.to_string()
    }

    /// Builds a message that names this policy. `text` may be the policy's own words.
    pub fn message(&self, text: &str) -> PolicyMessage {
        PolicyMessage::new(self.name.clone(), text)
    }

    /// Checks that the manifest lists each of the settings, and refuses none of their values.
    pub fn check_settings(&self) -> Result<(), PolicyError> {
        let manifest = self.component.manifest();
        if let Some(key) = self.settings.keys().find(|key| !manifest.settings.contains_key(*key)) {
            let hint = text::suggestion(key, manifest.settings.keys().map(String::as_str));
            return Err(PolicyError::UnknownSetting(self.name.clone(), key.clone(), hint));
        }
        match manifest.refusal(&self.settings, &manifest.settings) {
            Some(why) => Err(PolicyError::Refused(self.message(&why))),
            None => Ok(()),
        }
    }

    /// Whether the manifest lists this key of a job's `[policy]` table.
    fn reads(&self, key: &str) -> bool {
        self.component.manifest().job_keys.contains_key(key)
    }
}

/// Components are compared by digest.
impl PartialEq for ConfiguredPolicy {
    fn eq(&self, other: &Self) -> bool {
        let Self { name, component, settings, weight, soft, limits, quarantined } = self;
        *name == other.name
            && component.digest() == other.component.digest()
            && *settings == other.settings
            && *weight == other.weight
            && *soft == other.soft
            && *limits == other.limits
            && *quarantined == other.quarantined
    }
}

impl Policies {
    /// The most policies in one stage.
    pub const MAX_CHAIN: usize = 32;

    /// Checks each stage's chain. A stage that is left out of `chains` has no policies.
    pub fn new(chains: BTreeMap<Stage, Chain>) -> Result<Self, PolicyError> {
        let policies = Self { chains };
        for stage in Stage::all() {
            policies.check_chain(stage)?;
        }
        Ok(policies)
    }

    /// A copy in which `chain` serves `stage`.
    pub fn with(&self, stage: Stage, chain: Chain) -> Result<Self, PolicyError> {
        let mut chains = self.chains.clone();
        chains.insert(stage, chain);
        Self::new(chains)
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

fn demand(job: &JobSpec) -> DemandView {
    match &job.identity {
        Some(identity) => DemandView::Framework(*identity.clone(), job.caps),
        None => DemandView::Tasks {
            role: job.placement.role.clone(),
            priority_bits: job.priority.to_bits(),
            needs: job.placement.needs.clone(),
        },
    }
}
