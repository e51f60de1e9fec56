// Why a job waits, or which offers a framework is shown.

import { bar } from "./charts.js";
import { el } from "./dom.js";
import { formatCount, formatQuantities, formatTime, formatValue } from "./format.js";
import { small } from "./parts.js";

/** The answer of a `why` route: its summary, and a bar for each reason with the agents that it rules out. */
export function explanation({ summary, steps: reasons, sharing, next_expiry: nextExpiry }) {
  const mostAgents = Math.max(1, ...reasons.map((reason) => reason.offers));
  const line = (reason) => el("div.reason", { key: reason.message },
    el("div", null,
      bar(reason.offers / mostAgents, reason.cause),
      small(reason.offers ? formatCount(reason.offers, "agent") : "always")),
    el("div", null, reason.message, small(exampleAgents(reason))));
  return [
    el("p", null, summary),
    reasons.map(line),
    sharing && queueWait(sharing),
    small(nextExpiry && `The next refusal expires at ${formatTime(nextExpiry)}.`),
  ];
}

/** What a job's queue has to do with its wait, and who holds what it waits for. */
function queueWait({ notes, holders }) {
  const held = holders.map((holder) => `${holder.name} (${formatQuantities(holder.holds)})`);
  return [notes.map((note) => el("p", null, note)), small(held.length > 0 && `Most is held by ${held.join(", ")}.`)];
}

/** Names a few of the agents that `reason` rules out. For a shortage, it adds what each one has. */
function exampleAgents(reason) {
  if (!reason.agents.length) return null;
  if (reason.cause !== "resources") {
    return `such as: ${reason.agents.map((agent) => agent.hostname).join(", ")}`;
  }
  const nearest = reason.agents.map((agent) => `${agent.hostname} has ${offeredAmount(agent, reason.resource)}`);
  return `nearest: ${nearest.join(", ")}`;
}

/** What an agent has of the resource that a job is short of. Sizes stay in MiB, as in the reason's message. */
function offeredAmount({ offered, unusable }, resource) {
  const format = (amount) => (resource === "mem" || resource === "disk" ? `${amount} MiB` : formatValue(amount));
  if (!unusable) return offered ? format(offered) : "none";
  const usable = offered ? `${format(offered)} usable and ` : "";
  return `${usable}${format(unusable)} unusable`;
}
