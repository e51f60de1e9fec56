//! What a task has written to its standard output and standard error.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

/// The query of a request for a task's output.
#[derive(Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct LogQuery {
    /// The instance's number. The default is the first whose last attempt to end has failed, or else the first.
    pub instance: Option<u32>,
    /// The attempt's number. The default is the latest.
    pub attempt: Option<u32>,
    /// Which output to read. The default is `stdout`.
    #[param(inline)]
    pub stream: Option<Stream>,
    /// The number of the first byte to read, from 0.
    pub offset: Option<u64>,
    /// Without an `offset`: start this many bytes before the end.
    pub tail_bytes: Option<u64>,
}

/// One of a task's two outputs.
#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Stream {
    /// Standard output.
    Stdout,
    /// Standard error.
    Stderr,
}

/// A part of a task's output. To read on, ask for the same instance and attempt, from the end of this part.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct LogChunk {
    /// The instance's number.
    pub instance: u32,
    /// The attempt's number.
    pub attempt: u32,
    /// The task's id.
    pub task_id: String,
    /// The hostname of the task's agent.
    pub hostname: String,
    /// Whether the task had ended before this was read, so that its output will not grow.
    pub has_ended: bool,
    /// The number of this part's first byte, from 0.
    pub offset: u64,
    /// How many bytes the whole output has at present.
    pub size: u64,
    /// The part's bytes, in base64.
    pub base64: String,
}
