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
    /// How much.
    pub want: Want,
}

/// How much is wanted, in each of the forms that a resource can have.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Want {
    /// A quantity.
    Scalar(Span),
    /// These numbers, such as ports, in the order that the task is told them. 0 is any number.
    Numbers(Vec<u64>),
    /// These items of a set.
    Items(BTreeSet<String>),
    /// All of the persistent volume with this id.
    Volume(String),
    /// Any part of whatever there is, or nothing: what a framework behind the gateway may see.
    Any,
}

/// Any multiple of `step` from `least` to `most`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    /// The least that will do.
    pub least: Scalar,
    /// The most that is of use.
    pub most: Scalar,
    /// What the amount must be a multiple of.
    pub step: Scalar,
}

impl Need {
    /// Exactly this much of a scalar.
    pub fn exactly(name: &str, amount: Scalar) -> Self {
        Self::new(name, Want::Scalar(Span { least: amount, most: amount, step: Scalar::LEAST }))
    }

    /// As many whole units of a scalar as there are, and at least `least`.
    pub fn whole_units(name: &str, least: Scalar) -> Self {
        Self::new(name, Want::Scalar(Span { least, most: Scalar::MAX, step: Scalar::ONE }))
    }

    /// So much of the resource with this name.
    pub fn new(name: &str, want: Want) -> Self {
        Self { name: name.into(), want }
    }

    /// The least of a scalar that will do, or zero for the other forms.
    pub fn least(&self) -> Scalar {
        if let Want::Scalar(span) = self.want { span.least } else { Scalar::ZERO }
    }

    /// Whether it is for ports, and leaves the choice of at least one to haggle.
    pub fn wants_any_port(&self) -> bool {
        match &self.want {
            Want::Numbers(numbers) => &*self.name == "ports" && numbers.contains(&0),
            _ => false,
        }
    }

    /// The least that `needs` take of what can be capped.
    pub fn floor(needs: &[Self]) -> Usage {
        needs.iter().map(|need| (&*need.name, need.least())).collect()
    }

    /// The same, but an elastic need asks for no more than `remaining_caps`.
    pub fn within(&self, remaining_caps: &Caps) -> Self {
        let mut need = self.clone();
        if let (Want::Scalar(span), Some(left)) = (&mut need.want, remaining_caps.on(&self.name)) {
            span.most = span.most.min(left).max(span.least);
        }
        need
    }
}

impl Want {
    /// Whether some part of `free` would meet this.
    pub fn fits_in(&self, free: Option<&Amount>) -> bool {
        match (self, free) {
            (Self::Scalar(span), _) => free.map_or(Scalar::ZERO, Amount::scalar) >= span.least,
            (Self::Numbers(numbers), Some(Amount::Ranges(free))) => {
                numbers.iter().all(|&number| number == 0 || free.contains(number))
                    && free.count() >= numbers.len() as u64
            }
            (Self::Items(items), Some(Amount::Set(free))) => items.is_subset(free),
            (Self::Volume(_), Some(free)) => !free.is_empty(),
            (Self::Any, _) => true,
            _ => false,
        }
    }

    /// Whether `taken` holds nothing more than this asks for.
    pub fn covers(&self, taken: &Amount) -> bool {
        match (self, taken) {
            (Self::Scalar(span), Amount::Scalar(taken)) => {
                *taken <= span.most && taken.round_down_to(span.step) == *taken
            }
            (Self::Numbers(numbers), Amount::Ranges(taken)) => {
                taken.count() <= numbers.len() as u64
            }
            (Self::Items(items), Amount::Set(taken)) => taken.is_subset(items),
            (Self::Volume(_), Amount::Scalar(_)) | (Self::Any, _) => true,
            _ => false,
        }
    }
}

/// `1.5 cpus`, `256 MiB of disk`, `ports 8080, any`.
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
                let spell =
                    |&number: &u64| if number == 0 { "any".into() } else { number.to_string() };
                write!(f, "{name} [{}]", numbers.iter().map(spell).collect::<Vec<_>>().join(","))
            }
            Want::Items(items) => write!(f, "{name} {}", Amount::Set(items.clone())),
            Want::Volume(id) => write!(f, "the volume `{id}`"),
            Want::Any => write!(f, "any {name}"),
        }
    }
}
