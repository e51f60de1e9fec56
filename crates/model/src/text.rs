//! Other people's words in haggle's messages.

/// `text` as one line of at most `limit` characters, with nothing that a terminal would obey.
pub fn one_line(text: &str, limit: usize) -> String {
    let printable = |c: char| if c.is_control() { ' ' } else { c };
    let text = haggle_mesos::utf8::readable(text);
    let mut characters = text.trim().chars().map(printable);
    let mut line: String = characters.by_ref().take(limit).collect();
    line.extend(characters.next().map(|_| '…'));
    line
}

/// What to tell someone who wrote `unknown` where one of `known` belongs.
pub fn suggestion<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let unknown = one_line(unknown, 100).to_lowercase();
    let distance = |key: &&str| strsim::damerau_levenshtein(&unknown, &key.to_lowercase());
    match known.iter().copied().min_by_key(distance) {
        Some(nearest) if distance(&nearest) <= nearest.len().div_ceil(3) => {
            format!("did you mean `{nearest}`?")
        }
        Some(_) => format!("known: `{}`", known.join("`, `")),
        None => "there are none".to_owned(),
    }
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
    fn a_line_is_cut_and_disarmed() {
        assert_eq!(one_line("a\nb\x1b[0m", 4), "a b …");
        assert_eq!(one_line("abcd\n", 4), "abcd");
    }

    #[test]
    fn only_a_near_key_is_suggested() {
        assert_eq!(suggestion("cpu", ["mem", "cpus"]), "did you mean `cpus`?");
        assert_eq!(suggestion("colour", ["mem", "cpus"]), "known: `mem`, `cpus`");
    }
}
