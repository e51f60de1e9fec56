from typing import Any

from haggle_sdk import Cluster, Interest, Job, Preempt, Remedy, RoomRequest, Timed, WaitingJob


class Policy:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.wait = settings.get("seconds", 30) * 1000

    def interest(self, job: Job | None) -> Interest:
        """What the policy is shown of agents. The less it asks for, the cheaper a review is."""
        return Interest()

    def select(self, cluster: Cluster, jobs: list[WaitingJob]) -> Timed[list[WaitingJob]]:
        """The jobs that have waited for long enough, and when the next one will have."""
        ready = [job for job in jobs if job.since + self.wait <= cluster.now]
        later = [job.since + self.wait for job in jobs if job.since + self.wait > cluster.now]
        return Timed(ready, min(later, default=None))

    def make_room(self, cluster: Cluster, request: RoomRequest) -> Remedy:
        """One task of the same queue and a lower priority gives way, if its end is needed and enough."""
        job = request.job
        for candidate in request.candidates:
            shortfall = candidate.shortfall(job.size)
            for task in candidate.tasks if shortfall else []:
                is_lesser = task.queue is job.queue and task.priority < job.priority
                if task.preemptible and is_lesser and all(task.size[name] >= lack for name, lack in shortfall.items()):
                    return Preempt(candidate, [task])
        return None
