//! An application's executors, as Spark's coarse-grained and fine-grained schedulers place them.
//!
//! These jobs are for `haggle eval`. There is no driver for their executors to report to, so their
//! commands name none.

use haggle_mesos::proto::CommandInfo;
use haggle_model::{Caps, JobKind, JobName, JobSpec, Need, PlacementSpec, TaskTemplate, Want};
use haggle_resources::Scalar;

use crate::error::SparkError;
use crate::properties::{DEFAULT_HEAP, Properties, parse_cores};
use crate::{container, shell};

/// The smallest heap that a Spark executor starts with, in MiB.
const MIN_HEAP: u64 = 450;

/// The job of a coarse-grained application, which has one Mesos task for each executor.
pub fn coarse(properties: &Properties) -> Result<JobSpec, SparkError> {
    let task_cpus = task_cpus(properties)?;
    let executor_cores = properties.number_where(
        "spark.executor.cores",
        "a whole number, at least `spark.task.cpus`",
        |cores: &u32| *cores >= task_cpus,
    )?;
    let max_gpus = properties.count("spark.mesos.gpus.max")?.filter(|&gpus| gpus > 0);
    let port = properties.number::<u16>("spark.blockManager.port", "a port")?;

    let cpus = match executor_cores {
        Some(cores) => Need::exactly("cpus", whole(cores)),
        None => Need::whole_units("cpus", Scalar::ONE),
    };
    let mut needs = vec![cpus, executor_memory(properties)?];
    // With port 0, the executor picks a port for itself.
    if let Some(port) = port
        && port != 0
    {
        needs.push(Need::new("ports", Want::Numbers(vec![port.into()])));
    }
    if max_gpus.is_some() {
        needs.push(Need::whole_units("gpus", Scalar::ZERO));
    }

    let extra_cores = properties.count("spark.mesos.extra.cores")?.unwrap_or(0);
    let backend = format!(
        "org.apache.spark.executor.CoarseGrainedExecutorBackend --executor-id \"$HAGGLE_INSTANCE\" \
         --hostname \"$HAGGLE_HOSTNAME\" --cores $((HAGGLE_CPUS + {extra_cores}))"
    );
    let placement = PlacementSpec { kind: JobKind::SparkCoarse, needs, ..PlacementSpec::default() };
    let mut job = application_job(properties, placement, &backend)?;
    job.caps.gpus = max_gpus.map(whole);
    job.instances = executor_limit(properties)?.min(JobSpec::MAX_INSTANCES);
    Ok(job)
}

/// The job of a fine-grained application that has `tasks` pending. It has one executor on each
/// agent that it uses, and one Mesos task for each of Spark's.
pub fn fine(properties: &Properties, tasks: u32) -> Result<JobSpec, SparkError> {
    let executor_cores = properties
        .read("spark.mesos.mesosExecutor.cores", "a number of cores", parse_cores)?
        .unwrap_or(Scalar::ONE);
    let mut executor_needs = Vec::new();
    if !executor_cores.is_zero() {
        executor_needs.push(Need::exactly("cpus", executor_cores));
    }
    executor_needs.push(executor_memory(properties)?);

    let placement = PlacementSpec {
        kind: JobKind::SparkFine,
        needs: vec![Need::exactly("cpus", whole(task_cpus(properties)?))],
        executor: Some(executor_needs),
        ..PlacementSpec::default()
    };
    let backend = "org.apache.spark.executor.MesosExecutorBackend";
    Ok(JobSpec { instances: tasks, ..application_job(properties, placement, backend)? })
}

/// What the jobs of both modes have in common. `backend` is the executor's main class, followed by
/// its arguments.
fn application_job(
    properties: &Properties,
    placement: PlacementSpec,
    backend: &str,
) -> Result<JobSpec, SparkError> {
    let name = properties.non_empty("spark.app.name").unwrap_or("spark");
    let name =
        JobName::try_from(name.to_owned()).map_err(|error| SparkError::other(error.to_string()))?;
    let home = properties
        .non_empty("spark.mesos.executor.home")
        .or(properties.non_empty("spark.home"))
        .unwrap_or(".");
    let program = shell::quote(&format!("{home}/bin/spark-class"))?;
    let template = TaskTemplate {
        name: name.to_string().into(),
        command: CommandInfo {
            value: Some(format!("{program} {backend}").into()),
            ..CommandInfo::default()
        },
        container: Some(Box::new(container::container_info(properties)?)),
        labels: container::labels(properties, "spark.mesos.task.labels")?,
        ..TaskTemplate::default()
    };
    let placement = PlacementSpec {
        // Spark makes no difference between revocable resources and others.
        revocable: true,
        options: properties.policy_options("spark.mesos.constraints"),
        ..placement
    };
    let caps = Caps { cpus: properties.count("spark.cores.max")?.map(whole), ..Caps::default() };
    Ok(JobSpec {
        caps,
        named_queue: properties.queue()?,
        ..JobSpec::new(name, placement, template)
    })
}

/// The memory that an executor needs: its heap and its overhead.
fn executor_memory(properties: &Properties) -> Result<Need, SparkError> {
    let heap = properties.mebibytes("spark.executor.memory")?.unwrap_or(DEFAULT_HEAP);
    if heap < MIN_HEAP {
        return Err(SparkError::other(format!(
            "`spark.executor.memory` is {heap} MiB, and Spark needs {MIN_HEAP}"
        )));
    }
    let default = properties.default_overhead("spark.executor.memoryOverheadFactor", heap)?;
    let overhead = properties
        .number::<u32>("spark.mesos.executor.memoryOverhead", "a whole number of MiB")?
        .map_or(default, u64::from);
    Ok(Need::exactly("mem", Scalar::whole(heap + overhead)))
}

/// How many executors a coarse-grained application starts with. Without dynamic allocation there is
/// no limit, and Spark ignores `spark.executor.instances`.
fn executor_limit(properties: &Properties) -> Result<u32, SparkError> {
    if !properties.flag("spark.dynamicAllocation.enabled")? {
        return Ok(u32::MAX);
    }
    let mut limit = 0;
    for key in [
        "spark.dynamicAllocation.minExecutors",
        "spark.dynamicAllocation.initialExecutors",
        "spark.executor.instances",
    ] {
        limit = limit.max(properties.count(key)?.unwrap_or(0));
    }
    Ok(limit)
}

/// The cores that each of Spark's own tasks uses.
fn task_cpus(properties: &Properties) -> Result<u32, SparkError> {
    let cpus =
        properties.number_where("spark.task.cpus", "a whole number above 0", |&cpus| cpus > 0)?;
    Ok(cpus.unwrap_or(1))
}

fn whole(units: u32) -> Scalar {
    Scalar::whole(units.into())
}
