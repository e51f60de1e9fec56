//! Offers and jobs from files, and one round of the daemon's scheduler on them.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use haggle_engine::{Config, Output, Planner, Scheduler, SchedulerState};
use haggle_input::offers::Offers;
use haggle_input::{MAX_COLLECTION, MAX_DOCUMENT};
use haggle_mesos::proto::scheduler::{Event, event};
use haggle_mesos::proto::{DomainInfo, FrameworkId, MasterInfo, Offer};
use haggle_model::policy::{Policies, PolicyMessage};
use haggle_model::{JobHandler, JobSpec, Timestamp};
use haggle_spark::{Dispatcher, DriverHandler, Properties};

/// Tells the user of warnings about the file at a path.
pub type Warn = fn(&Path, &[String]);

/// Offers, and jobs that the policies have admitted.
pub struct Scenario {
    pub offers: Vec<Offer>,
    /// Whose they are.
    framework: FrameworkId,
    master_domain: Option<DomainInfo>,
    pub jobs: Vec<JobSpec>,
    /// Why submissions were turned away.
    pub refused: Vec<String>,
    pub policies: Arc<Policies>,
    pub now: Timestamp,
}

impl Scenario {
    /// A scenario with no jobs and no offers yet.
    pub fn new(policies: Arc<Policies>, now: Timestamp) -> Self {
        Self {
            offers: Vec::new(),
            framework: "eval".into(),
            master_domain: None,
            jobs: Vec::new(),
            refused: Vec::new(),
            policies,
            now,
        }
    }

    /// Takes the offers, and the framework and the master's domain that come with them.
    pub fn set_offers(&mut self, input: Offers) {
        self.offers = input.offers;
        self.master_domain = input.master_domain;
        if let Some(id) = self.offers.iter().find_map(|offer| offer.framework_id.clone()) {
            self.framework = id;
        }
    }

    /// A scheduler that has subscribed and queued the jobs.
    pub fn scheduler(&self) -> Result<Scheduler> {
        // The limit on drivers has been applied to the submissions already.
        let drivers = DriverHandler { max_unfinished: usize::MAX, max_finished: usize::MAX };
        let config = Config { handlers: vec![Arc::new(drivers)], ..Config::default() };
        let mut scheduler =
            Scheduler::new(config, self.policies.clone(), SchedulerState::default());
        scheduler.set_master_url("mesos://master.invalid:5050".to_owned());
        let framework_id = self.framework.clone();
        let master_info =
            Some(MasterInfo { domain: self.master_domain.clone(), ..MasterInfo::default() });
        let subscribed =
            Some(event::Subscribed { framework_id, master_info, ..Default::default() });
        scheduler.handle_event(self.now, Event { subscribed, ..Event::default() });
        for job in &self.jobs {
            scheduler.submit(self.now, job.clone())?;
        }
        scheduler.poll_output(self.now);
        Ok(scheduler)
    }

    /// Adds the job in the file at `path`, if the policies admit it.
    pub fn add_file(&mut self, path: &Path, planner: &mut Planner, warn: Warn) -> Result<()> {
        let text = haggle_input::read_text(path, MAX_DOCUMENT)?;
        let mut add = || {
            let job = haggle_input::job::parse(&text)?;
            warn(path, &haggle_input::job::warnings(&text));
            ensure!(
                self.jobs.iter().all(|other| other.name != job.name),
                "an earlier job is also named `{}`",
                job.name
            );
            planner
                .admit(&self.policies, &job)
                .map_err(|error| haggle_input::job::refusal(&text, &error))?;
            self.jobs.push(job);
            Ok(())
        };
        add().with_context(|| path.display().to_string())
    }

    /// Text that is not JSON makes the file unusable. Any other fault refuses that submission.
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
            let place = || format!("{}: {}", path.display(), entry.place);
            let add = || {
                let name = format!("driver-{number:04}").try_into()?;
                let job = dispatcher.job(name, &entry.submission?)?;
                planner.admit(&self.policies, &job)?;
                dispatcher.handler.check_submission(self.jobs.len()).map_err(anyhow::Error::msg)?;
                self.jobs.push(job);
                anyhow::Ok(())
            };
            let refusal = add().with_context(place).err();
            self.refused.extend(refusal.map(|error| format!("{error:#}")));
        }
        Ok(())
    }
}

/// Takes `offers` through the daemon's own path, and gives the output and the policies' faults.
pub fn round(
    scheduler: &mut Scheduler,
    planner: &mut Planner,
    now: Timestamp,
    offers: Vec<Offer>,
) -> (Output, Vec<PolicyMessage>) {
    scheduler
        .handle_event(now, Event { offers: Some(event::Offers { offers }), ..Event::default() });
    let mut faults = Vec::new();
    if let Some(snapshot) = scheduler.poll_round(now) {
        let plan = planner.plan(snapshot);
        faults.extend(plan.policy_usage().iter().flat_map(|usage| usage.faults.clone()));
        scheduler.handle_plan(now, plan);
    }
    (scheduler.poll_output(now), faults)
}
