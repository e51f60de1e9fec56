//! Limits on what a job or a framework uses, and counting what it does use.

use std::iter::Sum;
use std::ops::AddAssign;

use haggle_mesos::proto::Resource;
use haggle_resources::Scalar;
use serde::{Deserialize, Serialize};

/// The most that a job may use, or what it may still take. `None` is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Caps {
    /// Cores.
    pub cpus: Option<Scalar>,
    /// MiB of memory.
    pub mem: Option<Scalar>,
    /// GPUs.
    pub gpus: Option<Scalar>,
}

impl Caps {
    /// Whether no resource is capped.
    #[inline]
    pub fn is_unlimited(&self) -> bool {
        *self == Self::default()
    }

    /// The cap on the resource with this name.
    #[inline]
    pub fn on(&self, name: &str) -> Option<Scalar> {
        match name {
            "cpus" => self.cpus,
            "mem" => self.mem,
            "gpus" => self.gpus,
            _ => None,
        }
    }

    /// Whether `usage` is within every cap.
    #[inline]
    pub fn admit(&self, usage: Usage) -> bool {
        let pairs = [(self.cpus, usage.cpus), (self.mem, usage.mem), (self.gpus, usage.gpus)];
        pairs.into_iter().all(|(cap, used)| cap.is_none_or(|cap| used <= cap))
    }

    /// What is left of each cap after `used`, or zero for a cap that `used` has passed.
    #[inline]
    pub fn less(self, used: Usage) -> Self {
        Self {
            cpus: self.cpus.map(|cap| cap.saturating_sub(used.cpus)),
            mem: self.mem.map(|cap| cap.saturating_sub(used.mem)),
            gpus: self.gpus.map(|cap| cap.saturating_sub(used.gpus)),
        }
    }
}

/// How much is used of the resources that can be capped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Usage {
    /// Cores.
    pub cpus: Scalar,
    /// MiB of memory.
    pub mem: Scalar,
    /// GPUs.
    pub gpus: Scalar,
}

impl Usage {
    /// What `resources` count against caps.
    pub fn of(resources: &[Resource]) -> Self {
        let mut usage = Self::default();
        for resource in resources {
            if let Ok(amount) = resource.amount() {
                usage.count(&resource.name, amount.scalar());
            }
        }
        usage
    }

    /// Each resource's name and amount.
    pub fn by_name(self) -> [(&'static str, Scalar); 3] {
        [("cpus", self.cpus), ("mem", self.mem), ("gpus", self.gpus)]
    }

    /// What is left after taking `other` away. No amount goes below zero.
    pub fn less(self, other: Self) -> Self {
        Self {
            cpus: self.cpus.saturating_sub(other.cpus),
            mem: self.mem.saturating_sub(other.mem),
            gpus: self.gpus.saturating_sub(other.gpus),
        }
    }

    /// Adds `amount` of the resource with this name, unless that resource cannot be capped.
    #[inline]
    pub fn count(&mut self, name: &str, amount: Scalar) {
        match name {
            "cpus" => self.cpus += amount,
            "mem" => self.mem += amount,
            "gpus" => self.gpus += amount,
            _ => {}
        }
    }
}

impl Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(usages: I) -> Self {
        let mut sum = Self::default();
        for usage in usages {
            sum += usage;
        }
        sum
    }
}

impl AddAssign for Usage {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.cpus += other.cpus;
        self.mem += other.mem;
        self.gpus += other.gpus;
    }
}

impl<'a> FromIterator<(&'a str, Scalar)> for Usage {
    fn from_iter<I: IntoIterator<Item = (&'a str, Scalar)>>(amounts: I) -> Self {
        let mut usage = Self::default();
        for (name, amount) in amounts {
            usage.count(name, amount);
        }
        usage
    }
}
