// What the views are made of. Text only ever becomes a text node, so no name can be markup.

const PAGE = 50;
const PALETTE = ["#2f7ed8", "#e08a1e", "#9a5fd0", "#13a0a0", "#d1588f", "#8a9a1b", "#a56a48"];
const FIXED = { launched: "#2a9d5c", fits: "#2a9d5c", shown: "#13a0a0", fault: "#d9372a", constraint: "#e08a1e", resources: "#2f7ed8", cap: "#9a5fd0", "no-work": "#9aa4b0", "*": "#66717e" };
const assigned = new Map();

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

export function colour(name) {
  if (!assigned.has(name)) assigned.set(name, Object.hasOwn(FIXED, name) ? FIXED[name] : PALETTE[assigned.size % PALETTE.length]);
  return { "--colour": assigned.get(name) };
}

export const number = (value) => value.toLocaleString("en", { maximumFractionDigits: 2 });
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const value = (it) => (Array.isArray(it) ? `[${it.map((item) => [item].flat().join("-"))}]` : it?.min === undefined ? `${it}` : `${it.min}${it.max === null ? "+" : `-${it.max}`}`);
export const deed = (it) => `${it.action} ${it.stage ?? it.scope}`;
export const mentions = (it) => it.policies.map(({ name, digest, settings }) => `${name}@${digest.slice(0, 12)} ${JSON.stringify(settings ?? "…").replace(/^\{\}$/, "")}`.trim()).join(", ");
export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");
export const small = (text) => (text ? el("small", null, text) : null);
export const section = (title, ...body) => el("section", null, title && el("h2", null, title), body);
export const link = (view, key, text) => el("a", { href: `#${view}/${encodeURIComponent(key)}`, id: `${view}/${key}` }, text);
export const key = (names) => el("div.key", null, names.map((name) => el("span", null, el("i", { style: colour(name) }), name === "*" ? "unreserved" : name)));

export function table(headings, rows, empty) {
  if (!rows.length) return el("p.faint", null, empty);
  const cell = (content, column) => el("td", { attributes: { "data-label": headings[column] } }, el("div", null, content));
  return el("table", null,
    el("thead", null, el("tr", null, headings.map((heading) => el("th", { scope: "col" }, heading)))),
    el("tbody", null, rows.map((row) => el("tr", null, row.map(cell)))));
}

/** One page of the `items` that match the filter, so that thousands cost no more than fifty. */
export function paged(state, items, { text, headings, row, empty }) {
  const words = (state.filter ?? "").toLowerCase().split(" ").filter(Boolean);
  const matching = words.length ? items.filter((item) => words.every((word) => text(item).toLowerCase().includes(word))) : items;
  const last = Math.max(0, Math.ceil(matching.length / PAGE) - 1);
  const page = Math.min(state.page ?? 0, last);
  const turn = (id, to) => el("button", { id, disabled: to < 0 || to > last, onclick: () => state.set({ page: to }) }, id);
  return [
    table(headings, matching.slice(page * PAGE, (page + 1) * PAGE).map(row), items.length ? "Nothing matches the filter." : empty),
    last > 0 && el("div.row", null, turn("Previous", page - 1), `${page * PAGE + 1} to ${Math.min(matching.length, (page + 1) * PAGE)} of ${number(matching.length)}`, turn("Next", page + 1)),
  ];
}

/** What an agent has of the resource that a job is short of. */
function miss({ offered, unusable }) {
  if (!unusable) return value(offered ?? "none");
  return `${offered ? `${value(offered)} usable and ` : ""}${value(unusable)} unusable`;
}

export function funnel({ summary, steps, next_expiry }) {
  const most = Math.max(1, ...steps.map((step) => step.offers));
  const line = (step) => el("div.step", null,
    el("div", null, el("div.bar", null, el("i", { style: { ...colour(step.cause), width: `${(100 * step.offers) / most}%` } })), small(step.offers ? count(step.offers, "agent") : "always")),
    el("div", null, step.message, small(step.agents.length && `${step.cause === "resources" ? "nearest" : "such as"}: ${step.agents.map((it) => it.hostname + (step.cause === "resources" ? ` has ${miss(it)}` : "")).join(", ")}`)));
  return [el("p", null, summary), steps.map(line), small(next_expiry && `The next refusal expires at ${clock(next_expiry)}.`)];
}

/** Offers by outcome, a stack for each interval, with a mark at each change of policy. */
export function plot({ seconds, buckets }, changes) {
  const total = (bucket) => Object.values(bucket.offers).reduce((sum, it) => sum + it, 0);
  const most = Math.max(1, ...buckets.map(total));
  const start = Date.parse(buckets[0].time);
  const span = buckets.length * seconds * 1000;
  const stack = (bucket) => el("div", { style: { height: `${(100 * total(bucket)) / most}%` }, title: `${clock(bucket.time)} ${Object.entries(bucket.offers).map((it) => it.join(" ")).join(", ")}` },
    Object.entries(bucket.offers).map(([outcome, offers]) => el("i", { style: { ...colour(outcome), "flex-grow": offers } })));
  const swaps = changes.filter((it) => Date.parse(it.time) >= start && it.scope !== "shadow");
  const mark = (it, position) => el("mark", { style: { right: `${100 - (100 * (Date.parse(it.time) - start)) / span}%` }, title: `${deed(it)}: ${mentions(it)}` }, position === swaps.length - 1 && deed(it));
  const sum = buckets.reduce((all, it) => all + total(it), 0);
  return [
    el("div.plot", { attributes: { role: "img", "aria-label": `${count(sum, "offer")} and ${count(swaps.length, "swap")} since ${clock(start)}` } }, buckets.map(stack), swaps.map(mark)),
    el("div.row.axis", null, el("span", null, clock(start)), el("span", null, `tallest: ${count(most, "offer")} in ${seconds} s`), el("span", null, clock(start + span))),
    key([...new Set(buckets.flatMap((it) => Object.keys(it.offers)))].sort()),
  ];
}
