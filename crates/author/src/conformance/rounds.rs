//! Generates the conformance kit's rounds from a case. The seeds are fixed, so every run of the kit
//! uses the same rounds.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use haggle_engine::{Planner, RoundInput};
use haggle_mesos::Offer;
use haggle_mesos::proto::{self, FrameworkInfo};
use haggle_model::{JobSpec, RuleSpec, impossible};
use haggle_sim::Machine;
use serde_json::json;

use crate::cases::{DEFAULT_RESOURCES, DEFAULT_ROLE, PreparedCase, parse_job};

pub(super) const HOUR: Duration = Duration::from_secs(3600);

/// How many rounds of jobs are generated for each case. Their seeds count up from 0.
const GENERATED_ROUNDS: u32 = 8;
const OFFERS_PER_ROUND: usize = 12;
/// The number of offers in the large round: the most candidates that one call to a policy has.
const OFFERS_IN_LARGE_ROUND: usize = 1024;

/// The resources and the attributes that a generated agent starts with.
const RESOURCES: [&str; 4] = [
    DEFAULT_RESOURCES,
    "cpus(web):1.5;mem(web):512;cpus:2;mem:8192;ports:80-81;disk:99",
    "mem:64",
    "cpus:16;mem:65536;gpus:2",
];
const ATTRIBUTES: [&str; 4] = ["", "rack:a;zone:east", "rack:b;zone:west;cores:16", "rack:3"];

/// The case's own round, several rounds like it at later times, and a round for a framework behind
/// the gateway if the policies admit one.
pub(super) fn varied(case: &PreparedCase) -> Vec<RoundInput> {
    let mut rounds = vec![case.round()];
    for seed in 0..GENERATED_ROUNDS {
        let mut jobs = jobs(case);
        Rng::with_seed(seed.into()).shuffle(&mut jobs);
        let offers = offers(case, seed, OFFERS_PER_ROUND);
        rounds.push(RoundInput::of_jobs(case.time + HOUR * 5 * seed, offers, &jobs));
    }

    let options = case.jobs.first().map(|job| job.placement.options.clone()).unwrap_or_default();
    let info = FrameworkInfo { name: "framework".into(), ..FrameworkInfo::default() };
    let framework = RuleSpec { options, ..RuleSpec::default() }.job(&info);
    if is_admitted(case, &framework) {
        let offers = offers(case, 0, OFFERS_PER_ROUND);
        rounds.push(RoundInput::of_framework(case.time, offers, Arc::new(framework)));
    }
    rounds
}

/// A round with as many offers as a policy is ever given at once.
pub(super) fn large(case: &PreparedCase) -> RoundInput {
    let offers = offers(case, GENERATED_ROUNDS, OFFERS_IN_LARGE_ROUND);
    RoundInput::of_jobs(case.time, offers, &jobs(case))
}

/// The case's jobs, followed by those of a few generic jobs that the policies admit.
fn jobs(case: &PreparedCase) -> Vec<Arc<JobSpec>> {
    let generic = [
        json!({"name": "small", "cpus": 0.5, "instances": 9, "ports": [0], "disk": 64}),
        json!({"name": "elastic", "cpus": {"min": 1, "max": 3}, "instances": 4, "revocable": true}),
        json!({"name": "huge", "cpus": 4096}),
    ];
    let mut jobs = case.jobs.clone();
    for keys in generic {
        let keys = serde_json::from_value(keys).map_err(anyhow::Error::from);
        match keys.and_then(|keys| parse_job(&keys)) {
            Ok(job) if is_admitted(case, &job) => jobs.push(job),
            Ok(_) => {}
            Err(error) => impossible!("a job of the conformance kit does not parse: {error}"),
        }
    }
    jobs
}

fn is_admitted(case: &PreparedCase, job: &JobSpec) -> bool {
    Planner::default().admit(&case.policies, job).is_ok()
}

fn offers(case: &PreparedCase, seed: u32, count: usize) -> Vec<Offer> {
    let mut rng = Rng::with_seed(seed.into());
    (0..count).filter_map(|number| offer(case, number, &mut rng)).collect()
}

/// Generates an offer from a generic agent. Most offers also get the attributes of one of the case's
/// own offers, and some get its resources. Returns `None` if the mixture is not a valid offer.
fn offer(case: &PreparedCase, number: usize, rng: &mut Rng) -> Option<Offer> {
    let resources = rng.choice(RESOURCES)?;
    let attributes = rng.choice(ATTRIBUTES)?;
    let machine = Machine::new(&format!("host{number}"), resources, attributes)?;
    let mut offer = machine.offer(format!("o{number}").into(), DEFAULT_ROLE);

    if let Some(model) = rng.choice(&case.offers)
        && rng.u8(..4) > 0
    {
        let model = proto::Offer::from(model.clone());
        offer.attributes.retain(|own| model.attributes.iter().all(|other| other.name != own.name));
        offer.attributes.extend(model.attributes);
        if rng.bool() {
            offer.resources = model.resources;
            offer.allocation_info = model.allocation_info;
        }
    }

    // One offer in four also has a revocable copy of its first resource, if that is unreserved.
    if let Some(first) = offer.resources.first()
        && first.reservations.is_empty()
        && rng.u8(..4) == 0
    {
        let revocable = proto::Resource { revocable: Some(Default::default()), ..first.clone() };
        offer.resources.push(revocable);
    }
    offer.try_into().ok()
}
