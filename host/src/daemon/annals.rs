//! What has happened to the policies.

use std::fmt;

use haggle_engine::policy::{Mount, Options, Stage, masked};
use haggle_engine::text;
use serde::{Deserialize, Serialize};
use serde_json::json;

const MAX_CHANGES: usize = 200;
/// The most bytes of one policy's settings that a change keeps.
const MAX_SETTINGS: usize = 512;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Annals {
    /// The latest changes, the oldest first.
    pub(crate) changes: Vec<Change>,
    /// The policies that were taken out of service, until their stage is next changed.
    pub(crate) quarantined: Vec<Quarantine>,
}

/// Who changed what, and when.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Change {
    pub(crate) time: String,
    pub(crate) who: String,
    /// `set`, `rollback`, `shadow`, `unshadow`, `promote`, `reload` or `quarantine`.
    pub(crate) action: String,
    pub(crate) scope: Scope,
    /// Unless it is the rules that changed.
    pub(crate) stage: Option<Stage>,
    /// What it then had.
    pub(crate) policies: Vec<Mention>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Scope {
    Live,
    Shadow,
    Rules,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Mention {
    name: String,
    digest: String,
    /// Unless they are too long.
    settings: Option<Options>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Quarantine {
    pub(crate) time: String,
    pub(crate) stage: Stage,
    pub(crate) policy: String,
    pub(crate) digest: String,
    pub(crate) fault: String,
    /// Whether the stage went back to its earlier policies. If not, it fails closed.
    pub(crate) fell_back: bool,
}

impl Annals {
    pub(super) fn add(&mut self, changes: &[Change]) {
        self.changes.extend_from_slice(changes);
        self.changes.drain(..self.changes.len().saturating_sub(MAX_CHANGES));
    }
}

impl Change {
    /// What changed, and what it then had, in words.
    pub(crate) fn describe(&self) -> [String; 2] {
        let what = match (self.stage, self.scope) {
            (Some(stage), Scope::Shadow) => format!("{stage} shadow"),
            (Some(stage), _) => stage.to_string(),
            (None, _) => "rules".to_owned(),
        };
        let policies = Vec::from_iter(self.policies.iter().map(Mention::to_string));
        [what, if policies.is_empty() { "nothing".to_owned() } else { policies.join(", ") }]
    }
}

impl Mention {
    pub(super) fn of(mount: &Mount) -> Self {
        let settings = Some(masked(&mount.settings));
        Self {
            name: mount.name.to_string(),
            digest: mount.component.digest().to_owned(),
            settings: settings.filter(|it| json!(it).to_string().len() <= MAX_SETTINGS),
        }
    }
}

impl fmt::Display for Mention {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{:.12}", text::one_line(&self.name, 200), self.digest)?;
        match &self.settings {
            Some(settings) if settings.is_empty() => Ok(()),
            Some(settings) => write!(f, " {}", json!(settings)),
            None => f.write_str(" {…}"),
        }
    }
}
