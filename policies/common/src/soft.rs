//! Scoring an agent by soft constraints, for `spark-constraints` and `marathon-constraints`.

use haggle_sdk::Verdict;

/// Counts how many of a job's soft constraints an agent meets.
#[derive(Default)]
pub struct SoftScore {
    met: u32,
    total: u32,
}

impl SoftScore {
    /// Counts one soft constraint, which the agent meets if `holds` is true.
    pub fn record(&mut self, holds: bool) {
        self.met += u32::from(holds);
        self.total += 1;
    }

    /// Passes the agent, with the fraction of the soft constraints that it meets as the score. With
    /// no soft constraints the score is 0.
    pub fn verdict(self) -> Verdict {
        Verdict::score(f64::from(self.met) / f64::from(self.total.max(1)))
    }
}
