//! Resolves the names of policies against the config file and the stock components.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use haggle_engine::{check_data, check_rule};
use haggle_input::config::{Config, Names};
use haggle_input::rule::FrameworkRule;
use haggle_input::source::{self, is_source};
use haggle_model::policy::{
    Chain, Component, ConfiguredPolicy, DataFiles, Policies, PolicyData, PolicyError, Stage,
};
use haggle_model::{Options, PolicySet, Rule, is_secret, text};
use haggle_registry::is_reference;
use haggle_sandbox::Sandbox;
use haggle_spark::Properties;
use haggle_util::secrets;

use crate::fetch::bundle_path;
use crate::loader::{Artifact, Loader, Pulled};
use crate::settings::{add_settings, check_default_keys, check_settings};
use crate::stock::{self, stock_name};
use crate::{files, keys};

/// Everything that is needed to turn a policy's name into a [`ConfiguredPolicy`].
#[derive(Clone)]
pub struct Catalog {
    /// Loads the components that are not stock, if a key of the config file's `[trust]` has signed them.
    pub loader: Loader,
    /// What is wrong with each key of `[trust]` that is unusable.
    pub key_errors: Vec<String>,
    /// The config file.
    pub config: Config,
    /// Spark's properties. A property that a policy's manifest lists as a setting is passed to that
    /// policy, and overrides the config file's value.
    pub properties: Properties,
}

/// What a command line puts in place of parts of the config file.
#[derive(Default)]
pub struct Overrides {
    /// The policies of some stages, named as for [`Catalog::argument`]. A stage's last entry counts.
    pub stages: Vec<(Stage, Vec<String>)>,
    /// Settings, each for those of the policies that take it.
    pub settings: Options,
    /// Data files, each after the name of its policy.
    pub data: Vec<(String, PathBuf)>,
}

impl Catalog {
    /// The catalog of `config`. This reads its trusted keys.
    pub fn new(sandbox: Arc<Sandbox>, config: Config, properties: Properties) -> Self {
        let (trust, key_errors) = keys::read_configured(&config);
        Self { loader: Loader::new(sandbox, trust), key_errors, config, properties }
    }

    /// Fails if a key of the config file's `[trust]` is unusable.
    pub fn check_keys(&self) -> Result<()> {
        match (self.key_errors.first(), &self.config.path) {
            (Some(error), Some(path)) => bail!("{}: {error}", path.display()),
            (Some(error), None) => bail!("{error}"),
            (None, _) => Ok(()),
        }
    }

    /// Resolves the config file's policies and rules, and checks them against each other.
    pub fn policy_set(&self) -> Result<PolicySet> {
        let policy_set =
            PolicySet::new(Arc::new(self.policies(&Overrides::default())?), self.rules()?);
        let path = self.config.path.as_deref().unwrap_or(Path::new("the config file"));
        for (number, rule) in (1..).zip(&policy_set.rules) {
            check_rule(rule, &policy_set.policies)
                .with_context(|| format!("{}: [[framework]] {number}", path.display()))?;
        }
        Ok(policy_set)
    }

    /// Resolves and checks the policies of every stage, with their data. A stage gets the policies that
    /// `overrides` has for it, or else the config file's, or else its defaults.
    pub fn policies(&self, overrides: &Overrides) -> Result<Policies> {
        self.check_keys()?;
        let mut stages = Vec::new();
        let mut configured = Vec::new();
        for stage in Stage::all() {
            if let Some((_, names)) = overrides.stages.iter().rfind(|(chosen, _)| *chosen == stage)
            {
                for name in names {
                    configured.push(self.argument(name)?);
                }
            } else {
                for name in self.config.names(stage) {
                    configured.push(self.policy(&name)?);
                }
            }
            stages.resize(configured.len(), stage);
        }
        add_settings(&mut configured, &overrides.settings).context("--settings")?;

        let mut chains = BTreeMap::<Stage, Chain>::new();
        for (stage, policy) in stages.into_iter().zip(configured) {
            chains.entry(stage).or_default().push(Arc::new(policy));
        }
        let policies = Policies::new(chains).map_err(|error| match &self.config.path {
            Some(path) if overrides.stages.is_empty() => {
                anyhow!("{}: [stages]: {error}", path.display())
            }
            _ => error.into(),
        })?;
        let data = self.data_files(&policies, overrides)?;
        let policies = policies.with_data(data).with_queues(Arc::new(self.config.queues()));
        self.check_all(&policies)?;
        Ok(policies)
    }

    /// Reads the data file that the config file names for the policy `name`, if it names one.
    pub fn data(&self, name: &str) -> Result<Option<PolicyData>> {
        let Some(file) = self.config.data_file(name) else { return Ok(None) };
        let data = read_data(&source::path(file, self.config.folder()), files::read);
        Ok(Some(data.map_err(|error| self.place(name, error))?))
    }

    /// Resolves the config file's rules for frameworks, and checks each rule's own policies.
    pub fn rules(&self) -> Result<Vec<Rule>> {
        let mut rules = Vec::new();
        for (number, rule) in (1..).zip(&self.config.framework) {
            rules.push(self.rule(rule).with_context(|| format!("[[framework]] {number}"))?);
        }
        Ok(rules)
    }

    /// Resolves a name that [`Self::known`] lists. The component is read, but not yet compiled.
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
        let component_name = definition.component.as_deref().unwrap_or(name);
        let artifact = if is_source(component_name) {
            self.loader.load_configured(component_name, self.config.folder())
        } else {
            self.stock(component_name)
                .map(|component| Artifact { component, provenance: Arc::default() })
        };
        let mut policy = self.bare(artifact.map_err(|error| self.place(name, error))?);
        // Spark's properties come last, so that they override the config file's settings.
        policy.settings = definition.settings.into_iter().chain(policy.settings).collect();
        Ok(ConfiguredPolicy {
            name: secrets::shown_name(name).into(),
            weight: definition.weight.unwrap_or(1.0),
            soft: definition.soft,
            limits: definition.limits,
            ..policy
        })
    }

    /// Resolves a policy that a command line names. Unlike in [`Self::policy`], it may be any path,
    /// URL or reference, and a relative path starts at the working folder.
    pub fn argument(&self, policy: &str) -> Result<ConfiguredPolicy> {
        if is_source(policy) {
            Ok(self.bare(self.loader.load_at(policy, Path::new(""), haggle_input::read)?))
        } else {
            self.policy(policy)
        }
    }

    /// Configures a component under its own name. Its only settings are those of Spark's properties
    /// that its manifest lists. Secret properties are withheld, since anyone can write a manifest.
    pub fn bare(&self, Artifact { component, provenance }: Artifact) -> ConfiguredPolicy {
        let mut settings = Options::new();
        for key in component.manifest().settings.keys() {
            if key.starts_with("spark.")
                && !is_secret(key)
                && let Some(value) = self.properties.get(key)
            {
                settings.insert(key.clone(), value.into());
            }
        }
        ConfiguredPolicy { settings, provenance, ..ConfiguredPolicy::new(component) }
    }

    /// Loads the stock component called `name`.
    pub fn stock(&self, name: &str) -> Result<Arc<dyn Component>> {
        let bytes = stock::bytes(name).with_context(|| {
            let suggestion = text::suggestion(name, stock::names());
            format!("`{name}` is neither a `.wasm` file nor a stock policy; {suggestion}")
        })?;
        Ok(self.loader.sandbox.load(bytes)?)
    }

    /// The names that [`Self::policy`] resolves: the stock policies, the config file's
    /// `[policies.NAME]` tables, and the paths and URLs that the config file lists for a stage.
    pub fn known(&self) -> BTreeSet<&str> {
        let in_rules = self.config.framework.iter().flat_map(|rule| rule.stages.values());
        let listed = self.config.stages.values().chain(in_rules).flat_map(Names::as_slice);
        let sources = listed.filter(|name| is_source(name));
        let in_config = self.config.policies.keys().chain(sources).map(String::as_str);
        stock::names().chain(in_config).collect()
    }

    /// A warning for each policy that the config file configures, and that is neither `active` nor in a rule.
    pub fn unused_policies(&self, active: &Policies) -> Vec<String> {
        let in_rules = self.config.framework.iter().flat_map(|rule| rule.stages.values());
        let mut used: BTreeSet<&str> =
            in_rules.flat_map(Names::as_slice).map(String::as_str).collect();
        used.extend(active.iter().map(|policy| &*policy.name));
        let unused = self.config.policies.keys().filter(|name| !used.contains(name.as_str()));
        unused
            .map(|name| format!("`{name}` is configured, but does nothing until [stages] names it"))
            .collect()
    }

    /// The files that the config file names: components with their bundles, data files and keys.
    pub fn files(&self) -> Vec<PathBuf> {
        let path = |file: &str| source::path(file, self.config.folder());
        let mut files = Vec::new();
        for component in self.sources().filter(|name| !source::is_url(name)) {
            files.extend([path(component), bundle_path(&path(component))]);
        }
        for definition in self.config.policies.values() {
            files.extend(definition.data.as_deref().map(path));
        }
        if let Some(trust) = &self.config.trust {
            files.extend(trust.keys.iter().map(|key| path(key)));
        }
        files
    }

    /// Takes those of the config file's `oci://` references that are in `pulled` to be resolved already.
    pub fn remember(&self, pulled: &Pulled) {
        for location in self.sources() {
            if let Some(artifact) = pulled.get(location) {
                self.loader.remember(location, artifact.clone());
            }
        }
    }

    /// Pulls what the config file's `oci://` references still need, so that no later call waits for a registry.
    pub fn pull_references(&mut self) {
        for reference in self.references() {
            self.loader.pull_ahead(&reference);
        }
    }

    /// Makes each `oci://` reference that has not been pulled yet an error, so that no later call waits for a
    /// registry.
    pub fn postpone_pulls(&mut self) {
        for reference in self.references() {
            self.loader.postpone(&reference);
        }
    }

    /// Returns a policy's name as the config file writes it, given the name under which it is
    /// `shown`. The two differ for a URL, whose query is masked when it is shown.
    pub fn written_name(&self, shown: &str) -> String {
        let written = self.known().into_iter().find(|name| secrets::shown_name(name) == shown);
        written.unwrap_or(shown).to_owned()
    }

    /// Adds to an `error` about the policy `name` the config file and the table that name the policy.
    pub fn place(&self, name: &str, error: anyhow::Error) -> anyhow::Error {
        let Some(path) = &self.config.path else { return error };
        if self.config.policies.contains_key(name) {
            return error.context(format!("{}: [policies.{name}]", path.display()));
        }
        let mut in_stages = self.config.stages.values().flat_map(Names::as_slice);
        if in_stages.any(|listed| listed == name) {
            return error.context(format!("{}: [stages]", path.display()));
        }
        error
    }

    /// Reads the config file's data files, and those that `overrides` gives to some of the `active` policies.
    fn data_files(&self, active: &Policies, overrides: &Overrides) -> Result<DataFiles> {
        let mut data = DataFiles::new();
        for (name, path) in &overrides.data {
            let names = || active.iter().map(|policy| &*policy.name);
            ensure!(
                names().any(|active| active == name),
                "--data: no active policy is called `{name}`; {}",
                text::suggestion(name, names())
            );
            data.insert(name.as_str().into(), read_data(path, haggle_input::read)?);
        }
        for name in self.config.policies.keys() {
            if !data.contains_key(name.as_str()) {
                data.extend(self.data(name)?.map(|own| (name.as_str().into(), own)));
            }
        }
        Ok(data)
    }

    fn rule(&self, rule: &FrameworkRule) -> Result<Rule> {
        let mut stages = BTreeMap::new();
        for (&stage, names) in &rule.stages {
            let mut chain = Vec::new();
            for name in names.as_slice() {
                let policy = Arc::new(self.policy(name)?);
                check_settings(&policy).map_err(|error| self.place(name, error.into()))?;
                chain.push(policy);
            }
            stages.insert(stage, chain);
        }
        Ok(Rule { spec: rule.spec.clone(), stages })
    }

    /// Checks that the `active` policies start and accept their settings and data, and so do the policies
    /// that the config file defines but no stage uses.
    fn check_all(&self, active: &Policies) -> Result<()> {
        let mut unused = Vec::new();
        for name in self.config.policies.keys() {
            if active.iter().all(|policy| *policy.name != **name) {
                unused.push(Arc::new(self.policy(name)?));
            }
        }
        for policy in active.iter().chain(&unused) {
            // An opt-in stock policy may never be called, so it is not worth compiling yet.
            let data = active.data().get(&policy.name);
            if policy.is_opt_in() && data.is_none() && stock_name(&*policy.component).is_some() {
                continue;
            }
            let place = |error: PolicyError| self.place(&policy.name, error.into());
            check_settings(policy).map_err(place)?;
            if let Some(data) = data {
                check_data(policy, data).map_err(place)?;
            }
        }
        Ok(check_default_keys(active)?)
    }

    /// The config file's `oci://` references.
    fn references(&self) -> BTreeSet<String> {
        self.sources().filter(|name| is_reference(name)).map(str::to_owned).collect()
    }

    /// The paths, URLs and references of all the components that the config file names.
    fn sources(&self) -> impl Iterator<Item = &str> {
        let components =
            self.config.policies.values().filter_map(|definition| definition.component.as_deref());
        self.known().into_iter().chain(components).filter(|name| is_source(name))
    }
}

fn read_data(path: &Path, read_file: source::ReadFile) -> Result<PolicyData> {
    let bytes = read_file(path, PolicyData::MAX_SIZE)?;
    haggle_input::policy_data(&bytes).with_context(|| path.display().to_string())
}
