//! What a Mesos resource means, whichever of the two reservation formats it is written in.

use std::fmt;

use haggle_resources::{Amount, BackwardsRange, Ranges, Scalar, ScalarError};

use crate::proto::resource::ReservationInfo;
use crate::proto::resource::disk_info::source::Type as DiskType;
use crate::proto::resource::reservation_info::Type as ReservationType;
use crate::proto::{Label, Resource, value};

/// One level of a resource's reservation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reservation<'a> {
    /// The role that it is reserved for.
    pub role: &'a str,
    /// Whether an operation made it, rather than the agent's flags.
    pub dynamic: bool,
    /// Who made it. Mesos tells an empty principal from none.
    pub principal: Option<&'a str>,
    /// Its labels.
    pub labels: &'a [Label],
}

/// Why a resource has no usable amount.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ResourceError {
    /// The value that the type calls for is missing.
    #[error("its `type` does not match its value")]
    WrongType,
    /// The scalar is negative, too large or not a number.
    #[error(transparent)]
    Scalar(#[from] ScalarError),
    /// A range is backwards.
    #[error(transparent)]
    Range(#[from] BackwardsRange),
}

impl Resource {
    /// An unreserved resource.
    pub fn new(name: &str, amount: &Amount) -> Self {
        Self { name: name.into(), ..Self::default() }.with_amount(amount)
    }

    /// How much there is.
    pub fn amount(&self) -> Result<Amount, ResourceError> {
        match (value::Type::try_from(self.r#type), &self.scalar, &self.ranges, &self.set) {
            (Ok(value::Type::Scalar), Some(scalar), None, None) => {
                Ok(Amount::Scalar(Scalar::try_from(scalar.value)?))
            }
            (Ok(value::Type::Ranges), None, Some(ranges), None) => {
                Ok(Amount::Ranges(ranges.read()?))
            }
            (Ok(value::Type::Set), None, None, Some(set)) => {
                Ok(Amount::Set(set.item.iter().map(String::from).collect()))
            }
            _ => Err(ResourceError::WrongType),
        }
    }

    /// The [scalar](Amount::scalar) of its [amount](Self::amount), without building ranges.
    pub(crate) fn scalar_amount(&self) -> Result<Scalar, ResourceError> {
        let is = |form: value::Type| self.r#type == i32::from(form);
        match (&self.scalar, &self.ranges, &self.set) {
            (Some(scalar), None, None) if is(value::Type::Scalar) => Ok(scalar.value.try_into()?),
            (None, Some(all), None)
                if is(value::Type::Ranges) && all.range.iter().all(|it| it.begin <= it.end) =>
            {
                Ok(Scalar::ZERO)
            }
            _ => self.amount().map(|amount| amount.scalar()),
        }
    }

    /// The same resource in everything but its amount.
    pub fn with_amount(&self, amount: &Amount) -> Self {
        let mut resource = Self {
            name: self.name.clone(),
            r#type: self.r#type,
            scalar: None,
            ranges: None,
            set: None,
            role: self.role.clone(),
            disk: self.disk.clone(),
            reservation: self.reservation.clone(),
            revocable: self.revocable,
            shared: self.shared,
            allocation_info: self.allocation_info.clone(),
            provider_id: self.provider_id.clone(),
            reservations: self.reservations.clone(),
        };
        match amount {
            Amount::Scalar(scalar) => {
                resource.set_type(value::Type::Scalar);
                resource.scalar = Some(value::Scalar { value: scalar.to_f64() });
            }
            Amount::Ranges(ranges) => {
                let range = ranges.spans().iter().map(|&(begin, end)| value::Range { begin, end });
                resource.set_type(value::Type::Ranges);
                resource.ranges = Some(value::Ranges { range: range.collect() });
            }
            Amount::Set(items) => {
                resource.set_type(value::Type::Set);
                resource.set =
                    Some(Box::new(value::Set { item: items.iter().map(Into::into).collect() }));
            }
        }
        resource
    }

    /// Whether `other` differs from this in nothing but its amount.
    pub fn is_same_kind(&self, other: &Self) -> bool {
        let nothing = Amount::Scalar(Scalar::ZERO);
        self.r#type == other.r#type && self.with_amount(&nothing) == other.with_amount(&nothing)
    }

    /// Whether it has any reservation.
    pub fn is_reserved(&self) -> bool {
        !self.reservations.is_empty() || self.role.as_ref().is_some_and(|role| role != "*")
    }

    /// Its most refined reservation.
    pub fn last_reservation(&self) -> Option<Reservation<'_>> {
        self.reservation_stack().next_back()
    }

    /// Its reservations from the outermost to the most refined; none if it is unreserved.
    pub fn reservation_stack(&self) -> impl DoubleEndedIterator<Item = Reservation<'_>> {
        let old_role = self.role.as_deref().filter(|&r| r != "*" && self.reservations.is_empty());
        let old =
            old_role.map(|role| (role, self.reservation.is_some(), self.reservation.as_deref()));
        let new = self
            .reservations
            .iter()
            .map(|level| (level.role(), level.r#type() == ReservationType::Dynamic, Some(level)));
        old.into_iter().chain(new).map(|(role, dynamic, info)| Reservation {
            role,
            dynamic,
            principal: info.and_then(|info| info.principal.as_deref()),
            labels: info.and_then(|info| info.labels.as_ref()).map_or(&[], |all| &all.labels),
        })
    }

    /// The same in the format with `reservations`, which is the one that haggle computes in.
    pub fn refined(&self) -> Self {
        let mut refined = Self { role: None, reservation: None, ..self.clone() };
        if let (true, Some(level)) = (self.reservations.is_empty(), self.reservation_stack().next())
        {
            let how =
                if level.dynamic { ReservationType::Dynamic } else { ReservationType::Static };
            refined.reservations.push(ReservationInfo {
                role: Some(level.role.into()),
                r#type: Some(how.into()),
                ..*self.reservation.clone().unwrap_or_default()
            });
        }
        refined
    }

    /// The same without what a master ignores when it compares two resources: the format, the order
    /// of labels, and where a volume is mounted.
    pub fn canonical(&self) -> Self {
        let mut canonical = self.refined();
        for level in &mut canonical.reservations {
            level.labels.iter_mut().for_each(|all| {
                all.labels.sort_by(|a, b| (&a.key, &a.value).cmp(&(&b.key, &b.value)))
            });
        }
        if let Some(disk) = &mut canonical.disk {
            disk.volume = None;
            disk.persistence.iter_mut().for_each(|it| it.principal = None);
        }
        canonical
    }

    /// The role that it is reserved for, or `*`.
    pub fn reserved_role(&self) -> &str {
        self.last_reservation().map_or("*", |reservation| reservation.role)
    }

    /// Whether `role` may use it: it is unreserved, or reserved for that role or one above it.
    pub fn is_open_to(&self, role: &str) -> bool {
        let own = self.reserved_role();
        own == "*"
            || role.strip_prefix(own).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// The id of the persistent volume that this is.
    pub fn volume_id(&self) -> Option<&str> {
        Some(&self.disk.as_ref()?.persistence.as_ref()?.id)
    }

    /// What backs this disk, unless it is the agent's own work directory.
    pub fn disk_source(&self) -> Option<DiskType> {
        Some(self.disk.as_ref()?.source.as_ref()?.r#type())
    }

    /// Whether Mesos insists on all of it or none.
    pub fn is_indivisible(&self) -> bool {
        self.shared.is_some()
            || self.volume_id().is_some()
            || self.disk_source().is_some_and(|source| source != DiskType::Path)
    }
}

impl value::Ranges {
    /// The same numbers, sorted and merged.
    pub fn read(&self) -> Result<Ranges, BackwardsRange> {
        self.range.iter().map(|range| (range.begin, range.end)).collect::<Vec<_>>().try_into()
    }
}

/// Close to an agent's `--resources` flag: `cpus(web):1.5`. Recordings and policies' cases hold this
/// spelling, so it cannot change.
impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        if let Some(reservation) = self.last_reservation() {
            let how = if reservation.dynamic { ",dynamic" } else { "" };
            write!(f, "({}{how})", reservation.role)?;
        }
        match (self.volume_id(), self.disk_source()) {
            (Some(id), _) => write!(f, "[{id}]")?,
            (None, Some(source)) => write!(f, "[{}]", source.as_str_name())?,
            (None, None) => {}
        }
        if self.revocable.is_some() {
            f.write_str("{revocable}")?;
        }
        match self.amount() {
            Ok(amount) => write!(f, ":{amount}"),
            Err(_) => f.write_str(":?"),
        }
    }
}
