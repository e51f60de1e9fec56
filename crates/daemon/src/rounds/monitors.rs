//! Keeps what each live policy has cost, and runs each stage's shadow.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use haggle_api::PolicyStats;
use haggle_engine::PolicyUsage;
use haggle_model::PolicySet;
use haggle_model::policy::{ConfiguredPolicy, Stage};

use super::shadow::Shadow;

/// The statistics and the shadows for one version of the policy set.
#[derive(Default)]
pub(super) struct Monitors {
    /// The version of the policy set that was last followed.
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
    /// Catches up with `set`. A policy that is still live keeps its statistics. A shadow starts afresh
    /// if its own policies have changed, or the live ones that it is compared with.
    pub(super) fn follow(&mut self, set: &PolicySet) {
        if self.version == Some(set.version) {
            return;
        }
        self.version = Some(set.version);
        self.follow_live_policies(set);
        self.follow_shadows(set);
    }

    /// What `policy` has cost in `stage`. All is zero unless the policy is live there.
    pub(super) fn stats(&self, stage: Stage, policy: &ConfiguredPolicy) -> PolicyStats {
        stats_of(&self.live, stage, policy)
    }

    /// Adds one round's `usage` to its policy's statistics. None are kept for a policy that only a rule
    /// has chosen.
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

    fn follow_live_policies(&mut self, set: &PolicySet) {
        let before = mem::take(&mut self.live);
        for stage in Stage::all() {
            for policy in set.policies.stage(stage) {
                let stats = stats_of(&before, stage, policy);
                self.live.push(LivePolicy { stage, policy: policy.clone(), stats });
            }
        }
    }

    fn follow_shadows(&mut self, set: &PolicySet) {
        self.shadows.retain(|&stage, shadow| {
            set.shadows.get(&stage) == Some(&shadow.candidates) && shadow.applies_to(&set.policies)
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
}

fn stats_of(live: &[LivePolicy], stage: Stage, policy: &ConfiguredPolicy) -> PolicyStats {
    let found = live.iter().find(|live| live.stage == stage && *live.policy == *policy);
    found.map(|live| live.stats.clone()).unwrap_or_default()
}
