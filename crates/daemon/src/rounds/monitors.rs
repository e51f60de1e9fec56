//! What is kept about the policies in force: what each has cost, and each stage's shadow.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use haggle_api::PolicyStats;
use haggle_engine::PolicyUsage;
use haggle_model::PolicySet;
use haggle_model::policy::{ConfiguredPolicy, Stage};

use super::shadow::Shadow;

#[derive(Default)]
pub(super) struct Monitors {
    /// The version of the policy set that these are for.
    version: Option<u64>,
    live: Vec<LivePolicy>,
    pub(super) shadows: BTreeMap<Stage, Shadow>,
}

struct LivePolicy {
    stage: Stage,
    policy: Arc<ConfiguredPolicy>,
    stats: PolicyStats,
}

impl Monitors {
    /// Catches up with `set`. A policy that is still live keeps its figures. A shadow starts afresh if
    /// it has changed, or the policies that it is compared with have.
    pub(super) fn follow(&mut self, set: &PolicySet) {
        if self.version == Some(set.version) {
            return;
        }
        self.version = Some(set.version);

        let before = mem::take(&mut self.live);
        for stage in Stage::all() {
            for policy in set.policies.stage(stage) {
                let stats = stats_of(&before, stage, policy);
                self.live.push(LivePolicy { stage, policy: policy.clone(), stats });
            }
        }

        self.shadows.retain(|&stage, shadow| {
            set.shadows.get(&stage) == Some(&shadow.chain) && shadow.follows(stage, &set.policies)
        });
        for (&stage, chain) in &set.shadows {
            if self.shadows.contains_key(&stage) {
                continue;
            }
            match Shadow::start(stage, chain.clone(), set.policies.stage(stage).to_vec()) {
                Ok(shadow) => {
                    self.shadows.insert(stage, shadow);
                }
                Err(error) => tracing::error!("cannot start a shadow: {error}"),
            }
        }
    }

    /// What `policy` has cost in `stage`. That is nothing unless it is live there.
    pub(super) fn stats(&self, stage: Stage, policy: &ConfiguredPolicy) -> PolicyStats {
        stats_of(&self.live, stage, policy)
    }

    /// Adds one round's `usage` to its policy's figures. A rule's own policies have none.
    pub(super) fn add_usage(&mut self, usage: &PolicyUsage) {
        let is_used = |live: &&mut LivePolicy| {
            live.stage == usage.stage && Arc::ptr_eq(&live.policy, &usage.policy)
        };
        let Some(LivePolicy { stats, .. }) = self.live.iter_mut().find(is_used) else { return };
        stats.rounds += 1;
        stats.fuel = stats.fuel.saturating_add(usage.fuel);
        stats.faults += usage.faults.len() as u64;
        if let Some(fault) = usage.faults.last() {
            stats.last_fault = Some(fault.text.to_string());
        }
    }
}

fn stats_of(live: &[LivePolicy], stage: Stage, policy: &ConfiguredPolicy) -> PolicyStats {
    let found = live.iter().find(|live| live.stage == stage && *live.policy == *policy);
    found.map(|live| live.stats.clone()).unwrap_or_default()
}
