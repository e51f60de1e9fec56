// What was done with the latest offers.

import { choiceControl, filterControl, pauseControl } from "./controls.js";
import { el } from "./dom.js";
import { formatTime } from "./format.js";
import { agentLink, section, small } from "./parts.js";
import { filteredTable } from "./tables.js";

export const decisions = {
  title: () => "Decisions",
  controls: [
    filterControl("agent, job or reason"),
    choiceControl("Outcome", "outcome", ["launched", "declined", "shown", "converted"]),
    pauseControl,
  ],
  load: (api) => api.get("decisions"),
  draw(all, page) {
    const { outcome } = page.params;
    return section(null, filteredTable(page, all, {
      ...decisionTable({ showsAgent: true }),
      isChosen: (decision) => !outcome || decision.outcome === outcome,
      searchText: (decision) => `${decision.hostname} ${decision.role} ${decision.detail}`,
      empty: "No decisions. Offers come only while work waits.",
    }));
  },
};

/** The headings, keys and rows of a table of decisions. */
export function decisionTable({ showsAgent }) {
  return {
    headings: ["Time", showsAgent && "Agent", !showsAgent && "Role", "Outcome", "Refused", "Detail"],
    key: (decision) => decision.offer_id,
    row: (decision) => [
      formatTime(decision.time),
      [agentLink(decision.hostname), small(decision.role && `role ${decision.role}`)],
      decision.role,
      el(decision.outcome === "declined" ? "span.plain" : "span.good", null, decision.outcome),
      decision.refuse_seconds !== null && `${decision.refuse_seconds} s`,
      decision.detail,
    ],
  };
}
