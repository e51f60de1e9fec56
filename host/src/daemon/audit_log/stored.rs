//! Converting the audit log to and from the form in which the state holds it.

use haggle_formats::state;

use super::{AuditEntry, AuditLog, PolicyRef, Quarantine, Scope};
use crate::secrets;

impl From<state::AuditLog> for AuditLog {
    fn from(log: state::AuditLog) -> Self {
        Self {
            changes: log.changes.into_iter().map(Into::into).collect(),
            quarantined: log.quarantined.into_iter().map(Into::into).collect(),
        }
    }
}

impl From<AuditLog> for state::AuditLog {
    fn from(log: AuditLog) -> Self {
        Self {
            changes: log.changes.into_iter().map(Into::into).collect(),
            quarantined: log.quarantined.into_iter().map(Into::into).collect(),
        }
    }
}

impl From<state::AuditEntry> for AuditEntry {
    fn from(entry: state::AuditEntry) -> Self {
        Self {
            time: entry.time,
            who: entry.who,
            action: entry.action,
            scope: entry.scope.into(),
            stage: entry.stage,
            policies: entry.policies.into_iter().map(Into::into).collect(),
            before: entry.before,
            after: entry.after,
        }
    }
}

impl From<AuditEntry> for state::AuditEntry {
    fn from(entry: AuditEntry) -> Self {
        Self {
            time: entry.time,
            who: entry.who,
            action: entry.action,
            scope: entry.scope.into(),
            stage: entry.stage,
            policies: entry.policies.into_iter().map(Into::into).collect(),
            before: entry.before,
            after: entry.after,
        }
    }
}

impl From<state::AuditScope> for Scope {
    fn from(scope: state::AuditScope) -> Self {
        match scope {
            state::AuditScope::Live => Self::Live,
            state::AuditScope::Shadow => Self::Shadow,
            state::AuditScope::Rules => Self::Rules,
        }
    }
}

impl From<Scope> for state::AuditScope {
    fn from(scope: Scope) -> Self {
        match scope {
            Scope::Live => Self::Live,
            Scope::Shadow => Self::Shadow,
            Scope::Rules => Self::Rules,
        }
    }
}

impl From<state::PolicyRef> for PolicyRef {
    fn from(policy: state::PolicyRef) -> Self {
        Self {
            // The first release stored a URL with its query, which may hold a token.
            name: secrets::shown_name(&policy.name).into(),
            digest: policy.digest,
            settings: policy.settings,
        }
    }
}

impl From<PolicyRef> for state::PolicyRef {
    fn from(policy: PolicyRef) -> Self {
        Self { name: policy.name, digest: policy.digest, settings: policy.settings }
    }
}

impl From<state::Quarantine> for Quarantine {
    fn from(quarantine: state::Quarantine) -> Self {
        Self {
            time: quarantine.time,
            stage: quarantine.stage,
            policy: quarantine.policy,
            digest: quarantine.digest,
            fault: quarantine.fault,
            fell_back: quarantine.fell_back,
        }
    }
}

impl From<Quarantine> for state::Quarantine {
    fn from(quarantine: Quarantine) -> Self {
        Self {
            time: quarantine.time,
            stage: quarantine.stage,
            policy: quarantine.policy,
            digest: quarantine.digest,
            fault: quarantine.fault,
            fell_back: quarantine.fell_back,
        }
    }
}
