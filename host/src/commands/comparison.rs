//! Printing what a replay or a shadow found.

use std::io;

use haggle_api::Comparison;
use haggle_model::text::{self, count};

use crate::output;

/// Prints `comparison`. `sides` are the names of the two sets of policies.
pub(super) fn print(comparison: &Comparison, sides: [&str; 2]) -> io::Result<()> {
    let (decisions, rounds) =
        (count(comparison.decisions, "decision"), count(comparison.rounds, "round"));
    let agreement = 100.0 - 100.0 * comparison.changed as f64 / comparison.decisions.max(1) as f64;
    output::line(&format!(
        "{decisions} in {rounds}: {} would change ({:.1}% agree).",
        comparison.changed,
        (agreement * 10.0).floor() / 10.0
    ))?;
    if comparison.missed > 0 {
        output::line(&format!(
            "{} came too fast to be kept.",
            count(comparison.missed, "more round")
        ))?;
    }
    for (title, counts) in [
        ("NEW OUTCOME", &comparison.reasons),
        ("AGENT", &comparison.agents),
        ("FAULT", &comparison.faults),
    ] {
        let mut rows = Vec::from_iter(counts);
        rows.sort_by_key(|row| std::cmp::Reverse(row.1));
        if !rows.is_empty() {
            output::line("")?;
            output::table(
                ["TIMES", title],
                rows.into_iter().take(10).map(|(key, times)| [times.to_string(), key.clone()]),
            )?;
        }
    }
    for it in comparison.examples.iter().rev().take(5) {
        output::line(&format!("\n{} {}", it.time, text::one_line(&it.hostname, 200)))?;
        output::facts([
            (&*format!("  {}", sides[0]), Some(it.before.clone())),
            (&*format!("  {}", sides[1]), Some(it.after.clone())),
        ])?;
    }
    Ok(())
}
