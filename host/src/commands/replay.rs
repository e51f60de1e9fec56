//! `haggle replay`.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use haggle_api::Comparison;
use haggle_engine::{Outcome, Planner};
use haggle_model::policy::Stage;
use haggle_model::text::count;
use haggle_recording::Reader;
use haggle_util::RequestError;
use serde::Serialize;

use crate::cli::Settings;
use crate::output;
use crate::output::Progress;

#[derive(Default, Serialize)]
struct Report {
    #[serde(flatten)]
    comparison: Comparison,
    /// Rounds in which a policy faulted at the time, and which are taken as they were recorded.
    recorded_faults: u64,
    /// Whether a segment ends without having been closed.
    cut_short: bool,
}

pub(super) fn run(
    file: &Path,
    chosen: &[(Stage, Vec<String>)],
    settings: &Settings,
    json: bool,
) -> Result<()> {
    let catalog = settings.catalog()?;
    let policies = catalog.policies(chosen)?;
    let is_chosen = |stage: &Stage| {
        chosen.iter().any(|it| it.0 == *stage) || catalog.config.stages.contains_key(stage)
    };
    let others =
        BTreeMap::from_iter(Stage::all().filter(is_chosen).map(|it| (it, policies.stage(it))));

    let (mut report, mut planner, mut progress) =
        (Report::default(), Planner::default(), Progress::new());
    let mut segments = haggle_recording::segments(file);
    segments.retain(|path| !haggle_recording::is_blank(path));
    segments.extend(segments.is_empty().then(|| file.to_owned()));
    for path in segments.iter().rev() {
        let place = || path.display().to_string();
        let mut reader = Reader::open(path, &catalog.sandbox).with_context(place)?;
        while let Some(mut round) = reader.next_round().with_context(place)? {
            let policies =
                others.iter().try_fold((*round.policies).clone(), |all, (&stage, own)| {
                    all.with(stage, own.to_vec())
                })?;
            if policies.stage(Stage::Reservation) != round.policies.stage(Stage::Reservation) {
                round.input.call_for_review();
            }
            let has_faults =
                !round.faults.is_empty() || round.outcomes.iter().any(Outcome::is_fault);
            let (time, stands) = (round.input.time, has_faults && policies == *round.policies);
            let mut result = planner.evaluate(round.input, Arc::new(policies));
            if stands {
                result.outcomes.clone_from(&round.outcomes);
            }
            report.recorded_faults += u64::from(stands);
            haggle_recording::compare(&mut report.comparison, time, &round.outcomes, &result);
            progress.show(|| {
                format!("replaying {}: {} rounds", path.display(), report.comparison.rounds)
            });
        }
        report.comparison.missed += reader.missed;
        report.cut_short |= reader.cut_short;
    }
    drop(progress);

    if json {
        output::json(&report)?;
    } else {
        super::comparison::print(&report.comparison, ["recorded", "replayed"])?;
        if report.recorded_faults > 0 {
            output::line(&format!(
                "\nIn {} a policy faulted at the time, and that stands.",
                count(report.recorded_faults, "round")
            ))?;
        }
        if report.cut_short {
            output::note(
                "note: the recording was not closed, so it was replayed as far as it goes",
            );
        }
    }
    match report.comparison.changed {
        0 => Ok(()),
        changed => {
            Err(RequestError::Refused(format!("{} would change", count(changed, "decision")))
                .into())
        }
    }
}
