//! A job that is being submitted, and filling in the defaults that admission policies give it.

use std::sync::Arc;

use anyhow::{Result, ensure};
use haggle_model::{Draft, JobSpec, MASK, Options, is_secret, masked};
use serde_json::{Value, json};

use crate::document;
use crate::location::without_line;

/// The keys that no policy may fill in, because they choose a program that a task runs or the data
/// that it is given.
const NOT_FILLED: [&str; 5] = ["command", "executor", "health", "uris", "volumes"];

/// The tables of a job file that are filled in key by key.
const TABLES: [&str; 5] = ["policy", "labels", "env", "resources", "update"];

/// The keys that are filled in for a job that came from no file. Spark has its own defaults for the rest.
const FILLED_WITHOUT_FILE: [&str; 6] = ["user", "role", "queue", "policy", "labels", "env"];

/// A job, with the keys of its file if it came from one.
#[derive(Debug)]
struct JobDraft {
    job: Arc<JobSpec>,
    keys: Option<Options>,
}

/// Parses and checks the text of a job file that is being submitted.
pub fn draft(text: &str) -> Result<Arc<dyn Draft>> {
    let job = super::parse(text)?;
    Ok(draft_of(Arc::new(job), Some(document::parse(text)?)))
}

/// Checks the keys of a job file that is being submitted. An error names no line.
pub fn draft_of_keys(keys: Options) -> Result<Arc<dyn Draft>> {
    Ok(draft_of(Arc::new(parse_keys(&keys)?), Some(keys)))
}

/// A draft of a `job` that has been parsed already. `keys` are those of its file. A Spark driver has none.
pub fn draft_of(job: Arc<JobSpec>, keys: Option<Options>) -> Arc<dyn Draft> {
    Arc::new(JobDraft { job, keys })
}

impl Draft for JobDraft {
    fn job(&self) -> &Arc<JobSpec> {
        &self.job
    }

    fn with_defaults(&self, defaults: &Options) -> Result<Arc<dyn Draft>, String> {
        let filled = match &self.keys {
            Some(keys) => fill_keys(keys.clone(), defaults).and_then(draft_of_keys),
            None => fill_job(&self.job, defaults).map(|job| draft_of(Arc::new(job), None)),
        };
        // The owner is no key of a file, so parsing the keys again has lost it.
        Ok(filled.map_err(|error| format!("{error:#}"))?.with_owner(self.job.owner.clone()))
    }

    fn with_owner(&self, owner: Option<Arc<str>>) -> Arc<dyn Draft> {
        draft_of(Arc::new(JobSpec { owner, ..JobSpec::clone(&self.job) }), self.keys.clone())
    }

    fn masked(&self) -> Arc<dyn Draft> {
        draft_of(Arc::new(self.job.masked()), self.keys.as_ref().map(masked_keys))
    }

    fn keys(&self) -> Option<&Options> {
        self.keys.as_ref()
    }
}

fn parse_keys(keys: &Options) -> Result<JobSpec> {
    super::parse(&json!(keys).to_string()).map_err(without_line)
}

/// Adds to a job file's `keys` those of `defaults` that are absent or `null`.
fn fill_keys(mut keys: Options, defaults: &Options) -> Result<Options> {
    for (key, default) in defaults {
        ensure!(!NOT_FILLED.contains(&key.as_str()), "no policy can fill in `{key}`");
        match (keys.entry(key.clone()).or_default(), default) {
            (own @ Value::Null, _) => {
                *own = default.clone();
            }
            (Value::Object(own), Value::Object(defaults)) if TABLES.contains(&key.as_str()) => {
                for (key, default) in defaults {
                    let own = own.entry(key).or_insert(Value::Null);
                    if own.is_null() {
                        *own = default.clone();
                    }
                }
            }
            _ => {}
        }
    }
    Ok(keys)
}

/// Adds to a job that came from no file those of [`FILLED_WITHOUT_FILE`] that it lacks.
fn fill_job(job: &JobSpec, defaults: &Options) -> Result<JobSpec> {
    // The defaults are checked as the keys of a file of their own.
    let mut keys = defaults.clone();
    keys.retain(|key, _| FILLED_WITHOUT_FILE.contains(&key.as_str()));
    keys.extend([("name".to_owned(), json!(job.name)), ("command".to_owned(), json!("true"))]);
    let JobSpec { placement, named_queue, template, .. } = parse_keys(&keys)?;

    let mut job = job.clone();
    job.placement.role = job.placement.role.or(placement.role);
    job.named_queue = job.named_queue.or(named_queue);
    job.placement.options = placement.options.into_iter().chain(job.placement.options).collect();
    let command = &mut job.template.command;
    command.user = command.user.take().or(template.command.user);
    for variable in
        template.command.environment.into_iter().flat_map(|environment| environment.variables)
    {
        let own = &mut command.environment.get_or_insert_default().variables;
        if own.iter().all(|own| own.name != variable.name) {
            own.push(variable);
        }
    }
    for label in template.labels.into_iter().flat_map(|labels| labels.labels) {
        let own = &mut job.template.labels.get_or_insert_default().labels;
        if own.iter().all(|own| own.key != label.key) {
            own.push(label);
        }
    }
    Ok(job)
}

/// A job file's keys with nothing that may be secret. They still make a valid job of the same shape.
fn masked_keys(keys: &Options) -> Options {
    let mut keys = masked(keys);
    keys.remove("uris");
    keys.remove("health");
    let mask = |value: &mut Value| {
        if !value.is_null() {
            *value = MASK.into();
        }
    };
    for (key, value) in &mut keys {
        match (key.as_str(), value) {
            ("command", command) => mask(command),
            ("env", Value::Object(variables)) => variables.values_mut().for_each(mask),
            ("labels", Value::Object(labels)) => {
                labels
                    .iter_mut()
                    .filter(|(key, _)| is_secret(key))
                    .for_each(|(_, value)| mask(value));
            }
            ("executor", Value::Object(executor)) => {
                executor.insert("command".to_owned(), MASK.into());
            }
            // The parser also takes a table's values as a list, in the order of its keys.
            ("executor", Value::Array(values)) => {
                values.iter_mut().take(1).for_each(mask);
            }
            _ => {}
        }
    }
    keys
}
