//! What has happened to the policies.

mod stored;

use std::fmt;
use std::sync::Arc;

use haggle_engine::policy::{ConfiguredPolicy, Limits, Options, Stage, masked};
use haggle_engine::proxy::{OnFault, Rule};
use haggle_engine::text;
use serde::{Deserialize, Serialize};
use serde_json::json;

const MAX_CHANGES: usize = 200;
/// The most bytes of one policy's settings that a change keeps.
const MAX_SETTINGS: usize = 512;
/// The most characters in a description.
const MAX_WORDS: usize = 2000;
/// Up to so many rules are all described, changed or not.
const FEW_RULES: usize = 3;

#[derive(Clone, Debug, Default)]
pub(crate) struct AuditLog {
    /// The latest changes, the oldest first.
    pub(crate) changes: Vec<AuditEntry>,
    /// The policies that were taken out of service, until their stage is next changed.
    pub(crate) quarantined: Vec<Quarantine>,
}

/// Who changed what, and when.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct AuditEntry {
    pub(crate) time: String,
    pub(crate) who: String,
    /// `set`, `rollback`, `shadow`, `unshadow`, `promote`, `reload` or `quarantine`.
    pub(crate) action: String,
    pub(crate) scope: Scope,
    /// Unless it is the rules that changed.
    pub(crate) stage: Option<Stage>,
    /// What it then had.
    pub(crate) policies: Vec<PolicyRef>,
    /// What it had before and after, in words. Format 1 has neither.
    pub(crate) before: Option<String>,
    pub(crate) after: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Scope {
    Live,
    Shadow,
    Rules,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PolicyRef {
    name: Arc<str>,
    digest: String,
    /// Unless they are too long.
    settings: Option<Options>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Quarantine {
    pub(crate) time: String,
    pub(crate) stage: Stage,
    pub(crate) policy: String,
    pub(crate) digest: String,
    pub(crate) fault: String,
    /// Whether the stage went back to its earlier policies. If not, it fails closed.
    pub(crate) fell_back: bool,
}

impl AuditLog {
    pub(super) fn add(&mut self, changes: &[AuditEntry]) {
        self.changes.extend_from_slice(changes);
        self.changes.drain(..self.changes.len().saturating_sub(MAX_CHANGES));
    }
}

impl AuditEntry {
    /// What changed, in words.
    pub(crate) fn subject(&self) -> String {
        match (self.stage, self.scope) {
            (Some(stage), Scope::Shadow) => format!("{stage} shadow"),
            (Some(stage), _) => stage.to_string(),
            (None, _) => "rules".to_owned(),
        }
    }

    /// What the subject had afterwards, in words.
    pub(crate) fn outcome(&self) -> String {
        match (&self.after, self.scope) {
            (Some(after), _) => after.clone(),
            (None, Scope::Rules) => String::new(),
            (None, _) => listed(self.policies.iter().map(PolicyRef::to_string)),
        }
    }
}

/// A chain of policies in words, with all that sets each apart from another use of its component.
pub(super) fn describe_chain(chain: &[Arc<ConfiguredPolicy>]) -> String {
    let describe = |policy: &Arc<ConfiguredPolicy>| {
        let mut words = PolicyRef::of(policy).to_string();
        if policy.weight != 1.0 {
            words += &format!(" weight={}", policy.weight);
        }
        if policy.limits != Limits::default() {
            words += &format!(" limits={}", json!(policy.limits));
        }
        for (applies, word) in [(policy.soft, " soft"), (policy.quarantined, " quarantined")] {
            words += if applies { word } else { "" };
        }
        words
    };
    listed(chain.iter().map(describe))
}

/// `rules` in words. If there are many, only those that `others` does not have in the same place.
pub(super) fn describe_rules(rules: &[Rule], others: &[Rule]) -> String {
    let numbered = || rules.iter().enumerate();
    let describe = |(index, rule)| format!("{}: {}", index + 1, describe_rule(rule));
    if rules.len() <= FEW_RULES {
        return listed(numbered().map(describe));
    }
    let mut different: Vec<_> = numbered().filter(|(_, rule)| !others.contains(rule)).collect();
    if different.is_empty() && rules.len() == others.len() {
        different = numbered().filter(|&(index, rule)| others.get(index) != Some(rule)).collect();
    }
    match different.len() {
        0 => format!("{} unchanged rules", rules.len()),
        _ => format!(
            "{} rules, among them {}",
            rules.len(),
            listed(different.into_iter().map(describe))
        ),
    }
}

fn describe_rule(Rule { spec, stages }: &Rule) -> String {
    let mut keys = Vec::new();
    for (key, pattern) in
        [("name", &spec.name), ("role", &spec.role), ("principal", &spec.principal)]
    {
        keys.extend(pattern.as_ref().map(|pattern| format!("{key} = {}", json!(pattern))));
    }
    for name in ["cpus", "mem", "gpus"] {
        keys.extend(spec.caps.on(name).map(|cap| format!("max_{name} = {cap}")));
    }
    keys.extend(spec.max_hold.map(|it| format!("max_hold = {}", humantime::format_duration(it))));
    if spec.on_fault == OnFault::Open {
        keys.push("on_fault = open".to_owned());
    }
    if !spec.options.is_empty() {
        keys.push(format!("policy = {}", json!(masked(&spec.options))));
    }
    keys.extend(stages.iter().map(|(stage, chain)| format!("{stage} = {}", describe_chain(chain))));
    format!("{{{}}}", keys.join(", "))
}

fn listed(items: impl Iterator<Item = String>) -> String {
    let items: Vec<String> = items.collect();
    if items.is_empty() {
        "nothing".to_owned()
    } else {
        text::one_line(&items.join(", "), MAX_WORDS)
    }
}

impl PolicyRef {
    pub(super) fn of(policy: &ConfiguredPolicy) -> Self {
        let settings = Some(masked(&policy.settings));
        Self {
            name: policy.name.clone(),
            digest: policy.component.digest().to_owned(),
            settings: settings.filter(|it| json!(it).to_string().len() <= MAX_SETTINGS),
        }
    }
}

impl fmt::Display for PolicyRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{:.12}", text::one_line(&self.name, 200), self.digest)?;
        match &self.settings {
            Some(settings) if settings.is_empty() => Ok(()),
            Some(settings) => write!(f, " {}", json!(settings)),
            None => f.write_str(" {…}"),
        }
    }
}
