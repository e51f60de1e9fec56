//! Ids that nobody can guess.

/// A random UUID, spelled with dashes. `None` if the system has no randomness to give.
pub fn random_uuid() -> Option<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).ok()?;
    Some(uuid::Builder::from_random_bytes(bytes).into_uuid().to_string())
}
