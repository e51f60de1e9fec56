//! Who may use the API. Whoever can, can run commands on the cluster.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use haggle_net::browser::is_from_foreign_page;
use http::uri::Authority;
use http::{HeaderMap, HeaderValue, StatusCode, header};
use subtle::ConstantTimeEq;

use super::{Api, failure};

pub(super) async fn check(State(api): State<Api>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    // Without a token, a page whose own name was pointed at loopback would pass as the same origin.
    if is_from_foreign_page(headers) || (api.token.is_none() && !names_loopback(headers)) {
        return failure(
            StatusCode::FORBIDDEN,
            "requests from other sites, or for other hosts, are refused".to_owned(),
        );
    }
    if api.token.is_some_and(|token| !bears(headers, &token)) {
        let message = "the token is missing or wrong; give it with --token-file or HAGGLE_TOKEN";
        let mut response = failure(StatusCode::UNAUTHORIZED, message.to_owned());
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        return response;
    }
    let mut response = next.run(request).await;
    response
        .headers_mut()
        .insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

fn names_loopback(headers: &HeaderMap) -> bool {
    let Some(Ok(authority)) = text(headers, "host").map(str::parse::<Authority>) else {
        return !headers.contains_key(header::HOST);
    };
    let host = authority.host().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost")
        || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

fn bears(headers: &HeaderMap, token: &str) -> bool {
    let given = text(headers, "authorization").and_then(|value| value.split_once(' '));
    given.is_some_and(|(scheme, given)| {
        scheme.eq_ignore_ascii_case("bearer")
            && given.trim().as_bytes().ct_eq(token.as_bytes()).into()
    })
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}
