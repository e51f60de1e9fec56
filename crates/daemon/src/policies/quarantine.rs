//! Deciding when a policy that faults is itself at fault.
//!
//! A job's keys, or one odd agent, can make a sound policy trap, and that must cost nobody else. So
//! a fault only leads to a probe: a plain job, on a sample of the agents. A policy that fails on
//! most of them, several times in a row, is put in quarantine.

use std::sync::Arc;
use std::time::{Duration, Instant};

use haggle_engine::{Planner, RoundInput, RoundKind, Submission, refuses_job};
use haggle_input::job::draft_of;
use haggle_mesos::Offer;
use haggle_model::policy::{ConfiguredPolicy, Policies, PolicyError, Stage};
use haggle_model::{JobName, JobSpec, Need, PlacementSpec, TaskTemplate, Usage};
use haggle_resources::Scalar;
use haggle_util::{blocking, clock};
use tokio::sync::mpsc;

use super::PolicyManager;
use crate::rounds::FaultReport;

/// How many probes in a row a policy must fail.
const FAILURE_THRESHOLD: u32 = 3;
/// The most time between two failed probes that count as being in a row.
const FAILURE_WINDOW: Duration = Duration::from_secs(600);
/// The least time between two probes of one policy.
const PROBE_INTERVAL: Duration = Duration::from_secs(1);

/// A policy that has been probed lately.
struct Suspect {
    stage: Stage,
    policy: Arc<ConfiguredPolicy>,
    failed_probes: u32,
    last_probe: Instant,
}

/// Probes each policy that is reported to have faulted, for as long as there are rounds.
pub(crate) async fn watch_faults(
    manager: &PolicyManager,
    mut reports: mpsc::Receiver<FaultReport>,
) {
    let mut suspects = Vec::<Suspect>::new();
    while let Some(report) = reports.recv().await {
        let stage = report.stage;
        let policy = report.policy.clone();
        suspects.retain(|suspect| suspect.last_probe.elapsed() < FAILURE_WINDOW);
        let is_reported = |suspect: &Suspect| suspect.stage == stage && suspect.policy == policy;
        let known = suspects.iter().find(|suspect| is_reported(suspect));
        let was_just_probed =
            known.is_some_and(|suspect| suspect.last_probe.elapsed() < PROBE_INTERVAL);
        if policy.quarantined || was_just_probed {
            continue;
        }
        let failed_before = known.map_or(0, |suspect| suspect.failed_probes);
        suspects.retain(|suspect| !is_reported(suspect));

        let offers = manager.rounds.sample_offers();
        let fault = blocking(move || probe(&report, offers)).await.unwrap_or_default();
        let failed_probes = if fault.is_some() { failed_before + 1 } else { 0 };
        if let Some(fault) = fault
            && failed_probes >= FAILURE_THRESHOLD
        {
            if let Err(error) = manager.quarantine(stage, &policy, &fault).await {
                tracing::error!("cannot quarantine `{}`: {error}", policy.name);
            }
        } else {
            suspects.push(Suspect { stage, policy, failed_probes, last_probe: Instant::now() });
        }
    }
}

/// Tries the reported policy on each of `offers`. If it faults on most of them, returns the message of
/// one of the faults.
fn probe(report: &FaultReport, offers: Vec<Offer>) -> Option<String> {
    let policies = Arc::new(isolated(report).ok()?);
    if report.stage == Stage::Admission {
        return probe_admission(&report.policy, policies);
    }
    let offer_count = offers.len();
    let mut faults = Vec::new();
    for offer in offers {
        let job = plain_job(report.stage, &offer)?;
        // A policy may require a key. Refusing the plain job, which has none, is then no fault.
        if refuses_job(&report.policy, &job) {
            continue;
        }
        let input = match report.stage {
            Stage::Preemption => RoundInput::of_full_agent(clock::now(), offer.agent(), job),
            _ => RoundInput::of_jobs(clock::now(), vec![offer], &[Arc::new(job)]),
        };
        let result = Planner::default().evaluate(input, policies.clone());
        let in_stage = result.policy_usage.into_iter().filter(|usage| usage.stage == report.stage);
        if let Some(fault) = in_stage.flat_map(|usage| usage.faults).next() {
            faults.push(fault);
        }
    }
    if 2 * faults.len() <= offer_count {
        return None;
    }
    faults.last().map(|fault| fault.text.to_string())
}

/// Submits a plain job under `policies`. If the admission `policy` faults, returns the fault's message.
fn probe_admission(policy: &ConfiguredPolicy, policies: Arc<Policies>) -> Option<String> {
    let job = job_with(vec![Need::exactly("cpus", Scalar::ONE)])?;
    if refuses_job(policy, &job) {
        return None;
    }
    let submission = Submission::New(draft_of(Arc::new(job), None));
    let input = RoundInput::new(clock::now(), Vec::new(), RoundKind::Admission(submission));
    let usage = Planner::default().evaluate(input, policies).policy_usage;
    usage.iter().flat_map(|usage| &usage.faults).next().map(|fault| fault.text.to_string())
}

/// The reported policy alone in its stage, with only those others that a round cannot do without.
fn isolated(report: &FaultReport) -> Result<Policies, PolicyError> {
    // The plain job is in the queue `default`, whose limit or role could keep the policy from being asked.
    let mut policies = Policies::clone(&report.policies).with_queues(Arc::default());
    for stage in Stage::all().filter(|stage| stage.may_be_empty()) {
        policies = policies.with(stage, Vec::new())?;
    }
    policies.with(report.stage, vec![report.policy.clone()])
}

/// A job with no policy keys, sized so that a round asks `stage` about `offer`.
fn plain_job(stage: Stage, offer: &Offer) -> Option<JobSpec> {
    let mut needs = Vec::new();
    if stage == Stage::Decline {
        // A decline policy is mostly asked about offers that do not fit.
        needs.push(Need::exactly("cpus", Scalar::MAX));
    } else {
        let offered = Usage::of(offer.resources());
        needs.push(Need::exactly("cpus", offered.cpus.min(Scalar::new(100))));
        needs.push(Need::exactly("mem", offered.mem.min(Scalar::whole(32))));
        needs.retain(|need| !need.least().is_zero());
    }
    job_with(needs)
}

fn job_with(needs: Vec<Need>) -> Option<JobSpec> {
    let name = JobName::try_from("trial".to_owned()).ok()?;
    let placement = PlacementSpec { needs, ..PlacementSpec::default() };
    Some(JobSpec::new(name, placement, TaskTemplate::default()))
}
