// The queues, waiting jobs and running tasks that the queue and preemption stages are asked about.

import type { Agent, Job, Table } from "./inputs.js";

/** An amount of each scalar resource. All of those in one call have the same names. */
export type Amounts = Record<string, number>;

/** A queue, and what it has at present. */
export class QueueState {
  constructor(
    public name: string,
    public weight = 1,
    /** It has no guarantee of a resource whose amount is 0. */
    public guarantee: Amounts = {},
    /** It has no limit on a resource that is absent. The host enforces the limit. */
    public limit: Table<number> = {},
    /** What its jobs and frameworks use, and the room that is kept for its tasks. */
    public used: Amounts = {},
    /** How many of its tasks wait. */
    public waiting = 0,
  ) {}

  /**
   * Whether a task of this size needs a guaranteed resource, and the queue has less than its guarantee of each one
   * that the task needs.
   */
  isUnderGuarantee(size: Amounts): boolean {
    const needed = Object.keys(this.guarantee).filter((name) => this.guarantee[name] > 0 && size[name] > 0);
    return needed.length > 0 && needed.every((name) => (this.used[name] ?? 0) < this.guarantee[name]);
  }

  /** Counts one more task of this size in {@link used}. */
  add(size: Amounts): void {
    for (const name in size) this.used[name] = (this.used[name] ?? 0) + size[name];
  }
}

/** The cluster, and how the queues share it. */
export class Cluster {
  constructor(
    public now = 0,
    /** The sum of the totals of the agents that haggle knows. */
    public capacity: Amounts = {},
    public queues: QueueState[] = [],
  ) {}

  /** The largest fraction that the queue uses of any one resource, divided by its weight. */
  share(queue: QueueState): number {
    let share = 0;
    for (const name in this.capacity) {
      if (this.capacity[name] > 0) share = Math.max(share, (queue.used[name] ?? 0) / (this.capacity[name] * queue.weight));
    }
    return share;
  }
}

/** A job that has tasks waiting. */
export interface WaitingJob {
  job: Job;
  queue: QueueState;
  priority: number;
  /** How many of its tasks wait. */
  tasks: number;
  /** The least that one of them takes. */
  size: Readonly<Amounts>;
  /** Since when the longest-waiting of them has been ready to run. */
  since: number;
}

/** A task of one of haggle's jobs, or of a framework behind the gateway. */
export interface RunningTask {
  job: Job;
  /** A framework that no rule matches has none. */
  queue?: QueueState;
  priority: number;
  size: Readonly<Amounts>;
  /** When its job was submitted. For a retry or a framework's task, this is `launched`. */
  queued: number;
  launched: number;
  /** Whether it may be named as a victim. */
  preemptible: boolean;
}

/** An agent that a waiting job's constraints pass, and on which its task would fit if all of `tasks` ended. */
export class BusyAgent {
  constructor(
    public agent: Agent,
    /** What is free or about to be, and is not kept for another task. */
    public free: Amounts,
    public tasks: RunningTask[],
    /** Whether the answer may be to keep this agent. */
    public mayKeep = true,
  ) {}

  /** What must be freed for a task of this size to fit. It is empty if the task fits already. */
  shortfall(size: Amounts): Amounts {
    const lacks = Object.entries(size).map(([name, amount]) => [name, amount - (this.free[name] ?? 0)] as const);
    return Object.fromEntries(lacks.filter(([, lack]) => lack > 0));
  }
}

/** One waiting task, and where room could be made for it. */
export interface RoomRequest {
  job: WaitingJob;
  /** How many waiting jobs of the same queue come before this one. */
  jobsAhead: number;
  candidates: BusyAgent[];
  /** The most tasks that one answer may name. */
  mostVictims: number;
}

/**
 * What to do for a waiting task: nothing, or preempt some of a candidate's tasks, or keep a candidate as its tasks
 * end by themselves. Each victim must be preemptible. Their end must let the task fit, on the agent and under its
 * queue's limit, and none may be needless for that.
 */
export type Remedy = undefined | { candidate: BusyAgent; victims: RunningTask[] } | { keep: BusyAgent };
