//! The daemon's scheduler on files: what `eval` and `bench` share.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use haggle_engine::{Config, Output, Planner, Scheduler, SchedulerState};
use haggle_mesos::proto::scheduler::{Event, event};
use haggle_mesos::proto::{DomainInfo, FrameworkId, MasterInfo, Offer};
use haggle_model::policy::{Policies, PolicyMessage};
use haggle_model::{JobHandler, JobSpec, Timestamp};
use haggle_spark::{Dispatcher, DriverHandler, Properties};

use crate::catalog::Catalog;
use crate::cli::{Inputs, Spark};
use crate::input::{self, MAX_COLLECTION, MAX_DOCUMENT};
use crate::{clock, output};

/// Offers, and jobs that the policies have admitted.
pub(super) struct Scenario {
    pub(super) offers: Vec<Offer>,
    /// Whose they are.
    framework: FrameworkId,
    master_domain: Option<DomainInfo>,
    pub(super) jobs: Vec<JobSpec>,
    /// Why submissions were turned away.
    pub(super) refused: Vec<String>,
    pub(super) policies: Arc<Policies>,
    pub(super) now: Timestamp,
}

impl Scenario {
    pub(super) fn read(inputs: &Inputs, planner: &mut Planner) -> Result<Self> {
        let Inputs { settings, spark, tasks, submissions, .. } = inputs;
        ensure!(tasks.is_none() || *spark == Some(Spark::Fine), "--tasks goes with `--spark fine`");
        ensure!(
            submissions.is_none() || *spark == Some(Spark::Cluster),
            "--submissions goes with `--spark cluster`"
        );
        let catalog = Catalog::read(settings)?;
        let policies = Arc::new(catalog.policies(&inputs.policy)?);
        let mut scenario = Self {
            offers: Vec::new(),
            framework: "eval".into(),
            master_domain: None,
            jobs: Vec::new(),
            refused: Vec::new(),
            policies,
            now: clock::now(),
        };

        for path in &inputs.job {
            scenario.add_file(path, planner)?;
        }
        let application = match spark {
            Some(Spark::Coarse) => Some(haggle_spark::coarse(&catalog.properties)?),
            Some(Spark::Fine) => Some(haggle_spark::fine(&catalog.properties, tasks.unwrap_or(1))?),
            Some(Spark::Cluster) | None => None,
        };
        if let Some(job) = application {
            planner.admit(&scenario.policies, &job).context("Spark's properties")?;
            scenario.jobs.push(job);
        }
        if let Some(path) = submissions {
            scenario.add_drivers(path, catalog.properties.clone(), planner)?;
        }
        let roles = scenario.jobs.iter().filter_map(|job| job.placement.role.as_deref());
        let read = input::offers::read(
            &inputs.offers,
            &roles.chain(catalog.properties.get("spark.mesos.role")).collect(),
        )?;
        scenario.offers = read.offers;
        scenario.master_domain = read.master_domain;
        if let Some(id) = scenario.offers.iter().find_map(|offer| offer.framework_id.clone()) {
            scenario.framework = id;
        }
        Ok(scenario)
    }

    /// A scheduler that has subscribed and queued the jobs.
    pub(super) fn scheduler(&self) -> Result<Scheduler> {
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

    fn add_file(&mut self, path: &Path, planner: &mut Planner) -> Result<()> {
        let text = input::read_text(path, MAX_DOCUMENT)?;
        let mut add = || {
            let job = input::job::parse(&text)?;
            output::warn_about(path, &input::job::warnings(&text));
            ensure!(
                self.jobs.iter().all(|other| other.name != job.name),
                "an earlier job is also named `{}`",
                job.name
            );
            planner
                .admit(&self.policies, &job)
                .map_err(|error| input::job::refusal(&text, &error))?;
            self.jobs.push(job);
            Ok(())
        };
        add().with_context(|| path.display().to_string())
    }

    /// Text that is not JSON makes the file unusable. Any other fault refuses that submission.
    fn add_drivers(
        &mut self,
        path: &Path,
        mut properties: Properties,
        planner: &mut Planner,
    ) -> Result<()> {
        properties.0.entry("spark.home".to_owned()).or_insert_with(|| "/opt/spark".to_owned());
        let mut dispatcher = Dispatcher::new(properties)?;
        dispatcher.revocable = true;
        let text = input::read_text(path, MAX_COLLECTION)?;
        let entries =
            input::submissions::parse(&text).with_context(|| path.display().to_string())?;
        if entries.is_empty() {
            output::warn_about(path, &["it has no submissions".to_owned()]);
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
pub(super) fn round(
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
