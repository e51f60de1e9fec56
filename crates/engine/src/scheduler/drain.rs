//! Moving tasks off the hosts that are being drained.
//!
//! A drain kills a task, and its instance is then placed like any other. Like a rollout, a drain keeps no list of
//! steps: what it does next follows from the stored tasks.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use haggle_model::text::count;
use haggle_model::{JobId, JobName, Restart, Timestamp, Want, earliest};

use super::Scheduler;
use super::jobs::{Attempt, Availability, InstanceId, JobRecord};
use crate::cordon::Drain;
use crate::proxy::Allocation;

/// What the scheduler remembers so as not to look at every job for each step of a drain.
#[derive(Default)]
pub(super) struct DrainTracker {
    /// The jobs that the drain of each host has anything to do with. `None` if they have yet to be found.
    jobs_by_host: Option<BTreeMap<String, BTreeSet<JobId>>>,
    /// When the drains must next be looked at.
    due: Option<Timestamp>,
}

/// What runs on one host, and what a drain does about it.
#[derive(Default)]
pub struct HostReport<'a> {
    /// The tasks of haggle's own jobs.
    pub tasks: Vec<HostTask<'a>>,
    /// The tasks of the frameworks behind the gateway, each after its framework's name.
    pub framework_tasks: Vec<(&'a JobName, &'a Allocation)>,
    /// The instances that a drain has stopped on the host and that are not back in service, with their jobs.
    pub moving: Vec<(&'a JobRecord, u32)>,
    /// When an instance that the drain waits for will be in service, if it stays ready.
    next_change: Option<Timestamp>,
}

/// A task of one of haggle's own jobs.
pub struct HostTask<'a> {
    /// The task's job.
    pub job: &'a JobRecord,
    /// The number of the task's instance.
    pub instance: u32,
    /// The task.
    pub attempt: &'a Attempt,
    /// What a drain does about the task.
    pub step: DrainStep,
}

/// What a drain does about one task.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DrainStep {
    /// The task is left where it is.
    Stay(Immovable),
    /// The task is to be moved, but not yet, for this reason.
    Wait(String),
    /// The task is moved now, or would be if its host were drained.
    Move,
    /// The task is being killed already.
    Stopping,
}

/// Why a drain leaves a task where it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Immovable {
    /// The task's instance has a reservation or a volume on the host.
    Reserved,
    /// The task's job must not run twice.
    NotRestartable,
    /// No other agent could take the task when the drain was ordered, for this reason.
    Unplaceable(String),
}

impl DrainTracker {
    /// Has the drains looked at anew, because the cordons have changed.
    pub(super) fn start_over(&mut self) {
        *self = Self { jobs_by_host: None, due: Some(Timestamp::EPOCH) };
    }

    /// Has the drains looked at again if `job` is one that they have to do with.
    pub(super) fn note_change(&mut self, job: JobId) {
        if self.jobs_by_host.iter().flat_map(BTreeMap::values).any(|jobs| jobs.contains(&job)) {
            self.due = Some(Timestamp::EPOCH);
        }
    }

    pub(super) fn timeout(&self) -> Option<Timestamp> {
        self.due
    }
}

impl Scheduler {
    /// What runs on the host with this name.
    pub fn host_report(&self, now: Timestamp, hostname: &str) -> HostReport<'_> {
        let mut report = self.plan_drain(now, hostname, self.jobs.unfinished_jobs());
        for framework in self.cluster.frameworks.values() {
            let here = framework.tasks().filter(|task| task.agent.hostname == hostname);
            report.framework_tasks.extend(here.map(|task| (&framework.job.name, task)));
        }
        report
    }

    /// Kills the tasks whose turn it is to move, if a drain is due to be looked at.
    pub(super) fn advance_drains(&mut self, now: Timestamp) {
        if self.drains.due.take_if(|due| *due <= now).is_none() {
            return;
        }
        let mut jobs_by_host =
            self.drains.jobs_by_host.take().unwrap_or_else(|| self.jobs_on_draining_hosts());
        for (hostname, ids) in &mut jobs_by_host {
            let report =
                self.plan_drain(now, hostname, ids.iter().filter_map(|&id| self.jobs.get(id)));
            let moving = report.moving.iter().map(|(record, _)| record.id);
            *ids = report.tasks.iter().map(|task| task.job.id).chain(moving).collect();
            let next = report.tasks.iter().filter(|task| task.step == DrainStep::Move);
            let next: Vec<InstanceId> =
                next.map(|task| InstanceId { job: task.job.id, number: task.instance }).collect();
            self.drains.due = earliest(self.drains.due, report.next_change);
            for id in next {
                self.jobs.move_instance(id);
            }
        }
        jobs_by_host.retain(|_, ids| !ids.is_empty());
        self.drains.jobs_by_host = Some(jobs_by_host);
    }

    /// For each host that is being drained, the jobs that have a task there or an instance on its way from there.
    fn jobs_on_draining_hosts(&self) -> BTreeMap<String, BTreeSet<JobId>> {
        let mut jobs_by_host: BTreeMap<String, BTreeSet<JobId>> = self
            .cordons
            .drains()
            .map(|(hostname, _)| (hostname.to_owned(), BTreeSet::new()))
            .collect();
        if jobs_by_host.is_empty() {
            return jobs_by_host;
        }
        for record in self.jobs.iter() {
            for (_, instance) in record.later_instances() {
                let present = instance.live().map(|attempt| attempt.agent.hostname.as_str());
                for hostname in present.into_iter().chain(instance.moving_from.as_deref()) {
                    if let Some(ids) = jobs_by_host.get_mut(hostname) {
                        ids.insert(record.id);
                    }
                }
            }
        }
        jobs_by_host
    }

    /// Works out what a drain does about each task that `jobs` have on a host.
    fn plan_drain<'a>(
        &self,
        now: Timestamp,
        hostname: &str,
        jobs: impl Iterator<Item = &'a JobRecord>,
    ) -> HostReport<'a> {
        let drain = self.cordons.get(hostname).and_then(|cordon| cordon.drain.as_ref());
        let mut report = HostReport::default();
        for record in jobs {
            self.add_job_to_report(now, hostname, drain, record, &mut report);
        }
        let Some(drain) = drain else { return report };

        let mut moving = report.moving.len();
        for tasks in report.tasks.chunk_by_mut(|a, b| a.job.id == b.job.id) {
            let Some(record) = tasks.first().map(|task| task.job) else { continue };
            let (mut out_of_service, next_change) = out_of_service(record, now);
            report.next_change = earliest(report.next_change, next_change);
            let is_unconfirmed = record.awaits_reconciliation();
            for task in tasks.iter_mut().filter(|task| task.step == DrainStep::Move) {
                let is_ready = task.attempt.ready_since().is_some();
                let parallel = record.desired.job.update.parallel;
                let obstacle = if self.paused {
                    "launching is paused".to_owned()
                } else if !self.subscription.is_up() || is_unconfirmed {
                    "haggle has yet to hear from the master".to_owned()
                } else if moving >= drain.parallel as usize {
                    format!("the drain is moving {} already", count(moving, "instance"))
                } else if is_ready && out_of_service >= parallel {
                    let instances = count(out_of_service, "instance");
                    format!(
                        "its job has {instances} out of service, and `update.parallel` is {parallel}"
                    )
                } else {
                    moving += 1;
                    out_of_service += u32::from(is_ready);
                    continue;
                };
                task.step = DrainStep::Wait(obstacle);
            }
        }
        report
    }

    /// Adds to `report` the tasks that one job has on a host, and its instances that are on their way from there.
    fn add_job_to_report<'a>(
        &self,
        now: Timestamp,
        hostname: &str,
        drain: Option<&Drain>,
        record: &'a JobRecord,
        report: &mut HostReport<'a>,
    ) {
        let mut tied = None;
        for (number, instance) in record.later_instances() {
            let is_wanted = number < record.launchable_instances();
            if is_wanted && record.moving_from(instance, now) == Some(hostname) {
                report.moving.push((record, number));
                if let Availability::Ready(time) = record.availability(instance, now) {
                    report.next_change = earliest(report.next_change, Some(time));
                }
            }
            let Some(attempt) = instance.live().filter(|own| own.agent.hostname == hostname) else {
                continue;
            };
            let job = &record.desired.job;
            let tied = tied.get_or_insert_with(|| self.reservations.tied_instances(record.id));
            let needs = &record.version_of(attempt).placement.needs;
            let step = if attempt.kill_requested {
                DrainStep::Stopping
            } else if tied.contains(&number)
                || needs.iter().any(|need| matches!(need.want, Want::Volume(_)))
            {
                DrainStep::Stay(Immovable::Reserved)
            } else if job.restart == Restart::Never && !job.preemptible {
                DrainStep::Stay(Immovable::NotRestartable)
            } else if let Some(why) =
                drain.and_then(|drain| drain.unplaceable.get(&(record.id, number)))
            {
                DrainStep::Stay(Immovable::Unplaceable(why.clone()))
            } else {
                DrainStep::Move
            };
            report.tasks.push(HostTask { job: record, instance: number, attempt, step });
        }
    }
}

/// How many of a job's instances count against its `update.parallel`, and when one of them will next come into service.
///
/// For a service, those are all that are not in service. For any other job, only those that haggle has stopped count.
fn out_of_service(record: &JobRecord, now: Timestamp) -> (u32, Option<Timestamp>) {
    let mut total = 0;
    let mut next_change = None;
    for (_, instance) in record.wanted_instances() {
        let is_being_replaced =
            instance.attempts.iter().rev().take(2).any(|own| own.replaced_for.is_some());
        let counts = record.is_service()
            || record.moving_from(instance, now).is_some()
            || (is_being_replaced && !instance.has_ended());
        match record.availability(instance, now) {
            Availability::Ready(time) if counts => {
                total += 1;
                next_change = earliest(next_change, Some(time));
            }
            Availability::Down if counts => total += 1,
            _ => {}
        }
    }
    (total, next_change)
}

impl fmt::Display for Immovable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reserved => f.write_str("it has a reservation or a volume on this agent"),
            Self::NotRestartable => {
                f.write_str("its job has `restart = \"never\"`, and is not preemptible")
            }
            Self::Unplaceable(why) => write!(f, "no other agent can take it: {why}"),
        }
    }
}
