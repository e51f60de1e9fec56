//! The rules for frameworks behind the gateway, and the set of all policies and rules in force.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use haggle_mesos::proto::FrameworkInfo;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use crate::caps::Caps;
use crate::impossible;
use crate::job::{Identity, JobKind, JobName, JobSpec, PlacementSpec, TaskTemplate};
use crate::options::Options;
use crate::policy::{Chain, Policies, PolicyError, Stage};
use crate::queue::QueueName;

/// Every policy that is in force at one moment. A change makes a new set, with a higher version.
#[derive(Clone, Debug)]
pub struct PolicySet {
    /// Counts the changes since the daemon began to lead.
    pub version: u64,
    /// The live policies: they serve the scheduler, and each stage for which a rule names no policies.
    pub policies: Arc<Policies>,
    /// The rules for frameworks behind the gateway. The first that matches a framework applies.
    pub rules: Vec<Rule>,
    /// The policies that run beside a stage's live ones, and decide nothing.
    pub shadows: BTreeMap<Stage, Chain>,
}

/// A rule for some frameworks behind the gateway: a `[[framework]]` table of the config file.
#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    /// Everything about the rule except its policies.
    pub spec: RuleSpec,
    /// The policies that replace the live ones, for each stage that the rule names.
    pub stages: BTreeMap<Stage, Chain>,
}

/// Which frameworks a [`Rule`] is for, and what it holds them to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RuleSpec {
    /// A pattern for the framework's name, with `*` and `?`.
    pub name: Option<String>,
    /// A pattern that any one of the framework's roles must match.
    pub role: Option<String>,
    /// A pattern for the framework's principal.
    pub principal: Option<String>,
    /// The most that the framework's tasks, executors and outstanding offers may hold together.
    pub caps: Caps,
    /// The queue that every matching framework counts towards, if it is not `default`.
    pub queue: Option<QueueName>,
    /// Whether the frameworks' tasks may be killed to make room for others.
    pub preemptible: bool,
    /// For how long the framework may hold an offer.
    pub max_hold: Option<Duration>,
    /// What a policy's fault does to an offer.
    pub on_fault: OnFault,
    /// The rule's `[framework.policy]` table, which policies see as a job's keys.
    pub options: Options,
}

/// What a policy's fault does to an offer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnFault {
    /// The offer is hidden, or the ACCEPT of it is refused.
    #[default]
    Closed,
    /// The policy that faulted counts as having no objection. Other policies and the caps still apply.
    Open,
}

/// A [`Rule`] as it applies to one framework.
#[derive(Clone, Debug, PartialEq)]
pub struct EffectiveRule {
    /// The rule's place in the config file, counting from 1.
    pub number: usize,
    /// The framework as the policies see it, with its caps.
    pub job: Arc<JobSpec>,
    /// The policies of every stage, for this framework.
    pub policies: Arc<Policies>,
    /// For how long the framework may hold an offer.
    pub max_hold: Option<Duration>,
    /// What a policy's fault does to an offer.
    pub on_fault: OnFault,
}

impl PolicySet {
    /// The first version of a set, with no shadows.
    pub fn new(policies: Arc<Policies>, rules: Vec<Rule>) -> Self {
        Self { version: 0, policies, rules, shadows: BTreeMap::new() }
    }

    /// The first rule that matches `framework`, applied to it.
    pub fn effective_rule(&self, framework: &FrameworkInfo) -> Option<EffectiveRule> {
        let (number, rule) =
            (1..).zip(&self.rules).find(|(_, rule)| rule.spec.matches(framework))?;
        let policies = match rule.policies(&self.policies) {
            Ok(policies) => Arc::new(policies),
            Err(error) => {
                impossible!("rule {number} was put in force without being checked: {error}");
                self.policies.clone()
            }
        };
        Some(EffectiveRule {
            number,
            job: Arc::new(rule.spec.job(framework)),
            policies,
            max_hold: rule.spec.max_hold,
            on_fault: rule.spec.on_fault,
        })
    }
}

impl Rule {
    /// The `general` policies, with the rule's own in each stage that it names.
    pub fn policies(&self, general: &Policies) -> Result<Policies, PolicyError> {
        let mut policies = general.clone();
        for (&stage, chain) in &self.stages {
            policies = policies.with(stage, chain.clone())?;
        }
        Ok(policies)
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
        let capabilities = framework.capabilities.iter();
        let identity = Identity {
            roles: framework.all_roles(),
            principal: framework.principal.as_ref().map(Into::into),
            capabilities: capabilities.map(|kind| kind.r#type().as_str_name().to_owned()).collect(),
        };
        let user = (!framework.user.is_empty()).then_some(&*framework.user);
        let template = TaskTemplate::without_command(user, None, framework.labels.clone());
        JobSpec {
            caps: self.caps,
            named_queue: self.queue.clone(),
            preemptible: self.preemptible,
            identity: Some(Box::new(identity)),
            ..JobSpec::new(JobName::nearest(&framework.name), placement, template)
        }
    }

    /// Whether `framework` matches every pattern that the rule has.
    pub fn matches(&self, framework: &FrameworkInfo) -> bool {
        let name_matches = |pattern: &str| WildMatch::new(pattern).matches(&framework.name);
        let role_matches = |pattern: &str| {
            let pattern = WildMatch::new(pattern);
            framework.all_roles().iter().any(|role| pattern.matches(role))
        };
        let principal_matches = |pattern: &str| {
            let principal = framework.principal.as_deref();
            principal.is_some_and(|principal| WildMatch::new(pattern).matches(principal))
        };
        self.name.as_deref().is_none_or(name_matches)
            && self.role.as_deref().is_none_or(role_matches)
            && self.principal.as_deref().is_none_or(principal_matches)
    }
}
