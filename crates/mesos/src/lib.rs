//! The Mesos v1 scheduler API on the wire, without I/O.
//!
//! [`proto`] has the messages, which read and write both protobuf and Mesos' own dialect of JSON.
//! [`recordio`] frames them. An [`Offer`] is an offer that has been checked. Only an [`Offer`] can
//! turn a slice, which is a part of an offered resource, into a Mesos resource.
//! [`call`] builds what a scheduler sends.
//!
//! The gateway also uses [`event`] to build events of its own, [`Raw`] to edit the messages that it
//! passes on, and [`v0`] to talk to the older scheduler driver.

mod agent;
mod attribute;
pub mod call;
mod encoding;
pub mod event;
pub mod http;
mod json;
mod offer;
mod operation;
mod prost_shim;
pub mod proto;
pub mod raw;
pub mod recordio;
mod resource;
mod resources;
mod totals;
pub mod utf8;
pub mod v0;
mod virtual_master;

pub use agent::Agent;
pub use attribute::AttributeValue;
/// A string that is inline up to 15 bytes and shared beyond, so that copying one never allocates.
pub use ecow::EcoString as Text;
/// `format!` for a [`Text`].
pub use ecow::eco_format as format_text;
pub use encoding::{DecodeError, Encoding};
pub use offer::{Offer, UnusableOffer, is_enough_to_offer};
pub use operation::OperationKind;
pub use proto::Attribute;
pub use raw::Raw;
pub use resource::{Reservation, ResourceError};
pub use resources::{Resources, spell};
pub use totals::Totals;
pub use virtual_master::VirtualMaster;
