//! A driver's secrets, which Mesos hands over as environment variables or as files. No error
//! message quotes a secret.

use haggle_mesos::proto::environment::{Variable, variable};
use haggle_mesos::proto::{CommandInfo, ContainerInfo, Secret, Volume, secret, volume};

use crate::error::SparkError;
use crate::properties::Properties;

/// The property that lists secrets by their names in the cluster's secret store.
const NAMES: &str = "spark.mesos.driver.secret.names";
/// The property that lists the secrets' values themselves.
const VALUES: &str = "spark.mesos.driver.secret.values";
/// The property that lists an environment variable for each secret.
const VARIABLES: &str = "spark.mesos.driver.secret.envkeys";
/// The property that lists a path in the container for each secret.
const FILES: &str = "spark.mesos.driver.secret.filenames";

/// Adds the secrets in `properties` to a driver's environment, to its volumes, or to both.
pub(crate) fn attach(
    properties: &Properties,
    command: &mut CommandInfo,
    container: &mut ContainerInfo,
) -> Result<(), SparkError> {
    let secrets = secrets(properties)?;
    let variable_names = targets(properties, VARIABLES, secrets.len())?;
    let paths = targets(properties, FILES, secrets.len())?;
    if !secrets.is_empty() && variable_names.is_empty() && paths.is_empty() {
        return Err(SparkError::other(format!("secrets need `{VARIABLES}` or `{FILES}`")));
    }

    let environment = command.environment.get_or_insert_default();
    for (name, secret) in variable_names.into_iter().zip(&secrets) {
        environment.variables.push(secret_variable(name, secret.clone()));
    }
    for (path, secret) in paths.into_iter().zip(secrets) {
        container.volumes.push(secret_volume(path, secret));
    }
    Ok(())
}

fn secrets(properties: &Properties) -> Result<Vec<Secret>, SparkError> {
    let names = properties.list(NAMES);
    let values = properties.list(VALUES);
    if !names.is_empty() && !values.is_empty() {
        return Err(SparkError::other(format!("set `{NAMES}` or `{VALUES}`, not both")));
    }
    Ok(names.into_iter().map(by_name).chain(values.into_iter().map(by_value)).collect())
}

/// The variables or paths that the property `key` lists: none, or one for each secret.
fn targets<'a>(
    properties: &'a Properties,
    key: &str,
    secret_count: usize,
) -> Result<Vec<&'a str>, SparkError> {
    let targets = properties.list(key);
    let count = targets.len();
    if count != 0 && count != secret_count {
        let message = format!("`{key}` has {count} entries for {secret_count} secrets");
        return Err(SparkError::other(message));
    }
    Ok(targets)
}

fn by_name(name: &str) -> Secret {
    let reference = Some(secret::Reference { name: name.into(), key: None });
    Secret { r#type: Some(secret::Type::Reference.into()), reference, value: None }
}

fn by_value(value: &str) -> Secret {
    let value = Some(secret::Value { data: value.as_bytes().to_vec() });
    Secret { r#type: Some(secret::Type::Value.into()), reference: None, value }
}

fn secret_variable(name: &str, secret: Secret) -> Variable {
    Variable {
        name: name.into(),
        r#type: Some(variable::Type::Secret.into()),
        secret: Some(Box::new(secret)),
        value: None,
    }
}

fn secret_volume(path: &str, secret: Secret) -> Volume {
    let source = volume::Source {
        r#type: Some(volume::source::Type::Secret.into()),
        secret: Some(secret),
        ..volume::Source::default()
    };
    Volume {
        container_path: path.into(),
        mode: volume::Mode::Ro.into(),
        source: Some(source),
        ..Volume::default()
    }
}
