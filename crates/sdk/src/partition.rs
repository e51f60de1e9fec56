use crate::{Agent, Amount, Job, Kind, Numbers, Policy, Range, Slice, Span, Want};

/// Which slices of the offer's roles, reservations and port ranges does the task take?
pub trait Partition: Policy {
    /// Meets every want, or says why this offer will not do. Most policies only choose an order
    /// and leave the arithmetic to [`Request::take`].
    fn carve(&self, job: &Job<Self::Options>, request: &Request<'_>) -> Result<Vec<Slice>, String>;
}

/// What a task wants, and the parts of an offer that can serve it.
#[derive(Clone, Debug)]
pub struct Request<'a> {
    /// The offer's agent.
    pub agent: &'a Agent,
    /// What the task wants of each resource.
    pub wants: Vec<Want>,
    /// What it can be taken from, in the offer's order.
    pub sources: Vec<Source<'a>>,
}

/// What is free of one offered resource.
#[derive(Clone, Debug)]
pub struct Source<'a> {
    /// The number by which a [`Slice`] names it.
    pub id: u32,
    /// The position of the want that it can serve.
    pub want: usize,
    /// Everything about it but its amount.
    pub kind: &'a Kind,
    /// The amount.
    pub free: Amount,
}

impl Request<'_> {
    /// Meets every want from the sources that `rank` accepts, lowest rank first, and among equals
    /// in the offer's order. An elastic want, or a framework's, gets as much as there is.
    ///
    /// It keeps the host's rules: revocable and ordinary sources are not mixed in one want, and an
    /// indivisible one is used whole, and only if the others do not suffice. The error is the
    /// position of a want that cannot be met.
    pub fn take<R: Ord>(&self, rank: impl Fn(&Kind) -> Option<R>) -> Result<Vec<Slice>, usize> {
        let mut slices = Vec::with_capacity(self.wants.len() * 2);
        let mut order = Vec::with_capacity(self.sources.len());
        for (position, want) in self.wants.iter().enumerate() {
            order.clear();
            order.extend(
                self.sources.iter().filter(|s| s.want == position && rank(s.kind).is_some()),
            );
            order.sort_by_key(|source| rank(source.kind));
            if *want == Want::Any {
                slices.extend(
                    order.iter().map(|it| Slice { source: it.id, amount: it.free.clone() }),
                );
                continue;
            }
            let preferred = order.first().is_some_and(|source| source.kind.revocable);
            let start = slices.len();
            let met = [preferred, !preferred].into_iter().any(|revocable| {
                slices.truncate(start);
                let sources = order.iter().copied().filter(|s| s.kind.revocable == revocable);
                match want {
                    Want::Scalar(span) => take_scalar(span, sources, &mut slices),
                    Want::Numbers(numbers) => take_numbers(numbers, sources, &mut slices),
                    Want::Items(items) => take_items(items, sources, &mut slices),
                    Want::Whole | Want::Any => take_whole(sources, &mut slices),
                }
            });
            if !met {
                return Err(position);
            }
        }
        Ok(slices)
    }

    /// The name of the resource that the want at this position is for, to put in a reason.
    pub fn name(&self, want: usize) -> &str {
        let source = self.sources.iter().find(|source| source.want == want);
        source.map_or("resources", |source| &source.kind.name)
    }
}

impl Kind {
    /// Whether it is reserved for a role, statically or dynamically.
    pub fn is_reserved(&self) -> bool {
        !self.reservations.is_empty()
    }
}

impl Amount {
    /// The thousandths of a scalar, or 0 for the other forms.
    pub fn scalar(&self) -> u64 {
        if let Self::Scalar(scalar) = self { *scalar } else { 0 }
    }
}

trait Sources<'a>: Iterator<Item = &'a Source<'a>> + Clone {}

impl<'a, I: Iterator<Item = &'a Source<'a>> + Clone> Sources<'a> for I {}

fn take_scalar<'a>(span: &Span, sources: impl Sources<'a>, slices: &mut Vec<Slice>) -> bool {
    let divisible = sources.clone().filter(|source| !source.kind.indivisible);
    let free = divisible.clone().fold(0u64, |sum, source| sum.saturating_add(source.free.scalar()));
    let mut whole = 0u64;
    for source in sources.filter(|source| source.kind.indivisible) {
        let with_this = whole.saturating_add(source.free.scalar());
        if free.saturating_add(whole) < span.least && with_this <= span.most {
            whole = with_this;
            slices.push(Slice { source: source.id, amount: source.free.clone() });
        }
    }
    let most = free.saturating_add(whole).min(span.most);
    let total = most - most % span.step.max(1);
    let mut left = total.saturating_sub(whole);
    for source in divisible {
        let taken = left.min(source.free.scalar());
        if taken > 0 {
            left -= taken;
            slices.push(Slice { source: source.id, amount: Amount::Scalar(taken) });
        }
    }
    total >= span.least.max(whole)
}

fn take_numbers<'a>(wanted: &Numbers, sources: impl Sources<'a>, slices: &mut Vec<Slice>) -> bool {
    let (mut missing, mut any) = (wanted.fixed.clone(), wanted.any as usize);
    for source in sources {
        let Amount::Ranges(ranges) = &source.free else { continue };
        let here = |number: &mut u64| ranges.iter().any(|r| (r.begin..=r.end).contains(number));
        let mut taken: Vec<u64> = missing.extract_if(.., here).collect();
        let fixed = taken.len();
        let all = ranges.iter().flat_map(|range| range.begin..=range.end);
        taken.extend(all.filter(|number| !wanted.fixed.contains(number)).take(any));
        any -= taken.len() - fixed;
        if !taken.is_empty() {
            let ranges = taken.into_iter().map(|number| Range { begin: number, end: number });
            slices.push(Slice { source: source.id, amount: Amount::Ranges(ranges.collect()) });
        }
    }
    missing.is_empty() && any == 0
}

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

fn take_whole<'a>(mut sources: impl Sources<'a>, slices: &mut Vec<Slice>) -> bool {
    let Some(source) = sources.next() else { return false };
    slices.push(Slice { source: source.id, amount: source.free.clone() });
    true
}

#[cfg(test)]
mod tests {
    use super::*;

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
        Ok(request.take(|_| Some(()))?.into_iter().map(|s| (s.source, s.amount)).collect())
    }

    fn exactly(amount: u64) -> Want {
        Want::Scalar(Span { least: amount, most: amount, step: 1 })
    }

    use Amount::Scalar;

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
