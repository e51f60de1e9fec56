//! Reads the config file's `[[framework]]` tables, the rules for frameworks behind the gateway.

use std::collections::BTreeMap;

use haggle_model::policy::Stage;
use haggle_model::{Caps, OnFault, Options, QueueName, RuleSpec};
use serde::Deserialize;

use crate::names::Names;
use crate::quantity::{Number, Period, Size, is_whole};

/// A rule for frameworks, whose policies are still only names.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Table")]
pub struct FrameworkRule {
    /// Which frameworks the rule matches, and what it sets for them other than policies.
    pub spec: RuleSpec,
    /// The names of the policies for each stage that the rule overrides.
    pub stages: BTreeMap<Stage, Names>,
}

/// A `[[framework]]` table as it is written.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Table {
    name: Option<String>,
    role: Option<String>,
    principal: Option<String>,
    max_cpus: Option<Number>,
    max_mem: Option<Size>,
    max_gpus: Option<Number>,
    queue: Option<QueueName>,
    preemptible: bool,
    max_hold: Option<Period>,
    on_fault: OnFault,
    stages: BTreeMap<Stage, Names>,
    policy: Options,
}

impl TryFrom<Table> for FrameworkRule {
    type Error = &'static str;

    fn try_from(table: Table) -> Result<Self, Self::Error> {
        let caps = Caps {
            cpus: table.max_cpus.map(Number::amount),
            mem: table.max_mem.map(Size::amount),
            gpus: table.max_gpus.map(Number::amount),
        };
        if caps.gpus.is_some_and(|gpus| !is_whole(gpus)) {
            return Err("`max_gpus` must be a whole number");
        }
        if table.stages.keys().any(|stage| stage.is_about_queues()) {
            return Err(
                "the `queue` and `preemption` stages are the same for everyone; set them under [stages]",
            );
        }
        let max_hold = table.max_hold.map(|Period(duration)| duration);
        if max_hold.is_some_and(|duration| duration.as_millis() < 100) {
            return Err("`max_hold` must be at least 100ms");
        }
        let Table {
            name,
            role,
            principal,
            queue,
            preemptible,
            on_fault,
            stages,
            policy: options,
            ..
        } = table;
        Ok(Self {
            spec: RuleSpec {
                name,
                role,
                principal,
                caps,
                queue,
                preemptible,
                max_hold,
                on_fault,
                options,
            },
            stages,
        })
    }
}
