//! Mesos' protocol: recordings of a real master, and masters that misbehave.

mod client;
mod v0;
mod wire;
