//! Whole numbers in the JSON that a policy is given.
//!
//! JSON has one type of number, but a policy that wants an integer may refuse `3.0`. A policy is
//! first given the JSON as it was written. If it refuses that, it is given the same JSON with `3`.

use serde_json::Value;

/// An `f64` represents every integer up to this one exactly.
const MAX_EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// `json` with each number such as `3.0` written as `3`, or `None` if it has no such number.
pub(crate) fn with_integers(json: &str) -> Option<String> {
    let mut value: Value = serde_json::from_str(json).ok()?;
    make_integers(&mut value).then(|| value.to_string())
}

/// Rewrites the whole numbers in `value` as integers, and returns whether there were any.
fn make_integers(value: &mut Value) -> bool {
    let mut changed = false;
    match value {
        Value::Number(number) if number.is_f64() => {
            let double = number.as_f64().unwrap_or(f64::NAN);
            if double.fract() == 0.0 && double.abs() <= MAX_EXACT {
                *number = (double as i64).into();
                changed = true;
            }
        }
        Value::Array(items) => {
            for item in items {
                changed |= make_integers(item);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                changed |= make_integers(field);
            }
        }
        _ => {}
    }
    changed
}
