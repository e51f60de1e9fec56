//! Listing the jobs that match a filter, and counting all of them.

use std::time::Duration;

use haggle_api::{JobFilter, JobOrder, JobSummary, Overview};
use haggle_engine::{JobRecord, Scheduler};
use haggle_model::{JobState, Timestamp};
use haggle_util::RequestError;

/// For how long a job that has ended badly counts as being in trouble.
const TROUBLE_MEMORY: Duration = Duration::from_secs(3600);
/// The most words in a search. Each is looked for in every job.
const MAX_SEARCH_WORDS: usize = 16;

/// Some of the jobs that match a filter.
pub struct JobPage {
    /// The jobs from the filter's `offset` on, up to its `limit`.
    pub jobs: Vec<JobSummary>,
    /// How many jobs match in all.
    pub total: usize,
}

/// The page of jobs that `filter` asks for, and how many jobs match it in all.
pub(super) fn find<'a>(
    scheduler: &'a Scheduler,
    filter: &JobFilter,
    now: Timestamp,
) -> Result<(Vec<&'a JobRecord>, usize), RequestError> {
    let states = filter.states().map_err(RequestError::Unusable)?;
    let search = filter.search.as_deref().unwrap_or_default().to_lowercase();
    let words: Vec<&str> = search.split_whitespace().collect();
    if words.len() > MAX_SEARCH_WORDS {
        return Err(RequestError::Unusable(format!(
            "a search can have at most {MAX_SEARCH_WORDS} words"
        )));
    }
    let is_match = |record: &&JobRecord| {
        let job = &record.desired.job;
        let state = record.state(now);
        (states.is_empty() || states.contains(&state))
            && filter.queue.as_deref().is_none_or(|queue| job.queue().as_str() == queue)
            && filter.owner.as_deref().is_none_or(|owner| job.owner.as_deref() == Some(owner))
            && filter.ended.is_none_or(|ended| state.has_ended() == ended)
            && filter.waiting.is_none_or(|waiting| (record.counts(now).waiting > 0) == waiting)
            && filter.trouble.is_none_or(|trouble| is_in_trouble(record, now) == trouble)
            && has_words(record, state, &words)
    };
    let mut matches: Vec<&JobRecord> = scheduler.jobs().filter(is_match).collect();
    if filter.order == Some(JobOrder::Newest) {
        matches.reverse();
    }
    let total = matches.len();
    let page = matches
        .into_iter()
        .skip(filter.offset.unwrap_or(0))
        .take(filter.limit.unwrap_or(usize::MAX));
    Ok((page.collect(), total))
}

/// Counts the jobs, their instances and their tasks. The cluster is left out.
pub(super) fn overview(scheduler: &Scheduler, now: Timestamp) -> Overview {
    let mut overview = Overview::default();
    for record in scheduler.jobs() {
        overview.jobs.total += 1;
        overview.jobs.trouble += usize::from(is_in_trouble(record, now));
    }
    for record in scheduler.unfinished_jobs() {
        let counts = record.counts(now);
        overview.jobs.active += 1;
        overview.jobs.waiting += usize::from(counts.waiting > 0);
        overview.instances.waiting += u64::from(counts.waiting);
        overview.instances.retrying += u64::from(counts.retrying);
        overview.tasks += record.task_counts();
    }
    overview
}

fn is_in_trouble(record: &JobRecord, now: Timestamp) -> bool {
    record.ended().is_none_or(|ended| now.since(ended) < TROUBLE_MEMORY)
        && record.problem(now).is_some()
}

/// Whether each of `words`, which are in lower case, is in something that a list shows of the job.
fn has_words(record: &JobRecord, state: JobState, words: &[&str]) -> bool {
    if words.is_empty() {
        return true;
    }
    let job = &record.desired.job;
    let fields = [
        job.name.as_str(),
        &job.template.name,
        job.placement.kind.name(),
        state.name(),
        job.owner.as_deref().unwrap_or_default(),
        job.queue().as_str(),
    ];
    let text = fields.join(" ").to_lowercase();
    words.iter().all(|word| text.contains(word))
}
