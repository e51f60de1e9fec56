//! Finding offers for the many tasks of a job whose constraints count where its tasks are.
//!
//! After each task, only what that task can affect is scored again. A count by host changes for a few
//! offers, and each is moved to another [bucket](super::buckets). A wider count, such as one by rack,
//! changes for the buckets of one group, and no offer moves.

use foldhash::HashMap;
use haggle_model::policy::{Count, Measure, Stage};

use super::bindings::{ConstraintBinding, JobBindings};
use super::buckets::Buckets;
use super::constraints::ScoredOffer;
use super::counts::{Group, GroupingId};
use super::equivalence_class::EquivalenceClass;
use super::{PendingJob, Round};

/// One job's search, which is kept from each of its tasks to the next.
pub(super) struct CountedSearch {
    buckets: Buckets,
    /// One entry for each of the bindings' counts.
    counts: Vec<TrackedCount>,
    /// The positions of the offers in each group of one host.
    host_offers: HashMap<Group, Vec<usize>>,
    /// The offers that must be put in a bucket again.
    pub(super) changed: Vec<usize>,
}

struct TrackedCount {
    grouping: GroupingId,
    /// The count's [version](super::counts::TaskCounts::version) when the buckets were last scored.
    version: u64,
}

/// What decides an offer's bucket.
struct BucketKey {
    position: usize,
    numbers: Vec<u64>,
}

impl Round<'_> {
    /// Places one instance on the offer with the best score that takes it, and returns its position.
    /// Among equal scores, the first offer from `start` on wins.
    pub(super) fn place_by_counts(
        &mut self,
        class: &mut EquivalenceClass,
        bindings: &JobBindings,
        pending: &mut PendingJob,
        start: usize,
    ) -> Option<usize> {
        let mut search = match class.counted_search.take() {
            Some(search) => search,
            None => self.start_search(bindings, pending, start),
        };
        self.fill_buckets(&mut search, class, bindings, pending);
        let to_score = search.buckets.take_changed();
        for offer in self.candidates(class, bindings, pending, to_score) {
            search.buckets.set_score(offer);
        }

        let position = loop {
            let position = search.buckets.best()?;
            if self.try_ranked_offer(class, bindings, pending, position) {
                break position;
            }
            search.buckets.remove(position);
        };
        search.buckets.advance();
        class.counted_search = self.follow_task(search, bindings, pending, position);
        Some(position)
    }

    fn start_search(
        &mut self,
        bindings: &JobBindings,
        pending: &PendingJob,
        start: usize,
    ) -> CountedSearch {
        let offers = self.context.offers;
        let mut counts = Vec::new();
        let mut host_offers = HashMap::<Group, Vec<usize>>::default();
        for count in &bindings.counts {
            let grouping = self.counts.update(&count.by, pending);
            counts.push(TrackedCount { grouping, version: self.counts.version(count, grouping) });
            if count.by.is_per_host() {
                for position in 0..offers.len() {
                    let group = self.counts.group_at(grouping, offers, position);
                    host_offers.entry(group).or_default().push(position);
                }
            }
        }
        let buckets = Buckets::new(offers.len(), start);
        CountedSearch { buckets, counts, host_offers, changed: (0..offers.len()).collect() }
    }

    /// Notes what the task at `position` has changed. Returns `None` if that is everything.
    fn follow_task(
        &mut self,
        mut search: CountedSearch,
        bindings: &JobBindings,
        pending: &PendingJob,
        position: usize,
    ) -> Option<CountedSearch> {
        for (count, tracked) in bindings.counts.iter().zip(&mut search.counts) {
            let grouping = self.counts.update(&count.by, pending);
            let mut groups = vec![self.counts.group_at(grouping, self.context.offers, position)];
            let version = self.counts.version(count, grouping);
            if std::mem::replace(&mut tracked.version, version) != version {
                // The skew of a group with no tasks is always 0.
                if count.of != Measure::Skew {
                    return None;
                }
                groups.extend(self.counts.used_groups(grouping));
            }
            for group in groups {
                if count.by.is_per_host() {
                    search.changed.extend(search.host_offers.get(&group).into_iter().flatten());
                } else {
                    search.buckets.mark_group_changed(group);
                }
            }
        }
        Some(search)
    }

    /// Puts each offer that has changed in the bucket that it now belongs in, if it can take a task.
    fn fill_buckets(
        &mut self,
        search: &mut CountedSearch,
        class: &mut EquivalenceClass,
        bindings: &JobBindings,
        pending: &PendingJob,
    ) {
        let mut positions = std::mem::take(&mut search.changed);
        positions.sort_unstable();
        positions.dedup();
        let mut keys = Vec::new();
        for position in positions {
            search.buckets.remove(position);
            if self.may_take_task(class, bindings, pending, position) {
                keys.push(BucketKey { position, numbers: Vec::new() });
            }
        }
        for (index, binding) in bindings.constraints.iter().enumerate() {
            match binding {
                Some(binding) if binding.interest.counts.is_empty() => {
                    self.add_scores(&mut keys, bindings, index, pending);
                }
                Some(binding) => self.add_inputs(&mut keys, binding, index, pending),
                None => {}
            }
        }

        let mut wide_groups = Vec::new();
        for BucketKey { position, mut numbers } in keys {
            wide_groups.clear();
            for (count, tracked) in bindings.counts.iter().zip(&search.counts) {
                let group = self.counts.group_at(tracked.grouping, self.context.offers, position);
                numbers.push(self.key_part(count, group));
                if !count.by.is_per_host() {
                    wide_groups.push(group);
                }
            }
            search.buckets.insert(position, &numbers, &wide_groups);
        }
    }

    /// What a count adds to a key: its value if it is by host, and otherwise which group it is of.
    fn key_part(&self, count: &Count, group: Group) -> u64 {
        if count.by.is_per_host() { self.counts.value(count, group) } else { group.number() as u64 }
    }

    /// Adds to each key the score of the constraint at `index`, which has no counts. The keys of the
    /// offers that it rejects are dropped.
    fn add_scores(
        &mut self,
        keys: &mut Vec<BucketKey>,
        bindings: &JobBindings,
        index: usize,
        pending: &PendingJob,
    ) {
        let mut alone = vec![None; index];
        alone.extend(bindings.constraints.get(index).cloned());
        let positions = keys.iter().map(|key| key.position).collect();
        let passed = self.filter_and_score(&alone, pending, positions, |_, _| {});
        let mut passed = passed.into_iter().peekable();
        keys.retain_mut(|key| match passed.next_if(|offer| offer.position == key.position) {
            Some(ScoredOffer { score, .. }) => {
                key.numbers.push(score.to_bits());
                true
            }
            None => false,
        });
    }

    /// Adds to each key all that the constraint at `index` sees of the offer, besides its counts.
    fn add_inputs(
        &mut self,
        keys: &mut [BucketKey],
        binding: &ConstraintBinding,
        index: usize,
        pending: &PendingJob,
    ) {
        let Some(runner) = self.runners.chain(Stage::Constraint).nth(index) else { return };
        for BucketKey { position, numbers } in keys {
            numbers.push(runner.agent_handle_for(binding.job, self.context, *position).0.into());
            if binding.interest.projection.totals {
                numbers.push(self.context.awaits_totals(*position).into());
            }
            self.offer_states.add_free(*position, &binding.interest, &pending.job, numbers);
        }
    }
}
