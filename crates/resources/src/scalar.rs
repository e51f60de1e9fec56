//! [`Scalar`]: fixed-point arithmetic on the scalar form of a resource.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign};

use serde::{Deserialize, Serialize};

/// A scalar amount in thousandths, the precision at which Mesos counts.
///
/// Addition saturates, and subtraction is only offered in forms that cannot go below zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "f64")]
pub struct Scalar(u64);

/// A number that is negative, NaN or above [`Scalar::MAX`], and so is not a scalar amount.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("`{0}` is not an amount from 0 to 1e12")]
pub struct ScalarError(f64);

impl Scalar {
    /// The amount zero.
    pub const ZERO: Self = Self(0);
    /// The smallest amount above zero: one thousandth.
    pub const LEAST: Self = Self(1);
    /// One whole unit.
    pub const ONE: Self = Self(1000);
    /// The largest amount accepted from outside. Every amount up to this one survives a round trip
    /// through the double that Mesos puts on the wire.
    pub const MAX: Self = Self(1_000_000_000_000_000);

    /// Creates an amount from a number of thousandths.
    pub const fn new(thousandths: u64) -> Self {
        Self(thousandths)
    }

    /// Creates an amount from a number of whole units.
    pub const fn whole(units: u64) -> Self {
        Self(units.saturating_mul(1000))
    }

    /// The amount in thousandths.
    pub const fn get(self) -> u64 {
        self.0
    }

    /// The amount in units, as the double that Mesos puts on the wire.
    pub fn to_f64(self) -> f64 {
        self.0 as f64 / 1000.0
    }

    /// Whether the amount is zero.
    pub const fn is_zero(self) -> bool {
        self.0 == 0
    }

    /// Subtracts `other`. Returns `None` if `other` is larger.
    pub fn checked_sub(self, other: Self) -> Option<Self> {
        self.0.checked_sub(other.0).map(Self)
    }

    /// Subtracts `other`, stopping at zero.
    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    /// Rounds down to a multiple of `step`. A step of zero leaves the amount unchanged.
    pub fn round_down_to(self, step: Self) -> Self {
        Self(self.0 - self.0.checked_rem(step.0).unwrap_or(0))
    }
}

impl TryFrom<f64> for Scalar {
    type Error = ScalarError;

    /// Rounds to the nearest thousandth, as a master does.
    #[inline]
    fn try_from(value: f64) -> Result<Self, ScalarError> {
        if !(0.0..=Self::MAX.to_f64()).contains(&value) {
            return Err(ScalarError(value));
        }
        // This is `f64::round`, which would be a library call for every resource of every offer.
        let thousandths = value * 1000.0;
        let whole = thousandths as i64;
        Ok(Self(whole as u64 + u64::from(thousandths - whole as f64 >= 0.5)))
    }
}

impl Serialize for Scalar {
    /// Writes the amount in units, and a whole amount as an integer.
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.is_multiple_of(1000) {
            return serializer.serialize_u64(self.0 / 1000);
        }
        serializer.serialize_f64(self.to_f64())
    }
}

impl Add for Scalar {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Scalar {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Scalar {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0 / 1000, self.0 % 1000) {
            (units, 0) => write!(f, "{units}"),
            (units, part) if part.is_multiple_of(100) => write!(f, "{units}.{}", part / 100),
            (units, part) if part.is_multiple_of(10) => write!(f, "{units}.{:02}", part / 10),
            (units, part) => write!(f, "{units}.{part:03}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scalar(value: f64) -> Scalar {
        Scalar::try_from(value).unwrap()
    }

    #[test]
    fn rounds_as_a_master_does() {
        assert_eq!(scalar(0.12345).get(), 123);
        assert_eq!(scalar(32.0006).get(), 32_001);
        assert_eq!(scalar(4.0004), Scalar::whole(4));
    }

    #[test]
    fn accumulates_no_rounding_error() {
        assert_eq!(scalar(0.7) + scalar(0.2) + scalar(0.1), Scalar::ONE);
        assert_eq!(scalar(6.0).saturating_sub(scalar(0.42)).to_string(), "5.58");
    }

    #[test]
    fn refuses_what_is_not_an_amount() {
        for bad in [-0.001, f64::NAN, f64::INFINITY, 1.1e12] {
            assert!(Scalar::try_from(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn the_largest_amounts_survive_the_wire() {
        let large = Scalar::new(Scalar::MAX.get() - 1);
        assert_eq!(scalar(large.to_f64()), large);
    }

    #[test]
    fn prints_without_trailing_zeros() {
        let printed = [1500, 1050, 1005, 2000].map(|n| Scalar::new(n).to_string());
        assert_eq!(printed, ["1.5", "1.05", "1.005", "2"]);
    }
}
