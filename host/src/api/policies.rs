//! The routes under `/v1/policies`.

use axum::Json;
use axum::body::Body;
use axum::extract::Path;
use haggle_engine::policy::Stage;
use haggle_sandbox::MAX_COMPONENT;

use super::routes::{JsonResult, json};
use super::views::{Force, PolicyList};
use super::{Who, read, swap_request};
use crate::RequestError;
use crate::daemon::Leader;
use crate::daemon::audit_log::AuditEntry;
use crate::daemon::policy_manager::{ChangeContext, SetPolicies, blocking};
use crate::input::MAX_DOCUMENT;

enum Action {
    Set(SetPolicies),
    Shadow(Option<SetPolicies>),
    Promote,
    RollBack,
}

pub(super) async fn list(leader: Leader) -> JsonResult<PolicyList> {
    let policies = leader.actor.run(|actor, _| actor.scheduler.policies().clone()).await?;
    Ok(Json(PolicyList::of(&policies, &leader.policy_manager)))
}

pub(super) async fn history(leader: Leader) -> Json<Vec<AuditEntry>> {
    Json(leader.policy_manager.audit_log().changes)
}

pub(super) async fn set(
    leader: Leader,
    who: Who,
    Path(stage): Path<String>,
    body: Body,
) -> JsonResult<PolicyList> {
    let (order, force) = order(body).await?;
    act(leader, &stage, Action::Set(order), ChangeContext { who: who.0, force }).await
}

pub(super) async fn shadow(
    leader: Leader,
    who: Who,
    Path(stage): Path<String>,
    body: Body,
) -> JsonResult<PolicyList> {
    let (order, force) = order(body).await?;
    act(leader, &stage, Action::Shadow(Some(order)), ChangeContext { who: who.0, force }).await
}

pub(super) async fn unshadow(
    leader: Leader,
    who: Who,
    Path(stage): Path<String>,
) -> JsonResult<PolicyList> {
    act(leader, &stage, Action::Shadow(None), ChangeContext { who: who.0, force: false }).await
}

pub(super) async fn promote(
    leader: Leader,
    who: Who,
    Path(stage): Path<String>,
    body: Body,
) -> JsonResult<PolicyList> {
    let Force { force } = json(body, MAX_DOCUMENT).await?;
    act(leader, &stage, Action::Promote, ChangeContext { who: who.0, force }).await
}

pub(super) async fn roll_back(
    leader: Leader,
    who: Who,
    Path(stage): Path<String>,
    body: Body,
) -> JsonResult<PolicyList> {
    let Force { force } = json(body, MAX_DOCUMENT).await?;
    act(leader, &stage, Action::RollBack, ChangeContext { who: who.0, force }).await
}

/// In a task of its own, since a client that hangs up must not leave a swap half done.
async fn act(
    leader: Leader,
    stage: &str,
    action: Action,
    context: ChangeContext,
) -> JsonResult<PolicyList> {
    let (stage, policy_manager): (Stage, _) =
        (stage.parse().map_err(RequestError::Missing)?, leader.policy_manager.clone());
    let work = tokio::spawn(async move {
        match action {
            Action::Set(order) => policy_manager.set(stage, order, context).await,
            Action::Shadow(order) => policy_manager.shadow(stage, order, context).await,
            Action::Promote => policy_manager.promote(stage, context).await,
            Action::RollBack => policy_manager.roll_back(stage, context).await,
        }
    });
    work.await.map_err(RequestError::unavailable)??;
    list(leader).await
}

async fn order(body: Body) -> Result<(SetPolicies, bool), RequestError> {
    let bytes = read(body, 2 * MAX_COMPONENT).await?;
    blocking(move || swap_request::parse(&bytes)).await?
}
