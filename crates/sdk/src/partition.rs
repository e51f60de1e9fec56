//! The partition stage: its trait, its input, and the arithmetic that turns an order of preference
//! into slices.

use crate::{Agent, Amount, Job, Kind, Numbers, Policy, Range, Slice, Span, Want};

/// The stage that decides which of an offer's roles, reservations and port ranges a task uses.
pub trait Partition: Policy {
    /// Chooses slices of the request's sources that meet every want. An error says why this offer
    /// does not suit.
    ///
    /// Most policies only rank the sources, and leave the arithmetic to [`Request::take`].
    fn carve(&self, job: &Job<Self::Options>, request: &Request<'_>) -> Result<Vec<Slice>, String>;
}

/// What a task wants, and the parts of an offer that can meet those wants.
#[derive(Clone, Debug)]
pub struct Request<'a> {
    /// The offer's agent.
    pub agent: &'a Agent,
    /// What the task wants of each resource.
    pub wants: Vec<Want>,
    /// The offered resources that can meet the wants. Each want's sources are in the offer's order.
    pub sources: Vec<Source<'a>>,
}

/// The free part of one offered resource that can meet a want.
#[derive(Clone, Debug)]
pub struct Source<'a> {
    /// The number by which a [`Slice`] refers to this source.
    pub id: u32,
    /// The index, in [`Request::wants`], of the want that this source can meet.
    pub want: usize,
    /// Everything about the resource but its amount, such as its name and its reservations.
    pub kind: &'a Kind,
    /// How much of the resource is free.
    pub free: Amount,
}

impl Request<'_> {
    /// Chooses slices that meet every want, or returns the index of a want that cannot be met.
    ///
    /// Sources are used in the order of `rank`, lowest first, and those of equal rank in the
    /// offer's order. A source whose rank is `None` is not used. An elastic want (a [`Span`] whose
    /// `most` is above its `least`) gets as much as it can, and [`Want::Any`] gets everything.
    ///
    /// The slices obey the host's rules. A task's want is never met from both revocable and
    /// ordinary sources. An indivisible source is used whole, and only if the divisible ones are
    /// not enough.
    pub fn take<R: Ord>(&self, rank: impl Fn(&Kind) -> Option<R>) -> Result<Vec<Slice>, usize> {
        let mut slices = Vec::with_capacity(self.wants.len() * 2);
        let mut ranked = Vec::with_capacity(self.sources.len());
        for (index, want) in self.wants.iter().enumerate() {
            ranked.clear();
            for source in &self.sources {
                if source.want == index && rank(source.kind).is_some() {
                    ranked.push(source);
                }
            }
            ranked.sort_by_key(|source| rank(source.kind));
            if !take_want(want, &ranked, &mut slices) {
                return Err(index);
            }
        }
        Ok(slices)
    }

    /// The name of the resource that the want at this index is for, to use in an error message.
    /// Returns `"resources"` if the want has no source to take the name from.
    pub fn name(&self, want: usize) -> &str {
        let source = self.sources.iter().find(|source| source.want == want);
        source.map_or("resources", |source| &source.kind.name)
    }
}

impl Kind {
    /// Whether the resource is reserved for a role, statically or dynamically.
    pub fn is_reserved(&self) -> bool {
        !self.reservations.is_empty()
    }
}

impl Amount {
    /// A scalar amount in thousandths, or 0 for ranges and items.
    pub fn scalar(&self) -> u64 {
        match self {
            Self::Scalar(scalar) => *scalar,
            Self::Ranges(_) | Self::Items(_) => 0,
        }
    }
}

/// An alias for an iterator over sources, best first, that can be cloned for a second pass.
trait Sources<'a>: Iterator<Item = &'a Source<'a>> + Clone {}

impl<'a, I: Iterator<Item = &'a Source<'a>> + Clone> Sources<'a> for I {}

/// Appends slices of the `ranked` sources for one want, and returns whether they meet it.
fn take_want(want: &Want, ranked: &[&Source<'_>], slices: &mut Vec<Slice>) -> bool {
    if matches!(want, Want::Any) {
        slices.extend(ranked.iter().map(|source| whole_slice(source)));
        return true;
    }
    // Revocable and ordinary sources cannot be mixed. Try those that are like the best source
    // first, and then the others.
    let best_is_revocable = ranked.first().is_some_and(|source| source.kind.revocable);
    let earlier_slices = slices.len();
    for revocable in [best_is_revocable, !best_is_revocable] {
        let sources = ranked.iter().copied().filter(|source| source.kind.revocable == revocable);
        let is_met = match want {
            Want::Scalar(span) => take_scalar(span, sources, slices),
            Want::Numbers(numbers) => take_numbers(numbers, sources, slices),
            Want::Items(items) => take_items(items, sources, slices),
            Want::Whole | Want::Any => take_whole(sources, slices),
        };
        if is_met {
            return true;
        }
        slices.truncate(earlier_slices);
    }
    false
}

/// Appends slices for the largest amount that `span` allows, and returns whether that is enough.
fn take_scalar<'a>(span: &Span, sources: impl Sources<'a>, slices: &mut Vec<Slice>) -> bool {
    let divisible = sources.clone().filter(|source| !source.kind.indivisible);
    let divisible_free =
        divisible.clone().fold(0u64, |sum, source| sum.saturating_add(source.free.scalar()));

    let mut indivisible_taken = 0u64;
    for source in sources.filter(|source| source.kind.indivisible) {
        let is_needed = divisible_free.saturating_add(indivisible_taken) < span.least;
        let with_source = indivisible_taken.saturating_add(source.free.scalar());
        if is_needed && with_source <= span.most {
            indivisible_taken = with_source;
            slices.push(whole_slice(source));
        }
    }

    let available = divisible_free.saturating_add(indivisible_taken).min(span.most);
    let total = available - available % span.step.max(1);
    let mut missing = total.saturating_sub(indivisible_taken);
    for source in divisible {
        let taken = missing.min(source.free.scalar());
        if taken > 0 {
            missing -= taken;
            slices.push(Slice { source: source.id, amount: Amount::Scalar(taken) });
        }
    }
    // Rounding down to a step may have cut into an indivisible source, which is a failure too.
    total >= span.least.max(indivisible_taken)
}

/// Appends slices for the fixed numbers and for the first `any` others, and returns whether all of
/// them were found.
fn take_numbers<'a>(wanted: &Numbers, sources: impl Sources<'a>, slices: &mut Vec<Slice>) -> bool {
    let mut missing_fixed = wanted.fixed.clone();
    let mut missing_any = wanted.any as usize;
    for source in sources {
        let Amount::Ranges(ranges) = &source.free else { continue };
        let is_offered = |number: &mut u64| {
            ranges.iter().any(|range| (range.begin..=range.end).contains(number))
        };
        let mut taken: Vec<u64> = missing_fixed.extract_if(.., is_offered).collect();
        let fixed_taken = taken.len();

        let offered = ranges.iter().flat_map(|range| range.begin..=range.end);
        taken.extend(offered.filter(|number| !wanted.fixed.contains(number)).take(missing_any));
        missing_any -= taken.len() - fixed_taken;

        if !taken.is_empty() {
            let ranges = taken.into_iter().map(|number| Range { begin: number, end: number });
            slices.push(Slice { source: source.id, amount: Amount::Ranges(ranges.collect()) });
        }
    }
    missing_fixed.is_empty() && missing_any == 0
}

/// Appends slices for the wanted items of a set, and returns whether all of them were found.
fn take_items<'a>(wanted: &[String], sources: impl Sources<'a>, slices: &mut Vec<Slice>) -> bool {
    let mut missing = wanted.to_vec();
    for source in sources {
        let Amount::Items(items) = &source.free else { continue };
        let taken: Vec<String> = missing.extract_if(.., |item| items.contains(item)).collect();
        if !taken.is_empty() {
            slices.push(Slice { source: source.id, amount: Amount::Items(taken) });
        }
    }
    missing.is_empty()
}

/// Appends a slice for all of the first source, and returns whether there is a source.
fn take_whole<'a>(mut sources: impl Sources<'a>, slices: &mut Vec<Slice>) -> bool {
    let Some(source) = sources.next() else { return false };
    slices.push(whole_slice(source));
    true
}

fn whole_slice(source: &Source<'_>) -> Slice {
    Slice { source: source.id, amount: source.free.clone() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Amount::Scalar;

    fn kind(revocable: bool, indivisible: bool) -> Kind {
        Kind { name: "r".into(), reservations: vec![], revocable, indivisible, extensions: vec![] }
    }

    fn take(want: Want, sources: &[(&Kind, Amount)]) -> Result<Vec<(u32, Amount)>, usize> {
        let sources = (0..).zip(sources).map(|(id, (kind, free))| Source {
            id,
            want: 0,
            kind,
            free: free.clone(),
        });
        let request =
            Request { agent: &Agent::new("h"), wants: vec![want], sources: sources.collect() };
        let slices = request.take(|_| Some(()))?;
        Ok(slices.into_iter().map(|slice| (slice.source, slice.amount)).collect())
    }

    fn exactly(amount: u64) -> Want {
        Want::Scalar(Span { least: amount, most: amount, step: 1 })
    }

    #[test]
    fn an_elastic_want_gets_whole_steps_across_sources() {
        let plain = kind(false, false);
        let want = Want::Scalar(Span { least: 1000, most: 9000, step: 1000 });
        let taken = take(want, &[(&plain, Scalar(700)), (&plain, Scalar(1800))]);
        assert_eq!(taken, Ok(vec![(0, Scalar(700)), (1, Scalar(1300))]));
    }

    #[test]
    fn revocable_and_ordinary_are_not_mixed() {
        let sources = [(&kind(true, false), Scalar(2)), (&kind(false, false), Scalar(3))];
        assert_eq!(take(exactly(2), &sources), Ok(vec![(0, Scalar(2))]));
        assert_eq!(take(exactly(3), &sources), Ok(vec![(1, Scalar(3))]));
        assert_eq!(take(exactly(4), &sources), Err(0));
    }

    #[test]
    fn an_indivisible_source_is_a_last_resort_and_taken_whole() {
        let sources = [(&kind(false, true), Scalar(10)), (&kind(false, false), Scalar(5))];
        assert_eq!(take(exactly(4), &sources), Ok(vec![(1, Scalar(4))]));
        assert_eq!(take(exactly(7), &sources), Err(0));
        assert_eq!(take(exactly(12), &sources), Ok(vec![(0, Scalar(10)), (1, Scalar(2))]));
    }

    #[test]
    fn any_port_never_takes_a_fixed_one() {
        let ports = |numbers: &[u64]| {
            Amount::Ranges(numbers.iter().map(|&n| Range { begin: n, end: n }).collect())
        };
        let sources = [(&kind(false, false), ports(&[80, 81]))];
        let want = |any| Want::Numbers(Numbers { fixed: vec![80], any });
        assert_eq!(take(want(1), &sources), Ok(vec![(0, ports(&[80, 81]))]));
        assert_eq!(take(want(2), &sources), Err(0));
    }
}
