//! Telling the requests that a web page makes from those of programs.

use http::{HeaderMap, header};

/// Whether a browser says that some page made the request.
pub fn is_from_any_page(headers: &HeaderMap) -> bool {
    headers.contains_key(header::ORIGIN)
        || text(headers, "sec-fetch-site").is_some_and(|site| site != "none")
}

/// Whether a browser says that a page of another site made the request.
pub fn is_from_foreign_page(headers: &HeaderMap) -> bool {
    let origin =
        headers.get(header::ORIGIN).map(|origin| Some(origin.to_str().ok()?.split_once("://")?.1));
    origin.is_some_and(|origin| origin.is_none() || origin != text(headers, "host"))
        || text(headers, "sec-fetch-site")
            .is_some_and(|site| !["same-origin", "none"].contains(&site))
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}
