//! Making a job of a submission, as Spark's cluster dispatcher makes a driver of one.

use std::collections::BTreeMap;
use std::time::Duration;

use haggle_model::{JobKind, JobName, JobSpec, Need, PlacementSpec, Restart, TaskTemplate, text};
use haggle_resources::Scalar;

use crate::command::DriverCommand;
use crate::drivers::DriverHandler;
use crate::error::SparkError;
use crate::properties::{DEFAULT_HEAP, Properties, parse_cores};
use crate::submission::Submission;
use crate::{container, secrets};

/// The prefix of the properties that declare queues. Each one's value is its queue's priority.
const QUEUE_PREFIX: &str = "spark.mesos.dispatcher.queue.";
/// The queue of a submission that names none. Its priority is always 0.
const DEFAULT_QUEUE: &str = "default";

/// The settings of Spark's cluster dispatcher, with which it makes a job of each submission.
#[derive(Clone, Debug)]
pub struct Dispatcher {
    /// How many drivers may be unfinished, and how many finished ones stay on record.
    pub handler: DriverHandler,
    /// Whether drivers may use revocable resources.
    pub revocable: bool,
    /// The roles that the daemon has, one of which `spark.mesos.role` can choose for a driver.
    pub roles: Vec<String>,
    properties: Properties,
    /// Each queue's priority, by the queue's name.
    queues: BTreeMap<String, f64>,
    /// The longest wait before a supervised driver is restarted.
    max_backoff: Duration,
}

impl Dispatcher {
    /// Reads the dispatcher's settings from its properties.
    pub fn new(properties: Properties) -> Result<Self, SparkError> {
        let queues = queues(&properties)?;
        let max_backoff = properties.count("spark.mesos.cluster.retry.wait.max")?.unwrap_or(60);
        let max_unfinished = properties.count("spark.mesos.maxDrivers")?.unwrap_or(200);
        let max_finished = properties.count("spark.mesos.retainedDrivers")?.unwrap_or(200);
        Ok(Self {
            handler: DriverHandler {
                max_unfinished: max_unfinished as usize,
                max_finished: max_finished as usize,
            },
            revocable: false,
            roles: Vec::new(),
            properties,
            queues,
            max_backoff: Duration::from_secs(max_backoff.max(1).into()),
        })
    }

    /// The job that runs `submission`'s driver. `name` is the submission's id.
    pub fn job(&self, name: JobName, submission: &Submission) -> Result<JobSpec, SparkError> {
        let properties = &submission.properties;
        let cores = driver_cores(properties)?;
        let heap = driver_heap(properties)?;
        let memory = Scalar::whole(heap + driver_overhead(properties, heap)?);
        let placement = PlacementSpec {
            kind: JobKind::SparkDriver,
            role: self.role(properties).map(Into::into),
            revocable: self.revocable,
            needs: vec![Need::exactly("cpus", cores), Need::exactly("mem", memory)],
            options: properties.policy_options("spark.mesos.driver.constraints"),
            ..PlacementSpec::default()
        };

        let mut command =
            DriverCommand { dispatcher: &self.properties, submission, cores, heap }.build()?;
        let mut container = container::container_info(properties)?;
        secrets::attach(properties, &mut command, &mut container)?;
        let app_name = properties.untrimmed("spark.app.name").unwrap_or_default();
        let template = TaskTemplate {
            name: format!("Driver for {app_name}").into(),
            command,
            container: Some(Box::new(container)),
            labels: container::labels(properties, "spark.mesos.driver.labels")?,
            ..TaskTemplate::default()
        };

        let priority = self.priority(properties)?;
        let is_supervised = properties.flag("spark.driver.supervise")?;
        Ok(JobSpec {
            named_queue: properties.queue()?,
            preemptible: properties.flag("spark.haggle.preemptible")?,
            priority,
            restart: if is_supervised { Restart::OnFailure } else { Restart::Never },
            max_backoff: self.max_backoff,
            ..JobSpec::new(name, placement, template)
        })
    }

    /// A driver's role: the submission's `spark.mesos.role`, or else the dispatcher's. A role that
    /// the daemon lacks is ignored. `None` lets the driver run in any role.
    fn role<'a>(&'a self, submitted: &'a Properties) -> Option<&'a str> {
        [submitted, &self.properties]
            .into_iter()
            .filter_map(|properties| properties.non_empty("spark.mesos.role"))
            .find(|role| self.roles.iter().any(|own| own == role))
    }

    /// The priority of the queue that a submission names.
    fn priority(&self, submitted: &Properties) -> Result<f64, SparkError> {
        let queue = submitted.get("spark.mesos.dispatcher.queue").unwrap_or(DEFAULT_QUEUE);
        if let Some(&priority) = self.queues.get(queue) {
            return Ok(priority);
        }
        let suggestion = text::suggestion(queue, self.queues.keys().map(String::as_str));
        let queue = text::one_line(queue, 80);
        Err(SparkError::other(format!("there is no queue `{queue}`; {suggestion}")))
    }
}

/// The queues that the dispatcher's properties declare, each with its priority.
fn queues(properties: &Properties) -> Result<BTreeMap<String, f64>, SparkError> {
    let mut queues = BTreeMap::new();
    for (name, _) in properties.under(QUEUE_PREFIX) {
        let key = format!("{QUEUE_PREFIX}{name}");
        let is_finite = |priority: &f64| priority.is_finite();
        if let Some(priority) = properties.number_where(&key, "a number", is_finite)? {
            queues.insert(name.to_owned(), priority);
        }
    }
    queues.insert(DEFAULT_QUEUE.to_owned(), 0.0);
    Ok(queues)
}

fn driver_cores(properties: &Properties) -> Result<Scalar, SparkError> {
    let parse = |text: &str| parse_cores(text).filter(|cores| !cores.is_zero());
    let cores = properties.read("spark.driver.cores", "a number above 0", parse)?;
    Ok(cores.unwrap_or(Scalar::ONE))
}

/// A driver's heap, in MiB.
fn driver_heap(properties: &Properties) -> Result<u64, SparkError> {
    let heap = properties.mebibytes("spark.driver.memory")?.unwrap_or(DEFAULT_HEAP);
    if heap == 0 {
        return Err(SparkError::other("`spark.driver.memory` is under 1 MiB"));
    }
    Ok(heap)
}

/// The memory that a driver gets beyond its `heap`, in MiB.
///
/// Two properties can set an overhead. This is the sum of those that are set, or the default
/// overhead if neither is. Spark differs: it adds the default for each one that is not set, and it
/// adds `spark.driver.memoryOverhead` to the heap as well.
fn driver_overhead(properties: &Properties, heap: u64) -> Result<u64, SparkError> {
    let default = properties.default_overhead("spark.driver.memoryOverheadFactor", heap)?;
    let general = properties.mebibytes("spark.driver.memoryOverhead")?;
    let for_mesos = properties.mebibytes("spark.mesos.driver.memoryOverhead")?;
    if general.is_none() && for_mesos.is_none() {
        return Ok(default);
    }
    Ok(general.unwrap_or(0) + for_mesos.unwrap_or(0))
}
