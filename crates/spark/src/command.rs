//! A driver's command: the shell line that runs `spark-submit`, its files and its environment.

use std::collections::BTreeMap;

use haggle_mesos::proto::command_info::Uri;
use haggle_mesos::proto::environment::Variable;
use haggle_mesos::proto::{CommandInfo, Environment};
use haggle_resources::Scalar;

use crate::drivers::MASTER_PLACEHOLDER;
use crate::{Dispatcher, Properties, SparkError, Submission};

/// Linux refuses a longer argument, and the whole line is one argument to `sh -c`. This leaves
/// room for the master's address.
const MAX_LINE: usize = 127 << 10;

/// Properties that describe the submission rather than the application, or that a flag replaces.
/// A driver gets its secrets from Mesos, so they have no place on a command line.
const WITHHELD: [&str; 4] =
    ["spark.jars", "spark.master", "spark.submit.deployMode", "spark.mesos.driver.secret.values"];

pub(crate) struct Launch<'a> {
    pub(crate) dispatcher: &'a Dispatcher,
    pub(crate) submission: &'a Submission,
    pub(crate) cores: Scalar,
    pub(crate) heap: u64,
}

/// A file that the application needs.
#[derive(PartialEq)]
enum File {
    /// Mesos puts it in the sandbox.
    Fetched(String),
    /// It is on the agent already, or in the image.
    InPlace(String),
}

impl Launch<'_> {
    pub(crate) fn command(&self) -> Result<CommandInfo, SparkError> {
        let Submission { properties, app_resource, app_args, .. } = self.submission;
        let in_container =
            |mode: &str| ["host", "container"].contains(&mode).then_some(mode == "container");
        let mode = properties.read(
            "spark.mesos.appJar.local.resolution.mode",
            "`host` or `container`",
            in_container,
        )?;
        let application = match app_resource.strip_prefix("local://") {
            Some(path) if mode == Some(true) => File::InPlace(path.to_owned()),
            _ => File::Fetched(fetchable(app_resource)),
        };
        // spark-submit lists the application among its jars.
        let listed =
            |key| properties.list(key).into_iter().filter(|uri| uri != app_resource).map(File::of);
        let mut jars: Vec<File> = listed("spark.jars").collect();
        jars.retain(|jar| *jar != application);
        let py_files: Vec<File> = listed("spark.submit.pyFiles").collect();

        let (program, sandbox) = self.program()?;
        let mut line = vec![program, format!("--master {MASTER_PLACEHOLDER}")];
        for (flag, value) in self.options()? {
            line.extend([flag.to_owned(), quote(&value)?]);
        }
        for (flag, files) in [("--jars", &jars), ("--py-files", &py_files)] {
            let paths =
                files.iter().map(|file| file.word(sandbox)).collect::<Result<Vec<_>, _>>()?;
            line.extend((!paths.is_empty()).then(|| format!("{flag} {}", paths.join(","))));
        }
        line.push(application.word(sandbox)?);
        for argument in app_args {
            line.push(quote(argument)?);
        }
        let line = line.join(" ");
        if line.len() > MAX_LINE {
            return Err(SparkError::Other(
                "the driver's command line would be over Linux's limit of 128 KiB".to_owned(),
            ));
        }
        Ok(CommandInfo {
            value: Some(line.into()),
            uris: self.uris(&application, jars.iter().chain(&py_files))?,
            environment: Some(self.environment()?),
            ..CommandInfo::default()
        })
    }

    /// The start of the line, and how the sandbox is spelled from where that leaves the shell.
    fn program(&self) -> Result<(String, &'static str), SparkError> {
        let properties = &self.submission.properties;
        let paths = ["spark.executor.extraLibraryPath", "spark.driver.extraLibraryPath"];
        let paths: Vec<&str> = paths.into_iter().filter_map(|key| properties.text(key)).collect();
        let libraries = match paths.is_empty() {
            true => String::new(),
            false => format!(
                "LD_LIBRARY_PATH={}\"${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}\" ",
                quote(&paths.join(":"))?
            ),
        };
        if properties.text("spark.mesos.executor.docker.image").is_some() {
            return Ok((format!("{libraries}./bin/spark-submit"), "\"$MESOS_SANDBOX\""));
        }
        if let Some(archive) = self.archive() {
            let stem = file_name(archive).split('.').next().unwrap_or_default();
            // The last slash keeps the archive itself from matching.
            return Ok((format!("cd ./{}*/ && {libraries}bin/spark-submit", quote(stem)?), ".."));
        }
        let home = properties
            .text("spark.mesos.executor.home")
            .or(self.dispatcher.properties.text("spark.home"));
        let home = home.ok_or_else(|| {
            let keys = "`spark.mesos.executor.home`, `spark.executor.uri` or `spark.mesos.executor.docker.image`";
            SparkError::Other(format!("nothing says where Spark is; set {keys}, or give haggle `spark.home`"))
        })?;
        Ok((format!("{libraries}{}", quote(&format!("{home}/bin/spark-submit"))?), "."))
    }

    /// Flags and their values. Sizes and cores are rewritten to what `spark-submit` reads as meant.
    fn options(&self) -> Result<Vec<(&'static str, String)>, SparkError> {
        let Submission { properties, main_class, .. } = self.submission;
        let defaults = self.dispatcher.properties.under("spark.mesos.dispatcher.driverDefault.");
        let mut conf =
            Properties(defaults.map(|(key, value)| (key.to_owned(), value.to_owned())).collect());
        conf.0.extend(properties.0.clone());
        conf.0.retain(|key, _| !WITHHELD.contains(&key.as_str()));
        if let Some(key) = conf.0.keys().find(|key| key.contains('=')) {
            return Err(SparkError::Other(format!(
                "the property `{}` has `=` in its name",
                key.escape_debug()
            )));
        }
        let cores = self.cores.get().div_ceil(1000).to_string();
        conf.0.entry("spark.driver.cores".to_owned()).and_modify(|value| value.clone_from(&cores));
        for key in ["spark.driver.memory", "spark.executor.memory"] {
            let bare = conf.0.get_mut(key).filter(|value| value.trim().parse::<u64>().is_ok());
            bare.into_iter().for_each(|value| *value = format!("{}m", value.trim()));
        }

        let given = |key: &str| {
            conf.text(key).filter(|_| properties.0.contains_key(key)).map(str::to_owned)
        };
        let flags = [
            ("--name", properties.0.get("spark.app.name").cloned()),
            ("--driver-cores", Some(cores)),
            ("--driver-memory", Some(format!("{}M", self.heap))),
            ("--class", Some(main_class.clone()).filter(|class| !class.is_empty())),
            ("--executor-memory", given("spark.executor.memory")),
            ("--total-executor-cores", given("spark.cores.max")),
        ];
        let flags = flags.into_iter().filter_map(|(flag, value)| Some((flag, value?)));
        Ok(flags
            .chain(conf.0.iter().map(|(key, value)| ("--conf", format!("{key}={value}"))))
            .collect())
    }

    fn uris<'a>(
        &self,
        application: &File,
        libraries: impl Iterator<Item = &'a File>,
    ) -> Result<Vec<Uri>, SparkError> {
        let (own, properties) = (&self.dispatcher.properties, &self.submission.properties);
        let cache = own.flag("spark.mesos.fetcherCache.enable")?
            || properties.flag("spark.mesos.fetcherCache.enable")?;
        let uri = |value: String| Uri { value: value.into(), cache: Some(cache), ..Uri::default() };
        // From its cache, the fetcher would unpack a zip instead of copying it.
        let intact = |file: &File| match file {
            File::Fetched(value) => {
                Some(Uri { extract: cache.then_some(false), ..uri(value.clone()) })
            }
            File::InPlace(_) => None,
        };
        let extra = [own, properties]
            .into_iter()
            .flat_map(|properties| properties.list("spark.mesos.uris"));
        let mut uris = Vec::from_iter(intact(application));
        uris.extend(extra.map(fetchable).map(uri));
        uris.extend(libraries.filter_map(intact));
        uris.extend(self.archive().map(fetchable).map(uri));
        Ok(uris)
    }

    fn environment(&self) -> Result<Environment, SparkError> {
        let mut variables: BTreeMap<&str, &str> =
            self.submission.properties.under("spark.mesos.driverEnv.").collect();
        variables.extend(
            self.submission.environment.iter().map(|(name, value)| (name.as_str(), value.as_str())),
        );
        let unusable = |(name, value): &(&&str, &&str)| {
            name.is_empty() || name.contains(['=', '\0']) || value.contains('\0')
        };
        if let Some((name, _)) = variables.iter().find(unusable) {
            return Err(SparkError::Other(format!(
                "`{}` cannot be an environment variable",
                name.escape_debug()
            )));
        }
        Ok(Environment {
            variables: variables
                .into_iter()
                .map(|(name, value)| Variable::new(name, value))
                .collect(),
        })
    }

    fn archive(&self) -> Option<&str> {
        let from_environment =
            || self.submission.environment.get("SPARK_EXECUTOR_URI").map(String::as_str);
        self.submission.properties.text("spark.executor.uri").or_else(from_environment)
    }
}

impl File {
    fn of(uri: &str) -> Self {
        if uri.starts_with("local:") {
            Self::InPlace(uri.to_owned())
        } else {
            Self::Fetched(fetchable(uri))
        }
    }

    /// Its path as a shell word.
    fn word(&self, sandbox: &str) -> Result<String, SparkError> {
        match self {
            Self::Fetched(uri) => Ok(format!("{sandbox}/{}", quote(file_name(uri))?)),
            Self::InPlace(path) => quote(path),
        }
    }
}

/// `word` as the shell must see it to pass it on byte for byte.
pub(crate) fn quote(word: &str) -> Result<String, SparkError> {
    let quoted = shlex::try_quote(word).map(Into::into);
    quoted
        .map_err(|_| SparkError::Other("a NUL character cannot be passed to a program".to_owned()))
}

/// Mesos' fetcher knows neither `file:/a%20b`, as `spark-submit` writes it, nor `local:`.
fn fetchable(uri: &str) -> String {
    match uri.strip_prefix("file:").or(uri.strip_prefix("local:")) {
        Some(path) => {
            let path = path.strip_prefix("//").filter(|rest| rest.starts_with('/')).unwrap_or(path);
            percent_encoding::percent_decode_str(path).decode_utf8_lossy().into_owned()
        }
        None => uri.to_owned(),
    }
}

fn file_name(uri: &str) -> &str {
    uri.rsplit('/').next().unwrap_or(uri)
}
