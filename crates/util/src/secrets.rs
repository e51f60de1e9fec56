//! Keeping the passwords and tokens in addresses out of what haggle shows.

const MASK: &str = "***";

/// A policy's name as it is shown. If it is a URL, its query is masked, since that may hold a token.
pub fn shown_name(name: &str) -> String {
    if name.contains("://") { mask_query(name, &['#']) } else { name.to_owned() }
}

/// A message with the login and the query of every address in it masked, malformed ones included.
pub fn masked(message: &str) -> String {
    let mask = |word: &str| match word.contains(":/") {
        true => mask_query(&mask_login(word), &['#', '`', '"', '\'', ' ', '\n']),
        false => mask_login(word),
    };
    message.split_inclusive([' ', '\n']).map(mask).collect()
}

/// Like [`masked`], for a message that quotes a stray argument. A blank within a login cuts an address
/// in two, so whatever stands before an `@` may be the end of a password.
pub fn masked_arguments(message: &str) -> String {
    let mask = |word: &str| match word.rsplit_once('@') {
        Some((before, host)) => {
            let quote = if before.starts_with('\'') { "'" } else { "" };
            format!("{quote}{MASK}@{host}")
        }
        None => word.to_owned(),
    };
    masked(message).split_inclusive([' ', '\n']).map(mask).collect()
}

/// Masks what stands between the last `:` of a scheme, or else the start, and the last `@`.
fn mask_login(word: &str) -> String {
    let Some((before, host)) = word.rsplit_once('@') else { return word.to_owned() };
    let after_scheme = before.split_once(":/").map_or(before, |(_, rest)| rest);
    let login = after_scheme.trim_start_matches(['/', '`', '"', '\'']);
    match before.strip_suffix(login) {
        Some(start) if login.contains(':') => format!("{start}{MASK}@{host}"),
        _ => word.to_owned(),
    }
}

/// Masks from the first `?` up to any of the characters that `end` a query.
fn mask_query(address: &str, end: &[char]) -> String {
    let Some((start, query)) = address.split_once('?') else { return address.to_owned() };
    let rest = query.trim_start_matches(|character| !end.contains(&character));
    if rest.len() == query.len() { address.to_owned() } else { format!("{start}?{MASK}{rest}") }
}
