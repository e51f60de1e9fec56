// Converts the inputs and the answers of the queue and preemption stages, where the WIT has indexes and rows of
// amounts, and the SDK has objects.

import * as sdk from "./sdk.js";
import type * as wit from "./wit.js";

/** The inputs of one call. `jobs` and `agents` are those that the host has sent, by their ids. */
export class Inputs {
  readonly cluster: sdk.Cluster;
  private readonly resources: string[];
  private readonly sizes: sdk.Amounts[] = [];

  constructor(
    given: wit.Cluster,
    private readonly jobs: sdk.Job[],
    private readonly agents: sdk.Agent[],
  ) {
    this.resources = given.resources;
    const queues = given.queues.map(
      ({ name, weight, guarantee, limit, used, waiting }) =>
        new sdk.QueueState(name, weight, this.amounts(guarantee), this.amounts(limit), this.amounts(used), waiting),
    );
    this.cluster = new sdk.Cluster(Number(given.now), this.amounts(given.capacity), queues);
    for (let start = 0; start < given.sizes.length; start += this.resources.length) {
      this.sizes.push(this.amounts(given.sizes, start));
    }
  }

  waitingJob({ job, queue, priority, tasks, size, since }: wit.WaitingJob): sdk.WaitingJob {
    return {
      job: this.jobs[job],
      queue: this.cluster.queues[queue],
      priority,
      tasks,
      size: this.sizes[size],
      since: Number(since),
    };
  }

  request(given: wit.RoomRequest): sdk.RoomRequest {
    const candidates = given.candidates.map(({ agent, free, tasks, mayKeep }) => {
      const own = tasks.map((task) => this.runningTask(task));
      return new sdk.BusyAgent(this.agents[agent], this.amounts(free), own, mayKeep);
    });
    return { job: this.waitingJob(given.job), jobsAhead: given.jobsAhead, candidates, mostVictims: given.mostVictims };
  }

  private runningTask({ job, queue, priority, size, queued, launched, preemptible }: wit.RunningTask): sdk.RunningTask {
    return {
      job: this.jobs[job],
      queue: queue === undefined ? undefined : this.cluster.queues[queue],
      priority,
      size: this.sizes[size],
      queued: Number(queued),
      launched: Number(launched),
      preemptible,
    };
  }

  /** The row of amounts that begins at `start`, by name. */
  private amounts(row: ArrayLike<bigint | undefined>, start = 0): sdk.Amounts {
    const own: sdk.Amounts = Object.create(null);
    for (let column = 0; column < this.resources.length; column++) {
      const amount = row[start + column];
      if (amount !== undefined) own[this.resources[column]] = Number(amount);
    }
    return own;
  }
}

/** Where each item of a list was, before the policy could sort or shorten that list. */
export class Positions<T> {
  private readonly byItem = new Map<T, number>();

  constructor(
    private readonly what: string,
    items: T[],
  ) {
    for (let position = 0; position < items.length; position++) this.byItem.set(items[position], position);
  }

  of(chosen: T[]): Uint32Array {
    return Uint32Array.from(chosen, (item) => {
      const position = this.byItem.get(item);
      if (position !== undefined) return position;
      throw new TypeError(`the answer must be made of the ${this.what} that the policy was given`);
    });
  }
}
