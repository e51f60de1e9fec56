//! Telling what a file is: to choose how to read it, or to say why it is the wrong one.

mod object;

use anyhow::{Error, anyhow};

use super::json::Object;
use super::{MAX_DOCUMENT, json};

/// What a file, or one object in it, is.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Format {
    Offer,
    /// `{"offers": [...]}`, or an OFFERS event that is written so.
    OfferList,
    SchedulerEvent,
    /// `/master/state`, `/master/state-summary` or `/master/slaves`.
    MasterState,
    /// One of the `slaves` of a [`Self::MasterState`].
    StateAgent,
    /// An answer to GET_STATE.
    OperatorState,
    /// An object with `get_agents`: an answer to GET_AGENTS, or the body of one to GET_STATE.
    OperatorAgents,
    /// The body of an answer to GET_AGENTS.
    AgentList,
    /// One of the `agents` of an [`Self::AgentList`].
    OperatorAgent,
    OperatorEvent,
    Job,
    Config,
    Manifest,
    Cases,
    Submission,
    Properties,
    /// Something that no command reads, in words.
    Foreign(String),
}

/// What a command wants a file to be.
#[derive(Clone, Copy, PartialEq)]
pub enum Expected {
    Offers,
    Job,
    Config,
    Manifest,
    Cases,
    Submissions,
    Properties,
}

/// The first bytes of binary files that get passed by mistake.
const SIGNATURES: [(&[u8], &str); 7] = [
    (b"\x1f\x8b", "compressed with gzip; unpack it with `gunzip`, or pipe it through `zcat`"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it first"),
    (b"\xfd7zXZ\0", "compressed with xz; unpack it first"),
    (b"BZh91AY", "compressed with bzip2; unpack it first"),
    (b"PK\x03\x04", "a zip archive, a jar or an office document, and not text"),
    (b"\0asm", "WebAssembly, and not text; a policy is given with `--policy`"),
    (b"\x7fELF", "a program, and not text"),
];

/// Says what a binary file is, in words that follow "it is".
pub(super) fn of_binary(bytes: &[u8]) -> Option<&'static str> {
    let (_, description) = SIGNATURES.iter().find(|(start, _)| bytes.starts_with(start))?;
    Some(description)
}

impl Expected {
    /// Replaces an `error` in reading `text` with what the file is, if that is something else.
    pub fn explain(self, text: &str, error: Error) -> Error {
        self.mismatch(text).unwrap_or(error)
    }

    /// An error that says what `text` is, if that can be told and is not what is expected.
    pub(super) fn mismatch(self, text: &str) -> Option<Error> {
        let format = Format::of_text(text)?;
        if format.read_as() == Some(self) {
            return None;
        }
        Some(self.refuse(format.description()))
    }

    /// An error that says what a file is, and what would be taken.
    pub(super) fn refuse(self, description: &str) -> Error {
        let expected = match self {
            Self::Offers => {
                "offers or a scheduler's events, in JSON or binary protobuf; a master's agents, \
                 as in /master/state, /master/slaves, GET_AGENTS or GET_STATE; or a master's URL"
            }
            Self::Job => "one job in TOML or JSON, with a `name` and a `command` or an `image`",
            Self::Config => {
                "a config file in TOML or JSON, with `stages`, `policies` or `framework`"
            }
            Self::Manifest => "a policy's manifest in TOML, with `name`, `version` and `stages`",
            Self::Cases => "a policy's cases in TOML or JSON, each under `case`",
            Self::Submissions => "Spark's `CreateSubmissionRequest` bodies, in JSON",
            Self::Properties => "Spark's properties, as in `spark-defaults.conf`",
        };
        anyhow!("it is {description}. Expected {expected}")
    }
}

impl Format {
    /// What it is, in words that follow "it is".
    pub(super) fn description(&self) -> &str {
        match self {
            Self::Offer | Self::OfferList => "a file of offers, which goes with `--offers`",
            Self::SchedulerEvent => "a scheduler's event, which goes with `--offers`",
            Self::OperatorEvent => "an event of the operator API, which goes with `--offers`",
            Self::MasterState
            | Self::StateAgent
            | Self::OperatorState
            | Self::OperatorAgents
            | Self::AgentList
            | Self::OperatorAgent => "a master's list of agents, which goes with `--offers`",
            Self::Job => "a job file, which goes with `--job` or `haggle job submit`",
            Self::Config => "haggle's config file, which goes with `--config`",
            Self::Manifest => "a policy's manifest, which `haggle policy build` reads",
            Self::Cases => "a policy's cases, which go with `haggle policy test`",
            Self::Submission => "a Spark submission, which goes with `--submissions`",
            Self::Properties => "Spark's properties, which go with `--properties-file`",
            Self::Foreign(description) => description,
        }
    }

    /// Which kind of input it is, if it is any.
    pub(super) fn read_as(&self) -> Option<Expected> {
        match self {
            Self::Offer
            | Self::OfferList
            | Self::SchedulerEvent
            | Self::MasterState
            | Self::StateAgent
            | Self::OperatorState
            | Self::OperatorAgents
            | Self::AgentList
            | Self::OperatorAgent
            | Self::OperatorEvent => Some(Expected::Offers),
            Self::Job => Some(Expected::Job),
            Self::Config => Some(Expected::Config),
            Self::Manifest => Some(Expected::Manifest),
            Self::Cases => Some(Expected::Cases),
            Self::Submission => Some(Expected::Submissions),
            Self::Properties => Some(Expected::Properties),
            Self::Foreign(_) => None,
        }
    }

    fn foreign(description: &str) -> Option<Self> {
        Some(Self::Foreign(description.to_owned()))
    }

    fn of_text(text: &str) -> Option<Self> {
        if let Ok(items) = json::items(text) {
            let first_object = items.iter().find_map(|item| Object::of(item.text))?;
            return Self::of_object(&first_object);
        }
        if text.len() <= MAX_DOCUMENT
            && let Ok(table) = text.parse::<toml::Table>()
            && !table.contains_key("spark")
        {
            let as_json = serde_json::to_string(&table).ok()?;
            return Self::of_object(&Object::of(&as_json)?);
        }
        Self::of_other_text(text)
    }

    /// Goes by how a text that is neither JSON nor TOML starts. Damaged JSON or TOML gives `None`.
    fn of_other_text(text: &str) -> Option<Self> {
        let line = text.lines().map(str::trim).find(|it| !it.is_empty() && !it.starts_with('#'))?;
        let is_in_word = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
        let after_word = line.trim_start_matches(is_in_word);
        if line.starts_with("spark.") {
            return Some(Self::Properties);
        }
        if line.starts_with('<') {
            let is_html = text.as_bytes().windows(5).any(|it| it.eq_ignore_ascii_case(b"<html"));
            return Self::foreign(if is_html { "an HTML page, perhaps an error's" } else { "XML" });
        }
        if line.starts_with("```") {
            return Self::foreign("a Markdown code block; remove its first and last lines");
        }
        if line.starts_with("//") || line.starts_with("/*") {
            return Self::foreign("text that starts with a comment, and JSON has none");
        }
        if line.starts_with("HTTP/") {
            return Self::foreign("an HTTP response with its headers; save only the body");
        }
        let first_key = text.trim_start_matches(|c: char| c.is_whitespace() || "[{".contains(c));
        if first_key.starts_with("u'") || (first_key.starts_with('\'') && line.contains('{')) {
            return Self::foreign("a value as Python prints it; write it with `json.dump`");
        }
        let starts_as_toml = after_word.trim_start().starts_with('=');
        if starts_as_toml || line.starts_with('{') {
            return None;
        }
        if has_text_format_message(text) {
            return Self::foreign("protobuf's text format, as logs print it");
        }
        let starts_with_key = after_word == ":" || after_word.starts_with(": ");
        if starts_with_key || line == "---" || line.starts_with("- ") {
            return Self::foreign("YAML");
        }
        None
    }
}

/// Whether `text` has something like `id { value: `, as every Mesos id has in protobuf's text format.
fn has_text_format_message(text: &str) -> bool {
    let mut bodies = text.split(['{', '<']).skip(1);
    bodies.any(|body| body.trim_start().starts_with("value:"))
}
