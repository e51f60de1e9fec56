//! Converting the audit log to and from the form in which the state holds it.

use haggle_api::{AuditAction, AuditEntry, AuditScope, PolicyRef, Quarantine};
use haggle_formats::state;
use haggle_util::secrets;

use crate::policies::audit::AuditLog;

pub(super) fn load(log: state::AuditLog) -> AuditLog {
    AuditLog {
        entries: log.changes.into_iter().map(load_entry).collect(),
        quarantined: log.quarantined.into_iter().map(load_quarantine).collect(),
    }
}

pub(super) fn store(log: AuditLog) -> state::AuditLog {
    state::AuditLog {
        changes: log.entries.into_iter().map(store_entry).collect(),
        quarantined: log.quarantined.into_iter().map(store_quarantine).collect(),
    }
}

fn load_entry(entry: state::AuditEntry) -> AuditEntry {
    AuditEntry {
        time: entry.time,
        who: entry.who,
        action: load_action(entry.action),
        scope: load_scope(entry.scope),
        stage: entry.stage,
        policies: entry.policies.into_iter().map(load_policy).collect(),
        before: entry.before,
        after: entry.after,
    }
}

fn store_entry(entry: AuditEntry) -> state::AuditEntry {
    state::AuditEntry {
        time: entry.time,
        who: entry.who,
        action: store_action(entry.action),
        scope: store_scope(entry.scope),
        stage: entry.stage,
        policies: entry.policies.into_iter().map(store_policy).collect(),
        before: entry.before,
        after: entry.after,
    }
}

fn load_action(action: state::AuditAction) -> AuditAction {
    match action {
        state::AuditAction::Set => AuditAction::Set,
        state::AuditAction::Rollback => AuditAction::Rollback,
        state::AuditAction::Shadow => AuditAction::Shadow,
        state::AuditAction::Unshadow => AuditAction::Unshadow,
        state::AuditAction::Promote => AuditAction::Promote,
        state::AuditAction::Reload => AuditAction::Reload,
        state::AuditAction::Quarantine => AuditAction::Quarantine,
    }
}

fn store_action(action: AuditAction) -> state::AuditAction {
    match action {
        AuditAction::Set => state::AuditAction::Set,
        AuditAction::Rollback => state::AuditAction::Rollback,
        AuditAction::Shadow => state::AuditAction::Shadow,
        AuditAction::Unshadow => state::AuditAction::Unshadow,
        AuditAction::Promote => state::AuditAction::Promote,
        AuditAction::Reload => state::AuditAction::Reload,
        AuditAction::Quarantine => state::AuditAction::Quarantine,
    }
}

fn load_scope(scope: state::AuditScope) -> AuditScope {
    match scope {
        state::AuditScope::Live => AuditScope::Live,
        state::AuditScope::Shadow => AuditScope::Shadow,
        state::AuditScope::Rules => AuditScope::Rules,
    }
}

fn store_scope(scope: AuditScope) -> state::AuditScope {
    match scope {
        AuditScope::Live => state::AuditScope::Live,
        AuditScope::Shadow => state::AuditScope::Shadow,
        AuditScope::Rules => state::AuditScope::Rules,
    }
}

fn load_policy(policy: state::PolicyRef) -> PolicyRef {
    PolicyRef {
        // The first release stored a URL with its query, which may hold a token.
        name: secrets::shown_name(&policy.name).into(),
        digest: policy.digest,
        settings: policy.settings,
    }
}

fn store_policy(policy: PolicyRef) -> state::PolicyRef {
    state::PolicyRef { name: policy.name, digest: policy.digest, settings: policy.settings }
}

fn load_quarantine(quarantine: state::Quarantine) -> Quarantine {
    Quarantine {
        time: quarantine.time,
        stage: quarantine.stage,
        policy: quarantine.policy,
        digest: quarantine.digest,
        fault: quarantine.fault,
        fell_back: quarantine.fell_back,
    }
}

fn store_quarantine(quarantine: Quarantine) -> state::Quarantine {
    state::Quarantine {
        time: quarantine.time,
        stage: quarantine.stage,
        policy: quarantine.policy,
        digest: quarantine.digest,
        fault: quarantine.fault,
        fell_back: quarantine.fell_back,
    }
}
