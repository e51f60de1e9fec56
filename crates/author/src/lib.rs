//! What the author of a policy needs besides the language's own tools: a folder to start from, a
//! build, and checks. The WIT and the SDKs are in the binary.

mod build;
mod cases;
mod conformance;
mod scaffold;

use anyhow::Result;
use haggle_model::policy::{ConfiguredPolicy, Policies};

pub use self::build::Project;
pub use self::cases::Cases;
pub use self::scaffold::{Language, create};

/// One of the author's cases, or one of the rules that every policy must keep.
pub struct Check {
    /// What was checked.
    pub name: String,
    /// Why it failed, if it did.
    pub result: Result<(), String>,
}

/// Runs `policy` on the author's `cases`, and then checks its conformance. `defaults` serve the
/// stages that it does not.
pub fn check(policy: ConfiguredPolicy, cases: &Cases, defaults: &Policies) -> Result<Vec<Check>> {
    let policy = ConfiguredPolicy { limits: cases.limits, ..policy };
    let prepared_cases = cases.prepare_all(&policy, defaults)?;
    let mut checks = Vec::new();
    for case in prepared_cases.iter().filter(|case| case.name.is_some()) {
        checks.push(Check { name: case.title(), result: case.check() });
    }
    for (name, result) in conformance::check(&prepared_cases) {
        checks.push(Check { name: name.to_owned(), result });
    }
    Ok(checks)
}
