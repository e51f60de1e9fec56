//! The metrics that `/metrics` serves. Every label's value here is one of haggle's own fixed words, never a
//! user's, so the number of series is bounded.

use std::sync::Mutex;

use haggle_api::QueueView;
use haggle_engine::{Activity, Decision, PolicyUsage, Scheduler};
use haggle_model::policy::Stage;
use haggle_model::{Counts, Usage, impossible};
use haggle_util::lock;
use prometheus::{
    GaugeVec, Histogram, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Registry, TextEncoder,
    exponential_buckets,
};

use super::queue_metrics::QueueMetrics;
use super::registrar::{Registrar, WAIT_BUCKETS};

/// The upper bounds of the buckets of `haggle_offer_answer_seconds`.
const ANSWER_BUCKETS: [f64; 13] =
    [0.001, 0.002, 0.005, 0.01, 0.02, 0.03, 0.04, 0.05, 0.075, 0.1, 0.25, 1.0, 5.0];

/// The daemon's metrics. Each field is named for its metric, whose help text says what it measures.
pub struct Metrics {
    registry: Registry,
    /// Held while the queues' gauges are replaced and read, so that no scrape finds them half set.
    scrape: Mutex<()>,
    pub(crate) queues: QueueMetrics,
    leader: IntGauge,
    pub(crate) subscribed: IntGauge,
    pub(crate) config_errors: IntGauge,
    instances: IntGaugeVec,
    tasks_launched: IntCounter,
    task_wait_seconds: Histogram,
    resources_used: GaugeVec,
    resources_capacity: GaugeVec,
    utilization_ratio: GaugeVec,
    offers: IntCounterVec,
    pub(crate) offer_answer_seconds: Histogram,
    pub(crate) round_seconds: Histogram,
    pub(crate) gateway_frameworks: IntGauge,
    gateway_offers: IntCounterVec,
    policy_faults: IntCounterVec,
    policy_fuel: IntCounterVec,
    pub(crate) policy_swaps: IntCounter,
    pub(crate) policies_quarantined: IntGauge,
    pub(crate) policies_untrusted: IntGauge,
    pub(crate) requests_denied: IntCounter,
    pub(crate) certificate_unusable: IntGauge,
}

impl Metrics {
    /// Whether the scheduler is subscribed to a master.
    pub fn is_subscribed(&self) -> bool {
        self.subscribed.get() != 0
    }

    /// Records whether this daemon leads.
    pub fn set_leader(&self, is_leader: bool) {
        self.leader.set(is_leader.into());
    }

    /// Records how many instances of all jobs wait, back off and run.
    pub fn set_instances(&self, counts: Counts) {
        self.instances.with_label_values(&["waiting"]).set(counts.waiting.into());
        self.instances.with_label_values(&["retrying"]).set(counts.retrying.into());
        self.instances.with_label_values(&["running"]).set(counts.running.into());
    }

    /// Records what is `used` of the agents' `capacity`. A figure that is unknown has no series.
    pub fn set_utilization(&self, used: Option<Usage>, capacity: Option<Usage>) {
        let amounts = |usage: Option<Usage>| usage.unwrap_or_default().by_name();
        for ((name, part), (_, whole)) in amounts(used).into_iter().zip(amounts(capacity)) {
            let part = used.map(|_| part.to_f64());
            let whole = (used.is_some() && capacity.is_some()).then(|| whole.to_f64());
            let ratio = match (part, whole) {
                (Some(part), Some(whole)) if whole > 0.0 => Some(part / whole),
                _ => None,
            };
            set_or_remove(&self.resources_used, name, part);
            set_or_remove(&self.resources_capacity, name, whole);
            set_or_remove(&self.utilization_ratio, name, ratio);
        }
    }

    /// All the metrics, in Prometheus' text format. `queues` are those of the present moment.
    pub fn render(&self, queues: &[QueueView]) -> String {
        let _scrape = lock(&self.scrape);
        self.queues.set(queues);
        let mut families = self.registry.gather();
        // The library sorts labels by name. `outcome` stays before `cause` for scripts that match lines.
        for series in families.iter_mut().flat_map(|family| family.mut_metric()) {
            let mut labels = series.take_label();
            labels.sort_by_key(|label| label.name() != "outcome");
            series.set_label(labels);
        }
        let text = TextEncoder::new().encode_to_string(&families).unwrap_or_else(|error| {
            impossible!("the metrics cannot be encoded: {error}");
            String::new()
        });
        // The library writes a whole bound without its `.0`. Prometheus 2 would take that for a new
        // series, and queries on `le` would stop matching.
        text.replace(r#"answer_seconds_bucket{le="1""#, r#"answer_seconds_bucket{le="1.0""#)
            .replace(r#"answer_seconds_bucket{le="5""#, r#"answer_seconds_bucket{le="5.0""#)
    }

    /// Counts the offers that `decisions` answer, and the tasks that they launch.
    pub(crate) fn count_decisions(&self, decisions: &[Decision]) {
        for decision in decisions {
            let offers =
                if decision.gateway.is_some() { &self.gateway_offers } else { &self.offers };
            let cause = decision.cause().unwrap_or_default();
            offers.with_label_values(&[decision.outcome_name(), cause]).inc();
            if let Ok(tasks) = &decision.outcome {
                self.tasks_launched.inc_by(tasks.len() as u64);
            }
        }
    }

    /// Counts the wait of each task that starts in `activity`.
    pub(crate) fn observe_waits(&self, activity: &[Activity], scheduler: &Scheduler) {
        for activity in activity {
            if let Activity::TaskStarted { task, wait, .. } = activity {
                self.task_wait_seconds.observe(wait.as_secs_f64());
                if let Some(queue) = scheduler.queue_of(task.job) {
                    self.queues.observe_wait(queue, *wait);
                }
            }
        }
    }

    /// Counts one policy's fuel and faults in one round.
    pub(crate) fn add_usage(&self, usage: &PolicyUsage) {
        let stage = [usage.stage.name()];
        self.policy_faults.with_label_values(&stage).inc_by(usage.faults.len() as u64);
        self.policy_fuel.with_label_values(&stage).inc_by(usage.fuel);
    }

    fn register_all() -> prometheus::Result<Self> {
        let registry = Registry::new_custom(Some("haggle".to_owned()), None)?;
        let new = Registrar(registry.clone());
        let metrics = Self {
            registry,
            scrape: Mutex::default(),
            queues: QueueMetrics::register(&new)?,
            leader: new.gauge("leader", "1 while this daemon leads.")?,
            subscribed: new.gauge("subscribed", "1 while subscribed to a master.")?,
            config_errors: new
                .gauge("config_errors", "Parts of the config file that are not in force.")?,
            instances: new.gauges(
                "instances",
                "Jobs' instances that have not ended.",
                &["state"],
            )?,
            tasks_launched: new.counter("tasks_launched_total", "Tasks launched.")?,
            task_wait_seconds: new.histogram(
                "task_wait_seconds",
                "Time from when an instance is ready to run until its task is running.",
                WAIT_BUCKETS.to_vec(),
            )?,
            resources_used: new.gauges_by_resource(
                "resources_used",
                "What jobs and the gateway's frameworks use. Memory is in MiB.",
            )?,
            resources_capacity: new.gauges_by_resource(
                "resources_capacity",
                "What the active agents have. Memory is in MiB.",
            )?,
            utilization_ratio: new.gauges_by_resource(
                "utilization_ratio",
                "The fraction of the active agents that jobs and the gateway's frameworks use.",
            )?,
            offers: new.counters(
                "offers_total",
                "Offers answered: launched, converted, or declined for a cause.",
                &["outcome", "cause"],
            )?,
            offer_answer_seconds: new.histogram(
                "offer_answer_seconds",
                "Time from an offer's arrival until its answer is handed to the connection.",
                ANSWER_BUCKETS.to_vec(),
            )?,
            round_seconds: new.histogram(
                "round_seconds",
                "Time taken to judge a round of offers.",
                exponential_buckets(0.0005, 4.0, 8)?,
            )?,
            gateway_frameworks: new
                .gauge("gateway_frameworks", "Frameworks on record behind the gateway.")?,
            gateway_offers: new.counters(
                "gateway_offers_total",
                "Offers for frameworks under a rule: shown, or declined for a cause.",
                &["outcome", "cause"],
            )?,
            policy_faults: new.counters(
                "policy_faults_total",
                "Distinct faults of policies, counted in each round.",
                &["stage"],
            )?,
            policy_fuel: new.counters(
                "policy_fuel_total",
                "Fuel that policies have burnt.",
                &["stage"],
            )?,
            policy_swaps: new.counter("policy_swaps_total", "Swaps of a stage's policies.")?,
            policies_quarantined: new.gauge(
                "policies_quarantined",
                "Policies that were taken out of service for faulting.",
            )?,
            certificate_unusable: new.gauge(
                "certificate_unusable",
                "1 while the certificate of --tls-cert is unusable or out of date.",
            )?,
            policies_untrusted: new.gauge(
                "policies_untrusted",
                "Running policies that no key of [trust] has signed.",
            )?,
            requests_denied: new.counter(
                "requests_denied_total",
                "Requests whose sender was not known, or not allowed to make them.",
            )?,
        };
        // A series with labels exists only once it has been asked for. These start at zero.
        for stage in Stage::all() {
            metrics.policy_faults.get_metric_with_label_values(&[stage.name()])?;
            metrics.policy_fuel.get_metric_with_label_values(&[stage.name()])?;
        }
        Ok(metrics)
    }
}

impl Default for Metrics {
    #[expect(clippy::expect_used, reason = "the names, labels and buckets are constants")]
    fn default() -> Self {
        Self::register_all().expect("the metrics are valid, and their names are distinct")
    }
}

/// Sets the series of `gauges` for one `resource`, or removes the series if there is no `value`.
fn set_or_remove(gauges: &GaugeVec, resource: &str, value: Option<f64>) {
    match value {
        Some(value) => gauges.with_label_values(&[resource]).set(value),
        // This fails only if there is no such series.
        None => _ = gauges.remove_label_values(&[resource]),
    }
}
