//! The queues, and the bounds on preemption.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use haggle_model as model;
use haggle_model::{Quantities, QueueName};
use serde::{Deserialize, Serialize};

use crate::convert::convert_values;

/// The config file's `[queues]` and `[preemption]`.
#[derive(Serialize, Deserialize)]
pub struct Queues {
    queues: BTreeMap<QueueName, QueueSpec>,
    max_preemptions_per_minute: u32,
    #[serde(with = "humantime_serde")]
    max_keep: Duration,
}

#[derive(Serialize, Deserialize)]
struct QueueSpec {
    weight: f64,
    guarantee: Quantities,
    limit: Quantities,
    role: Option<Arc<str>>,
}

impl From<&model::Queues> for Queues {
    fn from(queues: &model::Queues) -> Self {
        Self {
            queues: convert_values(queues.iter().map(|(name, spec)| (name.clone(), spec.clone()))),
            max_preemptions_per_minute: queues.preemption.max_per_minute,
            max_keep: queues.preemption.max_keep,
        }
    }
}

impl From<Queues> for model::Queues {
    fn from(Queues { queues, max_preemptions_per_minute, max_keep }: Queues) -> Self {
        let bounds =
            model::PreemptionBounds { max_per_minute: max_preemptions_per_minute, max_keep };
        Self::new(convert_values(queues), bounds)
    }
}

impl From<model::QueueSpec> for QueueSpec {
    fn from(model::QueueSpec { weight, guarantee, limit, role }: model::QueueSpec) -> Self {
        Self { weight, guarantee: guarantee.to_quantities(), limit, role }
    }
}

impl From<QueueSpec> for model::QueueSpec {
    fn from(QueueSpec { weight, guarantee, limit, role }: QueueSpec) -> Self {
        Self { weight, guarantee: (&guarantee).into(), limit, role }
    }
}
