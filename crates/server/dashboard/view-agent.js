// One agent: its resources, its tasks, its reservations, and what was done with its last offer.

import { usageBar } from "./charts.js";
import { el } from "./dom.js";
import { formatAttributes, formatQuantities, formatResources, formatTime, sortResources } from "./format.js";
import { facts, jobLink, link, section, small, stateLabel, taskStateLabel, warning } from "./parts.js";
import { pagedTable, table } from "./tables.js";
import { decisionTable } from "./view-decisions.js";

export const agent = {
  title: (page) => page.key,
  load: (api, page) => api.get(`agents/${encodeURIComponent(page.key)}`),
  draw({ agent: details, tasks, moving, reservations, last_decision: lastDecision }, page) {
    const lastDecisions = lastDecision ? [lastDecision] : [];
    return [
      details.state === "lost" && warning("The master has lost this agent."),
      section(null, summary(details), resources(details.resources)),
      tasksSection(tasks, page),
      moving.length > 0 && movingSection(moving),
      reservationsSection(reservations),
      section("Last decision", table(lastDecisions, {
        ...decisionTable({ showsAgent: false }),
        empty: "None. Offers come only while work waits.",
      })),
    ];
  },
};

function summary({ id, hostname, state, cordon, attributes }) {
  return facts({
    "Host": hostname,
    "State": stateLabel(state),
    "Cordoned": cordon && [formatTime(cordon.since), cordon.by && ` by ${cordon.by}`, small(cordon.reason)],
    "Attributes": formatAttributes(attributes),
    "Id": el("code", null, id),
  });
}

function resources(shares) {
  const gauge = (name) => el("div", { key: name }, el("b", null, name), usageBar(name, shares[name]));
  return el("div.gauges", null, sortResources(Object.keys(shares)).map(gauge));
}

function tasksSection(tasks, page) {
  const drainNote = (task) => {
    if (task.stays_because) return `Cannot move: ${task.stays_because}`;
    return task.waits_because && `Not moved yet: ${task.waits_because}`;
  };
  const owner = (task) => {
    if (task.kind === "job") return [jobLink(task.name), small(`instance ${task.instance}`)];
    return [link({ name: "frameworks", params: { filter: task.name } }, task.name), small(task.task_id)];
  };
  const hasPorts = tasks.some((task) => task.ports.length);
  return section("Tasks", pagedTable(page, tasks, {
    headings: ["Task", "State", "Resources", hasPorts && "Ports", "Launched", tasks.some(drainNote) && "In a drain"],
    key: (task) => task.task_id,
    row: (task) => [
      owner(task),
      taskStateLabel(task),
      formatQuantities(task.resources),
      task.ports.join(", "),
      task.launched && formatTime(task.launched),
      drainNote(task),
    ],
    empty: "No job, and no framework behind the gateway, has a task here.",
  }));
}

function movingSection(moving) {
  return section("Moving to other agents", table(moving, {
    headings: ["Job", "Instance", "State"],
    key: ({ job, instance }) => `${instance} ${job}`,
    row: ({ job, instance, message }) => [jobLink(job), instance, message],
  }));
}

function reservationsSection(reservations) {
  return section("Reservations", table(reservations, {
    headings: ["For", "State", "Role", "Resources", "Policy"],
    key: (reservation) => reservation.key,
    row: ({ key, tenant, state, error, role, resources: held, policy }) => [
      tenant ? [jobLink(tenant.job), small(`instance ${tenant.instance}`)] : key,
      [stateLabel(state), small(error)],
      role,
      formatResources(held),
      policy,
    ],
    empty: "haggle has made none here.",
  }));
}
