//! Reservations, and releasing them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::resources::ResourceView;

/// A reservation that haggle has made.
#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Reservation)]
pub struct ReservationView {
    /// The key that identifies the reservation, both here and in its labels in Mesos.
    pub key: String,
    /// The reservation's state: `reserving`, `held`, `releasing`, `failed`, `unreachable`, or
    /// `orphaned` if it has haggle's labels but is not in haggle's state.
    pub state: String,
    /// The id of the agent that the reservation is on.
    pub agent_id: String,
    /// The hostname of the agent that the reservation is on.
    pub hostname: String,
    /// The role that the resources are reserved for.
    pub role: String,
    /// The name of the policy that asked for the reservation.
    pub policy: String,
    /// The instance that the reservation is for, if it is for one.
    #[schema(required)]
    pub tenant: Option<TenantView>,
    /// What is reserved.
    pub resources: Vec<ResourceView>,
    /// What has gone wrong with the reservation.
    #[schema(required)]
    pub error: Option<String>,
}

/// The instance of a job that a reservation is for.
#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Tenant)]
pub struct TenantView {
    /// The job's name.
    pub job: String,
    /// The instance's number, from 0.
    pub instance: u32,
}

/// A request to release a reservation.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Release {
    /// Destroy the reservation's volume, with all the data on it.
    pub destroy_volume: bool,
    /// Only drop haggle's record of the reservation, and send nothing to the master.
    pub forget: bool,
}

/// The response to a request to release a reservation.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Released {
    /// The reservation's key.
    pub released: String,
}
