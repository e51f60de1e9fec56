//! What a swap is checked against before it is stored. The checks run policies, so they block.
//!
//! A job or a rule that the old policies refuse too, because an earlier swap was forced, does not count
//! against a swap.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use haggle_catalog::{Catalog, check_default_keys};
use haggle_engine::{Planner, check_appetite, check_data, check_rule};
use haggle_model::policy::{Policies, PolicyError, Stage};
use haggle_model::{JobSpec, PolicySet, QueueName};
use haggle_util::{RequestError, clock};

use super::state::PolicyState;

/// Refuses reservation policies that want a role which is not among `reservable_roles`.
pub(super) fn check_appetites(
    policies: &Policies,
    reservable_roles: &[String],
) -> Result<(), RequestError> {
    for policy in policies.stage(Stage::Reservation) {
        if !policy.quarantined {
            check_appetite(
                policy,
                policies.data().get(&policy.name),
                clock::now(),
                reservable_roles,
            )?;
        }
    }
    Ok(())
}

/// Refuses data that its policy does not accept. Only a policy or data that is new in `draft` is checked.
pub(super) fn check_new_data(
    current: &PolicyState,
    draft: &PolicyState,
) -> Result<(), RequestError> {
    let mut checked = Vec::new();
    for policy in draft.running_policies() {
        let Some(data) = draft.data.get(&policy.name) else { continue };
        let was_checked = current.data.get(&policy.name) == Some(data)
            && current.running_policies().any(|old| {
                old.component.digest() == policy.component.digest()
                    && old.name == policy.name
                    && old.settings == policy.settings
            });
        if !was_checked && !checked.contains(&policy) {
            check_data(policy, data)?;
            checked.push(policy);
        }
    }
    Ok(())
}

/// Refuses to start a policy without the data file that the config file gives it. A policy that starts empty
/// could admit what its data forbids.
pub(super) fn check_data_is_loaded(
    catalog: &Catalog,
    current: &PolicyState,
    draft: &PolicyState,
) -> Result<(), RequestError> {
    for policy in draft.running_policies() {
        let name = &*policy.name;
        let has_file = catalog.config.data_file(name).is_some();
        let has_had_data = draft.data.contains_key(name) || draft.applied.data.contains_key(name);
        if has_file && !has_had_data && current.running_policies().all(|old| old != policy) {
            return Err(RequestError::Refused(format!(
                "the data file of `{name}` has not been loaded; mend it, or send one with `haggle policy data`"
            )));
        }
    }
    Ok(())
}

/// Refuses a swap under which the keys that an admission policy fills in would be refused.
pub(super) fn check_defaults(old: &Policies, new: &Policies) -> Result<(), RequestError> {
    if old == new {
        return Ok(());
    }
    match check_default_keys(new) {
        Err(error) if check_default_keys(old).is_ok() => Err(error.into()),
        _ => Ok(()),
    }
}

/// Refuses a swap that would leave a key of one of `live_jobs` unread, or under which a policy
/// refuses one of them.
pub(super) fn check_jobs(
    live_jobs: &[Arc<JobSpec>],
    old: &Policies,
    new: &Policies,
) -> Result<(), RequestError> {
    let details_matter = new.iter().any(|policy| policy.tells_jobs_apart());
    let mut checked = HashSet::new();
    let mut old_planner = Planner::default();
    let mut new_planner = Planner::default();
    for job in live_jobs {
        // Jobs with the same placement get the same answer, unless a policy reads more of them.
        if !details_matter && !checked.insert(&job.placement) {
            continue;
        }
        let mut job = JobSpec::clone(job);
        job.placement.options.retain(|key, _| old.reads(key));
        let cause = match new_planner.check_job(new, &job) {
            Err(PolicyError::UnreadKey(key, _)) => format!("its key `{key}` would go unread"),
            Err(error) if old_planner.check_job(old, &job).is_ok() => error.to_string(),
            _ => continue,
        };
        return Err(RequestError::Refused(format!(
            "job `{}` is live, and {cause}; kill the job, or swap with --force",
            job.name
        )));
    }
    Ok(())
}

/// Refuses a `draft` that removes one of the `busy` queues.
pub(super) fn check_queues(
    busy: &BTreeSet<QueueName>,
    current: &PolicyState,
    draft: &PolicyState,
) -> Result<(), RequestError> {
    match busy
        .iter()
        .find(|name| current.queues.get(name).is_some() && draft.queues.get(name).is_none())
    {
        Some(name) => Err(still_has_work(name)),
        None => Ok(()),
    }
}

/// The error for a queue that the config file no longer has, and that still has work.
pub(super) fn still_has_work(queue: &QueueName) -> RequestError {
    RequestError::Refused(format!(
        "the queue `{queue}` still has work, so it stays as it was until that has ended; `haggle queue list` shows it"
    ))
}

/// Refuses a new rule that the policies refuse, and a swap under which they refuse an existing one.
pub(super) fn check_rules(old: &PolicySet, new: &PolicySet) -> Result<(), RequestError> {
    for (number, rule) in (1..).zip(&new.rules) {
        let Err(error) = check_rule(rule, &new.policies) else { continue };
        if !old.rules.contains(rule) {
            return Err(RequestError::Unusable(format!("[[framework]] {number}: {error}")));
        }
        if check_rule(rule, &old.policies).is_ok() {
            return Err(RequestError::Refused(format!(
                "under the new policies, [[framework]] {number} fails: {error}; change it, or swap with --force"
            )));
        }
    }
    Ok(())
}
