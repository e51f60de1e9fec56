//! Finds the daemon's principal and secret: in its flags, or wherever Spark's dispatcher would look.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use haggle_client::Credentials;
use haggle_input::source;
use haggle_spark::Properties;

use crate::cli::Serve;

/// The framework's principal. The flag wins, then a setting that holds the principal, and then a
/// setting that names a file.
pub(super) fn principal(arguments: &Serve, properties: &Properties) -> Result<Option<String>> {
    if let Some(principal) = &arguments.principal {
        return Ok(Some(principal.clone()));
    }
    match setting(properties, "spark.mesos.principal", "SPARK_MESOS_PRINCIPAL") {
        Some(principal) => Ok(Some(principal)),
        None => {
            read_named_file(properties, "spark.mesos.principal.file", "SPARK_MESOS_PRINCIPAL_FILE")
        }
    }
}

/// The principal's secret. The flag wins over a property, and a property over an environment
/// variable. Of the two properties, the one that names a file wins.
pub(super) fn secret(arguments: &Serve, properties: &Properties) -> Result<Option<String>> {
    const FILE_PROPERTY: &str = "spark.mesos.secret.file";
    if let Some(path) = &arguments.secret_file {
        return haggle_input::secret(path).map(Some);
    }
    match setting(properties, "spark.mesos.secret", "SPARK_MESOS_SECRET") {
        Some(secret) if properties.get(FILE_PROPERTY).is_none() => Ok(Some(secret)),
        _ => read_named_file(properties, FILE_PROPERTY, "SPARK_MESOS_SECRET_FILE"),
    }
}

/// What the daemon logs in to the agents with, if anything.
pub(super) fn for_agents(arguments: &Serve) -> Result<Option<Credentials>> {
    let Some(path) = &arguments.agent_credential else { return Ok(None) };
    let mut all = haggle_input::credentials::read(path).context("--agent-credential")?;
    ensure!(
        all.len() == 1,
        "--agent-credential: {} must have one principal, and has {}",
        path.display(),
        all.len()
    );
    Ok(all.pop())
}

/// The value of a property, or else of an environment variable.
fn setting(properties: &Properties, property: &str, variable: &str) -> Option<String> {
    let from_environment = || env::var(variable).ok().filter(|value| !value.is_empty());
    properties.get(property).map(str::to_owned).or_else(from_environment)
}

/// Reads the one-line file that a property names, or else that an environment variable names.
fn read_named_file(
    properties: &Properties,
    property: &str,
    variable: &str,
) -> Result<Option<String>> {
    let Some(file) = setting(properties, property, variable) else { return Ok(None) };
    let origin = if properties.get(property).is_some() { property } else { variable };
    let path = PathBuf::from(file.strip_prefix(source::FILE_SCHEME).unwrap_or(&file));
    haggle_input::secret(&path).context(origin.to_owned()).map(Some)
}
