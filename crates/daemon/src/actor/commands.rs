//! Everything that others can tell the scheduler to do. Each [`Command`] is carried out in
//! [`SchedulerActor::execute`], and its reply reaches the caller only once its changes are stored.

use std::sync::Arc;

use haggle_engine::proxy::GatewayChange;
use haggle_engine::{
    GrantRequest, Grants, OfferOperations, Plan, ReservationRound, ReserveOnOffers, Snapshot,
};
use haggle_mesos::proto::OperationStatus;
use haggle_model::{AgentTotals, Timestamp};
use haggle_store::Batch;
use haggle_util::RequestError;
use tokio::sync::oneshot;

use super::SchedulerActor;
use super::user_commands::UserCommand;
use crate::audit::AuditEvent;
use crate::requester::Requester;
use crate::store_writer::AfterCommit;

/// A request that changes the scheduler or waits for the store. The method of the same name on
/// [`SchedulerHandle`](super::SchedulerHandle) says what each does.
pub(super) enum Command {
    User {
        requester: Arc<Requester>,
        command: UserCommand,
    },
    Connect,
    Store {
        batch: Batch,
        events: Vec<AuditEvent>,
        reply: Reply<()>,
    },
    StoreGatewayChanges {
        changes: Vec<GatewayChange>,
        reply: Reply<()>,
    },
    SetTotals {
        totals: Arc<AgentTotals>,
        reply: oneshot::Sender<()>,
    },
    /// The reply does not wait for the store, since grants are not stored.
    Grant {
        request: GrantRequest,
        reply: oneshot::Sender<Grants>,
    },
    WaitForRound {
        reply: Reply<()>,
    },
    ReportOperations {
        updates: Vec<OperationStatus>,
        reply: Reply<()>,
    },
    /// The reply does not wait for the store, since nothing is sent before the commit that follows.
    PrepareReservations {
        request: ReserveOnOffers,
        reply: oneshot::Sender<(ReservationRound, Snapshot)>,
    },
    CommitReservations {
        round: ReservationRound,
        plan: Box<Plan>,
        reply: Reply<OfferOperations>,
    },
}

/// Where a command's result goes.
pub(super) type Reply<T> = oneshot::Sender<Unstored<T>>;

/// A command's result, which its caller must hold until `stored` fires. The caller holds it, rather
/// than the store's queue, so that nothing piles up behind a stalled store for callers that have gone.
pub(super) struct Unstored<T> {
    pub(super) result: Result<T, RequestError>,
    pub(super) stored: oneshot::Receiver<()>,
}

impl SchedulerActor {
    /// Carries out `command`. Its changes go to the store with the next output.
    pub(super) fn execute(&mut self, now: Timestamp, command: Command) {
        match command {
            Command::User { requester, command } => self.execute_for_user(now, &requester, command),
            Command::Connect => self.master.connect(),
            Command::Store { batch, events, reply } => {
                self.next_write.batch.extend(batch);
                self.next_write.batch.extend(self.audit_log.add_and_take_changes(events));
                self.reply(reply, Ok(()));
            }
            Command::StoreGatewayChanges { changes, reply } => {
                for change in changes {
                    self.scheduler.handle_gateway_change(now, &change);
                    self.next_write.batch.add_gateway_change(change);
                }
                self.reply(reply, Ok(()));
            }
            Command::SetTotals { totals, reply } => {
                self.scheduler.set_totals(totals);
                _ = reply.send(());
            }
            Command::Grant { request, reply } => {
                self.follow_policies();
                _ = reply.send(self.scheduler.grant(request));
            }
            Command::WaitForRound { reply } => match &mut self.waiting_for_round {
                Some(waiting) => waiting.push(reply),
                None => self.reply(reply, Ok(())),
            },
            Command::ReportOperations { updates, reply } => {
                for status in &updates {
                    self.scheduler.handle_operation_update(now, status);
                }
                self.reply(reply, Ok(()));
            }
            Command::PrepareReservations { request, reply } => {
                _ = reply.send(self.scheduler.prepare_reservations(now, request));
            }
            Command::CommitReservations { round, plan, reply } => {
                let operations = self.scheduler.commit_reservations(now, round, *plan);
                self.reply(reply, Ok(operations));
            }
        }
    }

    /// Sends a command's result, to be released once everything so far is stored.
    pub(super) fn reply<T>(&mut self, reply: Reply<T>, result: Result<T, RequestError>) {
        let (release, stored) = oneshot::channel();
        if reply.send(Unstored { result, stored }).is_ok() {
            self.next_write.after_commit.push(AfterCommit::Reply(release));
        }
    }
}
