//! Deciding when a policy that faults is itself at fault.
//!
//! A job's keys, or one odd agent, can make a sound policy trap, and that must cost nobody else. So
//! a fault only leads to a trial: a plain job, on a sample of the agents. A policy that fails on
//! most of them, several times running, is quarantined.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::{Duration, Instant};

use haggle_engine::policy::{Mount, Policies, Stage};
use haggle_engine::{Bill, Docket, Job, JobName, Judge, Need, Shape, Template, Timestamp, Usage};
use haggle_mesos::Offer;
use haggle_resources::Millis;
use tokio::sync::mpsc;

use super::Observer;
use super::desk::{Desk, blocking};
use crate::clock;

const STRIKES: u32 = 3;
/// The least time between two trials of one policy, and the most between two strikes in a row.
const REST: Duration = Duration::from_secs(1);
const FORGIVENESS: Duration = Duration::from_secs(600);
const SAMPLE: usize = 9;
/// After how long an agent that makes no offer leaves the sample.
const SAMPLE_AGE: Duration = Duration::from_secs(1800);

/// A policy that has faulted, and the policies that it served among.
pub(super) type Complaint = (Bill, Arc<Policies>);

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
            let lot = self.dice.hash_one(&offer.agent().id);
            if self.offers.len() < SAMPLE
                || self.offers.last_key_value().is_some_and(|last| lot <= *last.0)
            {
                self.offers.insert(lot, (offer.clone(), now));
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
    desk: &Desk,
    observer: &Observer,
    mut complaints: mpsc::Receiver<Complaint>,
) {
    let mut suspects = Vec::<(Stage, Arc<Mount>, u32, Instant)>::new();
    while let Some((Bill { stage, mount, .. }, policies)) = complaints.recv().await {
        suspects.retain(|it| it.3.elapsed() < FORGIVENESS);
        let is_it = |it: &(Stage, Arc<Mount>, u32, Instant)| it.0 == stage && it.1 == mount;
        if mount.quarantined || suspects.iter().any(|it| is_it(it) && it.3.elapsed() < REST) {
            continue;
        }
        let strikes = suspects.extract_if(.., |it| is_it(it)).next().map_or(0, |it| it.2);
        let (offers, suspect) = (observer.sample(), mount.clone());
        let fault = blocking(move || trial(stage, suspect, &policies, offers)).await.ok().flatten();
        let strikes = fault.as_ref().map_or(0, |_| strikes + 1);
        match fault.filter(|_| strikes >= STRIKES) {
            Some(fault) => {
                _ = desk
                    .quarantine(stage, &mount, fault)
                    .await
                    .map_err(|it| tracing::error!("cannot quarantine `{}`: {it}", mount.name))
            }
            None => suspects.push((stage, mount, strikes, Instant::now())),
        }
    }
}

/// One of the policy's faults, if it has one on most of `offers`.
fn trial(
    stage: Stage,
    mount: Arc<Mount>,
    policies: &Policies,
    offers: Vec<Offer>,
) -> Option<String> {
    let alone = [Stage::Constraint, Stage::Reservation]
        .into_iter()
        .try_fold(policies.clone(), |all, it| all.with(it, Vec::new()));
    let policies = Arc::new(alone.ok()?.with(stage, vec![mount.clone()]).ok()?);
    let (name, count) = (JobName::try_from("trial".to_owned()).ok()?, offers.len());
    let faults = offers.into_iter().filter_map(|offer| {
        let Usage { cpus, mem, .. } = Usage::of(offer.resources());
        let needs = [("cpus", cpus.min(Millis::new(100))), ("mem", mem.min(Millis::whole(32)))];
        let needs = needs
            .into_iter()
            .filter(|it| !it.1.is_zero())
            .map(|(name, amount)| Need::exactly(name, amount));
        // A decline policy is mostly asked about offers that do not fit.
        let needs = if stage == Stage::Decline {
            vec![Need::exactly("cpus", Millis::MAX)]
        } else {
            needs.collect()
        };
        let job = Job::new(name.clone(), Shape { needs, ..Shape::default() }, Template::default());
        // A policy may insist on a key, and is then no worse for refusing a job with none.
        let jobs = &[(!mount.refuses(&job)).then(|| Arc::new(job))?];
        let hearing = Judge::default()
            .hear(Docket::of_jobs(clock::now(), vec![offer], jobs), policies.clone());
        hearing
            .bills
            .into_iter()
            .filter(|bill| bill.stage == stage)
            .flat_map(|bill| bill.faults)
            .next()
    });
    let mut faults = Vec::from_iter(faults);
    faults.pop().filter(|_| 2 * (faults.len() + 1) > count).map(|fault| fault.text.to_string())
}
