//! The routes that show what is happening, and why.

mod agents;
mod cluster_view;
mod listing;
mod why;

use axum::Json;
use axum::extract::State;
use haggle_daemon::{Leader, Timeline};
use haggle_engine::Decision;
use haggle_mesos::{OperationKind, spell};
use haggle_util::clock;
use serde::Serialize;

pub(super) use self::agents::agents;
pub use self::listing::Agents;
pub(super) use self::why::{explain, why_framework, why_job};
use super::Api;

#[derive(Serialize)]
pub(super) struct DecisionView {
    time: String,
    offer_id: String,
    agent_id: String,
    hostname: String,
    role: Option<String>,
    outcome: &'static str,
    cause: Option<&'static str>,
    detail: String,
    refuse_seconds: Option<f64>,
}

pub(super) async fn decisions(_: Leader, State(api): State<Api>) -> Json<Vec<DecisionView>> {
    Json(api.telemetry.decision_history().feed().map(DecisionView::of).collect())
}

pub(super) async fn timeline(_: Leader, State(api): State<Api>) -> Json<Timeline> {
    Json(api.telemetry.decision_history().timeline(clock::now()))
}

impl DecisionView {
    fn of(decision: &Decision) -> Self {
        let offer = &decision.offer;
        let tasks = decision
            .outcome
            .iter()
            .flatten()
            .take(8)
            .map(|it| format!("{}: {}", it.job, spell(&it.slices.resources(offer))));
        let operations = decision
            .operations
            .iter()
            .filter_map(OperationKind::of)
            .map(|(kind, all)| format!("{} {}", kind.name(), spell(all)));
        let shown = decision
            .gateway
            .iter()
            .filter(|_| decision.outcome.is_ok())
            .map(|it| format!("{}: {}", it.name, spell(&it.shown)));
        let reason = decision.outcome.as_ref().err().map(ToString::to_string);
        Self {
            time: clock::rfc3339(decision.time),
            offer_id: offer.id().to_string(),
            agent_id: offer.agent().id.to_string(),
            hostname: offer.agent().hostname.to_string(),
            role: offer.role().map(str::to_owned),
            outcome: decision.outcome_name(),
            cause: decision.cause(),
            detail: Vec::from_iter(tasks.chain(operations).chain(shown).chain(reason)).join("; "),
            refuse_seconds: decision.refusal.map(|refusal| refusal.as_millis() as f64 / 1000.0),
        }
    }
}
