// Bars, legends and the plot of offers.

import { el } from "./dom.js";
import { describeChange, describePolicies, formatCount, formatScalar, formatTime } from "./format.js";
import { small } from "./parts.js";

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

/** Shows which colour stands for each of `names`. */
export function legend(names) {
  const entry = (name) => el("span", null, el("i", { style: colourStyle(name) }), name === "*" ? "unreserved" : name);
  return el("div.legend", null, names.map(entry));
}

/** A bar that is as long as `fraction` of its room, in the colour of `name`. */
export function bar(fraction, name) {
  return el("div.bar", null, el("i", { style: { ...colourStyle(name), width: `${100 * fraction}%` } }));
}

/** A bar across its room, of which `fraction` is filled. */
export function meter(fraction) {
  return el("div.meter", null, el("i", { style: { width: `${100 * Math.min(1, fraction)}%` } }));
}

/** A bar of what is used and free of one of an agent's resources, coloured by the role of each share. */
export function usageBar(resource, shares = []) {
  const total = sum(shares.map((share) => share.total));
  if (!total) return el("span.faint", null, "none");
  const free = total - sum(shares.map((share) => share.used));

  const segment = (role, amount, kind) => {
    if (amount <= 0) return null;
    const title = `${role}: ${formatScalar(resource, amount)} ${kind}`;
    return el(`i.${kind}`, { style: { ...colourStyle(role), "flex-grow": amount / total }, title });
  };
  const segments = shares.map((share) => [
    segment(share.role, share.used, "used"),
    segment(share.role, share.total - share.used, "free"),
  ]);
  const reserved = shares
    .filter((share) => share.role !== "*")
    .map((share) => `; ${formatScalar(resource, share.total)} for ${share.role}`);
  return [
    el("div.bar", null, segments),
    small(`${formatScalar(resource, free)} of ${formatScalar(resource, total)} free${reserved.join("")}`),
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
    const percent = (100 * (Date.parse(swap.time) - start)) / duration;
    const title = `${describeChange(swap)}: ${describePolicies(swap)}`;
    const isLatest = index === swaps.length - 1;
    const label = isLatest && describeChange(swap);
    // The label goes on the side of the line that has more room.
    if (percent < 50) return el("mark.early", { style: { left: `${percent}%` }, title }, label);
    return el("mark", { style: { right: `${100 - percent}%` }, title }, label);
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

/** A style with the colour of an outcome, a cause or a role. A name keeps its colour until a reload. */
function colourStyle(name) {
  if (!assignedColours.has(name)) {
    const nextInPalette = PALETTE[assignedColours.size % PALETTE.length];
    assignedColours.set(name, Object.hasOwn(FIXED_COLOURS, name) ? FIXED_COLOURS[name] : nextInPalette);
  }
  return { "--colour": assignedColours.get(name) };
}

/** The sum of an array of numbers. */
function sum(numbers) {
  return numbers.reduce((total, number) => total + number, 0);
}
