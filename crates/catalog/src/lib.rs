//! What policies' names stand for: stock components, and the config file's.

pub mod files;

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use haggle_engine::{check_policy, check_rule};
use haggle_input::config::{Config, Names};
use haggle_input::source;
use haggle_input::source::is_source;
use haggle_model::policy::{Component, ConfiguredPolicy, Policies, Stage};
use haggle_model::{PolicySet, Rule, is_secret, text};
use haggle_sandbox::Sandbox;
use haggle_spark::Properties;
use haggle_util::secrets;

/// Makes mounts from names.
#[derive(Clone)]
pub struct Catalog {
    /// Where components are loaded.
    pub sandbox: Arc<Sandbox>,
    /// The config file.
    pub config: Config,
    /// Spark's properties. One that a policy lists as a setting is handed to it, over the config
    /// file's.
    pub properties: Properties,
}

/// A sandbox that caches compiled code in `HAGGLE_CACHE_DIR`, the user's cache folder or `fallback`,
/// whichever is the first that will do.
pub fn sandbox(fallback: Option<&Path>) -> Result<Arc<Sandbox>> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let user = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    let folders = [
        variable("HAGGLE_CACHE_DIR"),
        user.map(|it| it.join("haggle/compiled")),
        fallback.map(|it| it.join("compiled")),
    ];
    Ok(Arc::new(Sandbox::new("/proc/self/exe".into(), folders.into_iter().flatten())?))
}

/// The name of the stock policy that `component` is, if it is one.
pub fn stock_name(component: &dyn Component) -> Option<&'static str> {
    haggle_stock::COMPONENTS
        .iter()
        .find(|(_, bytes)| *bytes == component.bytes())
        .map(|stock| stock.0)
}

impl Catalog {
    /// The policies of every stage: those in `chosen`, or else the config file's, or the defaults.
    /// A path in `chosen` starts at the working folder.
    pub fn policies(&self, chosen: &[(Stage, Vec<String>)]) -> Result<Policies> {
        let mut stages = BTreeMap::new();
        for stage in Stage::all() {
            let mounts: Result<Vec<ConfiguredPolicy>> =
                match chosen.iter().rfind(|choice| choice.0 == stage) {
                    Some((_, names)) => names.iter().map(|name| self.argument(name)).collect(),
                    None => self.config.names(stage).iter().map(|name| self.policy(name)).collect(),
                };
            stages.insert(stage, mounts?.into_iter().map(Arc::new).collect());
        }
        let policies =
            Policies::new(stages).map_err(|error| match (&self.config.path, chosen) {
                (Some(path), []) => anyhow!("{}: [stages]: {error}", path.display()),
                _ => error.into(),
            })?;
        let idle = self
            .config
            .policies
            .keys()
            .filter(|&name| policies.iter().all(|policy| *policy.name != **name));
        let idle = idle.map(|name| self.policy(name).map(Arc::new)).collect::<Result<Vec<_>>>()?;
        // A stock policy that may never be asked is not worth compiling yet.
        let can_wait = |policy: &ConfiguredPolicy| {
            policy.is_opt_in() && stock_name(&*policy.component).is_some()
        };
        for policy in policies.iter().chain(&idle).filter(|policy| !can_wait(policy)) {
            check_policy(policy).map_err(|error| self.place(&policy.name, error.into()))?;
        }
        Ok(policies)
    }

    /// The config file's rules for frameworks, with their own policies started.
    pub fn rules(&self) -> Result<Vec<Rule>> {
        let chain = |names: &Names| {
            let mounts = names.as_slice().iter().map(|name| {
                let policy = Arc::new(self.policy(name)?);
                check_policy(&policy).map_err(|error| self.place(name, error.into()))?;
                Ok(policy)
            });
            mounts.collect::<Result<Vec<_>>>()
        };
        let rules = (1..).zip(&self.config.framework).map(|(number, rule)| {
            let stages = rule.stages.iter().map(|(&stage, names)| Ok((stage, chain(names)?)));
            let stages =
                stages.collect::<Result<_>>().with_context(|| format!("[[framework]] {number}"))?;
            Ok(Rule { spec: rule.spec.clone(), stages })
        });
        rules.collect()
    }

    /// The config file's policies and rules, checked against each other.
    pub fn policy_set(&self) -> Result<PolicySet> {
        let policy_set = PolicySet::new(Arc::new(self.policies(&[])?), self.rules()?);
        for (number, rule) in (1..).zip(&policy_set.rules) {
            let path = self.config.path.as_deref().unwrap_or(Path::new("the config file"));
            check_rule(rule, &policy_set.policies)
                .with_context(|| format!("{}: [[framework]] {number}", path.display()))?;
        }
        Ok(policy_set)
    }

    /// Everything that [`Self::policy`] knows: stock names, and the config file's names and paths.
    pub fn known(&self) -> BTreeSet<&str> {
        let paths = (self.config.stages.values())
            .chain(self.config.framework.iter().flat_map(|rule| rule.stages.values()))
            .flat_map(Names::as_slice)
            .filter(|name| is_source(name));
        let own = self.config.policies.keys().chain(paths).map(String::as_str);
        haggle_stock::COMPONENTS.iter().map(|stock| stock.0).chain(own).collect()
    }

    /// The files that the config file names.
    pub fn files(&self) -> Vec<PathBuf> {
        let components =
            self.config.policies.values().filter_map(|definition| definition.component.as_deref());
        self.known()
            .into_iter()
            .chain(components)
            .filter(|it| is_source(it) && !source::is_url(it))
            .map(|it| source::path(it, self.config.folder()))
            .collect()
    }

    /// The name that the config file writes for the policy which is shown as `shown`.
    pub fn written_name(&self, shown: &str) -> String {
        let written = self.known().into_iter().find(|name| secrets::shown_name(name) == shown);
        written.unwrap_or(shown).to_owned()
    }

    /// The policy that `name` stands for. Its component is read, but not yet compiled.
    pub fn policy(&self, name: &str) -> Result<ConfiguredPolicy> {
        if !self.known().contains(name) {
            let error = anyhow!(
                "there is no policy `{}`; {}",
                text::one_line(&secrets::shown_name(name), 80),
                secrets::masked(&text::suggestion(name, self.known()))
            );
            return Err(self.place(name, error));
        }
        let definition = self.config.policies.get(name).cloned().unwrap_or_default();
        let component = match definition.component.as_deref().unwrap_or(name) {
            place if is_source(place) => self.fetch(place, self.config.folder(), files::read),
            stock => self.stock(stock),
        };
        let mut policy = self.bare(component.map_err(|error| self.place(name, error))?);
        policy.settings = definition.settings.into_iter().chain(policy.settings).collect();
        Ok(ConfiguredPolicy {
            name: secrets::shown_name(name).into(),
            weight: definition.weight.unwrap_or(1.0),
            soft: definition.soft,
            limits: definition.limits,
            ..policy
        })
    }

    /// `component` under its own name, with no settings but those among Spark's properties. A
    /// manifest is anyone's to write, so it cannot ask for a secret.
    pub fn bare(&self, component: Arc<dyn Component>) -> ConfiguredPolicy {
        let keys = component
            .manifest()
            .settings
            .keys()
            .filter(|key| key.starts_with("spark.") && !is_secret(key));
        let settings =
            keys.filter_map(|key| Some((key.clone(), self.properties.get(key)?.into()))).collect();
        ConfiguredPolicy { settings, ..ConfiguredPolicy::new(component) }
    }

    /// A stock component.
    pub fn stock(&self, name: &str) -> Result<Arc<dyn Component>> {
        let names = haggle_stock::COMPONENTS.iter().map(|stock| stock.0);
        let (_, bytes) =
            haggle_stock::COMPONENTS.iter().find(|stock| stock.0 == name).with_context(|| {
                format!(
                    "`{name}` is neither a `.wasm` file nor a stock policy; {}",
                    text::suggestion(name, names)
                )
            })?;
        Ok(self.sandbox.load(bytes)?)
    }

    /// Puts the config file's name before an error about a policy that it names.
    pub fn place(&self, name: &str, error: anyhow::Error) -> anyhow::Error {
        let listed =
            self.config.stages.values().any(|names| names.as_slice().iter().any(|it| it == name));
        match &self.config.path {
            Some(path) if self.config.policies.contains_key(name) => {
                error.context(format!("{}: [policies.{name}]", path.display()))
            }
            Some(path) if listed => error.context(format!("{}: [stages]", path.display())),
            _ => error,
        }
    }

    /// The policy that a command line names. A path starts at the working folder.
    pub fn argument(&self, policy: &str) -> Result<ConfiguredPolicy> {
        if is_source(policy) {
            Ok(self.bare(self.fetch(policy, Path::new(""), haggle_input::read)?))
        } else {
            self.policy(policy)
        }
    }

    /// What is pinned and in use already is not downloaded again.
    fn fetch(
        &self,
        place: &str,
        folder: &Path,
        read: source::ReadFile,
    ) -> Result<Arc<dyn Component>> {
        let pin = source::split(place).1.filter(|_| source::is_url(place));
        if let Some(component) = pin.and_then(|pin| self.sandbox.find(&pin.to_lowercase())) {
            return Ok(component);
        }
        self.sandbox
            .load(&source::read_with(place, folder, read)?)
            .with_context(|| source::without_query(place).to_owned())
    }
}
