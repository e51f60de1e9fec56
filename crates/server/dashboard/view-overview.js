// The first page: what is wrong, how full the cluster is, and what waits.

import { meter, timelinePlot } from "./charts.js";
import { el } from "./dom.js";
import { formatCount, formatNumber, formatPercent, formatScalar, sortResources } from "./format.js";
import { jobStateLabel, runningCount, taskExceptions } from "./job-parts.js";
import { agentLink, jobLink, joined, link, policyWarnings, queueLink, section, small, warning } from "./parts.js";
import { table } from "./tables.js";

/** The most jobs in each of the lists. A link leads to the rest. */
const MAX_JOBS = 8;
const MAX_AGENTS_IN_WARNING = 8;

export const overview = {
  title: () => "Overview",
  load: (api) => Promise.all([
    api.get("status"),
    api.get("overview"),
    api.jobs(MAX_JOBS, { trouble: true, order: "newest" }),
    api.jobs(MAX_JOBS, { waiting: true }),
    api.get("frameworks"),
    api.get("timeline"),
    api.get("policies/history"),
  ]),
  draw([status, totals, inTrouble, waiting, frameworks, timeline, history]) {
    return [
      policyWarnings(status),
      status.warnings.map((text) => warning(text)),
      status.paused && warning("Launching is paused."),
      totals.cluster && agentsWarning(totals.cluster),
      tiles(totals, frameworks),
      section("Capacity", capacity(totals.cluster)),
      inTrouble.total > 0 && troubleSection(inTrouble),
      waitingSection(waiting, totals.instances.retrying),
      section("Offers by outcome", timelinePlot(timeline, history)),
    ];
  },
};

/** Names the agents that are lost or inactive, if there are any. */
function agentsWarning({ agents, out_of_service: hostnames }) {
  const count = agents.lost + agents.inactive;
  if (!count) return null;
  const states = ["lost", "inactive"].filter((state) => agents[state]).map((state) => {
    return `${formatCount(agents[state], "agent")} ${agents[state] === 1 ? "is" : "are"} ${state}`;
  });
  const named = hostnames.slice(0, MAX_AGENTS_IN_WARNING);
  const unnamed = count - named.length;
  const rest = link({ name: "agents", params: { state: "out of service" } }, `${formatNumber(unnamed)} more`);
  return warning(`${states.join(" and ")}: `, joined(named.map(agentLink)), unnamed > 0 && [" and ", rest]);
}

function tiles({ jobs, instances, tasks, cluster }, frameworks) {
  const tile = (number, [singular, plural], detail) => {
    const label = number === 1 ? singular : plural;
    return el("section", { key: plural }, el("b", null, formatNumber(number)), el("span.faint", null, label), small(detail));
  };
  const agentsIn = (state, kind) => {
    return cluster.agents[state] > 0 && el(`span.${kind}`, null, `${formatNumber(cluster.agents[state])} ${state}`);
  };
  return el("div.tiles", null,
    cluster && tile(cluster.agents.active, ["agent active", "agents active"],
      joined([agentsIn("lost", "bad"), agentsIn("inactive", "bad"), agentsIn("cordoned", "caution")])),
    tile(tasks.ready, ["task running", "tasks running"], taskExceptions(tasks)),
    tile(instances.waiting, ["task waiting", "tasks waiting"],
      instances.retrying > 0 && el("span.caution", null, `${formatNumber(instances.retrying)} more to be retried`)),
    tile(jobs.total, ["job or driver", "jobs and drivers"], joined([
      jobs.active < jobs.total && `${formatNumber(jobs.active)} active`,
      jobs.trouble > 0 && el("span.bad", null, `${formatNumber(jobs.trouble)} in trouble`),
    ])),
    tile(frameworks.length, ["gateway framework", "gateway frameworks"]));
}

/** How much of each resource is used on the agents that are connected, by haggle or by any other framework. */
function capacity(cluster) {
  if (!cluster) return el("p.faint", null, "The master has not listed its agents.");
  const { resources } = cluster;
  const names = sortResources(Object.keys(resources)).filter((name) => resources[name].total > 0);
  if (!names.length) return el("p.bad", null, "No agent is connected.");
  const gauge = (name) => {
    const { used, total } = resources[name];
    return el("div", { key: name, role: "group", ariaLabel: name },
      el("div.row.spread", null, el("b", null, name), formatPercent(used / total)),
      meter(used / total),
      small(`${formatScalar(name, used)} of ${formatScalar(name, total)} used`));
  };
  return el("div.gauges", null, names.map(gauge));
}

function troubleSection({ jobs, total }) {
  return section("Jobs in trouble",
    table(jobs, {
      headings: ["Job", "State", "Running", "Problem"],
      key: (job) => job.name,
      row: (job) => [jobLink(job.name), jobStateLabel(job), runningCount(job), job.problem],
    }),
    linkToRest(jobs, total, "in trouble"));
}

function waitingSection({ jobs, total }, retrying) {
  return section("Waiting",
    table(jobs, {
      headings: ["Job", "Queue", "Waiting", "Commonest reason"],
      key: (job) => job.name,
      row: (job) => [jobLink(job.name), queueLink(job.queue), formatNumber(job.counts.waiting), job.why[0]?.message],
      empty: retrying ? `${formatCount(retrying, "task")} will be retried after a back-off.` : "Nothing waits.",
    }),
    linkToRest(jobs, total, "waiting"));
}

/** A link to all `total` jobs of the kind `show`, if there are more than those that are `shown`. */
function linkToRest(shown, total, show) {
  if (total <= shown.length) return null;
  return el("p", null,
    `${formatNumber(total - shown.length)} more. `,
    link({ name: "jobs", params: { show } }, `See all ${formatNumber(total)} jobs ${show}`));
}
