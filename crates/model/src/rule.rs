//! Which frameworks are held to what.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use haggle_mesos::proto::FrameworkInfo;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use crate::caps::Caps;
use crate::job::{Identity, JobKind, JobName, JobSpec, PlacementSpec, TaskTemplate};
use crate::options::Options;
use crate::policy::{Chain, Policies, PolicyError, Stage};

/// Every policy that is in force at one moment. A change makes a new set, with a higher version.
#[derive(Clone, Debug)]
pub struct PolicySet {
    /// Counts the changes since the daemon began to lead.
    pub version: u64,
    /// The live policies: the scheduler's, and those of the stages that a rule does not choose.
    pub policies: Arc<Policies>,
    /// The rules for frameworks behind the gateway. The first that matches a framework applies.
    pub rules: Vec<Rule>,
    /// The policies that run beside a stage's live ones, and decide nothing.
    pub shadows: BTreeMap<Stage, Chain>,
}

/// A `[[framework]]` table.
#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    /// All of it but its policies.
    pub spec: RuleSpec,
    /// The policies that it chooses for itself.
    pub stages: BTreeMap<Stage, Chain>,
}

/// Which frameworks a [`Rule`] is for, and what it holds them to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RuleSpec {
    /// A pattern for the framework's name, with `*` and `?`.
    pub name: Option<String>,
    /// The same for any one of its roles.
    pub role: Option<String>,
    /// The same for its principal.
    pub principal: Option<String>,
    /// The most that its tasks, executors and outstanding offers may hold together.
    pub caps: Caps,
    /// For how long it may hold an offer.
    pub max_hold: Option<Duration>,
    /// What a policy's fault does to an offer.
    pub on_fault: OnFault,
    /// Its `[framework.policy]` table.
    pub options: Options,
}

/// What a policy's fault does to an offer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnFault {
    /// It is hidden, or its ACCEPT refused.
    #[default]
    Closed,
    /// That policy counts as having no objection. The others, and the caps, still hold.
    Open,
}

/// What one framework is held to.
#[derive(Clone, Debug, PartialEq)]
pub struct EffectiveRule {
    /// Its rule's place in the config file, from 1.
    pub number: usize,
    /// The framework as the policies see it, with its caps.
    pub job: Arc<JobSpec>,
    /// Its policies.
    pub policies: Arc<Policies>,
    /// For how long it may hold an offer.
    pub max_hold: Option<Duration>,
    /// What a policy's fault does to an offer.
    pub on_fault: OnFault,
}

impl PolicySet {
    /// The first version of a set, with no shadows.
    pub fn new(policies: Arc<Policies>, rules: Vec<Rule>) -> Self {
        Self { version: 0, policies, rules, shadows: BTreeMap::new() }
    }

    /// The terms of the first rule that matches `framework`.
    pub fn effective_rule(&self, framework: &FrameworkInfo) -> Option<EffectiveRule> {
        let (number, rule) = (1..).zip(&self.rules).find(|(_, it)| it.spec.matches(framework))?;
        Some(EffectiveRule {
            number,
            job: Arc::new(rule.spec.job(framework)),
            // INVARIANT: a rule is checked against the daemon's policies before it is in force.
            policies: rule.policies(&self.policies).map_or(self.policies.clone(), Arc::new),
            max_hold: rule.spec.max_hold,
            on_fault: rule.spec.on_fault,
        })
    }
}

impl Rule {
    /// `general`, with the stages that the rule chooses for itself.
    pub fn policies(&self, general: &Policies) -> Result<Policies, PolicyError> {
        self.stages
            .iter()
            .try_fold(general.clone(), |all, (&stage, own)| all.with(stage, own.clone()))
    }
}

impl RuleSpec {
    /// `framework` as the policies see it under this rule.
    pub fn job(&self, framework: &FrameworkInfo) -> JobSpec {
        let placement = PlacementSpec {
            kind: JobKind::Framework,
            options: self.options.clone(),
            ..PlacementSpec::default()
        };
        let identity = Identity {
            roles: framework.all_roles(),
            principal: framework.principal.as_ref().map(Into::into),
        };
        JobSpec {
            caps: self.caps,
            identity: Some(Box::new(identity)),
            ..JobSpec::new(JobName::nearest(&framework.name), placement, TaskTemplate::default())
        }
    }

    fn matches(&self, framework: &FrameworkInfo) -> bool {
        let fits = |pattern: &Option<String>, text: Option<&str>| {
            pattern
                .as_deref()
                .is_none_or(|it| text.is_some_and(|text| WildMatch::new(it).matches(text)))
        };
        fits(&self.name, Some(&framework.name))
            && (self.role.is_none()
                || framework.all_roles().iter().any(|role| fits(&self.role, Some(role))))
            && fits(&self.principal, framework.principal.as_deref())
    }
}
