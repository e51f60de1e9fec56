//! `haggle bench`: the CPU time of one round, from offers to encoded calls.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use haggle_engine::Planner;
use haggle_model::policy::{Component, ConfiguredPolicy, Policies, Stage};
use haggle_model::text::count;
use haggle_offline::{Timing, peak_megabytes, time};
use serde_json::json;

use crate::cli::Inputs;
use crate::output;

/// Given a policy's component, returns the component that `haggle bench` is to time in its place.
pub type ComponentOverride = fn(Arc<dyn Component>) -> Arc<dyn Component>;

pub(super) fn run(
    inputs: &Inputs,
    steady: bool,
    json: bool,
    component_override: ComponentOverride,
) -> Result<()> {
    let mut warm_planner = Planner::default();
    let mut scenario = super::scenario::read(inputs, &mut warm_planner)?;
    scenario.policies = Arc::new(override_components(&scenario.policies, component_override)?);
    let Timing { offers, tasks, faults, cold_cpu_ms, warm_cpu_ms, steady_cpu_ms } =
        time(scenario, warm_planner, steady)?;
    for fault in &faults {
        output::warn(&fault.describe_fault());
    }
    if json {
        let mut report = json!({
            "offers": offers,
            "tasks": tasks,
            "cold_cpu_ms": cold_cpu_ms,
            "warm_cpu_ms": warm_cpu_ms,
            "peak_mb": peak_megabytes(),
        });
        if let (Some(time), Some(fields)) = (steady_cpu_ms, report.as_object_mut()) {
            fields.insert("steady_cpu_ms".to_owned(), json!(time));
        }
        return output::json(&report);
    }
    let steady = steady_cpu_ms.map(|time| format!(", {time} ms in a steady state"));
    output::line(&format!(
        "{}, {}: {cold_cpu_ms} ms of CPU cold, {warm_cpu_ms} ms warm{}",
        count(offers, "offer"),
        count(tasks, "task"),
        steady.unwrap_or_default()
    ))
}

fn override_components(policies: &Policies, replace: ComponentOverride) -> Result<Policies> {
    let mut stages = BTreeMap::new();
    for stage in Stage::all() {
        let mut chain = Vec::new();
        for policy in policies.stage(stage) {
            let component = replace(policy.component.clone());
            chain.push(Arc::new(ConfiguredPolicy { component, ..ConfiguredPolicy::clone(policy) }));
        }
        stages.insert(stage, chain);
    }
    Ok(Policies::new(stages)?
        .with_data(policies.data().clone())
        .with_queues(policies.queues().clone()))
}
