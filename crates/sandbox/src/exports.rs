//! Finding the interfaces that a component exports: once in its machine code, then in each instance.

use haggle_model::policy::{Fault, Manifest, Stage};
use wasmtime::component::InstancePre;

use crate::bindings::{
    admission, constraint, data, decline, partition, preemption, queue, reservation, setup,
    timed_decline, timed_reservation,
};
use crate::store::{HostState, MeteredStore};

/// A component's linked machine code, and where its exports are. A stage that the manifest does not
/// list is `None`, and so is an optional interface that the component does not export.
pub(crate) struct Linked {
    pre: InstancePre<HostState>,
    setup: setup::GuestIndices,
    constraint: Option<constraint::GuestIndices>,
    partition: Option<partition::GuestIndices>,
    decline: Option<decline::GuestIndices>,
    reservation: Option<reservation::GuestIndices>,
    admission: Option<admission::GuestIndices>,
    queue: Option<queue::GuestIndices>,
    preemption: Option<preemption::GuestIndices>,
    data: Option<data::GuestIndices>,
    timed_decline: Option<timed_decline::GuestIndices>,
    timed_reservation: Option<timed_reservation::GuestIndices>,
}

/// The functions of one instance. Each is `None` if it is in [`Linked`].
pub(crate) struct Exports {
    pub(crate) setup: setup::Guest,
    pub(crate) constraint: Option<constraint::Guest>,
    pub(crate) partition: Option<partition::Guest>,
    pub(crate) decline: Option<decline::Guest>,
    pub(crate) reservation: Option<reservation::Guest>,
    pub(crate) admission: Option<admission::Guest>,
    pub(crate) queue: Option<queue::Guest>,
    pub(crate) preemption: Option<preemption::Guest>,
    pub(crate) data: Option<data::Guest>,
    pub(crate) timed_decline: Option<timed_decline::Guest>,
    pub(crate) timed_reservation: Option<timed_reservation::Guest>,
}

impl Linked {
    /// Finds `setup`, and the interface of each stage that `manifest` lists.
    pub(crate) fn new(pre: InstancePre<HostState>, manifest: &Manifest) -> wasmtime::Result<Self> {
        macro_rules! find {
            ($stage:expr, $interface:ident) => {
                if manifest.stages.contains(&$stage) {
                    Some($interface::GuestIndices::new(&pre)?)
                } else {
                    None
                }
            };
        }

        Ok(Self {
            setup: setup::GuestIndices::new(&pre)?,
            constraint: find!(Stage::Constraint, constraint),
            partition: find!(Stage::Partition, partition),
            decline: find!(Stage::Decline, decline),
            reservation: find!(Stage::Reservation, reservation),
            admission: find!(Stage::Admission, admission),
            queue: find!(Stage::Queue, queue),
            preemption: find!(Stage::Preemption, preemption),
            data: data::GuestIndices::new(&pre).ok(),
            timed_decline: timed_decline::GuestIndices::new(&pre).ok(),
            timed_reservation: timed_reservation::GuestIndices::new(&pre).ok(),
            pre,
        })
    }

    pub(crate) fn engine(&self) -> &wasmtime::Engine {
        self.pre.engine()
    }

    /// Creates an instance in `store`. Start functions run here, so this uses fuel like any call.
    pub(crate) fn instantiate(&self, store: &mut MeteredStore) -> Result<Exports, Fault> {
        let instance = store.call(0, |store| self.pre.instantiate(store))?;
        macro_rules! load {
            ($interface:ident) => {
                match &self.$interface {
                    Some(indices) => Some(store.call(0, |store| indices.load(store, &instance))?),
                    None => None,
                }
            };
        }

        Ok(Exports {
            setup: store.call(0, |store| self.setup.load(store, &instance))?,
            constraint: load!(constraint),
            partition: load!(partition),
            decline: load!(decline),
            reservation: load!(reservation),
            admission: load!(admission),
            queue: load!(queue),
            preemption: load!(preemption),
            data: load!(data),
            timed_decline: load!(timed_decline),
            timed_reservation: load!(timed_reservation),
        })
    }
}
