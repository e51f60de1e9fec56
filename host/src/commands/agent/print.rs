//! The output of `haggle agent list` and `haggle agent show`.

use anyhow::Result;
use haggle_api::{AgentDetails, AgentTask, AgentView, DecisionView, ResourceView, format_amount};
use haggle_model::text::one_line;
use haggle_resources::Scalar;

use crate::commands::queue::format_amounts;
use crate::output::{self, fact, line, optional_fact};

/// Prints a row for each agent. There is a column for GPUs if any agent has some.
pub(super) fn list(agents: &[AgentView]) -> Result<()> {
    if agents.is_empty() {
        return line("The master has no agents.");
    }
    let mut columns = vec![("CPUS", "cpus"), ("MEM (MiB)", "mem"), ("DISK (MiB)", "disk")];
    if agents.iter().any(|agent| agent.resources.contains_key("gpus")) {
        columns.push(("GPUS", "gpus"));
    }
    let mut header = vec!["HOST", "STATE", "TASKS"];
    header.extend(columns.iter().map(|&(heading, _)| heading));
    header.push("NOTE");
    let row = |agent: &AgentView| {
        let mut row = vec![agent.hostname.clone(), describe_state(agent), agent.tasks.to_string()];
        row.extend(columns.iter().map(|(_, resource)| used_of_total(agent, resource)));
        row.push(
            agent.cordon.as_ref().and_then(|cordon| cordon.reason.clone()).unwrap_or_default(),
        );
        row
    };
    output::table_of_any_width(&header, agents.iter().map(row))
}

/// Prints one agent, with what is on it.
pub(super) fn details(
    AgentDetails { agent, tasks, moving, reservations, last_decision }: &AgentDetails,
) -> Result<()> {
    fact("host", &agent.hostname)?;
    fact("id", &agent.id)?;
    fact("state", &describe_state(agent))?;
    if let Some(cordon) = &agent.cordon {
        let by = cordon.by.as_ref().map(|name| format!(", by {name}")).unwrap_or_default();
        fact("cordoned", &format!("{}{by}", cordon.since))?;
        optional_fact("reason", cordon.reason.as_deref())?;
    }
    if !agent.attributes.is_empty() {
        let attributes =
            agent.attributes.iter().map(|(name, value)| format!("{name}:{}", format_amount(value)));
        fact("attributes", &attributes.collect::<Vec<_>>().join(" "))?;
    }
    for resource in agent.resources.keys() {
        fact(
            &format!("{} ", one_line(resource, 80)),
            &format!("{} in use", used_of_total(agent, resource)),
        )?;
    }
    optional_fact("last offer", last_decision.as_ref().map(describe_decision).as_deref())?;

    if !tasks.is_empty() {
        line("")?;
        let is_draining = agent.cordon.as_ref().is_some_and(|cordon| cordon.drain);
        let header = ["TASK OF", "STATE", "RESOURCES", "PORTS", "NOTE"];
        output::table(header, tasks.iter().map(|task| task_row(task, is_draining)))?;
    }
    if !moving.is_empty() {
        line("")?;
        let rows = moving
            .iter()
            .map(|own| [format!("{}, instance {}", own.job, own.instance), own.message.clone()]);
        output::table(["MOVING", "STATE"], rows)?;
    }
    if !reservations.is_empty() {
        line("")?;
        let rows = reservations.iter().map(|own| {
            let tenant = own
                .tenant
                .as_ref()
                .map(|tenant| format!("{}, instance {}", tenant.job, tenant.instance));
            let tenant = tenant.unwrap_or_else(|| format!("the role {}", own.role));
            [tenant, own.state.clone(), ResourceView::format_list(&own.resources)]
        });
        output::table(["RESERVED FOR", "STATE", "RESOURCES"], rows)?;
    }
    Ok(())
}

/// Whose a task is, as in `web, instance 2` or `the framework etl (task 7)`.
pub(super) fn describe_owner(task: &AgentTask) -> String {
    match task.instance {
        Some(number) => format!("{}, instance {number}", task.name),
        None => format!("the framework {} (task {})", task.name, task.task_id),
    }
}

/// An agent's state, with its cordon if the state does not show that.
fn describe_state(agent: &AgentView) -> String {
    let cordon = if agent.cordon.is_some() && !agent.active { ", cordoned" } else { "" };
    format!("{}{cordon}", agent.state)
}

fn used_of_total(agent: &AgentView, resource: &str) -> String {
    let Some(shares) = agent.resources.get(resource) else { return "-".to_owned() };
    let used: Scalar = shares.iter().map(|share| share.used).sum();
    let total: Scalar = shares.iter().map(|share| share.total).sum();
    format!("{used}/{total}")
}

fn describe_decision(decision: &DecisionView) -> String {
    format!("{} at {}: {}", decision.outcome, decision.time, decision.detail)
}

fn task_row(task: &AgentTask, is_draining: bool) -> [String; 5] {
    let note = match (&task.stays_because, &task.waits_because) {
        (Some(why), _) if is_draining => format!("cannot move: {why}"),
        (_, Some(why)) => format!("waits to move: {why}"),
        _ => String::new(),
    };
    let ports: Vec<String> = task.ports.iter().map(u64::to_string).collect();
    let state = format!("{}{}", task.state, output::health_suffix(task.healthy));
    [describe_owner(task), state, format_amounts(&task.resources), ports.join(","), note]
}
