//! Who makes a request, and what they may do to jobs.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use haggle_api::{JobLimits, Scope};
use haggle_mesos::proto::container_info;
use haggle_model::{JobSpec, Options, Probe, text};
use haggle_util::RequestError;

/// Whoever asks the daemon for something.
#[derive(Clone, Debug)]
pub struct Requester {
    /// The name of the requester's token, if they have one. It becomes the owner of their jobs.
    pub name: Option<Arc<str>>,
    /// The name that a requester without a token gives. It proves nothing.
    pub claimed_name: Option<String>,
    /// The address that the request comes from.
    pub address: Option<IpAddr>,
    /// What kind of requests they may make.
    pub scope: Scope,
    /// What their jobs are limited to.
    pub limits: JobLimits,
    /// Whether their token has been revoked since it was checked.
    pub revocation: Revocation,
}

/// Whether a token has been revoked. The token and all its requests share one.
#[derive(Clone, Debug, Default)]
pub struct Revocation(Arc<AtomicBool>);

impl Revocation {
    pub(crate) fn revoke(&self) {
        self.0.store(true, Ordering::SeqCst);
    }

    /// Fails if the token has been revoked. A request is let in when its head arrives, and its body may
    /// take a minute more, so this is asked again just before each change.
    pub(crate) fn check(&self) -> Result<(), RequestError> {
        if self.0.load(Ordering::SeqCst) {
            return Err(RequestError::Unauthenticated(
                "the token has just been revoked".to_owned(),
            ));
        }
        Ok(())
    }
}

impl Requester {
    /// A requester who is known only by their IP address. They have the scope `read`.
    pub fn anonymous(address: IpAddr) -> Self {
        Self { name: None, address: Some(address), scope: Scope::Read, ..Self::internal("") }
    }

    /// Someone with no token, on a port that asks for none. They may do all that the port offers.
    pub fn unrestricted(address: IpAddr) -> Self {
        Self { scope: Scope::Admin, ..Self::anonymous(address) }
    }

    /// Refuses a request that needs more than the requester's scope.
    pub fn check_scope(&self, needed: Scope) -> Result<(), RequestError> {
        if self.scope >= needed {
            return Ok(());
        }
        Err(RequestError::Forbidden(format!(
            "this needs the scope `{needed}`, and {} has the scope `{}`",
            self.token(),
            self.scope
        )))
    }

    /// A part of the daemon that makes changes by itself, such as `the config file`.
    pub(crate) fn internal(name: &str) -> Self {
        Self {
            name: Some(name.into()),
            claimed_name: None,
            address: None,
            scope: Scope::Admin,
            limits: JobLimits::default(),
            revocation: Revocation::default(),
        }
    }

    /// The requester as the policies' history and the log name them, as in `ci at 10.0.0.7`.
    pub(crate) fn describe(&self) -> String {
        let name = self.name.as_deref().or(self.claimed_name.as_deref()).unwrap_or("someone");
        match self.address {
            Some(address) => format!("{name} at {address}"),
            None => name.to_owned(),
        }
    }

    /// Refuses a change to `job`, unless it belongs to the requester or they are an admin.
    pub(crate) fn check_owns_job(&self, job: &JobSpec) -> Result<(), RequestError> {
        self.check_owns(&format!("job `{}`", job.name), job.owner.as_deref())
    }

    /// Refuses a change to `what`, unless it belongs to the requester or they are an admin.
    pub(crate) fn check_owns(&self, what: &str, owner: Option<&str>) -> Result<(), RequestError> {
        if self.scope == Scope::Admin || (owner.is_some() && owner == self.name.as_deref()) {
            return Ok(());
        }
        Err(RequestError::Forbidden(match owner {
            Some(owner) => format!("{what} belongs to `{owner}`, and not to {}", self.token()),
            None => format!("{what} has no owner, so it takes a token of the scope `admin`"),
        }))
    }

    /// The key to fill in for a `job` that names no queue, if the token is limited to some. It gets the first of those.
    pub(crate) fn default_queue(&self, job: &JobSpec) -> Options {
        let queue = self.limits.queues.first().filter(|_| job.named_queue.is_none());
        queue.map(|queue| ("queue".to_owned(), queue.as_str().into())).into_iter().collect()
    }

    /// The keys to fill in for a `job` that names no role or no user, where the token is limited to some. It
    /// gets the first that the token allows.
    pub(crate) fn default_role_and_user(&self, job: &JobSpec) -> Options {
        let mut defaults = Options::new();
        if let ([role, ..], None) = (self.limits.roles.as_slice(), &job.placement.role) {
            defaults.insert("role".to_owned(), role.as_str().into());
        }
        if let ([user, ..], None) = (self.limits.users.as_slice(), &job.template.command.user) {
            defaults.insert("user".to_owned(), user.as_str().into());
        }
        defaults
    }

    /// Refuses a `job` that is outside the token's limits.
    pub(crate) fn check_limits(&self, job: &JobSpec) -> Result<(), RequestError> {
        let JobLimits { roles, users, queues, max_priority } = &self.limits;
        self.check_choice("queue", Some(job.queue().as_str()), queues)?;
        self.check_choice("role", job.placement.role.as_deref(), roles)?;
        self.check_choice("user", job.template.command.user.as_deref(), users)?;
        let container = job.template.container.as_ref();
        let uses_docker =
            container.is_some_and(|info| info.r#type() == container_info::Type::Docker);
        if uses_docker && !users.is_empty() {
            return Err(RequestError::Forbidden(format!(
                "{} is limited to some users, and Docker's containerizer runs a task as whichever \
                 user its image names; choose the containerizer `mesos`",
                self.token()
            )));
        }
        let probe = job.template.health.as_ref().map(|health| &health.probe);
        if matches!(probe, Some(Probe::Command(_))) && container.is_some() && !users.is_empty() {
            return Err(RequestError::Forbidden(format!(
                "{} is limited to some users, and Mesos runs the health check of a task with an image \
                 as root; check it by `http` or `tcp`",
                self.token()
            )));
        }
        if let Some(highest) = max_priority
            && job.priority > *highest
        {
            return Err(RequestError::Forbidden(format!(
                "{} allows a priority of at most {highest}, and the job has {}",
                self.token(),
                job.priority
            )));
        }
        Ok(())
    }

    /// Refuses a job whose `key` is not one of the `allowed` values, unless that list is empty. A job that
    /// leaves the key out is refused too, since it could then get any value.
    fn check_choice(
        &self,
        key: &str,
        chosen: Option<&str>,
        allowed: &[String],
    ) -> Result<(), RequestError> {
        if allowed.is_empty() || allowed.iter().any(|value| Some(value.as_str()) == chosen) {
            return Ok(());
        }
        let chosen = match chosen {
            Some(value) => format!("`{}`", text::one_line(value, 80)),
            None => "none".to_owned(),
        };
        Err(RequestError::Forbidden(format!(
            "{} needs the {key} `{}`, and the job names {chosen}",
            self.token(),
            allowed.join("` or `")
        )))
    }

    fn token(&self) -> String {
        format!("the token `{}`", self.name.as_deref().unwrap_or_default())
    }
}
