//! Turning a plan's launches into attempts on record and tasks to send.

use std::sync::Arc;

use foldhash::HashMap;
use haggle_mesos::Offer;
use haggle_mesos::proto::{AgentId, ExecutorInfo, TaskInfo};
use haggle_model::{AttemptState, JobId, Reuse, Timestamp};

use super::Scheduler;
use super::accept::{AcceptBuilder, Accepts, at_position};
use super::jobs::{Attempt, Health, InstanceId, JobRecord};
use super::task::{self, TaskBuilder};
use crate::decision::Placed;
use crate::round::Launch;
use crate::verify::Verified;

/// How far one job's launches have got.
struct JobLaunches {
    /// Where the search for the next ready instance starts. No lower number is still ready.
    next_instance: u32,
    /// The custom executor on each agent that has one for the version that is being launched.
    executors: HashMap<AgentId, Arc<ExecutorInfo>>,
}

impl Scheduler {
    /// Adds each of `launches` to the ACCEPT of its offer, unless it is stale.
    pub(super) fn launch_all(
        &mut self,
        now: Timestamp,
        offers: &[Offer],
        launches: Vec<Launch>,
        accepts: &mut Accepts,
    ) {
        // A task is large, so each ACCEPT's list is allocated once, at its full size.
        let mut task_counts = vec![0; offers.len()];
        for launch in &launches {
            if let Some(count) = task_counts.get_mut(launch.offer) {
                *count += 1;
            }
        }
        self.jobs.expect_launches(launches.len());

        let mut by_job = HashMap::default();
        for launch in launches {
            let task_count = task_counts.get(launch.offer).copied().unwrap_or_default();
            let Some((offer, accept)) = at_position(offers, accepts, launch.offer) else {
                continue;
            };
            let accept = accept.get_or_insert_with(|| AcceptBuilder::for_tasks(task_count));
            match self.launch(now, offer, launch, &mut by_job) {
                Some((task, placed)) => {
                    accept.tasks.push(task);
                    accept.placed.push(placed);
                }
                None => accept.is_stale = true,
            }
        }
    }

    /// Records an attempt and builds its task, unless the launch is stale. `by_job` has the
    /// progress of the jobs that have had launches.
    fn launch(
        &mut self,
        now: Timestamp,
        offer: &Offer,
        launch: Launch,
        by_job: &mut HashMap<JobId, JobLaunches>,
    ) -> Option<(TaskInfo, Placed)> {
        if !self.can_use(offer) {
            return None;
        }
        let record = self.jobs.get(launch.job)?;
        let taken = launch.executor.iter().chain([&launch.task]).map(Verified::amounts);
        let version = launch.version;
        let job = &**record.desired.version(version);
        if !self.is_within_limit(job.queue(), taken) {
            return None;
        }
        let launches =
            by_job.entry(launch.job).or_insert_with(|| JobLaunches::new(record, version));
        let instance = match launch.instance {
            Some(number) => record.is_ready_for(number, version, now).then_some(number)?,
            None => record.next_ready_for(launches.next_instance, version, now)?,
        };

        let number = record.next_attempt_number(instance);
        let identity = self.subscription.identity();
        let handler = self.config.handler(job.placement.kind).map(|handler| &**handler);
        let builder = TaskBuilder {
            job,
            handler,
            instance,
            offer,
            task_id: identity.unique(task::id(launch.job, job, handler, instance, number)),
            framework_id: identity.id.as_ref(),
            master_url: &self.master_url,
        };
        let mut executor = None;
        if job.placement.executor.is_some() {
            executor = Some(launches.executor_for(&builder, launch.executor.as_ref())?);
        }
        let ports = builder.ports(&launch.task);
        let task = builder.task(&launch.task, &ports, executor.as_deref());
        let attempt = Attempt {
            number,
            version,
            task_id: task.task_id.clone(),
            agent: offer.agent().clone(),
            role: offer.role().map(Into::into),
            amounts: launch.task.amounts().clone(),
            reuse: Reuse::of(&task.resources),
            ports,
            executor,
            launched: now,
            state: AttemptState::Starting,
            since: now,
            reported: None,
            message: None,
            confirmed: false,
            health: if job.template.health.is_some() { Health::Pending } else { Health::Unchecked },
            kill_requested: false,
            replaced_for: None,
            preempted_for: None,
            check: None,
        };

        launches.next_instance = instance + 1;
        self.preemption.handle_placement(launch.job, job.queue(), &offer.agent().id);
        self.jobs.begin_attempt(
            InstanceId { job: launch.job, number: instance },
            attempt,
            launch.executor.is_some(),
        );
        self.reservations.handle_launch(&task.resources);
        let placed = Placed {
            job: launch.name,
            instance,
            attempt: number,
            task_id: task.task_id.clone(),
            slices: launch.task,
            executor: launch.executor,
        };
        Some((task, placed))
    }
}

impl JobLaunches {
    fn new(record: &JobRecord, version: u32) -> Self {
        let mut executors = HashMap::default();
        for attempt in record.live().filter(|attempt| attempt.version == version) {
            if let Some(executor) = &attempt.executor {
                executors.insert(attempt.agent.id.clone(), executor.clone());
            }
        }
        Self { next_instance: 0, executors }
    }

    /// The custom executor for the task that `builder` describes. It is a new one if the plan has
    /// set `slices` aside for that, and otherwise the one that the job has on the agent.
    ///
    /// `None` if the plan counted on an executor that has ended since, or was on a rescinded offer.
    fn executor_for(
        &mut self,
        builder: &TaskBuilder<'_>,
        slices: Option<&Verified>,
    ) -> Option<Arc<ExecutorInfo>> {
        let agent = &builder.offer.agent().id;
        let Some(slices) = slices else { return self.executors.get(agent).cloned() };
        let executor = Arc::new(builder.executor(slices));
        self.executors.insert(agent.clone(), executor.clone());
        Some(executor)
    }
}
