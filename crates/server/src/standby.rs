//! How a daemon that stands by sends its clients to the leader.

use axum::response::{IntoResponse, Redirect, Response};
use http::Uri;

/// The error when the leader has published no usable address for the port that a client called.
pub(crate) const NO_WAY_TO_LEADER: &str =
    "this daemon stands by, and the leader has no such port that it can send you to";

/// A 307 to the path and query of `uri` at the leader's `origin`.
pub(crate) fn redirect(origin: &str, uri: &Uri) -> Response {
    let path = uri.path_and_query().map_or("/", |path| path.as_str());
    Redirect::temporary(&format!("{origin}{path}")).into_response()
}
