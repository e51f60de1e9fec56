//! Refuses offers for as long as Spark's schedulers do. With several jobs, the shortest wins.

mod period;

use std::time::Duration;

use haggle_sdk::{Decline, Interest, Job, NoOptions, Obstacles, Policy, Question, Waiter};
use period::Period;

const DEFAULT: Duration = Duration::from_secs(120);
/// What a master makes of no filter.
const UNFILTERED: Duration = Duration::from_secs(5);

#[derive(serde::Deserialize)]
pub(crate) struct SparkDecline {
    #[serde(rename = "spark.mesos.rejectOfferDuration")]
    general: Option<Period>,
    #[serde(rename = "spark.mesos.rejectOfferDurationForUnmetConstraints")]
    unmet: Option<Period>,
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
            let fine = question.waiters.iter().any(|waiter| waiter.job.kind == "spark-fine");
            return fine.then_some(Duration::from_secs(1));
        }
        let refusals = question.waiters.iter().map(|waiter| self.refusal_for(waiter));
        refusals.min_by_key(|refusal| refusal.unwrap_or(UNFILTERED)).unwrap_or(self.period(None))
    }
}

haggle_sdk::export!(SparkDecline: decline);

impl SparkDecline {
    /// Each of Spark's schedulers looks at the obstacles in an order of its own.
    fn refusal_for(&self, waiter: &Waiter<'_, NoOptions>) -> Option<Duration> {
        let has = |obstacle| waiter.obstacles.contains(obstacle);
        let too_small = self.general.and_then(|period| period.0);
        match waiter.job.kind.as_str() {
            "spark-driver" => self.period(None),
            "spark-coarse" if has(Obstacles::IDLE) => None,
            _ if has(Obstacles::CONSTRAINT) => self.period(self.unmet),
            "spark-fine" if has(Obstacles::RESOURCES) => too_small,
            _ if has(Obstacles::CAP) => self.period(self.at_cap),
            "spark-coarse" if !has(Obstacles::SATISFIED) => too_small,
            "spark-coarse" | "spark-fine" => None,
            _ => self.period(None),
        }
    }

    fn period(&self, specific: Option<Period>) -> Option<Duration> {
        specific.or(self.general).map_or(Some(DEFAULT), |period| period.0)
    }
}
