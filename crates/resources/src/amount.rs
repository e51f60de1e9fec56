//! [`Amount`]: the value of a resource, whichever form it has.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;

use crate::{Ranges, Scalar};

/// How much there is of a resource, in one of Mesos' three forms.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(untagged)]
pub enum Amount {
    /// A quantity, such as cpus.
    Scalar(Scalar),
    /// A set of integers, such as ports.
    Ranges(Ranges),
    /// A set of strings.
    Set(BTreeSet<String>),
}

impl Amount {
    /// Whether the amount is zero, or has no members.
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Scalar(scalar) => scalar.is_zero(),
            Self::Ranges(ranges) => ranges.is_empty(),
            Self::Set(items) => items.is_empty(),
        }
    }

    /// The quantity of a scalar amount, or zero for ranges and sets.
    pub fn scalar(&self) -> Scalar {
        match self {
            Self::Scalar(scalar) => *scalar,
            Self::Ranges(_) | Self::Set(_) => Scalar::ZERO,
        }
    }

    /// Subtracts `other`. Returns `None` if `other` has a different form, or is not contained in
    /// this amount.
    pub fn checked_sub(&self, other: &Self) -> Option<Self> {
        match (self, other) {
            (Self::Scalar(a), Self::Scalar(b)) => a.checked_sub(*b).map(Self::Scalar),
            (Self::Ranges(a), Self::Ranges(b)) => a.checked_sub(b).map(Self::Ranges),
            (Self::Set(a), Self::Set(b)) => b.is_subset(a).then(|| Self::Set(a - b)),
            _ => None,
        }
    }

    /// Subtracts as much of `other` as this amount contains. If `other` has a different form,
    /// nothing is subtracted.
    pub fn saturating_sub(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Scalar(a), Self::Scalar(b)) => Self::Scalar(a.saturating_sub(*b)),
            (Self::Ranges(a), Self::Ranges(b)) => Self::Ranges(a.difference(b)),
            (Self::Set(a), Self::Set(b)) => Self::Set(a - b),
            _ => self.clone(),
        }
    }

    /// The sum of two scalars, or the union of ranges or of sets. Returns `None` if the amounts
    /// have different forms.
    pub fn checked_add(&self, other: &Self) -> Option<Self> {
        match (self, other) {
            (Self::Scalar(a), Self::Scalar(b)) => Some(Self::Scalar(*a + *b)),
            (Self::Ranges(a), Self::Ranges(b)) => Some(Self::Ranges(a.union(b))),
            (Self::Set(a), Self::Set(b)) => Some(Self::Set(a | b)),
            _ => None,
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scalar(scalar) => scalar.fmt(f),
            Self::Ranges(ranges) => ranges.fmt(f),
            Self::Set(items) => {
                let items: Vec<&str> = items.iter().map(String::as_str).collect();
                write!(f, "{{{}}}", items.join(","))
            }
        }
    }
}
