from typing import Any

from haggle_sdk import Candidate, Interest, Job, Refusal, Verdict

HOUR = 3_600_000


class Policy:
    def __init__(self, settings: dict[str, Any]) -> None:
        match settings.get("hours", [8, 18]):
            case [int(opens), int(closes)] if 0 <= opens < closes <= 24:
                self.hours = range(opens, closes)
            case _:
                raise Refusal("`hours` must be two hours of one day, such as [8, 18]")

    def interest(self, job: Job | None) -> Interest:
        return Interest(attributes=["class"])

    def check(self, job: Job, candidate: Candidate) -> Verdict:
        if candidate.agent.attributes.get("class") != "workstation":
            return Verdict()
        hour = candidate.now // HOUR
        reason = "someone works there now" if hour % 24 in self.hours else None
        return Verdict(reject=reason, until=(hour + 1) * HOUR)
