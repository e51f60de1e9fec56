//! Credentials for HTTP basic authentication.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};

/// A principal and its secret, for HTTP basic authentication.
#[derive(Clone)]
pub struct Credentials {
    /// The name under which the master knows the caller.
    pub principal: String,
    /// The principal's password.
    pub secret: String,
}

impl Credentials {
    /// Encodes the credentials as the value of an `Authorization` header.
    pub fn authorization(&self) -> String {
        format!("Basic {}", BASE64_STANDARD.encode(format!("{}:{}", self.principal, self.secret)))
    }

    /// Decodes the value of an `Authorization` header. Returns `None` unless it is basic authentication.
    pub fn of(authorization: &str) -> Option<Self> {
        let pair = BASE64_STANDARD.decode(authorization.strip_prefix("Basic ")?).ok()?;
        let (principal, secret) = str::from_utf8(&pair).ok()?.split_once(':')?;
        Some(Self { principal: principal.to_owned(), secret: secret.to_owned() })
    }
}

/// Leaves out the secret.
impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").field("principal", &self.principal).finish_non_exhaustive()
    }
}
