//! The conformance kit: what the host counts on from every policy, tried on rounds made up from its
//! cases' own agents, jobs and settings.

use std::sync::Arc;
use std::time::Duration;

use haggle_engine::{CheckMode, Outcome, Planner, RoundInput, RoundResult, check_policy};
use haggle_mesos::proto::FrameworkInfo;
use haggle_mesos::{Attribute, Offer, proto};
use haggle_model::{JobSpec, RuleSpec};
use haggle_sim::Machine;
use serde_json::json;

use super::cases;
use super::cases::{DEFAULT_RESOURCES, DEFAULT_ROLE, PreparedCase, faultless};

const ROUNDS: u64 = 8;
/// As many candidates as one call ever has.
const LARGE_ROUND: usize = 1024;
const HOUR: Duration = Duration::from_secs(3600);

type Check = fn(&PreparedCase, &[RoundInput]) -> Result<(), String>;

const CHECKS: [(&str, Check); 5] = [
    ("it never faults, and the verifier accepts its plans", is_sound),
    ("it is deterministic", is_deterministic),
    ("a warm instance answers as a fresh one does", has_no_memory),
    ("it depends on nothing that it does not declare", is_candid),
    ("it stays within its limits in a large round", scales),
];

/// Each check's name, and the first thing that it finds.
pub(super) fn check(prepared_cases: &[PreparedCase]) -> Vec<(&'static str, Result<(), String>)> {
    let rounds = Vec::from_iter(prepared_cases.iter().map(rounds));
    let run = |check: Check| {
        prepared_cases.iter().zip(&rounds).try_for_each(|(prepared, rounds)| {
            check_policy(&prepared.policy).map_err(|error| error.to_string())?;
            check(prepared, rounds)
        })
    };
    CHECKS.into_iter().map(|(name, check)| (name, run(check))).collect()
}

fn is_sound(prepared: &PreparedCase, rounds: &[RoundInput]) -> Result<(), String> {
    rounds.iter().try_for_each(|round| faultless(&fresh(prepared, round)))
}

fn is_deterministic(prepared: &PreparedCase, rounds: &[RoundInput]) -> Result<(), String> {
    rounds.iter().try_for_each(|round| {
        agree(&fresh(prepared, round), &fresh(prepared, round), "the second time")
    })
}

fn has_no_memory(prepared: &PreparedCase, rounds: &[RoundInput]) -> Result<(), String> {
    let mut planner = Planner::default();
    rounds.iter().chain(rounds.iter().rev()).try_for_each(|round| {
        planner.forget_answers();
        agree(
            &fresh(prepared, round),
            &planner.evaluate(round.clone(), prepared.policies.clone()),
            "after other rounds",
        )
    })
}

fn is_candid(prepared: &PreparedCase, rounds: &[RoundInput]) -> Result<(), String> {
    rounds.iter().try_for_each(|round| {
        let result = fresh(prepared, round);
        let shown_all = Planner::with(CheckMode::FullInput).evaluate(round.clone(), prepared.policies.clone());
        agree(&result, &shown_all, "when it is shown more than its interest and `job_fields` ask for, and its scores count")?;
        let later = [1, 7, 13, 24 * 5 + 1, 24 * 400].map(|hours| round.time + HOUR * hours);
        later.into_iter().filter(|&time| result.valid_until.is_none_or(|end| time < end)).try_for_each(|time| {
            let mut round = round.clone();
            round.time = time;
            agree(&result, &fresh(prepared, &round), "later, though it did not say until when its answer holds")
        })
    })
}

fn scales(prepared: &PreparedCase, _: &[RoundInput]) -> Result<(), String> {
    let mut dice = fastrand::Rng::with_seed(ROUNDS);
    let offers = (0..LARGE_ROUND).filter_map(|number| offer(prepared, number, &mut dice)).collect();
    faultless(&fresh(prepared, &RoundInput::of_jobs(prepared.time, offers, &jobs(prepared))))
}

fn fresh(prepared: &PreparedCase, round: &RoundInput) -> RoundResult {
    Planner::default().evaluate(round.clone(), prepared.policies.clone())
}

fn agree(first: &RoundResult, second: &RoundResult, when: &str) -> Result<(), String> {
    let difference = Outcome::differences(&first.outcomes, &second.outcomes).into_iter().next();
    difference.map_or(Ok(()), |(first, second)| {
        Err(format!("on {} it decides `{first}`, but {when}, `{second}`", first.hostname))
    })
}

/// The case itself, some rounds like it, and one for a framework behind the gateway.
fn rounds(prepared: &PreparedCase) -> Vec<RoundInput> {
    let offers = |seed| {
        let mut dice = fastrand::Rng::with_seed(seed);
        (0..12).filter_map(|number| offer(prepared, number, &mut dice)).collect()
    };
    let mut rounds =
        vec![RoundInput::of_jobs(prepared.time, prepared.offers.clone(), &prepared.jobs)];
    rounds.extend((0..ROUNDS).map(|seed| {
        let mut jobs = jobs(prepared);
        fastrand::Rng::with_seed(seed).shuffle(&mut jobs);
        RoundInput::of_jobs(prepared.time + HOUR * 5 * seed as u32, offers(seed), &jobs)
    }));
    let options =
        prepared.jobs.first().map(|job| job.placement.options.clone()).unwrap_or_default();
    let framework = RuleSpec { options, ..RuleSpec::default() }
        .job(&FrameworkInfo { name: "framework".into(), ..FrameworkInfo::default() });
    let is_welcome = Planner::default().admit(&prepared.policies, &framework).is_ok();
    rounds.extend(
        is_welcome.then(|| RoundInput::of_framework(prepared.time, offers(0), Arc::new(framework))),
    );
    rounds
}

/// The case's jobs, and those of some plain ones that the policy admits.
fn jobs(prepared: &PreparedCase) -> Vec<Arc<JobSpec>> {
    let plain = [
        json!({"name": "small", "cpus": 0.5, "instances": 9, "ports": [0], "disk": 64}),
        json!({"name": "elastic", "cpus": {"min": 1, "max": 3}, "instances": 4, "revocable": true}),
        json!({"name": "huge", "cpus": 4096}),
    ];
    let plain =
        plain.into_iter().filter_map(|keys| cases::job(&serde_json::from_value(keys).ok()?).ok());
    let welcome = plain.filter(|job| Planner::default().admit(&prepared.policies, job).is_ok());
    prepared.jobs.iter().cloned().chain(welcome).collect()
}

/// An agent with some of the attributes of the case's, and perhaps none.
fn offer(prepared: &PreparedCase, number: usize, dice: &mut fastrand::Rng) -> Option<Offer> {
    let resources = [
        DEFAULT_RESOURCES,
        "cpus(web):1.5;mem(web):512;cpus:2;mem:8192;ports:80-81;disk:99",
        "mem:64",
        "cpus:16;mem:65536;gpus:2",
    ];
    let attributes = ["", "rack:a;zone:east", "rack:b;zone:west;cores:16", "rack:3"];
    let machine =
        Machine::new(&format!("host{number}"), dice.choice(resources)?, dice.choice(attributes)?)?;
    let mut offer = machine.offer(format!("o{number}").into(), DEFAULT_ROLE);
    if let Some(model) =
        dice.choice(&prepared.offers).filter(|_| dice.u8(..4) > 0).cloned().map(proto::Offer::from)
    {
        let is_own = |it: &Attribute| model.attributes.iter().all(|other| other.name != it.name);
        offer.attributes.retain(is_own);
        offer.attributes.extend(model.attributes);
        if dice.bool() {
            (offer.resources, offer.allocation_info) = (model.resources, model.allocation_info);
        }
    }
    let revocable = offer
        .resources
        .first()
        .filter(|it| it.reservations.is_empty() && dice.u8(..4) == 0)
        .cloned();
    offer
        .resources
        .extend(revocable.map(|it| proto::Resource { revocable: Some(Default::default()), ..it }));
    offer.try_into().ok()
}
