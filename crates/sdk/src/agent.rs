//! Helpers on the generated [`Agent`] and [`Value`] types, for reading and building attributes.

use std::borrow::Cow;

use crate::{Agent, Attribute, Value};

impl Agent {
    /// Creates an agent with no attributes, for tests. Its id is its hostname.
    pub fn new(hostname: &str) -> Self {
        Self {
            id: hostname.to_owned(),
            hostname: hostname.to_owned(),
            region: None,
            zone: None,
            attributes: Vec::new(),
            unavailability: None,
            extensions: Vec::new(),
        }
    }

    /// Adds an attribute to the agent.
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.attributes.push(Attribute { name: name.to_owned(), value: value.into() });
        self
    }

    /// The value of the first attribute with this name.
    pub fn attribute(&self, name: &str) -> Option<&Value> {
        self.attributes.iter().find(|attribute| attribute.name == name).map(|found| &found.value)
    }

    /// The value of the first attribute with this name, formatted by [`Value::text`].
    pub fn text(&self, name: &str) -> Option<Cow<'_, str>> {
        self.attribute(name).map(Value::text)
    }
}

impl Value {
    /// The value as text: a scalar to three decimals without trailing zeros, ranges as a sorted
    /// `[1-4,8-9]`, and a set as a sorted `{a,b}`.
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Text(text) => text.into(),
            Self::Scalar(number) => {
                let rounded = (number * 1000.0).round() / 1000.0;
                // Adding zero turns -0 into 0.
                (rounded + 0.0).to_string().into()
            }
            Self::Ranges(ranges) => {
                let mut spans: Vec<_> =
                    ranges.iter().map(|range| (range.begin, range.end)).collect();
                spans.sort_unstable();
                let spans: Vec<_> =
                    spans.iter().map(|(begin, end)| format!("{begin}-{end}")).collect();
                format!("[{}]", spans.join(",")).into()
            }
            Self::Items(items) => {
                let mut items = items.clone();
                items.sort_unstable();
                format!("{{{}}}", items.join(",")).into()
            }
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<f64> for Value {
    fn from(number: f64) -> Self {
        Self::Scalar(number)
    }
}
