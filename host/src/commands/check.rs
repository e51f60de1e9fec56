//! `haggle check`.

use anyhow::Result;
use haggle_engine::policy::Stage;

use crate::catalog::Catalog;
use crate::cli::Settings;
use crate::output;

/// Does all that a daemon would do with the file before it subscribes.
pub(super) fn run(settings: &Settings) -> Result<()> {
    let catalog = Catalog::read(settings)?;
    haggle_spark::Dispatcher::new(catalog.properties.clone())?;
    let regime = catalog.regime()?;
    for mount in regime.policies.stage(Stage::Reservation).iter().filter(|mount| !mount.is_silent())
    {
        mount
            .check_appetite(crate::clock::now(), &[])
            .map_err(|error| catalog.place(&mount.name, error.into()))?;
    }
    let names = |stage| {
        Vec::from_iter(regime.policies.stage(stage).iter().map(|mount| &*mount.name)).join(", ")
    };
    let stages = Stage::ALL.map(|stage| (stage.name(), Some(names(stage))));
    output::facts(
        stages.into_iter().chain([("gateway", Some(output::count(regime.rules.len(), "rule")))]),
    )?;
    Ok(output::line("It is usable.")?)
}
