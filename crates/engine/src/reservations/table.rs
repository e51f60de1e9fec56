//! The holdings, with their indexes. Every change to a holding goes through [`HoldingTable`], so
//! that none is left unstored.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::mem;
use std::sync::Arc;

use foldhash::HashMap;
use haggle_model::{HoldingId, JobId, JobName};

use super::holding::Holding;

/// All the holdings, by id, by key and by job.
#[derive(Default)]
pub(super) struct HoldingTable {
    holdings: BTreeMap<HoldingId, Holding>,
    next_id: HoldingId,
    by_key: HashMap<Arc<str>, HoldingId>,
    by_job: HashMap<JobId, BTreeSet<HoldingId>>,
    /// The holdings by their tenants' job names. A new job inherits the volumes of a deleted job
    /// that had the same name, and whose id is no longer known.
    by_job_name: HashMap<JobName, BTreeSet<HoldingId>>,
    /// The holdings that have changed or gone since they were last stored.
    unsaved: BTreeSet<HoldingId>,
    version: u64,
}

impl HoldingTable {
    pub(super) fn restore(next_id: HoldingId, stored: BTreeMap<HoldingId, Holding>) -> Self {
        let mut table = Self { next_id, ..Self::default() };
        for (id, holding) in stored {
            table.index(id, holding);
        }
        table
    }

    /// The id that the next holding will get.
    pub(super) fn next_id(&self) -> HoldingId {
        self.next_id
    }

    /// A number that rises with every change.
    pub(super) fn version(&self) -> u64 {
        self.version
    }

    pub(super) fn is_empty(&self) -> bool {
        self.holdings.is_empty()
    }

    pub(super) fn get(&self, id: HoldingId) -> Option<&Holding> {
        self.holdings.get(&id)
    }

    /// The holding with this key.
    pub(super) fn find(&self, key: &str) -> Option<(HoldingId, &Holding)> {
        let id = *self.by_key.get(key)?;
        Some((id, self.get(id)?))
    }

    /// All holdings, the oldest first.
    pub(super) fn iter(&self) -> impl Iterator<Item = (HoldingId, &Holding)> {
        self.holdings.iter().map(|(&id, holding)| (id, holding))
    }

    /// The holdings for a job's instances, the oldest first.
    pub(super) fn of_job(&self, job: JobId) -> impl Iterator<Item = (HoldingId, &Holding)> {
        self.look_up(self.by_job.get(&job))
    }

    /// The holdings of every job that has had this name.
    pub(super) fn of_job_name(
        &self,
        name: &JobName,
    ) -> impl Iterator<Item = (HoldingId, &Holding)> {
        self.look_up(self.by_job_name.get(name))
    }

    pub(super) fn add(&mut self, holding: Holding) -> HoldingId {
        let id = self.next_id;
        self.next_id = HoldingId(id.0 + 1);
        self.index(id, holding);
        self.note_change(id);
        id
    }

    /// Changes a holding, if it exists. `change` must leave the holding's key and tenant as they
    /// are.
    pub(super) fn edit<T>(
        &mut self,
        id: HoldingId,
        change: impl FnOnce(&mut Holding) -> T,
    ) -> Option<T> {
        let result = change(self.holdings.get_mut(&id)?);
        self.note_change(id);
        Some(result)
    }

    /// Changes each holding that `is_chosen` picks, as [`Self::edit`] does.
    pub(super) fn edit_where(
        &mut self,
        is_chosen: impl Fn(&Holding) -> bool,
        change: impl Fn(&mut Holding),
    ) {
        let chosen = self.iter().filter(|(_, holding)| is_chosen(holding));
        for id in collect_ids(chosen) {
            self.edit(id, &change);
        }
    }

    /// Replaces the holding with this id. Unlike [`Self::edit`], this can change its key or its
    /// tenant.
    pub(super) fn replace(&mut self, id: HoldingId, holding: Holding) {
        self.remove(id);
        self.index(id, holding);
    }

    pub(super) fn remove(&mut self, id: HoldingId) {
        self.note_change(id);
        let Some(holding) = self.holdings.remove(&id) else { return };
        self.by_key.remove(&holding.key);
        if let Some(tenant) = holding.tenant {
            remove_from_index(&mut self.by_job, &tenant.job, id);
            remove_from_index(&mut self.by_job_name, &tenant.name, id);
        }
    }

    /// The holdings that have changed since this was last called. A removed holding is `None`.
    pub(super) fn take_unsaved(&mut self) -> Vec<(HoldingId, Option<Holding>)> {
        let unsaved = mem::take(&mut self.unsaved);
        unsaved.into_iter().map(|id| (id, self.get(id).cloned())).collect()
    }

    fn index(&mut self, id: HoldingId, holding: Holding) {
        self.by_key.insert(holding.key.clone(), id);
        if let Some(tenant) = &holding.tenant {
            self.by_job.entry(tenant.job).or_default().insert(id);
            self.by_job_name.entry(tenant.name.clone()).or_default().insert(id);
        }
        self.holdings.insert(id, holding);
        self.version += 1;
    }

    fn note_change(&mut self, id: HoldingId) {
        self.unsaved.insert(id);
        self.version += 1;
    }

    fn look_up<'a>(
        &'a self,
        ids: Option<&'a BTreeSet<HoldingId>>,
    ) -> impl Iterator<Item = (HoldingId, &'a Holding)> {
        ids.into_iter().flatten().filter_map(|&id| Some((id, self.get(id)?)))
    }
}

/// The ids of `holdings`, collected so that the table can be changed while they are used.
pub(super) fn collect_ids<'a>(
    holdings: impl Iterator<Item = (HoldingId, &'a Holding)>,
) -> Vec<HoldingId> {
    holdings.map(|(id, _)| id).collect()
}

fn remove_from_index<Key: Eq + Hash>(
    index: &mut HashMap<Key, BTreeSet<HoldingId>>,
    key: &Key,
    id: HoldingId,
) {
    let Some(ids) = index.get_mut(key) else { return };
    ids.remove(&id);
    if ids.is_empty() {
        index.remove(key);
    }
}
