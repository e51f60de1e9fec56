//! How the same rounds come out under two sets of policies: what a replay and a shadow report.

use std::collections::BTreeMap;

use haggle_api::{Comparison, Difference};
use haggle_engine::{Outcome, RoundResult};
use haggle_model::{Timestamp, text};
use haggle_util::clock;

const MAX_EXAMPLES: usize = 20;
/// The most distinct agents, reasons and faults that are counted.
const MAX_KEYS: usize = 1000;

/// Adds one round to `comparison`: its outcomes `before`, and its result `after` a change of policies.
pub fn compare(
    comparison: &mut Comparison,
    time: Timestamp,
    before: &[Outcome],
    after: &RoundResult,
) {
    comparison.rounds += 1;
    comparison.decisions += before.len() as u64;
    for fault in after.policy_usage.iter().flat_map(|usage| &usage.faults) {
        tally(&mut comparison.faults, format!("{}: {}", fault.policy, fault.text));
    }
    for (before, after) in Outcome::differences(before, &after.outcomes) {
        comparison.changed += 1;
        let change = after.changes.first().map(|change| change.0.clone());
        let reason = match before.agrees_but_for_refusal(&after) {
            true => Outcome { refuse_ms: after.refuse_ms, ..Outcome::default() }.to_string(),
            false => after.message.clone().or(change).unwrap_or("launch".to_owned()),
        };
        tally(&mut comparison.reasons, reason);
        tally(&mut comparison.agents, before.hostname.clone());
        comparison.examples.drain(..comparison.examples.len().saturating_sub(MAX_EXAMPLES - 1));
        let [was, is] = [&before, &after].map(|outcome| text::one_line(&outcome.to_string(), 500));
        comparison.examples.push(Difference {
            time: clock::rfc3339(time),
            offer_id: before.offer_id,
            hostname: before.hostname,
            before: was,
            after: is,
        });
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
