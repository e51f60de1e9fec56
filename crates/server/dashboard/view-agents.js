// The list of agents, with what is used and reserved on each.

import { legend, usageBar } from "./charts.js";
import { choiceControl, filterControl } from "./controls.js";
import { formatAttributes } from "./format.js";
import { link, section, small, stateLabel } from "./parts.js";
import { filteredTable } from "./tables.js";

const MAX_ROLES_IN_LEGEND = 20;

/** The states that each choice of the control "State" stands for. */
const CHOICES = new Map([
  ["active", ["active"]],
  ["cordoned", ["cordoned", "draining", "drained"]],
  ["out of service", ["inactive", "lost"]],
]);

export const agents = {
  title: () => "Agents",
  controls: [filterControl("host, attribute or role"), choiceControl("State", "state", [...CHOICES.keys()])],
  async load(api) {
    const { body, headers } = await api.getWithHeaders("agents", { lost: true });
    return { all: body, age: Number(headers.get("age")) };
  },
  listAge: ({ age }) => age,
  draw({ all }, page) {
    const allRoles = [...new Set(all.flatMap(roles))].sort();
    const resources = ["cpus", "mem", "disk", "gpus"].filter((name) => all.some((agent) => agent.resources[name]));
    const states = CHOICES.get(page.params.state);
    const byHostname = Map.groupBy(all, (agent) => agent.hostname);
    // Several agents can have one hostname, as when a host has registered again with a new id.
    const keyOf = (agent) => (byHostname.get(agent.hostname).length > 1 ? agent.id : agent.hostname);
    return section(null,
      legend(allRoles.slice(0, MAX_ROLES_IN_LEGEND)),
      small("Solid is in use, and pale is free."),
      filteredTable(page, all, {
        isChosen: (agent) => !states || states.includes(agent.state),
        searchText: (agent) => [agent.hostname, agent.state, formatAttributes(agent.attributes), ...roles(agent)].join(" "),
        headings: ["Agent", "Tasks", ...resources],
        key: (agent) => agent.id,
        row: (agent) => [
          [
            link({ name: "agents", key: keyOf(agent) }, agent.hostname),
            agent.state !== "active" && [" ", stateLabel(agent.state)],
            small(formatAttributes(agent.attributes)),
          ],
          agent.tasks,
          ...resources.map((name) => agent.state !== "lost" && usageBar(name, agent.resources[name])),
        ],
        empty: "The master has no agents.",
      }));
  },
};

function roles(agent) {
  return Object.values(agent.resources).flat().map((share) => share.role);
}
