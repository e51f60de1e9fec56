from typing import Any

from haggle_sdk import Findings, Holding, Interest, Job, Opening, Refusal, Slice, Span


class Policy:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.role = settings.get("role")

    def interest(self, job: Job | None) -> Interest:
        """What the policy is shown. The less it asks for, the less often it is called."""
        return Interest()

    def review(self, now: int, holdings: list[Holding]) -> Findings:
        """It wants offers until it holds something."""
        return Findings(appetites={self.role: ["cpus"]} if self.role and not holdings else {})

    def reserve(self, opening: Opening) -> list[Slice]:
        """One cpu, once. Amounts are in thousandths."""
        if opening.held_in_all:
            raise Refusal("it has its cpu")
        opening.request.wants = [Span(1000, 1000)]
        return opening.request.take()
