//! The two kinds of expression, filters and scores. Deserializing one compiles it, and refuses it
//! if it can never give a value of the right type.

use std::rc::Rc;

use cel::{ExecutionError, Value};
use haggle_sdk::{Agent, Candidate, Interest, Job};

use crate::program::Program;

/// The largest magnitude of a score. Scores are clamped to it, so that their sum stays finite.
const MAX_SCORE: f64 = 1e100;

/// A `where` expression, which must be true for an agent to pass.
#[derive(serde::Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Filter {
    program: Rc<Program>,
}

impl Filter {
    /// Checks the candidate against the filter. An error is the reason for rejecting it.
    pub(crate) fn check<O>(&self, job: &Job<O>, candidate: &Candidate<'_>) -> Result<(), String> {
        let source = &self.program.source;
        match self.program.run(job, candidate) {
            Ok(Value::Bool(true)) => Ok(()),
            Ok(Value::Bool(false)) => Err(format!("needs `{source}`")),
            Ok(_) => Err(format!("`{source}` is neither true nor false")),
            Err(error) => Err(format!("needs `{source}`: {error}")),
        }
    }

    /// Adds to `interest` the inputs that the filter reads.
    pub(crate) fn add_inputs(&self, interest: Interest) -> Interest {
        self.program.references.add_to(interest)
    }
}

impl TryFrom<String> for Filter {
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
pub(crate) struct Score {
    program: Rc<Program>,
}

impl Score {
    /// The candidate's score, or `None` if the expression fails or does not give a finite number.
    pub(crate) fn evaluate<O>(&self, job: &Job<O>, candidate: &Candidate<'_>) -> Option<f64> {
        let score = as_number(&self.program.run(job, candidate).ok()?)?;
        score.is_finite().then(|| score.clamp(-MAX_SCORE, MAX_SCORE))
    }

    /// Adds to `interest` the inputs that the score reads.
    pub(crate) fn add_inputs(&self, interest: Interest) -> Interest {
        self.program.references.add_to(interest)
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
        Ok(Self { program })
    }
}

/// Runs a program on an empty job and agent to find type errors, since CEL checks types only at
/// run time. Returns `None` if the run fails in a way that it might not on a real agent, such as by
/// reading a missing attribute.
fn trial_run(program: &Program) -> Result<Option<Value>, String> {
    match program.run(&Job::new(()), &Candidate::new(&Agent::new(""))) {
        Ok(value) => Ok(Some(value)),
        Err(
            error @ (ExecutionError::NoSuchOverload(_)
            | ExecutionError::UnsupportedBinaryOperator(..)),
        ) => Err(error.to_string()),
        Err(_) => Ok(None),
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
