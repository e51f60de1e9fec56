//! Puts the API's port together: the routes, the guard before them, and the dashboard.

use axum::response::Response;
use axum::{Router, middleware};
use haggle_util::{RequestError, failure};
use http::StatusCode;

use crate::state::Api;
use crate::{dashboard, guard, openapi, routes};

impl Api {
    /// The router for the API's port.
    pub fn router(self) -> Router {
        let (guarded, guarded_description) = routes::guarded().split_for_parts();
        let (probes, probes_description) = routes::probes().split_for_parts();
        let description = openapi::description([guarded_description, probes_description]);

        // A layer applies only to the routes that are added before it.
        guarded
            .fallback(unknown_route)
            .method_not_allowed_fallback(wrong_method)
            .layer(middleware::from_fn_with_state(self.clone(), guard::check))
            .merge(probes)
            .merge(dashboard::router(description))
            .with_state(self)
    }
}

async fn unknown_route() -> RequestError {
    RequestError::Missing("there is no such route".to_owned())
}

async fn wrong_method() -> Response {
    failure(StatusCode::METHOD_NOT_ALLOWED, "the route does not take this method".to_owned())
}
