//! Wording a change or a refusal for the audit log, with no secret in it.

use haggle_api::Scope;
pub(crate) use haggle_formats::state::AuditEvent;
use haggle_formats::state::AuditOutcome;
use haggle_model::text;
use haggle_util::{RequestError, secrets};

use crate::requester::Requester;

/// The most characters in an event's target.
const MAX_TARGET: usize = 200;
/// The most characters in an event's detail.
const MAX_DETAIL: usize = 500;

/// What a request asks for. The names are in the audit log's JSON, so they cannot change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[expect(missing_docs, reason = "each is named for the command that asks for it")]
pub enum Action {
    #[strum(to_string = "job.submit")]
    JobSubmit,
    #[strum(to_string = "job.apply")]
    JobApply,
    #[strum(to_string = "job.rollback")]
    JobRollback,
    #[strum(to_string = "job.restart")]
    JobRestart,
    #[strum(to_string = "job.scale")]
    JobScale,
    #[strum(to_string = "job.kill")]
    JobKill,
    #[strum(to_string = "job.delete")]
    JobDelete,
    #[strum(to_string = "agent.cordon")]
    AgentCordon,
    #[strum(to_string = "agent.uncordon")]
    AgentUncordon,
    #[strum(to_string = "agent.drain")]
    AgentDrain,
    #[strum(to_string = "reservation.release")]
    ReservationRelease,
    #[strum(to_string = "policy.set")]
    PolicySet,
    #[strum(to_string = "policy.rollback")]
    PolicyRollback,
    #[strum(to_string = "policy.shadow")]
    PolicyShadow,
    #[strum(to_string = "policy.unshadow")]
    PolicyUnshadow,
    #[strum(to_string = "policy.promote")]
    PolicyPromote,
    #[strum(to_string = "policy.data")]
    PolicyData,
    /// An edit of the config file.
    #[strum(to_string = "policy.reload")]
    PolicyReload,
    /// haggle takes a policy that keeps faulting out of service.
    #[strum(to_string = "policy.quarantine")]
    PolicyQuarantine,
    /// A change to the keys under `[trust]`.
    #[strum(to_string = "policy.trust")]
    PolicyTrust,
    #[strum(to_string = "token.create")]
    TokenCreate,
    #[strum(to_string = "token.revoke")]
    TokenRevoke,
    /// A new bootstrap token, after SIGHUP.
    #[strum(to_string = "token.reload")]
    TokenReload,
    /// A new certificate in the files of `--tls-cert` and `--tls-key`.
    #[strum(to_string = "tls.reload")]
    TlsReload,
    #[strum(to_string = "state.backup")]
    StateBackup,
    #[strum(to_string = "state.restore")]
    StateRestore,
    #[strum(to_string = "daemon.pause")]
    Pause,
    #[strum(to_string = "daemon.resume")]
    Resume,
    #[strum(to_string = "daemon.teardown")]
    TearDown,
    #[strum(to_string = "daemon.renew")]
    Renew,
    /// A request to the gateway.
    #[strum(to_string = "gateway.request")]
    GatewayRequest,
    /// A request that changes nothing. It is recorded only if it is denied.
    #[strum(to_string = "read")]
    Read,
    /// A request for a route that does not exist. It is recorded only if it is denied.
    #[strum(to_string = "unknown")]
    Unknown,
}

/// The event for a change that `requester` has made. `detail` must hold no secret.
pub(crate) fn change(
    requester: &Requester,
    action: Action,
    target: &str,
    detail: &str,
) -> AuditEvent {
    AuditEvent {
        who: requester.name.as_deref().map(str::to_owned),
        is_admin: requester.name.is_some() && requester.scope == Scope::Admin,
        from: requester.address,
        action: action.to_string(),
        target: text::one_line(&secrets::masked(target), MAX_TARGET),
        outcome: AuditOutcome::Ok,
        detail: text::one_line(&secrets::masked(detail), MAX_DETAIL),
    }
}

/// The event for a request that has ended in `error`.
///
/// Only a denial keeps its message. Any other may quote a job or a setting, and so a secret.
pub(crate) fn refusal(
    requester: &Requester,
    action: Action,
    target: &str,
    error: &RequestError,
) -> AuditEvent {
    let (outcome, detail) = match error {
        RequestError::Unauthenticated(why) | RequestError::Forbidden(why) => {
            (AuditOutcome::Denied, why.as_str())
        }
        RequestError::Unusable(_) => (AuditOutcome::Failed, "the input is unusable"),
        RequestError::TooLarge(_) => (AuditOutcome::Failed, "the input is too large"),
        RequestError::Missing(_) => {
            (AuditOutcome::Failed, "it names something that does not exist")
        }
        RequestError::Refused(_) => {
            (AuditOutcome::Failed, "the policies or the present state refuse it")
        }
        RequestError::Unavailable(_) => (AuditOutcome::Failed, "the daemon could not answer"),
    };
    AuditEvent { outcome, ..change(requester, action, target, detail) }
}
