//! Converting whole collections between the stored types and those that the rest of haggle uses.

/// Converts each item of a collection.
pub(crate) fn convert_all<From: Into<To>, To>(items: impl IntoIterator<Item = From>) -> Vec<To> {
    items.into_iter().map(Into::into).collect()
}

/// Converts each value of a map, or the second half of each pair in a list.
pub(crate) fn convert_values<Key, From: Into<To>, To, Collection: FromIterator<(Key, To)>>(
    pairs: impl IntoIterator<Item = (Key, From)>,
) -> Collection {
    pairs.into_iter().map(|(key, value)| (key, value.into())).collect()
}
