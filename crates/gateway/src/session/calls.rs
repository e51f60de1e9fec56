//! A scheduler's calls: authenticating them, handing them to the proxy, and returning their responses.

use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use haggle_client::CallResponse;
use haggle_engine::proxy::{CallId, Driver};
use haggle_mesos::proto::scheduler::Call;
use haggle_mesos::proto::scheduler::call::Type;
use haggle_mesos::{Raw, utf8};
use haggle_util::{RequestError, clock};
use http::StatusCode;
use subtle::ConstantTimeEq;

use super::Session;
use super::lifecycle::SessionState;
use crate::mailbox::{CallSender, IncomingCall, Reply};
use crate::upstream::Upstream;

/// While this many calls are unanswered by the master, the session takes no more.
const MAX_BACKLOG_CALLS: usize = 1024;
/// While calls of this total size are unanswered by the master, the session takes no more.
const MAX_BACKLOG_BYTES: usize = 32 << 20;

const ACCEPTED: CallResponse = CallResponse { status: StatusCode::ACCEPTED, body: Bytes::new() };

/// The calls that the master has neither accepted nor refused yet.
#[derive(Default)]
pub(super) struct PendingCalls {
    by_id: HashMap<CallId, PendingCall>,
    last_id: CallId,
}

struct PendingCall {
    kind: Type,
    /// `None` if nobody waits for the response, or if a response has been given already.
    reply: Option<Reply>,
}

impl PendingCalls {
    /// Adds a call, and returns its new id.
    pub(super) fn add(&mut self, kind: Type, reply: Option<Reply>) -> CallId {
        self.last_id += 1;
        self.by_id.insert(self.last_id, PendingCall { kind, reply });
        self.last_id
    }

    /// Removes a call that need not go to the master, and tells its sender that it was accepted.
    pub(super) fn reply_accepted(&mut self, id: CallId) {
        if let Some(call) = self.by_id.remove(&id) {
            respond(call.reply, ACCEPTED);
        }
    }
}

impl Session {
    /// Handles a call that names this session's framework.
    pub(super) async fn handle_call(&mut self, incoming: IncomingCall) -> Result<(), RequestError> {
        if let Err(refusal) = self.check_call(&incoming) {
            respond(incoming.reply, refusal);
            return Ok(());
        }
        let IncomingCall { call, raw, reply, .. } = incoming;
        if call.r#type() == Type::Teardown {
            // The deadline is stored before the scheduler is answered, so the teardown survives a crash.
            // `advance_lifecycle` then sends TEARDOWN to the master.
            self.teardown.is_requested = true;
            self.proxy.handle_departure(clock::now());
            self.flush(clock::now()).await?;
            respond(reply, ACCEPTED);
        } else {
            self.forward_call(call, raw, reply);
        }
        Ok(())
    }

    /// Hands a call to the proxy, which decides what the master is sent.
    pub(super) fn forward_call(&mut self, call: Call, raw: Raw, reply: Option<Reply>) {
        let id = self.pending_calls.add(call.r#type(), reply);
        self.proxy.handle_call(call, raw, Some(id));
    }

    /// Passes the master's response to the scheduler and to the proxy. `id` is `None` for a call that the
    /// proxy made itself.
    pub(super) fn handle_call_response(&mut self, id: Option<CallId>, response: CallResponse) {
        let mut kind = None;
        if let Some(id) = id
            && let Some(call) = self.pending_calls.by_id.get_mut(&id)
        {
            kind = Some(call.kind);
            respond(call.reply.take(), response.clone());
        }

        let is_accepted = response.status.is_success();
        if !is_accepted && !kind.is_some_and(|kind| is_schedulers_mistake(kind, &response)) {
            self.lose_upstream(&response.refusal_of("a call").to_string());
            return;
        }
        if let Some(id) = id {
            self.pending_calls.by_id.remove(&id);
            self.proxy.handle_answer(id, is_accepted);
        }
        match kind {
            Some(Type::Teardown) => self.state = SessionState::Finished,
            Some(Type::UpdateFramework) if !is_accepted => self.report_refused_update(&response),
            _ => {}
        }
    }

    /// Answers the pending calls while there is no subscription. Those that the proxy keeps for the next
    /// subscription are reported as accepted. The others were lost with the last one, and dropping their
    /// reply channels fails them.
    pub(super) fn answer_calls_without_master(&mut self) {
        let kept: HashSet<CallId> = self.proxy.waiting_call_ids().collect();
        self.pending_calls.by_id.retain(|id, _| kept.contains(id));
        for call in self.pending_calls.by_id.values_mut() {
            respond(call.reply.take(), ACCEPTED);
        }
    }

    /// Whether the backlog is small enough for the session to take another call.
    pub(super) fn has_room_for_calls(&self) -> bool {
        let queued = self.proxy.backlog();
        let sent = self.upstream.as_ref().map(Upstream::backlog).unwrap_or_default();
        queued.calls + sent.calls < MAX_BACKLOG_CALLS
            && queued.bytes + sent.bytes < MAX_BACKLOG_BYTES
    }

    /// Whether `driver` has the pid and the source address of the framework's current driver.
    pub(super) fn is_own_driver(&self, driver: &Driver) -> bool {
        let own = self.proxy.registration().driver.as_ref();
        own.is_some_and(|own| own.pid == driver.pid && own.peer == driver.peer)
    }

    /// Returns the refusal for a call that haggle does not pass on.
    fn check_call(&self, incoming: &IncomingCall) -> Result<(), CallResponse> {
        self.authenticate(&incoming.sender)?;
        let call = &incoming.call;
        match call.r#type() {
            Type::Accept if call.accept.is_none() => {
                refuse(StatusCode::BAD_REQUEST, "Expecting 'accept' to be present")
            }
            Type::Decline if call.decline.is_none() => {
                refuse(StatusCode::BAD_REQUEST, "Expecting 'decline' to be present")
            }
            // A v1 scheduler relies on the response to an update, and only the master can give it.
            Type::UpdateFramework if self.upstream.is_none() && incoming.reply.is_some() => {
                refuse(StatusCode::SERVICE_UNAVAILABLE, "haggle has lost the master")
            }
            _ => Ok(()),
        }
    }

    /// Checks that a call comes from the framework's connected scheduler. The call will go to the master
    /// with the subscription's credentials, so a v1 call must carry those same credentials.
    fn authenticate(&self, sender: &CallSender) -> Result<(), CallResponse> {
        let not_subscribed = || refuse(StatusCode::FORBIDDEN, "Framework is not subscribed");
        let Some(downstream) = &self.downstream else { return not_subscribed() };
        let (stream_id, authorization) = match sender {
            CallSender::Driver(driver) if self.is_own_driver(driver) => return Ok(()),
            CallSender::Driver(_) => return not_subscribed(),
            CallSender::Stream { id, authorization } => (id.as_deref(), authorization.as_deref()),
        };
        let Some(own_stream_id) = &downstream.stream_id else { return not_subscribed() };
        if let Some(own_authorization) = &self.proxy.registration().authorization
            && !matches_secret(authorization, own_authorization)
        {
            return refuse(
                StatusCode::UNAUTHORIZED,
                "These are not the subscription's credentials",
            );
        }
        if !matches_secret(stream_id, own_stream_id) {
            return refuse(
                StatusCode::BAD_REQUEST,
                "The 'Mesos-Stream-Id' header is missing, or not the framework's",
            );
        }
        Ok(())
    }

    /// Tells a v0 driver that its UPDATE_FRAMEWORK was refused. Like a master, haggle does that with an
    /// ERROR event, and says nothing if the call was malformed.
    fn report_refused_update(&mut self, refusal: &CallResponse) {
        let is_malformed = refusal.body.starts_with(b"Failed to ");
        if self.proxy.registration().driver.is_some() && !is_malformed {
            self.send_event(&self.error_event(&utf8::escape(&refusal.body)));
        }
    }
}

/// Whether the master's `refusal` of a call concerns only the scheduler, so that the subscription can go on.
fn is_schedulers_mistake(kind: Type, refusal: &CallResponse) -> bool {
    if refusal.lost_subscription().is_some() {
        return false;
    }
    // The proxy has already acted as if these calls had succeeded. Only a new subscription undoes that.
    if matches!(kind, Type::Accept | Type::Decline | Type::Teardown) {
        return false;
    }
    match refusal.status {
        StatusCode::BAD_REQUEST | StatusCode::CONFLICT => true,
        StatusCode::FORBIDDEN => kind == Type::UpdateFramework,
        _ => false,
    }
}

/// Whether a header was `given` and equals `secret`. The comparison takes constant time.
fn matches_secret(given: Option<&str>, secret: &str) -> bool {
    given.is_some_and(|given| given.as_bytes().ct_eq(secret.as_bytes()).into())
}

fn refuse(status: StatusCode, why: &'static str) -> Result<(), CallResponse> {
    Err(CallResponse { status, body: why.into() })
}

fn respond(reply: Option<Reply>, response: CallResponse) {
    if let Some(reply) = reply {
        // The scheduler may have stopped waiting.
        _ = reply.send(response);
    }
}
