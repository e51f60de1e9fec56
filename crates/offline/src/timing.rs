//! Measures the CPU time of one round, from offers to encoded calls.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;
use haggle_engine::virtual_time::{StepResult, step};
use haggle_engine::{Planner, Scheduler};
use haggle_mesos::proto::Offer;
use haggle_mesos::proto::scheduler::Event;
use haggle_mesos::{Encoding, call, event};
use haggle_model::Timestamp;
use haggle_model::policy::PolicyMessage;
use rustix::time::{ClockId, clock_gettime};

use crate::scenario::Scenario;

/// A median is taken over at least this many rounds, however long they take.
const MIN_SAMPLES: usize = 3;
/// Sampling stops at this many rounds, or after [`SAMPLING_TIME`], whichever comes first.
const MAX_SAMPLES: usize = 51;
const SAMPLING_TIME: Duration = Duration::from_secs(5);

/// In a steady state, the largest part of an offer's cpus and memory that others have taken.
const MOST_TAKEN: f64 = 0.25;

/// What one round of a scenario costs.
pub struct Timing {
    /// How many offers the round has.
    pub offers: usize,
    /// How many tasks the round places.
    pub tasks: usize,
    /// The policies' faults in the warm-up round, which has the same offers and jobs as the timed ones.
    pub faults: Vec<PolicyMessage>,
    /// The median CPU time with new policy instances and empty caches.
    pub cold_cpu_ms: f64,
    /// The median CPU time with a planner that has seen the same round before.
    pub warm_cpu_ms: f64,
    /// If asked for, the median CPU time of a round in a steady state, decoding included. Each such
    /// round has the same agents as the last, in another order and with other free amounts.
    pub steady_cpu_ms: Option<f64>,
}

/// The measurement of one round.
struct Sample {
    cpu_ms: f64,
    tasks: usize,
    faults: Vec<PolicyMessage>,
}

/// Times the round of `scenario`. `warm_planner` is the planner that admitted its jobs. `steady` asks
/// for [`Timing::steady_cpu_ms`].
pub fn time(mut scenario: Scenario, mut warm_planner: Planner, steady: bool) -> Result<Timing> {
    // The offers are kept encoded, so that each round gets freshly decoded ones as the daemon does.
    let offers: Vec<Vec<u8>> = std::mem::take(&mut scenario.offers)
        .into_iter()
        .map(|offer| Encoding::Protobuf.encode(&offer))
        .collect();
    // The first round is not counted, since it compiles the policies that admission did not need.
    let Sample { tasks, faults, .. } = time_round(&mut scenario, &offers, &mut warm_planner)?;
    let cold_cpu_ms =
        median_cpu_ms(|| time_round(&mut scenario, &offers, &mut Planner::default()))?;
    let warm_cpu_ms = median_cpu_ms(|| time_round(&mut scenario, &offers, &mut warm_planner))?;
    let mut dice = Rng::with_seed(1);
    let time_steady = || time_steady_round(&mut scenario, &offers, &mut warm_planner, &mut dice);
    let steady_cpu_ms = if steady { Some(median_cpu_ms(time_steady)?) } else { None };
    Ok(Timing { offers: offers.len(), tasks, faults, cold_cpu_ms, warm_cpu_ms, steady_cpu_ms })
}

/// The peak resident memory of this process, in megabytes, if Linux reports it.
pub fn peak_megabytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let (_, after_key) = status.split_once("VmHWM:")?;
    let kibibytes: u64 = after_key.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes * 1024 / 1_000_000)
}

/// Times one round of decoded offers, on a new scheduler.
fn time_round(
    scenario: &mut Scenario,
    encoded_offers: &[Vec<u8>],
    planner: &mut Planner,
) -> Result<Sample> {
    let (mut scheduler, offers) = prepare_round(scenario, encoded_offers)?;
    time_step(&mut scheduler, planner, scenario.now, || Ok(event::offers(offers)))
}

/// Times one round on a new scheduler, from an encoded event whose offers have been shuffled and reduced.
fn time_steady_round(
    scenario: &mut Scenario,
    encoded_offers: &[Vec<u8>],
    planner: &mut Planner,
    dice: &mut Rng,
) -> Result<Sample> {
    let (mut scheduler, mut offers) = prepare_round(scenario, encoded_offers)?;
    dice.shuffle(&mut offers);
    for resource in offers.iter_mut().flat_map(|offer| &mut offer.resources) {
        if let ("cpus" | "mem", Some(scalar)) = (resource.name.as_str(), &mut resource.scalar) {
            scalar.value *= 1.0 - MOST_TAKEN * dice.f64();
        }
    }
    let bytes = Encoding::Protobuf.encode(&event::offers(offers));
    time_step(&mut scheduler, planner, scenario.now, || Ok(Encoding::Protobuf.decode(&bytes)?))
}

/// A new scheduler, and the offers for its round. The offers get new ids, as a master's would.
fn prepare_round(
    scenario: &mut Scenario,
    encoded_offers: &[Vec<u8>],
) -> Result<(Scheduler, Vec<Offer>)> {
    let scheduler = scenario.scheduler()?;
    scenario.now = scenario.now + Duration::from_millis(1);
    let Timestamp(millis) = scenario.now;
    let mut offers = Vec::new();
    for bytes in encoded_offers {
        let offer: Offer = Encoding::Protobuf.decode(bytes)?;
        offers.push(Offer { id: format!("{}-{millis}", offer.id).into(), ..offer });
    }
    Ok((scheduler, offers))
}

/// Times `receive`, the round of the event that it gives, and the encoding of that round's calls.
fn time_step(
    scheduler: &mut Scheduler,
    planner: &mut Planner,
    now: Timestamp,
    receive: impl FnOnce() -> Result<Event>,
) -> Result<Sample> {
    let start = cpu_time();
    let StepResult { output, faults, .. } = step(scheduler, planner, now, [receive()?]);
    for call in output.calls_after_store.iter().chain(&output.declines) {
        black_box(call::encode(call));
    }
    let elapsed = cpu_time().saturating_sub(start);
    let tasks = output.decisions.iter().flat_map(|decision| &decision.outcome).map(Vec::len).sum();
    Ok(Sample { cpu_ms: elapsed.as_micros() as f64 / 1000.0, tasks, faults })
}

fn median_cpu_ms(mut take_sample: impl FnMut() -> Result<Sample>) -> Result<f64> {
    let start = Instant::now();
    let mut times = Vec::new();
    while times.len() < MIN_SAMPLES
        || (times.len() < MAX_SAMPLES && start.elapsed() < SAMPLING_TIME)
    {
        times.push(take_sample()?.cpu_ms);
    }
    let middle = times.len() / 2;
    let (_, median, _) = times.select_nth_unstable_by(middle, f64::total_cmp);
    Ok(*median)
}

/// The CPU time that all the threads of this process have used.
fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}
