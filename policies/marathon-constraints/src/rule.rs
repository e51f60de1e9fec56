//! One of Marathon's constraints: parsing its operator, and evaluating it for a candidate.

use haggle_sdk::{Candidate, Field, Value};

use crate::pattern::Pattern;

/// One of Marathon's constraints, such as `["rack", "GROUP_BY", 3]`.
pub(crate) struct Rule {
    /// The property of the agent that is constrained.
    pub(crate) field: Field,
    /// The reason that an operator is shown when an agent fails this constraint.
    pub(crate) reason: String,
    operator: Operator,
}

/// What a constraint requires of the agent's value for its field.
enum Operator {
    /// The value equals the given one. If none is given, it equals the value where the job's oldest
    /// task is.
    Cluster(Option<String>),
    /// The pattern matches all of the value.
    Like(Pattern),
    /// The pattern does not match the value, or the agent has no value.
    Unlike(Pattern),
    /// Fewer than this many of the job's tasks have the value. `UNIQUE` is `MaxPer(1)`.
    MaxPer(u32),
    /// The value equals the given one, once both are in [`canonical`] form.
    Is(String),
    /// The job's tasks stay evenly spread over the values. No value gets a second task until this
    /// many values have one.
    GroupBy(u32),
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
        let operator = Operator::parse(operator, value)?;
        let field = Field::try_from(field.clone())?;
        Ok(Self { field, reason: format!("needs `{}`", words.join(" ")), operator })
    }

    /// Whether the candidate meets the constraint.
    pub(crate) fn holds(&self, candidate: &Candidate<'_>) -> bool {
        let Some(value) = self.field.of(candidate.agent) else {
            return matches!(self.operator, Operator::Unlike(_));
        };
        match &self.operator {
            Operator::Cluster(Some(wanted)) => *wanted == value,
            Operator::Cluster(None) => {
                candidate.tally(&self.field).first.as_ref().is_none_or(|first| *first == value)
            }
            Operator::Like(pattern) => pattern.matches(&value),
            Operator::Unlike(pattern) => !pattern.matches(&value),
            Operator::MaxPer(most) => candidate.tally(&self.field).count(&value) < *most,
            Operator::Is(wanted) => *wanted == canonical(&value),
            Operator::GroupBy(groups) => {
                let tally = candidate.tally(&self.field);
                let tasks_here = tally.count(&value);
                let uses_all_groups = tally.counts.len() >= *groups as usize;
                tasks_here == 0 || (uses_all_groups && tasks_here == tally.least)
            }
        }
    }

    /// Whether the constraint depends on where the job's other tasks are.
    pub(crate) fn reads_placements(&self) -> bool {
        matches!(
            self.operator,
            Operator::Cluster(None) | Operator::MaxPer(_) | Operator::GroupBy(_)
        )
    }
}

impl Operator {
    /// Parses an operator's name, in upper or lower case, and its value.
    fn parse(name: &str, value: Option<&str>) -> Result<Self, String> {
        let whole_number = |text: &str| {
            let digits = text.trim().strip_suffix(".0").unwrap_or(text.trim());
            digits.parse().map_err(|_| format!("{name} takes a whole number, not `{text}`"))
        };
        match (name.to_ascii_uppercase().as_str(), value) {
            ("UNIQUE", None | Some("")) => Ok(Self::MaxPer(1)),
            ("CLUSTER", None | Some("")) => Ok(Self::Cluster(None)),
            ("CLUSTER", Some(value)) => Ok(Self::Cluster(Some(value.to_owned()))),
            ("LIKE", Some(pattern)) => Ok(Self::Like(compile(pattern)?)),
            ("UNLIKE", Some(pattern)) => Ok(Self::Unlike(compile(pattern)?)),
            ("MAX_PER", Some(most)) => Ok(Self::MaxPer(whole_number(most)?)),
            ("IS", Some(value)) => Ok(Self::Is(canonical(value))),
            ("GROUP_BY", None | Some("")) => Ok(Self::GroupBy(0)),
            ("GROUP_BY", Some("inf")) => Ok(Self::GroupBy(u32::MAX)),
            ("GROUP_BY", Some(groups)) => Ok(Self::GroupBy(whole_number(groups)?)),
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
    use haggle_sdk::{Agent, Placement, Range};
    use serde_json::json;

    use super::*;

    fn parse(written: serde_json::Value) -> Rule {
        let crate::placement::Placement(mut rules) = written.try_into().unwrap();
        rules.remove(0)
    }

    /// The racks among `abc-` that pass `rule` when the job has a task on each rack in `placed`. A
    /// `-` stands for an agent with no rack.
    fn passing(rule: serde_json::Value, placed: &str) -> String {
        let rack = |name: char| {
            if name == '-' {
                Agent::new("h")
            } else {
                Agent::new("h").with("rack", &*name.to_string())
            }
        };
        let agents: Vec<Agent> = placed.chars().map(rack).collect();
        let placements: Vec<_> = agents.iter().map(|agent| Placement { agent, tasks: 1 }).collect();
        let rule = parse(rule);
        let passes = |name: &char| {
            let agent = rack(*name);
            let mut candidate = Candidate::new(&agent);
            candidate.placements = &placements;
            rule.holds(&candidate)
        };
        "abc-".chars().filter(passes).collect()
    }

    #[test]
    fn every_operator_passes_what_marathons_does() {
        let cases = [
            (json!(["rack", "unique"]), "a-", "bc"),
            (json!(["rack", "CLUSTER", "b"]), "a", "b"),
            (json!(["rack", "CLUSTER"]), "", "abc"),
            (json!(["rack", "CLUSTER"]), "cb", "c"),
            (json!(["rack", "LIKE", "a|b+c"]), "", "a"),
            (json!(["rack", "UNLIKE", "[ab]"]), "", "c-"),
            (json!(["rack", "MAX_PER", 2]), "aab", "bc"),
            (json!(["rack", "IS", "c"]), "", "c"),
            (json!(["rack", "GROUP_BY"]), "aab", "bc"),
            (json!(["rack", "GROUP_BY", "3"]), "ab", "c"),
            (json!(["rack", "GROUP_BY", 3]), "abca", "bc"),
            (json!(["@zone", "UNIQUE"]), "", ""),
            (json!(["@hostname", "UNIQUE"]), "a", ""),
        ];
        for (rule, placed, expected) in cases {
            assert_eq!(passing(rule.clone(), placed), expected, "{rule} after {placed}");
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
