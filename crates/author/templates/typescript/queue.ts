import type { Cluster, Queue, WaitingJob } from "haggle-sdk";

export default class Policy implements Queue {
  private readonly first?: string;

  constructor(settings: { first?: string }) {
    this.first = settings.first;
  }

  /** The job of each of the first `most` tasks. `jobs` come by priority and arrival. */
  order(cluster: Cluster, jobs: WaitingJob[], most: number): WaitingJob[] {
    const isFirst = (job: WaitingJob): boolean => job.queue.name === this.first;
    const order: WaitingJob[] = [];
    for (const job of [...jobs.filter(isFirst), ...jobs.filter((job) => !isFirst(job))]) {
      for (let task = 0; task < job.tasks && order.length < most; task++) order.push(job);
    }
    return order;
  }
}
