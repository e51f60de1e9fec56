//! Trying policies and rules outside any round, before they are put in force.
//!
//! Each function here starts an instance of its own, so it may have to wait for the compiler.

use std::sync::Arc;

use haggle_mesos::proto::FrameworkInfo;
use haggle_model::policy::{ConfiguredPolicy, Fault, JobHandle, Policies, PolicyError};
use haggle_model::{JobSpec, Rule, Timestamp};

use crate::round::Planner;
use crate::runner::PolicyRunner;

/// Starts `policy`, and has it check its settings.
pub fn check_policy(policy: &Arc<ConfiguredPolicy>) -> Result<(), PolicyError> {
    policy.check_settings()?;
    PolicyRunner::new(policy.clone()).default_projection().map_err(PolicyError::Refused)?;
    Ok(())
}

/// Asks a reservation policy what it wants, and checks that it wants only the subscribed `roles`.
pub fn check_appetite(
    policy: &Arc<ConfiguredPolicy>,
    now: Timestamp,
    roles: &[String],
) -> Result<(), PolicyError> {
    PolicyRunner::new(policy.clone()).review(now, &[], roles).map_err(PolicyError::Refused)?;
    Ok(())
}

/// Has the policies that would serve `rule` check its keys. The `general` policies serve each stage
/// for which the rule names none of its own.
pub fn check_rule(rule: &Rule, general: &Policies) -> Result<(), PolicyError> {
    let policies = rule.policies(general)?;
    let job = rule.spec.job(&FrameworkInfo::default());
    Planner::default().admit(&policies, &job)
}

/// Whether `policy` refuses `job` with a message, as opposed to accepting it or faulting.
pub fn refuses_job(policy: &ConfiguredPolicy, job: &JobSpec) -> bool {
    let put_job = || {
        let mut guest = policy.component.instantiate(&policy.name, policy.limits)?;
        guest.configure(&policy.settings_json())?.map_err(Fault::Refused)?;
        guest.put_job(JobHandle(0), &policy.view(job, false))
    };
    matches!(put_job(), Ok(Err(_)))
}
