//! The [`Job`] that a policy is asked about.

use std::collections::BTreeMap;

use crate::bindings::setup::haggle::policy::types;
use crate::{Demand, Pair, Want};

/// A job, or a framework behind the gateway. Most fields are set only if the manifest's `job_fields`
/// ask for them. Commands, environments and secrets are never shown.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Job<Options> {
    /// `job`, `spark-coarse`, `spark-fine`, `spark-driver` or `framework`. More may be added.
    pub kind: String,
    /// The keys of the job's `[policy]` table that this policy reads.
    pub options: Options,
    /// The job's name. Needs `name` in `job_fields`.
    pub name: Option<String>,
    /// What the job asks for. Needs `demand` in `job_fields`.
    pub demand: Option<Demand>,
    /// A framework's capabilities, such as `GPU_RESOURCES`. Needs `demand` in `job_fields`.
    pub capabilities: Vec<String>,
    /// The name of the token that the job was submitted with, if there was one. A submitter cannot
    /// choose it. Needs `owner` in `job_fields`.
    pub owner: Option<String>,
    /// The job's queue, which is `default` if it names none. Needs `queue` in `job_fields`.
    pub queue: Option<String>,
    /// Whether the job's tasks may be preempted. Needs `queue` in `job_fields`.
    pub preemptible: bool,
    /// The user that the job names. A job that names none runs as haggle's own `--user`. Needs
    /// `user` in `job_fields`.
    pub user: Option<String>,
    /// The job's container image, if it has one. Needs `image` in `job_fields`.
    pub image: Option<String>,
    /// The job's labels. The value of one whose key suggests a secret is `***`. Needs `labels` in
    /// `job_fields`.
    pub labels: BTreeMap<String, String>,
    /// How many instances the job is to have. Needs `instances` in `job_fields`.
    pub instances: Option<u32>,
    /// The most that one task, with a new executor, can take of each scalar resource, in
    /// thousandths. Needs `max` in `job_fields`.
    pub max: BTreeMap<String, u64>,
    /// Since when the job's longest-waiting instance has been ready to run, in milliseconds since
    /// the Unix epoch. Needs [`waiting`](crate::Interest::waiting) in the interest.
    pub waiting_since: Option<u64>,
}

impl<Options> Job<Options> {
    /// Creates a job of the kind `job` that has nothing but its options, for tests.
    pub fn new(options: Options) -> Self {
        Self {
            kind: "job".to_owned(),
            options,
            name: None,
            demand: None,
            capabilities: Vec::new(),
            owner: None,
            queue: None,
            preemptible: false,
            user: None,
            image: None,
            labels: BTreeMap::new(),
            instances: None,
            max: BTreeMap::new(),
            waiting_since: None,
        }
    }

    /// The least that one task needs of a scalar resource, in thousandths. Returns 0 for a
    /// framework, and for any job unless the manifest's `job_fields` has `demand`.
    pub fn least(&self, resource: &str) -> u64 {
        let Some(Demand::Tasks(tasks)) = &self.demand else { return 0 };
        let needs = tasks.needs.iter().filter(|need| need.name == resource);
        let amounts = needs.map(|need| match need.want {
            Want::Scalar(span) => span.least,
            _ => 0,
        });
        amounts.sum()
    }

    /// The job that the host has sent, with its `options` already deserialized.
    pub(crate) fn received(job: types::Job, options: Options) -> Self {
        let mut own =
            Self { kind: job.kind, name: job.name, demand: job.demand, ..Self::new(options) };
        for Pair { key, value } in job.extensions {
            match key.split_once('.').unwrap_or((&key, "")) {
                ("owner", "") => own.owner = Some(value),
                ("queue", "") => own.queue = Some(value),
                ("preemptible", "") => own.preemptible = true,
                ("user", "") => own.user = Some(value),
                ("image", "") => own.image = Some(value),
                ("instances", "") => own.instances = value.parse().ok(),
                ("waiting-since", "") => own.waiting_since = value.parse().ok(),
                ("capability", name) => own.capabilities.push(name.to_owned()),
                ("label", name) => {
                    own.labels.insert(name.to_owned(), value);
                }
                ("max", name) => {
                    own.max.insert(name.to_owned(), value.parse().unwrap_or(u64::MAX));
                }
                _ => {}
            }
        }
        own
    }
}
