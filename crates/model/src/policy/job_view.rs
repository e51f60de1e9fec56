//! Showing a policy only part of a job.

use std::collections::BTreeMap;

use super::{ConfiguredPolicy, DemandView, JobField, JobView};
use crate::job::JobSpec;

impl ConfiguredPolicy {
    /// The job as this policy is shown it: the keys that the policy reads, and `fields`.
    pub fn view(&self, job: &JobSpec, fields: &[JobField]) -> JobView {
        let options: BTreeMap<_, _> =
            job.placement.options.iter().filter(|(key, _)| self.reads(key)).collect();
        // A map with text keys always serializes.
        let options = serde_json::to_string(&options).unwrap_or_default();
        JobView { options, ..JobView::of(job, fields) }
    }

    /// The fields of a job that the policy is shown before it has stated its interest in the job: those
    /// of its manifest, or none if it takes them on request.
    pub fn first_job_fields(&self) -> &[JobField] {
        let manifest = self.component.manifest();
        if manifest.job_fields_on_request { &[] } else { &manifest.job_fields }
    }
}

impl JobView {
    /// The job's kind and `fields`, with none of its keys.
    pub fn of(job: &JobSpec, fields: &[JobField]) -> Self {
        let shows = |field| fields.contains(&field);
        let mut view = Self {
            kind: job.placement.kind,
            name: shows(JobField::Name).then(|| job.name.to_string()),
            demand: shows(JobField::Demand).then(|| demand(job)),
            instances: shows(JobField::Instances).then_some(job.instances),
            ..Self::default()
        };
        if shows(JobField::Owner) {
            view.owner = job.owner.clone();
        }
        if shows(JobField::Queue) {
            view.queue = Some(job.queue().clone());
            view.preemptible = job.preemptible;
        }
        if shows(JobField::User) {
            view.user = job.user().map(str::to_owned);
        }
        if shows(JobField::Image) {
            view.image = job.image().map(str::to_owned);
        }
        if shows(JobField::Labels) {
            view.labels =
                job.public_labels().map(|(key, value)| (key.into(), value.into())).collect();
        }
        if shows(JobField::Max) {
            view.max = job.largest_task();
        }
        view
    }
}

fn demand(job: &JobSpec) -> DemandView {
    match &job.identity {
        Some(identity) => DemandView::Framework(*identity.clone(), job.caps),
        None => DemandView::Tasks {
            role: job.placement.role.clone(),
            priority_bits: job.priority.to_bits(),
            needs: job.placement.needs.clone(),
        },
    }
}
