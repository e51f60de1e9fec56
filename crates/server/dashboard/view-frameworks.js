// The frameworks behind the gateway, and what one of them is shown.

import { filterControl } from "./controls.js";
import { el } from "./dom.js";
import { explanation } from "./explanation.js";
import { formatScalar, formatTime } from "./format.js";
import { link, section, small } from "./parts.js";
import { filteredTable } from "./tables.js";

export const frameworks = {
  title: () => "Frameworks",
  controls: [filterControl("name, role or queue")],
  load: (api) => api.get("frameworks"),
  draw(allFrameworks, page) {
    return section(null, filteredTable(page, allFrameworks, {
      searchText: (framework) => [framework.name, ...framework.roles, framework.queue].join(" "),
      headings: ["Framework", "Rule", "Queue", "Tasks", "cpus", "mem", "Offers", "State"],
      key: (framework) => framework.id,
      row: (framework) => [
        [
          link({ name: "frameworks", key: framework.id }, framework.name || framework.id),
          small(`${framework.protocol}, role ${framework.roles.join(", ")}`),
        ],
        framework.rule ?? "none",
        framework.queue ?? "none",
        framework.tasks,
        usedOfCap(framework, "cpus"),
        usedOfCap(framework, "mem"),
        framework.offers,
        connectionLabel(framework),
      ],
      empty: "No framework is behind the gateway.",
    }));
  },
};

export const framework = {
  title: (page) => page.key,
  load: (api, { key }) => Promise.all([api.get(`frameworks/${encodeURIComponent(key)}/why`), api.get("frameworks")]),
  draw([why, allFrameworks], page) {
    const name = allFrameworks.find((candidate) => candidate.id === page.key)?.name;
    return section(`What ${name || "it"} sees`, explanation(why));
  },
};

/** How much of a resource a framework uses, and its cap if it has one. */
function usedOfCap(framework, resource) {
  const used = formatScalar(resource, framework.used[resource]);
  const cap = framework.caps[resource];
  return cap === null ? used : `${used} of ${formatScalar(resource, cap)}`;
}

function connectionLabel(framework) {
  if (framework.teardown) {
    return el("span.bad", null, `gone; torn down at ${formatTime(framework.teardown)} unless another scheduler has it`);
  }
  if (framework.trouble) return el("span.bad", null, framework.trouble);
  return el("span.good", null, "connected");
}
