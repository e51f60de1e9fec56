//! Refuses an agent for longer each time that its offer goes unused. The agent is offered again
//! soon at first, and seldom while nothing changes.

use std::time::Duration;

use haggle_sdk::{Decline, Interest, Job, NoOptions, Policy, Question};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(default)]
struct Backoff {
    #[serde(with = "humantime_serde")]
    initial: Duration,
    factor: Factor,
    #[serde(with = "humantime_serde")]
    max: Duration,
}

impl Default for Backoff {
    fn default() -> Self {
        Self { initial: Duration::from_secs(1), factor: Factor(2.0), max: Duration::from_secs(120) }
    }
}

impl Policy for Backoff {
    type Options = NoOptions;

    fn validate(&self) -> Result<(), String> {
        if self.initial > self.max {
            return Err("`initial` is over `max`".to_owned());
        }
        Ok(())
    }

    fn interest(&self, _job: Option<&Job<NoOptions>>) -> Interest {
        Interest::NOTHING
    }
}

impl Decline for Backoff {
    fn refuse(&self, question: &Question<'_, NoOptions>) -> Option<Duration> {
        // An offer that has leftovers was used, so its streak starts again.
        let streak = if question.leftover { 0 } else { question.streak };
        let Factor(factor) = self.factor;
        let seconds = self.initial.as_secs_f64() * factor.powi(streak as i32);
        match Duration::try_from_secs_f64(seconds) {
            Ok(refusal) => Some(refusal.min(self.max)),
            Err(_overflow) => Some(self.max),
        }
    }
}

haggle_sdk::export!(Backoff: decline);

/// What each refusal is multiplied by to give the next. It is at least 1.
#[derive(Deserialize)]
#[serde(try_from = "f64")]
struct Factor(f64);

impl TryFrom<f64> for Factor {
    type Error = &'static str;

    fn try_from(factor: f64) -> Result<Self, Self::Error> {
        if factor >= 1.0 { Ok(Self(factor)) } else { Err("it must be at least 1") }
    }
}

#[cfg(test)]
mod tests {
    use haggle_sdk::Agent;

    use super::*;

    #[test]
    fn doubles_up_to_the_maximum() {
        let agent = Agent::new("h");
        let seconds = [0, 1, 6, 7, 32].map(|streak| {
            let mut question = Question::new(&agent);
            question.streak = streak;
            Backoff::default().refuse(&question).unwrap().as_secs()
        });
        assert_eq!(seconds, [1, 2, 64, 120, 120]);
    }
}
