//! The messages that a session receives, and the channels that carry them.

use haggle_api::FrameworkView;
use haggle_client::CallResponse;
use haggle_engine::proxy::{Driver, Registration};
use haggle_mesos::Raw;
use haggle_mesos::proto::scheduler::Call;
use tokio::sync::{mpsc, oneshot};

use crate::outbox::Outbox;
use crate::upstream::AcceptedSubscription;

/// How many messages each of a session's two channels holds.
const CAPACITY: usize = 16;

/// The sending ends of a session's channels.
#[derive(Clone)]
pub(crate) struct Mailbox {
    pub(crate) control: mpsc::Sender<Control>,
    /// A session that is behind stops reading this channel, which slows only the framework that calls.
    pub(crate) calls: mpsc::Sender<IncomingCall>,
}

/// The receiving ends of a session's channels.
pub(crate) struct Inbox {
    pub(crate) control: mpsc::Receiver<Control>,
    pub(crate) calls: mpsc::Receiver<IncomingCall>,
}

/// A message to a session that is not a call for the master.
pub(crate) enum Control {
    /// A scheduler has subscribed as the framework, and replaces any earlier scheduler.
    Subscribed(Box<NewScheduler>),
    /// The framework's v0 driver has sent SUBSCRIBE again.
    RepeatedSubscribe(Box<Registration>, RepeatReason),
    /// A v0 driver has asked that its framework be deactivated.
    Deactivate(Driver),
    /// The API asks for the framework's state.
    Inspect(oneshot::Sender<FrameworkView>),
}

/// Why a v0 driver has sent SUBSCRIBE again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RepeatReason {
    /// The driver has not had an answer yet.
    Unanswered,
    /// The driver was subscribed, and then lost sight of haggle.
    Reconnected,
}

/// A scheduler that has subscribed through the gateway, and that the master has accepted.
pub(crate) struct NewScheduler {
    pub(crate) registration: Registration,
    pub(crate) subscription: AcceptedSubscription,
    pub(crate) downstream: Downstream,
}

/// The connection that takes events to a framework's scheduler.
pub(crate) struct Downstream {
    pub(crate) outbox: Outbox,
    /// The id that a v1 scheduler's calls must quote. A v0 driver has none.
    pub(crate) stream_id: Option<String>,
}

/// A call that names a session's framework. Its sender has not been authenticated yet.
pub(crate) struct IncomingCall {
    pub(crate) sender: CallSender,
    pub(crate) call: Call,
    /// The call as it was sent.
    pub(crate) raw: Raw,
    /// Where the response goes. It is `None` for a v0 driver, which waits for no response.
    pub(crate) reply: Option<Reply>,
}

/// The channel for the response to one v1 call.
pub(crate) type Reply = oneshot::Sender<CallResponse>;

/// Who a call claims to be from.
pub(crate) enum CallSender {
    /// A v1 scheduler, with the `Mesos-Stream-Id` and `Authorization` headers of its request.
    Stream { id: Option<String>, authorization: Option<String> },
    /// A v0 driver.
    Driver(Driver),
}

/// Creates the channels of a new session.
pub(crate) fn channels() -> (Mailbox, Inbox) {
    let (control_sender, control) = mpsc::channel(CAPACITY);
    let (call_sender, calls) = mpsc::channel(CAPACITY);
    (Mailbox { control: control_sender, calls: call_sender }, Inbox { control, calls })
}
