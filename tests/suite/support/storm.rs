//! Seeded faults for a virtual-time cluster: crashes, lost and repeated messages, and rescinds.

use fastrand::Rng;
use haggle_engine::virtual_time::{Crash, Delivery, Faults};
use haggle_mesos::proto::FrameworkId;
use haggle_mesos::proto::scheduler::call::Type;
use haggle_mesos::proto::scheduler::{Call, Event};
use haggle_sim::Master;

pub(crate) struct Storm {
    pub(crate) dice: Rng,
    /// While this is false, nothing goes wrong.
    pub(crate) is_raging: bool,
    pub(crate) crashes: u32,
}

impl Storm {
    pub(crate) fn new(seed: u64) -> Self {
        Self { dice: Rng::with_seed(seed), is_raging: true, crashes: 0 }
    }

    /// True `percent` times in a hundred, and never in the calm.
    pub(crate) fn chance(&mut self, percent: u8) -> bool {
        self.dice.u8(..100) < percent && self.is_raging
    }
}

impl Faults<Master> for Storm {
    fn deliver_call(&mut self, _framework: &FrameworkId, call: &Call) -> Delivery {
        match call.r#type() {
            Type::Kill if self.chance(15) => Delivery { copies: 0, fails: false },
            Type::Accept if self.chance(8) => {
                Delivery { copies: self.chance(50).into(), fails: true }
            }
            _ => Delivery::ONCE,
        }
    }

    fn event_copies(&mut self, _framework: &FrameworkId, event: &Event) -> usize {
        if event.update.is_some() && self.chance(10) { self.dice.usize(..2) * 2 } else { 1 }
    }

    fn crash_at_write(&mut self) -> Option<Crash> {
        let crash = if self.dice.bool() { Crash::BeforeWrite } else { Crash::AfterWrite };
        let crash = self.chance(8).then_some(crash);
        self.crashes += u32::from(crash.is_some());
        crash
    }

    fn during_round(&mut self, master: &mut Master) -> bool {
        let rescinds = self.chance(3);
        if rescinds {
            master.rescind(|_| true);
        }
        rescinds
    }
}
