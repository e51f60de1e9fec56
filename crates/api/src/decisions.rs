//! What has been decided about recent offers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::schema;

/// What was done with one offer.
#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Decision)]
pub struct DecisionView {
    /// When the decision was made, in RFC 3339.
    #[schema(format = DateTime)]
    pub time: String,
    /// The offer's id.
    pub offer_id: String,
    /// The id of the offer's agent.
    pub agent_id: String,
    /// The hostname of the offer's agent.
    pub hostname: String,
    /// The role that the offer was made to.
    #[schema(required)]
    pub role: Option<String>,
    /// What became of the offer, in one word.
    #[schema(value_type = schema::Outcome)]
    pub outcome: String,
    /// Why the offer was declined, as a fixed word such as `resources`.
    #[schema(required)]
    pub cause: Option<String>,
    /// What was launched, reserved or shown, or else why the offer was declined, in words.
    pub detail: String,
    /// For how long the master was asked not to offer the unused resources again.
    #[schema(required)]
    pub refuse_seconds: Option<f64>,
}

/// Counts of offers by outcome, in equal intervals up to the present.
#[derive(Serialize, ToSchema)]
pub struct Timeline {
    /// The length of each interval.
    pub seconds: u64,
    /// The intervals, the oldest first.
    pub buckets: Vec<TimelineBucket>,
}

/// One interval of a timeline.
#[derive(Serialize, ToSchema)]
pub struct TimelineBucket {
    /// The start of the interval, in RFC 3339.
    #[schema(format = DateTime)]
    pub time: String,
    /// How many offers had each outcome. Declined offers are counted under their cause instead.
    #[schema(value_type = BTreeMap<String, u64>)]
    pub offers: BTreeMap<&'static str, u64>,
}
