//! Misbehaves on request, to test the host. Without an act it passes, carves and refuses normally.

#![expect(clippy::panic, reason = "it is what the host is tested against")]

use std::hint::black_box;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use haggle_sdk::*;

static CALLS: AtomicU32 = AtomicU32::new(0);

#[derive(serde::Deserialize)]
struct Rogue {
    act: Option<String>,
}

impl Rogue {
    /// Does those acts that suit any stage, and returns the others.
    fn perform(&self, job: Option<&Job<Self>>, agent: &Agent) -> String {
        let act = self.act.clone().or(job.and_then(|job| job.options.act.clone()));
        let act = act.or(agent.text("act").map(Into::into)).unwrap_or_default();
        match act.as_str() {
            "panic" => panic!("the rogue was told to"),
            "loop" => while black_box(true) {},
            "recurse" => _ = recurse(0),
            "allocate" => _ = black_box(vec![1u8; 1 << 30]),
            "flood" => (0..10_000).for_each(|_| log::write(log::Level::Warn, "flood\nof lines")),
            "dawdle" => (0..100_000).for_each(|it| _ = black_box(it)),
            _ => {}
        }
        act
    }
}

fn recurse(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX { 0 } else { black_box(recurse(depth + 1)) + 1 }
}

impl Policy for Rogue {
    type Options = Self;

    fn interest(&self, job: Option<&Job<Self>>) -> Interest {
        match self.act.as_deref().or(job.and_then(|job| job.options.act.as_deref())) {
            Some("peek") => Interest::NOTHING,
            Some("emptiest") => Interest::NOTHING.resources(["cpus"]).scores(),
            Some("alone") => Interest::WHOLE_AGENT.placements(),
            _ => Interest::WHOLE_AGENT,
        }
    }
}

impl Constraint for Rogue {
    fn check(&self, job: &Job<Self>, candidate: &Candidate<'_>) -> Verdict {
        match self.perform(Some(job), candidate.agent).as_str() {
            "bad-score" => Verdict::score(f64::NAN),
            "huge" => Verdict::reject("x".repeat(2 << 20)),
            "emptiest" => Verdict::score(candidate.free("cpus").unwrap_or(0) as f64),
            "alone" if candidate.placements.iter().any(|p| p.agent == candidate.agent) => {
                Verdict::reject("it is not alone")
            }
            "later" if candidate.now < 60_000 => Verdict::reject("not yet").until(60_000),
            "count" if CALLS.fetch_add(1, Ordering::Relaxed) % 7 == 6 => Verdict::reject("seventh"),
            "peek" if candidate.agent.text("rack").is_some() => Verdict::reject("it has a rack"),
            "clock" if candidate.now / 3_600_000 % 2 == 1 => Verdict::reject("an odd hour"),
            _ => Verdict::PASS,
        }
    }
}

impl Partition for Rogue {
    fn carve(&self, job: &Job<Self>, request: &Request<'_>) -> Result<Vec<Slice>, String> {
        let everything =
            |source: &Source<'_>| Slice { source: source.id, amount: source.free.clone() };
        match self.perform(Some(job), request.agent).as_str() {
            "greedy" => Ok(request.sources.iter().map(everything).collect()),
            "stray" => Ok(vec![Slice { source: u32::MAX, amount: Amount::Scalar(1) }]),
            _ => request.take(|_| Some(())).map_err(|want| request.name(want).to_owned()),
        }
    }
}

impl Decline for Rogue {
    fn refuse(&self, question: &Question<'_, Self>) -> Option<Duration> {
        let forever = self.perform(None, question.agent) == "forever";
        Some(if forever { Duration::MAX } else { Duration::from_secs(77) })
    }
}

impl Reservation for Rogue {
    fn review(&self, _now: u64, holdings: &[Holding<'_>]) -> Findings {
        let beyond = Trim { holding: holdings.len() as u32, keep: Vec::new() };
        let trims =
            Vec::from_iter((self.perform(None, &Agent::new("")) == "steal").then_some(beyond));
        let appetites =
            vec![Appetite { role: "web".to_owned(), resources: vec!["cpus".to_owned()] }];
        let appetites = if self.act.as_deref() == Some("modest") { Vec::new() } else { appetites };
        Findings { trims, appetites, valid_until: None }
    }

    fn reserve(&self, opening: &Opening<'_, Self>) -> Result<Vec<Slice>, String> {
        self.carve(&Job::new(Self { act: None }), &opening.request)
    }
}

export!(Rogue: constraint, partition, decline, reservation);
