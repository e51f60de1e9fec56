from typing import Any

from haggle_sdk import Interest, Job, Question


class Policy:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.seconds = float(settings.get("seconds", 30))

    def interest(self, job: Job | None) -> Interest:
        """What the policy is shown. The less it asks for, the less often it is called."""
        return Interest()

    def refuse(self, question: Question) -> float:
        """A framework behind the gateway gets what it asked for."""
        return self.seconds if question.requested is None else question.requested
