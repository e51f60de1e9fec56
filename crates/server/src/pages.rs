//! What is served from the binary itself: the dashboard, and the API's description. None of it holds
//! anything about the cluster, so it needs no token.

use axum::Router;
use axum::response::IntoResponse;
use axum::routing::get;
use haggle_daemon::Leader;

use super::Api;

const SCRIPT: &str = "text/javascript; charset=utf-8";
/// Nothing from elsewhere, no inline script, and no framing.
const POLICY: &str = "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

const FILES: [(&str, &str, &str); 5] = [
    ("/dashboard/style.css", "text/css; charset=utf-8", include_str!("../dashboard/style.css")),
    ("/dashboard/main.js", SCRIPT, include_str!("../dashboard/main.js")),
    ("/dashboard/parts.js", SCRIPT, include_str!("../dashboard/parts.js")),
    ("/dashboard/views.js", SCRIPT, include_str!("../dashboard/views.js")),
    ("/openapi.json", "application/json", include_str!("../openapi.json")),
];

pub(super) fn all() -> Router<Api> {
    // A standby sends the browser to the leader.
    let page = get(async |_: Leader| {
        file("text/html; charset=utf-8", include_str!("../dashboard/index.html"))
    });
    FILES.into_iter().fold(Router::new().route("/", page), |router, (path, kind, text)| {
        router.route(path, get(async move || file(kind, text)))
    })
}

fn file(kind: &'static str, text: &'static str) -> impl IntoResponse {
    let headers = [
        ("content-type", kind),
        ("content-security-policy", POLICY),
        ("x-content-type-options", "nosniff"),
        ("cache-control", "no-cache"),
    ];
    (headers, text)
}
