//! Sums of any scalar resources, which is what queues count.

use std::fmt;
use std::iter::Sum;
use std::ops::{AddAssign, SubAssign};

use haggle_mesos::Text;
use haggle_mesos::proto::Resource;
use haggle_resources::Scalar;

use crate::caps::Usage;
use crate::holding::Quantities;
use crate::need::Need;

/// An amount of each scalar resource. Every task has one, so cpus, memory and GPUs need no allocation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Amounts {
    usage: Usage,
    /// The amounts of the other resources, sorted by name. None is zero.
    others: Vec<(Text, Scalar)>,
}

impl Amounts {
    /// The sums of the scalars among `resources`.
    pub fn of<'a>(resources: impl IntoIterator<Item = &'a Resource>) -> Self {
        let amount = |resource: &Resource| resource.amount().map(|amount| amount.scalar());
        let resources = resources.into_iter();
        resources.map(|resource| (&*resource.name, amount(resource).unwrap_or_default())).collect()
    }

    /// The least that `needs` take.
    pub fn least<'a>(needs: impl IntoIterator<Item = &'a Need>) -> Self {
        needs.into_iter().map(|need| (&*need.name, need.least())).collect()
    }

    /// The amounts of the resources that can be capped.
    #[inline]
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// The amount of the resource with this name.
    #[inline]
    pub fn get(&self, name: &str) -> Scalar {
        match name {
            "cpus" => self.usage.cpus,
            "mem" => self.usage.mem,
            "gpus" => self.usage.gpus,
            _ => self.others().find(|&(other, _)| other == name).unwrap_or_default().1,
        }
    }

    /// Each resource whose amount is not zero.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Scalar)> {
        let usage = self.usage.by_name().into_iter().filter(|(_, amount)| !amount.is_zero());
        usage.chain(self.others())
    }

    /// Each resource that cannot be capped, and whose amount is not zero.
    pub fn others(&self) -> impl Iterator<Item = (&str, Scalar)> {
        self.others.iter().map(|(name, amount)| (name.as_str(), *amount))
    }

    /// Whether every amount is zero.
    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    /// Whether each amount is at least as large as in `other`.
    pub fn covers(&self, other: &Self) -> bool {
        other.iter().all(|(name, amount)| self.get(name) >= amount)
    }

    /// Adds `amount` of the resource with this name.
    #[inline]
    pub fn count(&mut self, name: &str, amount: Scalar) {
        if matches!(name, "cpus" | "mem" | "gpus") {
            self.usage.count(name, amount);
        } else if !amount.is_zero() {
            match self.others.iter_mut().find(|(other, _)| *other == *name) {
                Some((_, known)) => *known += amount,
                None => {
                    self.others.push((name.into(), amount));
                    self.others.sort();
                }
            }
        }
    }

    /// What is left after taking `other` away. No amount goes below zero.
    pub fn less(mut self, other: &Self) -> Self {
        self -= other;
        self
    }

    /// The largest fraction of any one resource of `capacity` that these amounts are: their *dominant
    /// share*. A resource that `capacity` lacks does not count.
    pub fn share_of(&self, capacity: &Self) -> f64 {
        let fractions = capacity.iter().map(|(name, all)| self.get(name).to_f64() / all.to_f64());
        fractions.fold(0.0, f64::max)
    }

    /// The amounts by name, as reports list them: cpus and memory always, and the others unless they are zero.
    pub fn to_listed_quantities(&self) -> Quantities {
        let always = ["cpus", "mem"].map(|name| (name.to_owned(), Scalar::ZERO));
        always.into_iter().chain(self.to_quantities()).collect()
    }

    /// The amounts that are not zero, by name.
    pub fn to_quantities(&self) -> Quantities {
        self.iter().map(|(name, amount)| (name.to_owned(), amount)).collect()
    }
}

impl From<Usage> for Amounts {
    fn from(usage: Usage) -> Self {
        Self { usage, others: Vec::new() }
    }
}

impl From<&Quantities> for Amounts {
    fn from(quantities: &Quantities) -> Self {
        quantities.iter().map(|(name, &amount)| (name.as_str(), amount)).collect()
    }
}

impl<'a> FromIterator<(&'a str, Scalar)> for Amounts {
    #[inline]
    fn from_iter<I: IntoIterator<Item = (&'a str, Scalar)>>(pairs: I) -> Self {
        let mut amounts = Self::default();
        for (name, amount) in pairs {
            amounts.count(name, amount);
        }
        amounts
    }
}

impl AddAssign<&Self> for Amounts {
    #[inline]
    fn add_assign(&mut self, other: &Self) {
        self.usage += other.usage;
        for (name, amount) in other.others() {
            self.count(name, amount);
        }
    }
}

/// No amount goes below zero.
impl SubAssign<&Self> for Amounts {
    #[inline]
    fn sub_assign(&mut self, other: &Self) {
        self.usage = self.usage.less(other.usage);
        self.others.retain_mut(|(name, amount)| {
            *amount = amount.saturating_sub(other.get(name));
            !amount.is_zero()
        });
    }
}

impl<'a> Sum<&'a Self> for Amounts {
    fn sum<I: Iterator<Item = &'a Self>>(parts: I) -> Self {
        let mut sum = Self::default();
        for part in parts {
            sum += part;
        }
        sum
    }
}

/// Writes, for example, `2 cpus, 512 MiB of mem`, or `nothing`.
impl fmt::Display for Amounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<String> =
            self.iter().map(|(name, amount)| Need::exactly(name, amount).to_string()).collect();
        if parts.is_empty() { f.write_str("nothing") } else { f.write_str(&parts.join(", ")) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn amounts(pairs: &[(&str, u64)]) -> Amounts {
        pairs.iter().map(|&(name, units)| (name, Scalar::whole(units))).collect()
    }

    #[test]
    fn equal_sums_are_equal_however_they_came_about() {
        let mut sum = amounts(&[("licences", 2), ("cpus", 1), ("disk", 5)]);
        sum += &amounts(&[("fpgas", 1), ("disk", 5)]);
        sum -= &amounts(&[("licences", 3), ("mem", 1)]);
        assert_eq!(sum, amounts(&[("cpus", 1), ("disk", 10), ("fpgas", 1), ("ports", 0)]));
        assert_eq!(sum.to_string(), "1 cpus, 10 MiB of disk, 1 fpgas");
    }
}
