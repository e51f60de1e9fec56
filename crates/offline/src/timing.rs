//! The CPU time of one round, from decoded offers to encoded calls.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::Result;
use haggle_engine::Planner;
use haggle_mesos::proto::Offer;
use haggle_mesos::{Encoding, call};
use rustix::time::{ClockId, clock_gettime};

use crate::scenario::{Scenario, round};

const LEAST_ROUNDS: usize = 3;
const MOST_ROUNDS: usize = 51;
const SAMPLING_TIME: Duration = Duration::from_secs(5);

/// What one round of a scenario costs.
pub struct Timing {
    /// How many offers the round has.
    pub offers: usize,
    /// How many tasks it places.
    pub tasks: usize,
    /// The median CPU time with new policy instances and empty caches.
    pub cold_cpu_ms: f64,
    /// The median CPU time with a planner that has seen the same round before.
    pub warm_cpu_ms: f64,
}

/// Times the round of `scenario`. `warm_planner` is the planner that admitted its jobs.
pub fn time(mut scenario: Scenario, mut warm_planner: Planner) -> Result<Timing> {
    // Each round decodes them afresh, as the daemon does.
    let offers = std::mem::take(&mut scenario.offers).into_iter();
    let offers = Vec::from_iter(offers.map(|offer| Encoding::Protobuf.encode(&offer)));
    // This also compiles whatever only a round needs.
    let (_, tasks) = time_round(&mut scenario, &offers, &mut warm_planner)?;
    let cold = median(|| Ok(time_round(&mut scenario, &offers, &mut Planner::default())?.0))?;
    let warm = median(|| Ok(time_round(&mut scenario, &offers, &mut warm_planner)?.0))?;
    Ok(Timing { offers: offers.len(), tasks, cold_cpu_ms: cold, warm_cpu_ms: warm })
}

/// One round on a new scheduler, with new offer ids. Gives its milliseconds and its tasks.
fn time_round(
    scenario: &mut Scenario,
    offers: &[Vec<u8>],
    planner: &mut Planner,
) -> Result<(f64, usize)> {
    let mut scheduler = scenario.scheduler()?;
    scenario.now = scenario.now + Duration::from_millis(1);
    let renew = |bytes: &Vec<u8>| {
        let offer: Offer = Encoding::Protobuf.decode(bytes)?;
        Ok(Offer { id: format!("{}-{}", offer.id, scenario.now.0).into(), ..offer })
    };
    let offers = offers.iter().map(renew).collect::<Result<_>>()?;

    let start = cpu_time();
    let (result, _) = round(&mut scheduler, planner, scenario.now, offers);
    for call in result.calls_after_store.iter().chain(&result.declines) {
        black_box(call::encode(call));
    }
    let elapsed = cpu_time().saturating_sub(start);
    let tasks = result.decisions.iter().flat_map(|decision| &decision.outcome).map(Vec::len).sum();
    Ok((elapsed.as_micros() as f64 / 1000.0, tasks))
}

fn median(mut sample: impl FnMut() -> Result<f64>) -> Result<f64> {
    let (start, mut samples) = (Instant::now(), Vec::new());
    while samples.len() < LEAST_ROUNDS
        || (samples.len() < MOST_ROUNDS && start.elapsed() < SAMPLING_TIME)
    {
        samples.push(sample()?);
    }
    samples.sort_by(f64::total_cmp);
    Ok(samples.get(samples.len() / 2).copied().unwrap_or_default())
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}

/// The most memory that the process has had.
pub fn peak_megabytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes: u64 = status.split("VmHWM:").nth(1)?.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes * 1024 / 1_000_000)
}
