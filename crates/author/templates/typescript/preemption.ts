import type { Cluster, Interest, Preemption, Remedy, RoomRequest, Timed, WaitingJob } from "haggle-sdk";

export default class Policy implements Preemption {
  private readonly wait: number;

  constructor(settings: { seconds?: number }) {
    this.wait = (settings.seconds ?? 30) * 1000;
  }

  /** What the policy is shown of agents. The less it asks for, the cheaper a review is. */
  interest(): Interest {
    return {};
  }

  /** The jobs that have waited for long enough, and when the next one will have. */
  select(cluster: Cluster, jobs: WaitingJob[]): Timed<WaitingJob[]> {
    const isReady = (job: WaitingJob): boolean => job.since + this.wait <= cluster.now;
    const next = jobs.reduce((time, job) => (isReady(job) ? time : Math.min(time, job.since + this.wait)), Infinity);
    return { answer: jobs.filter(isReady), validUntil: next };
  }

  /** One task of the same queue and a lower priority gives way, if its end is needed and enough. */
  makeRoom(cluster: Cluster, { job, candidates }: RoomRequest): Remedy {
    for (const candidate of candidates) {
      const shortfall = Object.entries(candidate.shortfall(job.size));
      const victim = candidate.tasks.find((task) => {
        const isLesser = task.queue === job.queue && task.priority < job.priority;
        return task.preemptible && isLesser && shortfall.every(([name, lack]) => task.size[name] >= lack);
      });
      if (victim && shortfall.length > 0) return { candidate, victims: [victim] };
    }
    return undefined;
  }
}
