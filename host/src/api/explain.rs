//! The routes that show what is happening, and why.

mod agents;
mod cluster_view;
mod listing;
mod why;

use axum::Json;
use haggle_engine::Decision;
use haggle_mesos::OperationKind;
use serde::Serialize;

pub(super) use self::agents::agents;
pub(crate) use self::listing::Agents;
pub(crate) use self::why::Why;
pub(super) use self::why::{ExplainRequest, explain, why_framework, why_job};
use crate::clock;
use crate::daemon::Leader;
use crate::daemon::decision_history::Timeline;
use crate::output::spell;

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

pub(super) async fn decisions(leader: Leader) -> Json<Vec<DecisionView>> {
    Json(leader.policy_manager.telemetry.decision_history().feed().map(DecisionView::of).collect())
}

pub(super) async fn timeline(leader: Leader) -> Json<Timeline> {
    Json(leader.policy_manager.telemetry.decision_history().timeline(clock::now()))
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
