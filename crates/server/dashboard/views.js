// Finds the view for a route. A view is an object with these keys, whose functions are given the `Page`:
//
// - `title(page)`: the heading.
// - `load(api, page)`: fetches the view's data through a `Reader`.
// - `draw(data, page)`: the view's elements.
//
// These are optional:
//
// - `controls`: the controls that are shown above the view.
// - `loadsByParams`: true if `load` reads the params, and so must run again when they change.
// - `listAge(data)`: for how many seconds the daemon has had the data from the master.
// - `memory(page)`: the first value of `page.memory`.
// - `tab`: the name of the tab that the view is under, if that is not the name in its route.
// - `parent(page)`: the `route` and the `text` of the link that is offered if the view's item is gone.

import { el } from "./dom.js";
import { link, section } from "./parts.js";
import { agent } from "./view-agent.js";
import { agents } from "./view-agents.js";
import { decisions } from "./view-decisions.js";
import { framework, frameworks } from "./view-frameworks.js";
import { job } from "./view-job.js";
import { jobs } from "./view-jobs.js";
import { output } from "./view-output.js";
import { overview } from "./view-overview.js";
import { policies } from "./view-policies.js";
import { queues } from "./view-queues.js";

/** The views of routes such as `#jobs`. */
const LISTS = new Map(Object.entries({ overview, agents, jobs, queues, frameworks, decisions, policies }));
/** The views of routes such as `#jobs/NAME`. */
const ITEMS = new Map(Object.entries({ agents: agent, jobs: job, output, frameworks: framework }));

const notFound = {
  title: () => "Not found",
  load: async () => ({}),
  draw: (_, page) => section(null,
    el("p", null, `The dashboard has no page named “${page.name}”.`),
    el("p", null, link({ name: "overview" }, "Go to the overview"))),
};

export function findView({ name, key }) {
  return (key && ITEMS.get(name)) ?? LISTS.get(name) ?? notFound;
}
