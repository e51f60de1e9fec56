//! Amounts as a job file writes them.

use std::collections::BTreeSet;
use std::time::Duration;

use haggle_model::{Span, Want, text};
use haggle_resources::{Scalar, units};
use serde::Deserialize;
use serde_json::Value;

use super::whole::Whole;

/// A number.
pub(super) type Number = Quantity<false>;
/// A number of MiB, or a size such as `"2g"`.
pub(super) type Size = Quantity<true>;

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Quantity<const SIZE: bool>(pub(super) Scalar);

/// A scalar, or `{ min, max, step }` for as much as an offer has within those bounds.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Elastic<const SIZE: bool>(pub(super) Span);

/// Ports, or numbers from any other resource of ranges. 0 is any.
#[derive(Clone, Default, Deserialize)]
#[serde(try_from = "Vec<Whole<u64>>")]
pub(super) struct Numbers(pub(super) Vec<u64>);

/// A resource of the site's own: a scalar, a list of numbers, or a list of a set's items.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Custom(pub(super) Want);

impl<const SIZE: bool> TryFrom<Value> for Quantity<SIZE> {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let number = match &value {
            Value::String(text) if SIZE => {
                return units::mebibytes(text).map(Self).map_err(|error| error.to_string());
            }
            Value::String(text) => text.trim().parse().ok(),
            other => other.as_f64(),
        };
        let number = number.ok_or_else(|| format!("expected a number, found {value}"))?;
        match Scalar::try_from(number).map_err(|error| error.to_string())? {
            Scalar::ZERO if number > 0.0 => {
                Err(format!("`{number}` is under 0.001, the least that Mesos counts"))
            }
            amount => Ok(Self(amount)),
        }
    }
}

impl<const SIZE: bool> Elastic<SIZE> {
    pub(super) const fn exactly(amount: Scalar) -> Self {
        Self(Span { least: amount, most: amount, step: Scalar::LEAST })
    }
}

impl<const SIZE: bool> TryFrom<Value> for Elastic<SIZE> {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let Value::Object(mut bounds) = value else {
            return Ok(Self::exactly(Quantity::<SIZE>::try_from(value)?.0));
        };
        let mut bound = |key| {
            bounds
                .remove(key)
                .filter(|value| !value.is_null())
                .map(|value| Quantity::<SIZE>::try_from(value).map(|it| it.0))
                .transpose()
        };
        let (least, most, step) =
            (bound("min")?, bound("max")?.unwrap_or(Scalar::MAX), bound("step")?);
        let least = least
            .filter(|_| bounds.is_empty())
            .ok_or("write `{ min = 1, max = 4 }`, with `step` if you like")?;
        let step = step.unwrap_or(if is_whole(least) && is_whole(most) {
            Scalar::ONE
        } else {
            Scalar::LEAST
        });
        if least > most || step.is_zero() || least.round_down_to(step) != least {
            return Err("`min` must be at most `max`, and a multiple of `step`".to_owned());
        }
        Ok(Self(Span { least, most, step }))
    }
}

impl TryFrom<Vec<Whole<u64>>> for Numbers {
    type Error = String;

    fn try_from(numbers: Vec<Whole<u64>>) -> Result<Self, String> {
        let numbers: Vec<u64> = numbers.into_iter().map(|number| number.0).collect();
        if numbers.len() > 1024 {
            return Err("a task can ask for at most 1024".to_owned());
        }
        let mut seen = BTreeSet::new();
        match numbers.iter().find(|&&number| number != 0 && !seen.insert(number)) {
            Some(number) => Err(format!("{number} is listed twice")),
            None => Ok(Self(numbers)),
        }
    }
}

impl TryFrom<Value> for Custom {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        if !value.is_array() {
            return Ok(Self(Want::Scalar(Elastic::<false>::try_from(value)?.0)));
        }
        let unusable = || "a list must be of whole numbers or of texts, and at most 1024 long";
        // Digits in quotes are a set's items, so texts are tried first.
        match BTreeSet::<String>::deserialize(&value) {
            Ok(items) if items.len() > 1024 => Err(unusable().to_owned()),
            Ok(items) if !items.is_empty() => Ok(Self(Want::Items(items))),
            _ => {
                let numbers = Vec::<Whole<u64>>::deserialize(&value).map_err(|_| unusable())?;
                Ok(Self(Want::Numbers(Numbers::try_from(numbers)?.0)))
            }
        }
    }
}

pub(super) fn is_whole(amount: Scalar) -> bool {
    amount.round_down_to(Scalar::ONE) == amount
}

/// A number of seconds, or a duration such as `"90s"`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Period(pub(super) Duration);

impl TryFrom<Value> for Period {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        duration(&value.as_str().map_or_else(|| value.to_string(), str::to_owned)).map(Self)
    }
}

/// Reads `90`, `90s`, `1.5 min` or `1h 30m`. A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let bare =
        text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    bare.or_else(|| humantime::parse_duration(&text.trim().to_lowercase()).ok()).ok_or_else(|| {
        format!(
            "`{}` is not a duration; write a number of seconds, or as in `500ms` or `2m`",
            text::one_line(text, 40)
        )
    })
}
