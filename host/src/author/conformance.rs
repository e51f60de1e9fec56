//! The conformance kit: what the host counts on from every policy, tried on rounds made up from its
//! cases' own agents, jobs and settings.

use std::sync::Arc;
use std::time::Duration;

use haggle_engine::gateway::RuleSpec;
use haggle_engine::policy::Rigour;
use haggle_engine::{Docket, Hearing, Job, Judge, Outcome};
use haggle_mesos::proto::{self, FrameworkInfo};
use haggle_mesos::{Attribute, Offer};
use haggle_sim::Machine;
use serde_json::json;

use super::cases::{self, DEFAULT_RESOURCES, DEFAULT_ROLE, Trial, faultless};

const ROUNDS: u64 = 8;
/// As many candidates as one call ever has.
const LARGE_ROUND: usize = 1024;
const HOUR: Duration = Duration::from_secs(3600);

type Check = fn(&Trial, &[Docket]) -> Result<(), String>;

const CHECKS: [(&str, Check); 5] = [
    ("it never faults, and the verifier accepts its plans", is_sound),
    ("it is deterministic", is_deterministic),
    ("a warm instance answers as a fresh one does", has_no_memory),
    ("it depends on nothing that it does not declare", is_candid),
    ("it stays within its limits in a large round", scales),
];

/// Each check's name, and the first thing that it finds.
pub(super) fn check(trials: &[Trial]) -> Vec<(&'static str, Result<(), String>)> {
    let rounds = Vec::from_iter(trials.iter().map(rounds));
    let run = |check: Check| {
        trials.iter().zip(&rounds).try_for_each(|(trial, rounds)| {
            trial.mount.check().map_err(|error| error.to_string())?;
            check(trial, rounds)
        })
    };
    CHECKS.into_iter().map(|(name, check)| (name, run(check))).collect()
}

fn is_sound(trial: &Trial, rounds: &[Docket]) -> Result<(), String> {
    rounds.iter().try_for_each(|round| faultless(&fresh(trial, round)))
}

fn is_deterministic(trial: &Trial, rounds: &[Docket]) -> Result<(), String> {
    rounds
        .iter()
        .try_for_each(|round| agree(&fresh(trial, round), &fresh(trial, round), "the second time"))
}

fn has_no_memory(trial: &Trial, rounds: &[Docket]) -> Result<(), String> {
    let mut judge = Judge::default();
    rounds.iter().chain(rounds.iter().rev()).try_for_each(|round| {
        judge.forget_answers();
        agree(
            &fresh(trial, round),
            &judge.hear(round.clone(), trial.policies.clone()),
            "after other rounds",
        )
    })
}

fn is_candid(trial: &Trial, rounds: &[Docket]) -> Result<(), String> {
    rounds.iter().try_for_each(|round| {
        let hearing = fresh(trial, round);
        let shown_all = Judge::with(Rigour::Revealing).hear(round.clone(), trial.policies.clone());
        agree(&hearing, &shown_all, "when it is shown more than its interest and `job_fields` ask for, and its scores count")?;
        let later = [1, 7, 13, 24 * 5 + 1, 24 * 400].map(|hours| round.time + HOUR * hours);
        later.into_iter().filter(|&time| hearing.valid_until.is_none_or(|end| time < end)).try_for_each(|time| {
            let mut round = round.clone();
            round.time = time;
            agree(&hearing, &fresh(trial, &round), "later, though it did not say until when its answer holds")
        })
    })
}

fn scales(trial: &Trial, _: &[Docket]) -> Result<(), String> {
    let mut dice = fastrand::Rng::with_seed(ROUNDS);
    let offers = (0..LARGE_ROUND).filter_map(|number| offer(trial, number, &mut dice)).collect();
    faultless(&fresh(trial, &Docket::of_jobs(trial.time, offers, &jobs(trial))))
}

fn fresh(trial: &Trial, round: &Docket) -> Hearing {
    Judge::default().hear(round.clone(), trial.policies.clone())
}

fn agree(first: &Hearing, second: &Hearing, when: &str) -> Result<(), String> {
    let difference = Outcome::differences(&first.outcomes, &second.outcomes).into_iter().next();
    difference.map_or(Ok(()), |(first, second)| {
        Err(format!("on {} it decides `{first}`, but {when}, `{second}`", first.hostname))
    })
}

/// The case itself, some rounds like it, and one for a framework behind the gateway.
fn rounds(trial: &Trial) -> Vec<Docket> {
    let offers = |seed| {
        let mut dice = fastrand::Rng::with_seed(seed);
        (0..12).filter_map(|number| offer(trial, number, &mut dice)).collect()
    };
    let mut rounds = vec![Docket::of_jobs(trial.time, trial.offers.clone(), &trial.jobs)];
    rounds.extend((0..ROUNDS).map(|seed| {
        let mut jobs = jobs(trial);
        fastrand::Rng::with_seed(seed).shuffle(&mut jobs);
        Docket::of_jobs(trial.time + HOUR * 5 * seed as u32, offers(seed), &jobs)
    }));
    let options = trial.jobs.first().map(|job| job.shape.options.clone()).unwrap_or_default();
    let framework = RuleSpec { options, ..RuleSpec::default() }
        .job(&FrameworkInfo { name: "framework".into(), ..FrameworkInfo::default() });
    let is_welcome = Judge::default().admit(&trial.policies, &framework).is_ok();
    rounds.extend(
        is_welcome.then(|| Docket::of_framework(trial.time, offers(0), Arc::new(framework))),
    );
    rounds
}

/// The case's jobs, and those of some plain ones that the policy admits.
fn jobs(trial: &Trial) -> Vec<Arc<Job>> {
    let plain = [
        json!({"name": "small", "cpus": 0.5, "instances": 9, "ports": [0], "disk": 64}),
        json!({"name": "elastic", "cpus": {"min": 1, "max": 3}, "instances": 4, "revocable": true}),
        json!({"name": "huge", "cpus": 4096}),
    ];
    let plain =
        plain.into_iter().filter_map(|keys| cases::job(&serde_json::from_value(keys).ok()?).ok());
    let welcome = plain.filter(|job| Judge::default().admit(&trial.policies, job).is_ok());
    trial.jobs.iter().cloned().chain(welcome).collect()
}

/// An agent with some of the attributes of the case's, and perhaps none.
fn offer(trial: &Trial, number: usize, dice: &mut fastrand::Rng) -> Option<Offer> {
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
        dice.choice(&trial.offers).filter(|_| dice.u8(..4) > 0).cloned().map(proto::Offer::from)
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
