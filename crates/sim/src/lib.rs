//! A simulated Mesos master with its agents, for haggle's demo and for tests in virtual time.
//!
//! It serves one framework, and copies what a real master was seen to do with offers, filters,
//! updates, reservations and reconciliation. Nothing runs: a task's command only says how it ends. `sleep N`
//! finishes after N seconds, `false` fails at once, and anything else runs until it is killed.

mod agent;
mod allocator;
mod master;
mod server;
mod tasks;

pub use agent::Machine;
pub use master::Master;
pub use server::serve;
pub use tasks::Task;
