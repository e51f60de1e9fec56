//! Converting the history to and from the form in which the state holds it.

use haggle_api::{HistoryAction, HistoryEntry, HistoryScope, PolicyRef, Quarantine};
use haggle_formats::state;
use haggle_util::secrets;

use crate::policies::history::History;

pub(super) fn load(log: state::History) -> History {
    History {
        entries: log.changes.into_iter().map(load_entry).collect(),
        quarantined: log.quarantined.into_iter().map(load_quarantine).collect(),
    }
}

pub(super) fn store(log: History) -> state::History {
    state::History {
        changes: log.entries.into_iter().map(store_entry).collect(),
        quarantined: log.quarantined.into_iter().map(store_quarantine).collect(),
    }
}

fn load_entry(entry: state::HistoryEntry) -> HistoryEntry {
    HistoryEntry {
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

fn store_entry(entry: HistoryEntry) -> state::HistoryEntry {
    state::HistoryEntry {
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

fn load_action(action: state::HistoryAction) -> HistoryAction {
    match action {
        state::HistoryAction::Set => HistoryAction::Set,
        state::HistoryAction::Rollback => HistoryAction::Rollback,
        state::HistoryAction::Shadow => HistoryAction::Shadow,
        state::HistoryAction::Unshadow => HistoryAction::Unshadow,
        state::HistoryAction::Promote => HistoryAction::Promote,
        state::HistoryAction::Reload => HistoryAction::Reload,
        state::HistoryAction::Quarantine => HistoryAction::Quarantine,
    }
}

fn store_action(action: HistoryAction) -> state::HistoryAction {
    match action {
        HistoryAction::Set => state::HistoryAction::Set,
        HistoryAction::Rollback => state::HistoryAction::Rollback,
        HistoryAction::Shadow => state::HistoryAction::Shadow,
        HistoryAction::Unshadow => state::HistoryAction::Unshadow,
        HistoryAction::Promote => state::HistoryAction::Promote,
        HistoryAction::Reload => state::HistoryAction::Reload,
        HistoryAction::Quarantine => state::HistoryAction::Quarantine,
    }
}

fn load_scope(scope: state::HistoryScope) -> HistoryScope {
    match scope {
        state::HistoryScope::Live => HistoryScope::Live,
        state::HistoryScope::Shadow => HistoryScope::Shadow,
        state::HistoryScope::Rules => HistoryScope::Rules,
        state::HistoryScope::Queues => HistoryScope::Queues,
    }
}

fn store_scope(scope: HistoryScope) -> state::HistoryScope {
    match scope {
        HistoryScope::Live => state::HistoryScope::Live,
        HistoryScope::Shadow => state::HistoryScope::Shadow,
        HistoryScope::Rules => state::HistoryScope::Rules,
        HistoryScope::Queues => state::HistoryScope::Queues,
    }
}

fn load_policy(policy: state::PolicyRef) -> PolicyRef {
    PolicyRef {
        // The first release stored a URL with its query, which may hold a token.
        name: secrets::shown_name(&policy.name).into(),
        digest: policy.digest,
        source: policy.source,
        signer: policy.signer,
        settings: policy.settings,
    }
}

fn store_policy(policy: PolicyRef) -> state::PolicyRef {
    state::PolicyRef {
        name: policy.name,
        digest: policy.digest,
        source: policy.source,
        signer: policy.signer,
        settings: policy.settings,
    }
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
