//! `haggle bench`: the CPU time of one round, from decoded offers to encoded calls.

use std::sync::Arc;

use anyhow::Result;
use haggle_engine::Planner;
use haggle_model::policy::{ConfiguredPolicy, Policies, Stage};
use haggle_model::text::count;
use haggle_offline::{Timing, peak_megabytes, time};
use serde_json::json;

use crate::cli::Inputs;
use crate::{ComponentOverride, output};

pub(super) fn run(
    inputs: &Inputs,
    json: bool,
    component_override: ComponentOverride,
) -> Result<()> {
    let mut warm_planner = Planner::default();
    let mut scenario = super::scenario::read(inputs, &mut warm_planner)?;
    let policy = |it: &Arc<ConfiguredPolicy>| {
        Arc::new(ConfiguredPolicy {
            component: component_override(it.component.clone()),
            ..ConfiguredPolicy::clone(it)
        })
    };
    let stages = Stage::all()
        .map(|stage| (stage, scenario.policies.stage(stage).iter().map(policy).collect()));
    scenario.policies = Arc::new(Policies::new(stages.collect())?);
    let Timing { offers, tasks, cold_cpu_ms: cold, warm_cpu_ms: warm } =
        time(scenario, warm_planner)?;
    if json {
        return output::json(
            &json!({"offers": offers, "tasks": tasks, "cold_cpu_ms": cold, "warm_cpu_ms": warm, "peak_mb": peak_megabytes()}),
        );
    }
    let (offers, tasks) = (count(offers, "offer"), count(tasks, "task"));
    Ok(output::line(&format!("{offers}, {tasks}: {cold} ms of CPU cold, {warm} ms warm"))?)
}
