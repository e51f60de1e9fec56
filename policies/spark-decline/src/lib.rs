//! Refuses offers for as long as Spark's schedulers do. If several jobs are in the round,
//! the shortest of their refusals is used.

mod period;

use std::time::Duration;

use haggle_sdk::{Decline, Interest, Job, NoOptions, Obstacles, Policy, Question, Waiter};
use period::Period;

/// Spark's default for `spark.mesos.rejectOfferDuration`.
const DEFAULT: Duration = Duration::from_secs(120);
/// How long a master refuses an offer that is declined without a filter.
const UNFILTERED: Duration = Duration::from_secs(5);

#[derive(serde::Deserialize)]
pub(crate) struct SparkDecline {
    #[serde(rename = "spark.mesos.rejectOfferDuration")]
    general: Option<Period>,
    #[serde(rename = "spark.mesos.rejectOfferDurationForUnmetConstraints")]
    unmet_constraints: Option<Period>,
    #[serde(rename = "spark.mesos.rejectOfferDurationForReachedMaxCores")]
    at_cap: Option<Period>,
}

impl Policy for SparkDecline {
    type Options = NoOptions;

    fn interest(&self, _job: Option<&Job<NoOptions>>) -> Interest {
        Interest::NOTHING
    }
}

impl Decline for SparkDecline {
    fn refuse(&self, question: &Question<'_, NoOptions>) -> Option<Duration> {
        if question.requested.is_some() {
            return question.requested;
        }
        if question.leftover {
            // Of Spark's schedulers, only the fine-grained one sends a filter with its launches.
            let has_fine_grained =
                question.waiters.iter().any(|waiter| waiter.job.kind == "spark-fine");
            return has_fine_grained.then_some(Duration::from_secs(1));
        }
        let refusals = question.waiters.iter().map(|waiter| self.refusal_for(waiter));
        let shortest = refusals.min_by_key(|refusal| refusal.unwrap_or(UNFILTERED));
        shortest.unwrap_or(self.period(None))
    }
}

haggle_sdk::export!(SparkDecline: decline);

impl SparkDecline {
    /// The refusal that one job's Spark scheduler would send, or `None` for no filter. The order of
    /// the arms matters: each scheduler checks the obstacles in an order of its own.
    fn refusal_for(&self, waiter: &Waiter<'_, NoOptions>) -> Option<Duration> {
        let has = |obstacle| waiter.obstacles.contains(obstacle);
        // An offer that is too small gets a filter only if the general period is set explicitly.
        let too_small = self.general.and_then(|period| period.refusal);
        match waiter.job.kind.as_str() {
            "spark-driver" => self.period(None),
            "spark-coarse" if has(Obstacles::IDLE) => None,
            _ if has(Obstacles::CONSTRAINT) => self.period(self.unmet_constraints),
            "spark-fine" if has(Obstacles::RESOURCES) => too_small,
            _ if has(Obstacles::CAP) => self.period(self.at_cap),
            "spark-coarse" if !has(Obstacles::SATISFIED) => too_small,
            "spark-coarse" | "spark-fine" => None,
            _ => self.period(None),
        }
    }

    /// The refusal from the `specific` setting, or else from the general one, or else the default.
    fn period(&self, specific: Option<Period>) -> Option<Duration> {
        specific.or(self.general).map_or(Some(DEFAULT), |period| period.refusal)
    }
}
