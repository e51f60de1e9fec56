//! `haggle policy new`, `build`, `test` and `inspect`.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use haggle_author::{Cases, Check, Project};
use haggle_model::policy::{ConfiguredPolicy, Manifest};
use haggle_model::text::count;
use haggle_util::RequestError;
use serde::Serialize;

use crate::cli::{AuthorCommand, Settings};
use crate::output;

pub(super) fn run(command: AuthorCommand) -> Result<()> {
    match command {
        AuthorCommand::New { name, stage, lang } => {
            let source = haggle_author::create(&name, stage, lang.into())?;
            Ok(output::line(&format!(
                "Made {name}/. Edit {source} and cases.toml there, and run `haggle policy test`."
            ))?)
        }
        AuthorCommand::Build { folder } => build(&Project::open(&folder)?),
        AuthorCommand::Test { policy, cases } => test(&policy, cases.as_deref()),
        AuthorCommand::Inspect { policy, json } => {
            inspect(&Settings::default().catalog()?.argument(&policy)?, json)
        }
    }
}

fn build(project: &Project) -> Result<()> {
    let component = project.build()?;
    Ok(output::line(&format!(
        "Built {}: {} KB, sha256 {}",
        project.component().display(),
        component.bytes().len() / 1000,
        component.digest()
    ))?)
}

fn test(policy: &str, cases: Option<&Path>) -> Result<()> {
    let (catalog, folder) = (Settings::default().catalog()?, Path::new(policy));
    let own = Some(folder.join("cases.toml")).filter(|path| path.is_file());
    let cases = cases.or(own.as_deref()).map(Cases::read).transpose()?.unwrap_or_default();
    let policy = if folder.is_dir() {
        let project = Project::open(folder)?;
        if !project.is_up_to_date() {
            build(&project)?;
        }
        catalog.argument(&project.component().to_string_lossy())?
    } else {
        catalog.argument(policy)?
    };
    let checks = haggle_author::check(policy, &cases, &catalog.policies(&[])?)?;
    for Check { name, result } in &checks {
        output::line(&match result {
            Ok(()) => format!("ok      {name}"),
            Err(why) => {
                format!("FAILED  {name}\n        {}", haggle_model::text::one_line(why, 1000))
            }
        })?;
    }
    match checks.iter().filter(|check| check.result.is_err()).count() {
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
