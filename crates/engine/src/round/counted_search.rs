//! Finding offers for the many tasks of a class of jobs whose constraints count where their tasks are.
//!
//! After each task, only what that task can affect is scored again. A count by host changes for a few
//! offers, and each is moved to another [bucket](super::buckets). A *wide* count, such as one by rack,
//! changes for the buckets of one group, and no offer moves. The next job of the class is one more such
//! change, in the groups that either job has used.

use foldhash::HashMap;
use haggle_model::JobId;
use haggle_model::policy::{Count, Measure, Stage};

use super::bindings::{ConstraintBinding, JobBindings};
use super::buckets::{BucketKey, Buckets};
use super::counts::{Group, GroupingId};
use super::equivalence_class::EquivalenceClass;
use super::{PendingJob, Round};

/// A class's search, which is kept from each of its tasks to the next.
pub(super) struct CountedSearch {
    buckets: Buckets,
    /// The job whose counts the buckets are for.
    job: JobId,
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
    /// The groups in which the job has tasks. A group may be repeated.
    used_groups: Vec<Group>,
}

/// Offers, by position, each with what is known of its key so far.
type KeyedOffers = Vec<(usize, BucketKey)>;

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
        class.ranking = None;
        let kept = class.counted_search.take();
        let mut search = match kept.and_then(|search| self.follow_job(search, bindings, pending)) {
            Some(search) => search,
            None => self.start_search(bindings, pending),
        };
        self.fill_buckets(&mut search, class, bindings, pending);

        let placed = loop {
            self.score_buckets(&mut search.buckets, class, bindings, pending);
            if self.must_wait_for_scores(bindings, pending) {
                break None;
            }
            let Some(position) = search.buckets.best(start) else { break None };
            if self.try_ranked_offer(class, bindings, pending, position) {
                break Some(position);
            }
            search.buckets.remove(position);
        };
        class.counted_search = match placed {
            Some(position) => self.follow_task(search, bindings, pending, position),
            None => Some(search),
        };
        placed
    }

    fn start_search(&mut self, bindings: &JobBindings, pending: &PendingJob) -> CountedSearch {
        let offers = self.context.offers;
        let mut counts = Vec::new();
        let mut host_offers = HashMap::<Group, Vec<usize>>::default();
        for count in &bindings.counts {
            let tracked = self.track(count, pending);
            if count.by.is_per_host() {
                for position in 0..offers.len() {
                    let group = self.counts.group_at(tracked.grouping, offers, position);
                    host_offers.entry(group).or_default().push(position);
                }
            }
            counts.push(tracked);
        }
        CountedSearch {
            buckets: Buckets::new(offers.len()),
            job: pending.id,
            counts,
            host_offers,
            changed: (0..offers.len()).collect(),
        }
    }

    fn track(&mut self, count: &Count, pending: &PendingJob) -> TrackedCount {
        let grouping = self.counts.update(&count.by, pending);
        TrackedCount {
            grouping,
            version: self.counts.version(count, grouping),
            used_groups: self.counts.used_groups(grouping).collect(),
        }
    }

    /// Notes what is different for `pending`, if the search was last used for another job. Returns `None`
    /// if that is everything.
    fn follow_job(
        &mut self,
        mut search: CountedSearch,
        bindings: &JobBindings,
        pending: &PendingJob,
    ) -> Option<CountedSearch> {
        if std::mem::replace(&mut search.job, pending.id) == pending.id {
            // A job of another class may have had a turn since.
            for count in &bindings.counts {
                self.counts.update(&count.by, pending);
            }
            return Some(search);
        }
        let earlier_counts = std::mem::take(&mut search.counts);
        for (count, earlier) in bindings.counts.iter().zip(earlier_counts) {
            let tracked = self.track(count, pending);
            if tracked.version != earlier.version && count.of != Measure::Skew {
                return None;
            }
            search.mark_changed(count, earlier.used_groups.iter().chain(&tracked.used_groups));
            search.counts.push(tracked);
        }
        Some(search)
    }

    /// Notes what the task at `position` has changed. Returns `None` if that is everything.
    fn follow_task(
        &mut self,
        mut search: CountedSearch,
        bindings: &JobBindings,
        pending: &PendingJob,
        position: usize,
    ) -> Option<CountedSearch> {
        let mut counts = std::mem::take(&mut search.counts);
        for (count, tracked) in bindings.counts.iter().zip(&mut counts) {
            let grouping = self.counts.update(&count.by, pending);
            if self.counts.version(count, grouping) == tracked.version {
                let group = self.counts.group_at(grouping, self.context.offers, position);
                tracked.used_groups.push(group);
                search.mark_changed(count, [&group]);
            } else if count.of == Measure::Skew {
                // The skew of a group with no tasks is always 0.
                *tracked = self.track(count, pending);
                search.mark_changed(count, &tracked.used_groups);
            } else {
                return None;
            }
        }
        Some(CountedSearch { counts, ..search })
    }

    fn score_buckets(
        &mut self,
        buckets: &mut Buckets,
        class: &mut EquivalenceClass,
        bindings: &JobBindings,
        pending: &PendingJob,
    ) {
        loop {
            let unscored = buckets.take_unscored();
            if unscored.is_empty() {
                return;
            }
            for offer in self.candidates(class, bindings, pending, unscored) {
                buckets.set_score(offer);
            }
        }
    }

    /// Puts each offer that has changed in the bucket that it now belongs in, if it can take a task.
    fn fill_buckets(
        &mut self,
        search: &mut CountedSearch,
        class: &EquivalenceClass,
        bindings: &JobBindings,
        pending: &PendingJob,
    ) {
        let mut positions = std::mem::take(&mut search.changed);
        positions.sort_unstable();
        positions.dedup();
        let mut offers = KeyedOffers::new();
        for position in positions {
            search.buckets.remove(position);
            if self.may_take_task(class, bindings, pending, position) {
                offers.push((position, BucketKey::default()));
            }
        }
        for (index, binding) in bindings.constraints.iter().enumerate() {
            match binding {
                Some(binding) if binding.interest.counts.is_empty() => {
                    self.add_scores(&mut offers, binding, index, pending);
                }
                Some(binding) => self.add_inputs(&mut offers, binding, index, pending),
                None => {}
            }
        }

        for (position, mut key) in offers {
            for (count, tracked) in bindings.counts.iter().zip(&search.counts) {
                let group = self.counts.group_at(tracked.grouping, self.context.offers, position);
                if count.by.is_per_host() {
                    key.inputs.push(self.counts.value(count, group));
                } else {
                    key.inputs.push(group.number() as u64);
                    key.groups.push(group);
                }
            }
            search.buckets.insert(position, key);
        }
    }

    /// Adds to each key the score of the constraint at `index`, which has no counts. The offers that it
    /// rejects are dropped.
    fn add_scores(
        &mut self,
        offers: &mut KeyedOffers,
        binding: &ConstraintBinding,
        index: usize,
        pending: &PendingJob,
    ) {
        let mut alone = vec![None; index];
        alone.push(Some(binding.clone()));
        let positions = offers.iter().map(|&(position, _)| position).collect();
        let passed = self.filter_and_score(&alone, pending, positions, |_, _| {});
        let mut passed = passed.into_iter().peekable();
        offers.retain_mut(|(position, key)| {
            let scored = passed.next_if(|offer| offer.position == *position);
            key.scores.extend(scored.map(|offer| offer.score));
            scored.is_some()
        });
    }

    /// Adds to each key all that the constraint at `index` sees of the offer, besides its counts.
    fn add_inputs(
        &mut self,
        offers: &mut KeyedOffers,
        binding: &ConstraintBinding,
        index: usize,
        pending: &PendingJob,
    ) {
        let Some(runner) = self.runners.chain(Stage::Constraint).nth(index) else { return };
        for (position, BucketKey { inputs, .. }) in offers {
            inputs.push(runner.agent_handle_for(binding.job, self.context, *position).0.into());
            if binding.interest.projection.totals {
                inputs.push(self.context.awaits_totals(*position).into());
            }
            self.offer_states.add_free(*position, &binding.interest, &pending.job, inputs);
        }
    }
}

impl CountedSearch {
    /// Notes that `count` has changed in each of `groups`.
    fn mark_changed<'a>(&mut self, count: &Count, groups: impl IntoIterator<Item = &'a Group>) {
        for group in groups {
            if count.by.is_per_host() {
                self.changed.extend(self.host_offers.get(group).into_iter().flatten());
            } else {
                self.buckets.mark_group_changed(*group);
            }
        }
    }
}
