//! Reads the config file's `[queues.NAME]` tables, and its `[preemption]` table.

use std::collections::BTreeMap;
use std::time::Duration;

use haggle_model::{Amounts, PreemptionBounds, Quantities, QueueName, QueueSpec, Queues, text};
use serde::Deserialize;

use crate::quantity::{Number, Period, Size, is_whole};
use crate::whole::Whole;

/// The most resources in one guarantee or limit.
const MAX_RESOURCES: usize = 64;

/// A checked `[queues.NAME]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "QueueTable")]
pub struct Queue(QueueSpec);

/// A checked `[preemption]` table.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(try_from = "PreemptionTable")]
pub struct Preemption(PreemptionBounds);

/// A `[queues.NAME]` table as it is written.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct QueueTable {
    weight: Option<Weight>,
    guarantee: Scalars,
    limit: Scalars,
    role: Option<String>,
}

/// The `[preemption]` table as it is written.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct PreemptionTable {
    max_per_minute: Option<Whole<u32>>,
    max_keep: Option<Period>,
}

#[derive(Deserialize)]
#[serde(try_from = "f64")]
struct Weight(f64);

/// Amounts of scalar resources, by name.
#[derive(Default, Deserialize)]
#[serde(try_from = "BTreeMap<String, serde_json::Value>")]
struct Scalars(Quantities);

/// The queues that `tables` describe, with `default`, under the bounds of `preemption`.
pub fn queues(tables: &BTreeMap<QueueName, Queue>, Preemption(bounds): Preemption) -> Queues {
    Queues::new(
        tables.iter().map(|(name, Queue(spec))| (name.clone(), spec.clone())).collect(),
        bounds,
    )
}

impl TryFrom<QueueTable> for Queue {
    type Error = String;

    fn try_from(table: QueueTable) -> Result<Self, String> {
        let QueueTable { weight, guarantee: Scalars(guarantee), limit: Scalars(limit), role } =
            table;
        for (name, guaranteed) in &guarantee {
            if let Some(limit) = limit.get(name).filter(|&limit| limit < guaranteed) {
                return Err(format!(
                    "its guarantee of {guaranteed} {name} is over its limit of {limit}"
                ));
            }
        }
        if role.as_ref().is_some_and(|role| role.is_empty() || role.contains(char::is_whitespace)) {
            return Err("its `role` is empty, or has a blank in it".to_owned());
        }
        Ok(Self(QueueSpec {
            weight: weight.map_or(1.0, |Weight(weight)| weight),
            guarantee: Amounts::from(&guarantee),
            limit,
            role: role.map(Into::into),
        }))
    }
}

impl TryFrom<PreemptionTable> for Preemption {
    type Error = &'static str;

    fn try_from(table: PreemptionTable) -> Result<Self, Self::Error> {
        let mut bounds = PreemptionBounds::default();
        if let Some(Whole(max_per_minute)) = table.max_per_minute {
            bounds.max_per_minute = max_per_minute;
        }
        if let Some(Period(max_keep)) = table.max_keep {
            bounds.max_keep = max_keep;
        }
        if !(Duration::from_secs(1)..=Duration::from_secs(7 * 86_400)).contains(&bounds.max_keep) {
            return Err("`max_keep` must be from 1s to 7 days");
        }
        Ok(Self(bounds))
    }
}

impl TryFrom<f64> for Weight {
    type Error = &'static str;

    fn try_from(weight: f64) -> Result<Self, Self::Error> {
        if (0.001..=1e6).contains(&weight) {
            Ok(Self(weight))
        } else {
            Err("a weight must be from 0.001 to 1e6")
        }
    }
}

impl TryFrom<BTreeMap<String, serde_json::Value>> for Scalars {
    type Error = String;

    fn try_from(table: BTreeMap<String, serde_json::Value>) -> Result<Self, String> {
        if table.len() > MAX_RESOURCES {
            return Err(format!("it can name at most {MAX_RESOURCES} resources"));
        }
        let mut scalars = Quantities::new();
        for (name, value) in table {
            check_resource_name(&name)?;
            let amount = match name.as_str() {
                "cpus" | "gpus" => Number::try_from(value).map(Number::amount),
                _ => Size::try_from(value).map(Size::amount),
            };
            let amount = amount.map_err(|error| format!("`{name}`: {error}"))?;
            if name == "gpus" && !is_whole(amount) {
                return Err("`gpus` must be a whole number".to_owned());
            }
            scalars.insert(name, amount);
        }
        Ok(Self(scalars))
    }
}

/// Refuses a name that is surely a mistake. A limit on a resource that no agent has would limit nothing.
fn check_resource_name(name: &str) -> Result<(), String> {
    let shown = text::one_line(name, 80);
    let lowercase = name.to_lowercase();
    let meant = match lowercase.trim_start_matches("max_") {
        "cpu" | "cpus" | "cores" => "cpus",
        "mem" | "memory" | "ram" => "mem",
        "disk" | "disks" => "disk",
        "gpu" | "gpus" => "gpus",
        "ports" => return Err("`ports` is not a scalar resource".to_owned()),
        _ if shown != name || name.is_empty() => {
            return Err(format!("`{shown}` cannot name a resource"));
        }
        _ => return Ok(()),
    };
    if name == meant {
        return Ok(());
    }
    Err(format!("Mesos has no resource `{shown}`; did you mean `{meant}`?"))
}
