//! `haggle eval`: runs one round on offers and jobs from files, and prints the decisions.

use std::io;
use std::io::{BufWriter, Write};

use anyhow::{Result, bail, ensure};
use haggle_engine::verify::Verified;
use haggle_engine::virtual_time::{StepResult, step};
use haggle_engine::{Decision, JobRecord, Output, Placed, Planner};
use haggle_mesos::call::DEFAULT_REFUSAL;
use haggle_mesos::{Offer, OperationKind, spell, utf8};
use haggle_model::text::count;
use haggle_model::{Counts, JobKind, JobSpec, Options, ReasonCount, Timestamp};
use haggle_util::RequestError;
use serde_json::json;

use super::{explain, why};
use crate::cli::{Format, Inputs};
use crate::output;

/// What became of one job in the round.
struct JobResult {
    name: String,
    kind: JobKind,
    instances: u32,
    counts: Counts,
    /// Why the job's remaining instances wait.
    why: Vec<ReasonCount>,
}

impl JobResult {
    fn of(record: &JobRecord, now: Timestamp) -> Self {
        let job = &record.desired.job;
        Self {
            name: job.name.to_string(),
            kind: job.placement.kind,
            instances: record.desired.job.instances,
            counts: record.counts(now),
            why: record
                .pending_reasons
                .as_ref()
                .map(|reasons| reasons.counts())
                .unwrap_or_default(),
        }
    }
}

/// Passes text on with each [escaped byte](utf8) restored. JSON is written to it in whole strings, or in
/// pieces that end before an ASCII character, so no escape is split.
struct Unescaping<W>(W);

impl<W: Write> Write for Unescaping<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let text = str::from_utf8(bytes).map_err(io::Error::other)?;
        self.0.write_all(&utf8::unescape(text))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

pub(super) fn run(inputs: &Inputs, format: Format, explain: bool) -> Result<()> {
    ensure!(
        !explain || !matches!(format, Format::Mesos),
        "--explain does not go with `--format mesos`"
    );
    let mut planner = Planner::default();
    let mut scenario = super::scenario::read(inputs, &mut planner)?;
    if !matches!(format, Format::Mesos) {
        scenario.drop_commands();
    }
    let mut scheduler = scenario.scheduler()?;
    let offers = std::mem::take(&mut scenario.offers);
    if explain {
        planner.start_tracing();
    }
    let StepResult { output: result, faults, cluster_inputs } =
        step(&mut scheduler, &mut planner, scenario.now, [haggle_mesos::event::offers(offers)]);
    let jobs: Vec<JobResult> =
        scheduler.jobs().map(|record| JobResult::of(record, scenario.now)).collect();
    let traces = planner.take_traces();
    match format {
        Format::Table => {
            print_table(&result.decisions, &jobs)?;
            traces.iter().try_for_each(explain::print)?;
        }
        Format::Json => {
            let mut report = json_report(&result.decisions, &jobs, &scenario.refused);
            if explain {
                report.insert("explain".to_owned(), traces.iter().map(explain::to_json).collect());
            }
            output::json(&report)?;
        }
        Format::Mesos => print_calls(&result)?,
    }
    if cluster_inputs.unknown_totals {
        output::warn(
            "a policy was told that agents' totals are unknown, since offers do not have them; give --offers \
             a list of agents, such as /master/state or a master's URL",
        );
    }
    for fault in &faults {
        output::warn(&fault.describe_fault());
    }
    for reason in &scenario.refused {
        output::note(&format!("refused: {reason}"));
    }
    if !scenario.refused.is_empty() {
        let submissions = count(scenario.refused.len(), "submission");
        bail!(RequestError::Refused(format!("refused {submissions}")));
    }
    Ok(())
}

/// Prints the calls that would be sent to the master, one JSON object a line.
fn print_calls(result: &Output) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    for call in result.calls_after_store.iter().chain(&result.declines) {
        serde_json::to_writer(Unescaping(&mut out), call).map_err(io::Error::from)?;
        writeln!(out)?;
    }
    Ok(out.flush()?)
}

fn print_table(decisions: &[Decision], jobs: &[JobResult]) -> Result<()> {
    if decisions.is_empty() {
        output::line("There are no offers.")?;
    } else {
        let header = ["OFFER", "AGENT", "ROLE", "OUTCOME", "DETAIL"];
        output::table(header, decisions.iter().flat_map(rows))?;
    }
    output::line("")?;
    for job in jobs {
        // A Spark application with no limit on its cores asks for the most instances there can be.
        let is_unbounded =
            job.kind == JobKind::SparkCoarse && job.instances == JobSpec::MAX_INSTANCES;
        let remainder = match job.counts.waiting {
            0 => String::new(),
            _ if is_unbounded => ", and it would take more".to_owned(),
            waiting => format!(", {waiting} waiting"),
        };
        let placed = count(job.counts.running, "task");
        output::line(&format!("{}: {placed} placed{remainder}", job.name))?;
        why::print_reasons(&job.why)?;
    }
    Ok(())
}

/// The table's rows for one offer: one for each operation and each task, or one for its decline.
fn rows(decision: &Decision) -> Vec<[String; 5]> {
    let offer = &decision.offer;
    let row = |outcome: &str, detail: String| {
        let hostname = offer.agent().hostname.to_string();
        let role = offer.role().unwrap_or_default().to_owned();
        [offer.id().to_string(), hostname, role, outcome.to_owned(), detail]
    };
    let tasks = match &decision.outcome {
        Ok(tasks) => tasks,
        Err(reason) => {
            let seconds = match decision.refusal {
                Some(refusal) => refusal.as_millis() as f64 / 1000.0,
                None => DEFAULT_REFUSAL.as_secs_f64(),
            };
            return vec![row(&format!("decline {seconds}s"), reason.to_string())];
        }
    };
    let mut rows = Vec::new();
    for (kind, resources) in decision.operations.iter().filter_map(OperationKind::of) {
        rows.push(row(kind.name(), spell(resources)));
    }
    for task in tasks {
        rows.push(row("launch", describe_task(offer, task)));
    }
    rows
}

/// Names a task's job, and the resources that the task and any new executor take from `offer`.
fn describe_task(offer: &Offer, task: &Placed) -> String {
    let spell = |slices: &Verified| spell(&slices.resources(offer));
    let executor =
        task.executor.as_ref().map(|slices| format!(", and a new executor: {}", spell(slices)));
    format!("{}: {}{}", task.job, spell(&task.slices), executor.unwrap_or_default())
}

/// The round as JSON. Times are left out, so that equal inputs print equal output.
fn json_report(decisions: &[Decision], jobs: &[JobResult], refused: &[String]) -> Options {
    let without_time = |decision| {
        let mut decision = json!(decision);
        if let Some(fields) = decision.as_object_mut() {
            fields.remove("time");
        }
        decision
    };
    let job = |job: &JobResult| {
        let Counts { running, waiting, .. } = job.counts;
        json!({"name": job.name, "placed": running, "waiting": waiting, "why": job.why})
    };
    Options::from([
        ("decisions".to_owned(), decisions.iter().map(without_time).collect()),
        ("jobs".to_owned(), jobs.iter().map(job).collect()),
        ("refused".to_owned(), json!(refused)),
    ])
}
