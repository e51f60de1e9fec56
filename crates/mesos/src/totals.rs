//! The sums of the commonest scalars, with which a round rules out most offers cheaply.

use std::ops::AddAssign;

use haggle_resources::{Remainder, Scalar};

use crate::proto::Resource;

/// The sums of `cpus`, `mem`, `disk` and `gpus`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals([Scalar; 4]);

impl Totals {
    /// Adds `amount` to the sum called `name`. Returns whether there is such a sum.
    pub fn add(&mut self, name: &str, amount: Scalar) -> bool {
        let Some(total) = self.slot(name) else { return false };
        *total += amount;
        true
    }

    /// The sum called `name`, if there is such a sum.
    pub fn get(mut self, name: &str) -> Option<Scalar> {
        self.slot(name).copied()
    }

    /// Whether each sum is at least as large as in `other`.
    #[inline]
    pub fn covers(&self, other: &Self) -> bool {
        // `&` in place of `&&`, since the processor could not predict a branch here.
        self.0.iter().zip(&other.0).fold(true, |all, (own, other)| all & (own >= other))
    }

    /// What is left after taking `other` away so many `times`. No sum goes below zero.
    pub fn less(mut self, other: Self, times: u64) -> Self {
        for (own, other) in self.0.iter_mut().zip(other.0) {
            *own = own.saturating_sub(Scalar::new(other.get().saturating_mul(times)));
        }
        self
    }

    /// The sums of `resources`, with the amount of each taken from the same position in `amounts`.
    pub fn of(resources: &[Resource], amounts: &Remainder) -> Self {
        let mut totals = Self::default();
        for (resource, amount) in resources.iter().zip(amounts.amounts()) {
            totals.add(&resource.name, amount.scalar());
        }
        totals
    }

    fn slot(&mut self, name: &str) -> Option<&mut Scalar> {
        let [cpus, mem, disk, gpus] = &mut self.0;
        match name {
            "cpus" => Some(cpus),
            "mem" => Some(mem),
            "disk" => Some(disk),
            "gpus" => Some(gpus),
            _ => None,
        }
    }
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        for (own, other) in self.0.iter_mut().zip(other.0) {
            *own += other;
        }
    }
}
