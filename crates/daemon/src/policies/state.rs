//! Everything that is stored about the policies, as plain data. A change is made on a copy.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use haggle_api::{HistoryAction, HistoryEntry, HistoryScope, Quarantine};
use haggle_catalog::Pulled;
use haggle_formats::state::AppliedConfig;
use haggle_model::policy::{
    Cardinality, Chain, ConfiguredPolicy, DataFiles, Policies, PolicyData, PolicyError, Stage,
};
use haggle_model::{Queues, Rule};
use haggle_trust::TrustedKeys;
use haggle_util::clock;

use super::history::{EntryBuilder, History};
use super::trust::Verdicts;

/// How many earlier chains a stage can be rolled back through.
const MAX_ROLLBACKS: usize = 10;

/// The live and earlier policies, the rules, the queues, the shadows, the data and the history.
#[derive(Clone)]
pub(super) struct PolicyState {
    /// Each stage's chains, the oldest first. The last is live.
    pub(super) chains: BTreeMap<Stage, Vec<Chain>>,
    /// What the config file said when it was last applied, so that a reload can tell what was edited.
    pub(super) applied: AppliedConfig,
    /// The last good rules for frameworks. They hold even if the config file is broken at a restart.
    pub(super) rules: Vec<Rule>,
    /// The last good queues. They too hold if the config file is broken at a restart.
    pub(super) queues: Arc<Queues>,
    /// The candidate policies of each stage that has a shadow.
    pub(super) shadows: BTreeMap<Stage, Chain>,
    /// Each policy's data, by the policy's name. It is in no chain, so a rollback leaves it as it is.
    pub(super) data: DataFiles,
    /// The last keys that the config file had under `[trust]`. They hold even if it is broken at a restart.
    pub(super) trust: Option<TrustedKeys>,
    /// Which running policies those keys have signed. This is not stored, but worked out for each change.
    pub(super) verdicts: Verdicts,
    /// What the config file's `oci://` references have been resolved to.
    pub(super) pulled: Pulled,
    pub(super) history: History,
}

/// What a stage does when one of its policies is put in quarantine.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OnQuarantine {
    /// The stage goes back to its last good chain if that is safe, and otherwise fails closed.
    FallBack,
    /// The stage keeps the policy, and every call to the policy counts as a fault.
    FailClosed,
}

impl PolicyState {
    /// The live policies of every stage.
    pub(super) fn live(&self) -> Result<Policies, PolicyError> {
        let chains = Stage::all().map(|stage| (stage, self.chain(stage).to_vec()));
        Ok(Policies::new(chains.collect())?
            .with_data(self.data.clone())
            .with_queues(self.queues.clone()))
    }

    /// The live policies of one stage.
    pub(super) fn chain(&self, stage: Stage) -> &[Arc<ConfiguredPolicy>] {
        self.chains.get(&stage).and_then(|chains| chains.last()).map_or(&[], Vec::as_slice)
    }

    /// The chains that rules have chosen for themselves.
    pub(super) fn rule_chains(&self) -> impl Iterator<Item = &Chain> {
        self.rules.iter().flat_map(|rule| rule.stages.values())
    }

    /// The policies that are live, in a rule or in a shadow.
    pub(super) fn running_policies(&self) -> impl Iterator<Item = &Arc<ConfiguredPolicy>> {
        let live = self.chains.values().filter_map(|chains| chains.last());
        live.chain(self.rule_chains()).chain(self.shadows.values()).flatten()
    }

    /// The names that can have data: those of running and earlier policies, and of the config file's.
    pub(super) fn policy_names(&self) -> BTreeSet<&str> {
        let earlier = self.chains.values().flatten().flatten();
        let names = self.running_policies().chain(earlier).map(|policy| &*policy.name);
        names.chain(self.applied.definitions.keys().map(String::as_str)).collect()
    }

    /// Drops the data of the policies that are no longer named anywhere, and that are not known by name.
    pub(super) fn drop_unused_data(&mut self, is_known: impl Fn(&str) -> bool) {
        let mut data = std::mem::take(&mut self.data);
        let names = self.policy_names();
        data.retain(|name, _| names.contains(&**name) || is_known(name));
        self.data = data;
    }

    /// The stages whose live policies differ from those in `other`.
    pub(super) fn changed_stages(&self, other: &Self) -> Vec<Stage> {
        Stage::all().filter(|&stage| self.chain(stage) != other.chain(stage)).collect()
    }

    /// The stages that have an earlier chain to go back to.
    pub(super) fn stages_with_rollback(&self) -> Vec<Stage> {
        let stages = self.chains.iter().filter(|(_, chains)| chains.len() > 1);
        stages.map(|(&stage, _)| stage).collect()
    }

    /// Whether the running policies have the same sources and signatures as those of `other`.
    pub(super) fn has_provenance_of(&self, other: &Self) -> bool {
        let provenance = |policy: &Arc<ConfiguredPolicy>| policy.provenance.clone();
        self.running_policies().map(provenance).eq(other.running_policies().map(provenance))
    }

    /// Makes `chain` live. If it is live already, only its provenance is taken, and no rollback is added.
    pub(super) fn set_live(&mut self, stage: Stage, chain: Chain) {
        let is_live = self.chain(stage) == chain;
        let chains = self.chains.entry(stage).or_default();
        if is_live {
            chains.pop();
        }
        chains.drain(..chains.len().saturating_sub(MAX_ROLLBACKS));
        chains.push(chain);
    }

    /// Makes the chain before the live one live. False if there is none.
    pub(super) fn roll_back(&mut self, stage: Stage) -> bool {
        match self.chains.get_mut(&stage) {
            Some(chains) if chains.len() > 1 => chains.pop().is_some(),
            _ => false,
        }
    }

    /// Takes `policy` out of service in `stage`, and in the rules, where it always fails closed. False
    /// if it is not in service.
    pub(super) fn quarantine(
        &mut self,
        stage: Stage,
        policy: &ConfiguredPolicy,
        fault: String,
        on_quarantine: OnQuarantine,
    ) -> bool {
        let chains = self.chains.entry(stage).or_default();
        let mut fell_back = false;
        if on_quarantine == OnQuarantine::FallBack
            && let Some(position) = safe_fallback(stage, chains, policy)
        {
            chains.truncate(position + 1);
            fell_back = true;
        }

        let in_rules = self.rules.iter_mut().filter_map(|rule| rule.stages.get_mut(&stage));
        let mut is_marked = false;
        for serving in chains.last_mut().into_iter().chain(in_rules).flatten() {
            if **serving == *policy {
                Arc::make_mut(serving).quarantined = true;
                is_marked = true;
            }
        }
        self.history.quarantined.push(Quarantine {
            time: clock::rfc3339(clock::now()),
            stage,
            policy: policy.name.to_string(),
            digest: policy.component.digest().to_owned(),
            fault,
            fell_back,
        });
        is_marked || fell_back
    }

    /// Replaces or removes the data of the policy `name`. Other data may be the cure for its faults, so
    /// that also ends its quarantine.
    pub(super) fn set_data(&mut self, name: &str, data: Option<PolicyData>) {
        if self.data.get(name) == data.as_ref() {
            return;
        }
        match data {
            Some(data) => self.data.insert(name.into(), data),
            None => self.data.remove(name),
        };
        let live = self.chains.values_mut().filter_map(|chains| chains.last_mut());
        let in_rules = self.rules.iter_mut().flat_map(|rule| rule.stages.values_mut());
        for policy in live.chain(in_rules).flatten() {
            if policy.quarantined && *policy.name == *name {
                Arc::make_mut(policy).quarantined = false;
            }
        }
    }

    /// Adds an entry to the history for everything that differs from `old`, and gives those entries.
    pub(super) fn add_to_history(
        &mut self,
        old: &Self,
        who: &str,
        action: HistoryAction,
    ) -> Vec<HistoryEntry> {
        let builder = EntryBuilder::new(who, action);
        let mut entries = Vec::new();
        for stage in Stage::all() {
            let is_swapped = self.chain(stage) != old.chain(stage);
            if is_swapped || has_new_origin(old.chain(stage), self.chain(stage)) {
                entries.push(builder.for_stage(
                    HistoryScope::Live,
                    stage,
                    old.chain(stage),
                    self.chain(stage),
                ));
                if is_swapped && action != HistoryAction::Quarantine {
                    self.history.quarantined.retain(|quarantine| quarantine.stage != stage);
                }
            } else if self.shadows.get(&stage) != old.shadows.get(&stage) {
                entries.push(builder.for_stage(
                    HistoryScope::Shadow,
                    stage,
                    old.shadow(stage),
                    self.shadow(stage),
                ));
            }
        }
        if self.rules != old.rules {
            entries.push(builder.for_rules(&old.rules, &self.rules));
        }
        if self.queues != old.queues {
            entries.push(builder.for_queues(&old.queues, &self.queues));
        }
        self.drop_ended_quarantines();
        self.history.append(&entries);
        entries
    }

    /// The policies of a stage's shadow. A stage without a shadow has none.
    pub(super) fn shadow(&self, stage: Stage) -> &[Arc<ConfiguredPolicy>] {
        self.shadows.get(&stage).map_or(&[], Vec::as_slice)
    }

    /// Stops listing the policies that failed closed and have since been replaced.
    fn drop_ended_quarantines(&mut self) {
        let live = self.chains.values().filter_map(|chains| chains.last());
        let mut failing_closed = Vec::new();
        for policy in live.chain(self.rule_chains()).flatten() {
            if policy.quarantined {
                failing_closed.push(policy.name.to_string());
            }
        }
        self.history.quarantined.retain(|quarantine| {
            quarantine.fell_back || failing_closed.contains(&quarantine.policy)
        });
    }
}

/// Whether a policy of `new` has another source or signer than its counterpart in `old`. A policy from
/// the first release has no source on record, and learning it is no change.
fn has_new_origin(old: &[Arc<ConfiguredPolicy>], new: &[Arc<ConfiguredPolicy>]) -> bool {
    old.iter().zip(new).any(|(old, new)| {
        let (old, new) = (&old.provenance, &new.provenance);
        old.source.is_some() && (old.source != new.source || old.signer != new.signer)
    })
}

/// The position in `chains` of the latest one that has neither `faulty` nor any policy in quarantine,
/// if `faulty` is live and going back there is safe.
///
/// In a stage that can do without policies, going back could drop a constraint or release
/// reservations. So there the older chain must have another version of `faulty`, and every other
/// live policy as it is. Soft policies restrict nothing, and need not be there.
///
/// Admission never goes back: an earlier version may lack a rule, and what it admitted would stay.
fn safe_fallback(stage: Stage, chains: &[Chain], faulty: &ConfiguredPolicy) -> Option<usize> {
    if stage == Stage::Admission {
        return None;
    }
    let is_faulty = |policy: &Arc<ConfiguredPolicy>| **policy == *faulty;
    let live = chains.last().filter(|chain| chain.iter().any(is_faulty))?;
    let is_good =
        |chain: &Chain| !chain.iter().any(|policy| is_faulty(policy) || policy.quarantined);
    let position = chains.iter().rposition(is_good)?;
    if stage.info().cardinality == Cardinality::ExactlyOne {
        return Some(position);
    }

    let older = chains.get(position)?;
    let is_replaced = |policy: &Arc<ConfiguredPolicy>| {
        if is_faulty(policy) {
            older.iter().any(|old| old.name == policy.name && !old.soft)
        } else {
            older.contains(policy)
        }
    };
    live.iter().all(|policy| policy.soft || is_replaced(policy)).then_some(position)
}
