//! What a task needs of each resource, and whether some amount meets that need.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use haggle_resources::{Amount, Scalar};

use crate::caps::{Caps, Usage};

/// How much a task wants of one resource.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Need {
    /// The resource's name.
    pub name: Arc<str>,
    /// How much of the resource is wanted.
    pub want: Want,
}

/// How much is wanted, in each of the forms that a resource can have.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Want {
    /// An amount of a scalar resource.
    Scalar(Span),
    /// These numbers, such as ports, in the order in which the task is told them. 0 is any number.
    Numbers(Vec<u64>),
    /// These items of a set.
    Items(BTreeSet<String>),
    /// All of the persistent volume with this id.
    Volume(String),
    /// All of one MOUNT disk that has at least this size.
    MountDisk(Scalar),
    /// Any part of whatever there is, or nothing: what a framework behind the gateway may see.
    Any,
}

/// Any multiple of `step` from `least` to `most`. A need is elastic if those two differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    /// The smallest amount that will do.
    pub least: Scalar,
    /// The largest amount that is of use.
    pub most: Scalar,
    /// What the amount must be a multiple of.
    pub step: Scalar,
}

impl Need {
    /// A need for exactly `amount` of a scalar resource.
    pub fn exactly(name: &str, amount: Scalar) -> Self {
        Self::new(name, Want::Scalar(Span { least: amount, most: amount, step: Scalar::LEAST }))
    }

    /// A need for as many whole units of a scalar resource as there are, and at least `least`.
    pub fn whole_units(name: &str, least: Scalar) -> Self {
        Self::new(name, Want::Scalar(Span { least, most: Scalar::MAX, step: Scalar::ONE }))
    }

    /// A need for the resource with this name.
    pub fn new(name: &str, want: Want) -> Self {
        Self { name: name.into(), want }
    }

    /// The smallest amount that will do, or zero if the resource is not a scalar.
    #[inline]
    pub fn least(&self) -> Scalar {
        match self.want {
            Want::Scalar(span) => span.least,
            Want::MountDisk(size) => size,
            _ => Scalar::ZERO,
        }
    }

    /// Whether the need is for ports, and leaves the choice of at least one to haggle.
    #[inline]
    pub fn wants_any_port(&self) -> bool {
        match &self.want {
            Want::Numbers(numbers) => &*self.name == "ports" && numbers.contains(&0),
            _ => false,
        }
    }

    /// The least that `needs` take of the resources that can be capped.
    #[inline]
    pub fn floor(needs: &[Self]) -> Usage {
        needs.iter().map(|need| (&*need.name, need.least())).collect()
    }

    /// A copy of the need. If it is elastic, its `most` is lowered to fit `remaining_caps`, but never
    /// below its `least`.
    #[inline]
    pub fn within(&self, remaining_caps: &Caps) -> Self {
        let mut need = self.clone();
        if let Some(left) = remaining_caps.on(&self.name) {
            need.ask_for_at_most(left);
        }
        need
    }

    /// Makes an elastic need ask for no more than `most`, unless that is below its `least`.
    #[inline]
    pub fn ask_for_at_most(&mut self, most: Scalar) {
        if let Want::Scalar(span) = &mut self.want {
            span.most = span.most.min(most).max(span.least);
        }
    }
}

impl Want {
    /// Whether some part of `free` would meet this want. `None` is nothing at all.
    #[inline]
    pub fn fits_in(&self, free: Option<&Amount>) -> bool {
        match (self, free) {
            (Self::Scalar(span), _) => free.map_or(Scalar::ZERO, Amount::scalar) >= span.least,
            (Self::Numbers(numbers), Some(Amount::Ranges(free))) => {
                numbers.iter().all(|&number| number == 0 || free.contains(number))
                    && free.count() >= numbers.len() as u64
            }
            (Self::Items(items), Some(Amount::Set(free))) => items.is_subset(free),
            (Self::Volume(_), Some(free)) => !free.is_empty(),
            (Self::MountDisk(size), Some(free)) => free.scalar() >= *size,
            (Self::Any, _) => true,
            _ => false,
        }
    }

    /// Whether `taken` is no more than this want allows. A scalar must also be a multiple of the step.
    #[inline]
    pub fn covers(&self, taken: &Amount) -> bool {
        match (self, taken) {
            (Self::Scalar(span), Amount::Scalar(taken)) => {
                *taken <= span.most && taken.round_down_to(span.step) == *taken
            }
            (Self::Numbers(numbers), Amount::Ranges(taken)) => {
                taken.count() <= numbers.len() as u64
            }
            (Self::Items(items), Amount::Set(taken)) => taken.is_subset(items),
            (Self::Volume(_) | Self::MountDisk(_), Amount::Scalar(_)) | (Self::Any, _) => true,
            _ => false,
        }
    }
}

/// Writes, for example, `1.5 cpus`, `256 MiB of disk` or `ports [8080,any]`.
impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &*self.name;
        match &self.want {
            Want::Scalar(span) => {
                let elastic = if span.least < span.most { "at least " } else { "" };
                let unit = if matches!(name, "mem" | "disk") { "MiB of " } else { "" };
                write!(f, "{elastic}{} {unit}{name}", span.least)
            }
            Want::Numbers(numbers) => {
                let numbers: Vec<String> = numbers
                    .iter()
                    .map(|&number| if number == 0 { "any".to_owned() } else { number.to_string() })
                    .collect();
                write!(f, "{name} [{}]", numbers.join(","))
            }
            Want::Items(items) => write!(f, "{name} {}", Amount::Set(items.clone())),
            Want::Volume(id) => write!(f, "the volume `{id}`"),
            Want::MountDisk(size) => write!(f, "a MOUNT disk of at least {size} MiB"),
            Want::Any => write!(f, "any {name}"),
        }
    }
}
