//! One round, as it is written to a recording and read back.

use std::sync::Arc;

use haggle_engine::{Outcome, RoundInput};
use haggle_model::policy::Policies;

/// A round as the daemon decided it.
#[derive(Clone, Debug)]
pub struct Round {
    /// Everything that the round depended on, except for its policies.
    pub input: RoundInput,
    /// The policies that decided the round.
    pub policies: Arc<Policies>,
    /// What was decided about each offer.
    pub outcomes: Vec<Outcome>,
    /// The policies' faults. They may not recur in a replay, because how much fuel a policy uses
    /// depends on what its instance has done before.
    pub faults: Vec<String>,
}
