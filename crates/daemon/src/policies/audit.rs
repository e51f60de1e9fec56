//! A change to the policies, as the audit log has it. Settings are left out, since they may hold secrets.

use haggle_api::{HistoryAction, HistoryEntry, HistoryScope, PolicyRef};
use haggle_model::Options;
use haggle_model::text::count;
use haggle_trust::TrustedKeys;

use super::state::PolicyState;
use super::swap::ChangeContext;
use crate::audit::{self, Action, AuditEvent};

/// The events for the change from `old` to `new`, which has added `entries` to the history.
pub(super) fn events(
    context: &ChangeContext,
    entries: &[HistoryEntry],
    old: &PolicyState,
    new: &PolicyState,
) -> Vec<AuditEvent> {
    let event = |action, target: &str, detail: &str| {
        audit::change(&context.requester, action, target, detail)
    };
    let mut events = Vec::new();
    events.extend(trust_event(context, old.trust.as_ref(), new.trust.as_ref()));
    for entry in entries {
        let forced = if context.force { "forced; " } else { "" };
        let mut policies = HistoryEntry::describe_list(entry.policies.iter().map(without_settings));
        if entry.scope == HistoryScope::Queues {
            policies = entry.outcome();
        } else if entry.stage.is_none() {
            policies =
                format!("{}, whose own policies are: {policies}", count(new.rules.len(), "rule"));
        }
        events.push(event(
            action(entry.action),
            &entry.subject(),
            &format!("{forced}now has {policies}"),
        ));
    }
    for (name, data) in &new.data {
        if old.data.get(name) != Some(data) {
            events.push(event(
                Action::PolicyData,
                name,
                &format!("now has the data {:.12}", data.digest()),
            ));
        }
    }
    for name in old.data.keys().filter(|name| !new.data.contains_key(*name)) {
        events.push(event(Action::PolicyData, name, "now has no data"));
    }
    events
}

/// The event for a change of the trusted keys from `old` to `new`, if they differ.
pub(super) fn trust_event(
    context: &ChangeContext,
    old: Option<&TrustedKeys>,
    new: Option<&TrustedKeys>,
) -> Option<AuditEvent> {
    let detail = match new {
        Some(keys) => format!("the trusted keys are now: {keys}"),
        None => "policies need no signature any more".to_owned(),
    };
    (old != new).then(|| audit::change(&context.requester, Action::PolicyTrust, "", &detail))
}

fn without_settings(policy: &PolicyRef) -> String {
    PolicyRef { settings: Some(Options::new()), ..policy.clone() }.to_string()
}

fn action(action: HistoryAction) -> Action {
    match action {
        HistoryAction::Set => Action::PolicySet,
        HistoryAction::Rollback => Action::PolicyRollback,
        HistoryAction::Shadow => Action::PolicyShadow,
        HistoryAction::Unshadow => Action::PolicyUnshadow,
        HistoryAction::Promote => Action::PolicyPromote,
        HistoryAction::Reload => Action::PolicyReload,
        HistoryAction::Quarantine => Action::PolicyQuarantine,
    }
}
