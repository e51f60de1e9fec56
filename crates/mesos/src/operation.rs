//! The operations that reserve and release, and what they do to resources.

use serde::{Deserialize, Serialize};

use crate::proto::offer::{Operation, operation};
use crate::proto::resource::disk_info::Persistence;
use crate::proto::resource::{DiskInfo, ReservationInfo, reservation_info};
use crate::proto::{Labels, OperationId, Resource, Volume, volume};

/// The operations that change how resources are reserved, or which of them are volumes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum OperationKind {
    /// Reserves unreserved resources.
    Reserve,
    /// Releases reserved resources.
    Unreserve,
    /// Makes persistent volumes of reserved disk.
    Create,
    /// Erases persistent volumes, which become reserved disk again.
    Destroy,
}

impl OperationKind {
    /// An operation of this kind on `resources`. It has an id, so the master reports its outcome.
    pub fn operation(self, id: OperationId, resources: Vec<Resource>) -> Operation {
        let mut built = Operation { id: Some(id), ..Operation::default() };
        match self {
            Self::Reserve => {
                built.set_type(operation::Type::Reserve);
                built.reserve = Some(operation::Reserve { resources, source: Vec::new() });
            }
            Self::Unreserve => {
                built.set_type(operation::Type::Unreserve);
                built.unreserve = Some(operation::Unreserve { resources });
            }
            Self::Create => {
                built.set_type(operation::Type::Create);
                built.create = Some(operation::Create { volumes: resources });
            }
            Self::Destroy => {
                built.set_type(operation::Type::Destroy);
                built.destroy = Some(operation::Destroy { volumes: resources });
            }
        }
        built
    }

    /// The kind of `operation` and the resources that it names. `None` for a launch, and the like.
    pub fn of(operation: &Operation) -> Option<(Self, &[Resource])> {
        Self::all_of(operation).next()
    }

    /// The kind and the resources of each body in `operation`. Only a malformed one has several.
    pub fn all_of(operation: &Operation) -> impl Iterator<Item = (Self, &[Resource])> {
        let reserve = operation.reserve.as_ref().map(|body| (Self::Reserve, &*body.resources));
        let unreserve =
            operation.unreserve.as_ref().map(|body| (Self::Unreserve, &*body.resources));
        let create = operation.create.as_ref().map(|body| (Self::Create, &*body.volumes));
        let destroy = operation.destroy.as_ref().map(|body| (Self::Destroy, &*body.volumes));
        [reserve, unreserve, create, destroy].into_iter().flatten()
    }

    /// What an operation of this kind consumes and what it produces, in that order, for one resource
    /// that it names. An operation always names the reserved resource, or the volume.
    pub fn exchange(self, named: &Resource) -> (Resource, Resource) {
        match self {
            Self::Reserve => (named.without_last_reservation(), named.clone()),
            Self::Unreserve => (named.clone(), named.without_last_reservation()),
            Self::Create => (named.without_volume(), named.clone()),
            Self::Destroy => (named.clone(), named.without_volume()),
        }
    }

    /// The kind's name in listings, such as `reserve`.
    pub fn name(self) -> &'static str {
        self.into()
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

    /// The value of a label on the resource's most refined reservation.
    pub fn label(&self, key: &str) -> Option<&str> {
        let level = self
            .reservations
            .last()
            .or(self.reservation.as_deref().filter(|_| self.is_reserved()))?;
        level.labels.as_ref()?.labels.iter().find(|label| label.key == key)?.value.as_deref()
    }

    fn without_last_reservation(&self) -> Self {
        let mut resource = self.clone();
        resource.reservations.pop();
        resource
    }

    /// The disk that this volume was made of.
    fn without_volume(&self) -> Self {
        let mut resource = Self { shared: None, disk: None, ..self.clone() };
        // Plain disk has no `DiskInfo` at all, unless it has a source.
        if let Some(disk) = &self.disk
            && disk.source.is_some()
        {
            let plain = DiskInfo { persistence: None, volume: None, ..DiskInfo::clone(disk) };
            resource.disk = Some(Box::new(plain));
        }
        resource
    }
}
