//! Drivers, as Spark's cluster dispatcher queues them.

use std::collections::BTreeMap;
use std::time::Duration;

use haggle_model::{JobKind, JobName, JobSpec, Need, PlacementSpec, Restart, TaskTemplate, text};
use haggle_resources::Scalar;

use crate::command::Launch;
use crate::{DriverHandler, Properties, SparkError, Submission, container, secrets};

/// The dispatcher's own settings.
#[derive(Clone, Debug)]
pub struct Dispatcher {
    /// How many drivers may be unfinished, and how many finished ones stay on record.
    pub handler: DriverHandler,
    /// Whether drivers may use revocable resources.
    pub revocable: bool,
    /// The roles that the daemon has, one of which `spark.mesos.role` can choose for a driver.
    pub roles: Vec<String>,
    pub(crate) properties: Properties,
    queues: BTreeMap<String, f64>,
    max_backoff: Duration,
}

impl Dispatcher {
    /// Reads the dispatcher's settings from its properties.
    pub fn new(properties: Properties) -> Result<Self, SparkError> {
        const QUEUE: &str = "spark.mesos.dispatcher.queue.";
        let mut queues = BTreeMap::new();
        for (name, _) in properties.under(QUEUE) {
            let priority =
                properties
                    .number(&format!("{QUEUE}{name}"), "a number", |it: &f64| it.is_finite())?;
            queues.extend(priority.map(|priority| (name.to_owned(), priority)));
        }
        queues.insert("default".to_owned(), 0.0);
        let seconds = properties.count("spark.mesos.cluster.retry.wait.max")?.unwrap_or(60);
        Ok(Self {
            handler: DriverHandler {
                max_unfinished: properties.count("spark.mesos.maxDrivers")?.unwrap_or(200) as usize,
                max_finished: properties.count("spark.mesos.retainedDrivers")?.unwrap_or(200)
                    as usize,
            },
            revocable: false,
            roles: Vec::new(),
            max_backoff: Duration::from_secs(seconds.max(1).into()),
            queues,
            properties,
        })
    }

    /// The job that runs `submission`'s driver under the id `name`.
    pub fn job(&self, name: JobName, submission: &Submission) -> Result<JobSpec, SparkError> {
        let properties = &submission.properties;
        let positive = |text: &str| {
            Scalar::try_from(text.parse::<f64>().ok()?).ok().filter(|it| !it.is_zero())
        };
        let cores = properties
            .read("spark.driver.cores", "a number above 0", positive)?
            .unwrap_or(Scalar::ONE);
        let heap = properties.mebibytes("spark.driver.memory")?.unwrap_or(1024);
        if heap == 0 {
            return Err(SparkError::Other("`spark.driver.memory` is under 1 MiB".to_owned()));
        }
        let memory = Scalar::whole(heap + overhead(properties, heap)?);
        let placement = PlacementSpec {
            kind: JobKind::SparkDriver,
            role: self.role(properties).map(Into::into),
            revocable: self.revocable,
            needs: vec![Need::exactly("cpus", cores), Need::exactly("mem", memory)],
            options: properties.policy_options("spark.mesos.driver.constraints"),
            ..PlacementSpec::default()
        };

        let mut command = Launch { dispatcher: self, submission, cores, heap }.command()?;
        let mut container = container::describe(properties)?;
        secrets::attach(properties, &mut command, &mut container)?;
        let app_name = properties.0.get("spark.app.name").map_or("", String::as_str);
        let template = TaskTemplate {
            name: format!("Driver for {app_name}").into(),
            command,
            container: Some(Box::new(container)),
            labels: container::labels(properties, "spark.mesos.driver.labels")?,
            data: None,
        };
        Ok(JobSpec {
            priority: self.priority(properties)?,
            restart: if properties.flag("spark.driver.supervise")? {
                Restart::OnFailure
            } else {
                Restart::Never
            },
            max_backoff: self.max_backoff,
            ..JobSpec::new(name, placement, template)
        })
    }

    /// The submission's role if haggle has it, else the dispatcher's. With neither, any will do.
    fn role<'a>(&'a self, submitted: &'a Properties) -> Option<&'a str> {
        [submitted, &self.properties]
            .into_iter()
            .filter_map(|properties| properties.text("spark.mesos.role"))
            .find(|role| self.roles.iter().any(|own| own == role))
    }

    fn priority(&self, properties: &Properties) -> Result<f64, SparkError> {
        let queue = properties.get("spark.mesos.dispatcher.queue").unwrap_or("default");
        self.queues.get(queue).copied().ok_or_else(|| {
            let hint = text::suggestion(queue, self.queues.keys().map(String::as_str));
            SparkError::Other(format!("there is no queue `{}`; {hint}", text::one_line(queue, 80)))
        })
    }
}

/// The sum of the two overheads that are set, or the formula once if neither is. Spark applies the
/// formula for each that is not, and adds the first to the heap as well.
fn overhead(properties: &Properties, heap: u64) -> Result<u64, SparkError> {
    let formula = properties.overhead("spark.driver.memoryOverheadFactor", heap)?;
    let general = properties.mebibytes("spark.driver.memoryOverhead")?;
    let mesos = properties.mebibytes("spark.mesos.driver.memoryOverhead")?;
    Ok(general.into_iter().chain(mesos).reduce(|a, b| a + b).unwrap_or(formula))
}
