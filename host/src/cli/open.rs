//! Opens what the flags that several commands share name: the files of settings, and the daemon.

use anyhow::Result;
use haggle_api::client::ApiClient;
use haggle_catalog::{Catalog, sandbox};
use haggle_input::config::Config;
use haggle_spark::Properties;

use super::{Server, Settings};
use crate::output;

impl Settings {
    /// Reads Spark's properties, and prints the warnings about them.
    pub(crate) fn properties(&self) -> Result<Properties> {
        let properties = haggle_input::properties(self.properties_file.as_deref(), &self.conf)?;
        for warning in properties.warnings() {
            output::warn(&warning);
        }
        Ok(properties)
    }

    /// Reads the config file and Spark's properties for a command that runs policies without a
    /// daemon, and prints the warnings about them.
    pub(crate) fn catalog(&self) -> Result<Catalog> {
        let properties = self.properties()?;
        let config = Config::read(self.config.as_deref())?;
        if let Some(path) = &config.path {
            output::warn_about(path, &config.warnings);
        }
        Ok(Catalog { sandbox: sandbox(None)?, config, properties })
    }
}

impl Server {
    /// Builds a client of the daemon's API, with the token if there is one.
    pub(crate) fn client(&self) -> Result<ApiClient> {
        let token = haggle_input::token(self.token_file.as_deref())?;
        ApiClient::new(&self.server, token.as_deref())
    }
}
