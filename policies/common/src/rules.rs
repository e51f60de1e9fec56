use haggle_sdk::{Agent, Value};
use serde::Deserialize;

/// Spark's attribute constraints: `rack:a,b;ssd:`.
#[derive(Default, Deserialize)]
#[serde(try_from = "String")]
pub struct Rules(pub Vec<Rule>);

/// One entry of [`Rules`].
pub struct Rule {
    /// The attribute's name.
    pub name: String,
    /// What to tell an operator when it does not hold.
    pub reason: String,
    values: Vec<String>,
}

impl TryFrom<String> for Rules {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut rules = Vec::<Rule>::new();
        for entry in text.split(';').map(str::trim).filter(|_| !text.trim().is_empty()) {
            if entry.is_empty() {
                return Err(format!("`{text}` has an empty entry; remove the extra `;`"));
            }
            let Some((name, values)) =
                entry.split_once(':').filter(|(_, rest)| !rest.contains(':'))
            else {
                return Err(format!(
                    "`{entry}` needs exactly one colon, as in `rack:a,b` or `ssd:`"
                ));
            };
            if rules.iter().any(|rule| rule.name == name) {
                return Err(format!(
                    "`{name}` is constrained twice; list its values as `{name}:a,b`"
                ));
            }
            let values =
                values.trim_end_matches(',').split_terminator(',').map(Into::into).collect();
            rules.push(Rule { name: name.into(), values, reason: format!("needs `{entry}`") });
        }
        Ok(Self(rules))
    }
}

impl Rule {
    /// Whether `agent` meets it.
    pub fn holds(&self, agent: &Agent) -> bool {
        // Of several attributes with one name, Spark keeps the last.
        let Some(attribute) = agent.attributes.iter().rfind(|a| a.name == self.name) else {
            return false;
        };
        let mut values = self.values.iter();
        match &attribute.value {
            _ if self.values.is_empty() => true,
            Value::Text(text) => values.any(|value| value == text),
            Value::Items(items) => values.all(|value| items.contains(value)),
            // At least, not equal to: `level:3` passes an agent of level 5.
            Value::Scalar(actual) => {
                values.flat_map(|v| v.trim().parse()).any(|least: f64| least <= *actual)
            }
            Value::Ranges(ranges) => values
                .flat_map(|value| value.parse())
                .any(|number: u64| ranges.iter().any(|r| (r.begin..=r.end).contains(&number))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holds(text: &str, agent: &Agent) -> bool {
        Rules::try_from(text.to_owned()).unwrap().0.iter().all(|rule| rule.holds(agent))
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
