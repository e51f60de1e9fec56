//! `haggle state`.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use haggle_engine::{SchedulerChange, SchedulerMeta};
use haggle_model::text::count;
use haggle_store::{Batch, Election, Entries, Loaded, StateDir, Store, backup};
use haggle_util::{RequestError, clock};
use http::Method;

use crate::cli::{StateCommand, StoreChoice};
use crate::output;

const MAX_BACKUP: usize = 4 << 30;

/// Long enough for the session of a daemon that has just been killed to expire.
const ELECTION: Duration = Duration::from_secs(30);

pub(super) async fn run(command: StateCommand) -> Result<()> {
    match command {
        StateCommand::Backup { file, store, server } => {
            let bytes = if store.state_dir.is_some() || store.state_zk.is_some() {
                if let Some(folder) =
                    store.state_dir.as_deref().filter(|folder| !StateDir::has_state(folder))
                {
                    anyhow::bail!("there is no state in {}", folder.display());
                }
                backup::encode(with_store(store, |store| Ok(store.read()?)).await?)
            } else {
                server
                    .client()?
                    .send(Method::GET, "/v1/backup", "text/plain", Default::default())
                    .await?
                    .into()
            };
            let jobs = count_jobs(backup::decode(&String::from_utf8_lossy(&bytes))?)?;
            if file == Path::new("-") {
                return Ok(std::io::stdout().write_all(&bytes)?);
            }
            write_private(&file, &bytes)
                .with_context(|| format!("cannot write {}", file.display()))?;
            output::line(&format!(
                "Backed up {jobs} to {}. It holds their secrets.",
                file.display()
            ))?;
        }
        StateCommand::Restore { file, store } => {
            let place = || file.display().to_string();
            let mut entries =
                backup::decode(&haggle_input::read_text(&file, MAX_BACKUP)?).with_context(place)?;
            haggle_store::migrate(&mut entries).with_context(place)?;
            let Loaded { scheduler, .. } = Loaded::decode(entries.clone()).with_context(place)?;
            let (jobs, mut batch) = (count(scheduler.jobs.len(), "job"), Batch::from(entries));
            batch.add_scheduler_change(SchedulerChange::Meta(SchedulerMeta {
                restored: Some(clock::now().0 / 1000),
                ..scheduler.meta
            }));
            with_store(store, move |store| {
                let occupied = RequestError::Refused(
                    "there is state there already; restore into a new folder or path".to_owned(),
                );
                ensure!(store.read()?.into_keys().eq(["format"]), occupied);
                Ok(store.write(&batch)?)
            })
            .await?;
            output::line(&format!("Restored {jobs}."))?;
        }
    }
    Ok(())
}

/// Does `work` while no daemon can use the store.
async fn with_store<T: Send + 'static>(
    choice: StoreChoice,
    work: impl FnOnce(&mut dyn Store) -> Result<T> + Send + 'static,
) -> Result<T> {
    let Some(address) = choice.state_zk else {
        let folder = StateDir::lock(&choice.state_dir.unwrap_or_default())
            .map_err(RequestError::unavailable)?;
        return work(&mut *folder.open()?);
    };
    let candidacy = Election::enter(&address, Duration::from_secs(10), b"{}")
        .await
        .map_err(RequestError::unavailable)?;
    let in_use = |_| RequestError::Refused(format!("a daemon is using {address}"));
    let lease = tokio::time::timeout(ELECTION, candidacy.win(|_| {})).await.map_err(in_use)??;
    let mut store = lease.store(false);
    let result = tokio::task::spawn_blocking(move || work(&mut *store)).await?;
    lease.resign().await;
    result
}

/// Decoding them shows that this haggle could start on them.
fn count_jobs(entries: Entries) -> Result<String> {
    let loaded = Loaded::decode(entries)?;
    Ok(count(loaded.scheduler.jobs.len(), "job"))
}

/// The file appears whole, and replaces nothing.
fn write_private(path: &Path, bytes: &[u8]) -> Result<()> {
    let folder =
        path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));

    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist_noclobber(path).map_err(|failure| failure.error)?;
    Ok(())
}
