//! Ordinary requests, sent with reqwest.
//!
//! reqwest is not left to follow redirects. It would drop the credentials on a redirect to another port,
//! and a leading master needs those that were sent to a follower.

use std::time::Duration;

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{HeaderMap, Method, Response};
use reqwest::{Body, Client, ClientBuilder, redirect, retry};
use tokio_rustls::rustls::RootCertStore;

use super::socket::connect_tcp;
use super::tls::client_config;
use super::{MAX_REDIRECTS, Trust, Url, masters_redirect_in_a_circle, read_body};
use crate::Error;
use crate::error::root_cause;
use crate::timeout::{CONNECT_TIMEOUT, RESPONSE_TIMEOUT, within};

/// How long a download may take, with all of its redirects.
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(120);

/// Downloads a body of at most `limit` bytes from `url`, following redirects. The credentials in
/// `headers` are dropped at the first redirect to another host.
pub async fn get(
    mut url: Url,
    trust: &Trust,
    mut headers: HeaderMap,
    limit: usize,
) -> Result<Bytes, Error> {
    within(DOWNLOAD_TIMEOUT, "a download", async {
        for _ in 0..=MAX_REDIRECTS {
            let response = send(Method::GET, &url, trust, headers.clone(), Bytes::new()).await?;
            let status = response.status();
            if status.is_success() {
                return read_body(response, limit).await;
            }
            if !status.is_redirection() {
                return Err(Error::Refused("GET", status, url.origin()));
            }
            let next = url.follow(response.headers())?;
            if !next.has_host_of(&url) {
                headers.remove(AUTHORIZATION);
            }
            url = next;
        }
        Err(Error::Protocol("it redirects in a circle".to_owned()))
    })
    .await
}

/// Gets a body of at most `limit` bytes from a master, or from the leader if that master redirects.
/// Every master gets the credentials in `headers`.
pub async fn get_from_leader(
    mut url: Url,
    trust: &Trust,
    headers: &HeaderMap,
    limit: usize,
) -> Result<Bytes, Error> {
    for _ in 0..=MAX_REDIRECTS {
        let request = send(Method::GET, &url, trust, headers.clone(), Bytes::new());
        let response = within(RESPONSE_TIMEOUT, "the master's answer", request).await?;
        let status = response.status();
        if status.is_success() {
            return read_body(response, limit).await;
        }
        if !status.is_redirection() {
            return Err(Error::Refused("GET", status, url.path_without_query().to_owned()));
        }
        url = url.follow_to_leader(response.headers())?;
    }
    Err(masters_redirect_in_a_circle())
}

/// Sends one request on a new connection, and returns the response as soon as its head has arrived. It
/// follows no redirect, and only connecting has a timeout.
///
/// After [`Error::NotConnected`], the server has certainly not seen the request.
pub async fn send(
    method: Method,
    url: &Url,
    trust: &Trust,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response<Body>, Error> {
    let mut target = url.to_standard()?;
    let mut builder = client_builder(url, trust);
    if url.fallback.is_some() {
        builder = pin_reachable_address(builder, url, &mut target).await?;
    }
    let client = builder.build().map_err(request_error)?;
    let response = client.request(method, target).headers(headers).body(body).send().await;
    Ok(response.map_err(request_error)?.into())
}

fn client_builder(url: &Url, trust: &Trust) -> ClientBuilder {
    // reqwest needs TLS settings even for plain HTTP. Reading the system's authorities is slow, so a
    // plain request gets settings without any.
    let tls = if url.tls {
        trust.config().as_ref().clone()
    } else {
        client_config(RootCertStore::empty())
    };
    let builder = Client::builder()
        .tls_backend_preconfigured(tls)
        .no_proxy()
        .redirect(redirect::Policy::none())
        .retry(retry::never())
        .connect_timeout(CONNECT_TIMEOUT)
        .tcp_keepalive(None);
    // By default, reqwest gives up on a server that has taken no bytes for 30 seconds.
    #[cfg(target_os = "linux")]
    let builder = builder.tcp_user_timeout(None);
    builder
}

/// Makes reqwest connect to whichever of the host and the fallback address of `url` answers. reqwest
/// cannot race the two, so a trial connection finds that out.
async fn pin_reachable_address(
    builder: ClientBuilder,
    url: &Url,
    target: &mut url::Url,
) -> Result<ClientBuilder, Error> {
    let trial = async { Ok(connect_tcp(url).await?.peer_addr()?) };
    let address = within(CONNECT_TIMEOUT, "a connection", trial)
        .await
        .map_err(|error| Error::NotConnected(error.to_string()))?;
    // These setters fail only for a URL that cannot have a host.
    _ = target.set_port(Some(address.port()));
    if let Some(name) = target.domain() {
        // The name stays in the URL, because the server's certificate is checked against it.
        return Ok(builder.resolve(name, address));
    }
    _ = target.set_ip_host(address.ip());
    Ok(builder)
}

fn request_error(error: reqwest::Error) -> Error {
    // The URL's query may hold a token.
    let error = error.without_url();
    if !error.is_connect() {
        Error::Protocol(root_cause(&error))
    } else if error.is_timeout() {
        Error::NotConnected(Error::Timeout("a connection").to_string())
    } else {
        Error::NotConnected(root_cause(&error))
    }
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use http::HeaderValue;
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    use tokio::net::TcpListener;

    use super::*;

    /// Starts a server on loopback that answers each request with `status_and_headers`. The response's
    /// body is the head of the request.
    async fn echo_server(status_and_headers: String) -> SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let mut stream = BufReader::new(stream);
                let mut head = String::new();
                while stream.read_line(&mut head).await.is_ok_and(|length| length > 2) {}
                let length = head.len();
                let response = format!(
                    "HTTP/1.1 {status_and_headers}\r\ncontent-length: {length}\r\n\r\n{head}"
                );
                _ = stream.write_all(response.as_bytes()).await;
            }
        });
        address
    }

    async fn redirecting_to(location: String) -> Url {
        let address = echo_server(format!("307 Temporary Redirect\r\nlocation: {location}")).await;
        Url::parse(&format!("{address}/master/slaves?id=1"), 0).unwrap()
    }

    fn login() -> HeaderMap {
        HeaderMap::from_iter([(AUTHORIZATION, HeaderValue::from_static("Basic secret"))])
    }

    async fn download(url: Url, limit: usize) -> Result<String, Error> {
        let body = get(url, &Trust::default(), login(), limit).await?;
        Ok(String::from_utf8_lossy(&body).into_owned())
    }

    #[tokio::test]
    async fn a_download_sends_credentials_to_another_port_but_not_to_another_host() {
        let port = echo_server("200 OK".to_owned()).await.port();
        let same_host = redirecting_to(format!("//127.0.0.1:{port}/a")).await;
        assert!(download(same_host, 1024).await.unwrap().contains("secret"));
        let other_host = redirecting_to(format!("//localhost:{port}/a")).await;
        assert!(!download(other_host, 1024).await.unwrap().contains("secret"));
    }

    #[tokio::test]
    async fn the_leader_gets_the_credentials_and_the_original_path() {
        let port = echo_server("200 OK".to_owned()).await.port();
        let follower = redirecting_to(format!("//localhost:{port}")).await;
        let head = get_from_leader(follower, &Trust::default(), &login(), 1024).await.unwrap();
        let head = String::from_utf8_lossy(&head);
        assert!(head.starts_with("GET /master/slaves?id=1 ") && head.contains("secret"), "{head}");
    }

    #[tokio::test]
    async fn a_download_is_limited_in_size_and_in_redirects() {
        let server = Url::parse(&echo_server("200 OK".to_owned()).await.to_string(), 0).unwrap();
        let error = download(server, 10).await.unwrap_err();
        assert_eq!(error.to_string(), "cannot read the response: length limit exceeded");
        let error = download(redirecting_to("/again".to_owned()).await, 1024).await.unwrap_err();
        assert_eq!(error.to_string(), "it redirects in a circle");
    }

    #[tokio::test]
    async fn a_refused_connection_gives_its_cause_or_leads_to_the_fallback() {
        // A socket that is bound but does not listen refuses connections.
        let closed = tokio::net::TcpSocket::new_v4().unwrap();
        closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let port = closed.local_addr().unwrap().port();
        let fallback = echo_server("200 OK".to_owned()).await;
        for host in ["127.0.0.1", "localhost"] {
            let mut url = Url::parse(&format!("{host}:{port}/a?token=hunter2"), 0).unwrap();
            let Err(Error::NotConnected(cause)) = download(url.clone(), 1024).await else {
                panic!("{host} did not refuse the connection");
            };
            assert!(cause.contains("os error") && !cause.contains("hunter2"), "{cause}");
            url.fallback = Some(fallback);
            assert!(download(url, 1024).await.unwrap().starts_with("GET /a?token"));
        }
    }
}
