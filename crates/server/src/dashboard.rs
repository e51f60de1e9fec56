//! Serves the dashboard's files, which are built into the binary, and the API's description. None of
//! them holds anything about the cluster, so they need no token.

use std::sync::Arc;

use axum::extract::Path;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use haggle_daemon::Leader;
use haggle_util::RequestError;
use utoipa::openapi::OpenApi;

use crate::state::Api;

const HTML: &str = "text/html; charset=utf-8";
const CSS: &str = "text/css; charset=utf-8";
const JAVASCRIPT: &str = "text/javascript; charset=utf-8";

/// Allows nothing from another origin, no inline script, and no framing.
const CONTENT_SECURITY_POLICY: &str = "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// The name, the content type and the text of each file that the dashboard's page loads.
const FILES: [(&str, &str, &str); 28] = [
    ("style.css", CSS, include_str!("../dashboard/style.css")),
    ("api.js", JAVASCRIPT, include_str!("../dashboard/api.js")),
    ("banner.js", JAVASCRIPT, include_str!("../dashboard/banner.js")),
    ("charts.js", JAVASCRIPT, include_str!("../dashboard/charts.js")),
    ("controls.js", JAVASCRIPT, include_str!("../dashboard/controls.js")),
    ("dom.js", JAVASCRIPT, include_str!("../dashboard/dom.js")),
    ("explanation.js", JAVASCRIPT, include_str!("../dashboard/explanation.js")),
    ("format.js", JAVASCRIPT, include_str!("../dashboard/format.js")),
    ("job-parts.js", JAVASCRIPT, include_str!("../dashboard/job-parts.js")),
    ("main.js", JAVASCRIPT, include_str!("../dashboard/main.js")),
    ("page.js", JAVASCRIPT, include_str!("../dashboard/page.js")),
    ("parts.js", JAVASCRIPT, include_str!("../dashboard/parts.js")),
    ("poller.js", JAVASCRIPT, include_str!("../dashboard/poller.js")),
    ("position.js", JAVASCRIPT, include_str!("../dashboard/position.js")),
    ("route.js", JAVASCRIPT, include_str!("../dashboard/route.js")),
    ("stage-actions.js", JAVASCRIPT, include_str!("../dashboard/stage-actions.js")),
    ("tables.js", JAVASCRIPT, include_str!("../dashboard/tables.js")),
    ("view-agent.js", JAVASCRIPT, include_str!("../dashboard/view-agent.js")),
    ("view-agents.js", JAVASCRIPT, include_str!("../dashboard/view-agents.js")),
    ("view-decisions.js", JAVASCRIPT, include_str!("../dashboard/view-decisions.js")),
    ("view-frameworks.js", JAVASCRIPT, include_str!("../dashboard/view-frameworks.js")),
    ("view-job.js", JAVASCRIPT, include_str!("../dashboard/view-job.js")),
    ("view-jobs.js", JAVASCRIPT, include_str!("../dashboard/view-jobs.js")),
    ("view-output.js", JAVASCRIPT, include_str!("../dashboard/view-output.js")),
    ("view-overview.js", JAVASCRIPT, include_str!("../dashboard/view-overview.js")),
    ("view-policies.js", JAVASCRIPT, include_str!("../dashboard/view-policies.js")),
    ("view-queues.js", JAVASCRIPT, include_str!("../dashboard/view-queues.js")),
    ("views.js", JAVASCRIPT, include_str!("../dashboard/views.js")),
];

/// The routes of the dashboard, and `/openapi.json`, which serves `description`.
pub(crate) fn router(description: OpenApi) -> Router<Api> {
    let description = Arc::new(description);
    let describe = move || async move { static_file("application/json", Json(description)) };

    Router::new()
        .route("/", get(page))
        .route("/dashboard/{file}", get(file))
        .route("/openapi.json", get(describe))
}

async fn file(Path(name): Path<String>) -> Result<impl IntoResponse, RequestError> {
    match FILES.iter().find(|(own_name, ..)| *own_name == name) {
        Some(&(_, content_type, text)) => Ok(static_file(content_type, text)),
        None => Err(RequestError::Missing("the dashboard has no such file".to_owned())),
    }
}

/// The dashboard's page. It takes a [`Leader`] so that a standby redirects the browser.
async fn page(_: Leader) -> impl IntoResponse {
    static_file(HTML, include_str!("../dashboard/index.html"))
}

fn static_file(content_type: &'static str, body: impl IntoResponse) -> impl IntoResponse {
    let headers = [
        ("content-type", content_type),
        ("content-security-policy", CONTENT_SECURITY_POLICY),
        ("x-content-type-options", "nosniff"),
        ("cache-control", "no-cache"),
    ];
    (headers, body)
}
