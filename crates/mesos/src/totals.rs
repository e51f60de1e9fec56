//! The sums of the commonest scalars, with which a round rules out most offers cheaply.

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

    /// What is left after taking `other` away. No sum goes below zero.
    pub fn less(mut self, other: Self) -> Self {
        for (own, other) in self.0.iter_mut().zip(other.0) {
            *own = own.saturating_sub(other);
        }
        self
    }

    /// How many times `task` can be taken away. That is `u64::MAX` if its sums are all zero.
    pub fn room_for(self, task: Self) -> u64 {
        let times =
            self.0.iter().zip(task.0).filter_map(|(own, task)| own.get().checked_div(task.get()));
        times.min().unwrap_or(u64::MAX)
    }

    /// How many times larger than `unit` this is, in the sum where that is most. A sum that `unit` lacks
    /// does not count.
    pub fn size_in(self, unit: Self) -> f64 {
        let pairs = self.0.into_iter().zip(unit.0).filter(|(_, unit)| !unit.is_zero());
        pairs.map(|(own, unit)| own.get() as f64 / unit.get() as f64).fold(0.0, f64::max)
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
