//! The routes for named tokens and for the audit log.

use axum::body::Body;
use axum::extract::Path;
use axum::{Extension, Json};
use haggle_api::{AuditEntry, CreatedToken, NewToken, TokenView};
use haggle_daemon::Leader;
use haggle_util::RequestError;
use http::StatusCode;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{JsonResult, to_completion};
use crate::extract::{AuditTarget, Identified, json_body};
use crate::openapi::Errors;
use crate::state::Api;

pub(super) fn router() -> OpenApiRouter<Api> {
    OpenApiRouter::default()
        .routes(routes!(list_tokens, create_token))
        .routes(routes!(revoke_token))
        .routes(routes!(list_audit_log))
}

/// List the named tokens
#[utoipa::path(
    get,
    path = "/v1/tokens",
    responses((status = OK, description = "The tokens, by name", body = Vec<TokenView>), Errors),
)]
async fn list_tokens(leader: Leader) -> Json<Vec<TokenView>> {
    Json(leader.tokens.list())
}

/// Make a named token
#[utoipa::path(
    post,
    path = "/v1/tokens",
    request_body = NewToken,
    responses((status = CREATED, description = "The token, with its secret", body = CreatedToken), Errors),
)]
async fn create_token(
    leader: Leader,
    Extension(requester): Identified,
    Extension(target): Extension<AuditTarget>,
    body: Body,
) -> Result<(StatusCode, Json<CreatedToken>), RequestError> {
    let request: NewToken = json_body(body).await?;
    target.get_or_init(|| request.name.clone());
    for queue in &request.limits.queues {
        let name = queue.clone().try_into().map_err(RequestError::Unusable)?;
        leader.policies.queues().find(&name).map_err(RequestError::unusable)?;
    }
    let created = to_completion(async move { leader.tokens.create(request, &requester).await });
    Ok((StatusCode::CREATED, Json(created.await?)))
}

/// Revoke a named token; its jobs go on
#[utoipa::path(
    delete,
    path = "/v1/tokens/{name}",
    params(("name" = String, Path, description = "The token's name")),
    responses((status = OK, description = "The token that was revoked", body = TokenView), Errors),
)]
async fn revoke_token(
    leader: Leader,
    Extension(requester): Identified,
    Path(name): Path<String>,
) -> JsonResult<TokenView> {
    Ok(Json(to_completion(async move { leader.tokens.revoke(&name, &requester).await }).await?))
}

/// The audit log: the latest changes, and the latest requests that were refused
#[utoipa::path(
    get,
    path = "/v1/audit",
    responses((status = OK, description = "The entries, oldest first", body = Vec<AuditEntry>), Errors),
)]
async fn list_audit_log(leader: Leader) -> JsonResult<Vec<AuditEntry>> {
    Ok(Json(leader.audit_log().await?))
}
