"""Write haggle policies in Python. Nothing here needs WebAssembly, so policies are tested like any code.

`policy.py` has a class `Policy`. It is made from a dict of its settings, and has the methods of its stages:

    check(job, candidate)    constraint: a score, or None for a plain pass, or a Verdict
    carve(job, request)      partition: slices, most easily from `request.take`
    refuse(question)         decline: seconds, or None for Mesos' default
    review(now, holdings)    reservation: Findings
    reserve(opening)         reservation: slices

It may also have `interest(job)`, which gives an Interest, and `admit(job)`. Raising Refusal turns down
settings, a job, or an offer in `carve` or `reserve`; any other exception is a fault. There are no
files, network, clock or randomness, and every import must be at the top of its module. Scalar amounts
are in thousandths, and times in milliseconds since the Unix epoch.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

Ranges = list[tuple[int, int]]
Amount = int | Ranges | set[str]


class Refusal(Exception):
    """Its text is for the operator."""


@dataclass
class Interest:
    """What answers depend on. A policy is shown nothing else, and by default the whole agent."""

    attributes: Sequence[str] | None = ()  # None is all of them
    parts: Sequence[str] = ()  # of "id", "hostname", "region", "zone" and "unavailability"
    resources: Sequence[str] = ()  # the scalars in `Candidate.free`
    placements: bool = False
    scores: bool = False
    tenancy: bool = False  # each instance runs only on a reservation of its own


@dataclass
class Agent:
    hostname: str = ""
    attributes: dict[str, str | float | Ranges | set[str]] = field(default_factory=dict)
    id: str = ""
    region: str | None = None
    zone: str | None = None
    unavailability: tuple[int, int | None] | None = None  # its start and length


@dataclass
class Job:
    """A job, or a framework behind the gateway. `name` and `needs` depend on the manifest's `job_fields`."""

    options: dict[str, Any] = field(default_factory=dict)
    kind: str = "job"
    name: str | None = None
    needs: dict[str, int] = field(default_factory=dict)  # the least of each scalar for one task


@dataclass
class Candidate:
    agent: Agent
    now: int = 0
    free: dict[str, int] = field(default_factory=dict)
    placements: Sequence[tuple[Agent, int]] = ()  # agents, and how many of the job's tasks are on each


@dataclass
class Verdict:
    reject: str | None = None  # why the job may not run here
    score: float = 0.0
    until: int | None = None  # when it may change, if it depends on `Candidate.now`


@dataclass
class Kind:
    name: str
    role: str | None = None  # that it is reserved for
    revocable: bool = False
    indivisible: bool = False


@dataclass
class Source:
    id: int
    want: int
    kind: Kind
    free: Amount


@dataclass
class Span:
    least: int
    most: int
    step: int = 1


@dataclass
class Numbers:
    fixed: list[int]
    any: int


Want = Span | Numbers | set[str] | str  # the words are "whole" and "any"
Slice = tuple[Source, Amount]


@dataclass
class Request:
    agent: Agent
    wants: list[Want]
    sources: list[Source]

    def take(self, rank: Callable[[Kind], Any] = lambda _: 0) -> list[Slice]:
        """Meets every want from the sources of lowest rank, and never from those ranked None."""
        slices: list[Slice] = []
        for position, want in enumerate(self.wants):
            own = [source for source in self.sources if source.want == position]
            order = sorted((it for it in own if rank(it.kind) is not None), key=lambda it: rank(it.kind))
            first = bool(order) and order[0].kind.revocable
            # One task cannot mix revocable and ordinary resources of one name.
            groups = [[it for it in order if it.kind.revocable == revocable] for revocable in (first, not first)]
            met = (_meet(want, group) for group in ([order] if want == "any" else groups))
            found = next((it for it in met if it is not None), None)
            if found is None:
                raise Refusal(f"not enough {own[0].kind.name if own else 'resources'}")
            slices += found
        return slices


@dataclass
class Question:
    agent: Agent
    leftover: bool = False
    streak: int = 0
    waiters: Sequence[tuple[Job, set[str]]] = ()  # jobs and their obstacles, such as "constraint" or "cap"
    requested: float | None = None  # the seconds that a framework behind the gateway asked for


@dataclass
class Holding:
    agent: Agent
    role: str
    keeps: dict[str, int]
    reachable: bool = True
    tenant: str | None = None  # "active", "ended" or "scaled_down"


@dataclass
class Findings:
    appetites: dict[str, list[str]] = field(default_factory=dict)  # roles, and the scalars to be shown in each
    trims: dict[int, dict[str, int]] = field(default_factory=dict)  # holdings' positions, and what to keep
    until: int | None = None


@dataclass
class Opening:
    request: Request
    role: str
    applicant: Job | None = None
    held_here: dict[str, int] = field(default_factory=dict)
    held_in_all: dict[str, int] = field(default_factory=dict)


def _meet(want: Want, sources: list[Source]) -> list[Slice] | None:
    if isinstance(want, Span):
        return _scalar(want, [(it, it.free) for it in sources if isinstance(it.free, int)])
    if isinstance(want, Numbers):
        return _numbers(want, [(it, it.free) for it in sources if isinstance(it.free, list)])
    if isinstance(want, set):
        missing, slices = set(want), list[Slice]()
        for source in sources:
            here = missing & source.free if isinstance(source.free, set) else set()
            missing -= here
            slices.append((source, here))
        return None if missing else slices
    everything = [(source, source.free) for source in sources]
    return everything if want == "any" else everything[:1] or None


def _scalar(span: Span, sources: list[tuple[Source, int]]) -> list[Slice] | None:
    divisible = [(source, free) for source, free in sources if not source.kind.indivisible]
    loose, whole, slices = sum(free for _, free in divisible), 0, list[Slice]()
    for source, free in sources:
        if source.kind.indivisible and loose + whole < span.least and whole + free <= span.most:
            whole += free
            slices.append((source, free))
    total = min(loose + whole, span.most) // span.step * span.step
    left = total - whole
    for source, free in divisible:
        slices.append((source, max(0, min(left, free))))
        left -= free
    return slices if total >= max(span.least, whole) else None


def _numbers(want: Numbers, sources: list[tuple[Source, Ranges]]) -> list[Slice] | None:
    missing, more, slices = set(want.fixed), want.any, list[Slice]()
    for source, ranges in sources:
        fixed = {number for number in missing if any(begin <= number <= end for begin, end in ranges)}
        numbers = chain.from_iterable(range(begin, end + 1) for begin, end in ranges)
        chosen = list(islice((number for number in numbers if number not in want.fixed), more))
        missing, more = missing - fixed, more - len(chosen)
        slices.append((source, [(number, number) for number in [*fixed, *chosen]]))
    return None if missing or more else slices
