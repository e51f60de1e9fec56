// The agents, jobs and candidates that a policy is asked about.

/** Values by name. A name that is not there gives `undefined`. */
export type Table<T> = Record<string, T | undefined>;

/** Ranges of integers, each with both of its ends included. */
export type Ranges = [begin: number, end: number][];

/** An attribute's value. Mesos reads a value that looks like a number as one, as in `rack:2`. */
export type Value = string | number | Ranges | Set<string>;

/** One of haggle's jobs, or a framework behind the gateway, that has tasks somewhere. */
export interface RunningJob {
  name: string;
  labels: Table<string>;
  /** How many tasks it has there, including those that the current round has placed. */
  tasks: number;
}

/** A Mesos agent. What the policy's interest does not ask for is left empty. */
export class Agent {
  // `declare` spares the fuel of defining each field twice, here and in `Candidate`.
  declare hostname: string;
  /** The first value of each name. */
  declare attributes: Table<Value>;
  declare id: string;
  declare region?: string;
  declare zone?: string;
  /** A maintenance window. One without a length never ends. */
  declare unavailability?: { start: number; length?: number };
  /** The whole amount of each scalar resource that the agent has, or `undefined` if haggle does not know. */
  declare totals?: Table<number>;
  /** The jobs that run on the agent, sorted by name. */
  declare jobs: RunningJob[];
  /** What each of the interest's queries has found. */
  declare queries?: Table<RunningJob[]>;
  /** Whether each of the interest's `anyJob` queries has found a job. */
  declare anyJob?: Table<boolean>;

  constructor(hostname = "", attributes: Table<Value> = {}) {
    this.hostname = hostname;
    this.attributes = attributes;
    this.id = "";
    this.jobs = [];
  }

  /** The jobs that the interest's query with this id finds for the agent, sorted by name. */
  query(id: string): RunningJob[] {
    const jobs = this.queries?.[id];
    if (jobs === undefined) throw new RangeError(`the interest's \`queries\` have no \`${id}\``);
    return jobs;
  }

  /** Whether the interest's `anyJob` query with this id finds a job for the agent. */
  hasJob(id: string): boolean {
    const found = this.anyJob?.[id];
    if (found === undefined) throw new RangeError(`the interest's \`anyJob\` has no \`${id}\``);
    return found;
  }

  /** The value of `hostname`, `@region`, `@zone` or an attribute, as text. `rack:2` gives "2". */
  text(name: string): string | undefined {
    if (name === "hostname" || name === "@hostname") return this.hostname;
    if (name === "@region") return this.region;
    if (name === "@zone") return this.zone;
    const value = this.attributes[name];
    if (value === undefined || typeof value === "string") return value;
    if (typeof value === "number") return String(Math.round(value * 1000) / 1000);
    if (value instanceof Set) return `{${[...value].sort().join(",")}}`;
    const ranges = [...value].sort((a, b) => a[0] - b[0]);
    return `[${ranges.map((range) => range.join("-")).join(",")}]`;
  }
}

/** A job, or a framework behind the gateway. Most fields are set only if the manifest's `job_fields` ask. */
export class Job {
  /** `job`, `spark-coarse`, `spark-fine`, `spark-driver` or `framework`. More may be added. */
  kind = "job";
  name?: string;
  /** The least that one task needs of each scalar resource. Needs `demand`. */
  needs: Table<number> = {};
  /** The name of the token that the job was submitted with, if there was one. */
  owner?: string;
  /** The user that the job names, if it names one. */
  user?: string;
  image?: string;
  /** The value of a label whose key suggests a secret is `***`. */
  labels: Table<string> = {};
  instances?: number;
  /** The most that one task, with a new executor, can take of each scalar resource. */
  max: Table<number> = {};
  /** Since when its longest-waiting instance has been ready to run. Needs `waiting` in the interest. */
  waitingSince?: number;
  /** The role that a job must run in, if there is one, or a framework's roles. Needs `demand`. */
  roles: string[] = [];
  /** Needs `demand`. */
  priority = 0;
  /** A framework's principal. Needs `demand`. */
  principal?: string;
  /** The most that a framework may hold of each resource. Needs `demand`. */
  caps: Table<number> = {};
  /** A framework's capabilities, such as `GPU_RESOURCES`. Needs `demand`. */
  capabilities: string[] = [];
  /** The name of the job's queue. */
  queue?: string;
  /** Whether the job's tasks may be preempted. Needs `queue`. */
  preemptible = false;

  constructor(
    /** The keys of the job's `[policy]` table that the manifest lists under `job_keys`. */
    public options: Record<string, unknown> = {},
  ) {}
}

/** An agent that has some of a job's unfinished tasks. */
export interface Placement {
  agent: Agent;
  tasks: number;
}

/**
 * A number about where the job's unfinished tasks are, as seen from a candidate's group of agents. The host
 * keeps it up to date, and after each task asks again only about the groups whose numbers changed.
 */
export interface Count {
  /** What is counted. `wit/types.wit` defines each. */
  of: "tasks" | "agents" | "skew" | "elsewhere" | "ungrouped";
  /** An attribute, `hostname`, `@region`, `@zone` or `@cluster`. Without this, each agent is a group. */
  by?: string;
  /** For `skew`, how many groups the job is expected to use. */
  groups?: number;
  /** Compares an attribute's values as they are, and not as {@link Agent.text} gives them. */
  exact?: boolean;
}

/** An agent that a job's next task could run on. */
export class Candidate {
  declare readonly agent: Agent;
  /** A verdict that depends on this must set `until`. */
  declare readonly now: number;
  /** The offer's free amount of each resource that the interest names. */
  declare readonly free: Readonly<Table<number>>;
  /** Where the job's unfinished tasks are. */
  declare readonly placements: Placement[];
  /** The results of {@link tally}, which all the candidates of a batch share. */
  declare private readonly tallies: Map<string, Map<string, number>>;
  /** The interest's counts. */
  declare private readonly counts: readonly Count[];
  /** The candidate's number for each of {@link counts}. */
  declare private readonly numbers: readonly number[];

  constructor(
    agent: Agent,
    now = 0,
    free: Table<number> = {},
    placements: Placement[] = [],
    counts: readonly Count[] = [],
    numbers: readonly number[] = [],
    tallies = new Map<string, Map<string, number>>(),
  ) {
    this.agent = agent;
    this.now = now;
    this.free = free;
    this.placements = placements;
    this.tallies = tallies;
    this.counts = counts;
    this.numbers = numbers;
  }

  /** The candidate's number for `count`, which the interest must ask for. */
  count(count: Count): number {
    // An iterator would take several times the fuel of this loop.
    for (let index = 0; index < this.counts.length; index++) {
      const known = this.counts[index];
      if (known.by !== count.by || known.of !== count.of) continue;
      if ((known.groups ?? 0) === (count.groups ?? 0) && !known.exact === !count.exact) return this.numbers[index];
    }
    throw new TypeError(`the interest does not ask for ${JSON.stringify(count)}`);
  }

  /** {@link placements}, counted by `agent.text(name)`. It is computed once for a batch of candidates. */
  tally(name: string): ReadonlyMap<string, number> {
    let counts = this.tallies.get(name);
    if (counts === undefined) {
      counts = new Map();
      for (const { agent, tasks } of this.placements) {
        const value = agent.text(name);
        if (value !== undefined) counts.set(value, (counts.get(value) ?? 0) + tasks);
      }
      this.tallies.set(name, counts);
    }
    return counts;
  }
}
