//! The interface between a loop that runs in virtual time and a simulated master. It is in this
//! crate so that neither the engine nor the simulator has to depend on the other.

use crate::proto::FrameworkId;
use crate::proto::scheduler::call::Subscribe;
use crate::proto::scheduler::{Call, Event};

/// A Mesos master without I/O or a clock. Times are in milliseconds.
pub trait VirtualMaster {
    /// Opens a subscription, which replaces any earlier one of the same framework. Returns the
    /// framework's id, which the master chooses if `subscribe` has none.
    fn subscribe(&mut self, subscribe: Subscribe) -> FrameworkId;

    /// Ends a framework's subscription. Its offers are void, and its tasks go on.
    fn disconnect(&mut self, framework: &FrameworkId);

    /// Takes a call, other than SUBSCRIBE, on a framework's subscription.
    fn call(&mut self, now: u64, framework: &FrameworkId, call: Call);

    /// Does what is due at `now`, such as making offers and repeating unacknowledged updates.
    fn advance(&mut self, now: u64);

    /// Takes the events that wait on a framework's subscription.
    fn take_events(&mut self, framework: &FrameworkId) -> Vec<Event>;
}
