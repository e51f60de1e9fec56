//! Reading the body of a response, up to a limit.

use bytes::Bytes;
use http::Response;
use http_body_util::{BodyExt, Limited};
use hyper::body::Body;

use crate::Error;
use crate::error::root_cause;

/// Reads the body of `response`. A body of more than `limit` bytes is an error.
pub async fn read_body<B>(response: Response<B>, limit: usize) -> Result<Bytes, Error>
where
    B: Body,
    B::Error: std::error::Error + Send + Sync + 'static,
{
    match Limited::new(response.into_body(), limit).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) => {
            Err(Error::Protocol(format!("cannot read the response: {}", root_cause(&*error))))
        }
    }
}
