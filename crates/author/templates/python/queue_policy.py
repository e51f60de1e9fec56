from typing import Any

from haggle_sdk import Cluster, WaitingJob


class Policy:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.first = settings.get("first")

    def order(self, cluster: Cluster, jobs: list[WaitingJob], most: int) -> list[WaitingJob]:
        """The job of each of the first `most` tasks. `jobs` come by priority and arrival."""
        order: list[WaitingJob] = []
        for job in sorted(jobs, key=lambda job: job.queue.name != self.first):
            order += [job] * min(job.tasks, most - len(order))
        return order
