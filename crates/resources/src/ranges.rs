//! [`Ranges`]: set arithmetic on the ranges form of a resource.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A set of integers, such as ports, as sorted inclusive ranges that neither touch nor overlap.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "Vec<(u64, u64)>")]
pub struct Ranges(Vec<(u64, u64)>);

/// A range that ends before it begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the range `{0}-{1}` ends before it begins")]
pub struct BackwardsRange(pub u64, pub u64);

impl Ranges {
    /// The inclusive ranges, in ascending order.
    pub fn spans(&self) -> &[(u64, u64)] {
        &self.0
    }

    /// Every number, in ascending order.
    pub fn numbers(&self) -> impl Iterator<Item = u64> {
        self.0.iter().flat_map(|&(begin, end)| begin..=end)
    }

    /// How many numbers the set has, saturating at `u64::MAX`.
    pub fn count(&self) -> u64 {
        let sizes = self.0.iter().map(|(begin, end)| (end - begin).saturating_add(1));
        sizes.fold(0, u64::saturating_add)
    }

    /// Whether the set has no numbers.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `number` is in the set.
    pub fn contains(&self, number: u64) -> bool {
        self.covers(number, number)
    }

    /// The numbers that are in this set or in `other`.
    pub fn union(&self, other: &Self) -> Self {
        Self::merge([self.spans(), other.spans()].concat())
    }

    /// The numbers that are both in this set and in `other`.
    pub fn intersection(&self, other: &Self) -> Self {
        self.difference(&self.difference(other))
    }

    /// The numbers that are in this set and not in `other`.
    pub fn difference(&self, other: &Self) -> Self {
        let mut left = Vec::with_capacity(self.0.len());
        for &(begin, end) in &self.0 {
            // The first number of this span that is past every cut so far. It is `None` after a
            // cut that ends at `u64::MAX`.
            let mut next = Some(begin);
            for &(cut_begin, cut_end) in other.spans_from(begin) {
                if cut_begin > end {
                    break;
                }
                if let Some(next) = next
                    && next < cut_begin
                {
                    left.push((next, cut_begin - 1));
                }
                next = cut_end.checked_add(1);
            }
            if let Some(next) = next
                && next <= end
            {
                left.push((next, end));
            }
        }
        Self(left)
    }

    /// The set's numbers from `first` to `last`, both included.
    pub fn within(&self, first: u64, last: u64) -> Self {
        let clipped = self.0.iter().map(|&(begin, end)| (begin.max(first), end.min(last)));
        Self(clipped.filter(|(begin, end)| begin <= end).collect())
    }

    /// The `count` lowest numbers, or all of them if there are fewer.
    pub fn lowest(&self, count: u64) -> Self {
        self.numbers().take(usize::try_from(count).unwrap_or(usize::MAX)).collect()
    }

    /// Removes the numbers in `other`. Returns `None` if any of them is not in this set.
    pub fn checked_sub(&self, other: &Self) -> Option<Self> {
        if !other.0.iter().all(|&(begin, end)| self.covers(begin, end)) {
            return None;
        }
        Some(self.difference(other))
    }

    /// Whether the set has every number from `first` to `last`.
    fn covers(&self, first: u64, last: u64) -> bool {
        self.spans_from(first).first().is_some_and(|&(begin, end)| begin <= first && last <= end)
    }

    /// The spans that end at or after `number`.
    fn spans_from(&self, number: u64) -> &[(u64, u64)] {
        let (_earlier, rest) = self.0.split_at(self.0.partition_point(|&(_, end)| end < number));
        rest
    }

    /// Builds a set from spans in any order, joining those that touch or overlap.
    fn merge(mut spans: Vec<(u64, u64)>) -> Self {
        spans.sort_unstable();
        spans.dedup_by(|&mut (next_begin, next_end), (_, kept_end)| {
            let joins = next_begin <= kept_end.saturating_add(1);
            if joins {
                *kept_end = next_end.max(*kept_end);
            }
            joins
        });
        Self(spans)
    }
}

impl TryFrom<Vec<(u64, u64)>> for Ranges {
    type Error = BackwardsRange;

    fn try_from(spans: Vec<(u64, u64)>) -> Result<Self, BackwardsRange> {
        match spans.iter().find(|(begin, end)| begin > end) {
            Some(&(begin, end)) => Err(BackwardsRange(begin, end)),
            None => Ok(Self::merge(spans)),
        }
    }
}

impl FromIterator<u64> for Ranges {
    fn from_iter<I: IntoIterator<Item = u64>>(numbers: I) -> Self {
        Self::merge(numbers.into_iter().map(|number| (number, number)).collect())
    }
}

impl fmt::Display for Ranges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[")?;
        for (index, (begin, end)) in self.0.iter().enumerate() {
            if index > 0 {
                f.write_str(",")?;
            }
            if begin == end {
                write!(f, "{begin}")?;
            } else {
                write!(f, "{begin}-{end}")?;
            }
        }
        f.write_str("]")
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::collection::btree_set;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn merges_what_touches_or_overlaps() {
        let ranges = Ranges::try_from(vec![(8, 9), (1, 3), (4, 4), (2, 3), (6, 6)]).unwrap();
        assert_eq!(ranges.to_string(), "[1-4,6,8-9]");
    }

    #[test]
    fn refuses_a_backwards_range() {
        assert_eq!(Ranges::try_from(vec![(5, 4)]), Err(BackwardsRange(5, 4)));
    }

    #[test]
    fn does_not_overflow_at_0_or_u64_max() {
        let all = Ranges::try_from(vec![(0, u64::MAX)]).unwrap();
        assert_eq!(all.count(), u64::MAX);
        let middle = all.checked_sub(&[0, u64::MAX].into_iter().collect()).unwrap();
        assert_eq!(middle.spans(), [(1, u64::MAX - 1)]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn behaves_as_a_set(a in btree_set(0..24u64, 0..24), b in btree_set(0..24u64, 0..4)) {
            let ranges = |set: &BTreeSet<u64>| set.iter().copied().collect::<Ranges>();
            let difference = b.is_subset(&a).then(|| ranges(&(&a - &b)));
            prop_assert_eq!(ranges(&a).checked_sub(&ranges(&b)), difference);
            prop_assert_eq!(ranges(&a).union(&ranges(&b)), ranges(&(&a | &b)));
            prop_assert_eq!(ranges(&a).count(), a.len() as u64);
        }

        #[test]
        fn subsets_are_exact(a in btree_set(0..24u64, 0..24), b in btree_set(0..24u64, 0..24)) {
            let ranges = |set: &BTreeSet<u64>| set.iter().copied().collect::<Ranges>();
            prop_assert_eq!(ranges(&a).difference(&ranges(&b)), ranges(&(&a - &b)));
            prop_assert_eq!(ranges(&a).intersection(&ranges(&b)), ranges(&(&a & &b)));
            prop_assert_eq!(ranges(&a).within(5, 9), a.range(5..=9).copied().collect());
            prop_assert_eq!(ranges(&a).lowest(3), a.iter().take(3).copied().collect());
        }
    }
}
