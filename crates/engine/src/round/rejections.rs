use crate::reason::Cause;

/// What keeps one job off each offer. Thousands of offers share a few causes, which are kept once.
pub(super) struct Rejections {
    causes: Vec<Cause>,
    /// For each offer, the position of its cause.
    by_offer: Vec<Option<u32>>,
}

impl Rejections {
    /// How many of the latest causes are searched for an equal one.
    const RECALL: usize = 8;

    pub(super) fn new(offers: usize) -> Self {
        Self { causes: Vec::new(), by_offer: vec![None; offers] }
    }

    pub(super) fn of_all<'a>(offers: usize, cause: impl Fn(usize) -> &'a Cause) -> Self {
        let mut rejections = Self::new(offers);
        (0..offers).for_each(|position| rejections.set(position, cause(position)));
        rejections
    }

    #[inline]
    pub(super) fn set(&mut self, position: usize, cause: &Cause) {
        let mut latest = self.causes.iter().enumerate().rev().take(Self::RECALL);
        let known = latest.find(|(_, known)| is_shared(known, cause)).map(|it| it.0);
        let index = known.unwrap_or_else(|| {
            self.causes.push(cause.clone());
            self.causes.len() - 1
        });
        self.by_offer.get_mut(position).into_iter().for_each(|slot| *slot = Some(index as u32));
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Option<&Cause>> {
        self.by_offer.iter().map(|&index| self.causes.get(index? as usize))
    }
}

/// Whether they are equal, as far as that shows without comparing a policy's words.
fn is_shared(one: &Cause, other: &Cause) -> bool {
    match (one, other) {
        (Cause::Constraint(one), Cause::Constraint(other)) => one.is_same(other),
        _ => one == other,
    }
}
