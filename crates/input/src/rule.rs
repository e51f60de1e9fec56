//! The config file's `[[framework]]` tables.

use std::collections::BTreeMap;

use haggle_model::policy::Stage;
use haggle_model::{Caps, OnFault, Options, RuleSpec};
use serde::Deserialize;

use super::names::Names;
use super::quantity::{Number, Period, Size, is_whole};

/// A rule as it is written, with its policies by name.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Table")]
pub struct FrameworkRule {
    /// All of it but its policies.
    pub spec: RuleSpec,
    /// The names of those that it chooses for itself.
    pub stages: BTreeMap<Stage, Names>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Table {
    name: Option<String>,
    role: Option<String>,
    principal: Option<String>,
    max_cpus: Option<Number>,
    max_mem: Option<Size>,
    max_gpus: Option<Number>,
    max_hold: Option<Period>,
    on_fault: OnFault,
    stages: BTreeMap<Stage, Names>,
    policy: Options,
}

impl TryFrom<Table> for FrameworkRule {
    type Error = &'static str;

    fn try_from(table: Table) -> Result<Self, Self::Error> {
        let caps = Caps {
            cpus: table.max_cpus.map(|it| it.0),
            mem: table.max_mem.map(|it| it.0),
            gpus: table.max_gpus.map(|it| it.0),
        };
        if !caps.gpus.is_none_or(is_whole) {
            return Err("`max_gpus` must be a whole number");
        }
        let max_hold = table.max_hold.map(|it| it.0);
        if max_hold.is_some_and(|it| it.as_millis() < 100) {
            return Err("`max_hold` must be at least 100ms");
        }
        let Table { name, role, principal, on_fault, stages, policy: options, .. } = table;
        Ok(Self {
            spec: RuleSpec { name, role, principal, caps, max_hold, on_fault, options },
            stages,
        })
    }
}
