//! `haggle eval`.

use std::io;
use std::io::{BufWriter, Write};

use anyhow::Result;
use haggle_engine::verify::Verified;
use haggle_engine::{Decision, JobRecord, Placed, Planner};
use haggle_mesos::{Offer, OperationKind, spell, utf8};
use haggle_model::text::count;
use haggle_model::{Counts, JobKind, JobSpec, ReasonCount, Timestamp};
use haggle_offline::round;
use haggle_util::RequestError;
use serde_json::{Value, json};

use super::job::print_why;
use crate::cli::{Format, Inputs};
use crate::output;

/// What became of one job.
struct JobResult {
    name: String,
    kind: JobKind,
    instances: u32,
    counts: Counts,
    /// Why the rest of it waits, agent by agent.
    why: Vec<ReasonCount>,
}

impl JobResult {
    fn of(record: &JobRecord, now: Timestamp) -> Self {
        let job = &record.desired.job;
        Self {
            name: job.name.to_string(),
            kind: job.placement.kind,
            instances: record.desired.wanted,
            counts: record.counts(now),
            why: record.pending_reasons.as_ref().map(|reasons| reasons.steps()).unwrap_or_default(),
        }
    }
}

pub(super) fn run(inputs: &Inputs, format: Format) -> Result<()> {
    let mut planner = Planner::default();
    let mut scenario = super::scenario::read(inputs, &mut planner)?;
    let mut scheduler = scenario.scheduler()?;
    let (result, faults) =
        round(&mut scheduler, &mut planner, scenario.now, std::mem::take(&mut scenario.offers));
    let jobs: Vec<JobResult> =
        scheduler.jobs().map(|record| JobResult::of(record, scenario.now)).collect();
    match format {
        Format::Table => print_table(&result.decisions, &jobs)?,
        Format::Json => print_json(&result.decisions, &jobs, &scenario.refused)?,
        Format::Mesos => {
            let mut out = BufWriter::new(io::stdout().lock());
            for call in result.calls_after_store.iter().chain(&result.declines) {
                out.write_all(&utf8::unescape(&serde_json::to_string(call)?))?;
                writeln!(out)?;
            }
            out.flush()?;
        }
    }
    faults.iter().for_each(|fault| {
        output::note(&format!("warning: policy `{}` failed: {}", fault.policy, fault.text))
    });
    scenario.refused.iter().for_each(|why| output::note(&format!("refused: {why}")));
    match scenario.refused.len() {
        0 => Ok(()),
        refused => {
            Err(RequestError::Refused(format!("refused {}", count(refused, "submission"))).into())
        }
    }
}

fn print_table(decisions: &[Decision], jobs: &[JobResult]) -> io::Result<()> {
    let rows = decisions.iter().flat_map(|decision| {
        let offer = &decision.offer;
        let row = |outcome: String, detail| {
            [
                offer.id().to_string(),
                offer.agent().hostname.to_string(),
                offer.role().unwrap_or("").to_owned(),
                outcome,
                detail,
            ]
        };
        match &decision.outcome {
            Ok(tasks) => {
                let conversions = decision
                    .operations
                    .iter()
                    .filter_map(OperationKind::of)
                    .map(|(kind, all)| row(kind.name().to_owned(), spell(all)));
                conversions
                    .chain(tasks.iter().map(|task| row("launch".to_owned(), describe(offer, task))))
                    .collect()
            }
            Err(reason) => {
                let seconds =
                    decision.refusal.map_or(5.0, |refusal| refusal.as_millis() as f64 / 1000.0);
                vec![row(format!("decline {seconds}s"), reason.to_string())]
            }
        }
    });
    match decisions {
        [] => output::line("There are no offers.")?,
        _ => output::table(["OFFER", "AGENT", "ROLE", "OUTCOME", "DETAIL"], rows)?,
    }
    output::line("")?;
    for job in jobs {
        let placed = count(job.counts.running, "task");
        match (
            job.counts.waiting,
            job.kind == JobKind::SparkCoarse && job.instances == JobSpec::MAX_INSTANCES,
        ) {
            (0, _) => output::line(&format!("{}: {placed} placed", job.name))?,
            (_, true) => {
                output::line(&format!("{}: {placed} placed, and it would take more", job.name))?
            }
            (waiting, false) => {
                output::line(&format!("{}: {placed} placed, {waiting} waiting", job.name))?
            }
        }
        print_why(&job.why)?;
    }
    Ok(())
}

fn describe(offer: &Offer, task: &Placed) -> String {
    let spell = |slices: &Verified| spell(&slices.resources(offer));
    let executor =
        task.executor.as_ref().map(|slices| format!(", and a new executor: {}", spell(slices)));
    format!("{}: {}{}", task.job, spell(&task.slices), executor.unwrap_or_default())
}

/// Equal inputs print equal output, so times are left out.
fn print_json(decisions: &[Decision], jobs: &[JobResult], refused: &[String]) -> Result<()> {
    let timeless = |decision| {
        let mut decision = json!(decision);
        decision.as_object_mut().map(|fields| fields.remove("time"));
        decision
    };
    let job = |job: &JobResult| json!({"name": job.name, "placed": job.counts.running, "waiting": job.counts.waiting, "why": job.why});
    output::json(&json!({
        "decisions": decisions.iter().map(timeless).collect::<Value>(),
        "jobs": jobs.iter().map(job).collect::<Value>(),
        "refused": refused,
    }))
}
