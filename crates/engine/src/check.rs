//! Trying policies and rules outside any round, before they are put in force.
//!
//! Each of these starts an instance of its own, which may have to wait for the compiler.

use std::sync::Arc;

use haggle_mesos::proto::FrameworkInfo;
use haggle_model::policy::{ConfiguredPolicy, Fault, Policies, PolicyError};
use haggle_model::{JobSpec, Rule, Timestamp};

use crate::round::Planner;
use crate::runner::PolicyRunner;

/// Starts `policy`, and has it check its settings.
pub fn check_policy(policy: &Arc<ConfiguredPolicy>) -> Result<(), PolicyError> {
    policy.check_settings()?;
    PolicyRunner::new(policy.clone()).default_projection().map_err(PolicyError::Refused)?;
    Ok(())
}

/// Has a reservation policy say what it would want, and checks that against haggle's `roles`.
pub fn check_appetite(
    policy: &Arc<ConfiguredPolicy>,
    now: Timestamp,
    roles: &[String],
) -> Result<(), PolicyError> {
    PolicyRunner::new(policy.clone()).review(now, &[], roles).map_err(PolicyError::Refused)?;
    Ok(())
}

/// Has the policies that would serve `rule`, given the `general` ones, check its keys.
pub fn check_rule(rule: &Rule, general: &Policies) -> Result<(), PolicyError> {
    Planner::default().admit(&rule.policies(general)?, &rule.spec.job(&FrameworkInfo::default()))
}

/// Whether `policy` turns `job` away with a message, as opposed to taking it or faulting.
pub fn refuses_job(policy: &ConfiguredPolicy, job: &JobSpec) -> bool {
    let put_job = || {
        let mut guest = policy.component.instantiate(&policy.name, policy.limits)?;
        let settings = serde_json::Value::from_iter(policy.settings.clone()).to_string();
        guest.configure(&settings)?.map_err(Fault)?;
        guest.put_job(0, &policy.view(job, false))
    };
    matches!(put_job(), Ok(Err(_)))
}
