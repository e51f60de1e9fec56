//! Where policies are swapped and jobs are admitted, off the event loop.
//!
//! Whatever runs a guest or the compiler happens here, on a blocking thread. The core only ever
//! gets policies that have started, and jobs that those policies have accepted.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use haggle_engine::policy::{ConfiguredPolicy, JobField, Options, Policies, PolicyError, Stage};
use haggle_engine::proxy::PolicySet;
use haggle_engine::{JobError, JobId, JobSpec, Planner, Scheduler, Timestamp, text};
use tokio::sync::{OwnedRwLockReadGuard, RwLock, watch};

use super::Telemetry;
use super::actor::Handle;
use super::audit_log::AuditLog;
use super::policy_state::{Chain, PolicyState, QUARANTINE};
use crate::catalog::Catalog;
use crate::{RequestError, lock};

pub(crate) struct PolicyManager {
    /// Held throughout a swap, so that there is one at a time.
    pub(super) editable: tokio::sync::Mutex<Editable>,
    /// Held to read from a job's admission until it is queued, and to write while a swap is checked
    /// against the queue. So no job slips in between that the new policies have not seen.
    admission_lock: Arc<RwLock<Arc<Policies>>>,
    /// Instances for admitting jobs, apart from those that judge rounds.
    planners: Mutex<Vec<Planner>>,
    /// What of the config file is not in force, and why.
    errors: Mutex<Vec<String>>,
    /// The edit of the config file that waits for the file to be still, if there is one.
    waiting_edit: Mutex<Option<String>>,
    /// What the gateway goes by.
    pub(super) policy_set: watch::Sender<Arc<PolicySet>>,
    /// The book's, and the stages that can be rolled back: a copy that can be read during a swap.
    audit_log: Mutex<(AuditLog, Vec<Stage>)>,
    actor: Handle,
    pub(crate) telemetry: Telemetry,
}

pub(super) struct Editable {
    pub(super) state: PolicyState,
    pub(super) catalog: Catalog,
}

/// A policy that an operator asks for.
pub(crate) enum PolicyArg {
    Named(String),
    /// A file's name, and its contents.
    Uploaded(String, Vec<u8>),
}

/// The policies that an operator asks for. Each of `settings` goes to those that take it.
pub(crate) struct SetPolicies {
    pub(crate) choices: Vec<PolicyArg>,
    pub(crate) settings: Options,
    /// Over each policy's own.
    pub(crate) limits: Options,
}

/// Who asks for a change, and whether to make it even if it leaves a job's key unread.
pub(crate) struct ChangeContext {
    pub(crate) who: String,
    pub(crate) force: bool,
}

/// A job that the policies have accepted. They are not swapped while this is kept.
pub(crate) struct Admitted {
    job: JobSpec,
    _guard: OwnedRwLockReadGuard<Arc<Policies>>,
}

impl Admitted {
    /// Queues the job, after a last `touch` such as giving it its name.
    pub(crate) fn submit(
        mut self,
        scheduler: &mut Scheduler,
        now: Timestamp,
        touch: impl FnOnce(&mut JobSpec),
    ) -> Result<JobId, JobError> {
        touch(&mut self.job);
        scheduler.submit(now, self.job)
    }
}

impl PolicyManager {
    pub(super) fn new(
        state: PolicyState,
        policies: Arc<Policies>,
        catalog: Catalog,
        actor: Handle,
        telemetry: Telemetry,
    ) -> Self {
        let policy_set = watch::Sender::new(Arc::new(PolicySet {
            policies: policies.clone(),
            rules: state.rules.clone(),
        }));
        telemetry.follow(&policy_set.borrow(), &state.shadows);
        telemetry.metrics.quarantined.set(state.audit_log.quarantined.len() as i64);
        let audit_log = (state.audit_log.clone(), state.rollbacks()).into();
        let (editable, admission_lock) =
            (Editable { state, catalog }.into(), Arc::new(policies.into()));
        Self {
            editable,
            admission_lock,
            planners: Mutex::default(),
            errors: Mutex::default(),
            waiting_edit: Mutex::default(),
            policy_set,
            audit_log,
            actor,
            telemetry,
        }
    }

    /// Has the active policies check `job`.
    pub(crate) async fn admit(
        &self,
        job: JobSpec,
    ) -> Result<Result<Admitted, PolicyError>, RequestError> {
        let admission_lock = self.admission_lock.clone().read_owned().await;
        let mut planner = lock(&self.planners).pop().unwrap_or_default();
        let (planner, admitted) = blocking(move || {
            let admitted = planner
                .admit(&admission_lock, &job)
                .map(|()| Admitted { job, _guard: admission_lock });
            (planner, admitted)
        })
        .await?;
        let mut planners = lock(&self.planners);
        planners.truncate(3);
        planners.push(planner);
        Ok(admitted)
    }

    /// Swaps a stage's policies.
    pub(crate) async fn set(
        &self,
        stage: Stage,
        order: SetPolicies,
        context: ChangeContext,
    ) -> Result<(), RequestError> {
        let mut editable = self.editable.lock().await;
        let (catalog, mut state) = (editable.catalog.clone(), editable.state.clone());
        state.push(stage, blocking(move || prepare(&catalog, order)).await??);
        self.apply(&mut editable, state, "set", &context).await
    }

    /// Runs policies beside a stage's own, or stops doing so.
    pub(crate) async fn shadow(
        &self,
        stage: Stage,
        order: Option<SetPolicies>,
        context: ChangeContext,
    ) -> Result<(), RequestError> {
        let mut editable = self.editable.lock().await;
        let (catalog, mut state) = (editable.catalog.clone(), editable.state.clone());
        let action = if order.is_some() { "shadow" } else { "unshadow" };
        match order {
            Some(order) => {
                let chain = blocking(move || prepare(&catalog, order)).await??;
                state.active()?.with(stage, chain.clone())?;
                state.shadows.insert(stage, chain);
            }
            None => _ = state.shadows.remove(&stage).ok_or_else(|| no_shadow(stage))?,
        }
        self.apply(&mut editable, state, action, &context).await
    }

    /// Makes a stage's shadow live.
    pub(crate) async fn promote(
        &self,
        stage: Stage,
        context: ChangeContext,
    ) -> Result<(), RequestError> {
        let mut editable = self.editable.lock().await;
        let mut state = editable.state.clone();
        let chain = state.shadows.remove(&stage).ok_or_else(|| no_shadow(stage))?;
        state.push(stage, chain);
        self.apply(&mut editable, state, "promote", &context).await
    }

    /// Takes a policy that keeps faulting out of service.
    pub(super) async fn quarantine(
        &self,
        stage: Stage,
        policy: &ConfiguredPolicy,
        fault: String,
    ) -> Result<(), RequestError> {
        let (mut editable, mut result) = (self.editable.lock().await, Ok(()));
        // Going back is refused, like any swap, if that would leave a job's key unread.
        for may_fall_back in [true, false] {
            let (mut state, context) = (
                editable.state.clone(),
                ChangeContext { who: "haggle".to_owned(), force: !may_fall_back },
            );
            if !state.quarantine(stage, policy, fault.clone(), may_fall_back) {
                return Ok(());
            }
            result = self.apply(&mut editable, state, QUARANTINE, &context).await;
            if result.is_ok() {
                tracing::error!(
                    "policy `{}` keeps faulting, and is in quarantine: {fault}",
                    policy.name
                );
                break;
            }
        }
        result
    }

    pub(crate) fn audit_log(&self) -> AuditLog {
        lock(&self.audit_log).0.clone()
    }

    pub(crate) fn rollbacks(&self) -> Vec<Stage> {
        lock(&self.audit_log).1.clone()
    }

    /// Goes back to the policies that a stage had before.
    pub(crate) async fn roll_back(
        &self,
        stage: Stage,
        context: ChangeContext,
    ) -> Result<(), RequestError> {
        let mut editable = self.editable.lock().await;
        let mut state = editable.state.clone();
        if !state.pop(stage) {
            return Err(RequestError::Refused(format!(
                "the {stage} stage has nothing to go back to"
            )));
        }
        let chain = state.chain(stage).to_vec();
        blocking(move || chain.iter().try_for_each(ConfiguredPolicy::check)).await??;
        self.apply(&mut editable, state, "rollback", &context).await
    }

    pub(crate) fn errors(&self) -> Vec<String> {
        lock(&self.errors).clone()
    }

    pub(crate) fn waiting_edit(&self) -> Option<String> {
        lock(&self.waiting_edit).clone()
    }

    pub(super) fn set_waiting_edit(&self, description: Option<String>) {
        *lock(&self.waiting_edit) = description;
    }

    pub(super) fn set_errors(&self, errors: Vec<String>) {
        self.telemetry.metrics.config_errors.set(errors.len() as i64);
        *lock(&self.errors) = errors;
    }

    /// Stores `state` and puts it into force, between two rounds. On an error nothing has changed.
    pub(super) async fn apply(
        &self,
        editable: &mut Editable,
        mut state: PolicyState,
        action: &str,
        ChangeContext { who, force }: &ChangeContext,
    ) -> Result<(), RequestError> {
        let changes = state.annotate(&editable.state, who, action);
        let policies = Arc::new(state.active()?);
        let changed: Vec<Stage> =
            Stage::all().filter(|&it| state.chain(it) != editable.state.chain(it)).collect();
        if changed.contains(&Stage::Reservation) {
            let (now, roles) = self
                .actor
                .run(|actor, now| (now, actor.scheduler.config().reservable_roles().to_vec()))
                .await?;
            let chain = state.chain(Stage::Reservation).to_vec();
            blocking(move || {
                chain
                    .iter()
                    .filter(|it| !it.quarantined)
                    .try_for_each(|policy| policy.check_appetite(now, &roles))
            })
            .await??;
        }
        let policy_set =
            Arc::new(PolicySet { policies: policies.clone(), rules: state.rules.clone() });
        if !force {
            let (old, new) = (self.policy_set.borrow().clone(), policy_set.clone());
            blocking(move || check_rules(&old, &new)).await??;
        }
        let mut admission_lock = self.admission_lock.write().await;
        if !force && !changed.is_empty() {
            let live = self.actor.run(|actor, now| {
                let live = actor
                    .scheduler
                    .jobs()
                    .filter(|it| it.desired.stop.is_none() && !it.state(now).has_ended());
                live.map(|record| record.desired.job.clone()).collect::<Vec<_>>()
            });
            let (live, old, new) = (live.await?, admission_lock.clone(), policies.clone());
            blocking(move || check_jobs(&live, &old, &new)).await??;
        }
        let (batch, swap) = (
            state.changes_since(Some(&editable.state)),
            (!changed.is_empty()).then(|| policies.clone()),
        );
        // The swap is queued for the store before any job that the new policies admit, and those
        // jobs need not wait for the round under way.
        let swapped = self.actor.swap(batch, swap).await;
        *admission_lock = policies;
        drop(admission_lock);
        swapped.await?;
        self.telemetry.follow(&policy_set, &state.shadows);
        self.policy_set.send_replace(policy_set);
        self.telemetry.metrics.swaps.inc_by(changed.len() as u64);
        self.telemetry.metrics.quarantined.set(state.audit_log.quarantined.len() as i64);
        for change in changes {
            let (subject, after) = (change.subject(), change.outcome());
            let before = change.before.unwrap_or_default();
            tracing::info!(by = who, "{action}: {subject} had {before}, and now has {after}");
        }
        *lock(&self.audit_log) = (state.audit_log.clone(), state.rollbacks());
        editable.state = state;
        Ok(())
    }
}

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, RequestError> {
    tokio::task::spawn_blocking(work).await.map_err(RequestError::unavailable)
}

fn no_shadow(stage: Stage) -> RequestError {
    RequestError::Refused(format!(
        "the {stage} stage has no shadow; start one with `haggle policy shadow`"
    ))
}

fn prepare(
    catalog: &Catalog,
    SetPolicies { choices, settings, limits }: SetPolicies,
) -> Result<Chain, RequestError> {
    let policy = |choice| match choice {
        PolicyArg::Named(name) => {
            catalog.policy(&catalog.written_name(&name)).map_err(RequestError::unusable)
        }
        PolicyArg::Uploaded(file, bytes) => match catalog.sandbox.load(&bytes) {
            Ok(component) => Ok(catalog.bare(component)),
            Err(error) => {
                Err(RequestError::Unusable(format!("{}: {error}", text::one_line(&file, 200))))
            }
        },
    };
    let mut mounts: Vec<ConfiguredPolicy> =
        choices.into_iter().map(policy).collect::<Result<_, _>>()?;
    for policy in &mut mounts {
        policy.limits =
            crate::input::config::raised(policy.limits, &limits).map_err(RequestError::unusable)?;
    }
    for (key, value) in &settings {
        let takers = mounts
            .iter_mut()
            .filter(|policy| policy.component.manifest().settings.contains_key(key));
        if takers.map(|policy| policy.settings.insert(key.clone(), value.clone())).count() == 0 {
            let known =
                mounts.iter().flat_map(|policy| policy.component.manifest().settings.keys());
            let hint = text::suggestion(key, known.map(String::as_str));
            return Err(RequestError::Unusable(format!(
                "no policy here has the setting `{}`; {hint}",
                text::one_line(key, 128)
            )));
        }
    }
    let chain: Chain = mounts.into_iter().map(Arc::new).collect();
    chain.iter().try_for_each(ConfiguredPolicy::check)?;
    Ok(chain)
}

/// Refuses a swap that would leave a live job's key unread, or under which a policy refuses one.
/// What an earlier swap was forced to leave that way does not count against this one.
fn check_jobs(live: &[Arc<JobSpec>], old: &Policies, new: &Policies) -> Result<(), RequestError> {
    let by_name =
        new.iter().any(|policy| policy.component.manifest().job_fields.contains(&JobField::Name));
    let (mut seen, mut before, mut after) =
        (HashSet::new(), Planner::default(), Planner::default());
    for job in live.iter().filter(|job| by_name || seen.insert(&job.placement)) {
        let mut job = JobSpec::clone(job);
        job.placement.options.retain(|key, _| old.reads(key));
        if let Err(error) = after.admit(new, &job)
            && (matches!(error, PolicyError::UnreadKey(..)) || before.admit(old, &job).is_ok())
        {
            let cause = match error {
                PolicyError::UnreadKey(key, _) => format!("its key `{key}` would go unread"),
                other => other.to_string(),
            };
            return Err(RequestError::Refused(format!(
                "job `{}` is live, and {cause}; kill the job, or swap with --force",
                job.name
            )));
        }
    }
    Ok(())
}

/// The same for the gateway's rules.
fn check_rules(old: &PolicySet, new: &PolicySet) -> Result<(), RequestError> {
    for (number, rule) in (1..).zip(&new.rules) {
        let is_known = old.rules.contains(rule);
        match rule.check(&new.policies) {
            Err(error) if !is_known => {
                return Err(RequestError::Unusable(format!("[[framework]] {number}: {error}")));
            }
            Err(error) if rule.check(&old.policies).is_ok() => {
                return Err(RequestError::Refused(format!(
                    "under the new policies, [[framework]] {number} fails: {error}; change it, or swap with --force"
                )));
            }
            _ => {}
        }
    }
    Ok(())
}
