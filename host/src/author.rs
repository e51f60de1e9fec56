//! `haggle policy new`, `build`, `test` and `inspect`: everything an author needs besides the
//! language's own tools. The WIT and the SDKs are in the binary.

mod build;
mod cases;
mod conformance;
mod scaffold;

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use haggle_model::policy::{ConfiguredPolicy, Manifest};
use haggle_model::text::count;
use serde::Serialize;

use self::build::Project;
use self::cases::Cases;
use crate::catalog::Catalog;
use crate::cli::{AuthorCommand, Settings};
use crate::{RequestError, output};

pub(crate) fn run(command: AuthorCommand) -> Result<()> {
    match command {
        AuthorCommand::New { name, stage, lang } => {
            let source = scaffold::create(&name, stage, lang)?;
            Ok(output::line(&format!(
                "Made {name}/. Edit {source} and cases.toml there, and run `haggle policy test`."
            ))?)
        }
        AuthorCommand::Build { folder } => Project::open(&folder)?.build().map(drop),
        AuthorCommand::Test { policy, cases } => test(&policy, cases.as_deref()),
        AuthorCommand::Inspect { policy, json } => {
            inspect(&Catalog::read(&Settings::default())?.argument(&policy)?, json)
        }
    }
}

fn test(policy: &str, cases: Option<&Path>) -> Result<()> {
    let (catalog, folder) = (Catalog::read(&Settings::default())?, Path::new(policy));
    let own = Some(folder.join("cases.toml")).filter(|path| path.is_file());
    let cases = cases.or(own.as_deref()).map(Cases::read).transpose()?.unwrap_or_default();
    let policy = match folder.is_dir() {
        true => catalog.argument(&Project::open(folder)?.up_to_date()?.to_string_lossy())?,
        false => catalog.argument(policy)?,
    };
    let policy = ConfiguredPolicy { limits: cases.limits, ..policy };
    let defaults = catalog.policies(&[])?;
    let mut checks = Vec::new();
    let prepared_cases = cases.prepare_all(&policy, &defaults)?;
    checks.extend(
        prepared_cases
            .iter()
            .filter(|prepared| prepared.name.is_some())
            .map(|prepared| (prepared.title(), prepared.check())),
    );
    checks.extend(
        conformance::check(&prepared_cases)
            .into_iter()
            .map(|(name, result)| (name.to_owned(), result)),
    );
    for (name, result) in &checks {
        output::line(&match result {
            Ok(()) => format!("ok      {name}"),
            Err(why) => {
                format!("FAILED  {name}\n        {}", haggle_model::text::one_line(why, 1000))
            }
        })?;
    }
    match checks.iter().filter(|check| check.1.is_err()).count() {
        0 => Ok(()),
        failed => Err(RequestError::Refused(format!("{} failed", count(failed, "check"))).into()),
    }
}

fn inspect(policy: &ConfiguredPolicy, json: bool) -> Result<()> {
    #[derive(Serialize)]
    struct Inspection<'a> {
        #[serde(flatten)]
        manifest: &'a Manifest,
        digest: &'a str,
        size: usize,
    }

    let component = Arc::clone(&policy.component);
    let (manifest, digest, size) =
        (component.manifest(), component.digest(), component.bytes().len());
    if json {
        return output::json(&Inspection { manifest, digest, size });
    }
    let facts = [
        ("name", manifest.name.clone()),
        ("version", manifest.version.clone()),
        ("description", manifest.description.clone()),
        ("stages", Vec::from_iter(manifest.stages.iter().map(|stage| stage.name())).join(", ")),
        ("digest", digest.to_owned()),
        ("size", format!("{size} bytes")),
    ];
    let keys = [("setting", &manifest.settings), ("job key", &manifest.job_keys)];
    let keys = keys.into_iter().flat_map(|(kind, keys)| {
        keys.iter().map(move |(key, help)| (kind, format!("{key}: {help}")))
    });
    Ok(output::facts(
        facts
            .into_iter()
            .chain(keys)
            .map(|(name, value)| (name, Some(value).filter(|it| !it.is_empty()))),
    )?)
}
