//! The policies of one stage, as a file names them.

use serde::Deserialize;

/// One name, or a list of them.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected a policy's name, or a list of names")]
pub enum Names {
    /// One.
    One(String),
    /// A chain.
    Many(Vec<String>),
}

impl Names {
    /// The names.
    pub fn as_slice(&self) -> &[String] {
        match self {
            Self::One(name) if name == "none" => &[],
            Self::One(name) => std::slice::from_ref(name),
            Self::Many(names) => names,
        }
    }
}
