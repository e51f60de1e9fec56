//! Why an offer went unused.

use std::fmt;
use std::sync::Arc;

use haggle_model::policy::PolicyMessage;
use haggle_model::{JobKind, JobName, Need, QueueName};
use haggle_resources::Scalar;

use crate::shortage::Shortage;

/// Why an offer was declined. Thousands of offers often have the same reason, so it is kept in an `Arc`.
#[derive(Clone, Debug, PartialEq)]
pub struct Reason {
    /// The job that could not use the offer. Of several, this is the first to have its turn.
    pub job: Option<JobName>,
    /// What kept the job off the offer.
    pub cause: Cause,
}

/// The first thing that kept a task off an offer.
#[derive(Clone, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Cause {
    /// Nothing is waiting to run.
    NoWork,
    /// An operator has paused launching.
    Paused,
    /// What was planned for the offer was no longer wanted by the round's end.
    #[strum(serialize = "overtaken")]
    StalePlan,
    /// The round reached one of its bounds before it had finished with the job.
    Deferred,
    /// A policy trapped, ran into a limit, or gave an answer that was rejected.
    Fault(PolicyMessage),
    /// The job must run in this role, and the offer is for another.
    Role(Arc<str>),
    /// The job must run in this role, which haggle no longer subscribes with.
    #[strum(serialize = "role")]
    Unsubscribed(Arc<str>),
    /// The job names no role, and the offer is for this one, which belongs to another queue.
    #[strum(serialize = "role")]
    OthersRole(Arc<str>),
    /// The job must stay in this region, which is the master's, and the agent is in another.
    Region(Arc<str>, JobKind),
    /// The job's tasks keep failing on this agent.
    Avoided,
    /// A constraint rejects the agent.
    Constraint(PolicyMessage),
    /// A policy needs the agent's totals, and the master is about to be asked for them.
    AwaitingTotals,
    /// An admission policy refuses a job, or a framework's task.
    Admission(PolicyMessage),
    /// A new job cannot be in the queue that it names.
    Queue(Arc<str>),
    /// The job waits for a reservation of its own.
    Reservation(Arc<str>),
    /// One more task would pass the job's cap: the resource's name, and the cap.
    Cap(&'static str, Scalar),
    /// One more task would pass the limit of the job's queue.
    Limit(Arc<QueueLimit>),
    /// Room on the agent is kept for a waiting task of this job.
    Kept(JobName),
    /// The offer is too small.
    Resources(Box<Shortage>),
    /// The partition policy, or a reservation policy, turned the offer down.
    Partition(PolicyMessage),
    /// A framework's ACCEPT names an offer that it does not hold, or offers of several agents.
    InvalidOffers,
    /// A framework's ACCEPT uses what it was not shown.
    #[strum(serialize = "overreach")]
    InvalidAccept(Arc<str>),
    /// Nothing is in the way: the framework was shown the offer.
    Shown,
    /// Nothing is in the way: a task would fit, if the offer were made again now.
    Fits,
    /// A task would fit the agent's last offer, but the agent may have left service since.
    Unconfirmed,
    /// The master does not offer the agent's resources.
    Inactive,
    /// An operator has cordoned the agent.
    Cordoned,
}

/// A queue's limit on one resource.
#[derive(Clone, Debug, PartialEq)]
pub struct QueueLimit {
    /// The queue.
    pub queue: QueueName,
    /// The resource's name.
    pub resource: Arc<str>,
    /// The most that the queue may use.
    pub amount: Scalar,
}

impl Cause {
    /// That `queue` has reached its limit on a resource, given by its name and the limit.
    pub(crate) fn limit(queue: &QueueName, (resource, amount): (&str, Scalar)) -> Self {
        Self::Limit(Arc::new(QueueLimit {
            queue: queue.clone(),
            resource: resource.into(),
            amount,
        }))
    }

    /// Whether the cause is that the offer is for a role that the job cannot use.
    #[inline]
    pub(crate) fn is_wrong_role(&self) -> bool {
        matches!(self, Self::Role(_) | Self::OthersRole(_))
    }

    /// A fixed word for this kind of cause, such as `no-work`. Logs, metrics and recordings hold these
    /// words, so a variant that is renamed must keep its code.
    #[inline]
    pub fn code(&self) -> &'static str {
        self.into()
    }

    /// The policy's name and message, if a policy is the cause.
    pub const fn policy_message(&self) -> Option<&PolicyMessage> {
        match self {
            Self::Fault(message)
            | Self::Admission(message)
            | Self::Constraint(message)
            | Self::Partition(message) => Some(message),
            _ => None,
        }
    }

    /// This cause as the reason that `job` could not use an offer.
    pub(crate) fn about(self, job: &JobName) -> Arc<Reason> {
        Arc::new(Reason { job: Some(job.clone()), cause: self })
    }
}

impl From<Cause> for Arc<Reason> {
    fn from(cause: Cause) -> Self {
        Self::new(Reason { job: None, cause })
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.job {
            Some(job) => write!(f, "{job}: {}", self.cause),
            None => self.cause.fmt(f),
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoWork => f.write_str("no work is waiting"),
            Self::Shown => f.write_str("shown to the framework"),
            Self::Fits => {
                f.write_str("would fit, once it is offered again and no job ahead takes it")
            }
            Self::Unconfirmed => f.write_str(
                "had room in its last offer, but the master does not say if it is still in service",
            ),
            Self::Inactive => f.write_str("the agent is drained, deactivated or disconnected"),
            Self::Cordoned => f.write_str("the agent is cordoned"),
            Self::Paused => f.write_str("launching is paused"),
            Self::StalePlan => f.write_str("its tasks were no longer wanted"),
            Self::Deferred => f.write_str("goes on in the next round, since this one was full"),
            Self::Fault(message) => f.write_str(&message.describe_fault()),
            Self::Role(role) => write!(f, "needs an offer for role `{role}`"),
            Self::OthersRole(role) => {
                write!(f, "stays out of the role `{role}`, which is another queue's")
            }
            Self::Unsubscribed(role) => {
                write!(f, "needs the role `{role}`, which haggle was not started with")
            }
            Self::Region(region, JobKind::Job) => write!(
                f,
                "stays in the master's region, `{region}`, unless it sets `any_region = true`"
            ),
            Self::Region(region, _) => write!(f, "stays in the master's region, `{region}`"),
            Self::Avoided => f.write_str("keeps failing on this agent"),
            Self::AwaitingTotals => f.write_str("waits for the master to list the agent's totals"),
            Self::Admission(message) | Self::Constraint(message) | Self::Partition(message) => {
                write!(f, "{} ({})", message.text, message.policy)
            }
            Self::Queue(why) | Self::Reservation(why) | Self::InvalidAccept(why) => {
                f.write_str(why)
            }
            Self::InvalidOffers => {
                f.write_str("its offers are no longer valid, or are not of one agent")
            }
            Self::Cap(name, cap) => write!(f, "one more task would pass its cap of {cap} {name}"),
            Self::Limit(limit) => write!(
                f,
                "one more task would take the queue `{}` past its limit of {}",
                limit.queue,
                Need::exactly(&limit.resource, limit.amount)
            ),
            Self::Kept(job) => write!(f, "the room is kept for the job `{job}`"),
            Self::Resources(shortage) => f.write_str(&shortage.describe("the offer")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_are_those_of_the_first_release() {
        let message = PolicyMessage::new("policy".into(), "text");
        assert_eq!(Cause::Fault(message).code(), haggle_model::ReasonCount::FAULT);
        assert_eq!(Cause::Fits.code(), haggle_model::ReasonCount::FITS);
        assert_eq!(Cause::NoWork.code(), "no-work");
        assert_eq!(Cause::StalePlan.code(), "overtaken");
        assert_eq!(Cause::Unsubscribed("role".into()).code(), "role");
        assert_eq!(Cause::InvalidOffers.code(), "invalid-offers");
        assert_eq!(Cause::InvalidAccept("why".into()).code(), "overreach");
    }
}
