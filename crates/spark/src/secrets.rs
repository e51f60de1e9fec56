//! A driver's secrets, which Mesos hands over as variables or files. No error quotes one.

use haggle_mesos::proto::environment::{Variable, variable};
use haggle_mesos::proto::{CommandInfo, ContainerInfo, Secret, Volume, secret, volume};

use crate::{Properties, SparkError};

const NAMES: &str = "spark.mesos.driver.secret.names";
const VALUES: &str = "spark.mesos.driver.secret.values";
const VARIABLES: &str = "spark.mesos.driver.secret.envkeys";
const FILES: &str = "spark.mesos.driver.secret.filenames";

pub(crate) fn attach(
    properties: &Properties,
    command: &mut CommandInfo,
    container: &mut ContainerInfo,
) -> Result<(), SparkError> {
    let (names, values) = (properties.list(NAMES), properties.list(VALUES));
    if !names.is_empty() && !values.is_empty() {
        return Err(SparkError::Other(format!("set `{NAMES}` or `{VALUES}`, not both")));
    }
    let secrets: Vec<Secret> =
        names.into_iter().map(by_name).chain(values.into_iter().map(by_value)).collect();
    let targets = |key| match properties.list(key) {
        targets if targets.is_empty() || targets.len() == secrets.len() => {
            Ok(targets.into_iter().zip(secrets.clone()))
        }
        targets => Err(SparkError::Other(format!(
            "`{key}` has {} entries for {} secrets",
            targets.len(),
            secrets.len()
        ))),
    };
    let (variables, files) = (targets(VARIABLES)?, targets(FILES)?);
    if !secrets.is_empty() && variables.len() + files.len() == 0 {
        return Err(SparkError::Other(format!("secrets need `{VARIABLES}` or `{FILES}`")));
    }

    command.environment.get_or_insert_default().variables.extend(variables.map(
        |(name, secret)| Variable {
            name: name.into(),
            r#type: Some(variable::Type::Secret.into()),
            secret: Some(Box::new(secret)),
            value: None,
        },
    ));
    container.volumes.extend(files.map(|(path, secret)| {
        let r#type = Some(volume::source::Type::Secret.into());
        let source = volume::Source { r#type, secret: Some(secret), ..volume::Source::default() };
        Volume {
            container_path: path.into(),
            mode: volume::Mode::Ro.into(),
            source: Some(source),
            ..Volume::default()
        }
    }));
    Ok(())
}

fn by_name(name: &str) -> Secret {
    let reference = Some(secret::Reference { name: name.into(), key: None });
    Secret { r#type: Some(secret::Type::Reference.into()), reference, value: None }
}

fn by_value(value: &str) -> Secret {
    let value = Some(secret::Value { data: value.as_bytes().to_vec() });
    Secret { r#type: Some(secret::Type::Value.into()), reference: None, value }
}
