//! The routes under `/v1/policies`.

use axum::Json;
use axum::body::Body;
use axum::extract::Path;
use haggle_api::{AuditEntry, Force, PolicyList};
use haggle_daemon::{ChangeContext, Leader, SetPolicies, StageChange};
use haggle_input::MAX_DOCUMENT;
use haggle_model::policy::Stage;
use haggle_sandbox::MAX_COMPONENT;
use haggle_util::{RequestError, blocking};

use super::routes::{JsonResult, json};
use super::{Who, read, swap_request};

pub(super) async fn list(leader: Leader) -> JsonResult<PolicyList> {
    Ok(Json(leader.policies.list()))
}

pub(super) async fn history(leader: Leader) -> Json<Vec<AuditEntry>> {
    Json(leader.policies.history())
}

pub(super) async fn set(
    leader: Leader,
    who: Who,
    Path(stage): Path<String>,
    body: Body,
) -> JsonResult<PolicyList> {
    let (order, force) = order(body).await?;
    act(leader, &stage, StageChange::Set(order), ChangeContext { who: who.0, force }).await
}

pub(super) async fn shadow(
    leader: Leader,
    who: Who,
    Path(stage): Path<String>,
    body: Body,
) -> JsonResult<PolicyList> {
    let (order, force) = order(body).await?;
    act(leader, &stage, StageChange::Shadow(order), ChangeContext { who: who.0, force }).await
}

pub(super) async fn unshadow(
    leader: Leader,
    who: Who,
    Path(stage): Path<String>,
) -> JsonResult<PolicyList> {
    act(leader, &stage, StageChange::Unshadow, ChangeContext { who: who.0, force: false }).await
}

pub(super) async fn promote(
    leader: Leader,
    who: Who,
    Path(stage): Path<String>,
    body: Body,
) -> JsonResult<PolicyList> {
    let Force { force } = json(body, MAX_DOCUMENT).await?;
    act(leader, &stage, StageChange::Promote, ChangeContext { who: who.0, force }).await
}

pub(super) async fn roll_back(
    leader: Leader,
    who: Who,
    Path(stage): Path<String>,
    body: Body,
) -> JsonResult<PolicyList> {
    let Force { force } = json(body, MAX_DOCUMENT).await?;
    act(leader, &stage, StageChange::RollBack, ChangeContext { who: who.0, force }).await
}

/// In a task of its own, since a client that hangs up must not leave a swap half done.
async fn act(
    leader: Leader,
    stage: &str,
    action: StageChange,
    context: ChangeContext,
) -> JsonResult<PolicyList> {
    let stage: Stage = stage.parse().map_err(RequestError::Missing)?;
    let policies = leader.policies.clone();
    let work = tokio::spawn(async move { policies.change(stage, action, &context).await });
    work.await.map_err(RequestError::unavailable)??;
    list(leader).await
}

async fn order(body: Body) -> Result<(SetPolicies, bool), RequestError> {
    let bytes = read(body, 2 * MAX_COMPONENT).await?;
    blocking(move || swap_request::parse(&bytes)).await?
}
