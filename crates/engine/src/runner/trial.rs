//! Trying a policy on an instance of its own, outside any runner. That may have to wait for the compiler.

use haggle_model::JobSpec;
use haggle_model::policy::{ConfiguredPolicy, Fault, Guest, JobHandle};

/// Whether `policy` refuses `job` with a message, as opposed to accepting it or faulting.
pub fn refuses_job(policy: &ConfiguredPolicy, job: &JobSpec) -> bool {
    let put_job =
        || start(policy)?.put_job(JobHandle(0), &policy.view(job, policy.first_job_fields()));
    matches!(put_job(), Ok(Err(_)))
}

/// A new instance of `policy`, which has accepted its settings.
pub(crate) fn start(policy: &ConfiguredPolicy) -> Result<Box<dyn Guest>, Fault> {
    let mut guest = policy.component.instantiate(&policy.name, policy.limits)?;
    guest.configure(&policy.settings_json())?.map_err(Fault::Refused)?;
    Ok(guest)
}
