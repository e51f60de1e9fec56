//! The metrics that have a series for each queue. The config file bounds the number of queues.

use std::time::Duration;

use haggle_api::QueueView;
use haggle_model::QueueName;
use prometheus::{GaugeVec, HistogramOpts, HistogramVec, IntCounterVec, Opts};

use super::registrar::{Registrar, WAIT_BUCKETS};

/// Each field is named for its metric, whose help text says what it measures.
pub(crate) struct QueueMetrics {
    queue_used: GaugeVec,
    queue_guarantee: GaugeVec,
    queue_limit: GaugeVec,
    queue_share_ratio: GaugeVec,
    queue_tasks: GaugeVec,
    queue_longest_wait_seconds: GaugeVec,
    queue_wait_seconds: HistogramVec,
    preemptions: IntCounterVec,
}

impl QueueMetrics {
    pub(super) fn register(new: &Registrar) -> prometheus::Result<Self> {
        let gauges =
            |name, help, labels| new.register(GaugeVec::new(Opts::new(name, help), labels)?);
        let by_resource = &["queue", "resource"][..];
        let waits = HistogramOpts::new(
            "queue_wait_seconds",
            "Time from when an instance is ready to run until its task is running, by queue.",
        );
        Ok(Self {
            queue_used: gauges(
                "queue_used",
                "What a queue's jobs and frameworks use. Memory is in MiB.",
                by_resource,
            )?,
            queue_guarantee: gauges("queue_guarantee", "What a queue is guaranteed.", by_resource)?,
            queue_limit: gauges("queue_limit", "The most that a queue may use.", by_resource)?,
            queue_share_ratio: gauges(
                "queue_share_ratio",
                "The largest fraction that a queue uses of any one of the cluster's resources.",
                &["queue"],
            )?,
            queue_tasks: gauges(
                "queue_tasks",
                "A queue's tasks that run or wait.",
                &["queue", "state"],
            )?,
            queue_longest_wait_seconds: gauges(
                "queue_longest_wait_seconds",
                "For how long a queue's longest-waiting task has waited so far.",
                &["queue"],
            )?,
            queue_wait_seconds: new
                .register(HistogramVec::new(waits.buckets(WAIT_BUCKETS.to_vec()), &["queue"])?)?,
            preemptions: new.counters(
                "preemptions_total",
                "Tasks preempted, by their own queue.",
                &["queue"],
            )?,
        })
    }

    pub(crate) fn count_preemption(&self, queue: &QueueName) {
        self.preemptions.with_label_values(&[queue.as_str()]).inc();
    }

    pub(super) fn observe_wait(&self, queue: &QueueName, wait: Duration) {
        self.queue_wait_seconds.with_label_values(&[queue.as_str()]).observe(wait.as_secs_f64());
    }

    /// Makes the gauges describe `queues`, and no others.
    pub(super) fn set(&self, queues: &[QueueView]) {
        let by_resource = [&self.queue_used, &self.queue_guarantee, &self.queue_limit];
        let others = [&self.queue_share_ratio, &self.queue_tasks, &self.queue_longest_wait_seconds];
        for gauges in by_resource.into_iter().chain(others) {
            gauges.reset();
        }
        for queue in queues {
            let name = queue.name.as_str();
            for (gauges, amounts) in
                by_resource.into_iter().zip([&queue.used, &queue.guarantee, &queue.limit])
            {
                for (resource, amount) in amounts {
                    gauges.with_label_values(&[name, resource]).set(amount.to_f64());
                }
            }
            self.queue_share_ratio.with_label_values(&[name]).set(queue.share);
            self.queue_tasks.with_label_values(&[name, "running"]).set(queue.running as f64);
            self.queue_tasks.with_label_values(&[name, "waiting"]).set(queue.waiting as f64);
            self.queue_longest_wait_seconds
                .with_label_values(&[name])
                .set(queue.longest_wait_seconds);
            // A counter's series exists only once it has been asked for.
            self.preemptions.with_label_values(&[name]);
        }
    }
}
