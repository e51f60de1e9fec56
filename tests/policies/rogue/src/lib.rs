//! A policy that misbehaves on request, to test how the host contains it.
//!
//! An *act* names one misbehaviour. It is taken from the policy's settings, or else from the job's
//! options, or else from the agent's `act` attribute. Without an act, the policy passes every
//! agent, takes resources in the offer's order, and refuses offers for 77 seconds.

#![expect(clippy::panic, reason = "the host is tested against a policy that panics")]

mod sharing;

use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use haggle_sdk::{
    Admission, Agent, Amount, Appetite, Candidate, Constraint, Decline, Defaults, Findings,
    Holding, Interest, Job, Opening, Partition, Policy, Question, Request, Reservation, Slice,
    Source, Submission, Timed, Trim, Verdict, log,
};

/// The number of checks under the act `count`. Keeping state between calls makes a policy impure.
static CALLS: AtomicU32 = AtomicU32::new(0);

/// The policy's settings, and also a job's options.
#[derive(serde::Deserialize)]
struct Rogue {
    act: Option<String>,
}

/// For how long each answer of the act `shifts` lasts.
const SHIFT_MILLIS: u64 = 4000;

impl Policy for Rogue {
    type Options = Self;

    fn interest(&self, job: Option<&Job<Self>>) -> Interest {
        match self.configured_act(job) {
            Some("peek") => Interest::NOTHING,
            Some("emptiest") => Interest::NOTHING.resources(["cpus"]).scores(),
            Some("shifts") => Interest::NOTHING.time(),
            Some("picky") => Interest::NOTHING.data(),
            Some("alone" | "pairs") => Interest::WHOLE_AGENT.placements(),
            _ => Interest::WHOLE_AGENT,
        }
    }

    fn set_data(&mut self, json: &str) -> Result<(), String> {
        haggle_sdk::parse_data::<BTreeMap<String, f64>>(json).map(drop)
    }
}

impl Admission for Rogue {
    fn defaults(&self, submission: &Submission<'_, Self>) -> Defaults {
        let keys = match self.perform(Some(submission.job), &Agent::new("")).as_str() {
            // Keys that the host must not take.
            "fetch" => r#"{"uris": ["http://example.com/x"]}"#,
            "invalid" => r#"{"cpus": -1}"#,
            _ => "{}",
        };
        haggle_sdk::parse_data(keys).unwrap_or_default()
    }

    fn approve(&self, submission: &Submission<'_, Self>) -> Result<(), String> {
        self.perform(Some(submission.job), &Agent::new(""));
        Ok(())
    }
}

impl Constraint for Rogue {
    fn check(&self, job: &Job<Self>, candidate: &Candidate<'_>) -> Verdict {
        let has_task_here =
            || candidate.placements.iter().any(|placement| placement.agent == candidate.agent);
        match self.perform(Some(job), candidate.agent).as_str() {
            // Answers that the host must reject.
            "bad-score" => Verdict::score(f64::NAN),
            "huge" => Verdict::reject("x".repeat(2 << 20)),
            // Valid answers that depend on free amounts, on placements and on the time.
            "emptiest" => Verdict::score(candidate.free("cpus").unwrap_or(0) as f64),
            "alone" if has_task_here() => Verdict::reject("it is not alone"),
            "later" if candidate.now < 60_000 => Verdict::reject("not yet").until(60_000),
            // Answers that the host cannot safely cache. They depend on earlier calls, on an
            // attribute that the interest does not ask for, and on the time without `until`.
            "count" if CALLS.fetch_add(1, Ordering::Relaxed) % 7 == 6 => Verdict::reject("seventh"),
            "peek" if candidate.agent.text("rack").is_some() => Verdict::reject("it has a rack"),
            "clock" if candidate.now / 3_600_000 % 2 == 1 => Verdict::reject("an odd hour"),
            "december" if (334..365).contains(&day_of_year(candidate.now)) => {
                Verdict::reject("nothing starts in December")
            }
            // Costs little until the job has tasks on many agents.
            "pairs" => {
                for one in candidate.placements {
                    for other in candidate.placements {
                        black_box(one.agent == other.agent);
                    }
                }
                Verdict::PASS
            }
            _ => Verdict::PASS,
        }
    }
}

impl Partition for Rogue {
    fn carve(&self, job: &Job<Self>, request: &Request<'_>) -> Result<Vec<Slice>, String> {
        let whole = |source: &Source<'_>| Slice { source: source.id, amount: source.free.clone() };
        match self.perform(Some(job), request.agent).as_str() {
            // Takes everything, whatever the task wants.
            "greedy" => Ok(request.sources.iter().map(whole).collect()),
            // Names a source that does not exist.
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

    fn refuse_at(&self, now: u64, question: &Question<'_, Self>) -> Timed<Option<Duration>> {
        if self.configured_act(None) != Some("shifts") {
            return Timed::always(self.refuse(question));
        }
        let (is_odd, ends) = shift(now);
        Timed::until(Some(Duration::from_secs(if is_odd { 600 } else { 300 })), ends)
    }
}

impl Reservation for Rogue {
    fn review(&self, _now: u64, holdings: &[Holding<'_>]) -> Findings {
        let act = self.perform(None, &Agent::new(""));
        let mut findings = Findings { trims: Vec::new(), appetites: Vec::new(), valid_until: None };
        if act == "steal" {
            // Releases a holding past the end of the policy's own.
            findings.trims.push(Trim { holding: holdings.len() as u32, keep: Vec::new() });
        }
        if act != "modest" {
            let resources = vec!["cpus".to_owned()];
            findings.appetites.push(Appetite { role: "web".to_owned(), resources });
        }
        findings
    }

    fn reserve(&self, opening: &Opening<'_, Self>) -> Result<Vec<Slice>, String> {
        self.carve(&Job::new(Self { act: None }), &opening.request)
    }

    fn reserve_at(
        &self,
        now: u64,
        opening: &Opening<'_, Self>,
    ) -> Timed<Result<Vec<Slice>, String>> {
        if self.configured_act(None) != Some("shifts") {
            return Timed::always(self.reserve(opening));
        }
        let (is_odd, ends) = shift(now);
        let cpu = |source: &Source<'_>| Slice { source: source.id, amount: Amount::Scalar(100) };
        let slices = opening.request.sources.first().filter(|_| is_odd).map(cpu);
        Timed::until(slices.map(|slice| vec![slice]).ok_or_else(|| "not now".to_owned()), ends)
    }
}

haggle_sdk::export!(Rogue: admission, queue, constraint, partition, decline, reservation, preemption);

impl Rogue {
    /// The act in the policy's settings, or else the one in the job's options.
    fn configured_act<'a>(&'a self, job: Option<&'a Job<Self>>) -> Option<&'a str> {
        self.act.as_deref().or_else(|| job?.options.act.as_deref())
    }

    /// Finds the act for this call, and performs it if it is one that any stage can perform.
    /// Returns the act's name, or `""` if there is none, so that a stage can perform its own acts.
    fn perform(&self, job: Option<&Job<Self>>, agent: &Agent) -> String {
        let act = match self.configured_act(job) {
            Some(act) => act.to_owned(),
            None => agent.text("act").unwrap_or_default().into_owned(),
        };
        match act.as_str() {
            "panic" => panic!("the rogue was told to"),
            "loop" => while black_box(true) {},
            "recurse" => _ = recurse(0),
            "allocate" => _ = black_box(vec![1u8; 1 << 30]),
            "flood" => {
                for _ in 0..10_000 {
                    log::write(log::Level::Warn, "flood\nof lines");
                }
            }
            // Burns fuel, but finishes.
            "dawdle" => {
                for turn in 0..100_000 {
                    black_box(turn);
                }
            }
            _ => {}
        }
        act
    }
}

/// Whether `now` is in an odd shift, and when that shift ends.
fn shift(now: u64) -> (bool, u64) {
    let number = now / SHIFT_MILLIS;
    (number % 2 == 1, (number + 1) * SHIFT_MILLIS)
}

/// The day of the year, from 0, to within a day.
fn day_of_year(now: u64) -> u64 {
    const YEAR_MILLIS: u64 = 31_556_952_000;
    now % YEAR_MILLIS / 86_400_000
}

/// Recurses until the stack overflows. `black_box` keeps the compiler from making this a loop.
fn recurse(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX { 0 } else { black_box(recurse(depth + 1)) + 1 }
}
