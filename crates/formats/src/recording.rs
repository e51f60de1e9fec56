//! The lines of a recording. Each is one JSON object.

mod holdings;
mod jobs;
mod outcome;
mod round;

use std::collections::BTreeMap;

use haggle_model::policy::Stage;
use serde::{Deserialize, Serialize};

pub use self::outcome::Outcome;
pub use self::round::RoundInput;
use crate::policy::StoredPolicy;

/// One line of a recording.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    /// The first line, with the format's version.
    HaggleRecording(u32),
    /// A component that later lines refer to by its digest.
    Component {
        /// The component's bytes.
        base64: String,
    },
    /// The policies of each stage. A stage that is absent has none.
    Policies(BTreeMap<Stage, Vec<StoredPolicy>>),
    /// One round.
    Round {
        /// Which of the segment's `Policies` lines decided the round, counted from 0.
        policies: usize,
        /// Everything that the round depended on, except for its policies.
        #[serde(rename = "docket")]
        input: Box<RoundInput>,
        /// What was decided about each offer.
        outcomes: Vec<Outcome>,
        /// The policies' faults.
        faults: Vec<String>,
    },
    /// This many rounds are missing here, because the recorder fell behind.
    Gap(u64),
}
