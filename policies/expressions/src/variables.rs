//! Building the values of the variables that an expression reads. Amounts are doubles, in Mesos'
//! units: cpus, and MiB.

use std::collections::{BTreeSet, HashMap};

use cel::Value;
use chrono::{DateTime, TimeDelta};
use haggle_sdk::{Agent, Candidate, Demand, Job, Placement, Range, RunningJob};

use crate::data::Data;
use crate::presence::{SET_AGENT, SET_JOB};
use crate::references::References;

/// What an expression is evaluated on.
pub struct Inputs<'a, O> {
    /// The variable `job`.
    pub job: &'a Job<O>,
    /// The variables `agent` and `placements`. A submission has no candidate.
    pub candidate: Option<&'a Candidate<'a>>,
    /// The variable `now`, in milliseconds since the Unix epoch.
    pub now: u64,
    /// The variable `data`, if the policy has a data file.
    pub data: Option<&'a Data>,
}

/// The contents of a CEL map.
type Fields = HashMap<String, Value>;

/// Whether a map has the fields that are not set, as 0 or "". Tests for [presence](crate::presence)
/// read the maps that do not.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unset {
    Kept,
    Dropped,
}

/// The variables that are built for each run, if the expression mentions them.
pub(crate) const VARIABLES: [&str; 6] = ["agent", SET_AGENT, "job", SET_JOB, "placements", "now"];

/// The value of one of [`VARIABLES`], or `None` if `inputs` do not have it.
pub(crate) fn value<O>(
    variable: &str,
    references: &References,
    inputs: &Inputs<'_, O>,
) -> Option<Value> {
    let unset = if [SET_AGENT, SET_JOB].contains(&variable) { Unset::Dropped } else { Unset::Kept };
    Some(match variable {
        "agent" | SET_AGENT => {
            unset.apply(candidate_fields(references, inputs.candidate?, unset)).into()
        }
        "job" | SET_JOB => {
            let field = |name: &String| (name.clone(), job_field(name, references, inputs, unset));
            unset.apply(references.job_fields.iter().map(field).collect()).into()
        }
        "placements" => {
            inputs.candidate?.placements.iter().map(placement_value).collect::<Vec<_>>().into()
        }
        "now" => {
            let now = DateTime::from_timestamp_millis(int(inputs.now)).unwrap_or_default();
            Value::Timestamp(now.fixed_offset())
        }
        _ => return None,
    })
}

impl Unset {
    fn apply(self, mut fields: Fields) -> Fields {
        if self == Self::Dropped {
            fields.retain(|_, value| is_set(value));
        }
        fields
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

/// The fields of `agent`. It has no `total` if haggle does not know the agent's totals.
fn candidate_fields(references: &References, candidate: &Candidate<'_>, unset: Unset) -> Fields {
    let entry = |name: &String| (name.clone(), units(candidate.free(name).unwrap_or(0)));
    let mut free = unset.apply(references.free.iter().map(entry).collect());
    // A constraint is not shown an offer's ports, so it cannot tell that there are none, and
    // `ports` always counts as present. The manifest refuses new expressions that ask about them.
    if references.free.contains("ports") {
        free.insert("ports".to_owned(), units(0));
    }
    let mut agent = agent_fields(candidate.agent, ("free", free.into()));
    if !references.totals.is_empty()
        && let Some(totals) = candidate.agent.totals()
    {
        let totals = amounts(&references.totals, totals.iter());
        agent.insert("total".to_owned(), unset.apply(totals).into());
    }
    if references.running_jobs {
        let jobs: Vec<_> = candidate.agent.jobs().into_iter().map(running_job_value).collect();
        agent.insert("jobs".to_owned(), jobs.into());
    }
    agent
}

/// A map with the `present` amounts, and 0 for the other `named` resources.
fn amounts<'a>(named: &BTreeSet<String>, present: impl Iterator<Item = (&'a str, u64)>) -> Fields {
    let mut amounts: Fields = named.iter().map(|name| (name.clone(), units(0))).collect();
    amounts.extend(present.map(|(name, amount)| (name.to_owned(), units(amount))));
    amounts
}

fn running_job_value(job: RunningJob) -> Value {
    let labels: HashMap<_, _> = job.labels.into_iter().collect();
    let tasks = Value::Int(job.tasks.into());
    fields([("name", job.name.into()), ("labels", labels.into()), ("tasks", tasks)]).into()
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
    let text = |name| (name, agent_text(agent, name).into());
    let attributes = ("attributes", attributes.into());
    fields([text("id"), text("hostname"), text("region"), text("zone"), attributes, extra])
}

/// The agent's `id`, `hostname`, `region` or `zone`. One that is not set is "".
pub(crate) fn agent_text<'a>(agent: &'a Agent, name: &str) -> &'a str {
    match name {
        "id" => &agent.id,
        "hostname" => &agent.hostname,
        "region" => agent.region.as_deref().unwrap_or_default(),
        _ => agent.zone.as_deref().unwrap_or_default(),
    }
}

pub(crate) fn placement_value(placement: &Placement<'_>) -> Value {
    agent_fields(placement.agent, ("tasks", Value::Int(placement.tasks.into()))).into()
}

pub(crate) fn attribute_value(value: &haggle_sdk::Value) -> Value {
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
    fields([("begin", Value::Int(int(range.begin))), ("end", Value::Int(int(range.end)))]).into()
}

/// The field `name` of `job`. A framework behind the gateway has its first role, and needs no
/// resources.
pub(crate) fn job_field<O>(
    name: &str,
    references: &References,
    inputs: &Inputs<'_, O>,
    unset: Unset,
) -> Value {
    let job = inputs.job;
    let (role, priority, needs) = match &job.demand {
        Some(Demand::Tasks(tasks)) => (tasks.role.as_ref(), tasks.priority, tasks.needs.as_slice()),
        Some(Demand::Framework(framework)) => (framework.roles.first(), 0.0, [].as_slice()),
        None => (None, 0.0, [].as_slice()),
    };
    let text = |text: Option<&String>| Value::from(text.map_or("", String::as_str));
    match name {
        "name" => text(job.name.as_ref()),
        "kind" => job.kind.as_str().into(),
        "role" => text(role),
        "priority" => Value::Float(priority),
        "resources" => {
            let least = needs.iter().map(|need| (need.name.clone(), units(job.least(&need.name))));
            least.collect::<Fields>().into()
        }
        "owner" => text(job.owner.as_ref()),
        "queue" => text(job.queue.as_ref()),
        "preemptible" => Value::Bool(job.preemptible),
        "user" => text(job.user.as_ref()),
        "image" => text(job.image.as_ref()),
        "labels" => job.labels.clone().into_iter().collect::<HashMap<_, _>>().into(),
        "instances" => Value::Int(job.instances.unwrap_or(0).into()),
        "max" => {
            let present = job.max.iter().map(|(name, &amount)| (name.as_str(), amount));
            unset.apply(amounts(&references.max, present)).into()
        }
        "waited" => {
            let waited = job.waiting_since.map_or(0, |since| inputs.now.saturating_sub(since));
            Value::Duration(TimeDelta::milliseconds(int(waited)))
        }
        resource => units(job.least(resource)),
    }
}

fn int(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

fn fields<const N: usize>(entries: [(&str, Value); N]) -> Fields {
    Fields::from(entries.map(|(name, value)| (name.to_owned(), value)))
}

pub(crate) fn units(thousandths: u64) -> Value {
    Value::Float(thousandths as f64 / 1000.0)
}
