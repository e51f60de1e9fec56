//! The config file: which policies serve each stage, and their settings.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use haggle_model::policy::{Limits, Stage};
use haggle_model::{Options, text};
use serde::Deserialize;

use super::format::Expected;
use super::limits::LimitsTable;
pub use super::limits::raised;
pub use super::names::Names;
use super::rule::FrameworkRule;
use super::{MAX_DOCUMENT, document, nulls, read_text};
use crate::source;

/// A config file. An empty one leaves everything at its default.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Where it was read from.
    #[serde(skip)]
    pub path: Option<PathBuf>,
    /// What to tell its author: each key that is `null`.
    #[serde(skip)]
    pub warnings: Vec<String>,
    /// The names of the policies of each stage that is not to have its defaults.
    pub stages: BTreeMap<Stage, Names>,
    /// Policies by name: new ones, and settings for stock ones.
    pub policies: BTreeMap<String, Definition>,
    /// Rules for the frameworks behind the gateway. The first that matches applies.
    pub framework: Vec<FrameworkRule>,
}

/// A `[policies.NAME]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Definition {
    /// A stock policy's name, a path or an HTTPS URL. By default, the table's own name.
    pub component: Option<String>,
    /// The digest that the file must have. Once the config is read, it is part of `component`.
    sha256: Option<String>,
    /// Its settings.
    pub settings: Options,
    /// What its scores are multiplied by.
    pub weight: Option<f64>,
    /// Whether, as a constraint, it only prefers.
    pub soft: bool,
    /// What it may use.
    #[serde(with = "LimitsTable")]
    pub limits: Limits,
}

impl Config {
    /// Reads the file at `path`, if there is one.
    pub fn read(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else { return Ok(Self::default()) };
        let config = Self::parse(&read_text(path, MAX_DOCUMENT)?)
            .with_context(|| path.display().to_string())?;
        Ok(Self { path: Some(path.to_owned()), ..config })
    }

    /// Reads a config file's text.
    pub fn parse(text: &str) -> Result<Self> {
        let mut config: Self =
            document::parse(text).map_err(|error| Expected::Config.explain(text, error))?;
        config.warnings = nulls::warnings(text);
        // Reservations outlive a framework, so the policies that make them are the daemon's.
        let named = config.framework.iter().filter_map(|rule| rule.stages.get(&Stage::Reservation));
        for name in Vec::from_iter(named.flat_map(Names::as_slice).cloned()) {
            let mut names = config.names(Stage::Reservation);
            names.extend((!names.contains(&name)).then_some(name));
            config.stages.insert(Stage::Reservation, Names::Many(names));
        }
        let stock = || haggle_stock::COMPONENTS.iter().map(|stock| stock.0);
        for (name, definition) in &mut config.policies {
            if let Some(pin) = definition.sha256.take() {
                let source = definition.component.as_mut().filter(|it| source::is_source(it));
                *source.with_context(|| {
                    format!("[policies.{name}] has a `sha256`, but no file or URL")
                })? += &format!("{}{}", source::PIN, pin.trim());
            }
            // Taken as a part that can fail alone, a misspelt table would strip the real one of its settings.
            let is_something = definition.component.is_some() || stock().any(|stock| stock == name);
            ensure!(
                is_something,
                "[policies.{name}] has no `component`, and is not a stock policy; {}",
                text::suggestion(name, stock())
            );
            let is_word =
                name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
            ensure!(
                is_word && (1..=64).contains(&name.len()),
                "`{name}`: name a policy with up to 64 letters, digits, `-` and `_`"
            );
            ensure!(
                definition.weight.is_none_or(|weight| weight.abs() <= 1e6),
                "`policies.{name}.weight` must be from -1e6 to 1e6"
            );
        }
        Ok(config)
    }

    /// The names that the config file gives for `stage`, or the defaults.
    pub fn names(&self, stage: Stage) -> Vec<String> {
        match self.stages.get(&stage) {
            Some(names) => names.as_slice().to_vec(),
            None => stage.info().defaults.iter().map(|&name| name.to_owned()).collect(),
        }
    }

    /// Where the relative paths in it start.
    pub fn folder(&self) -> &Path {
        self.path.as_deref().and_then(Path::parent).unwrap_or(Path::new(""))
    }
}
