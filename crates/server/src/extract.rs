//! What handlers take from a request: the leader, what the guard has found out, a query, and a JSON body or a job file.

use std::sync::{Arc, OnceLock};

use axum::Extension;
use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{FromRequestParts, Query};
use axum::response::Response;
use haggle_daemon::{Leader, Requester};
use haggle_input::MAX_DOCUMENT;
use haggle_model::Draft;
use haggle_model::policy::PolicyError;
use haggle_util::RequestError;
use http::request::Parts;
use serde::de::DeserializeOwned;

use crate::standby::leader_or_redirect;
use crate::state::Api;

/// Whoever makes the request, as the guard has identified them.
pub(crate) type Identified = Extension<Arc<Requester>>;

/// Where a handler tells the guard what a request applies to, if its body says that and not its path. The
/// guard needs it for the audit log if the request is refused.
pub(crate) type AuditTarget = Arc<OnceLock<String>>;

/// A handler that takes a `Leader` runs only on the leader. A standby redirects the client there.
impl FromRequestParts<Api> for Leader {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, api: &Api) -> Result<Self, Response> {
        leader_or_redirect(api, &request.uri).await
    }
}

/// A request's query, which may be malformed.
pub(crate) type MaybeQuery<T> = Result<Query<T>, QueryRejection>;

/// The query, or the API's own error for a malformed one.
pub(crate) fn query<T>(query: MaybeQuery<T>) -> Result<T, RequestError> {
    let Query(query) = query.map_err(|rejection| RequestError::Unusable(rejection.body_text()))?;
    Ok(query)
}

/// A job file that was sent as a request's body.
pub(crate) struct JobFile {
    text: String,
    pub(crate) draft: Arc<dyn Draft>,
}

impl JobFile {
    /// Reads and checks the file, and logs any warnings about it.
    pub(crate) async fn read(body: Body) -> Result<Self, RequestError> {
        let bytes = haggle_net::body::read(body, MAX_DOCUMENT).await?;
        let text = haggle_input::decode(&bytes).map_err(RequestError::unusable)?.into_owned();
        drop(bytes);
        let draft = haggle_input::job::draft(&text).map_err(RequestError::unusable)?;
        for warning in haggle_input::job::warnings(&text) {
            tracing::warn!(job = draft.job().name.as_str(), "{warning}");
        }
        Ok(Self { text, draft })
    }

    /// The policies' refusal of the job, with the line that it is about.
    pub(crate) fn refusal(&self, error: &PolicyError) -> RequestError {
        RequestError::Refused(haggle_input::job::refusal(&self.text, error).to_string())
    }
}

/// Reads a request's body as JSON, whatever its content type. An empty body counts as `{}`.
pub(crate) async fn json_body<T: DeserializeOwned>(body: Body) -> Result<T, RequestError> {
    let bytes = haggle_net::body::read(body, MAX_DOCUMENT).await?;
    let text = haggle_input::decode(&bytes).map_err(RequestError::unusable)?;
    let json = if text.is_empty() { "{}" } else { &text };
    serde_json::from_str(json).map_err(RequestError::unusable)
}
