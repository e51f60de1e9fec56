//! The state of the jobs and the cluster, in a few numbers.

use std::collections::BTreeMap;

use haggle_model::TaskCounts;
use haggle_resources::Scalar;
use serde::Serialize;
use utoipa::ToSchema;

use crate::schema;

/// The state of the jobs and the cluster, in a few numbers.
#[derive(Default, Serialize, ToSchema)]
pub struct Overview {
    /// How many jobs there are.
    pub jobs: JobTotals,
    /// How many instances of all jobs have no task, and are to get one.
    pub instances: InstanceTotals,
    /// How many tasks of all jobs are in each condition.
    #[schema(value_type = schema::TaskCounts)]
    pub tasks: TaskCounts,
    /// The agents and their resources, unless the master has never listed them.
    #[schema(required)]
    pub cluster: Option<ClusterTotals>,
}

/// How many jobs there are.
#[derive(Default, Serialize, ToSchema)]
pub struct JobTotals {
    /// All that are on record.
    pub total: usize,
    /// Those that have not ended.
    pub active: usize,
    /// Those that have an instance which waits for an offer.
    pub waiting: usize,
    /// Those that have a `problem`, and have either not ended or ended within the last hour.
    pub trouble: usize,
}

/// How many instances have no task, and are to get one.
#[derive(Default, Serialize, ToSchema)]
pub struct InstanceTotals {
    /// Those that wait for an offer.
    pub waiting: u64,
    /// Those that wait for a back-off to end.
    pub retrying: u64,
}

/// The agents and their resources, by the master's last list.
#[derive(Default, Serialize, ToSchema)]
pub struct ClusterTotals {
    /// How long ago the master was asked for that list.
    pub age_seconds: u64,
    /// How many agents are in each state.
    pub agents: AgentCounts,
    /// The hostnames of up to 20 of the agents that are inactive or lost.
    pub out_of_service: Vec<String>,
    /// The scalar resources of the agents that are active or cordoned, by name.
    pub resources: BTreeMap<String, ResourceTotals>,
}

/// How many agents are in each state.
#[derive(Default, Serialize, ToSchema)]
pub struct AgentCounts {
    /// Those that are in service.
    pub active: usize,
    /// Those that are cordoned, draining or drained.
    pub cordoned: usize,
    /// Those that the master lists, and does not offer.
    pub inactive: usize,
    /// Those that the master has stopped listing.
    pub lost: usize,
}

/// How much there is of one resource.
#[derive(Default, Serialize, ToSchema)]
pub struct ResourceTotals {
    /// How much there is in all.
    #[schema(value_type = f64)]
    pub total: Scalar,
    /// How much is in use, by any framework.
    #[schema(value_type = f64)]
    pub used: Scalar,
}
