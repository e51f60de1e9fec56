// The small elements that several views are built from.

import { el } from "./dom.js";
import { formatRoute } from "./route.js";

/** The class that colours each state of a job, a task, an agent or a reservation. Other states are not coloured. */
const STATE_CLASSES = {
  running: "good",
  finished: "good",
  active: "good",
  held: "good",
  retrying: "caution",
  cordoned: "caution",
  draining: "caution",
  drained: "caution",
  failed: "bad",
  lost: "bad",
  unreachable: "bad",
  unhealthy: "bad",
  inactive: "bad",
  orphaned: "bad",
};

/** A line of small print, or nothing if `content` is falsy. */
export function small(content) {
  return content ? el("small", null, content) : null;
}

/** A card, with a heading unless `title` is null. */
export function section(title, ...body) {
  return el("section", { key: title }, title && el("h2", null, title), body);
}

export function warning(...content) {
  return el("p.warning", null, content);
}

/** The warnings about policies that both the status and the list of policies carry. */
export function policyWarnings({ quarantined, config_errors: configErrors }) {
  const quarantineWarning = ({ policy, stage, fell_back: fellBack, fault }) => {
    const effect = fellBack ? "went back to its earlier policies" : "fails closed";
    return warning(`${policy} is in quarantine, and the ${stage} stage ${effect}: ${fault}`);
  };
  return [quarantined.map(quarantineWarning), configErrors.map((error) => warning(`Not applied: ${error}`))];
}

/** Labelled values, from an object of them by label. Values that are null, undefined or false are left out. */
export function facts(values) {
  const fact = ([label, value]) => el("div", { key: label }, el("dt", null, label), el("dd", null, value));
  return el("dl", null, Object.entries(values).filter(([, value]) => value || value === 0).map(fact));
}

/** The items with `separator` between them. Falsy items are left out. */
export function joined(items, separator = ", ") {
  return items.filter(Boolean).map((item, index) => [index > 0 && separator, item]);
}

/** A link to a route of the dashboard. */
export function link(route, text) {
  return el("a", { href: formatRoute(route) }, text);
}

export function jobLink(name) {
  return link({ name: "jobs", key: name }, name);
}

export function agentLink(hostname) {
  return link({ name: "agents", key: hostname }, hostname);
}

/** A link to the jobs of a queue. */
export function queueLink(queue) {
  return link({ name: "jobs", params: { queue } }, queue);
}

/** A link to the jobs that were submitted with the token named `owner`. */
export function ownerLink(owner) {
  return link({ name: "jobs", params: { owner } }, owner);
}

/** A state, coloured if it is good or bad. `text` is shown in its place if it is given. */
export function stateLabel(state, text = state) {
  return el(`span.state.${STATE_CLASSES[state] ?? "plain"}`, null, text);
}

/** The state of a task. One that runs and fails its health check is unhealthy. */
export function taskStateLabel({ state, healthy }) {
  if (state !== "running" || healthy === null) return stateLabel(state);
  return healthy ? [stateLabel(state), small("healthy")] : stateLabel("unhealthy");
}
