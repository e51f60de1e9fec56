//! The policies of one stage, as a file names them.

use serde::Deserialize;

/// The value of a key under `[stages]`: one policy's name, or a list of names.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected a policy's name, or a list of names")]
pub enum Names {
    /// A single name. `none` stands for no policy at all.
    One(String),
    /// The names of a chain, in order.
    Many(Vec<String>),
}

impl Names {
    /// The names as a list, which is empty for `none`.
    pub fn as_slice(&self) -> &[String] {
        match self {
            Self::One(name) if name == "none" => &[],
            Self::One(name) => std::slice::from_ref(name),
            Self::Many(names) => names,
        }
    }
}
