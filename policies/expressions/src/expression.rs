//! The two kinds of expression, conditions and scores. Deserializing one compiles it, and refuses it
//! if it can never give a value of the right type.

use std::cell::Cell;
use std::rc::Rc;

use cel::{ExecutionError, Value};
use haggle_sdk::{Agent, Candidate, Count, Interest, Job, Timed, log};

use crate::placements::PlacementQuery;
use crate::program::Program;
use crate::variables::Inputs;

/// The largest magnitude of a score. Scores are clamped to it, so that their sum stays finite.
const MAX_SCORE: f64 = 1e100;

/// An expression that gives true or false.
#[derive(serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Condition {
    program: Rc<Program>,
}

impl Condition {
    /// The expression as it was written.
    pub fn source(&self) -> &str {
        &self.program.source
    }

    /// Whether the condition holds. An error says why it is neither true nor false.
    pub fn evaluate<O>(&self, inputs: &Inputs<'_, O>) -> Timed<Result<bool, String>> {
        self.program.run(inputs).map(|result| match result {
            Ok(Value::Bool(truth)) => Ok(truth),
            Ok(value) => Err(format!("it gives a {}, not true or false", value.type_of())),
            Err(error) => Err(describe(&error, inputs)),
        })
    }

    /// Adds to `interest` the inputs that the condition reads.
    pub fn add_inputs(&self, interest: Interest) -> Interest {
        self.program.add_inputs(interest)
    }

    /// Whether the condition reads `agent`, `placements` or `job.waited`, which a submission lacks.
    pub fn needs_candidate(&self) -> bool {
        let references = &self.program.references;
        let reads_placements =
            references.placements || self.program.slots.placement_queries().next().is_some();
        references.agent || reads_placements || references.job_fields.contains("waited")
    }
}

impl TryFrom<String> for Condition {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        let program = Program::cached(source)?;
        match trial_run(&program)? {
            None | Some(Value::Bool(_)) => Ok(Self { program }),
            Some(value) => Err(format!("it gives a {}, not true or false", value.type_of())),
        }
    }
}

/// A `score` expression, which gives a number, or a boolean that counts as 0 or 1.
#[derive(serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Score {
    program: Rc<Program>,
    /// Whether a failure has been logged. One is enough, since the next agent's is usually the same.
    has_logged: Cell<bool>,
}

impl Score {
    /// The score, or `None` if the expression fails or does not give a finite number.
    pub fn evaluate<O>(&self, inputs: &Inputs<'_, O>) -> Timed<Option<f64>> {
        self.program.run(inputs).map(|result| {
            let problem = match result {
                Ok(value) => match as_number(&value).filter(|score| score.is_finite()) {
                    Some(score) => return Some(score.clamp(-MAX_SCORE, MAX_SCORE)),
                    None => "it gives no finite number".to_owned(),
                },
                // Scoring by an attribute that only some agents have is ordinary use.
                Err(ExecutionError::NoSuchKey(_)) => return None,
                Err(error) => describe(&error, inputs),
            };
            if !self.has_logged.replace(true) {
                let source = &self.program.source;
                log::write(
                    log::Level::Warn,
                    &format!("the score `{source}` counts as 0: {problem}"),
                );
            }
            None
        })
    }

    /// Adds to `interest` the inputs that the score reads.
    pub fn add_inputs(&self, interest: Interest) -> Interest {
        self.program.add_inputs(interest)
    }
}

impl TryFrom<String> for Score {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        let program = Program::cached(source)?;
        if let Some(value) = trial_run(&program)?
            && as_number(&value).is_none()
        {
            return Err(format!("it gives a {}, not a number", value.type_of()));
        }
        Ok(Self { program, has_logged: Cell::new(false) })
    }
}

/// Runs a program on an empty job and agent to find type errors, since CEL checks types only at
/// run time. Returns `None` if the run fails in a way that it might not on a real agent, such as by
/// reading a missing attribute.
fn trial_run(program: &Program) -> Result<Option<Value>, String> {
    let agent = Agent::new("").with_totals([]);
    let counts: Vec<Count> =
        program.slots.placement_queries().flat_map(PlacementQuery::counts).cloned().collect();
    let zeros = vec![0; counts.len()];
    let candidate = Candidate::new(&agent).with_counts(&counts, &zeros);
    let inputs = Inputs { job: &Job::new(()), candidate: Some(&candidate), now: 0, data: None };
    match program.run(&inputs).answer {
        Ok(value) => Ok(Some(value)),
        Err(
            error @ ExecutionError::UnsupportedBinaryOperator(_, Value::Float(_), Value::Int(_)),
        )
        | Err(
            error @ ExecutionError::UnsupportedBinaryOperator(_, Value::Int(_), Value::Float(_)),
        ) => Err(format!(
            "{error}; write an integer as a double, as in `2.0` or `double(job.instances)`"
        )),
        Err(
            error @ (ExecutionError::NoSuchOverload(_)
            | ExecutionError::UnsupportedBinaryOperator(..)),
        ) => Err(error.to_string()),
        Err(_) => Ok(None),
    }
}

/// Words a run's error. One that comes from an input which haggle lacks says so.
fn describe<O>(error: &ExecutionError, inputs: &Inputs<'_, O>) -> String {
    let lacks_totals = inputs.candidate.is_some_and(|candidate| candidate.agent.totals().is_none());
    match error {
        ExecutionError::NoSuchKey(key) if **key == "total" && lacks_totals => {
            "the agent's totals are unknown".to_owned()
        }
        ExecutionError::UndeclaredReference(name)
            if inputs.data.is_none() && name.starts_with("data") =>
        {
            "the policy has no data file".to_owned()
        }
        _ => error.to_string(),
    }
}

fn as_number(value: &Value) -> Option<f64> {
    match *value {
        Value::Bool(truth) => Some(f64::from(truth)),
        Value::Int(number) => Some(number as f64),
        Value::UInt(number) => Some(number as f64),
        Value::Float(number) => Some(number),
        _ => None,
    }
}
