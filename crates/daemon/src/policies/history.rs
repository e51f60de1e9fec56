//! The history: who changed which policies, and when.

use std::sync::Arc;

use haggle_api::{HistoryAction, HistoryEntry, HistoryScope, PolicyRef, Quarantine};
use haggle_model::policy::{ConfiguredPolicy, Limits, Stage};
use haggle_model::{OnFault, PreemptionBounds, Queues, Rule, masked};
use haggle_util::clock;
use serde_json::json;

/// The most entries that the log keeps.
const MAX_ENTRIES: usize = 200;
/// The most bytes of one policy's settings that an entry keeps.
const MAX_SETTINGS_BYTES: usize = 512;
/// Up to this many rules are all described in an entry, whether they have changed or not.
const FEW_RULES: usize = 3;

/// The latest changes to the policies, and the current quarantines.
#[derive(Clone, Debug, Default)]
pub(super) struct History {
    /// The latest changes, the oldest first.
    pub(super) entries: Vec<HistoryEntry>,
    /// The policies that were taken out of service. Each is listed until its stage is next changed.
    pub(super) quarantined: Vec<Quarantine>,
}

/// Makes the entries for one change, which may affect several stages and the rules.
pub(super) struct EntryBuilder<'a> {
    time: String,
    who: &'a str,
    action: HistoryAction,
}

impl History {
    /// Adds `entries`, and drops the oldest beyond [`MAX_ENTRIES`].
    pub(super) fn append(&mut self, entries: &[HistoryEntry]) {
        self.entries.extend_from_slice(entries);
        self.entries.drain(..self.entries.len().saturating_sub(MAX_ENTRIES));
    }
}

impl<'a> EntryBuilder<'a> {
    pub(super) fn new(who: &'a str, action: HistoryAction) -> Self {
        Self { time: clock::rfc3339(clock::now()), who, action }
    }

    /// The entry for a change to a stage's live policies or to its shadow.
    pub(super) fn for_stage(
        &self,
        scope: HistoryScope,
        stage: Stage,
        before: &[Arc<ConfiguredPolicy>],
        after: &[Arc<ConfiguredPolicy>],
    ) -> HistoryEntry {
        HistoryEntry {
            stage: Some(stage),
            policies: after.iter().map(|policy| policy_ref(policy)).collect(),
            ..self.entry(scope, describe_chain(before), describe_chain(after))
        }
    }

    /// The entry for a change to the gateway's rules.
    pub(super) fn for_rules(&self, before: &[Rule], after: &[Rule]) -> HistoryEntry {
        let policies = after.iter().flat_map(|rule| rule.stages.values()).flatten();
        HistoryEntry {
            policies: policies.map(|policy| policy_ref(policy)).collect(),
            ..self.entry(
                HistoryScope::Rules,
                describe_rules(before, after),
                describe_rules(after, before),
            )
        }
    }

    /// The entry for a change to the queues. It describes only what has changed.
    pub(super) fn for_queues(&self, before: &Queues, after: &Queues) -> HistoryEntry {
        self.entry(
            HistoryScope::Queues,
            describe_queues(before, after),
            describe_queues(after, before),
        )
    }

    fn entry(&self, scope: HistoryScope, before: String, after: String) -> HistoryEntry {
        HistoryEntry {
            time: self.time.clone(),
            who: self.who.to_owned(),
            action: self.action,
            scope,
            stage: None,
            policies: Vec::new(),
            before: Some(before),
            after: Some(after),
        }
    }
}

fn policy_ref(policy: &ConfiguredPolicy) -> PolicyRef {
    let settings = masked(&policy.settings);
    let is_short = json!(settings).to_string().len() <= MAX_SETTINGS_BYTES;
    PolicyRef {
        name: policy.name.clone(),
        digest: policy.component.digest().to_owned(),
        source: policy.provenance.source.clone(),
        signer: policy.provenance.signer.clone(),
        settings: is_short.then_some(settings),
    }
}

fn describe_chain(chain: &[Arc<ConfiguredPolicy>]) -> String {
    HistoryEntry::describe_list(chain.iter().map(|policy| describe_policy(policy)))
}

/// A policy in words, with everything that sets it apart from another use of its component.
fn describe_policy(policy: &ConfiguredPolicy) -> String {
    let mut words = policy_ref(policy).to_string();
    if policy.weight != 1.0 {
        words += &format!(" weight={}", policy.weight);
    }
    if policy.limits != Limits::default() {
        words += &format!(" limits={}", json!(policy.limits));
    }
    if policy.soft {
        words += " soft";
    }
    if policy.quarantined {
        words += " quarantined";
    }
    words
}

/// The parts of `queues` that differ from those of `others`, in words.
fn describe_queues(queues: &Queues, others: &Queues) -> String {
    let changed = queues.iter().filter(|&(name, spec)| others.get(name) != Some(spec));
    let PreemptionBounds { max_per_minute, max_keep } = queues.preemption;
    let bounds = (queues.preemption != others.preemption).then(|| {
        format!(
            "[preemption] (max_per_minute {max_per_minute}; max_keep {})",
            humantime::format_duration(max_keep)
        )
    });
    HistoryEntry::describe_list(
        changed.map(|(name, spec)| format!("{name} ({spec})")).chain(bounds),
    )
}

/// `rules` in words. If there are many, only those that differ from `others` are described.
fn describe_rules(rules: &[Rule], others: &[Rule]) -> String {
    let numbered = || rules.iter().enumerate();
    let describe = |(index, rule)| format!("{}: {}", index + 1, describe_rule(rule));
    if rules.len() <= FEW_RULES {
        return HistoryEntry::describe_list(numbered().map(describe));
    }
    let mut different: Vec<_> = numbered().filter(|(_, rule)| !others.contains(rule)).collect();
    if different.is_empty() && rules.len() == others.len() {
        // The same rules are in another order.
        different = numbered().filter(|&(index, rule)| others.get(index) != Some(rule)).collect();
    }
    if different.is_empty() {
        return format!("{} unchanged rules", rules.len());
    }
    let different = HistoryEntry::describe_list(different.into_iter().map(describe));
    format!("{} rules, among them {different}", rules.len())
}

fn describe_rule(rule: &Rule) -> String {
    let spec = &rule.spec;
    let mut keys = Vec::new();
    for (key, pattern) in
        [("name", &spec.name), ("role", &spec.role), ("principal", &spec.principal)]
    {
        if let Some(pattern) = pattern {
            keys.push(format!("{key} = {}", json!(pattern)));
        }
    }
    for name in ["cpus", "mem", "gpus"] {
        if let Some(cap) = spec.caps.on(name) {
            keys.push(format!("max_{name} = {cap}"));
        }
    }
    if let Some(queue) = &spec.queue {
        keys.push(format!("queue = {queue}"));
    }
    if spec.preemptible {
        keys.push("preemptible = true".to_owned());
    }
    if let Some(max_hold) = spec.max_hold {
        keys.push(format!("max_hold = {}", humantime::format_duration(max_hold)));
    }
    if spec.on_fault == OnFault::Open {
        keys.push("on_fault = open".to_owned());
    }
    if !spec.options.is_empty() {
        keys.push(format!("policy = {}", json!(masked(&spec.options))));
    }
    for (stage, chain) in &rule.stages {
        keys.push(format!("{stage} = {}", describe_chain(chain)));
    }
    format!("{{{}}}", keys.join(", "))
}
