//! Offers and jobs from files, and one round of the daemon's scheduler on them.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use haggle_engine::{Config, Planner, Scheduler, SchedulerState};
use haggle_input::job::draft_of;
use haggle_input::offers::Offers;
use haggle_input::{MAX_COLLECTION, MAX_DOCUMENT};
use haggle_mesos::proto::scheduler::{Event, event};
use haggle_mesos::proto::{DomainInfo, FrameworkId, MasterInfo, Offer};
use haggle_model::policy::{Policies, Stage};
use haggle_model::{AgentTotals, JobHandler, JobKind, JobSpec, Timestamp};
use haggle_spark::{Dispatcher, DriverHandler, Properties, Submission};

/// A function that shows the user the warnings about the file at a path.
pub type Warn = fn(&Path, &[String]);

/// The input of one round: offers, and jobs that the policies have admitted.
pub struct Scenario {
    /// The offers, in the order of their file.
    pub offers: Vec<Offer>,
    /// The framework that the offers were made to, under whose id the scheduler subscribes.
    framework: FrameworkId,
    master_domain: Option<DomainInfo>,
    totals: Arc<AgentTotals>,
    /// The owner of the jobs and the drivers that are added from files.
    pub owner: Option<Arc<str>>,
    /// The admitted jobs, in their order of arrival.
    pub jobs: Vec<JobSpec>,
    /// The reason for each Spark submission that was refused, and for each job that was not admitted.
    pub refused: Vec<String>,
    /// The policies of every stage.
    pub policies: Arc<Policies>,
    /// The time at which the round runs.
    pub now: Timestamp,
}

impl Scenario {
    /// A scenario with no jobs and no offers yet.
    pub fn new(policies: Arc<Policies>, now: Timestamp) -> Self {
        Self {
            offers: Vec::new(),
            framework: "eval".into(),
            master_domain: None,
            totals: Arc::default(),
            owner: None,
            jobs: Vec::new(),
            refused: Vec::new(),
            policies,
            now,
        }
    }

    /// Sets the offers, along with the framework id, the master's domain and the totals that come with them.
    pub fn set_offers(&mut self, input: Offers) {
        self.offers = input.offers;
        self.master_domain = input.master_domain;
        self.totals = Arc::new(input.totals);
        if let Some(id) = self.offers.iter().find_map(|offer| offer.framework_id.clone()) {
            self.framework = id;
        }
    }

    /// Takes the commands and environments out of the jobs that came from job files.
    pub fn drop_commands(&mut self) {
        for job in self.jobs.iter_mut().filter(|job| job.placement.kind == JobKind::Job) {
            job.drop_command();
        }
    }

    /// Builds a scheduler that has subscribed to an imaginary master, and has queued the jobs.
    pub fn scheduler(&self) -> Result<Scheduler> {
        // The limit on drivers has been applied to the submissions already.
        let drivers = DriverHandler { max_unfinished: usize::MAX, max_finished: usize::MAX };
        let config =
            Config { handlers: vec![Arc::new(drivers)], bounds_rounds: false, ..Config::default() };
        let mut policies = self.policies.clone();
        // There is only one round, which is for the offers, and no task runs that could be preempted.
        if !policies.stage(Stage::Preemption).is_empty() {
            policies = Arc::new(policies.with(Stage::Preemption, Vec::new())?);
        }
        let mut scheduler = Scheduler::new(config, policies, SchedulerState::default());
        scheduler.set_master_url("mesos://master.invalid:5050".to_owned());
        scheduler.set_totals(self.totals.clone());
        let master_info =
            MasterInfo { domain: self.master_domain.clone(), ..MasterInfo::default() };
        let subscribed = event::Subscribed {
            framework_id: self.framework.clone(),
            master_info: Some(master_info),
            ..Default::default()
        };
        scheduler
            .handle_event(self.now, Event { subscribed: Some(subscribed), ..Event::default() });
        for job in &self.jobs {
            scheduler.submit(self.now, job.clone())?;
        }
        // Discard the output so far, so that the next output is the round's alone.
        scheduler.poll_output(self.now);
        Ok(scheduler)
    }

    /// Adds the job in the file at `path`. Fails if the file is unusable, or the policies refuse
    /// the job.
    pub fn add_file(&mut self, path: &Path, planner: &mut Planner, warn: Warn) -> Result<()> {
        let text = haggle_input::read_text(path, MAX_DOCUMENT)?;
        let file_name = || path.display().to_string();
        let draft = haggle_input::job::draft(&text).with_context(file_name)?;
        let draft = draft.with_owner(self.owner.clone());
        warn(path, &haggle_input::job::warnings(&text));
        let name = &draft.job().name;
        if self.jobs.iter().any(|other| other.name == *name) {
            bail!("{}: an earlier job is also named `{name}`", path.display());
        }
        match planner.admit(&self.policies, self.now, draft) {
            Ok(job) => self.jobs.push(Arc::unwrap_or_clone(job)),
            // The file is usable, so the round goes on without it, as the daemon's would.
            Err(error) if error.is_from_admission() => {
                self.refused.push(format!("{}: {error}", file_name()));
            }
            Err(error) => {
                return Err(haggle_input::job::refusal(&text, &error).context(file_name()));
            }
        }
        Ok(())
    }

    /// Adds the job that stands for a Spark application's executors or tasks.
    pub fn add_application(&mut self, job: JobSpec, planner: &mut Planner) -> Result<()> {
        match planner.admit(&self.policies, self.now, draft_of(Arc::new(job), None)) {
            Ok(job) => self.jobs.push(Arc::unwrap_or_clone(job)),
            Err(error) if error.is_from_admission() => {
                self.refused.push(format!("the Spark application: {error}"));
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// Adds a driver job for each Spark submission in the file at `path`. Fails if the file as a
    /// whole is unusable. A submission that is refused is only recorded in [`Self::refused`].
    pub fn add_drivers(
        &mut self,
        path: &Path,
        mut properties: Properties,
        planner: &mut Planner,
        warn: Warn,
    ) -> Result<()> {
        properties.0.entry("spark.home".to_owned()).or_insert_with(|| "/opt/spark".to_owned());
        let mut dispatcher = Dispatcher::new(properties)?;
        dispatcher.revocable = true;
        let text = haggle_input::read_text(path, MAX_COLLECTION)?;
        let entries =
            haggle_input::submissions::parse(&text).with_context(|| path.display().to_string())?;
        if entries.is_empty() {
            warn(path, &["it has no submissions".to_owned()]);
        }
        for (number, entry) in (1..).zip(entries) {
            match self.admit_driver(number, entry.submission, &dispatcher, planner) {
                Ok(job) => self.jobs.push(job),
                Err(error) => {
                    self.refused.push(format!("{}: {}: {error:#}", path.display(), entry.place));
                }
            }
        }
        Ok(())
    }

    /// Turns a submission into a job, with the checks of Spark's REST port. `number` is the
    /// submission's position in its file, from 1.
    fn admit_driver(
        &self,
        number: u32,
        submission: Result<Submission>,
        dispatcher: &Dispatcher,
        planner: &mut Planner,
    ) -> Result<JobSpec> {
        let name = format!("driver-{number:04}").try_into()?;
        let draft = draft_of(Arc::new(dispatcher.job(name, &submission?)?), None)
            .with_owner(self.owner.clone());
        let job = Arc::unwrap_or_clone(planner.admit(&self.policies, self.now, draft)?);
        dispatcher.handler.check_submission(self.jobs.len()).map_err(anyhow::Error::msg)?;
        Ok(job)
    }
}
