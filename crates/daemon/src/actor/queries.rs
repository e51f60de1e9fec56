//! Everything that others can ask the scheduler. A [`Query`] changes nothing, so it is answered at
//! once, even while the store is stalled.

use std::collections::BTreeSet;
use std::sync::Arc;

use haggle_api::{
    JobDetails, JobFilter, JobSummary, Overview, QueueView, QueueWait, ReservationView, Status,
};
use haggle_client::http::Url;
use haggle_engine::{
    ConnectionState, Cordons, DrainTrial, DryRun, JobError, JobRecord, UpdateBasis,
};
use haggle_model::text::count;
use haggle_model::{ClusterState, Counts, JobId, JobSpec, QueueName, Timestamp, Usage};
use haggle_util::RequestError;
use tokio::sync::oneshot::Sender;

use super::drivers::DriverStatus;
use super::user_commands::job_error;
use super::{
    HostContents, JobPage, Sandbox, SchedulerActor, cordons, drivers, job_list, queue_views,
    sandboxes, views,
};
use crate::requester::Requester;

/// A question for the scheduler, with the channel for its answer.
pub(super) enum Query {
    Status(Sender<Status>),
    Master(Sender<Option<Url>>),
    Load(Sender<(Counts, Usage)>),
    Overview(Sender<Overview>),
    Jobs {
        filter: Box<JobFilter>,
        reply: Sender<Result<WithDryRun<JobPage>, RequestError>>,
    },
    JobSummary {
        name: String,
        reply: Sender<Result<JobSummary, RequestError>>,
    },
    UpdateBasis {
        name: String,
        reply: Sender<Result<UpdateBasis, RequestError>>,
    },
    Sandbox {
        requester: Arc<Requester>,
        name: String,
        instance: Option<u32>,
        attempt: Option<u32>,
        reply: Sender<Result<Sandbox, RequestError>>,
    },
    AgentUse(Sender<(Cordons, ClusterState)>),
    Host {
        hostname: String,
        reply: Sender<HostContents>,
    },
    DrainTrial {
        hostname: String,
        reply: Sender<DrainTrial>,
    },
    Job {
        name: String,
        reply: Sender<Result<WithDryRun<JobDetails>, RequestError>>,
    },
    JobWait {
        name: String,
        reply: Sender<Result<WithDryRun<JobWait>, RequestError>>,
    },
    JobSpec {
        name: String,
        reply: Sender<Result<(JobId, Arc<JobSpec>), RequestError>>,
    },
    Driver {
        id: String,
        reply: Sender<Option<DriverStatus>>,
    },
    LiveJobs(Sender<Vec<Arc<JobSpec>>>),
    Queues(Sender<Vec<QueueView>>),
    BusyQueues(Sender<BTreeSet<QueueName>>),
    Reservations(Sender<Vec<ReservationView>>),
}

/// An answer about some jobs, with what is needed to work out why they wait. Working that out runs
/// policies, so the caller does it, and not the event loop.
pub struct WithDryRun<T> {
    /// The answer.
    pub value: T,
    /// The waiting work of the jobs that the answer is about.
    pub dry_run: DryRun,
    /// The leading master, if haggle has found one.
    pub master: Option<Url>,
}

/// What a job waits for.
pub struct JobWait {
    /// The role that the job must run in, if it has one.
    pub role: Option<Arc<str>>,
    /// How many of the job's instances wait for an offer.
    pub waiting: u32,
    /// A sentence on why nothing would be launched whatever was offered, if that is so.
    pub cause_besides_offers: Option<String>,
    /// What the job's queue has to do with it, if the cluster is shared.
    pub sharing: Option<QueueWait>,
}

impl SchedulerActor {
    /// Answers `query`. If the caller has gone, the answer is dropped.
    pub(super) fn answer(&self, now: Timestamp, query: Query) {
        let scheduler = &self.scheduler;
        match query {
            Query::Status(reply) => _ = reply.send(views::status(scheduler, self.master.url())),
            Query::Master(reply) => _ = reply.send(self.master.url().cloned()),
            Query::Load(reply) => _ = reply.send((self.instance_counts(now), scheduler.usage())),
            Query::Overview(reply) => _ = reply.send(job_list::overview(scheduler, now)),
            Query::Jobs { filter, reply } => _ = reply.send(self.job_page(now, &filter)),
            Query::JobSummary { name, reply } => _ = reply.send(self.summary(now, &name)),
            Query::UpdateBasis { name, reply } => {
                _ = reply.send(scheduler.update_basis(now, &name).map_err(job_error));
            }
            Query::Sandbox { requester, name, instance, attempt, reply } => {
                let record = self.own_job(&requester, &name);
                _ = reply.send(
                    record.and_then(|job| sandboxes::find(scheduler, job, instance, attempt)),
                );
            }
            Query::AgentUse(reply) => {
                _ = reply.send((scheduler.cordons().clone(), scheduler.cluster().clone()));
            }
            Query::Host { hostname, reply } => {
                _ = reply.send(cordons::host_contents(scheduler, &hostname, now))
            }
            Query::DrainTrial { hostname, reply } => {
                _ = reply.send(scheduler.drain_trial(now, &hostname))
            }
            Query::Job { name, reply } => {
                let details = scheduler.job(&name).map_err(job_error).map(|record| {
                    let details = views::job_details(scheduler, record, self.master.url(), now);
                    self.with_dry_run(now, &name, details)
                });
                _ = reply.send(details);
            }
            Query::JobWait { name, reply } => {
                let record = scheduler.job(&name).map_err(job_error);
                let wait = record.map(|record| self.job_wait(now, record));
                _ = reply.send(wait.map(|wait| self.with_dry_run(now, &name, wait)));
            }
            Query::JobSpec { name, reply } => {
                let record = scheduler.job(&name).map_err(job_error);
                _ = reply.send(record.map(|record| (record.id, record.desired.job.clone())));
            }
            Query::Driver { id, reply } => _ = reply.send(drivers::status(scheduler, now, &id)),
            Query::LiveJobs(reply) => _ = reply.send(self.live_jobs(now)),
            Query::Queues(reply) => _ = reply.send(queue_views::list(scheduler, now)),
            Query::BusyQueues(reply) => _ = reply.send(scheduler.busy_queues()),
            Query::Reservations(reply) => _ = reply.send(views::reservations(scheduler)),
        }
    }

    /// `value`, with a dry run of the job with this name.
    pub(super) fn with_dry_run<T>(&self, now: Timestamp, name: &str, value: T) -> WithDryRun<T> {
        let dry_run = self.scheduler.dry_run(now, Some(name));
        WithDryRun { value, dry_run, master: self.master.url().cloned() }
    }

    fn job_page(
        &self,
        now: Timestamp,
        filter: &JobFilter,
    ) -> Result<WithDryRun<JobPage>, RequestError> {
        let (records, total) = job_list::find(&self.scheduler, filter, now)?;
        let jobs = records.iter().map(|record| views::job_summary(record, now)).collect();
        let dry_run = self.scheduler.dry_run_of(now, records);
        Ok(WithDryRun {
            value: JobPage { jobs, total },
            dry_run,
            master: self.master.url().cloned(),
        })
    }

    /// The instances of all jobs that have not ended.
    fn instance_counts(&self, now: Timestamp) -> Counts {
        let mut total = Counts::default();
        for counts in self.scheduler.unfinished_jobs().map(|record| record.counts(now)) {
            total.waiting = total.waiting.saturating_add(counts.waiting);
            total.retrying += counts.retrying;
            total.running += counts.running;
        }
        total
    }

    /// The jobs that have neither been stopped nor ended.
    fn live_jobs(&self, now: Timestamp) -> Vec<Arc<JobSpec>> {
        let live = self.scheduler.jobs().filter(|record| record.is_live(now));
        live.map(|record| record.desired.job.clone()).collect()
    }

    fn job_wait(&self, now: Timestamp, record: &JobRecord) -> JobWait {
        JobWait {
            role: record.desired.job.placement.role.clone(),
            waiting: record.counts(now).waiting,
            cause_besides_offers: self.cause_besides_offers(now, record),
            sharing: queue_views::wait(&self.scheduler, record, now),
        }
    }

    fn cause_besides_offers(&self, now: Timestamp, record: &JobRecord) -> Option<String> {
        let Counts { waiting, retrying, .. } = record.counts(now);
        if waiting == 0 && retrying == 0 {
            let state = record.state(now).name();
            return Some(match record.problem(now) {
                Some(problem) => {
                    format!("Nothing waits: the job is {state}. Its problem: {problem}")
                }
                None => format!("Nothing waits: the job is {state}."),
            });
        }
        if waiting == 0 {
            return Some(format!(
                "It is backing off before it restarts {}.",
                count(retrying, "task")
            ));
        }
        match self.scheduler.connection() {
            ConnectionState::Down(reason) => {
                return Some(format!("haggle is not subscribed: {reason}"));
            }
            ConnectionState::Removed => return Some(JobError::Removed.to_string()),
            ConnectionState::Up => {}
        }
        if let Some(cause) = self.scheduler.missing_role(&record.desired.job) {
            return Some(format!("It {cause}."));
        }
        if self.scheduler.meta().paused {
            return Some("Launching is paused; `haggle resume` resumes it.".to_owned());
        }
        None
    }
}
