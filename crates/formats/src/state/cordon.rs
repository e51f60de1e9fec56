//! A host that an operator has taken out of use.

use haggle_engine as engine;
use haggle_model::{JobId, Timestamp};
use serde::{Deserialize, Serialize};

/// The value of a `cordon/HOSTNAME` key.
#[derive(Serialize, Deserialize)]
pub struct Cordon {
    since: Timestamp,
    by: Option<String>,
    reason: Option<String>,
    drain: Option<Drain>,
}

/// The order to move a cordoned host's tasks elsewhere.
#[derive(Serialize, Deserialize)]
struct Drain {
    parallel: u32,
    unplaceable: Vec<Unplaceable>,
}

/// An instance that stays on a host, because no other agent could take it.
#[derive(Serialize, Deserialize)]
struct Unplaceable {
    job: JobId,
    instance: u32,
    why: String,
}

impl From<engine::Cordon> for Cordon {
    fn from(engine::Cordon { since, by, reason, drain }: engine::Cordon) -> Self {
        let drain = drain.map(|drain| Drain {
            parallel: drain.parallel,
            unplaceable: drain
                .unplaceable
                .into_iter()
                .map(|((job, instance), why)| Unplaceable { job, instance, why })
                .collect(),
        });
        Self { since, by, reason, drain }
    }
}

impl From<Cordon> for engine::Cordon {
    fn from(Cordon { since, by, reason, drain }: Cordon) -> Self {
        let drain = drain.map(|drain| engine::Drain {
            parallel: drain.parallel,
            unplaceable: drain
                .unplaceable
                .into_iter()
                .map(|Unplaceable { job, instance, why }| ((job, instance), why))
                .collect(),
        });
        Self { since, by, reason, drain }
    }
}
