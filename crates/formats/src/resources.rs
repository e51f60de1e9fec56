//! What a task needs, and what a job uses and may use.

use std::collections::BTreeSet;
use std::sync::Arc;

use haggle_model as model;
use haggle_model::Quantities;
use haggle_resources::Scalar;
use serde::{Deserialize, Serialize};

/// What a task needs of one resource.
#[derive(Serialize, Deserialize)]
pub(crate) struct Need {
    name: Arc<str>,
    want: Want,
}

impl From<model::Need> for Need {
    fn from(need: model::Need) -> Self {
        Self { name: need.name, want: need.want.into() }
    }
}

impl From<Need> for model::Need {
    fn from(need: Need) -> Self {
        Self { name: need.name, want: need.want.into() }
    }
}

/// How much of a resource a task needs.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Want {
    Scalar(Span),
    Numbers(Vec<u64>),
    Items(BTreeSet<String>),
    Volume(String),
    MountDisk(Scalar),
    Any,
}

impl From<model::Want> for Want {
    fn from(want: model::Want) -> Self {
        match want {
            model::Want::Scalar(it) => Self::Scalar(it.into()),
            model::Want::Numbers(it) => Self::Numbers(it),
            model::Want::Items(it) => Self::Items(it),
            model::Want::Volume(it) => Self::Volume(it),
            model::Want::MountDisk(it) => Self::MountDisk(it),
            model::Want::Any => Self::Any,
        }
    }
}

impl From<Want> for model::Want {
    fn from(want: Want) -> Self {
        match want {
            Want::Scalar(it) => Self::Scalar(it.into()),
            Want::Numbers(it) => Self::Numbers(it),
            Want::Items(it) => Self::Items(it),
            Want::Volume(it) => Self::Volume(it),
            Want::MountDisk(it) => Self::MountDisk(it),
            Want::Any => Self::Any,
        }
    }
}

/// The amounts of a scalar that a task accepts.
#[derive(Serialize, Deserialize)]
pub(crate) struct Span {
    least: Scalar,
    most: Scalar,
    step: Scalar,
}

impl From<model::Span> for Span {
    fn from(span: model::Span) -> Self {
        Self { least: span.least, most: span.most, step: span.step }
    }
}

impl From<Span> for model::Span {
    fn from(span: Span) -> Self {
        Self { least: span.least, most: span.most, step: span.step }
    }
}

/// The most that a job or a framework may use.
#[derive(Serialize, Deserialize)]
pub(crate) struct Caps {
    cpus: Option<Scalar>,
    mem: Option<Scalar>,
    gpus: Option<Scalar>,
}

impl From<model::Caps> for Caps {
    fn from(caps: model::Caps) -> Self {
        Self { cpus: caps.cpus, mem: caps.mem, gpus: caps.gpus }
    }
}

impl From<Caps> for model::Caps {
    fn from(caps: Caps) -> Self {
        Self { cpus: caps.cpus, mem: caps.mem, gpus: caps.gpus }
    }
}

/// What is in use of the resources that can be capped.
#[derive(Serialize, Deserialize)]
pub(crate) struct Usage {
    cpus: Scalar,
    mem: Scalar,
    gpus: Scalar,
}

impl From<model::Usage> for Usage {
    fn from(usage: model::Usage) -> Self {
        Self { cpus: usage.cpus, mem: usage.mem, gpus: usage.gpus }
    }
}

impl From<Usage> for model::Usage {
    fn from(usage: Usage) -> Self {
        Self { cpus: usage.cpus, mem: usage.mem, gpus: usage.gpus }
    }
}

/// An amount of each scalar resource. Without any but cpus, memory and GPUs, it is written as a [`Usage`].
#[derive(Serialize, Deserialize)]
pub(crate) struct Amounts {
    cpus: Scalar,
    mem: Scalar,
    gpus: Scalar,
    #[serde(default, skip_serializing_if = "Quantities::is_empty")]
    others: Quantities,
}

impl From<model::Amounts> for Amounts {
    fn from(amounts: model::Amounts) -> Self {
        let model::Usage { cpus, mem, gpus } = amounts.usage();
        let others = amounts.others().map(|(name, amount)| (name.to_owned(), amount)).collect();
        Self { cpus, mem, gpus, others }
    }
}

impl From<Amounts> for model::Amounts {
    fn from(Amounts { cpus, mem, gpus, others }: Amounts) -> Self {
        let mut amounts = Self::from(&others);
        amounts += &model::Usage { cpus, mem, gpus }.into();
        amounts
    }
}

/// Who can use a task's resources once the task has ended.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Reuse {
    AnyRole,
    Role(Arc<str>),
    #[default]
    Nobody,
}

impl From<model::Reuse> for Reuse {
    fn from(reuse: model::Reuse) -> Self {
        match reuse {
            model::Reuse::AnyRole => Self::AnyRole,
            model::Reuse::Role(role) => Self::Role(role),
            model::Reuse::Nobody => Self::Nobody,
        }
    }
}

impl From<Reuse> for model::Reuse {
    fn from(reuse: Reuse) -> Self {
        match reuse {
            Reuse::AnyRole => Self::AnyRole,
            Reuse::Role(role) => Self::Role(role),
            Reuse::Nobody => Self::Nobody,
        }
    }
}
