// The list of jobs. The daemon filters and pages it, since it may have tens of thousands that have ended.

import { choiceControl, filterControl } from "./controls.js";
import { el } from "./dom.js";
import { formatNumber } from "./format.js";
import { jobStateLabel, rolloutLabel, runningCount } from "./job-parts.js";
import { jobLink, joined, link, ownerLink, queueLink, section, small } from "./parts.js";
import { ROWS_PER_PAGE, pageOffset, pager, table } from "./tables.js";

/** The API's filter for each choice of the control "Show". */
const CHOICES = new Map([
  ["active", { ended: false }],
  ["waiting", { waiting: true }],
  ["in trouble", { trouble: true }],
  ["ended", { ended: true }],
]);

export const jobs = {
  title: () => "Jobs",
  controls: [filterControl("name, state, owner or queue"), choiceControl("Show", "show", [...CHOICES.keys()])],
  loadsByParams: true,
  async load(api, { params }) {
    const filters = { search: params.filter, queue: params.queue, owner: params.owner, ...CHOICES.get(params.show) };
    const loadFrom = async (offset) => {
      return { offset, ...(await api.jobs(ROWS_PER_PAGE, { ...filters, order: "newest", offset })) };
    };
    const list = await loadFrom(pageOffset(params));
    const isPastTheEnd = list.offset > 0 && !list.jobs.length;
    const isFiltered = Object.values(filters).some((value) => value !== undefined);
    return { isFiltered, ...(isPastTheEnd ? await loadFrom(pageOffset(params, list.total)) : list) };
  },
  draw({ jobs: shown, offset, total, isFiltered }, page) {
    const hasOwners = shown.some((job) => job.owner);
    return section(null,
      scopeNote(page.params),
      table(shown, {
        headings: ["Job", "State", "Queue", hasOwners && "Owner", "Running", "Waiting", "Problem or reason"],
        key: (job) => job.name,
        row: (job) => [
          [jobLink(job.name), small(job.kind !== "job" && job.task_name)],
          [jobStateLabel(job), job.rollout && job.rollout.state !== "complete" && small(rolloutLabel(job))],
          queueLink(job.queue),
          job.owner && ownerLink(job.owner),
          runningCount(job),
          formatNumber(job.counts.waiting + job.counts.retrying),
          [job.problem && el("div.bad", null, job.problem), job.why[0]?.message],
        ],
        empty: isFiltered ? "Nothing matches the filter." : "There are no jobs.",
      }),
      pager(page, offset, total));
  },
};

/** Says that only the jobs of one queue or owner are listed, with a link that lifts that. */
function scopeNote({ queue, owner, filter, show }) {
  if (!queue && !owner) return null;
  const scope = joined([queue && ["in the queue ", el("b", null, queue)], owner && ["owned by ", el("b", null, owner)]]);
  return el("p", null, "Only jobs ", scope, ". ", link({ name: "jobs", params: { filter, show } }, "Show all jobs"));
}
