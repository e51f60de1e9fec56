//! The routes that show what has been done with offers.

use axum::Json;
use axum::extract::State;
use haggle_api::{DecisionView, Timeline};
use haggle_daemon::Leader;
use haggle_engine::Decision;
use haggle_mesos::{OperationKind, spell};
use haggle_util::clock;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::openapi::Errors;
use crate::state::Api;

/// The most tasks that the detail of one decision lists.
const MAX_TASKS_IN_DETAIL: usize = 8;

pub(super) fn router() -> OpenApiRouter<Api> {
    OpenApiRouter::default().routes(routes!(list_decisions)).routes(routes!(get_timeline))
}

/// The last 500 decisions, the newest first
#[utoipa::path(
    get,
    path = "/v1/decisions",
    responses((status = OK, description = "The decisions", body = Vec<DecisionView>), Errors),
)]
async fn list_decisions(_: Leader, State(api): State<Api>) -> Json<Vec<DecisionView>> {
    Json(api.telemetry.decision_history().latest_decisions().map(decision_view).collect())
}

/// Offers by outcome, and declines by cause, for up to 15 minutes
#[utoipa::path(
    get,
    path = "/v1/timeline",
    responses((status = OK, description = "The counts", body = Timeline), Errors),
)]
async fn get_timeline(_: Leader, State(api): State<Api>) -> Json<Timeline> {
    Json(api.telemetry.decision_history().timeline(clock::now()))
}

pub(super) fn decision_view(decision: &Decision) -> DecisionView {
    let offer = &decision.offer;
    DecisionView {
        time: clock::rfc3339(decision.time),
        offer_id: offer.id().to_string(),
        agent_id: offer.agent().id.to_string(),
        hostname: offer.agent().hostname.to_string(),
        role: offer.role().map(str::to_owned),
        outcome: decision.outcome_name().to_owned(),
        cause: decision.cause().map(str::to_owned),
        detail: describe(decision),
        refuse_seconds: decision.refusal.map(|refusal| refusal.as_millis() as f64 / 1000.0),
    }
}

/// Lists a decision's tasks and operations, and then what a framework was shown or why the offer was
/// declined.
fn describe(decision: &Decision) -> String {
    let mut parts = Vec::new();
    if let Ok(tasks) = &decision.outcome {
        for task in tasks.iter().take(MAX_TASKS_IN_DETAIL) {
            let resources = task.slices.resources(&decision.offer);
            parts.push(format!("{}: {}", task.job, spell(&resources)));
        }
    }
    for (kind, resources) in decision.operations.iter().filter_map(OperationKind::of) {
        parts.push(format!("{} {}", kind.name(), spell(resources)));
    }
    if let Err(reason) = &decision.outcome {
        parts.push(reason.to_string());
    } else if let Some(gateway) = &decision.gateway {
        parts.push(format!("{}: {}", gateway.name, spell(&gateway.shown)));
    }
    parts.join("; ")
}
