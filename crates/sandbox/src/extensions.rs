//! The keys in the `extensions` lists of the WIT's records. `wit/types.wit` documents each.

use haggle_model::policy::{
    AgentFacts, Count, DemandView, Fault, FoundJobs, JobField, JobQuery, JobView, ShownTotals,
};
use haggle_model::{RunningJob, Timestamp, text};
use serde_json::{Map, Value, json};

use crate::bindings::types::Pair;

/// The most bytes of a running job's labels that are shown. They are repeated for each agent that the
/// job runs on, so without this bound one job could fill the memory of a policy that serves everyone.
const MAX_LABEL_BYTES: usize = 1 << 10;

pub(crate) fn pair(key: impl Into<String>, value: impl ToString) -> Pair {
    Pair { key: key.into(), value: value.to_string() }
}

/// The lists of running jobs that an interest's `extensions` ask for.
pub(crate) fn job_queries(extensions: &[Pair]) -> Result<Vec<JobQuery>, Fault> {
    let mut queries = Vec::new();
    for Pair { key, value } in extensions {
        if key.split('.').next() == Some(JobQuery::PLAIN_KEY) {
            queries.push(JobQuery::parse(key, value).map_err(|error| malformed(key, &error))?);
        }
    }
    Ok(queries)
}

/// The counts of a job's tasks that an interest's `extensions` ask for.
pub(crate) fn counts(extensions: &[Pair]) -> Result<Vec<Count>, Fault> {
    // By way of a `Value`, an error has no position in JSON that the policy's author never wrote.
    let parse = |json: &str| serde_json::from_value(serde_json::from_str::<Value>(json)?);
    let pairs = extensions.iter().filter(|pair| pair.key == "count");
    pairs.map(|Pair { key, value }| parse(value).map_err(|error| malformed(key, &error))).collect()
}

/// The fields of a job that an interest's `extensions` ask for.
pub(crate) fn job_fields(extensions: &[Pair]) -> Vec<JobField> {
    let names = extensions.iter().filter_map(|pair| pair.key.strip_prefix("job."));
    names.filter_map(|name| serde_json::from_value(name.into()).ok()).collect()
}

pub(crate) fn job_extensions(job: &JobView) -> Vec<Pair> {
    let mut pairs = Vec::new();
    pairs.extend(job.owner.as_ref().map(|owner| pair("owner", owner)));
    pairs.extend(job.queue.as_ref().map(|queue| pair("queue", queue)));
    pairs.extend(job.preemptible.then(|| pair("preemptible", "")));
    pairs.extend(job.user.as_ref().map(|user| pair("user", user)));
    pairs.extend(job.image.as_ref().map(|image| pair("image", image)));
    pairs.extend(job.instances.map(|count| pair("instances", count)));
    pairs.extend(job.waiting_since.map(|Timestamp(since)| pair("waiting-since", since)));
    for (key, value) in &job.labels {
        pairs.push(pair(format!("label.{key}"), value));
    }
    for (name, amount) in &job.max {
        pairs.push(pair(format!("max.{name}"), amount.get()));
    }
    if let Some(DemandView::Framework(identity, _)) = &job.demand {
        for name in &identity.capabilities {
            pairs.push(pair(format!("capability.{name}"), ""));
        }
    }
    pairs
}

pub(crate) fn agent_extensions(facts: &AgentFacts) -> Vec<Pair> {
    let mut pairs = Vec::new();
    match &facts.totals {
        ShownTotals::NotAsked => {}
        ShownTotals::Unknown => pairs.push(pair("totals", "unknown")),
        ShownTotals::Known(totals) => {
            pairs.push(pair("totals", "known"));
            for (name, amount) in totals.iter() {
                pairs.push(pair(format!("total.{name}"), amount.get()));
            }
        }
    }
    for list in &facts.job_lists {
        let value = match &list.found {
            FoundJobs::List(jobs) => jobs.iter().map(running_job).collect(),
            FoundJobs::Any(any) => Value::Bool(*any),
        };
        pairs.push(pair(&*list.key, value));
    }
    pairs
}

fn running_job(RunningJob { job, tasks }: &RunningJob) -> Value {
    let mut labels = Map::new();
    let mut room = MAX_LABEL_BYTES;
    for (key, value) in job.public_labels() {
        if let Some(left) = room.checked_sub(key.len() + value.len()) {
            room = left;
            labels.insert(key.to_owned(), value.into());
        }
    }
    json!({"name": job.name, "labels": labels, "tasks": tasks})
}

fn malformed(key: &str, error: &serde_json::Error) -> Fault {
    let key = text::one_line(key, 80);
    Fault::InvalidAnswer(format!("`{key}` in its interest is malformed: {error}"))
}
