//! What a recorded round was given.

use std::collections::BTreeMap;
use std::time::Duration;

use haggle_engine::{self as engine, Timestamp};
use haggle_mesos::{Offer, Text};
use serde::{Deserialize, Serialize};

use super::holdings::Estate;
use super::jobs::{Demand, PortHistory};
use crate::agent::Agent;
use crate::job::Job;
use crate::resources::Usage;
use crate::rule::OnFault;
use crate::{convert_all, convert_values};

/// All that a round depended on but its policies.
#[derive(Serialize, Deserialize)]
pub struct Docket {
    time: Timestamp,
    /// In Mesos' own JSON.
    offers: Vec<Offer>,
    streaks: Vec<u32>,
    #[serde(rename = "business")]
    business: Business,
}

/// Whose round it was.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Business {
    Jobs {
        #[serde(rename = "demands")]
        demands: Vec<Demand>,
        #[serde(rename = "estate")]
        estate: Estate,
        /// By agent id. The first release wrote none.
        #[serde(default)]
        ports: Option<BTreeMap<Text, PortHistory>>,
    },
    Framework {
        job: Box<Job>,
        on_fault: OnFault,
        used: Usage,
        placements: Vec<Agent>,
        #[serde(rename = "errand")]
        errand: Errand,
    },
}

/// What was to be decided about a framework's offers.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Errand {
    Show {
        outstanding: Usage,
        overdue: Vec<bool>,
    },
    Recheck,
    Answer {
        tasks: usize,
        leftover: bool,
        #[serde(with = "humantime_serde")]
        requested: Duration,
    },
}

impl From<engine::Docket> for Docket {
    fn from(input: engine::Docket) -> Self {
        Self {
            time: input.time,
            offers: input.offers,
            streaks: input.streaks,
            business: input.business.into(),
        }
    }
}

impl From<Docket> for engine::Docket {
    fn from(input: Docket) -> Self {
        Self {
            time: input.time,
            offers: input.offers,
            streaks: input.streaks,
            business: input.business.into(),
        }
    }
}

impl From<engine::Business> for Business {
    fn from(kind: engine::Business) -> Self {
        match kind {
            engine::Business::Jobs { demands, estate, ports } => Self::Jobs {
                demands: convert_all(demands),
                estate: estate.into(),
                ports: ports.map(|histories| convert_values(histories.0)),
            },
            engine::Business::Framework { job, on_fault, used, placements, errand } => {
                Self::Framework {
                    job: Box::new(job.into()),
                    on_fault: on_fault.into(),
                    used: used.into(),
                    placements: convert_all(placements),
                    errand: errand.into(),
                }
            }
        }
    }
}

impl From<Business> for engine::Business {
    fn from(kind: Business) -> Self {
        match kind {
            Business::Jobs { demands, estate, ports } => Self::Jobs {
                demands: convert_all(demands),
                estate: estate.into(),
                ports: ports.map(|by_agent| engine::PortHistories(convert_values(by_agent))),
            },
            Business::Framework { job, on_fault, used, placements, errand } => Self::Framework {
                job: (*job).into(),
                on_fault: on_fault.into(),
                used: used.into(),
                placements: convert_all(placements),
                errand: errand.into(),
            },
        }
    }
}

impl From<engine::Errand> for Errand {
    fn from(kind: engine::Errand) -> Self {
        match kind {
            engine::Errand::Show { outstanding, overdue } => {
                Self::Show { outstanding: outstanding.into(), overdue }
            }
            engine::Errand::Recheck => Self::Recheck,
            engine::Errand::Answer { tasks, leftover, requested } => {
                Self::Answer { tasks, leftover, requested }
            }
        }
    }
}

impl From<Errand> for engine::Errand {
    fn from(kind: Errand) -> Self {
        match kind {
            Errand::Show { outstanding, overdue } => {
                Self::Show { outstanding: outstanding.into(), overdue }
            }
            Errand::Recheck => Self::Recheck,
            Errand::Answer { tasks, leftover, requested } => {
                Self::Answer { tasks, leftover, requested }
            }
        }
    }
}
