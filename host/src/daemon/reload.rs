//! Following the config file, and the components that it names.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use haggle_engine::policy::{Mount, Stage};
use haggle_engine::text;
use haggle_sandbox::Sandbox;
use haggle_spark::Properties;
use tokio::sync::Notify;

use super::book::{Applied, Chain, Spec};
use super::desk::{Desk, Ledger, blocking};
use crate::Problem;
use crate::catalog::Catalog;
use crate::input::config::Config;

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
    let (catalog, old) = (ledger.catalog.clone(), ledger.book.applied.clone());
    let mut applied = Applied { from_file: catalog.config.path.is_some(), ..old.clone() };

    // A stage whose line is as it was keeps its names, even if `policy set` chose them.
    let line = |stage| catalog.config.stages.get(&stage).map(|names| names.as_slice().to_vec());
    let relisted = |stage| line(stage).as_ref() != old.stages.get(&stage);
    let names = Stage::ALL.map(|stage| match relisted(stage) {
        true => (stage, catalog.names(stage)),
        false => {
            (stage, ledger.book.chain(stage).iter().map(|mount| mount.name.to_string()).collect())
        }
    });
    let listed: BTreeSet<String> =
        names.iter().filter(|it| relisted(it.0)).flat_map(|it| it.1.clone()).collect();
    let active: BTreeSet<String> = names.iter().flat_map(|it| it.1.clone()).collect();
    let (loader, known) = (catalog.clone(), old.definitions.clone());
    let (mut fresh, failures) = blocking(move || load(&loader, &known, &listed, &active)).await?;
    errors.extend(failures);

    let mut chains = BTreeMap::<Stage, Chain>::new();
    for (stage, names) in names {
        let serving =
            |name: &str| ledger.book.chain(stage).iter().find(|mount| *mount.name == *name);
        let redefined = |mount: &&Arc<Mount>| {
            relisted(stage) || old.definitions.get(&*mount.name) != Some(&Spec::of(mount))
        };
        let chain =
            names.iter().map(|name| fresh.get(name).filter(redefined).or(serving(name)).cloned());
        chains.extend(chain.collect::<Option<Chain>>().map(|chain| (stage, chain)));
    }
    // All at once if that works, since a key may move from one stage's policy to another's.
    let mut attempts = vec![Vec::from_iter(chains.keys().copied())];
    while let Some(stages) = attempts.pop() {
        let mut book = ledger.book.clone();
        chains
            .iter()
            .filter(|it| stages.contains(it.0))
            .for_each(|(&stage, chain)| book.push(stage, chain.clone()));
        let unchanged = stages.iter().all(|&stage| book.chain(stage) == ledger.book.chain(stage));
        match (
            if unchanged { Ok(()) } else { desk.enact(ledger, book, false).await },
            stages.as_slice(),
        ) {
            (Ok(()), _) => {
                applied.stages.retain(|stage, _| !stages.contains(stage));
                applied
                    .stages
                    .extend(stages.iter().filter_map(|&stage| Some((stage, line(stage)?))));
            }
            (Err(problem), [stage]) => {
                errors.push(format!("the {stage} stage: {problem}"));
                chains
                    .get(stage)
                    .into_iter()
                    .flatten()
                    .for_each(|mount| _ = fresh.remove(&*mount.name));
            }
            (Err(_), _) => attempts.extend(stages.iter().map(|&stage| vec![stage])),
        }
    }

    applied.definitions.retain(|name, _| catalog.known().contains(name.as_str()));
    applied.definitions.extend(fresh.iter().map(|(name, mount)| (name.clone(), Spec::of(mount))));
    if applied != old {
        let mut book = ledger.book.clone();
        book.applied = applied;
        desk.enact(ledger, book, false).await?;
    }
    Ok(())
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
