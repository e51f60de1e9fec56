//! The operations that reserve and release, and what they do to resources.

use serde::{Deserialize, Serialize};

use crate::proto::offer::{Operation, operation};
use crate::proto::resource::disk_info::Persistence;
use crate::proto::resource::{ReservationInfo, reservation_info};
use crate::proto::{Labels, OperationId, Resource, Volume, volume};

/// What an operation does to the resources that it names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OperationKind {
    /// Makes them, from unreserved ones.
    Reserve,
    /// Makes unreserved ones of them.
    Unreserve,
    /// Makes these volumes, from reserved disk.
    Create,
    /// Makes reserved disk of these volumes, and erases them.
    Destroy,
}

impl OperationKind {
    /// The operation. With an id, the master says what became of it.
    pub fn operation(self, id: OperationId, resources: Vec<Resource>) -> Operation {
        let mut it = Operation { id: Some(id), ..Operation::default() };
        match self {
            Self::Reserve => {
                it.reserve = Some(operation::Reserve { resources, source: Vec::new() })
            }
            Self::Unreserve => it.unreserve = Some(operation::Unreserve { resources }),
            Self::Create => it.create = Some(operation::Create { volumes: resources }),
            Self::Destroy => it.destroy = Some(operation::Destroy { volumes: resources }),
        }
        it.set_type(match self {
            Self::Reserve => operation::Type::Reserve,
            Self::Unreserve => operation::Type::Unreserve,
            Self::Create => operation::Type::Create,
            Self::Destroy => operation::Type::Destroy,
        });
        it
    }

    /// The conversion that `operation` is, and the resources that it names.
    pub fn of(operation: &Operation) -> Option<(Self, &[Resource])> {
        Self::all_of(operation).next()
    }

    /// The same for each body that it has. Only a malformed operation has several.
    pub fn all_of(operation: &Operation) -> impl Iterator<Item = (Self, &[Resource])> {
        let reserve = operation.reserve.as_ref().map(|it| (Self::Reserve, &*it.resources));
        let unreserve = operation.unreserve.as_ref().map(|it| (Self::Unreserve, &*it.resources));
        let create = operation.create.as_ref().map(|it| (Self::Create, &*it.volumes));
        let destroy = operation.destroy.as_ref().map(|it| (Self::Destroy, &*it.volumes));
        [reserve, unreserve, create, destroy].into_iter().flatten()
    }

    /// What it takes away, and what it leaves instead, for one resource that it names.
    pub fn exchange(self, named: &Resource) -> (Resource, Resource) {
        let mut plain = named.clone();
        match self {
            Self::Reserve | Self::Unreserve => _ = plain.reservations.pop(),
            Self::Create | Self::Destroy => {
                plain
                    .disk
                    .iter_mut()
                    .for_each(|disk| (disk.persistence, disk.volume) = (None, None));
                plain.disk.take_if(|disk| disk.source.is_none());
                plain.shared = None;
            }
        }
        match self {
            Self::Reserve | Self::Create => (plain, named.clone()),
            Self::Unreserve | Self::Destroy => (named.clone(), plain),
        }
    }

    /// Its name in listings.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Reserve => "reserve",
            Self::Unreserve => "unreserve",
            Self::Create => "create",
            Self::Destroy => "destroy",
        }
    }
}

impl Resource {
    /// This unreserved resource, as it will be once it is reserved.
    pub fn reserved(mut self, role: &str, principal: Option<&str>, labels: Labels) -> Self {
        self.role = None;
        self.reservations.push(ReservationInfo {
            r#type: Some(reservation_info::Type::Dynamic.into()),
            role: Some(role.into()),
            principal: principal.map(Into::into),
            labels: Some(labels),
        });
        self
    }

    /// This reserved disk, as it will be once it is a volume.
    pub fn as_volume(&self, id: &str, principal: Option<&str>, container_path: &str) -> Self {
        let mut disk = self.disk.clone().unwrap_or_default();
        disk.persistence =
            Some(Persistence { id: id.into(), principal: principal.map(Into::into) });
        disk.volume = Some(Volume {
            container_path: container_path.into(),
            mode: volume::Mode::Rw.into(),
            ..Volume::default()
        });
        Self { disk: Some(disk), ..self.clone() }
    }

    /// The value of a label on its most refined reservation.
    pub fn label(&self, key: &str) -> Option<&str> {
        let level = self
            .reservations
            .last()
            .or(self.reservation.as_deref().filter(|_| self.is_reserved()))?;
        level.labels.as_ref()?.labels.iter().find(|label| label.key == key)?.value.as_deref()
    }
}
