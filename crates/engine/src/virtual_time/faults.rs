//! The points at which a test can make things go wrong for a [`Cluster`](super::Cluster).

use haggle_mesos::proto::FrameworkId;
use haggle_mesos::proto::scheduler::{Call, Event};

/// Decides what goes wrong between haggle, its store and a master of type `M`. By default nothing
/// does. `framework` is the framework whose subscription carries a message.
pub trait Faults<M> {
    /// What becomes of a call that haggle sends.
    fn deliver_call(&mut self, _framework: &FrameworkId, _call: &Call) -> Delivery {
        Delivery::ONCE
    }

    /// How many copies of an event reach haggle. Zero loses the event.
    fn event_copies(&mut self, _framework: &FrameworkId, _event: &Event) -> usize {
        1
    }

    /// Whether haggle crashes at the write to the store that it is about to make.
    fn crash_at_write(&mut self) -> Option<Crash> {
        None
    }

    /// Acts on the master while one of the scheduler's rounds is under way. Returns whether the
    /// master's waiting events reach the scheduler before the round's plan does.
    fn during_round(&mut self, _master: &mut M) -> bool {
        false
    }
}

/// A network and a store that never fail.
#[derive(Clone, Copy, Debug, Default)]
pub struct NoFaults;

impl<M> Faults<M> for NoFaults {}

/// What becomes of one call.
#[derive(Clone, Copy, Debug)]
pub struct Delivery {
    /// How many copies of the call the master acts on.
    pub copies: usize,
    /// Whether haggle sees the request fail. It then drops its later calls and subscribes again.
    pub fails: bool,
}

impl Delivery {
    /// The call arrives once, and haggle is told so.
    pub const ONCE: Self = Self { copies: 1, fails: false };
}

/// When haggle crashes, relative to a write. Either way the calls that wait for the write are lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Crash {
    /// The write is lost too.
    BeforeWrite,
    /// The write is stored.
    AfterWrite,
}
