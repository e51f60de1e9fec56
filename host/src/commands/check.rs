//! `haggle check`.

use anyhow::Result;
use haggle_engine::check_appetite;
use haggle_model::policy::Stage;
use haggle_model::text::count;

use crate::cli::Settings;
use crate::output;

/// Does all that a daemon would do with the file before it subscribes.
pub(super) fn run(settings: &Settings) -> Result<()> {
    let catalog = settings.catalog()?;
    haggle_spark::Dispatcher::new(catalog.properties.clone())?;
    let policy_set = catalog.policy_set()?;
    for policy in
        policy_set.policies.stage(Stage::Reservation).iter().filter(|policy| !policy.is_opt_in())
    {
        check_appetite(policy, haggle_util::clock::now(), &[])
            .map_err(|error| catalog.place(&policy.name, error.into()))?;
    }
    let names = |stage| {
        Vec::from_iter(policy_set.policies.stage(stage).iter().map(|policy| &*policy.name))
            .join(", ")
    };
    let stages = Stage::all().map(|stage| (stage.name(), Some(names(stage))));
    output::facts(stages.chain([("gateway", Some(count(policy_set.rules.len(), "rule")))]))?;
    Ok(output::line("It is usable.")?)
}
