//! What haggle writes to disk: the values in its [`state`], and the lines of a [`recording`].
//!
//! Every later release must read these, so they have types of their own, which convert to and from
//! the types that the rest of haggle works with. Those others can be renamed and reshaped freely.
//! Some plain values are used as they are, because their JSON is fixed elsewhere: Mesos' messages,
//! amounts, times, ids, and the names of jobs and stages.
//!
//! To change a format:
//!
//! - A new field needs `#[serde(default)]`, so that older data still reads.
//! - Any other change needs a step in [`migrate`], which raises [`migrate::CURRENT`].
//! - So does a new field that an older release must not ignore. Its step has nothing to do.

mod agent;
mod job;
pub mod migrate;
pub mod policy;
pub mod recording;
mod resources;
mod rule;
pub mod state;

pub use rule::RuleSpec;

/// Converts each item of a collection.
fn convert_all<From: Into<To>, To>(items: impl IntoIterator<Item = From>) -> Vec<To> {
    items.into_iter().map(Into::into).collect()
}

/// Converts each value of a map, or the second half of each pair in a list.
fn convert_values<Key, From: Into<To>, To, Collection: FromIterator<(Key, To)>>(
    pairs: impl IntoIterator<Item = (Key, From)>,
) -> Collection {
    pairs.into_iter().map(|(key, value)| (key, value.into())).collect()
}
