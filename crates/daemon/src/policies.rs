//! The one owner of the policies.
//!
//! Operators, the config file and quarantine all change them through [`swap`], which stores the change
//! and then publishes a new [`PolicySet`]. The scheduler, the gateway, admission and the shadows each
//! follow that one channel. Whatever runs a policy or the compiler happens on a blocking thread.

mod admission;
mod audit;
mod checks;
mod history;
mod jobs;
mod listing;
mod promotion;
mod quarantine;
mod reload;
mod request;
mod restore;
mod source;
mod state;
mod stored;
mod swap;
mod trust;

use std::sync::{Arc, Mutex};

use haggle_api::{ChangeReport, HistoryAction, HistoryEntry, PolicyList, Quarantine};
use haggle_catalog::Catalog;
use haggle_engine::check_policy;
use haggle_model::policy::{Chain, ConfiguredPolicy, PolicyData, PolicyError, Stage};
use haggle_model::{PolicySet, Queues, text};
use haggle_util::{RequestError, blocking, lock};
use tokio::sync::watch;

use self::admission::Admission;
pub(super) use self::quarantine::watch_faults;
pub(super) use self::reload::Reloader;
pub use self::request::{PolicyArg, SetPolicies};
pub(super) use self::source::InitialPolicies;
pub use self::source::PolicySource;
use self::state::{OnQuarantine, PolicyState};
pub use self::swap::ChangeContext;
use self::swap::Editor;
use crate::actor::SchedulerHandle;
use crate::requester::Requester;
use crate::rounds::RoundRunner;
use crate::telemetry::Telemetry;

/// Changes the policies, and publishes those that are in force.
pub struct PolicyManager {
    /// The policies as they are stored. This can be read while a change is being checked.
    state: Mutex<Arc<PolicyState>>,
    /// The part of `state` that is in force.
    published: watch::Sender<Arc<PolicySet>>,
    /// What policy names stand for. It is locked throughout a change, so changes happen one at a time.
    catalog: tokio::sync::Mutex<Catalog>,
    config_status: Mutex<ConfigStatus>,
    admission: Admission,
    /// Held throughout a change to a job, so that each is approved against the result of the one before. A
    /// cancelled request lets go early, so the scheduler checks that too.
    job_changes: tokio::sync::Mutex<()>,
    /// The roles that something can be reserved for. An empty list means any role.
    reservable_roles: Vec<String>,
    scheduler: SchedulerHandle,
    rounds: Arc<RoundRunner>,
    telemetry: Arc<Telemetry>,
}

/// How far the config file is in force.
#[derive(Clone, Default)]
pub(crate) struct ConfigStatus {
    /// The parts that are not in force, and why.
    pub(crate) errors: Vec<String>,
    /// A description of the edit that waits for the file to stop changing, if there is one.
    pub(crate) waiting_edit: Option<String>,
}

/// What an operator can do to one stage.
pub enum StageChange {
    /// Swap the stage's policies.
    Set(SetPolicies),
    /// Go back to the policies that the stage had before.
    RollBack,
    /// Run these policies beside the stage's live ones, without acting on their decisions.
    Shadow(SetPolicies),
    /// Stop the stage's shadow.
    Unshadow,
    /// Make the stage's shadow live.
    Promote {
        /// The digest that the operator has reviewed, if the promotion is tied to one.
        digest: Option<String>,
    },
}

impl InitialPolicies {
    /// Makes the channel on which these policies, and every later set, are published.
    pub(crate) fn publish(&self) -> Result<watch::Sender<Arc<PolicySet>>, PolicyError> {
        let set = PolicySet {
            shadows: self.state.shadows.clone(),
            ..PolicySet::new(Arc::new(self.state.live()?), self.state.rules.clone())
        };
        Ok(watch::Sender::new(Arc::new(set)))
    }
}

impl PolicyManager {
    /// A manager that carries on from `initial`, whose policies `published` already holds.
    pub(super) fn new(
        initial: InitialPolicies,
        published: watch::Sender<Arc<PolicySet>>,
        reservable_roles: Vec<String>,
        scheduler: SchedulerHandle,
        rounds: Arc<RoundRunner>,
        telemetry: Arc<Telemetry>,
    ) -> Self {
        report_state(&telemetry, None, &initial.state);
        Self {
            state: Mutex::new(Arc::new(initial.state)),
            admission: Admission::new(published.subscribe(), rounds.clone()),
            job_changes: tokio::sync::Mutex::default(),
            published,
            catalog: initial.catalog.into(),
            config_status: Mutex::default(),
            reservable_roles,
            scheduler,
            rounds,
            telemetry,
        }
    }

    /// Replaces or removes the data of the policy with this name. The future must not be cancelled, or the
    /// change may be stored and not published.
    pub async fn set_data(
        &self,
        name: &str,
        data: Option<PolicyData>,
        context: &ChangeContext,
    ) -> Result<ChangeReport, RequestError> {
        let editor = Editor::lock(self).await;
        let mut draft = editor.draft();
        let names = draft.policy_names();
        if !names.contains(name) {
            let suggestion = text::suggestion(name, names);
            return Err(RequestError::Missing(format!(
                "there is no policy `{}`; {suggestion}",
                text::one_line(name, 200)
            )));
        }
        draft.set_data(name, data);
        editor.apply(draft, HistoryAction::Set, context).await
    }

    /// Makes an operator's change to a stage. The future must not be cancelled, or the change may be
    /// stored and not published.
    pub async fn change(
        &self,
        stage: Stage,
        change: StageChange,
        context: &ChangeContext,
    ) -> Result<ChangeReport, RequestError> {
        let editor = Editor::lock(self).await;
        let mut draft = editor.draft();
        let action = match change {
            StageChange::Set(request) => {
                draft.set_live(stage, load_chain(&editor, stage, request).await?);
                HistoryAction::Set
            }
            StageChange::RollBack => {
                if !draft.roll_back(stage) {
                    let why = format!("the {stage} stage has nothing to go back to");
                    return Err(RequestError::Refused(why));
                }
                let (current, earlier) = (editor.state(), draft.clone());
                blocking(move || {
                    // Trying a policy compiles it, so its signature is checked first.
                    trust::check_change(&current, &earlier)?;
                    Ok::<_, RequestError>(earlier.chain(stage).iter().try_for_each(check_policy)?)
                })
                .await??;
                HistoryAction::Rollback
            }
            StageChange::Shadow(request) => {
                let chain = load_chain(&editor, stage, request).await?;
                // A shadow must be able to go live.
                draft.live()?.with(stage, chain.clone())?;
                draft.shadows.insert(stage, chain);
                HistoryAction::Shadow
            }
            StageChange::Unshadow => {
                take_shadow(&mut draft, stage)?;
                HistoryAction::Unshadow
            }
            StageChange::Promote { digest } => {
                let chain = take_shadow(&mut draft, stage)?;
                if let Some(reviewed) = digest {
                    promotion::check_digest(&chain, draft.chain(stage), &reviewed)?;
                }
                if !context.force
                    && let Some((_, report)) = self.rounds.shadow(stage)
                {
                    promotion::check_faults(&report)?;
                }
                draft.set_live(stage, chain);
                HistoryAction::Promote
            }
        };
        editor.apply(draft, action, context).await
    }

    /// The policies that are in force, with what each has cost.
    pub fn list(&self) -> PolicyList {
        listing::list(&self.state(), &self.rounds, self.config_status().errors)
    }

    /// The queues that are in force.
    pub fn queues(&self) -> Arc<Queues> {
        self.state().queues.clone()
    }

    /// The latest changes to the policies, the oldest first.
    pub fn history(&self) -> Vec<HistoryEntry> {
        self.state().history.entries.clone()
    }

    /// The policies that have been taken out of service.
    pub(crate) fn quarantined(&self) -> Vec<Quarantine> {
        self.state().history.quarantined.clone()
    }

    /// A warning for each running policy that no trusted key has signed.
    pub(crate) fn untrusted(&self) -> Vec<String> {
        self.state().verdicts.warnings()
    }

    /// How far the config file is in force.
    pub(crate) fn config_status(&self) -> ConfigStatus {
        lock(&self.config_status).clone()
    }

    fn set_config_status(&self, status: ConfigStatus) {
        self.telemetry.metrics.config_errors.set(status.errors.len() as i64);
        *lock(&self.config_status) = status;
    }

    fn state(&self) -> Arc<PolicyState> {
        lock(&self.state).clone()
    }

    /// Takes a policy that keeps faulting out of service, unless it is out of service already.
    async fn quarantine(
        &self,
        stage: Stage,
        policy: &ConfiguredPolicy,
        fault: &str,
    ) -> Result<(), RequestError> {
        let editor = Editor::lock(self).await;
        let attempt = async |on_quarantine| {
            let mut draft = editor.draft();
            if !draft.quarantine(stage, policy, fault.to_owned(), on_quarantine) {
                return Ok(());
            }
            let force = on_quarantine == OnQuarantine::FailClosed;
            let context =
                ChangeContext { requester: Arc::new(Requester::internal("haggle")), force };
            editor.apply(draft, HistoryAction::Quarantine, &context).await?;
            tracing::error!(
                "policy `{}` keeps faulting, and is in quarantine: {fault}",
                policy.name
            );
            Ok(())
        };
        match attempt(OnQuarantine::FallBack).await {
            Ok(()) => Ok(()),
            // Going back is refused, like any swap, if it would leave a live job's key unread.
            Err(_) => attempt(OnQuarantine::FailClosed).await,
        }
    }
}

/// Sets the metrics that describe the `new` state, and logs each policy that has stopped being trusted.
fn report_state(telemetry: &Telemetry, old: Option<&PolicyState>, new: &PolicyState) {
    let untrusted = new.verdicts.warnings();
    telemetry.metrics.policies_quarantined.set(new.history.quarantined.len() as i64);
    telemetry.metrics.policies_untrusted.set(untrusted.len() as i64);
    let known = old.map(|old| old.verdicts.warnings()).unwrap_or_default();
    for warning in untrusted.iter().filter(|warning| !known.contains(warning)) {
        tracing::warn!("{warning}");
    }
}

async fn load_chain(
    editor: &Editor<'_>,
    stage: Stage,
    request: SetPolicies,
) -> Result<Chain, RequestError> {
    let catalog = editor.catalog.clone();
    let state = editor.state();
    blocking(move || request.into_chain(&catalog, state.chain(stage))).await?
}

fn take_shadow(draft: &mut PolicyState, stage: Stage) -> Result<Chain, RequestError> {
    draft.shadows.remove(&stage).ok_or_else(|| {
        RequestError::Refused(format!(
            "the {stage} stage has no shadow; start one with `haggle policy shadow`"
        ))
    })
}
