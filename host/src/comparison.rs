//! How the same rounds come out under two sets of policies: what a replay and a shadow report.

use std::collections::BTreeMap;
use std::io;

use haggle_engine::{Outcome, RoundResult};
use haggle_model::text::count;
use haggle_model::{Timestamp, text};

use crate::views::{Comparison, Difference};
use crate::{clock, output};

const MAX_EXAMPLES: usize = 20;
/// The most distinct agents, reasons and faults that are counted.
const MAX_KEYS: usize = 1000;

impl Comparison {
    pub(crate) fn add(&mut self, time: Timestamp, before: &[Outcome], after: &RoundResult) {
        self.rounds += 1;
        self.decisions += before.len() as u64;
        for fault in after.policy_usage.iter().flat_map(|usage| &usage.faults) {
            tally(&mut self.faults, format!("{}: {}", fault.policy, fault.text));
        }
        for (before, after) in Outcome::differences(before, &after.outcomes) {
            self.changed += 1;
            let change = after.changes.first().map(|change| change.0.clone());
            let reason = match before.agrees_but_for_refusal(&after) {
                true => Outcome { refuse_ms: after.refuse_ms, ..Outcome::default() }.to_string(),
                false => after.message.clone().or(change).unwrap_or("launch".to_owned()),
            };
            tally(&mut self.reasons, reason);
            tally(&mut self.agents, before.hostname.clone());
            self.examples.drain(..self.examples.len().saturating_sub(MAX_EXAMPLES - 1));
            let [was, is] =
                [&before, &after].map(|outcome| text::one_line(&outcome.to_string(), 500));
            self.examples.push(Difference {
                time: clock::rfc3339(time),
                offer_id: before.offer_id,
                hostname: before.hostname,
                before: was,
                after: is,
            });
        }
    }

    /// `sides` are what the two sets are called.
    pub(crate) fn print(&self, sides: [&str; 2]) -> io::Result<()> {
        let (decisions, rounds) = (count(self.decisions, "decision"), count(self.rounds, "round"));
        let agreement = 100.0 - 100.0 * self.changed as f64 / self.decisions.max(1) as f64;
        output::line(&format!(
            "{decisions} in {rounds}: {} would change ({:.1}% agree).",
            self.changed,
            (agreement * 10.0).floor() / 10.0
        ))?;
        if self.missed > 0 {
            output::line(&format!(
                "{} came too fast to be kept.",
                count(self.missed, "more round")
            ))?;
        }
        for (title, counts) in
            [("NEW OUTCOME", &self.reasons), ("AGENT", &self.agents), ("FAULT", &self.faults)]
        {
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
        for it in self.examples.iter().rev().take(5) {
            output::line(&format!("\n{} {}", it.time, text::one_line(&it.hostname, 200)))?;
            output::facts([
                (&*format!("  {}", sides[0]), Some(it.before.clone())),
                (&*format!("  {}", sides[1]), Some(it.after.clone())),
            ])?;
        }
        Ok(())
    }
}

fn tally(counts: &mut BTreeMap<String, u64>, key: String) {
    let key = if counts.len() < MAX_KEYS || counts.contains_key(&key) {
        key
    } else {
        "(others)".to_owned()
    };
    *counts.entry(key).or_default() += 1;
}
