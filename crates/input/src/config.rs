//! Reads the config file, which says which policies serve each stage, with what settings, and for which queues.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use haggle_model::policy::{Limits, Stage};
use haggle_model::{Options, QueueName, Queues, text};
use serde::Deserialize;

use crate::file::{MAX_DOCUMENT, read_text};
use crate::format::Expected;
use crate::limits::LimitsTable;
pub use crate::limits::raised;
pub use crate::names::Names;
use crate::queue::{self, Preemption, Queue};
use crate::rule::FrameworkRule;
use crate::{document, nulls, source};

/// A config file. An empty one leaves everything at its default.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The file that the config was read from, if any.
    #[serde(skip)]
    pub path: Option<PathBuf>,
    /// The warnings about the file: one for each key that is `null`.
    #[serde(skip)]
    pub warnings: Vec<String>,
    /// The policies that the file names for each stage. A stage that is absent has its defaults.
    pub stages: BTreeMap<Stage, Names>,
    /// The `[policies.NAME]` tables, which define new policies or configure stock ones.
    pub policies: BTreeMap<String, Definition>,
    /// Rules for the frameworks behind the gateway. The first that matches applies.
    pub framework: Vec<FrameworkRule>,
    /// The `[queues.NAME]` tables. [`Self::queues`] gives them.
    pub queues: BTreeMap<QueueName, Queue>,
    /// The `[preemption]` table.
    pub preemption: Preemption,
    /// Who may sign policies. Without this table, a policy needs no signature.
    pub trust: Option<TrustTable>,
}

/// The `[trust]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TrustTable {
    /// The paths of the public keys, one of which must have signed each policy that is not stock.
    pub keys: Vec<String>,
}

/// A `[policies.NAME]` table: a component, and how it is configured.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Definition {
    /// A stock policy's name, a path, an HTTPS URL or an `oci://` reference. By default, the table's own name.
    pub component: Option<String>,
    /// The digest that the component must have. Parsing the config moves it into `component`.
    sha256: Option<String>,
    /// The settings that are passed to the policy.
    pub settings: Options,
    /// The path of the policy's data file.
    pub data: Option<String>,
    /// The factor by which the policy's scores are multiplied. The default is 1.
    pub weight: Option<f64>,
    /// Whether the policy, as a constraint, only prefers agents and never rules one out.
    pub soft: bool,
    /// The limits on the policy's fuel, memory and compilation.
    #[serde(with = "LimitsTable")]
    pub limits: Limits,
}

impl Config {
    /// Reads the config file at `path`. With no path, returns the default config.
    pub fn read(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else { return Ok(Self::default()) };
        let config = Self::parse(&read_text(path, MAX_DOCUMENT)?)
            .with_context(|| path.display().to_string())?;
        Ok(Self { path: Some(path.to_owned()), ..config })
    }

    /// Parses and checks the text of a config file.
    pub fn parse(text: &str) -> Result<Self> {
        let mut config: Self =
            document::parse(text).map_err(|error| Expected::Config.explain(text, error))?;
        config.warnings = nulls::warnings(text);
        config.add_rules_reservation_policies();
        for (name, definition) in &mut config.policies {
            definition.move_pin_into_component(name)?;
            definition.check(name)?;
        }
        config.check_queues()?;
        Ok(config)
    }

    /// The queues, and the bounds on preemption.
    pub fn queues(&self) -> Queues {
        queue::queues(&self.queues, self.preemption)
    }

    /// The names of the policies for `stage`: those in the file, or else the stage's defaults.
    pub fn names(&self, stage: Stage) -> Vec<String> {
        match self.stages.get(&stage) {
            Some(names) => names.as_slice().to_vec(),
            None => stage.info().defaults.iter().map(|&name| name.to_owned()).collect(),
        }
    }

    /// The path, as it is written, of the data file that the file gives the policy `name`.
    pub fn data_file(&self, name: &str) -> Option<&str> {
        self.policies.get(name)?.data.as_deref()
    }

    /// The folder against which the file's relative paths are resolved.
    pub fn folder(&self) -> &Path {
        self.path.as_deref().and_then(Path::parent).unwrap_or(Path::new(""))
    }

    /// Checks the number of queues, and that each rule's queue is among them.
    fn check_queues(&self) -> Result<()> {
        ensure!(self.queues.len() <= Queues::MAX, "there can be at most {} queues", Queues::MAX);
        let queues = self.queues();
        for (number, rule) in (1..).zip(&self.framework) {
            if let Some(name) = &rule.spec.queue {
                queues.find(name).with_context(|| format!("[[framework]] {number}"))?;
            }
        }
        Ok(())
    }

    /// Adds the reservation policies that framework rules name to the daemon's own reservation
    /// stage. Reservations outlive a framework, so the daemon must run the policies that make them.
    fn add_rules_reservation_policies(&mut self) {
        for rule in &self.framework {
            let Some(in_rule) = rule.stages.get(&Stage::Reservation) else { continue };
            for name in in_rule.as_slice() {
                let mut names = self.names(Stage::Reservation);
                if !names.contains(name) {
                    names.push(name.clone());
                }
                self.stages.insert(Stage::Reservation, Names::Many(names));
            }
        }
    }
}

impl Definition {
    /// Appends `sha256` to `component` as `#sha256=DIGEST`, the form that a command line uses.
    fn move_pin_into_component(&mut self, name: &str) -> Result<()> {
        let Some(digest) = self.sha256.take() else { return Ok(()) };
        match &mut self.component {
            Some(component) if source::is_source(component) => {
                component.push_str(source::PIN);
                component.push_str(digest.trim());
                Ok(())
            }
            _ => bail!("[policies.{name}] has a `sha256`, but no file or URL"),
        }
    }

    fn check(&self, name: &str) -> Result<()> {
        let stock_names = || haggle_stock::COMPONENTS.iter().map(|&(name, _)| name);
        // A misspelt table fails the whole file. If only that table failed, a reload would apply
        // the rest, and the policy that was meant would lose its settings.
        ensure!(
            self.component.is_some() || stock_names().any(|stock| stock == name),
            "[policies.{name}] has no `component`, and is not a stock policy; {}",
            text::suggestion(name, stock_names())
        );
        ensure!(
            text::is_identifier(name),
            "`{name}`: name a policy with up to 64 letters, digits, `-` and `_`"
        );
        ensure!(
            self.weight.is_none_or(|weight| weight.abs() <= 1e6),
            "`policies.{name}.weight` must be from -1e6 to 1e6"
        );
        Ok(())
    }
}
