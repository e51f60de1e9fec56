//! One of Marathon's constraints: parsing its operator, and evaluating it for a candidate.

use haggle_policy_common::presence_of;
use haggle_sdk::{Candidate, Count, Field, Interest, Value};

use crate::pattern::Pattern;

/// One of Marathon's constraints, such as `["rack", "GROUP_BY", 3]`.
pub(crate) struct Rule {
    /// The property of the agent that is constrained.
    field: Field,
    /// The reason that an operator is shown when an agent fails this constraint.
    pub(crate) reason: String,
    operator: Operator,
}

/// What a constraint requires of the agent's value for its field.
enum Operator {
    /// The value equals the given one.
    Cluster(String),
    /// The pattern matches all of the value.
    Like(Pattern),
    /// The pattern does not match the value, or the agent has no value.
    Unlike(Pattern),
    /// The value equals the given one, once both are in [`canonical`] form.
    Is(String),
    /// This count of the job's tasks is below this number. That covers each operator that depends on
    /// where the tasks are.
    Below(Count, u64),
}

impl Rule {
    /// Parses a field, an operator and an optional value.
    pub(crate) fn new(words: &[String]) -> Result<Self, String> {
        let (field, operator, value) = match words {
            [field, operator] => (field, operator, None),
            [field, operator, value] => (field, operator, Some(value.as_str())),
            _ => {
                return Err(format!(
                    "{words:?} is not [FIELD, OPERATOR] or [FIELD, OPERATOR, VALUE]"
                ));
            }
        };
        let mut operator = Operator::parse(operator, value)?;
        let field = Field::try_from(field.clone())?;
        if let Operator::Below(count, _) = &mut operator {
            *count = count.clone().by(&field);
        }
        Ok(Self { field, reason: format!("needs `{}`", words.join(" ")), operator })
    }

    /// Whether the candidate meets the constraint.
    pub(crate) fn holds(&self, candidate: &Candidate<'_>) -> bool {
        let Some(value) = self.field.of(candidate.agent) else {
            return matches!(self.operator, Operator::Unlike(_));
        };
        match &self.operator {
            Operator::Cluster(wanted) => *wanted == value,
            Operator::Like(pattern) => pattern.matches(&value),
            Operator::Unlike(pattern) => !pattern.matches(&value),
            Operator::Is(wanted) => *wanted == canonical(&value),
            Operator::Below(count, limit) => candidate.count(count) < *limit,
        }
    }

    /// Adds to `interest` the inputs that the constraint reads.
    pub(crate) fn add_inputs(&self, interest: Interest) -> Interest {
        match &self.operator {
            Operator::Below(count, _) => presence_of(&self.field, interest.count(count)),
            _ => interest.field(&self.field),
        }
    }
}

impl Operator {
    /// Parses an operator's name, in upper or lower case, and its value.
    fn parse(name: &str, value: Option<&str>) -> Result<Self, String> {
        let whole_number = |text: &str| {
            let digits = text.trim().strip_suffix(".0").unwrap_or(text.trim());
            digits.parse::<u32>().map_err(|_| format!("{name} takes a whole number, not `{text}`"))
        };
        match (name.to_ascii_uppercase().as_str(), value) {
            ("UNIQUE", None | Some("")) => Ok(Self::Below(Count::TASKS, 1)),
            ("CLUSTER", None | Some("")) => Ok(Self::Below(Count::ELSEWHERE, 1)),
            ("CLUSTER", Some(value)) => Ok(Self::Cluster(value.to_owned())),
            ("LIKE", Some(pattern)) => Ok(Self::Like(compile(pattern)?)),
            ("UNLIKE", Some(pattern)) => Ok(Self::Unlike(compile(pattern)?)),
            ("MAX_PER", Some(most)) => Ok(Self::Below(Count::TASKS, whole_number(most)?.into())),
            ("IS", Some(value)) => Ok(Self::Is(canonical(value))),
            ("GROUP_BY", None | Some("")) => Ok(Self::Below(Count::skew(0), 1)),
            ("GROUP_BY", Some("inf")) => Ok(Self::Below(Count::skew(u32::MAX), 1)),
            ("GROUP_BY", Some(groups)) => Ok(Self::Below(Count::skew(whole_number(groups)?), 1)),
            ("UNIQUE", _) => Err("UNIQUE takes no value".to_owned()),
            ("LIKE" | "UNLIKE" | "MAX_PER" | "IS", None) => Err(format!("{name} needs a value")),
            ("EQUALS", _) => Err("Chronos' EQUALS is written IS".to_owned()),
            _ => Err(format!(
                "`{name}` is none of UNIQUE, CLUSTER, LIKE, UNLIKE, MAX_PER, IS and GROUP_BY; \
                 Spark's `rack:a,b` goes under `constraints`"
            )),
        }
    }
}

fn compile(pattern: &str) -> Result<Pattern, String> {
    Pattern::new(pattern)
        .map_err(|error| format!("`{pattern}` is not a usable regular expression: {error}"))
}

/// Rewrites a decimal number as a scalar attribute is written, so that `0.80` equals `0.8`. Other
/// text is unchanged.
fn canonical(text: &str) -> String {
    let is_decimal = text.bytes().all(|byte| byte.is_ascii_digit() || b".-".contains(&byte));
    if is_decimal && let Ok(number) = text.parse() {
        return Value::Scalar(number).text().into_owned();
    }
    text.to_owned()
}

#[cfg(test)]
mod tests {
    use haggle_sdk::{Agent, Range};
    use serde_json::json;

    use super::*;

    fn parse(written: serde_json::Value) -> Rule {
        let crate::placement::Placement(mut rules) = written.try_into().unwrap();
        rules.remove(0)
    }

    #[test]
    fn operators_on_values_pass_what_marathons_do() {
        let cases = [
            (json!(["rack", "CLUSTER", "b"]), "b"),
            (json!(["rack", "LIKE", "a|b+c"]), "a"),
            (json!(["rack", "UNLIKE", "[ab]"]), "c-"),
            (json!(["rack", "IS", "c"]), "c"),
            (json!(["@zone", "UNIQUE"]), ""),
        ];
        for (written, expected) in cases {
            let rule = parse(written.clone());
            // A `-` stands for an agent with no rack.
            let passes = |rack: &char| {
                let mut agent = Agent::new("h");
                if *rack != '-' {
                    agent = agent.with("rack", &*rack.to_string());
                }
                rule.holds(&Candidate::new(&agent))
            };
            assert_eq!("abc-".chars().filter(passes).collect::<String>(), expected, "{written}");
        }
    }

    #[test]
    fn values_compare_as_marathon_writes_them() {
        let ranges = Value::Ranges(vec![Range { begin: 8, end: 9 }, Range { begin: 1, end: 4 }]);
        let set = Value::Items(vec!["b".into(), "a".into()]);
        let agent = Agent::new("h")
            .with("n", 0.8)
            .with("n", 5.0)
            .with("rack", 109.0)
            .with("r", ranges)
            .with("s", set);
        let holds = |rule| parse(rule).holds(&Candidate::new(&agent));
        assert!(holds(json!(["n", "IS", "0.80"])) && holds(json!(["rack", "CLUSTER", 109])));
        assert!(holds(json!(["r", "IS", "[1-4,8-9]"])) && holds(json!(["s", "CLUSTER", "{a,b}"])));
        assert!(!holds(json!(["rack", "IS", 3])) && !holds(json!(["n", "IS", 5])));
    }
}
