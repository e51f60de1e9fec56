//! Telling whether an edit of the config file takes something away. A file that is half written
//! looks just like such an edit, and acting on it would lift caps and release reservations.

use std::sync::Arc;

use haggle_catalog::Catalog;
use haggle_formats::policy::StoredPolicy;
use haggle_input::rule::FrameworkRule;
use haggle_model::policy::{ConfiguredPolicy, Stage};
use haggle_model::{Queues, Rule, RuleSpec};
use serde_json::{Value, json};

use super::wanted::is_list_edited;
use crate::policies::state::PolicyState;
use crate::policies::stored::stored_policy;

/// Describes the first restriction that `state` has in force and `catalog` removes in whole or in part: the need
/// for signatures, a queue, a rule, or a policy of a guarded stage.
pub(super) fn first_removal(catalog: &Catalog, state: &PolicyState) -> Option<String> {
    if state.trust.is_some() && catalog.config.trust.is_none() {
        return Some("[trust]".to_owned());
    }
    let as_json = |queues: &Queues| json!(haggle_formats::Queues::from(queues));
    if lacks_part(&as_json(&state.queues), &as_json(&catalog.config.queues())) {
        return Some("all or part of a queue".to_owned());
    }
    for (number, rule) in (1..).zip(&state.rules) {
        if !catalog.config.framework.iter().any(|written| keeps_rule(catalog, rule, written)) {
            return Some(format!("all or part of [[framework]] {number}"));
        }
    }
    for stage in Stage::all().filter(|stage| stage.info().is_guarded) {
        let is_edited = is_list_edited(catalog, state, stage);
        let names = catalog.config.names(stage);
        let in_rules = state.rules.iter().filter_map(|rule| rule.stages.get(&stage)).flatten();
        for policy in state.chain(stage) {
            if is_edited && !names.contains(&catalog.written_name(&policy.name)) {
                return Some(format!("the {stage} policy `{}`", policy.name));
            }
        }
        for policy in state.chain(stage).iter().chain(in_rules) {
            if loses_setting(catalog, state, policy) {
                return Some(format!("a setting of the {stage} policy `{}`", policy.name));
            }
            let name = catalog.written_name(&policy.name);
            if state.applied.data.contains_key(&name) && catalog.config.data_file(&name).is_none() {
                return Some(format!("the data of the {stage} policy `{}`", policy.name));
            }
        }
    }
    None
}

/// Whether `state` has anything from a config file that `blank`, the catalog of an empty file, lacks.
pub(super) fn has_more_than_blank_file(blank: &Catalog, state: &PolicyState) -> bool {
    let applied = &state.applied;
    let is_default = |(name, spec): (&String, &StoredPolicy)| {
        blank.policy(name).is_ok_and(|policy| stored_policy(&policy) == *spec)
    };
    let has_only_defaults = state.rules.is_empty()
        && *state.queues == Queues::default()
        && state.trust.is_none()
        && applied.stages.is_empty()
        && applied.data.is_empty()
        && applied.definitions.iter().all(is_default);
    applied.from_file && !has_only_defaults
}

/// Whether `written` is for the same frameworks as `rule`, and has every key that `rule` has, and every
/// policy that `rule` has in a guarded stage.
fn keeps_rule(catalog: &Catalog, rule: &Rule, written: &FrameworkRule) -> bool {
    let selector = |spec: &RuleSpec| (spec.name.clone(), spec.role.clone(), spec.principal.clone());
    let as_json = |spec: &RuleSpec| json!(haggle_formats::RuleSpec::from(spec.clone()));
    let keeps_stage = |(stage, chain): (&Stage, &Vec<Arc<ConfiguredPolicy>>)| {
        let Some(names) = written.stages.get(stage) else { return false };
        let is_named = |policy: &Arc<ConfiguredPolicy>| {
            names.as_slice().contains(&catalog.written_name(&policy.name))
        };
        !stage.info().is_guarded || chain.iter().all(is_named)
    };
    selector(&rule.spec) == selector(&written.spec)
        && !lacks_part(&as_json(&rule.spec), &as_json(&written.spec))
        && rule.stages.iter().all(keeps_stage)
}

/// Whether `catalog` drops all or part of a setting that the config file gave `policy`. A setting that a
/// Spark property supplies is not lost.
fn loses_setting(catalog: &Catalog, state: &PolicyState, policy: &ConfiguredPolicy) -> bool {
    let name = catalog.written_name(&policy.name);
    let Some(applied) = state.applied.definitions.get(&name) else { return false };
    let written = catalog.config.policies.get(&name).map(|definition| &definition.settings);
    applied.settings.iter().any(|(key, old)| {
        let new = written.and_then(|settings| settings.get(key)).unwrap_or(&Value::Null);
        catalog.properties.get(key).is_none() && lacks_part(old, new)
    })
}

/// Whether `new` lacks a key or an item that `old` has, at any depth. A changed value is not lacking.
fn lacks_part(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Null, _) => false,
        (_, Value::Null) => true,
        (Value::Object(old), Value::Object(new)) => {
            old.iter().any(|(key, old)| lacks_part(old, new.get(key).unwrap_or(&Value::Null)))
        }
        (Value::Array(old), Value::Array(new)) => {
            new.len() < old.len() || old.iter().zip(new).any(|(old, new)| lacks_part(old, new))
        }
        _ => false,
    }
}
