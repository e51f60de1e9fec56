//! The one table of what each route of the API needs. The [guard](crate::guard) refuses a request for
//! any route that is not here, whether or not it has a handler.

use haggle_api::Scope;
use haggle_daemon::Action;
use http::Method;

use self::Access::{Admin, Metrics, Public, Read, Submit};

/// Who may use a route.
#[derive(Clone, Copy)]
pub(crate) enum Access {
    /// Anyone, with no token. The route shows nothing about the cluster.
    Public,
    /// Any token. Unlike the other routes that need one, a standby answers this itself.
    Metrics,
    /// Any token.
    Read,
    /// A `submit` or an `admin` token. The scheduler lets a `submit` token reach only its own jobs.
    Submit(Action),
    /// An `admin` token.
    Admin(Action),
}

/// Each route's method and path, and who may use it. The action is the route's name in the audit log.
static ROUTES: [(Method, &str, Access); 50] = [
    (Method::GET, "/", Public),
    (Method::GET, "/dashboard/{file}", Public),
    (Method::GET, "/openapi.json", Public),
    (Method::GET, "/healthz", Public),
    (Method::GET, "/readyz", Public),
    (Method::GET, "/metrics", Metrics),
    (Method::GET, "/v1/status", Read),
    (Method::GET, "/v1/overview", Read),
    (Method::GET, "/v1/agents", Read),
    (Method::GET, "/v1/agents/{host}", Read),
    (Method::GET, "/v1/decisions", Read),
    (Method::GET, "/v1/timeline", Read),
    (Method::GET, "/v1/jobs", Read),
    (Method::GET, "/v1/jobs/{name}", Read),
    (Method::GET, "/v1/jobs/{name}/status", Read),
    (Method::GET, "/v1/jobs/{name}/why", Read),
    (Method::GET, "/v1/frameworks", Read),
    (Method::GET, "/v1/frameworks/{name}/why", Read),
    (Method::GET, "/v1/queues", Read),
    (Method::GET, "/v1/reservations", Read),
    (Method::GET, "/v1/policies", Read),
    (Method::GET, "/v1/policies/history", Read),
    (Method::POST, "/v1/jobs", Submit(Action::JobSubmit)),
    (Method::PUT, "/v1/jobs/{name}", Submit(Action::JobApply)),
    (Method::POST, "/v1/jobs/{name}/rollback", Submit(Action::JobRollback)),
    (Method::POST, "/v1/jobs/{name}/restart", Submit(Action::JobRestart)),
    (Method::GET, "/v1/jobs/{name}/logs", Submit(Action::Read)),
    (Method::POST, "/v1/jobs/{name}/scale", Submit(Action::JobScale)),
    (Method::POST, "/v1/jobs/{name}/kill", Submit(Action::JobKill)),
    (Method::DELETE, "/v1/jobs/{name}", Submit(Action::JobDelete)),
    (Method::POST, "/v1/agents/{host}/cordon", Admin(Action::AgentCordon)),
    (Method::POST, "/v1/agents/{host}/uncordon", Admin(Action::AgentUncordon)),
    (Method::POST, "/v1/agents/{host}/drain", Admin(Action::AgentDrain)),
    (Method::POST, "/v1/reservations/{key}/release", Admin(Action::ReservationRelease)),
    (Method::PUT, "/v1/policies/{stage}", Admin(Action::PolicySet)),
    (Method::POST, "/v1/policies/{stage}/rollback", Admin(Action::PolicyRollback)),
    (Method::PUT, "/v1/policies/{stage}/shadow", Admin(Action::PolicyShadow)),
    (Method::DELETE, "/v1/policies/{stage}/shadow", Admin(Action::PolicyUnshadow)),
    (Method::POST, "/v1/policies/{stage}/promote", Admin(Action::PolicyPromote)),
    (Method::PUT, "/v1/policy-data/{name}", Admin(Action::PolicyData)),
    (Method::DELETE, "/v1/policy-data/{name}", Admin(Action::PolicyData)),
    (Method::POST, "/v1/pause", Admin(Action::Pause)),
    (Method::POST, "/v1/resume", Admin(Action::Resume)),
    (Method::POST, "/v1/teardown", Admin(Action::TearDown)),
    (Method::POST, "/v1/renew", Admin(Action::Renew)),
    (Method::GET, "/v1/backup", Admin(Action::StateBackup)),
    (Method::GET, "/v1/tokens", Admin(Action::Read)),
    (Method::POST, "/v1/tokens", Admin(Action::TokenCreate)),
    (Method::DELETE, "/v1/tokens/{name}", Admin(Action::TokenRevoke)),
    (Method::GET, "/v1/audit", Admin(Action::Read)),
];

impl Access {
    /// Who may use the route with this method and path, if the table has it. HEAD counts as GET.
    pub(crate) fn of(method: &Method, path: &str) -> Option<Self> {
        let method = if method == Method::HEAD { &Method::GET } else { method };
        let route = ROUTES
            .iter()
            .find(|(own_method, own_path, _)| own_method == method && *own_path == path);
        route.map(|&(_, _, access)| access)
    }

    /// The least scope that a token must have, unless the route needs no token.
    pub(crate) fn scope(self) -> Option<Scope> {
        match self {
            Public => None,
            Metrics | Read => Some(Scope::Read),
            Submit(_) => Some(Scope::Submit),
            Admin(_) => Some(Scope::Admin),
        }
    }

    /// The route's name in the audit log.
    pub(crate) fn action(self) -> Action {
        match self {
            Public | Metrics | Read => Action::Read,
            Submit(action) | Admin(action) => action,
        }
    }
}

/// Whether the table has this path under any method.
pub(crate) fn has_path(path: &str) -> bool {
    ROUTES.iter().any(|(_, own_path, _)| *own_path == path)
}
