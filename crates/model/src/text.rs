//! Helpers for messages: quoting untrusted text, suggesting a spelling, and counting.

use std::time::Duration;

/// Whether `name` is 1 to 64 letters, digits, `-` and `_`. Such a name needs no quoting anywhere.
pub fn is_identifier(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    (1..=64).contains(&name.len()) && name.bytes().all(is_allowed)
}

/// `text` as one line that is safe to print. Control characters become spaces, and anything after
/// `limit` characters becomes `…`.
pub fn one_line(text: &str, limit: usize) -> String {
    let printable = |c: char| if c.is_control() { ' ' } else { c };
    let text = haggle_mesos::utf8::readable(text);
    let mut characters = text.trim().chars().map(printable);
    let mut line: String = characters.by_ref().take(limit).collect();
    if characters.next().is_some() {
        line.push('…');
    }
    line
}

/// A hint for someone who wrote `unknown` in place of one of `known`: the nearest spelling if there
/// is a near one, or else the whole list.
pub fn suggestion<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    match near_spelling(unknown, &known) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None if known.is_empty() => "there are none".to_owned(),
        None => format!("known: `{}`", known.join("`, `")),
    }
}

/// The one of `known` that `unknown` is nearest to, if that is near enough to be a misspelling.
pub fn near_spelling<'a>(unknown: &str, known: &[&'a str]) -> Option<&'a str> {
    let unknown = one_line(unknown, 100).to_lowercase();
    let distance = |key: &&str| strsim::damerau_levenshtein(&unknown, &key.to_lowercase());
    let nearest = known.iter().copied().min_by_key(distance)?;
    (distance(&nearest) <= nearest.len().div_ceil(3)).then_some(nearest)
}

/// Writes a duration as in `1m 30s`.
pub fn format_duration(duration: Duration) -> String {
    humantime::format_duration(duration).to_string()
}

/// A number with its noun, such as `1 offer` or `2 offers`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_cut_and_loses_its_control_characters() {
        assert_eq!(one_line("a\nb\x1b[0m", 4), "a b …");
        assert_eq!(one_line("abcd\n", 4), "abcd");
    }

    #[test]
    fn only_a_near_key_is_suggested() {
        assert_eq!(suggestion("cpu", ["mem", "cpus"]), "did you mean `cpus`?");
        assert_eq!(suggestion("colour", ["mem", "cpus"]), "known: `mem`, `cpus`");
    }
}
