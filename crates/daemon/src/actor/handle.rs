//! How other tasks reach the scheduler: one method for each command and each query.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use haggle_api::{
    Applied, Deletion, JobDetails, JobFilter, JobSummary, Overview, QueueView, ReservationView,
    Status, Submitted,
};
use haggle_client::http::Url;
use haggle_engine::proxy::GatewayChange;
use haggle_engine::{
    Cordons, DrainTrial, GrantRequest, Grants, OfferOperations, Plan, ReservationRound,
    ReserveOnOffers, Snapshot, UpdateBasis, VolumeHandling,
};
use haggle_mesos::proto::OperationStatus;
use haggle_model::{AgentTotals, ClusterState, Counts, JobId, JobSpec, QueueName, Usage};
use haggle_store::{Batch, Entries};
use haggle_util::RequestError;
use tokio::sync::{mpsc, oneshot};

use super::commands::{Command, Reply, Unstored};
use super::drivers::{DriverKill, DriverStatus, DriverSubmission};
use super::queries::{JobWait, Query, WithDryRun};
use super::user_commands::{AdmittedJob, ReleaseKind, UserCommand};
use super::{CordonChange, HostContents, JobChange, JobPage, Sandbox};
use crate::audit::AuditEvent;
use crate::requester::Requester;

type Result<T> = std::result::Result<T, RequestError>;

/// Sends the scheduler commands and queries.
///
/// A command returns once its changes are stored, and a query at once. Each fails as unavailable if
/// the daemon stops leading first.
#[derive(Clone)]
pub struct SchedulerHandle {
    pub(super) commands: mpsc::Sender<Command>,
    pub(super) queries: mpsc::Sender<Query>,
    /// Why the store has failed, once it has.
    pub(super) store_failure: Arc<OnceLock<String>>,
}

/// Users' and operators' commands. Each is made `by` someone, who goes into the audit log.
impl SchedulerHandle {
    /// Queues a job.
    pub async fn submit(&self, by: &Arc<Requester>, job: AdmittedJob) -> Result<Submitted> {
        self.user_command(by, |reply| UserCommand::Submit { job, reply }).await
    }

    /// Queues a Spark driver, under a new id in place of its name.
    pub async fn submit_driver(
        &self,
        by: &Arc<Requester>,
        job: AdmittedJob,
    ) -> Result<DriverSubmission> {
        self.user_command(by, |reply| UserCommand::SubmitDriver { job, reply }).await
    }

    /// Stops a job and keeps its record.
    pub async fn kill(&self, by: &Arc<Requester>, name: String) -> Result<JobSummary> {
        self.user_command(by, |reply| UserCommand::Kill { name, reply }).await
    }

    /// Stops a Spark driver.
    pub async fn kill_driver(&self, by: &Arc<Requester>, id: String) -> Result<DriverKill> {
        self.user_command(by, |reply| UserCommand::KillDriver { id, reply }).await
    }

    /// Stops a job, releases its reservations, and forgets it.
    pub async fn delete(
        &self,
        by: &Arc<Requester>,
        name: String,
        volumes: VolumeHandling,
    ) -> Result<Deletion> {
        self.user_command(by, |reply| UserCommand::Delete { name, volumes, reply }).await
    }

    /// Cordons, drains or uncordons the host with this name.
    pub async fn change_cordon(
        &self,
        by: &Arc<Requester>,
        hostname: String,
        change: CordonChange,
    ) -> Result<()> {
        self.user_command(by, |reply| UserCommand::ChangeCordon { hostname, change, reply }).await
    }

    /// Releases or forgets the reservation with this key.
    pub async fn release(&self, by: &Arc<Requester>, key: String, how: ReleaseKind) -> Result<()> {
        self.user_command(by, |reply| UserCommand::Release { key, how, reply }).await
    }

    /// Stops or resumes launching.
    pub async fn set_paused(&self, by: &Arc<Requester>, paused: bool) -> Result<()> {
        self.user_command(by, |reply| UserCommand::SetPaused { paused, reply }).await
    }

    /// Kills every job, and asks the master to remove haggle's framework.
    pub async fn tear_down(&self, by: &Arc<Requester>) -> Result<()> {
        self.user_command(by, |reply| UserCommand::TearDown { reply }).await
    }

    /// Registers a new framework, after the master has removed the old one.
    pub async fn renew(&self, by: &Arc<Requester>) -> Result<()> {
        self.user_command(by, |reply| UserCommand::Renew { reply }).await
    }

    /// All of the stored state, including the changes of every earlier command.
    pub async fn read_state(&self, by: &Arc<Requester>) -> Result<Entries> {
        let command = |reply| Command::User {
            requester: by.clone(),
            command: UserCommand::ReadState { reply },
        };
        let entries = self.send(&self.commands, command).await?;
        entries.map_err(RequestError::unavailable)
    }
}

/// Queries.
impl SchedulerHandle {
    /// The leading master, once haggle has found one.
    pub async fn master(&self) -> Result<Option<Url>> {
        self.query(Query::Master).await
    }

    /// How many instances of all jobs wait, back off and run, and what the jobs and the gateway's
    /// frameworks use.
    pub async fn load(&self) -> Result<(Counts, Usage)> {
        self.query(Query::Load).await
    }

    /// How many jobs, instances and tasks there are. The cluster is left out.
    pub async fn overview(&self) -> Result<Overview> {
        self.query(Query::Overview).await
    }

    /// The jobs that match `filter`.
    pub async fn jobs(&self, filter: JobFilter) -> Result<WithDryRun<JobPage>> {
        self.query(|reply| Query::Jobs { filter: Box::new(filter), reply }).await?
    }

    /// One job, without its attempts and without why it waits.
    pub async fn job_summary(&self, name: String) -> Result<JobSummary> {
        self.query(|reply| Query::JobSummary { name, reply }).await?
    }

    /// The sandbox of one of a job's attempts, if the job is `requester`'s or they are an admin.
    pub async fn sandbox(
        &self,
        requester: Arc<Requester>,
        name: String,
        instance: Option<u32>,
        attempt: Option<u32>,
    ) -> Result<Sandbox> {
        self.query(|reply| Query::Sandbox { requester, name, instance, attempt, reply }).await?
    }

    /// The cordons, and which jobs run on each agent.
    pub async fn agent_use(&self) -> Result<(Cordons, ClusterState)> {
        self.query(Query::AgentUse).await
    }

    /// What is on the host with this name.
    pub async fn host(&self, hostname: String) -> Result<HostContents> {
        self.query(|reply| Query::Host { hostname, reply }).await
    }

    /// The made-up round that shows which tasks of a host could go elsewhere.
    pub async fn drain_trial(&self, hostname: String) -> Result<DrainTrial> {
        self.query(|reply| Query::DrainTrial { hostname, reply }).await
    }

    /// One job, with its attempts.
    pub async fn job(&self, name: String) -> Result<WithDryRun<JobDetails>> {
        self.query(|reply| Query::Job { name, reply }).await?
    }

    /// What one job waits for.
    pub async fn job_wait(&self, name: String) -> Result<WithDryRun<JobWait>> {
        self.query(|reply| Query::JobWait { name, reply }).await?
    }

    /// The status of the Spark driver with this id, if there is one.
    pub async fn driver(&self, id: String) -> Result<Option<DriverStatus>> {
        self.query(|reply| Query::Driver { id, reply }).await
    }

    /// Each queue's terms, use and waiting tasks, sorted by name.
    pub async fn queues(&self) -> Result<Vec<QueueView>> {
        self.query(Query::Queues).await
    }

    /// The holdings and the orphans.
    pub async fn reservations(&self) -> Result<Vec<ReservationView>> {
        self.query(Query::Reservations).await
    }
}

/// For the rest of the daemon.
impl SchedulerHandle {
    /// The part of the daemon's status that the scheduler knows.
    pub(crate) async fn status(&self) -> Result<Status> {
        self.query(Query::Status).await
    }

    /// The jobs that have neither been stopped nor ended.
    pub(crate) async fn live_jobs(&self) -> Result<Vec<Arc<JobSpec>>> {
        self.query(Query::LiveJobs).await
    }

    /// The queues that have work.
    pub(crate) async fn busy_queues(&self) -> Result<BTreeSet<QueueName>> {
        self.query(Query::BusyQueues).await
    }

    /// Says how much of a framework's offers fits under its queue's limit.
    pub(crate) async fn grant(&self, request: GrantRequest) -> Result<Grants> {
        self.send(&self.commands, |reply| Command::Grant { request, reply }).await
    }

    /// The id and the present specification of the job with this name.
    pub(crate) async fn job_spec(&self, name: String) -> Result<(JobId, Arc<JobSpec>)> {
        self.query(|reply| Query::JobSpec { name, reply }).await?
    }

    /// What a change to the job with this name is to be checked against.
    pub(crate) async fn update_basis(&self, name: String) -> Result<UpdateBasis> {
        self.query(|reply| Query::UpdateBasis { name, reply }).await?
    }

    /// Creates, changes, rolls back or restarts a job.
    pub(crate) async fn change_job(
        &self,
        by: &Arc<Requester>,
        change: JobChange,
        job: AdmittedJob,
    ) -> Result<Applied> {
        let change = Box::new(change);
        self.user_command(by, |reply| UserCommand::ChangeJob { change, job, reply }).await
    }

    /// Gives the job with this id the number of instances that `job` has, if it is still as `previous` says.
    pub(crate) async fn scale(
        &self,
        by: &Arc<Requester>,
        id: JobId,
        previous: Arc<JobSpec>,
        job: AdmittedJob,
    ) -> Result<WithDryRun<JobSummary>> {
        self.user_command(by, |reply| UserCommand::Scale { id, previous, job, reply }).await
    }

    /// Gives the scheduler the totals from the master's latest list of agents.
    pub(crate) async fn set_totals(&self, totals: Arc<AgentTotals>) -> Result<()> {
        self.send(&self.commands, |reply| Command::SetTotals { totals, reply }).await
    }

    /// Has the scheduler subscribe to the master, now and whenever the subscription is lost.
    pub(crate) async fn connect(&self) {
        // If the event loop has ended, the daemon is about to stop leading anyway.
        _ = self.commands.send(Command::Connect).await;
    }

    /// Stores the gateway's `changes`. Even if there are none, success shows that this daemon still leads.
    pub(crate) async fn store_gateway_changes(&self, changes: Vec<GatewayChange>) -> Result<()> {
        self.command(|reply| Command::StoreGatewayChanges { changes, reply }).await
    }

    /// Stores `batch`, and in the same commit adds `events` to the audit log and stores all of that.
    pub(crate) async fn store(&self, batch: Batch, events: Vec<AuditEvent>) -> Result<()> {
        self.command(|reply| Command::Store { batch, events, reply }).await
    }

    /// Waits until the scheduler's round under way, if there is one, has been acted on.
    pub(crate) async fn wait_for_round(&self) -> Result<()> {
        self.command(|reply| Command::WaitForRound { reply }).await
    }

    /// Passes on what the master has said of haggle's operations on another framework's subscription.
    pub(crate) async fn report_operations(&self, updates: Vec<OperationStatus>) -> Result<()> {
        self.command(|reply| Command::ReportOperations { updates, reply }).await
    }

    /// Starts a round of the reservation policies on a framework's offers.
    pub(crate) async fn prepare_reservations(
        &self,
        request: ReserveOnOffers,
    ) -> Result<(ReservationRound, Snapshot)> {
        self.send(&self.commands, |reply| Command::PrepareReservations { request, reply }).await
    }

    /// Ends a round that [`Self::prepare_reservations`] started, and gives the operations for the framework to send.
    pub(crate) async fn commit_reservations(
        &self,
        round: ReservationRound,
        plan: Plan,
    ) -> Result<OfferOperations> {
        let plan = Box::new(plan);
        self.command(|reply| Command::CommitReservations { round, plan, reply }).await
    }

    /// Whether the daemon has stopped leading, or can store no more.
    pub(crate) fn has_stopped(&self) -> bool {
        self.commands.is_closed() || self.store_failure.get().is_some()
    }

    /// Sends a command, and returns its result once its changes are stored.
    async fn command<T>(&self, command: impl FnOnce(Reply<T>) -> Command) -> Result<T> {
        let Unstored { result, stored } = self.send(&self.commands, command).await?;
        stored.await.map_err(|_| self.unavailable())?;
        result
    }

    async fn user_command<T>(
        &self,
        by: &Arc<Requester>,
        command: impl FnOnce(Reply<T>) -> UserCommand,
    ) -> Result<T> {
        by.revocation.check()?;
        self.command(|reply| Command::User { requester: by.clone(), command: command(reply) }).await
    }

    async fn query<T>(&self, query: impl FnOnce(oneshot::Sender<T>) -> Query) -> Result<T> {
        self.send(&self.queries, query).await
    }

    /// Sends a message that carries a channel for its reply, and waits for the reply.
    async fn send<Message, T>(
        &self,
        mailbox: &mpsc::Sender<Message>,
        message: impl FnOnce(oneshot::Sender<T>) -> Message,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        mailbox.send(message(reply)).await.map_err(|_| self.unavailable())?;
        answer.await.map_err(|_| self.unavailable())
    }

    fn unavailable(&self) -> RequestError {
        RequestError::Unavailable(match self.store_failure.get() {
            Some(cause) => format!("the state could not be stored: {cause}"),
            None => "the daemon stopped leading before it could answer".to_owned(),
        })
    }
}
