//! Prints why a job waits, or why a framework does not see offers.

use anyhow::Result;
use haggle_api::{HolderView, Why};
use haggle_model::text::{self, count};
use haggle_model::{Example, Quantities, ReasonCount};
use serde::Deserialize;

use super::queue::format_amounts;
use crate::output;

/// Prints the daemon's answer to `job why` or `framework why`.
pub(super) fn print(why: &Why, json: bool) -> Result<()> {
    if json {
        return output::json(why);
    }
    output::line(&text::one_line(&why.summary, 1000))?;
    print_reasons(&why.steps)?;
    print_holders(why.sharing.as_ref().map_or(&[], |sharing| &sharing.holders))?;
    if let Some(time) = &why.next_expiry {
        output::line(&format!("The next refusal expires at {time}."))?;
    }
    Ok(())
}

/// Prints each reason with the number of agents that it applies to, and names some of those agents.
pub(super) fn print_reasons(reasons: &[ReasonCount]) -> Result<()> {
    for reason in reasons {
        let agents =
            if reason.offers == 0 { "always".to_owned() } else { count(reason.offers, "agent") };
        output::line(&format!("  {agents}: {}", text::one_line(&reason.message, 600)))?;

        let (label, examples): (_, Vec<String>) = if reason.is_shortage() {
            ("nearest:", reason.agents.iter().map(describe_shortfall).collect())
        } else if reason.is_declined() {
            ("largest:", reason.agents.iter().map(describe_declined).collect())
        } else {
            ("on", reason.agents.iter().map(|agent| agent.hostname.clone()).collect())
        };
        let examples = examples.join(", ");
        if !examples.is_empty() {
            let more = if reason.offers as usize > reason.agents.len() { ", …" } else { "" };
            output::line(&format!("      {label} {}{more}", text::one_line(&examples, 300)))?;
        }
    }
    Ok(())
}

/// Prints the jobs and frameworks that hold most of what a job waits for.
fn print_holders(holders: &[HolderView]) -> Result<()> {
    if !holders.is_empty() {
        output::line("The largest holders:")?;
    }
    for HolderView { name, kind, queue, preemptible, holds } in holders {
        let preemptible = if *preemptible { "preemptible" } else { "not preemptible" };
        let holder = format!(
            "{kind} `{name}` in the queue `{queue}`, {preemptible}: {}",
            format_amounts(holds)
        );
        output::line(&format!("  {}", text::one_line(&holder, 600)))?;
    }
    Ok(())
}

/// Says what a framework was shown of an agent's offer, as in `alpha (cpus:2 mem:512)`.
fn describe_declined(agent: &Example) -> String {
    let mut shown: Quantities = agent
        .offered
        .as_ref()
        .and_then(|shown| Quantities::deserialize(shown).ok())
        .unwrap_or_default();
    shown.retain(|_, amount| !amount.is_zero());
    format!("{} ({})", agent.hostname, format_amounts(&shown))
}

/// Says how much an agent has of the resource that a job lacks, as in `alpha has 2`.
fn describe_shortfall(agent: &Example) -> String {
    let hostname = &agent.hostname;
    let offered = agent.offered.as_ref().map(haggle_api::format_amount);
    let unusable = agent.unusable.as_ref().map(haggle_api::format_amount);
    match (offered, unusable) {
        (None, None) => format!("{hostname} has none"),
        (Some(offered), None) => format!("{hostname} has {offered}"),
        (None, Some(unusable)) => format!("{hostname} has {unusable} unusable"),
        (Some(offered), Some(unusable)) => {
            format!("{hostname} has {offered} usable and {unusable} unusable")
        }
    }
}
