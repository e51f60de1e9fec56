//! Parsing and evaluating Spark's attribute constraints, for `spark-constraints` and `pool`.

use std::fmt;
use std::ops::Deref;

use haggle_sdk::{Agent, Value};
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

const MARATHON_OPERATORS: [&str; 7] =
    ["UNIQUE", "CLUSTER", "GROUP_BY", "LIKE", "UNLIKE", "MAX_PER", "IS"];

/// The advice for a user who has written Marathon's constraints where Spark's belong.
const MARATHON_HINT: &str = "Marathon's constraints go under `placement`, and this key takes Spark's, as in `rack:a,b;ssd:`";

/// A list of Spark's attribute constraints, written as in `rack:a,b;ssd:`.
#[derive(Default)]
pub struct Rules(pub Vec<Rule>);

/// One of Spark's attribute constraints, such as `rack:a,b`.
pub struct Rule {
    /// The attribute's name.
    pub name: String,
    /// The reason that an operator is shown when an agent fails this constraint.
    pub reason: String,
    /// The values after the colon. If there are none, the attribute only has to exist.
    values: Vec<String>,
}

impl Rule {
    /// Whether `agent` meets the constraint.
    pub fn holds(&self, agent: &Agent) -> bool {
        // Of several attributes with one name, Spark keeps the last.
        let attribute = agent.attributes.iter().rfind(|attribute| attribute.name == self.name);
        let Some(attribute) = attribute else { return false };
        if self.values.is_empty() {
            return true;
        }
        let mut values = self.values.iter();
        match &attribute.value {
            Value::Text(text) => values.any(|value| value == text),
            Value::Items(items) => values.all(|value| items.contains(value)),
            // Spark treats the value as a minimum: `level:3` passes an agent of level 5.
            Value::Scalar(actual) => {
                values.any(|value| value.trim().parse().is_ok_and(|least: f64| least <= *actual))
            }
            Value::Ranges(ranges) => values.any(|value| {
                let Ok(number) = value.parse() else { return false };
                ranges.iter().any(|range| (range.begin..=range.end).contains(&number))
            }),
        }
    }
}

impl Deref for Rules {
    type Target = [Rule];

    fn deref(&self) -> &[Rule] {
        &self.0
    }
}

impl TryFrom<String> for Rules {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match parse(&text) {
            Ok(rules) => Ok(Self(rules)),
            Err(_) if looks_like_marathon(&text) => Err(format!("`{text}`: {MARATHON_HINT}")),
            Err(error) => Err(error),
        }
    }
}

impl<'de> Deserialize<'de> for Rules {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(RulesVisitor)
    }
}

/// Accepts text or null. A list or a table is refused with [`MARATHON_HINT`], since Marathon's
/// constraints are written that way.
struct RulesVisitor;

impl<'de> Visitor<'de> for RulesVisitor {
    type Value = Rules;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, as in `rack:a,b;ssd:`")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Rules, E> {
        Rules::try_from(text.to_owned()).map_err(E::custom)
    }

    fn visit_unit<E: Error>(self) -> Result<Rules, E> {
        Ok(Rules::default())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, _list: A) -> Result<Rules, A::Error> {
        Err(A::Error::custom(format!("it is a list; {MARATHON_HINT}")))
    }

    fn visit_map<A: MapAccess<'de>>(self, _table: A) -> Result<Rules, A::Error> {
        Err(A::Error::custom(format!("it is a table; {MARATHON_HINT}")))
    }
}

/// Parses entries of the form `NAME:VALUE,VALUE`, separated by semicolons.
fn parse(text: &str) -> Result<Vec<Rule>, String> {
    let mut rules = Vec::<Rule>::new();
    if text.trim().is_empty() {
        return Ok(rules);
    }
    for entry in text.split(';').map(str::trim) {
        if entry.is_empty() {
            return Err(format!("`{text}` has an empty entry; remove the extra `;`"));
        }
        let (name, values) = match entry.split_once(':') {
            Some((name, values)) if !values.contains(':') => (name, values),
            _ => {
                return Err(format!(
                    "`{entry}` needs exactly one colon, as in `rack:a,b` or `ssd:`"
                ));
            }
        };
        if rules.iter().any(|rule| rule.name == name) {
            return Err(format!("`{name}` is constrained twice; list its values as `{name}:a,b`"));
        }
        let values = values.trim_end_matches(',').split_terminator(',').map(Into::into).collect();
        rules.push(Rule { name: name.into(), values, reason: format!("needs `{entry}`") });
    }
    Ok(rules)
}

/// Whether text that failed to parse as Spark's constraints looks like Marathon's.
fn looks_like_marathon(text: &str) -> bool {
    let is_operator = |word: &str| {
        MARATHON_OPERATORS.iter().any(|operator| operator.eq_ignore_ascii_case(word.trim()))
    };
    text.trim_start().starts_with('[') || text.split([':', ',', ';', ' ']).skip(1).any(is_operator)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holds(text: &str, agent: &Agent) -> bool {
        Rules::try_from(text.to_owned()).unwrap().iter().all(|rule| rule.holds(agent))
    }

    #[test]
    fn a_scalar_must_be_at_least_some_number() {
        let agent = Agent::new("h").with("rack", 109.0);
        assert!(holds("rack:3", &agent) && holds("rack:abc,109", &agent));
        assert!(!holds("rack:110", &agent) && !holds("rack:abc", &agent));
    }

    #[test]
    fn blanks_inside_an_entry_belong_to_the_value() {
        let agent = Agent::new("h").with("os", "rocky").with("os", "debian");
        assert!(holds(" os:debian,, ", &agent));
        assert!(!holds("os: debian", &agent) && !holds("os:rocky", &agent));
    }

    #[test]
    fn malformed_entries_are_named() {
        let error = |text: &str| Rules::try_from(text.to_owned()).err().unwrap();
        assert!(error("zone:a:b").starts_with("`zone:a:b` needs exactly one colon"));
        assert!(error("zone:a;").contains("empty entry"));
        assert!(error("zone:a;zone:b").starts_with("`zone` is constrained twice"));
    }
}
