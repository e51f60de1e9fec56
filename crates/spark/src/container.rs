//! The container and the labels that Spark's properties describe for a driver or an executor.

use haggle_mesos::proto::container_info::docker_info::PortMapping;
use haggle_mesos::proto::volume::Mode;
use haggle_mesos::proto::{ContainerInfo, Labels, NetworkInfo, Parameter, Volume};

use crate::error::SparkError;
use crate::properties::Properties;

/// The value of `spark.mesos.containerizer`, which chooses what runs an image.
#[derive(Clone, Copy, Default, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
enum Containerizer {
    #[default]
    Docker,
    Mesos,
}

/// The container that `properties` describe, with its image, volumes, port mappings and network.
pub(crate) fn container_info(properties: &Properties) -> Result<ContainerInfo, SparkError> {
    let image = properties.non_empty("spark.mesos.executor.docker.image");
    let force_pull = properties.flag("spark.mesos.executor.docker.forcePullImage")?;
    let containerizer =
        properties.read("spark.mesos.containerizer", "`docker` or `mesos`", |name| {
            name.parse::<Containerizer>().ok()
        })?;
    let mut container = match (image, containerizer.unwrap_or_default()) {
        (Some(image), Containerizer::Docker) => ContainerInfo::docker(image.into(), force_pull),
        _ => ContainerInfo::mesos(image.map(Into::into), force_pull),
    };

    if let Some(docker) = &mut container.docker {
        docker.port_mappings = properties.read_list(
            "spark.mesos.executor.docker.portmaps",
            "a list of `HOST_PORT:CONTAINER_PORT[:tcp|:udp]`",
            parse_port_mapping,
        )?;
        docker.parameters = properties.read_list(
            "spark.mesos.executor.docker.parameters",
            "a list of `KEY=VALUE`",
            parse_parameter,
        )?;
    }
    if image.is_some() {
        container.volumes = properties.read_list(
            "spark.mesos.executor.docker.volumes",
            "a list of `[HOST_PATH:]CONTAINER_PATH[:ro|:rw]`",
            parse_volume,
        )?;
    }
    if let Some(name) = properties.non_empty("spark.mesos.network.name") {
        container.network_infos.push(NetworkInfo {
            name: Some(name.into()),
            labels: labels(properties, "spark.mesos.network.labels")?,
            ..NetworkInfo::default()
        });
    }
    Ok(container)
}

/// The labels in the property `key`, or `None` if it has none.
pub(crate) fn labels(properties: &Properties, key: &str) -> Result<Option<Labels>, SparkError> {
    let labels = properties.read(key, "a list of `KEY:VALUE`", parse_labels)?;
    Ok(labels.filter(|labels| !labels.labels.is_empty()))
}

/// Parses `key:value,key:value`, in which a backslash escapes a comma or a colon.
fn parse_labels(text: &str) -> Option<Labels> {
    let unescape = |text: &str| text.replace("\\,", ",").replace("\\:", ":");
    let mut pairs = Vec::new();
    for entry in split_unescaped(text, ',') {
        if entry.is_empty() {
            continue;
        }
        match split_unescaped(&entry, ':').as_slice() {
            [key, value] => pairs.push((unescape(key), unescape(value))),
            _ => return None,
        }
    }
    Some(pairs.into_iter().collect())
}

/// Splits `text` at each `separator` that does not follow a backslash. The backslashes are kept.
fn split_unescaped(text: &str, separator: char) -> Vec<String> {
    let mut parts = Vec::<String>::new();
    for piece in text.split(separator) {
        match parts.last_mut() {
            Some(last) if last.ends_with('\\') => {
                last.push(separator);
                last.push_str(piece);
            }
            _ => parts.push(piece.to_owned()),
        }
    }
    parts
}

/// Parses `HOST_PORT:CONTAINER_PORT[:PROTOCOL]`.
fn parse_port_mapping(item: &str) -> Option<PortMapping> {
    let parts: Vec<&str> = item.split(':').collect();
    let (host_port, container_port, protocol) = match *parts.as_slice() {
        [host_port, container_port] => (host_port, container_port, "tcp"),
        [host_port, container_port, protocol] => (host_port, container_port, protocol),
        _ => return None,
    };
    Some(PortMapping {
        host_port: host_port.parse::<u16>().ok()?.into(),
        container_port: container_port.parse::<u16>().ok()?.into(),
        protocol: Some(protocol.into()),
    })
}

/// Parses `KEY=VALUE`, an option for `docker run`.
fn parse_parameter(item: &str) -> Option<Parameter> {
    let (key, value) = item.split_once('=')?;
    Some(Parameter { key: key.into(), value: value.into() })
}

/// Parses `[HOST_PATH:]CONTAINER_PATH[:ro|:rw]`.
fn parse_volume(item: &str) -> Option<Volume> {
    let (paths, mode) = match item.strip_suffix(":ro") {
        Some(paths) => (paths, Mode::Ro),
        None => (item.strip_suffix(":rw").unwrap_or(item), Mode::Rw),
    };
    let paths: Vec<&str> = paths.split(':').collect();
    let (host_path, container_path) = match *paths.as_slice() {
        [container_path] => (None, container_path),
        [host_path, container_path] => (Some(host_path), container_path),
        _ => return None,
    };
    Some(Volume {
        container_path: container_path.into(),
        host_path: host_path.map(Into::into),
        mode: mode.into(),
        ..Volume::default()
    })
}
