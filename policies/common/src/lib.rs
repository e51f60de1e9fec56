//! What several stock policies share.

mod amount;
mod packing;
mod rules;

pub use amount::Amount;
use haggle_sdk::Verdict;
pub use packing::Packing;
pub use rules::{Rule, Rules};

/// A pass, scored by the share of some soft constraints that hold.
pub fn share(holds: impl Iterator<Item = bool>) -> Verdict {
    let (met, all) = holds.fold((0, 0), |(met, all), holds| (met + u32::from(holds), all + 1));
    Verdict::score(f64::from(met) / f64::from(u32::max(all, 1)))
}
