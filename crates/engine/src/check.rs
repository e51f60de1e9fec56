//! Trying policies and rules outside any round, before they are put in force.
//!
//! Each function here starts an instance of its own, so it may have to wait for the compiler.

use std::sync::Arc;

use haggle_mesos::proto::FrameworkInfo;
use haggle_model::policy::{ConfiguredPolicy, Fault, Policies, PolicyData, PolicyError};
use haggle_model::{ClusterState, Draft, Rule, Timestamp};

use crate::cluster::RoundCluster;
use crate::round::Planner;
use crate::runner::{PolicyRunner, RoundContext, start};

/// Starts `policy`, and has it check its settings.
pub fn check_policy(policy: &Arc<ConfiguredPolicy>) -> Result<(), PolicyError> {
    policy.check_settings()?;
    PolicyRunner::new(policy.clone(), None).default_projection().map_err(PolicyError::Refused)?;
    Ok(())
}

/// Starts `policy`, and has it check `data`, whether or not its settings need any.
pub fn check_data(policy: &ConfiguredPolicy, data: &PolicyData) -> Result<(), PolicyError> {
    let set_data = || start(policy)?.set_data(data.json())?.map_err(Fault::Refused);
    set_data().map_err(|fault| PolicyError::Refused(policy.message(&format!("its data: {fault}"))))
}

/// Has an admission policy give its defaults for a plain job, and checks that they make a valid one. A
/// policy that faults or refuses the job passes, since it may need more than a plain job has.
///
/// If `others` are given, they must also accept the job with its defaults, unless they refuse it without.
pub fn check_defaults(
    policy: &Arc<ConfiguredPolicy>,
    plain_job: &dyn Draft,
    others: Option<&Policies>,
) -> Result<(), PolicyError> {
    let mut runner = PolicyRunner::new(policy.clone(), None);
    let Ok(defaults) = runner.defaults(Timestamp::EPOCH, plain_job.job()) else { return Ok(()) };
    let refusal =
        |why: String| PolicyError::Refused(policy.message(&format!("its defaults: {why}")));
    let filled = plain_job.with_defaults(&defaults).map_err(refusal)?;
    let Some(others) = others else { return Ok(()) };
    let mut planner = Planner::default();
    match planner.check_job(others, filled.job()) {
        Err(error) if planner.check_job(others, plain_job.job()).is_ok() => {
            Err(refusal(error.to_string()))
        }
        _ => Ok(()),
    }
}

/// Asks a reservation policy what it wants, and checks that it wants only the subscribed `roles`.
pub fn check_appetite(
    policy: &Arc<ConfiguredPolicy>,
    data: Option<&PolicyData>,
    now: Timestamp,
    roles: &[String],
) -> Result<(), PolicyError> {
    let cluster = RoundCluster::new(ClusterState::default());
    let context = RoundContext { now, offers: &[], cluster: &cluster };
    let mut runner = PolicyRunner::new(policy.clone(), data.cloned());
    runner.review(context, &[], roles).map_err(PolicyError::Refused)?;
    Ok(())
}

/// Has the policies that would serve `rule` check its keys. The `general` policies serve each stage
/// for which the rule names none of its own.
pub fn check_rule(rule: &Rule, general: &Policies) -> Result<(), PolicyError> {
    let policies = rule.policies(general)?;
    let job = rule.spec.job(&FrameworkInfo::default());
    Planner::default().check_job(&policies, &job)
}
