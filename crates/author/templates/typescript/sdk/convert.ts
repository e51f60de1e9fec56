// Converts between the WIT's types and the SDK's.

import * as sdk from "./sdk.js";
import type * as wit from "./wit.js";

/** This runs for every agent, so it has index loops: the engine's iterators cost several times the fuel. */
export function agent(given: wit.Agent): sdk.Agent {
  const attributes = table<sdk.Value>();
  for (let index = 0; index < given.attributes.length; index++) {
    const { name, value } = given.attributes[index];
    attributes[name] ??= value.tag === "text" || value.tag === "scalar" ? value.val : amount(value);
  }
  const own = new sdk.Agent(given.hostname, attributes);
  own.id = given.id;
  own.region = given.region;
  own.zone = given.zone;
  if (given.unavailability) {
    const { start, length } = given.unavailability;
    own.unavailability = { start: Number(start), length: optionalNumber(length) };
  }
  for (let index = 0; index < given.extensions.length; index++) {
    const { key, value } = given.extensions[index];
    if (key === "totals" && value === "known") {
      own.totals ??= table();
    } else if (key.startsWith("total.")) {
      (own.totals ??= table())[key.slice("total.".length)] = Number(value);
    } else if (key === "jobs") {
      own.jobs = runningJobs(value);
    } else if (key.startsWith("jobs.") && value.startsWith("[")) {
      (own.queries ??= table())[key.slice("jobs.".length)] = runningJobs(value);
    } else if (key.startsWith("jobs.")) {
      (own.anyJob ??= table())[key.slice("jobs.".length)] = value === "true";
    }
  }
  return own;
}

export function job(given: wit.Job): sdk.Job {
  const own = new sdk.Job(JSON.parse(given.options));
  own.kind = given.kind;
  own.name = given.name;
  own.user = extension(given, "user");
  own.owner = extension(given, "owner");
  own.image = extension(given, "image");
  own.labels = under("label.", given, String);
  own.instances = optionalNumber(extension(given, "instances"));
  own.max = under("max.", given, Number);
  own.waitingSince = optionalNumber(extension(given, "waiting-since"));
  own.capabilities = Object.keys(under("capability.", given, String));
  own.queue = extension(given, "queue");
  own.preemptible = extension(given, "preemptible") !== undefined;
  if (given.demand?.tag === "tasks") {
    const { role, priority, needs } = given.demand.val;
    own.roles = role === undefined ? [] : [role];
    own.priority = priority;
    own.needs = table();
    for (const { name, want } of needs) {
      if (want.tag === "scalar") own.needs[name] = (own.needs[name] ?? 0) + Number(want.val.least);
    }
  } else if (given.demand) {
    own.roles = given.demand.val.roles;
    own.principal = given.demand.val.principal;
    own.caps = amounts(given.demand.val.caps);
  }
  return own;
}

export function kind(given: wit.Kind): sdk.Kind {
  const reservation = given.reservations.at(-1);
  return {
    name: given.name,
    role: reservation?.role,
    dynamic: reservation?.dynamic ?? false,
    revocable: given.revocable,
    indivisible: given.indivisible,
    diskSource: extension(given, "disk-source"),
    volume: extension(given, "volume"),
    shared: extension(given, "shared") !== undefined,
  };
}

export function want(given: wit.Want): sdk.Want {
  switch (given.tag) {
    case "scalar": {
      const { least, most, step } = given.val;
      return { type: "scalar", least: Number(least), most: Number(most), step: Number(step) };
    }
    case "numbers":
      return { type: "numbers", fixed: Array.from(given.val.fixed, Number), any: given.val.any };
    case "items":
      return { type: "items", items: given.val };
    default:
      return { type: given.tag };
  }
}

export function amount(given: wit.Amount): sdk.Amount {
  if (given.tag === "scalar") return Number(given.val);
  if (given.tag === "items") return new Set(given.val);
  return given.val.map(({ begin, end }) => [Number(begin), Number(end)]);
}

export function amounts(quantities: wit.Quantity[]): sdk.Table<number> {
  const own = table<number>();
  for (const { name, amount } of quantities) own[name] = Number(amount);
  return own;
}

export function witInterest(own: sdk.Interest): wit.Interest {
  const keys = (["totals", "jobs", "waiting", "time", "data"] as const).filter((key) => own[key]);
  const extensions: wit.Pair[] = keys.map((key) => ({ key, value: "" }));
  for (const [id, query] of Object.entries(own.queries ?? {})) {
    extensions.push({ key: `jobs.${id}`, value: JSON.stringify(query) });
  }
  for (const [id, query] of Object.entries(own.anyJob ?? {})) {
    extensions.push({ key: `jobs.${id}`, value: JSON.stringify({ ...query, any: true }) });
  }
  for (const count of own.counts ?? []) extensions.push({ key: "count", value: JSON.stringify(count) });
  for (const name of own.jobFields ?? []) extensions.push({ key: `job.${name}`, value: "" });
  const volume = own.volume && {
    size: unsigned("a volume's size", own.volume.size),
    containerPath: String(own.volume.containerPath),
  };
  return {
    parts: Object.fromEntries((own.parts ?? []).map((part) => [part, true])),
    attributes: own.attributes === "all" ? undefined : (own.attributes ?? []).map(String),
    resources: (own.resources ?? []).map(String),
    placements: Boolean(own.placements),
    scores: Boolean(own.scores),
    tenancy: own.tenancy || volume ? { volume } : undefined,
    extensions,
  };
}

export function witSlices(own: sdk.Slice[]): wit.Slice[] {
  return own.map(({ source, amount }) => ({ source: source.id, amount: witAmount(amount) }));
}

export function witFindings(own: sdk.Findings): wit.Findings {
  const quantities = (keep: Record<string, number>): wit.Quantity[] =>
    Object.entries(keep).map(([name, amount]) => ({ name, amount: unsigned(`the amount of ${name}`, amount) }));
  return {
    trims: (own.trims ?? []).map(({ holding, keep }) => ({ holding, keep: quantities(keep) })),
    appetites: Object.entries(own.appetites ?? {}).map(([role, names]) => ({ role, resources: names.map(String) })),
    validUntil: witExpiry(own.until),
  };
}

export function witDuration(seconds: number | undefined): bigint | undefined {
  return seconds === undefined ? undefined : unsigned("a refusal", Math.max(0, Math.round(seconds * 1000)));
}

export function witExpiry(timestamp: number | undefined): bigint | undefined {
  return timestamp === undefined || timestamp === Infinity ? undefined : unsigned("an expiry", timestamp);
}

/** An empty table in which no name is inherited, so that `constructor` is a name like any other. */
export function table<T>(): sdk.Table<T> {
  return Object.create(null);
}

function witAmount(own: sdk.Amount): wit.Amount {
  if (typeof own === "number") return { tag: "scalar", val: unsigned("a slice's amount", own) };
  if (own instanceof Set) return { tag: "items", val: [...own].sort() };
  const val = own.map(([begin, end]) => ({ begin: unsigned("a range", begin), end: unsigned("a range", end) }));
  return { tag: "ranges", val };
}

/** The bindings would trap without a message on a number that is no u64, or wrap it around. */
function unsigned(what: string, number: number): bigint {
  if (!(number >= 0 && number < 2 ** 64)) throw new RangeError(`${what} is ${number}, which is out of range`);
  return BigInt(Math.trunc(number));
}

function optionalNumber(value: bigint | string | undefined): number | undefined {
  return value === undefined ? undefined : Number(value);
}

function extension(given: { extensions: wit.Pair[] }, key: string): string | undefined {
  return given.extensions.find((pair) => pair.key === key)?.value;
}

/** The extensions whose keys start with `prefix`, by the rest of their keys. */
function under<T>(prefix: string, given: { extensions: wit.Pair[] }, parse: (value: string) => T): sdk.Table<T> {
  const found = table<T>();
  for (const { key, value } of given.extensions) {
    if (key.startsWith(prefix)) found[key.slice(prefix.length)] = parse(value);
  }
  return found;
}

function runningJobs(text: string): sdk.RunningJob[] {
  return text === "[]" ? [] : JSON.parse(text);
}
