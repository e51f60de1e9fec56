//! Deciding when a policy that faults is itself at fault.
//!
//! A job's keys, or one odd agent, can make a sound policy trap, and that must cost nobody else. So
//! a fault only leads to a trial: a plain job, on a sample of the agents. A policy that fails on
//! most of them, several times running, is quarantined.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::{Duration, Instant};

use haggle_engine::policy::{ConfiguredPolicy, Policies, Stage};
use haggle_engine::{
    JobName, JobSpec, Need, PlacementSpec, Planner, PolicyUsage, RoundInput, TaskTemplate,
    Timestamp, Usage,
};
use haggle_mesos::Offer;
use haggle_resources::Scalar;
use tokio::sync::mpsc;

use super::Telemetry;
use super::policy_manager::{PolicyManager, blocking};
use crate::clock;

const FAILURE_THRESHOLD: u32 = 3;
/// The least time between two trials of one policy, and the most between two strikes in a row.
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
const FAILURE_WINDOW: Duration = Duration::from_secs(600);
const SAMPLE: usize = 9;
/// After how long an agent that makes no offer leaves the sample.
const SAMPLE_AGE: Duration = Duration::from_secs(1800);

/// A policy that has faulted, and the policies that it served among.
pub(super) type FaultReport = (PolicyUsage, Arc<Policies>);

/// Offers from a fair sample of the agents, however often each makes one.
#[derive(Default)]
pub(super) struct Sample {
    dice: RandomState,
    offers: BTreeMap<u64, (Offer, Timestamp)>,
}

impl Sample {
    pub(super) fn consider<'a>(&mut self, now: Timestamp, offers: impl Iterator<Item = &'a Offer>) {
        self.offers.retain(|_, (_, seen)| now.since(*seen) < SAMPLE_AGE);
        for offer in offers {
            let hash = self.dice.hash_one(&offer.agent().id);
            if self.offers.len() < SAMPLE
                || self.offers.last_key_value().is_some_and(|last| hash <= *last.0)
            {
                self.offers.insert(hash, (offer.clone(), now));
            }
            if self.offers.len() > SAMPLE {
                self.offers.pop_last();
            }
        }
    }

    pub(super) fn offers(&self) -> Vec<Offer> {
        self.offers.values().map(|it| it.0.clone()).collect()
    }
}

/// Tries each policy that is complained of, for ever.
pub(super) async fn watch(
    policy_manager: &PolicyManager,
    telemetry: &Telemetry,
    mut fault_reports: mpsc::Receiver<FaultReport>,
) {
    let mut suspects = Vec::<(Stage, Arc<ConfiguredPolicy>, u32, Instant)>::new();
    while let Some((PolicyUsage { stage, policy, .. }, policies)) = fault_reports.recv().await {
        suspects.retain(|it| it.3.elapsed() < FAILURE_WINDOW);
        let is_it =
            |it: &(Stage, Arc<ConfiguredPolicy>, u32, Instant)| it.0 == stage && it.1 == policy;
        if policy.quarantined
            || suspects.iter().any(|it| is_it(it) && it.3.elapsed() < PROBE_INTERVAL)
        {
            continue;
        }
        let failures = suspects.extract_if(.., |it| is_it(it)).next().map_or(0, |it| it.2);
        let (offers, suspect) = (telemetry.sample(), policy.clone());
        let fault = blocking(move || probe(stage, suspect, &policies, offers)).await.ok().flatten();
        let failures = fault.as_ref().map_or(0, |_| failures + 1);
        match fault.filter(|_| failures >= FAILURE_THRESHOLD) {
            Some(fault) => {
                _ = policy_manager
                    .quarantine(stage, &policy, fault)
                    .await
                    .map_err(|it| tracing::error!("cannot quarantine `{}`: {it}", policy.name))
            }
            None => suspects.push((stage, policy, failures, Instant::now())),
        }
    }
}

/// One of the policy's faults, if it has one on most of `offers`.
fn probe(
    stage: Stage,
    policy: Arc<ConfiguredPolicy>,
    policies: &Policies,
    offers: Vec<Offer>,
) -> Option<String> {
    let alone = Stage::all()
        .filter(|stage| stage.may_be_empty())
        .try_fold(policies.clone(), |all, it| all.with(it, Vec::new()));
    let policies = Arc::new(alone.ok()?.with(stage, vec![policy.clone()]).ok()?);
    let (name, count) = (JobName::try_from("trial".to_owned()).ok()?, offers.len());
    let faults = offers.into_iter().filter_map(|offer| {
        let Usage { cpus, mem, .. } = Usage::of(offer.resources());
        let needs = [("cpus", cpus.min(Scalar::new(100))), ("mem", mem.min(Scalar::whole(32)))];
        let needs = needs
            .into_iter()
            .filter(|it| !it.1.is_zero())
            .map(|(name, amount)| Need::exactly(name, amount));
        // A decline policy is mostly asked about offers that do not fit.
        let needs = if stage == Stage::Decline {
            vec![Need::exactly("cpus", Scalar::MAX)]
        } else {
            needs.collect()
        };
        let job = JobSpec::new(
            name.clone(),
            PlacementSpec { needs, ..PlacementSpec::default() },
            TaskTemplate::default(),
        );
        // A policy may insist on a key, and is then no worse for refusing a job with none.
        let jobs = &[(!policy.refuses(&job)).then(|| Arc::new(job))?];
        let result = Planner::default()
            .evaluate(RoundInput::of_jobs(clock::now(), vec![offer], jobs), policies.clone());
        result
            .policy_usage
            .into_iter()
            .filter(|usage| usage.stage == stage)
            .flat_map(|usage| usage.faults)
            .next()
    });
    let mut faults = Vec::from_iter(faults);
    faults.pop().filter(|_| 2 * (faults.len() + 1) > count).map(|fault| fault.text.to_string())
}
