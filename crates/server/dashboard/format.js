// Turns values from the API into text.

/** A number with thousands separators and at most two decimals. */
export function formatNumber(number) {
  return number.toLocaleString("en", { maximumFractionDigits: 2 });
}

/** A number with its noun, such as "1 agent" or "2 agents". */
export function formatCount(number, noun) {
  return `${formatNumber(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/** A fraction as a whole percentage. Only all is 100%, and only nothing is 0%. */
export function formatPercent(fraction) {
  const percent = Math.round(100 * fraction);
  return `${fraction > 0 && fraction < 1 ? Math.min(99, Math.max(1, percent)) : percent}%`;
}

/** A message of the API, which is in lower case and has no full stop, as a sentence. */
export function formatSentence(message) {
  const text = message.startsWith("haggle") ? message : message.charAt(0).toUpperCase() + message.slice(1);
  return /[.?!]$/.test(text) ? text : `${text}.`;
}

/**
 * The time of day in the browser's zone, with the date unless it is today. `time` is in RFC 3339, or in
 * milliseconds since the epoch.
 */
export function formatTime(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? date.toLocaleTimeString("en-GB") : date.toLocaleString("en-GB");
}

/** A length of time in its largest fitting unit, such as "40 s", "12 min" or "3.5 h". */
export function formatDuration(seconds) {
  if (seconds < 120) return `${Math.floor(seconds)} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return `${formatNumber(Math.floor(seconds / 360) / 10)} h`;
}

/** A number of bytes in its largest fitting unit, such as "256 MiB" or "1.5 GiB". */
export function formatBytes(bytes) {
  const units = ["bytes", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.max(0, units.findLastIndex((_, index) => bytes >= 1024 ** index));
  return `${formatNumber(Math.round((10 * bytes) / 1024 ** power) / 10)} ${units[power]}`;
}

/** An amount or an attribute as people write it: `0.5`, `[31000-31009]`, `1-4` or `1+`. */
export function formatValue(value) {
  if (Array.isArray(value)) {
    const items = value.map((item) => (Array.isArray(item) ? item.join("-") : item));
    return `[${items.join(",")}]`;
  }
  if (value?.min === undefined) return `${value}`;
  return value.max === null ? `${value.min}+` : `${value.min}-${value.max}`;
}

/** An agent's attributes, such as "rack:a cores:8". */
export function formatAttributes(attributes) {
  return Object.entries(attributes).map(([name, value]) => `${name}:${formatValue(value)}`).join(" ");
}

/** An amount of the named scalar resource. Memory and disk come in MiB, and are shown with a unit. */
export function formatScalar(resource, amount) {
  if (resource !== "mem" && resource !== "disk") return amount.toLocaleString("en", { maximumFractionDigits: 3 });
  return amount === 0 ? "0 MiB" : formatBytes(amount * 1024 ** 2);
}

/** Amounts by resource, such as `{ cpus: 2, mem: 512 }`, as "2 cpus, 512 MiB mem". */
export function formatQuantities(quantities) {
  const names = sortResources(Object.keys(quantities));
  return formatResources(names.map((name) => ({ name, amount: quantities[name] })));
}

/** What a task needs or a reservation holds, such as "1 to 4 cpus, 256 MiB mem, ports (any, 8080)". */
export function formatResources(resources) {
  return resources.map(formatResource).join(", ");
}

/** The names of resources, with the usual ones first and a site's own in alphabetical order. */
export function sortResources(names) {
  const usual = ["cpus", "mem", "disk", "gpus"];
  return [...usual.filter((name) => names.includes(name)), ...names.filter((name) => !usual.includes(name)).sort()];
}

/** The start of a component's SHA-256, which is enough to tell versions apart. */
export function shortDigest(digest) {
  return digest.slice(0, 12);
}

/** What an entry of the history did, such as "rollback decline". */
export function describeChange(change) {
  return `${change.action} ${change.stage ?? change.scope}`;
}

/** A policy with its digest, its settings and its signer. */
export function describePolicy({ name, digest, settings, signer }) {
  // The history does not keep long settings.
  const json = JSON.stringify(settings ?? "…");
  const parts = [`${name}@${shortDigest(digest)}`, json !== "{}" && json, signer && `signed by ${signer}`];
  return parts.filter(Boolean).join(" ");
}

/** The policies that were in place after an entry of the history, or else the rules or the queues. */
export function describePolicies(change) {
  return change.policies.map(describePolicy).join(", ") || (change.after ?? "");
}

function formatResource({ name, amount, volume }) {
  if (volume) return amount === null ? `volume ${volume}` : `${formatScalar("disk", amount)} volume`;
  if (amount === null) return `any ${name}`;
  if (amount === 1 && (name === "cpus" || name === "gpus")) return `1 ${name.slice(0, -1)}`;
  if (typeof amount === "number") return `${formatScalar(name, amount)} ${name}`;
  if (!Array.isArray(amount)) {
    const least = formatScalar(name, amount.min);
    return amount.max === null ? `at least ${least} ${name}` : `${least} to ${formatScalar(name, amount.max)} ${name}`;
  }
  return `${name} (${amount.map(formatListItem).join(", ")})`;
}

/** One item of a list of numbers or words. A pair is a range, and 0 asks for any number. */
function formatListItem(item) {
  if (!Array.isArray(item)) return item === 0 ? "any" : item;
  return item[0] === item[1] ? item[0] : item.join("-");
}
