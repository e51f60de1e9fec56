//! Reads whole numbers however a file spells them, since many programs write every number as a
//! double.

use std::fmt;

use serde::de::{Error, Unexpected, Visitor};
use serde::{Deserialize, Deserializer};

/// A whole number that may be written as `3`, `3.0`, `3e0` or `"3"`.
#[derive(Clone, Copy)]
pub(crate) struct Whole<T>(pub(crate) T);

/// Deserializes a whole number from `3`, `3.0`, `3e0` or `"3"`. Name it in
/// `#[serde(deserialize_with)]`.
pub fn whole_number<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: TryFrom<u64>,
{
    let number = deserializer.deserialize_any(WholeVisitor)?;
    T::try_from(number).map_err(|_| D::Error::custom(format!("`{number}` is too large")))
}

impl<'de, T: TryFrom<u64>> Deserialize<'de> for Whole<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        whole_number(deserializer).map(Self)
    }
}

struct WholeVisitor;

impl Visitor<'_> for WholeVisitor {
    type Value = u64;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a whole number")
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<u64, E> {
        Ok(number)
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<u64, E> {
        u64::try_from(number).map_err(|_| E::invalid_value(Unexpected::Signed(number), &self))
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<u64, E> {
        if number.fract() != 0.0 || number < 0.0 {
            return Err(E::invalid_value(Unexpected::Float(number), &self));
        }
        if number >= u64::MAX as f64 {
            return Err(E::custom(format!("`{number:e}` is too large")));
        }
        Ok(number as u64)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<u64, E> {
        // A string may hold only digits, because in some locales `"1.000"` means a thousand.
        text.trim().parse().map_err(|_| E::invalid_value(Unexpected::Str(text), &self))
    }
}
