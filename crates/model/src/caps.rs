//! Limits on what a job or a framework uses, and counting what it does use.

use std::iter::Sum;
use std::ops::AddAssign;

use haggle_mesos::proto::Resource;
use haggle_resources::Scalar;
use serde::{Deserialize, Serialize};

/// The most that a job may hold, or what it may still take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Caps {
    /// Cores.
    pub cpus: Option<Scalar>,
    /// MiB of memory.
    pub mem: Option<Scalar>,
    /// Gpus.
    pub gpus: Option<Scalar>,
}

impl Caps {
    /// The cap on the resource with this name.
    pub fn on(&self, name: &str) -> Option<Scalar> {
        match name {
            "cpus" => self.cpus,
            "mem" => self.mem,
            "gpus" => self.gpus,
            _ => None,
        }
    }

    /// Whether `usage` is within them.
    pub fn admit(&self, usage: Usage) -> bool {
        let pairs = [(self.cpus, usage.cpus), (self.mem, usage.mem), (self.gpus, usage.gpus)];
        pairs.into_iter().all(|(cap, used)| cap.is_none_or(|cap| used <= cap))
    }

    /// What is left after `used`, which is never less than nothing.
    pub fn less(self, used: Usage) -> Self {
        Self {
            cpus: self.cpus.map(|cap| cap.saturating_sub(used.cpus)),
            mem: self.mem.map(|cap| cap.saturating_sub(used.mem)),
            gpus: self.gpus.map(|cap| cap.saturating_sub(used.gpus)),
        }
    }
}

/// How much is held of the resources that can be capped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// Cores.
    pub cpus: Scalar,
    /// MiB of memory.
    pub mem: Scalar,
    /// Gpus.
    pub gpus: Scalar,
}

impl Usage {
    /// What `resources` hold.
    pub fn of(resources: &[Resource]) -> Self {
        resources
            .iter()
            .map(|it| (&*it.name, it.amount().map_or(Scalar::ZERO, |it| it.scalar())))
            .collect()
    }
}

impl Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        let mut sum = Self::default();
        all.for_each(|usage| sum += usage);
        sum
    }
}

impl AddAssign for Usage {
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
            match name {
                "cpus" => usage.cpus += amount,
                "mem" => usage.mem += amount,
                "gpus" => usage.gpus += amount,
                _ => {}
            }
        }
        usage
    }
}
