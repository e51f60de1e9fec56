//! A rule for frameworks behind the gateway.

use std::time::Duration;

use haggle_model as model;
use haggle_model::{Options, QueueName};
use serde::{Deserialize, Serialize};

use crate::resources::Caps;

/// A `[[framework]]` table, without its policies.
#[derive(Serialize, Deserialize)]
pub struct RuleSpec {
    name: Option<String>,
    role: Option<String>,
    principal: Option<String>,
    caps: Caps,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    queue: Option<QueueName>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    preemptible: bool,
    #[serde(with = "humantime_serde")]
    max_hold: Option<Duration>,
    on_fault: OnFault,
    options: Options,
}

impl From<model::RuleSpec> for RuleSpec {
    fn from(spec: model::RuleSpec) -> Self {
        Self {
            name: spec.name,
            role: spec.role,
            principal: spec.principal,
            caps: spec.caps.into(),
            queue: spec.queue,
            preemptible: spec.preemptible,
            max_hold: spec.max_hold,
            on_fault: spec.on_fault.into(),
            options: spec.options,
        }
    }
}

impl From<RuleSpec> for model::RuleSpec {
    fn from(spec: RuleSpec) -> Self {
        Self {
            name: spec.name,
            role: spec.role,
            principal: spec.principal,
            caps: spec.caps.into(),
            queue: spec.queue,
            preemptible: spec.preemptible,
            max_hold: spec.max_hold,
            on_fault: spec.on_fault.into(),
            options: spec.options,
        }
    }
}

/// What a policy's fault does to an offer.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum OnFault {
    Closed,
    Open,
}

impl From<model::OnFault> for OnFault {
    fn from(fault: model::OnFault) -> Self {
        match fault {
            model::OnFault::Closed => Self::Closed,
            model::OnFault::Open => Self::Open,
        }
    }
}

impl From<OnFault> for model::OnFault {
    fn from(fault: OnFault) -> Self {
        match fault {
            OnFault::Closed => Self::Closed,
            OnFault::Open => Self::Open,
        }
    }
}
