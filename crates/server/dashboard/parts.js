// The elements that the views are built from. Text only ever becomes a text node, so a name from the
// cluster cannot inject markup.

import { describeChange, describePolicies, formatCount, formatNumber, formatTime, formatValue } from "./format.js";

const ROWS_PER_PAGE = 50;

/** The colours of the commonest outcomes and causes, and of the unreserved role. */
const FIXED_COLOURS = {
  launched: "#2a9d5c",
  fits: "#2a9d5c",
  shown: "#13a0a0",
  fault: "#d9372a",
  constraint: "#e08a1e",
  resources: "#2f7ed8",
  cap: "#9a5fd0",
  "no-work": "#9aa4b0",
  "*": "#66717e",
};
/** The colours that other names are given in turn. */
const PALETTE = ["#2f7ed8", "#e08a1e", "#9a5fd0", "#13a0a0", "#d1588f", "#8a9a1b", "#a56a48"];
const assignedColours = new Map();

/**
 * Creates an element.
 *
 * `tag` may have classes, as in "div.row". `properties` are assigned to the element, except that `style`
 * holds CSS properties and `attributes` holds attributes. `children` may be nested arrays. Falsy ones other
 * than 0 are left out, so `condition && child` adds a child conditionally.
 */
export function el(tag, properties, ...children) {
  const [name, ...classes] = tag.split(".");
  const { style = {}, attributes = {}, ...rest } = properties ?? {};
  const element = Object.assign(document.createElement(name), rest);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(style)) element.style.setProperty(key, value);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

/** A style with the colour of an outcome, a cause or a role. A name keeps its colour until a reload. */
export function colourStyle(name) {
  if (!assignedColours.has(name)) {
    const nextInPalette = PALETTE[assignedColours.size % PALETTE.length];
    assignedColours.set(name, Object.hasOwn(FIXED_COLOURS, name) ? FIXED_COLOURS[name] : nextInPalette);
  }
  return { "--colour": assignedColours.get(name) };
}

/** A line of small print, or nothing if `text` is falsy. */
export function small(text) {
  return text ? el("small", null, text) : null;
}

/** A card, with a heading unless `title` is null. */
export function section(title, ...body) {
  return el("section", null, title && el("h2", null, title), body);
}

/** A link to the page of one item of a view, such as one job. Its id lets it keep the focus in a redraw. */
export function detailLink(view, key, text) {
  return el("a", { href: `#${view}/${encodeURIComponent(key)}`, id: `${view}/${key}` }, text);
}

/** Shows which colour stands for each of `names`. */
export function legend(names) {
  const entry = (name) => el("span", null, el("i", { style: colourStyle(name) }), name === "*" ? "unreserved" : name);
  return el("div.legend", null, names.map(entry));
}

/** A table, or the text `empty` if there are no rows. */
export function table(headings, rows, empty) {
  if (!rows.length) return el("p.faint", null, empty);
  // On a narrow screen, each cell shows its heading from `data-label`.
  const cell = (content, column) => el("td", { attributes: { "data-label": headings[column] } }, el("div", null, content));
  return el("table", null,
    el("thead", null, el("tr", null, headings.map((heading) => el("th", { scope: "col" }, heading)))),
    el("tbody", null, rows.map((row) => el("tr", null, row.map(cell)))));
}

/**
 * A table of one page of the `items` that match the filter in `state`, so that thousands of items cost no
 * more to draw than fifty. `searchText` gives the text that an item is matched by, and `row` its cells.
 */
export function pagedTable(state, items, { searchText, headings, row, empty }) {
  const words = (state.filter ?? "").toLowerCase().split(" ").filter(Boolean);
  const matching = items.filter((item) => words.every((word) => searchText(item).toLowerCase().includes(word)));
  const lastPage = Math.max(0, Math.ceil(matching.length / ROWS_PER_PAGE) - 1);
  const page = Math.min(state.page ?? 0, lastPage);
  const start = page * ROWS_PER_PAGE;
  const end = Math.min(matching.length, start + ROWS_PER_PAGE);

  const pageButton = (label, target) => {
    const disabled = target < 0 || target > lastPage;
    return el("button", { id: label, disabled, onclick: () => state.set({ page: target }) }, label);
  };
  const position = `${start + 1} to ${end} of ${formatNumber(matching.length)}`;
  return [
    table(headings, matching.slice(start, end).map(row), items.length ? "Nothing matches the filter." : empty),
    lastPage > 0 && el("div.row", null, pageButton("Previous", page - 1), position, pageButton("Next", page + 1)),
  ];
}

/** The answer of a `why` route: its summary, and a bar for each reason with the agents that it rules out. */
export function explanation({ summary, steps: reasons, next_expiry: nextExpiry }) {
  const mostAgents = Math.max(1, ...reasons.map((reason) => reason.offers));
  const line = (reason) => {
    const width = `${(100 * reason.offers) / mostAgents}%`;
    const bar = el("div.bar", null, el("i", { style: { ...colourStyle(reason.cause), width } }));
    return el("div.reason", null,
      el("div", null, bar, small(reason.offers ? formatCount(reason.offers, "agent") : "always")),
      el("div", null, reason.message, small(exampleAgents(reason))));
  };
  return [
    el("p", null, summary),
    reasons.map(line),
    small(nextExpiry && `The next refusal expires at ${formatTime(nextExpiry)}.`),
  ];
}

/** A plot of offers by outcome, with a stacked bar for each interval and a mark at each swap in `changes`. */
export function timelinePlot({ seconds, buckets }, changes) {
  const offersIn = (bucket) => sum(Object.values(bucket.offers));
  const tallest = Math.max(1, ...buckets.map(offersIn));
  const start = Date.parse(buckets[0].time);
  const duration = buckets.length * seconds * 1000;

  const stackedBar = (bucket) => {
    const counts = Object.entries(bucket.offers);
    const title = `${formatTime(bucket.time)} ${counts.map((count) => count.join(" ")).join(", ")}`;
    const segments = counts.map(([outcome, offers]) => el("i", { style: { ...colourStyle(outcome), "flex-grow": offers } }));
    return el("div", { style: { height: `${(100 * offersIn(bucket)) / tallest}%` }, title }, segments);
  };

  const swaps = changes.filter((change) => Date.parse(change.time) >= start && change.scope !== "shadow");
  const mark = (swap, index) => {
    const right = `${100 - (100 * (Date.parse(swap.time) - start)) / duration}%`;
    const title = `${describeChange(swap)}: ${describePolicies(swap)}`;
    const isLatest = index === swaps.length - 1;
    return el("mark", { style: { right }, title }, isLatest && describeChange(swap));
  };

  const offerCount = formatCount(sum(buckets.map(offersIn)), "offer");
  const label = `${offerCount} and ${formatCount(swaps.length, "swap")} since ${formatTime(start)}`;
  const outcomes = new Set(buckets.flatMap((bucket) => Object.keys(bucket.offers)));
  return [
    el("div.plot", { attributes: { role: "img", "aria-label": label } }, buckets.map(stackedBar), swaps.map(mark)),
    el("div.row.axis", null,
      el("span", null, formatTime(start)),
      el("span", null, `tallest: ${formatCount(tallest, "offer")} in ${seconds} s`),
      el("span", null, formatTime(start + duration))),
    legend([...outcomes].sort()),
  ];
}

/** The sum of an array of numbers. */
export function sum(numbers) {
  return numbers.reduce((total, number) => total + number, 0);
}

/** Names a few of the agents that `reason` rules out. For a shortage, it adds what each one has. */
function exampleAgents(reason) {
  if (!reason.agents.length) return null;
  if (reason.cause !== "resources") {
    return `such as: ${reason.agents.map((agent) => agent.hostname).join(", ")}`;
  }
  return `nearest: ${reason.agents.map((agent) => `${agent.hostname} has ${offeredAmount(agent)}`).join(", ")}`;
}

/** What an agent has of the resource that a job is short of. */
function offeredAmount({ offered, unusable }) {
  if (!unusable) return formatValue(offered ?? "none");
  const usable = offered ? `${formatValue(offered)} usable and ` : "";
  return `${usable}${formatValue(unusable)} unusable`;
}
