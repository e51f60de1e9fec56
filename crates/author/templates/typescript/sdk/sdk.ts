/**
 * Write haggle policies in TypeScript. Nothing here needs WebAssembly, so a policy is tested like any code.
 *
 * The default export of `policy.ts` is a class. Its constructor takes the policy's settings, and it implements
 * the interface of each stage that `policy.toml` lists: {@link Admission}, {@link Queue},
 * {@link Constraint}, {@link Partition}, {@link Decline}, {@link Reservation} or {@link Preemption}.
 *
 * Throwing a {@link Refusal} turns down settings, data, a job, a submission, or an offer in `carve` and
 * `reserve`. Any other exception is a fault. `console` writes to haggle's log. There are no files, network,
 * clock or randomness. Scalar amounts are in thousandths, and times are in milliseconds since the Unix epoch.
 *
 * @module
 */

import type { Agent, Candidate, Count, Job, Table } from "./inputs.js";
import type { Cluster, Remedy, RoomRequest, WaitingJob } from "./queues.js";
import type { Request, Slice } from "./request.js";

export * from "./inputs.js";
export * from "./queues.js";
export * from "./refusal.js";
export * from "./request.js";

/** What a policy of any stage may have. */
export interface Policy {
  /**
   * The inputs that the answers about `job` depend on. There is no `job` for the calls that are not about a
   * single job. Without this method, a policy is shown the whole agent.
   */
  interest?(job?: Job): Interest;
  /** Throws a {@link Refusal} if the policy cannot serve the job, which refuses its submission. */
  admit?(job: Job): void;
  /** Takes the parsed JSON of the data file, if the interest asks for `data` and the policy has one. */
  setData?(data: unknown): void;
}

/** The stage that decides whether something may be submitted, and with which defaults. */
export interface Admission extends Policy {
  /** The keys of a job file to fill in where a new job leaves them out, such as `{ user: "nobody" }`. */
  defaults?(submission: Submission): Record<string, unknown>;
  /** Admits the submission by returning, or throws a {@link Refusal} with a message for the submitter. */
  approve(submission: Submission): void;
}

/** The stage that decides whose task is placed next. */
export interface Queue extends Policy {
  /**
   * Gives one of `jobs` for each of the first `most` tasks, in their order. `jobs` are listed by priority and then
   * by arrival. Assume that every task is placed: if one is not, the host asks again.
   */
  order(cluster: Cluster, jobs: WaitingJob[], most: number): WaitingJob[];
}

/** The stage that decides whether a job may run on an agent, and how well it fits there. */
export interface Constraint extends Policy {
  /** Passes or rejects one candidate agent for the job's next task. */
  check(job: Job, candidate: Candidate): Verdict;
}

/** The stage that decides which of an offer's roles, reservations and port ranges a task uses. */
export interface Partition extends Policy {
  /** Chooses slices that meet every want, most easily with {@link Request.take}. */
  carve(job: Job, request: Request): Slice[];
}

/** The stage that decides for how long an unused offer is refused. A policy needs one of the two methods. */
export interface Decline extends Policy {
  /** For how many seconds to refuse the offer, or `undefined` for Mesos' default of five. */
  refuse?(question: Question): number | undefined;
  /** Called in place of `refuse` if the interest asks for `time`. */
  refuseAt?(now: number, question: Question): Timed<number | undefined>;
}

/** The stage that decides which resources are reserved. A policy needs `reserve` or `reserveAt`. */
export interface Reservation extends Policy {
  /** Reviews all of the policy's holdings, which are listed oldest first. */
  review(now: number, holdings: Holding[]): Findings;
  /** Chooses the slices to reserve as a new holding, or throws a {@link Refusal} that says why not. */
  reserve?(opening: Opening): Slice[];
  /** Called in place of `reserve` if the interest asks for `time`. Its answer may be a {@link Refusal}. */
  reserveAt?(now: number, opening: Opening): Timed<Slice[] | Error>;
}

/** The stage that decides which tasks give way to a waiting task, or which agent is kept for it. */
export interface Preemption extends Policy {
  /** Chooses those of `jobs` to make room for, the most urgent first. */
  select(cluster: Cluster, jobs: WaitingJob[]): Timed<WaitingJob[]>;
  /** Decides what to do for one waiting task. `cluster` has the effects of the earlier answers. */
  makeRoom(cluster: Cluster, request: RoomRequest): Remedy;
}

/**
 * What a policy's answers depend on. It is shown nothing else, and is asked once for all the agents that are
 * equal in these inputs. `{}` asks for nothing.
 */
export interface Interest {
  /** The names of the agent's attributes. */
  attributes?: string[] | "all";
  /** Other fields of the agent. */
  parts?: ("id" | "hostname" | "region" | "zone" | "unavailability")[];
  /** The scalar resources in {@link Candidate.free}. */
  resources?: string[];
  /** The counts that {@link Candidate.count} gives. */
  counts?: Count[];
  /** Asks for {@link Candidate.placements}. `counts` are much faster. */
  placements?: boolean;
  /** Makes the policy's scores count when agents are ranked. */
  scores?: boolean;
  /** Makes each of the job's instances run only on a holding of its own. */
  tenancy?: boolean;
  /** A persistent volume in each of those holdings. It implies `tenancy`. */
  volume?: { size: number; containerPath: string };
  /** Asks for {@link Agent.totals}. */
  totals?: boolean;
  /** Asks for {@link Agent.jobs}. */
  jobs?: boolean;
  /** Further lists of running jobs, by the ids under which {@link Agent.query} gives them. */
  queries?: Record<string, JobQuery>;
  /** Queries of which {@link Agent.hasJob} tells only whether they find a job. More agents look alike that way. */
  anyJob?: Record<string, JobQuery>;
  /** Asks for {@link Job.waitingSince}. */
  waiting?: boolean;
  /** Has the host call `refuseAt` and `reserveAt` in place of `refuse` and `reserve`. */
  time?: boolean;
  /** Has the host call `setData`, if the policy has a data file. */
  data?: boolean;
  /** Those of the manifest's `job_fields` that this job needs, if the manifest sets `job_fields_on_request`. */
  jobFields?: string[];
}

/** Which running jobs a policy is shown for an agent. `{}` is every job on the agent itself. */
export interface JobQuery {
  /** Keeps only the jobs that match one of these: names or `label=value`, with `*` and `?` as wildcards. */
  matching?: string[];
  /** Looks at all the agents with the same attribute, `hostname`, `@region` or `@zone`, or the `@cluster`. */
  by?: string;
}

/** A new job, a change to a job, or one task of a framework behind the gateway. */
export interface Submission {
  /** The job as it would be. */
  job: Job;
  /** For a change, the job as it is now. */
  previous?: Job;
  now: number;
}

/** A constraint's answer for one candidate. `{}` passes it. */
export interface Verdict {
  /** Why the job may not run here. */
  reject?: string;
  /** From 0 to 1. Higher scores win, if the interest asks for `scores`. */
  score?: number;
  /** When the verdict may change. Without this, the host caches it for ever. */
  until?: number;
}

/** An answer that depends on the time. */
export interface Timed<T> {
  answer: T;
  /** The earliest time at which the answer may change. The host then revives offers. */
  validUntil?: number;
}

/** A reason why a job cannot put one more task on an offer. */
export type Obstacle = "idle" | "satisfied" | "role" | "constraint" | "cap" | "resources";

/** An offer that is about to be returned to the master. */
export interface Question {
  agent: Agent;
  /** True for the resources that an ACCEPT leaves over, false for a whole unused offer. */
  leftover: boolean;
  /** How many of this agent's offers in a row went unused before this one, up to 32. */
  streak: number;
  /** The jobs in this round, each with the reasons why it cannot use the offer. */
  waiters: { job: Job; obstacles: Record<Obstacle, boolean> }[];
  /** The seconds that a framework behind the gateway asked for. */
  requested?: number;
}

/** A dynamic reservation that haggle manages for the policy. */
export interface Holding {
  agent: Agent;
  role: string;
  keeps: Table<number>;
  /** False while the master has lost contact with the agent. */
  reachable: boolean;
  /** The state of the job instance that the holding is for. */
  tenant?: "active" | "ended" | "scaled-down";
}

/** The result of a review. */
export interface Findings {
  /** The scalar resources that the policy wants to reserve, by role. */
  appetites?: Record<string, string[]>;
  /** What to keep of some holdings, each named by its index. An empty `keep` releases a holding. */
  trims?: { holding: number; keep: Record<string, number> }[];
  /** When to review again, if the findings depend on the time. */
  until?: number;
}

/** An offer from which a policy may reserve resources. */
export interface Opening {
  request: Request;
  role: string;
  /** The job to reserve for. There is none if the opening is for an appetite. */
  applicant?: Job;
  /** The total of the policy's holdings that have this role and no tenant, on this agent. */
  heldHere: Table<number>;
  /** The same total on all reachable agents. */
  heldInAll: Table<number>;
}
