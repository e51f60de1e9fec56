//! Keeps work off agents whose maintenance has begun, or begins within a horizon.

use std::time::Duration;

use haggle_sdk::{AgentParts, Candidate, Constraint, Interest, Job, Policy, Verdict};
use serde::Deserialize;

const DEFAULT_HORIZON: Duration = Duration::from_secs(3600);

#[derive(Deserialize)]
struct Maintenance {
    #[serde(default, with = "humantime_serde")]
    horizon: Option<Duration>,
}

#[derive(Deserialize)]
struct Options {
    #[serde(default, with = "humantime_serde")]
    maintenance_horizon: Option<Duration>,
}

impl Policy for Maintenance {
    type Options = Options;

    fn interest(&self, _job: Option<&Job<Options>>) -> Interest {
        Interest::NOTHING.parts(AgentParts::UNAVAILABILITY)
    }
}

impl Constraint for Maintenance {
    fn check(&self, job: &Job<Options>, candidate: &Candidate<'_>) -> Verdict {
        let Some(window) = candidate.agent.unavailability else { return Verdict::PASS };
        let horizon = job.options.maintenance_horizon.or(self.horizon).unwrap_or(DEFAULT_HORIZON);
        let horizon_millis = horizon.as_millis().try_into().unwrap_or(u64::MAX);

        // The agent takes no work from `closes` until `reopens`.
        let closes = window.start.saturating_sub(horizon_millis);
        let reopens = window.length.map_or(u64::MAX, |length| window.start.saturating_add(length));
        if candidate.now < closes {
            Verdict::PASS.until(closes)
        } else if candidate.now < reopens {
            Verdict::reject("the agent is due for maintenance").until(reopens)
        } else {
            Verdict::PASS
        }
    }
}

haggle_sdk::export!(Maintenance: constraint);
