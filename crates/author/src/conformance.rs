//! The conformance kit: the properties that the host relies on in every policy. Each is checked on
//! rounds that are generated from the agents, jobs and settings of the policy's own cases.

mod rounds;

use std::sync::Arc;

use haggle_engine::{CheckMode, Outcome, Planner, RoundInput, RoundKind, RoundResult};

use haggle_model::policy::{Policies, Stage};

use self::rounds::HOUR;
use crate::cases::{PreparedCase, check_no_faults};

/// Checks one property on a case and its generated rounds, and describes the first violation.
type Property = fn(&PreparedCase, &[Sample]) -> Result<(), String>;

/// A generated round, and what fresh instances of the policies make of it. The properties share this
/// result, since an instance of an interpreted policy is slow to start.
struct Sample {
    round: RoundInput,
    fresh: RoundResult,
}

/// Each property, under the name that `haggle policy test` prints.
const PROPERTIES: [(&str, Property); 6] = [
    ("it never faults, and the verifier accepts its plans", never_faults),
    ("it is deterministic", is_deterministic),
    ("a warm instance answers as a fresh one does", keeps_no_state),
    ("it depends on nothing that it does not declare", declares_its_inputs),
    ("it stays within its limits in a large round", handles_a_large_round),
    ("it stays within its limits with many placements", handles_many_placements),
];

/// How many hours later a round is run again, to find a policy that depends on the time.
const LATER_HOURS: [u32; 5] = [1, 7, 13, 24 * 5 + 1, 24 * 400];

/// How a decision that has changed without having expired is described.
const UNDECLARED_HINT: &str = "its interest must ask for all that it reads, and for `scores` and `data`, and its manifest for each of the `job_fields`";
const NO_EXPIRY: &str = "when its first answer has not expired";

/// Checks every property on every case. Returns each property's name, with its first violation.
pub(crate) fn check(cases: &[PreparedCase]) -> Vec<(&'static str, Result<(), String>)> {
    let samples_by_case: Vec<Vec<Sample>> = cases.iter().map(samples).collect();
    let check_all_cases = |property: Property| {
        for (case, samples) in cases.iter().zip(&samples_by_case) {
            case.check_policy()?;
            property(case, samples)?;
        }
        Ok(())
    };
    PROPERTIES.into_iter().map(|(name, property)| (name, check_all_cases(property))).collect()
}

fn samples(case: &PreparedCase) -> Vec<Sample> {
    let rounds = rounds::varied(case).into_iter();
    rounds.map(|round| Sample { fresh: run_fresh(&case.policies, &round), round }).collect()
}

fn never_faults(_: &PreparedCase, samples: &[Sample]) -> Result<(), String> {
    for sample in samples {
        check_no_faults(&sample.fresh)?;
    }
    Ok(())
}

fn is_deterministic(case: &PreparedCase, samples: &[Sample]) -> Result<(), String> {
    for Sample { round, fresh } in samples {
        check_same(fresh, &run_fresh(&case.policies, round), "the second time")?;
    }
    Ok(())
}

/// One instance runs all the rounds, forwards and then backwards, and must match a fresh instance.
fn keeps_no_state(case: &PreparedCase, samples: &[Sample]) -> Result<(), String> {
    let mut warm_planner = Planner::default();
    for Sample { round, fresh } in samples.iter().chain(samples.iter().rev()) {
        // A cached answer would hide what the instance itself says.
        warm_planner.forget_answers();
        let warm = warm_planner.evaluate(round.clone(), case.policies.clone());
        check_same(fresh, &warm, "after other rounds")?;
    }
    Ok(())
}

/// The policy must decide the same when it is shown everything about agents and jobs, and at any
/// time before its answers are said to expire. The host's caches rely on both.
fn declares_its_inputs(case: &PreparedCase, samples: &[Sample]) -> Result<(), String> {
    // The host asks for the order anew in each round, so that may change with the time.
    let has_order = case.policies.serves(Stage::Queue, &case.policy.name);
    let policies =
        Arc::new(case.policies.with(Stage::Queue, Vec::new()).map_err(|error| error.to_string())?);
    for Sample { round, fresh } in samples {
        let with_full_input =
            Planner::with(CheckMode::FullInput).evaluate(round.clone(), case.policies.clone());
        check_same(fresh, &with_full_input, "when it is shown everything")
            .map_err(|difference| format!("{difference}; {UNDECLARED_HINT}"))?;
        // A submission is decided once and no remedy is cached, so those answers need no expiry.
        if matches!(round.kind, RoundKind::Admission(_) | RoundKind::Preemption { .. }) {
            continue;
        }
        let without_order = has_order.then(|| run_fresh(&policies, round));
        let first = without_order.as_ref().unwrap_or(fresh);
        for hours in LATER_HOURS {
            let time = round.time + HOUR * hours;
            if first.valid_until.is_some_and(|expiry| time >= expiry) {
                continue;
            }
            let mut later = round.clone();
            later.time = time;
            check_same(first, &run_fresh(&policies, &later), &format!("later, {NO_EXPIRY}"))?;
        }
    }
    for round in rounds::for_a_year(case) {
        expires_before_it_changes(&policies, round)?;
    }
    Ok(())
}

/// Runs `round` at each hour of its first day, and then once a day for a year, each day at another hour.
/// From one time to the next the decisions may differ only if the first had expired.
fn expires_before_it_changes(
    policies: &Arc<Policies>,
    mut round: RoundInput,
) -> Result<(), String> {
    let start = round.time;
    let mut planner = Planner::default();
    let mut previous = planner.evaluate(round.clone(), policies.clone());
    for hours in (1..24).chain((1..=366).map(|day| day * 24 + day % 12)) {
        let time = std::mem::replace(&mut round.time, start + HOUR * hours);
        planner.forget_answers();
        let result = planner.evaluate(round.clone(), policies.clone());
        let has_expired = previous.valid_until.is_some_and(|expiry| expiry <= round.time);
        if !has_expired && previous.outcomes != result.outcomes {
            // Fresh instances have the last word, since one that keeps state fails another check.
            let earlier = run_fresh(policies, &RoundInput { time, ..round.clone() });
            let when = format!("later, at {:.0}, {NO_EXPIRY}", round.time.civil());
            check_same(&earlier, &run_fresh(policies, &round), &when)?;
        }
        previous = result;
    }
    Ok(())
}

fn handles_many_placements(case: &PreparedCase, _: &[Sample]) -> Result<(), String> {
    check_no_faults(&run_fresh(&case.policies, &rounds::crowded(case))).map_err(|fault| {
        format!("{fault}; a `count` in the interest saves a pass over the placements")
    })
}

fn handles_a_large_round(case: &PreparedCase, _: &[Sample]) -> Result<(), String> {
    for round in rounds::large(case) {
        check_no_faults(&run_fresh(&case.policies, &round))?;
    }
    Ok(())
}

/// Runs `round` on new instances of the policies, with empty caches.
fn run_fresh(policies: &Arc<Policies>, round: &RoundInput) -> RoundResult {
    Planner::default().evaluate(round.clone(), policies.clone())
}

/// Describes the first offer on which two results differ. `when` says how `second` was obtained.
fn check_same(first: &RoundResult, second: &RoundResult, when: &str) -> Result<(), String> {
    match Outcome::differences(&first.outcomes, &second.outcomes).into_iter().next() {
        Some((first, second)) => {
            let place = if first.hostname.is_empty() {
                String::new()
            } else {
                format!("on {} ", first.hostname)
            };
            Err(format!("{place}it decides `{first}`, but {when}, it decides `{second}`"))
        }
        None => Ok(()),
    }
}
