//! A job file's `update` table.

use haggle_model::UpdateStrategy;
use serde::Deserialize;

use super::invalid::{InvalidKey, duration_within};
use crate::quantity::Period;
use crate::whole::Whole;

/// The `update` table as it is written.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { parallel = 2 }")]
pub(super) struct UpdateTable {
    parallel: Option<Whole<u32>>,
    min_healthy: Option<Period>,
    timeout: Option<Period>,
}

impl UpdateTable {
    /// Checks the keys, and gives the others their defaults.
    pub(super) fn strategy(&self) -> Result<UpdateStrategy, InvalidKey> {
        let mut strategy = UpdateStrategy::default();
        match self.parallel {
            Some(Whole(0)) => {
                let message = "`update.parallel` must be at least 1";
                return Err(InvalidKey::new(&["update", "parallel"], message));
            }
            Some(Whole(parallel)) => strategy.parallel = parallel,
            None => {}
        }
        if let Some(min_healthy) = self.min_healthy {
            strategy.min_healthy = duration_within(&["update", "min_healthy"], min_healthy, 0)?;
        }
        if let Some(timeout) = self.timeout {
            strategy.timeout = duration_within(&["update", "timeout"], timeout, 1000)?;
        }
        Ok(strategy)
    }
}
