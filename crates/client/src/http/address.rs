//! The addresses of servers: reading them as users write them, and following redirects.

use std::fmt;
use std::net::SocketAddr;

use http::HeaderMap;
use http::header::LOCATION;
use url::{ParseError, Position};

use crate::Error;

/// How many redirects one request may follow.
pub(crate) const MAX_REDIRECTS: usize = 5;

const HTTP_PORT: u16 = 80;
const HTTPS_PORT: u16 = 443;

const MALFORMED: Error = Error::Address("write `HOST:PORT` or a URL");
const BAD_SCHEME: Error = Error::Address("its scheme must be `http` or `https`");
const BAD_PORT: Error = Error::Address("its port must be from 0 to 65535");
const NO_HOST: Error = Error::Address("it has no host");
const HAS_CREDENTIALS: Error = Error::Address("credentials do not belong in it");

/// An HTTP server and a path on it.
///
/// Unlike a [`url::Url`], it always has a port, never has credentials, and is displayed without its
/// query, which may hold a token. So it is safe to put in a message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Url {
    /// Whether the server speaks TLS.
    pub tls: bool,
    /// A name, an IPv4 address, or an IPv6 address in brackets.
    host: String,
    pub(super) port: u16,
    /// Where to connect if `host` does not lead to the server.
    pub(crate) fallback: Option<SocketAddr>,
    /// The path, and the query if there is one. It is empty for the server's root.
    pub path: String,
}

impl Url {
    /// Parses `HOST`, `HOST:PORT`, or an `http` or `https` URL. `default_port` applies only if there is
    /// neither a scheme nor a port. Slashes at the end are dropped, so that a route can be appended.
    pub fn parse(text: &str, default_port: u16) -> Result<Self, Error> {
        let text = text.trim();
        let (tls, default_port, rest) = match text.split_once("://") {
            Some(("http", rest)) => (false, HTTP_PORT, rest),
            Some(("https", rest)) => (true, HTTPS_PORT, rest),
            Some(_) => return Err(BAD_SCHEME),
            None => (false, default_port, text),
        };
        // `url` would repair these mistakes silently, or report them as something else.
        let authority = rest.split(['/', '?', '#']).next().unwrap_or(rest);
        if authority.is_empty() || !authority.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(MALFORMED);
        }
        if authority.contains('@') {
            return Err(HAS_CREDENTIALS);
        }
        if authority.ends_with(':') {
            return Err(BAD_PORT);
        }
        // Under a scheme that it does not know, `url` keeps the host as it is written, and keeps port 80.
        let parsed = url::Url::parse(&format!("any://{rest}")).map_err(address_error)?;
        Ok(Self {
            tls,
            host: parsed.host_str().ok_or(NO_HOST)?.to_owned(),
            port: parsed.port().unwrap_or(default_port),
            fallback: None,
            path: path_and_query(&parsed).trim_end_matches('/').to_owned(),
        })
    }

    /// Returns the URL to which a redirect from this one leads, given the redirect's `headers`. A master's
    /// `Location` has no scheme, and so keeps this one's. A redirect from `https` to `http` is refused.
    pub fn follow(&self, headers: &HeaderMap) -> Result<Self, Error> {
        let Some(Ok(location)) = headers.get(LOCATION).map(|value| value.to_str()) else {
            return Err(Error::Protocol("a redirect has no `Location`".to_owned()));
        };
        let target = self.to_standard()?.join(location).map_err(address_error)?;
        let mut next = Self::from_standard(&target)?;
        if self.tls && !next.tls {
            return Err(Error::Protocol(format!("refusing a redirect from TLS to {next}")));
        }
        if next.has_host_of(self) && next.port == self.port {
            next.fallback = self.fallback;
        }
        Ok(next)
    }

    /// The scheme, host and port, as in `http://leader:5050`.
    pub fn origin(&self) -> String {
        let scheme = if self.tls { "https" } else { "http" };
        format!("{scheme}://{}", self.authority())
    }

    /// The host's name or IP address. An IPv6 address is in brackets.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The host and port, as in `leader:5050`.
    pub fn authority(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    /// Returns this URL with `route` appended to its path. `route` starts with a slash, and may end in a
    /// query. The path is extended, not replaced, because a proxy may serve a master under a prefix.
    pub fn join(&self, route: &str) -> Self {
        Self { path: format!("{}{route}", self.path), ..self.clone() }
    }

    /// Returns the same path on the leader to which a master redirects. The redirect's own path is
    /// ignored, because some versions of Mesos leave the path or the query out of it.
    pub(super) fn follow_to_leader(&self, headers: &HeaderMap) -> Result<Self, Error> {
        Ok(Self { path: self.path.clone(), ..self.follow(headers)? })
    }

    pub(super) fn has_host_of(&self, other: &Self) -> bool {
        self.host.eq_ignore_ascii_case(&other.host)
    }

    pub(super) fn path_without_query(&self) -> &str {
        self.path.split('?').next().unwrap_or(&self.path)
    }

    /// Converts this URL for reqwest.
    ///
    /// `url` resolves the segments `.` and `..`, even if they are percent-encoded. A job or framework of
    /// such a name would send the request to another route, so a path that has one is an error.
    pub(super) fn to_standard(&self) -> Result<url::Url, Error> {
        if self.path_without_query().split(['/', '\\']).any(is_dot_segment) {
            return Err(Error::DotSegment);
        }
        url::Url::parse(&format!("{}{}", self.origin(), self.path)).map_err(address_error)
    }

    fn from_standard(url: &url::Url) -> Result<Self, Error> {
        let (tls, default_port) = match url.scheme() {
            "http" => (false, HTTP_PORT),
            "https" => (true, HTTPS_PORT),
            _ => return Err(BAD_SCHEME),
        };
        if !url.username().is_empty() || url.password().is_some() {
            return Err(HAS_CREDENTIALS);
        }
        let path = path_and_query(url);
        Ok(Self {
            tls,
            host: url.host_str().ok_or(NO_HOST)?.to_owned(),
            port: url.port().unwrap_or(default_port),
            fallback: None,
            path: if path == "/" { String::new() } else { path.to_owned() },
        })
    }
}

/// Leaves out the query, which may hold a token.
impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.origin(), self.path_without_query())
    }
}

/// Builds the error for a request that masters have redirected more than [`MAX_REDIRECTS`] times.
pub(crate) fn masters_redirect_in_a_circle() -> Error {
    Error::Protocol("the masters redirect in a circle".to_owned())
}

fn path_and_query(url: &url::Url) -> &str {
    &url[Position::BeforePath..Position::AfterQuery]
}

fn is_dot_segment(segment: &str) -> bool {
    matches!(segment.to_ascii_lowercase().replace("%2e", ".").as_str(), "." | "..")
}

fn address_error(error: ParseError) -> Error {
    match error {
        ParseError::EmptyHost => NO_HOST,
        ParseError::InvalidPort => BAD_PORT,
        _ => MALFORMED,
    }
}

#[cfg(test)]
mod tests {
    use http::HeaderValue;

    use super::*;

    fn parsed(text: &str) -> String {
        Url::parse(text, 5050).map_or_else(|error| error.to_string(), |url| url.to_string())
    }

    fn followed(from: &str, location: &'static str) -> Result<String, Error> {
        let headers = HeaderMap::from_iter([(LOCATION, HeaderValue::from_static(location))]);
        Url::parse(from, 0)?.follow(&headers).map(|url| url.to_string())
    }

    #[test]
    fn reads_hosts_and_urls() {
        assert_eq!(parsed("leader"), "http://leader:5050");
        assert_eq!(parsed("[::1]:5051"), "http://[::1]:5051");
        assert_eq!(parsed("https://proxy/mesos/"), "https://proxy:443/mesos");
        assert!(parsed("leader:99999").contains("its port"));
        assert!(!parsed("http://me:hunter2@leader").contains("hunter2"));
        assert_eq!(parsed("https://store/a.wasm?token=hunter2"), "https://store:443/a.wasm");
    }

    #[test]
    fn a_redirect_keeps_its_scheme_and_never_drops_tls() {
        assert_eq!(followed("https://a:1", "//b:2/master/api").unwrap(), "https://b:2/master/api");
        assert!(followed("https://a:1", "http://b:2/api").is_err());
    }

    #[test]
    fn the_default_port_applies_only_without_a_scheme_and_a_port() {
        assert_eq!(parsed("Leader:80"), "http://Leader:80");
        assert_eq!(parsed("http://leader"), "http://leader:80");
        assert_eq!(parsed("https://leader:80"), "https://leader:80");
    }

    #[test]
    fn a_mistyped_address_is_not_repaired() {
        for text in ["", "http:///path", ":5050", "leader:", "@leader", "a\tb", "ftp://leader"] {
            assert!(Url::parse(text, 5050).is_err(), "{text}");
        }
    }

    #[test]
    fn a_redirect_may_name_only_a_path_or_only_a_server() {
        assert_eq!(followed("http://a:1/old", "/new/").unwrap(), "http://a:1/new/");
        assert_eq!(followed("https://a:1/old", "//b").unwrap(), "https://b:443");
        assert!(followed("http://a:1", "http://me:hunter2@b").is_err());
        assert!(followed("http://a:1", "file:///etc/passwd").is_err());
    }

    #[test]
    fn a_name_of_dots_never_leads_to_another_route() {
        let server = Url::parse("daemon", 5070).unwrap();
        for name in [".", "..", "%2E", "%2E%2E", ".%2e"] {
            let url = server.join(&format!("/v1/jobs/{name}/kill"));
            assert!(matches!(url.to_standard(), Err(Error::DotSegment)), "{name}");
        }
        for path in ["/v1/jobs/%2E%2E%2E", "/v1/jobs/%2E%2E%2Fbackup", "/v1/jobs/%252E"] {
            assert_eq!(server.join(path).to_standard().unwrap().path(), path);
        }
    }
}
