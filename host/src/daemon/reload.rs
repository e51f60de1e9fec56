//! Following the config file, and the components that it names.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use haggle_engine::gateway::Rule;
use haggle_engine::policy::{Mount, Stage};
use haggle_engine::text;
use haggle_sandbox::Sandbox;
use haggle_spark::Properties;
use tokio::sync::Notify;

use super::book::{Applied, Book, Chain};
use super::desk::{Desk, Ledger, Mandate, blocking};
use crate::Problem;
use crate::catalog::Catalog;
use crate::input::config::Config;
use crate::spec::Spec;

/// How often the files are looked at. A change is taken once it has held still for as long, so a
/// file is not read while it is half written.
const POLL: Duration = Duration::from_millis(250);

/// Where the daemon's catalog comes from.
#[derive(Clone)]
pub(crate) struct Source {
    pub(crate) sandbox: Arc<Sandbox>,
    pub(crate) config: Option<PathBuf>,
    pub(crate) properties: Properties,
    /// Asks for the files to be read again, changed or not.
    pub(crate) hangup: Arc<Notify>,
}

/// Files, and how each looked.
#[derive(PartialEq)]
pub(super) struct Seen(Vec<(PathBuf, Option<Look>)>);

/// A file's inode, length and time of change.
type Look = (u64, u64, Option<SystemTime>, i64);

impl Source {
    pub(crate) fn read(&self) -> Result<Catalog> {
        Ok(Catalog { config: Config::read(self.config.as_deref())?, ..self.without_file() })
    }

    pub(super) fn without_file(&self) -> Catalog {
        Catalog {
            sandbox: self.sandbox.clone(),
            config: Config::default(),
            properties: self.properties.clone(),
        }
    }
}

impl Seen {
    fn of(paths: impl IntoIterator<Item = PathBuf>) -> Self {
        let look = |path: &PathBuf| {
            fs::metadata(path)
                .ok()
                .map(|it| (it.ino(), it.len(), it.modified().ok(), it.ctime_nsec()))
        };
        Self(paths.into_iter().map(|path| (path.clone(), look(&path))).collect())
    }

    fn again(&self) -> Self {
        Self::of(self.0.iter().map(|(path, _)| path.clone()))
    }
}

/// Applies each change to the files, for ever.
pub(super) async fn watch(desk: &Desk, source: &Source, mut seen: Seen) {
    let mut last = seen.again();
    loop {
        let asked = tokio::time::timeout(POLL, source.hangup.notified()).await.is_ok();
        let now = seen.again();
        if asked || (now != seen && now == last) {
            seen = apply(desk, source).await;
        }
        last = now;
    }
}

/// Puts into force whatever differs from the config file as it was last applied. A part that is
/// unusable leaves the old policy serving, is shown as an error, and holds up no other part.
pub(super) async fn apply(desk: &Desk, source: &Source) -> Seen {
    let mut ledger = desk.ledger.lock().await;
    let mut seen = Seen::of(source.config.clone());
    if source.config.is_none() && ledger.book.applied.from_file {
        tracing::warn!(
            "there is no --config this time, so the stored policies stay, and --conf does not change their settings"
        );
        return seen;
    }
    let mut errors = Vec::new();
    match source.read() {
        Ok(catalog) => {
            seen.0.extend(Seen::of(catalog.files()).0);
            ledger.catalog = catalog;
            let result = converge(desk, &mut ledger, &mut errors).await;
            errors.extend(result.err().map(|problem| problem.to_string()));
        }
        Err(error) => errors.push(format!("{error:#}")),
    }
    let errors: Vec<String> = errors.iter().map(|error| text::one_line(error, 1000)).collect();
    errors.iter().for_each(|error| tracing::error!("not applied: {error}"));
    desk.set_errors(errors);
    seen
}

async fn converge(
    desk: &Desk,
    ledger: &mut Ledger,
    errors: &mut Vec<String>,
) -> Result<(), Problem> {
    let (catalog, book) = (ledger.catalog.clone(), ledger.book.clone());
    let Wanted { chains, mut mounts, failures, rules } =
        blocking(move || Wanted::of(&catalog, &book)).await?;
    errors.extend(failures);

    // All at once if that works, since a key may move from one stage's policy to another's.
    let mut in_force = Vec::from_iter(chains.keys().copied());
    if swap(desk, ledger, chains.clone(), rules.clone()).await.is_err() {
        for (stage, chain) in chains {
            if let Err(problem) = swap(desk, ledger, [(stage, chain.clone())], None).await {
                errors.push(format!("the {stage} stage: {problem}"));
                in_force.retain(|&other| other != stage);
                mounts.retain(|name, _| chain.iter().all(|mount| *mount.name != **name));
            }
        }
        errors.extend(swap(desk, ledger, [], rules).await.err().map(|problem| problem.to_string()));
    }

    // What is not in force stays unrecorded, and so counts as a change next time too.
    let (catalog, mut book) = (&ledger.catalog, ledger.book.clone());
    let Applied { from_file, stages, definitions } = &mut book.applied;
    *from_file = catalog.config.path.is_some();
    stages.retain(|stage, _| !in_force.contains(stage));
    stages.extend(in_force.iter().filter_map(|&stage| Some((stage, line(catalog, stage)?))));
    definitions.retain(|name, _| catalog.known().contains(name.as_str()));
    definitions.extend(mounts.iter().map(|(name, mount)| (name.clone(), Spec::of(mount))));
    if book.applied == ledger.book.applied {
        return Ok(());
    }
    enact(desk, ledger, book).await
}

async fn swap(
    desk: &Desk,
    ledger: &mut Ledger,
    chains: impl IntoIterator<Item = (Stage, Chain)>,
    rules: Option<Vec<Rule>>,
) -> Result<(), Problem> {
    let mut book = ledger.book.clone();
    chains.into_iter().for_each(|(stage, chain)| book.push(stage, chain));
    book.rules = rules.unwrap_or(book.rules);
    if book.rules == ledger.book.rules
        && Stage::ALL.into_iter().all(|stage| book.chain(stage) == ledger.book.chain(stage))
    {
        return Ok(());
    }
    enact(desk, ledger, book).await
}

async fn enact(desk: &Desk, ledger: &mut Ledger, book: Book) -> Result<(), Problem> {
    desk.enact(ledger, book, "reload", &Mandate { who: "the config file".to_owned(), force: false })
        .await
}

/// What the config file asks for, as far as that can be had.
struct Wanted {
    /// A stage is left out if it needs a policy that is unusable and has no last good copy.
    chains: BTreeMap<Stage, Chain>,
    mounts: BTreeMap<String, Arc<Mount>>,
    /// The first rule that matches applies, so they are taken all together or not at all.
    rules: Option<Vec<Rule>>,
    failures: Vec<String>,
}

impl Wanted {
    fn of(catalog: &Catalog, book: &Book) -> Self {
        let Applied { stages, definitions, .. } = &book.applied;
        // A stage whose line is as it was keeps its names, even if `policy set` chose them.
        let relisted = |stage: Stage| line(catalog, stage).as_ref() != stages.get(&stage);
        let names = |stage: Stage| match relisted(stage) {
            true => catalog.config.names(stage),
            false => book.chain(stage).iter().map(|mount| mount.name.to_string()).collect(),
        };
        let listed =
            Stage::ALL.into_iter().filter(|&stage| relisted(stage)).flat_map(names).collect();
        let active = Stage::ALL.into_iter().flat_map(names).collect();
        let (mounts, mut failures) = load(catalog, definitions, &listed, &active);
        let rules = catalog.rules().map_err(|error| failures.push(format!("{error:#}"))).ok();

        let choose = |stage: Stage, name: &String| {
            let is_new = |mount: &&Arc<Mount>| {
                relisted(stage) || definitions.get(name) != Some(&Spec::of(mount))
            };
            let serving = book.chain(stage).iter().find(|mount| *mount.name == **name);
            mounts.get(name).filter(is_new).or(serving).cloned()
        };
        let chain = |stage: Stage| {
            names(stage).iter().map(|name| choose(stage, name)).collect::<Option<Chain>>()
        };
        let chains = Stage::ALL.into_iter().filter_map(|stage| Some((stage, chain(stage)?)));
        Self { chains: chains.collect(), mounts, rules, failures }
    }
}

/// The names that the config file gives for `stage`, if it gives any.
fn line(catalog: &Catalog, stage: Stage) -> Option<Vec<String>> {
    catalog.config.stages.get(&stage).map(|names| names.as_slice().to_vec())
}

/// Every usable policy that the catalog knows, and what is wrong with the others. Those that are
/// newly `listed`, and those that are redefined and are `active` or in the file, are also started.
fn load(
    catalog: &Catalog,
    known: &BTreeMap<String, Spec>,
    listed: &BTreeSet<String>,
    active: &BTreeSet<String>,
) -> (BTreeMap<String, Arc<Mount>>, Vec<String>) {
    let (mut mounts, mut errors) = (BTreeMap::new(), Vec::new());
    for name in catalog
        .known()
        .into_iter()
        .chain(listed.iter().map(String::as_str))
        .collect::<BTreeSet<_>>()
    {
        let loaded = catalog.mount(name).map(Arc::new).and_then(|mount| {
            if listed.contains(name)
                || ((active.contains(name) || catalog.config.policies.contains_key(name))
                    && known.get(name) != Some(&Spec::of(&mount)))
            {
                mount.check().map_err(|error| catalog.place(name, error.into()))?;
            }
            Ok(mount)
        });
        match loaded {
            Ok(mount) => _ = mounts.insert(name.to_owned(), mount),
            Err(error) => errors.push(format!("{error:#}")),
        }
    }
    (mounts, errors)
}
