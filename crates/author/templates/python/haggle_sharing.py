"""Converts the inputs and the answers of the queue and preemption stages, where the WIT has indexes and rows of
amounts, and the SDK has objects and dicts."""

from collections.abc import Iterable, Sequence
from typing import Any

import haggle_sdk as sdk


class Inputs:
    """The inputs of one call. `jobs` and `agents` are those that the host has sent, by their ids."""

    def __init__(self, given: Any, jobs: dict[int, sdk.Job], agents: dict[int, sdk.Agent]) -> None:
        self.jobs = jobs
        self.agents = agents
        self.resources: list[str] = given.resources
        self.cluster = sdk.Cluster(given.now, self.amounts(given.capacity), [self.queue(it) for it in given.queues])
        width = len(self.resources)
        self.sizes = [self.amounts(given.sizes[start : start + width]) for start in range(0, len(given.sizes), width)]

    def amounts(self, row: Sequence[int | None]) -> dict[str, int]:
        return {name: amount for name, amount in zip(self.resources, row, strict=True) if amount is not None}

    def queue(self, given: Any) -> sdk.QueueState:
        guarantee, limit, used = (self.amounts(row) for row in (given.guarantee, given.limit, given.used))
        return sdk.QueueState(given.name, given.weight, guarantee, limit, used, given.waiting)

    def waiting_job(self, given: Any) -> sdk.WaitingJob:
        job, queue, size = self.jobs[given.job], self.cluster.queues[given.queue], self.sizes[given.size]
        return sdk.WaitingJob(job, queue, size, given.priority, given.tasks, given.since)

    def running_task(self, given: Any) -> sdk.RunningTask:
        queue = None if given.queue is None else self.cluster.queues[given.queue]
        job, size = self.jobs[given.job], self.sizes[given.size]
        return sdk.RunningTask(job, queue, size, given.priority, given.queued, given.launched, given.preemptible)

    def busy_agent(self, given: Any) -> sdk.BusyAgent:
        tasks = [self.running_task(task) for task in given.tasks]
        return sdk.BusyAgent(self.agents[given.agent], self.amounts(given.free), tasks, given.may_keep)

    def request(self, given: Any) -> sdk.RoomRequest:
        candidates = [self.busy_agent(candidate) for candidate in given.candidates]
        return sdk.RoomRequest(self.waiting_job(given.job), candidates, given.jobs_ahead, given.most_victims)


class Positions:
    """Where each item of a list was, before the policy could sort or shorten that list."""

    def __init__(self, what: str, items: Iterable[object]) -> None:
        self.what = what
        self.by_item = {item: position for position, item in enumerate(items)}

    def of(self, chosen: Iterable[object]) -> list[int]:
        try:
            return [self.by_item[item] for item in chosen]
        except (KeyError, TypeError):
            raise TypeError(f"the answer must be made of the {self.what} that the policy was given") from None
