//! An application's executors, as Spark's coarse-grained and fine-grained schedulers place them.
//!
//! These jobs are for `haggle eval`. There is no driver for their executors to report to, so their
//! commands name none.

use haggle_mesos::proto::CommandInfo;
use haggle_model::{Caps, JobKind, JobName, JobSpec, Need, PlacementSpec, TaskTemplate, Want};
use haggle_resources::Scalar;

use crate::{Properties, SparkError, command, container};

/// Spark does not start with a smaller heap, in MiB.
const MIN_HEAP: u64 = 450;

/// The job of a coarse-grained application: one task for each executor.
pub fn coarse(properties: &Properties) -> Result<JobSpec, SparkError> {
    let task_cpus = task_cpus(properties)?;
    let at_least_a_task = |cores: &u32| *cores >= task_cpus;
    let cores = properties.number(
        "spark.executor.cores",
        "a whole number, at least `spark.task.cpus`",
        at_least_a_task,
    )?;
    let gpus = properties.count("spark.mesos.gpus.max")?.filter(|&gpus| gpus > 0).map(whole);
    let port = properties
        .number::<u16>("spark.blockManager.port", "a port", |_| true)?
        .filter(|&port| port != 0);

    let cpus = cores.map_or(Need::whole_units("cpus", Scalar::ONE), |cores| {
        Need::exactly("cpus", whole(cores))
    });
    let mut needs = vec![cpus, memory(properties)?];
    needs.extend(port.map(|port| Need::new("ports", Want::Numbers(vec![port.into()]))));
    needs.extend(gpus.map(|_| Need::whole_units("gpus", Scalar::ZERO)));

    let extra = properties.count("spark.mesos.extra.cores")?.unwrap_or(0);
    let backend = format!(
        "org.apache.spark.executor.CoarseGrainedExecutorBackend --executor-id \"$HAGGLE_INSTANCE\" \
         --hostname \"$HAGGLE_HOSTNAME\" --cores $((HAGGLE_CPUS + {extra}))"
    );
    let mut job = job(
        properties,
        PlacementSpec { kind: JobKind::SparkCoarse, needs, ..PlacementSpec::default() },
        &backend,
    )?;
    job.caps.gpus = gpus;
    job.instances = executor_limit(properties)?.min(JobSpec::MAX_INSTANCES);
    Ok(job)
}

/// The job of a fine-grained application with `tasks` pending: one executor on each agent that it
/// uses, and one Mesos task for each of Spark's.
pub fn fine(properties: &Properties, tasks: u32) -> Result<JobSpec, SparkError> {
    let fractional = |text: &str| Scalar::try_from(text.parse::<f64>().ok()?).ok();
    let cores =
        properties.read("spark.mesos.mesosExecutor.cores", "a number of cores", fractional)?;
    let cpus = Some(cores.unwrap_or(Scalar::ONE)).filter(|cores| !cores.is_zero());
    let executor =
        cpus.map(|cores| Need::exactly("cpus", cores)).into_iter().chain([memory(properties)?]);
    let placement = PlacementSpec {
        kind: JobKind::SparkFine,
        needs: vec![Need::exactly("cpus", whole(task_cpus(properties)?))],
        executor: Some(executor.collect()),
        ..PlacementSpec::default()
    };
    Ok(JobSpec {
        instances: tasks,
        ..job(properties, placement, "org.apache.spark.executor.MesosExecutorBackend")?
    })
}

fn job(
    properties: &Properties,
    placement: PlacementSpec,
    backend: &str,
) -> Result<JobSpec, SparkError> {
    let name = properties.text("spark.app.name").unwrap_or("spark");
    let name =
        JobName::try_from(name.to_owned()).map_err(|error| SparkError::Other(error.to_string()))?;
    let home = properties.text("spark.mesos.executor.home").or(properties.text("spark.home"));
    let program = command::quote(&format!("{}/bin/spark-class", home.unwrap_or(".")))?;
    let template = TaskTemplate {
        name: name.to_string().into(),
        command: CommandInfo {
            value: Some(format!("{program} {backend}").into()),
            ..CommandInfo::default()
        },
        container: Some(Box::new(container::describe(properties)?)),
        labels: container::labels(properties, "spark.mesos.task.labels")?,
        data: None,
    };
    // Spark uses whatever it is offered.
    let placement = PlacementSpec {
        revocable: true,
        options: properties.policy_options("spark.mesos.constraints"),
        ..placement
    };
    let caps = Caps { cpus: properties.count("spark.cores.max")?.map(whole), ..Caps::default() };
    Ok(JobSpec { caps, ..JobSpec::new(name, placement, template) })
}

fn memory(properties: &Properties) -> Result<Need, SparkError> {
    let heap = properties.mebibytes("spark.executor.memory")?.unwrap_or(1024);
    if heap < MIN_HEAP {
        return Err(SparkError::Other(format!(
            "`spark.executor.memory` is {heap} MiB, and Spark needs {MIN_HEAP}"
        )));
    }
    let formula = properties.overhead("spark.executor.memoryOverheadFactor", heap)?;
    let given = properties.number::<u32>(
        "spark.mesos.executor.memoryOverhead",
        "a whole number of MiB",
        |_| true,
    )?;
    Ok(Need::exactly("mem", Scalar::whole(heap + given.map_or(formula, u64::from))))
}

/// Without dynamic allocation there is none, and `spark.executor.instances` is ignored.
fn executor_limit(properties: &Properties) -> Result<u32, SparkError> {
    if !properties.flag("spark.dynamicAllocation.enabled")? {
        return Ok(u32::MAX);
    }
    [
        "spark.dynamicAllocation.minExecutors",
        "spark.dynamicAllocation.initialExecutors",
        "spark.executor.instances",
    ]
    .into_iter()
    .try_fold(0, |limit: u32, key| Ok(limit.max(properties.count(key)?.unwrap_or(0))))
}

fn task_cpus(properties: &Properties) -> Result<u32, SparkError> {
    Ok(properties
        .number("spark.task.cpus", "a whole number above 0", |&cpus| cpus > 0)?
        .unwrap_or(1))
}

fn whole(units: u32) -> Scalar {
    Scalar::whole(units.into())
}
