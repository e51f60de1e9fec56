//! Images, volumes, port maps, networks and labels.

use haggle_mesos::proto::container_info::docker_info::PortMapping;
use haggle_mesos::proto::volume::Mode;
use haggle_mesos::proto::{ContainerInfo, Labels, NetworkInfo, Parameter, Volume};

use crate::{Properties, SparkError};

pub(crate) fn describe(properties: &Properties) -> Result<ContainerInfo, SparkError> {
    let image = properties.text("spark.mesos.executor.docker.image").map(str::to_owned);
    let force_pull = properties.flag("spark.mesos.executor.docker.forcePullImage")?;
    let is_docker = |name: &str| ["docker", "mesos"].contains(&name).then_some(name == "docker");
    let docker = properties.read("spark.mesos.containerizer", "`docker` or `mesos`", is_docker)?;

    let mut container = match image.clone().filter(|_| docker != Some(false)) {
        Some(image) => ContainerInfo::docker(image.into(), force_pull),
        None => ContainerInfo::mesos(image.as_ref().map(Into::into), force_pull),
    };
    if let Some(docker) = &mut container.docker {
        let form = "a list of `HOST_PORT:CONTAINER_PORT[:tcp|:udp]`";
        docker.port_mappings =
            items(properties, "spark.mesos.executor.docker.portmaps", form, port_mapping)?;
        docker.parameters = items(
            properties,
            "spark.mesos.executor.docker.parameters",
            "a list of `KEY=VALUE`",
            |item| {
                item.split_once('=')
                    .map(|(key, value)| Parameter { key: key.into(), value: value.into() })
            },
        )?;
    }
    if image.is_some() {
        let form = "a list of `[HOST_PATH:]CONTAINER_PATH[:ro|:rw]`";
        container.volumes = items(properties, "spark.mesos.executor.docker.volumes", form, volume)?;
    }
    if let Some(name) = properties.text("spark.mesos.network.name") {
        let labels = labels(properties, "spark.mesos.network.labels")?;
        container.network_infos.push(NetworkInfo {
            name: Some(name.into()),
            labels,
            ..NetworkInfo::default()
        });
    }
    Ok(container)
}

/// `key:value,key:value`, in which a backslash protects a comma or a colon.
pub(crate) fn labels(properties: &Properties, key: &str) -> Result<Option<Labels>, SparkError> {
    let labels = properties.read(key, "a list of `KEY:VALUE`", |text| {
        let unescape = |text: &String| text.replace("\\,", ",").replace("\\:", ":");
        let entries = split_unescaped(text, ',').into_iter().filter(|entry| !entry.is_empty());
        let pairs = entries.map(|entry| match split_unescaped(&entry, ':').as_slice() {
            [key, value] => Some((unescape(key), unescape(value))),
            _ => None,
        });
        pairs.collect::<Option<Labels>>()
    })?;
    Ok(labels.filter(|labels| !labels.labels.is_empty()))
}

fn split_unescaped(text: &str, separator: char) -> Vec<String> {
    let mut parts = Vec::<String>::new();
    for piece in text.split(separator) {
        match parts.last_mut().filter(|last| last.ends_with('\\')) {
            Some(last) => last.extend([separator].into_iter().chain(piece.chars())),
            None => parts.push(piece.to_owned()),
        }
    }
    parts
}

fn items<T>(
    properties: &Properties,
    key: &str,
    form: &'static str,
    item: fn(&str) -> Option<T>,
) -> Result<Vec<T>, SparkError> {
    let read = |_: &str| properties.list(key).into_iter().map(item).collect();
    Ok(properties.read(key, form, read)?.unwrap_or_default())
}

fn port_mapping(item: &str) -> Option<PortMapping> {
    let (host, container, protocol) = match *item.split(':').collect::<Vec<_>>().as_slice() {
        [host, container] => (host, container, "tcp"),
        [host, container, protocol] => (host, container, protocol),
        _ => return None,
    };
    let port = |text: &str| text.parse::<u16>().ok().map(u32::from);
    Some(PortMapping {
        host_port: port(host)?,
        container_port: port(container)?,
        protocol: Some(protocol.into()),
    })
}

fn volume(item: &str) -> Option<Volume> {
    let (paths, mode) = match item.strip_suffix(":ro") {
        Some(paths) => (paths, Mode::Ro),
        None => (item.strip_suffix(":rw").unwrap_or(item), Mode::Rw),
    };
    let (host_path, path) = match *paths.split(':').collect::<Vec<_>>().as_slice() {
        [path] => (None, path),
        [host, path] => (Some(host.to_owned()), path),
        _ => return None,
    };
    Some(Volume {
        container_path: path.into(),
        host_path: host_path.map(Into::into),
        mode: mode.into(),
        ..Volume::default()
    })
}
