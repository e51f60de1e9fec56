//! Measures the CPU time of one round, from decoded offers to encoded calls.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::Result;
use haggle_engine::Planner;
use haggle_engine::virtual_time::step;
use haggle_mesos::proto::Offer;
use haggle_mesos::{Encoding, call, event};
use haggle_model::Timestamp;
use rustix::time::{ClockId, clock_gettime};

use crate::scenario::Scenario;

/// A median is taken over at least this many rounds, however long they take.
const MIN_SAMPLES: usize = 3;
/// Sampling stops at this many rounds, or after [`SAMPLING_TIME`], whichever comes first.
const MAX_SAMPLES: usize = 51;
const SAMPLING_TIME: Duration = Duration::from_secs(5);

/// What one round of a scenario costs.
pub struct Timing {
    /// How many offers the round has.
    pub offers: usize,
    /// How many tasks the round places.
    pub tasks: usize,
    /// The median CPU time with new policy instances and empty caches.
    pub cold_cpu_ms: f64,
    /// The median CPU time with a planner that has seen the same round before.
    pub warm_cpu_ms: f64,
}

/// The measurement of one round.
struct Sample {
    cpu_ms: f64,
    tasks: usize,
}

/// Times the round of `scenario`. `warm_planner` is the planner that admitted its jobs.
pub fn time(mut scenario: Scenario, mut warm_planner: Planner) -> Result<Timing> {
    // The offers are kept encoded, so that each round gets freshly decoded ones as the daemon does.
    let offers: Vec<Vec<u8>> = std::mem::take(&mut scenario.offers)
        .into_iter()
        .map(|offer| Encoding::Protobuf.encode(&offer))
        .collect();
    // The first round is not counted, since it compiles the policies that admission did not need.
    let Sample { tasks, .. } = time_round(&mut scenario, &offers, &mut warm_planner)?;
    let cold_cpu_ms =
        median_cpu_ms(|| time_round(&mut scenario, &offers, &mut Planner::default()))?;
    let warm_cpu_ms = median_cpu_ms(|| time_round(&mut scenario, &offers, &mut warm_planner))?;
    Ok(Timing { offers: offers.len(), tasks, cold_cpu_ms, warm_cpu_ms })
}

/// The peak resident memory of this process, in megabytes, if Linux reports it.
pub fn peak_megabytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let (_, after_key) = status.split_once("VmHWM:")?;
    let kibibytes: u64 = after_key.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes * 1024 / 1_000_000)
}

/// Times one round on a new scheduler. The offers get new ids, as a master's would.
fn time_round(
    scenario: &mut Scenario,
    encoded_offers: &[Vec<u8>],
    planner: &mut Planner,
) -> Result<Sample> {
    let mut scheduler = scenario.scheduler()?;
    scenario.now = scenario.now + Duration::from_millis(1);
    let Timestamp(millis) = scenario.now;
    let mut offers = Vec::new();
    for bytes in encoded_offers {
        let offer: Offer = Encoding::Protobuf.decode(bytes)?;
        offers.push(Offer { id: format!("{}-{millis}", offer.id).into(), ..offer });
    }

    let start = cpu_time();
    let output = step(&mut scheduler, planner, scenario.now, [event::offers(offers)]).output;
    for call in output.calls_after_store.iter().chain(&output.declines) {
        black_box(call::encode(call));
    }
    let elapsed = cpu_time().saturating_sub(start);
    let tasks = output.decisions.iter().flat_map(|decision| &decision.outcome).map(Vec::len).sum();
    Ok(Sample { cpu_ms: elapsed.as_micros() as f64 / 1000.0, tasks })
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
