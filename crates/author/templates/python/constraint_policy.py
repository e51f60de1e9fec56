from typing import Any

from haggle_sdk import Candidate, Interest, Job, Verdict


class Policy:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.avoid = settings.get("avoid", "old")

    def interest(self, job: Job | None) -> Interest:
        """What the policy is shown. The less it asks for, the less often it is called."""
        return Interest(attributes=["rack"])

    def check(self, job: Job, candidate: Candidate) -> Verdict:
        if candidate.agent.text("rack") == self.avoid:
            return Verdict(reject="the rack is avoided")
        return Verdict()
