//! An operator's commands to release a reservation, or to drop the record of one.

use std::sync::Arc;

use haggle_mesos::proto::Resource;
use haggle_model::policy::{Policies, Stage};
use haggle_model::{POLICY_LABEL, Quantities, text};

use super::holding::{Holding, Tenant};
use super::{Orphan, ReservationManager};

/// Why a reservation cannot be released.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReleaseError {
    /// No holding and no orphan has the key.
    #[error("there is no reservation `{0}`")]
    Unknown(String),
    /// The policy with this name still wants the reservation.
    #[error(
        "the policy `{0}` holds it; change that policy's settings, or delete or scale down its job"
    )]
    InUse(Arc<str>),
    /// Only a volume is left of the reservation, and the operator has not asked to destroy the
    /// volume.
    #[error(
        "it has a volume, which --destroy-volume erases; without that there is nothing more to release"
    )]
    HasVolume,
}

impl ReservationManager {
    /// Releases the orphan with this `key`, or the volume that is all that is left of the holding
    /// with this key. `is_awaited` says whether a holding's instance is still to run, and so needs
    /// its volume.
    pub(crate) fn release(
        &mut self,
        key: &str,
        destroy_volume: bool,
        policies: &Policies,
        is_awaited: impl Fn(&Tenant) -> bool,
    ) -> Result<(), ReleaseError> {
        if let Some((key, orphan)) = self.orphans.remove_entry(key) {
            self.table.add(released_holding(key, orphan));
        }
        let (id, holding) = self.table.find(key).ok_or_else(|| unknown_key(key))?;
        let is_kept_for_tenant = policies.serves(Stage::Reservation, &holding.policy)
            && !holding.inherited
            && holding.tenant.as_ref().is_some_and(is_awaited);
        if !holding.is_released() || is_kept_for_tenant {
            return Err(ReleaseError::InUse(holding.policy.clone()));
        }
        let only_volume_stays = self.table.edit(id, |holding| {
            holding.destroy_volume |= destroy_volume;
            holding.pending.is_none() && !holding.needs_offer() && holding.volume().is_some()
        });
        if only_volume_stays == Some(true) {
            return Err(ReleaseError::HasVolume);
        }
        self.needs_revive = true;
        Ok(())
    }

    /// Drops the record of a reservation that is gone without the master having said so. If the
    /// reservation is offered again after all, it is listed as an orphan. `is_running` says whether
    /// a holding's instance has a task.
    pub(crate) fn forget(
        &mut self,
        key: &str,
        is_running: impl Fn(&Tenant) -> bool,
    ) -> Result<(), ReleaseError> {
        if let Some((id, holding)) = self.table.find(key) {
            if holding.reachable && holding.tenant.as_ref().is_some_and(is_running) {
                return Err(ReleaseError::InUse(holding.policy.clone()));
            }
            self.table.remove(id);
        } else if !self.orphans.contains_key(key) {
            return Err(unknown_key(key));
        }
        self.orphans.remove(key);
        self.needs_revive = true;
        Ok(())
    }
}

/// A holding that has an orphan's resources, and is to give them all back.
fn released_holding(key: Arc<str>, orphan: Orphan) -> Holding {
    let first = orphan.resources.resources().first();
    let policy = first.and_then(|resource| resource.label(POLICY_LABEL)).unwrap_or_default();
    let role = first.map_or("*", Resource::reserved_role);
    let empty = Holding::new(key, policy.into(), orphan.agent, role.into());
    Holding { held: orphan.resources, keep: Some(Quantities::new()), ..empty }
}

fn unknown_key(key: &str) -> ReleaseError {
    ReleaseError::Unknown(text::one_line(key, 200))
}
