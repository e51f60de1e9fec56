from typing import Any

from haggle_sdk import Refusal, Submission


class Policy:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.cpus = settings.get("cpus", 2)

    def defaults(self, submission: Submission) -> dict[str, Any]:
        """The keys that a job gets if it leaves them out."""
        return {"user": "nobody"}

    def approve(self, submission: Submission) -> None:
        """Amounts are in thousandths."""
        if submission.job.max.get("cpus", 0) > self.cpus * 1000:
            raise Refusal(f"a task may have at most {self.cpus} cpus")
