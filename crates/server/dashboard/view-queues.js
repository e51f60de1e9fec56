// The queues by which teams share the cluster: their terms, what they use, and what waits in them.

import { meter } from "./charts.js";
import { filterControl } from "./controls.js";
import { el } from "./dom.js";
import { formatDuration, formatNumber, formatPercent, formatQuantities, sortResources } from "./format.js";
import { agentLink, jobLink, joined, link, queueLink, section, small } from "./parts.js";
import { filteredTable } from "./tables.js";

export const queues = {
  title: () => "Queues",
  controls: [filterControl("name or role")],
  load: (api) => api.get("queues"),
  draw(all, page) {
    return section(null,
      filteredTable(page, all, {
        searchText: (queue) => [queue.name, queue.role].join(" "),
        headings: ["Queue", "Share", "Uses", "Guarantee", "Limit", "Running", "Waiting", "Largest users"],
        key: (queue) => queue.name,
        row: (queue) => [
          [queueLink(queue.name), small([`weight ${queue.weight}`, queue.role && `, role ${queue.role}`])],
          [meter(queue.share), small(share(queue))],
          amounts(queue.used, "nothing"),
          amounts(queue.guarantee, "none"),
          amounts(queue.limit, "none"),
          formatNumber(queue.running),
          waiting(queue),
          joined(queue.holders.map(holderLink)),
        ],
        empty: "There are no queues.",
      }),
      small("A queue's share is the largest fraction that it uses of any one of the cluster's resources."),
      small("Its fair share is its weight as a fraction of the weights of all the queues that have work."));
  },
};

function share(queue) {
  return [formatPercent(queue.share), queue.fair_share > 0 && `, fair share ${formatPercent(queue.fair_share)}`];
}

/** One line for each resource in `quantities`, or the text `none`. */
function amounts(quantities, none) {
  const names = sortResources(Object.keys(quantities));
  if (!names.length) return el("span.faint", null, none);
  return names.map((name) => el("div", null, formatQuantities({ [name]: quantities[name] })));
}

/** How many tasks wait and for how long, and where preemption makes room for them. */
function waiting(queue) {
  if (!queue.waiting) return 0;
  const claim = ({ job, hostname, kind }) => {
    return small([kind === "preempt" ? "preempting on " : "keeping ", agentLink(hostname), " for ", jobLink(job)]);
  };
  return [
    link({ name: "jobs", params: { queue: queue.name, show: "waiting" } }, formatNumber(queue.waiting)),
    small(`for up to ${formatDuration(queue.longest_wait_seconds)}`),
    queue.claims.map(claim),
  ];
}

function holderLink({ name, kind }) {
  return kind === "job" ? jobLink(name) : link({ name: "frameworks", params: { filter: name } }, name);
}
