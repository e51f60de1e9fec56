// One job: its terms, its rollout, why it waits, and its tasks.

import { meter } from "./charts.js";
import { el } from "./dom.js";
import { explanation } from "./explanation.js";
import { formatNumber, formatResources, formatScalar, formatSentence, formatTime } from "./format.js";
import { jobStateLabel, rolloutLabel, taskExceptions } from "./job-parts.js";
import {
  agentLink, facts, jobLink, joined, link, ownerLink, queueLink, section, small, taskStateLabel, warning,
} from "./parts.js";
import { pagedTable, table } from "./tables.js";

export const job = {
  title: (page) => page.key,
  load(api, page) {
    const route = `jobs/${encodeURIComponent(page.key)}`;
    return Promise.all([api.get(route), api.get(`${route}/why`)]);
  },
  draw([details, why], page) {
    return [
      details.problem && warning(formatSentence(details.problem)),
      section(null, summary(details), terms(details)),
      details.rollout && rolloutSection(details),
      section("Why", explanation(why)),
      attemptsSection(details, page),
      details.volumes.length > 0 && volumesSection(details.volumes),
    ];
  },
};

function summary(details) {
  const { tasks, counts, instances } = details;
  const others = ["waiting", "retrying", "finished", "failed", "lost"]
    .filter((state) => counts[state])
    .map((state) => `${formatNumber(counts[state])} ${state}`);
  const running = `${formatNumber(tasks.ready)} of ${formatNumber(instances)} running`;
  return [
    el("p", null, jobStateLabel(details), ": ", joined([running, taskExceptions(tasks), ...others]), "."),
    el("p", null, `Each task needs ${formatResources(details.needs)}.`),
  ];
}

function terms(details) {
  return facts({
    "Owner": details.owner && ownerLink(details.owner),
    "Queue": [queueLink(details.queue), details.preemptible && ", preemptible"],
    "Priority": details.priority,
    "Version": details.version,
    "Restart": [details.restart, details.max_retries !== null && `, up to ${formatNumber(details.max_retries)} times`],
    "Role": details.role,
    "User": details.user,
    "Image": details.image,
    "Health check": details.health_description,
    "Submitted": formatTime(details.submitted),
    "Deadline": details.deadline && formatTime(details.deadline),
    "Ended": details.ended && formatTime(details.ended),
  });
}

function rolloutSection(details) {
  const { rollout, instances, rollback_version: rollbackVersion } = details;
  return section("Rollout",
    el("p", null, rolloutLabel(details)),
    rollout.state !== "complete" && meter(rollout.updated / Math.max(1, instances)),
    rollout.message && el("p", null, formatSentence(rollout.message)),
    small([
      `Started at ${formatTime(rollout.started)}.`,
      rollbackVersion !== null && ` A rollback would go to version ${rollbackVersion}.`,
    ]));
}

function attemptsSection({ name, attempts, attempts_on_record: onRecord, version }, page) {
  const hasPorts = attempts.some((attempt) => attempt.ports.length);
  return section("Attempts",
    pagedTable(page, latestFirst(attempts), {
      headings: ["Instance", "State", version > 1 && "Version", "Agent", hasPorts && "Ports", "Launched", "Output", "Message"],
      key: (attempt) => attempt.task_id,
      row: (attempt) => [
        `${attempt.instance}, attempt ${attempt.attempt}`,
        taskStateLabel(attempt),
        attempt.version,
        agentLink(attempt.hostname),
        attempt.ports.join(", "),
        [formatTime(attempt.launched), small(attempt.ended && `ended ${formatTime(attempt.ended)}`)],
        outputLinks(name, attempt),
        [attempt.message, small(attempt.preempted_for && ["gave way to ", jobLink(attempt.preempted_for.job)])],
      ],
      empty: "None yet.",
    }),
    small(onRecord > attempts.length && `${formatNumber(attempts.length)} of ${formatNumber(onRecord)} attempts are listed.`));
}

/** Each instance's latest attempt, and after all of those the earlier attempts. */
function latestFirst(attempts) {
  const sorted = attempts.toSorted((a, b) => a.instance - b.instance || b.attempt - a.attempt);
  const byInstance = [...Map.groupBy(sorted, (attempt) => attempt.instance).values()];
  return [...byInstance.map(([latest]) => latest), ...byInstance.flatMap(([, ...earlier]) => earlier)];
}

function outputLinks(name, { instance, attempt, sandbox }) {
  const streamLink = (stream) => link({ name: "output", key: name, params: { instance, attempt, stream } }, stream);
  return el("span.links", null,
    streamLink("stdout"), " ", streamLink("stderr"), " ",
    sandbox && el("a", { href: sandbox, rel: "noreferrer" }, "sandbox"));
}

function volumesSection(volumes) {
  return section("Volumes", table(volumes, {
    headings: ["Instance", "Agent", "Size", "Path"],
    key: (volume) => volume.id,
    row: (volume) => [volume.instance, agentLink(volume.hostname), formatScalar("disk", volume.size), volume.path],
  }));
}
