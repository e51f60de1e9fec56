//! Parsers of flags' values.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};

use clap::builder::{PathBufValueParser, TypedValueParser};
use haggle_input::source::FILE_SCHEME;
use haggle_model::Options;
use haggle_model::policy::Stage;
use haggle_resources::{Scalar, units};
use ipnet::IpNet;

/// Parses a value that may hold a password, which clap's own errors would repeat.
#[derive(Clone)]
pub(super) struct Quietly<T>(std::marker::PhantomData<fn() -> T>);

impl<T> Default for Quietly<T> {
    fn default() -> Self {
        Self(std::marker::PhantomData)
    }
}

impl<T> TypedValueParser for Quietly<T>
where
    T: std::str::FromStr<Err = haggle_client::Error> + Clone + Send + Sync + 'static,
{
    type Value = T;

    fn parse_ref(
        &self,
        _: &clap::Command,
        flag: Option<&clap::Arg>,
        value: &std::ffi::OsStr,
    ) -> Result<T, clap::Error> {
        let flag = flag.and_then(clap::Arg::get_long).unwrap_or_default();
        let error = |error: String| {
            clap::Error::raw(
                clap::error::ErrorKind::ValueValidation,
                format!("--{flag}: {error}\n"),
            )
        };
        let text = value_or_file(&value.to_string_lossy()).map_err(error)?;
        text.parse().map_err(|cause: T::Err| error(cause.to_string()))
    }
}

/// A value, or `file://PATH` for the line in that file, as Mesos' flags take it.
pub(super) fn value_or_file(text: &str) -> Result<String, String> {
    match text.trim().strip_prefix(FILE_SCHEME) {
        Some(path) => haggle_input::secret(Path::new(path)).map_err(|error| format!("{error:#}")),
        None => Ok(text.to_owned()),
    }
}

/// Parses the path of a file to read, which may start with `file://`.
pub(super) fn file() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().map(|path| {
        let bare = path.to_str().and_then(|text| text.strip_prefix(FILE_SCHEME)).map(PathBuf::from);
        bare.unwrap_or(path)
    })
}

pub(super) fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .ok_or("it has no `=`")
}

/// The help for an argument that is a stage, such as `constraint, partition or decline`.
pub(super) fn stage_names() -> String {
    let names: Vec<&str> = Stage::all().map(Stage::name).collect();
    match names.split_last() {
        Some((last, others)) => format!("{} or {last}", others.join(", ")),
        None => String::new(),
    }
}

pub(super) fn stage_choice(text: &str) -> Result<(Stage, Vec<String>), String> {
    let (stage, policies) = pair(text)?;
    let policies = policies.split(',').map(str::trim).filter(|name| !["", "none"].contains(name));
    Ok((stage.trim().parse()?, policies.map(str::to_owned).collect()))
}

pub(super) fn settings(text: &str) -> Result<Options, String> {
    serde_json::from_str(text).map_err(|error| format!("it must be a JSON object: {error}"))
}

pub(super) fn socket_address(text: &str) -> Result<SocketAddr, String> {
    let addresses = text.to_socket_addrs().map_err(|error| format!("write HOST:PORT ({error})"))?;
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "the host has no address".to_owned())
}

pub(super) fn network(text: &str) -> Result<IpNet, &'static str> {
    let single = |_| text.trim().parse::<std::net::IpAddr>().map(IpNet::from);
    text.trim()
        .parse()
        .or_else(single)
        .map_err(|_| "write a network such as 10.0.0.0/8, or an address")
}

pub(super) fn record_limit(text: &str) -> Result<Scalar, String> {
    let limit = units::mebibytes(text).map_err(|error| error.to_string())?;
    // Each segment has the policies' bytes, and the stock ones take 1 MiB.
    if limit >= Scalar::whole(16) { Ok(limit) } else { Err("it must be at least 16m".to_owned()) }
}
