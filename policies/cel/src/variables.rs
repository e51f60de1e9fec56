//! Building the values of the variables `agent`, `job` and `placements`. Amounts are doubles, in
//! Mesos' units: cpus, and MiB.

use std::collections::HashMap;

use cel::{Context, Value};
use haggle_sdk::{Agent, Candidate, Demand, Job, Placement, Range};

use crate::presence::{SET_AGENT, SET_JOB};
use crate::references::References;

/// The contents of a CEL map.
type Fields = HashMap<String, Value>;

/// Binds `agent`, and also `job` and `placements` if the expression reads them.
pub(crate) fn bind<O>(
    context: &mut Context<'_, '_>,
    references: &References,
    job: &Job<O>,
    candidate: &Candidate<'_>,
) {
    let free = free_amounts(references, candidate);
    context.add_variable_from_value("agent", agent_fields(candidate.agent, ("free", free.into())));
    if references.job {
        context.add_variable_from_value("job", job_fields(job));
    }
    if references.placements {
        let placements: Vec<_> = candidate.placements.iter().map(placement_value).collect();
        context.add_variable_from_value("placements", placements);
    }
}

/// Binds the copies of `agent` and `job` that have only the fields that are set. Tests for
/// [presence](crate::presence) read these copies.
pub(crate) fn bind_set_fields<O>(
    context: &mut Context<'_, '_>,
    references: &References,
    job: &Job<O>,
    candidate: &Candidate<'_>,
) {
    let mut free = free_amounts(references, candidate);
    // A constraint is not shown an offer's ports, so it cannot tell that there are none, and
    // `ports` always counts as present. The manifest refuses new expressions that ask about them.
    free.retain(|name, amount| is_set(amount) || name == "ports");
    let mut agent = agent_fields(candidate.agent, ("free", free.into()));
    agent.retain(|_, value| is_set(value));
    context.add_variable_from_value(SET_AGENT, agent);
    if references.job {
        let mut job = job_fields(job);
        job.retain(|_, value| is_set(value));
        context.add_variable_from_value(SET_JOB, job);
    }
}

/// Whether a value is something other than the 0 or "" that stands for a missing field.
fn is_set(value: &Value) -> bool {
    match value {
        Value::Float(number) => *number != 0.0,
        Value::String(text) => !text.is_empty(),
        _ => true,
    }
}

/// The free amount of each resource that the expression reads, with 0 for any that the offer lacks.
fn free_amounts(references: &References, candidate: &Candidate<'_>) -> Fields {
    let entry = |name: &String| (name.clone(), units(candidate.free(name).unwrap_or(0)));
    references.resources.iter().map(entry).collect()
}

/// An agent's fields, and one `extra` field: `free` for a candidate, or `tasks` for a placement.
fn agent_fields(agent: &Agent, extra: (&str, Value)) -> Fields {
    // Collected in reverse, so that the first attribute with a name overwrites the later ones.
    let attributes: Fields = agent
        .attributes
        .iter()
        .rev()
        .map(|attribute| (attribute.name.clone(), attribute_value(&attribute.value)))
        .collect();
    fields([
        ("id", agent.id.as_str().into()),
        ("hostname", agent.hostname.as_str().into()),
        ("region", agent.region.as_deref().unwrap_or_default().into()),
        ("zone", agent.zone.as_deref().unwrap_or_default().into()),
        ("attributes", attributes.into()),
        extra,
    ])
}

fn placement_value(placement: &Placement<'_>) -> Value {
    agent_fields(placement.agent, ("tasks", Value::Int(placement.tasks.into()))).into()
}

fn attribute_value(value: &haggle_sdk::Value) -> Value {
    match value {
        haggle_sdk::Value::Text(text) => text.as_str().into(),
        haggle_sdk::Value::Scalar(number) => Value::Float(*number),
        haggle_sdk::Value::Items(items) => items.clone().into(),
        haggle_sdk::Value::Ranges(ranges) => {
            ranges.iter().map(range_value).collect::<Vec<_>>().into()
        }
    }
}

fn range_value(range: &Range) -> Value {
    let int = |number: u64| Value::Int(number.try_into().unwrap_or(i64::MAX));
    fields([("begin", int(range.begin)), ("end", int(range.end))]).into()
}

/// A job's fields. A framework behind the gateway has its first role, and needs no resources.
fn job_fields<O>(job: &Job<O>) -> Fields {
    let (role, priority, needs) = match &job.demand {
        Some(Demand::Tasks(tasks)) => (tasks.role.as_ref(), tasks.priority, tasks.needs.as_slice()),
        Some(Demand::Framework(framework)) => (framework.roles.first(), 0.0, [].as_slice()),
        None => (None, 0.0, [].as_slice()),
    };
    let resources: Fields =
        needs.iter().map(|need| (need.name.clone(), units(job.least(&need.name)))).collect();
    fields([
        ("name", job.name.as_deref().unwrap_or_default().into()),
        ("kind", job.kind.as_str().into()),
        ("role", role.map_or("", String::as_str).into()),
        ("priority", Value::Float(priority)),
        ("cpus", units(job.least("cpus"))),
        ("mem", units(job.least("mem"))),
        ("disk", units(job.least("disk"))),
        ("gpus", units(job.least("gpus"))),
        ("resources", resources.into()),
    ])
}

fn fields<const N: usize>(entries: [(&str, Value); N]) -> Fields {
    Fields::from(entries.map(|(name, value)| (name.to_owned(), value)))
}

fn units(thousandths: u64) -> Value {
    Value::Float(thousandths as f64 / 1000.0)
}
