//! Decides who may use the API. Anyone who may use it can run commands on the cluster.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use haggle_net::browser::is_from_foreign_page;
use haggle_util::failure;
use http::uri::Authority;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use subtle::ConstantTimeEq;

use crate::state::Api;

/// The middleware that refuses requests from other sites' pages, and requests without the token.
pub(crate) async fn check(State(api): State<Api>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    // With DNS rebinding, another site's page reaches loopback as its own origin. The token stops such
    // a page. If there is no token, only the `Host` header gives it away.
    let may_be_rebound = api.token.is_none() && !is_for_loopback(headers);
    if is_from_foreign_page(headers) || may_be_rebound {
        let message = "requests from other sites, or for other hosts, are refused";
        return failure(StatusCode::FORBIDDEN, message.to_owned());
    }
    if let Some(token) = &api.token
        && !has_token(headers, token)
    {
        let message = "the token is missing or wrong; give it with --token-file or HAGGLE_TOKEN";
        let mut response = failure(StatusCode::UNAUTHORIZED, message.to_owned());
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        return response;
    }

    let mut response = next.run(request).await;
    let nosniff = HeaderValue::from_static("nosniff");
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, nosniff);
    response
}

/// Whether the `Host` header names loopback, or is absent, as it never is from a browser.
fn is_for_loopback(headers: &HeaderMap) -> bool {
    let Some(Ok(authority)) = header_text(headers, header::HOST).map(str::parse::<Authority>)
    else {
        return !headers.contains_key(header::HOST);
    };
    let host = authority.host().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost")
        || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

/// Whether the request has `token` as its bearer token. The comparison takes constant time.
fn has_token(headers: &HeaderMap, token: &str) -> bool {
    let authorization = header_text(headers, header::AUTHORIZATION);
    let Some((scheme, given)) = authorization.and_then(|value| value.split_once(' ')) else {
        return false;
    };
    scheme.eq_ignore_ascii_case("bearer") && given.trim().as_bytes().ct_eq(token.as_bytes()).into()
}

fn header_text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}
