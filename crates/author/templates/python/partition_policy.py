from typing import Any

from haggle_sdk import Interest, Job, Request, Slice


class Policy:
    def __init__(self, settings: dict[str, Any]) -> None:
        pass

    def interest(self, job: Job | None) -> Interest:
        """What the policy is shown. The less it asks for, the less often it is called."""
        return Interest()

    def carve(self, job: Job, request: Request) -> list[Slice]:
        """The lowest rank is taken first, and None never. This saves reserved resources for last."""
        return request.take(lambda kind: kind.role is not None)
