//! The events that haggle makes itself, where it stands in for a master.

use crate::Text;
use crate::proto::scheduler::Event;
use crate::proto::scheduler::event::{self, Type};
use crate::proto::{Offer, OfferId, OperationStatus, TaskStatus};

/// An OFFERS event.
pub fn offers(offers: Vec<Offer>) -> Event {
    Event { offers: Some(event::Offers { offers }), ..of(Type::Offers) }
}

/// A RESCIND event, which takes an offer back.
pub fn rescind(offer_id: OfferId) -> Event {
    Event { rescind: Some(event::Rescind { offer_id }), ..of(Type::Rescind) }
}

/// An UPDATE event, with a task's status.
pub fn update(status: TaskStatus) -> Event {
    Event { update: Some(event::Update { status }), ..of(Type::Update) }
}

/// An UPDATE_OPERATION_STATUS event, with an operation's status.
pub fn operation_update(status: OperationStatus) -> Event {
    let update_operation_status = Some(event::UpdateOperationStatus { status });
    Event { update_operation_status, ..of(Type::UpdateOperationStatus) }
}

/// An ERROR event, which ends a subscription.
pub fn error(message: impl Into<Text>) -> Event {
    Event { error: Some(event::Error { message: message.into() }), ..of(Type::Error) }
}

/// An event of this type, with nothing in it.
pub fn of(kind: Type) -> Event {
    Event { r#type: Some(kind.into()), ..Event::default() }
}
