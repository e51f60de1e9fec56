"""Write haggle policies in Python. Nothing here needs WebAssembly, so a policy is tested like any code.

`policy.py` has a class `Policy`. It is made from a dict of its settings, and has the methods of its stages:

    admission    approve(submission)          returns nothing, or raises Refusal
                 defaults(submission)         optional: a dict of job keys to fill in
    queue        order(cluster, jobs, most)   one of `jobs` for each of the first `most` tasks, in their order
    constraint   check(job, candidate)        a Verdict, a score, or None for a plain pass
    partition    carve(job, request)          slices, most easily from `request.take`
    decline      refuse(question)             seconds, or None for Mesos' default
                 refuse_at(now, question)     the same in a Timed, if the interest asks for `time`
    reservation  review(now, holdings)        Findings
                 reserve(opening)             slices
                 reserve_at(now, opening)     slices or a Refusal in a Timed, if the interest asks for `time`
    preemption   select(cluster, jobs)        those of `jobs` to make room for, by themselves or in a Timed
                 make_room(cluster, request)  Preempt, Keep, or None to do nothing

A policy of any stage may also have these:

    interest(job)    the Interest for calls about that job, or for all other calls if `job` is None
    admit(job)       raises Refusal if the policy cannot serve the job
    set_data(data)   takes the parsed JSON of the data file, if the interest asks for `data`

Raising Refusal turns down settings, data, a job, a submission, or an offer in `carve` and `reserve`. Any
other exception is a fault. `print` and `logging` write to haggle's log. There are no files, network, clock
or randomness, and every import must be at the top of its module. Scalar amounts are in thousandths, and
times are in milliseconds since the Unix epoch.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, Generic, TypeVar

Ranges = list[tuple[int, int]]
Amount = int | Ranges | set[str]
Value = str | float | Ranges | set[str]
T = TypeVar("T")


class Refusal(Exception):
    """Turns down what the policy was asked about. Its text is shown to the operator or the submitter."""


@dataclass
class JobQuery:
    """Which running jobs a policy is shown for an agent. The default is every job on the agent itself."""

    matching: Sequence[str] = ()
    """Keeps only the jobs that match one of these: names or `label=value`, with `*` and `?` as wildcards."""
    by: str | None = None
    """Looks at all the agents with the same attribute, `hostname`, `@region` or `@zone`, or the `@cluster`."""


@dataclass(frozen=True)
class Count:
    """A number about where the job's unfinished tasks are, as seen from a candidate's group of agents. The
    host keeps it up to date, and after each task asks again only about the groups whose numbers changed."""

    of: str = "tasks"
    """One of "tasks", "agents", "skew", "elsewhere" or "ungrouped". `wit/types.wit` defines each."""
    by: str | None = None
    """An attribute, `hostname`, `@region`, `@zone` or `@cluster`. With None, each agent is a group."""
    groups: int = 0
    """For "skew", how many groups the job is expected to use."""
    exact: bool = False
    """Compares an attribute's values as they are, and not as `Agent.text` gives them."""


@dataclass
class Volume:
    """A persistent volume, which a task finds at a path relative to its sandbox."""

    size: int
    container_path: str


@dataclass
class Interest:
    """What a policy's answers depend on. It is shown nothing else, and is asked once for all the agents
    that are equal in these inputs. A policy with no `interest` method is shown the whole agent."""

    attributes: Sequence[str] | None = ()
    """The names of the agent's attributes, or None for all of them."""
    parts: Sequence[str] = ()
    """Any of "id", "hostname", "region", "zone" and "unavailability"."""
    resources: Sequence[str] = ()
    """The scalar resources in `Candidate.free`."""
    placements: bool = False
    """Asks for `Candidate.placements`. `counts` are much faster."""
    scores: bool = False
    """Makes the policy's scores count when agents are ranked."""
    tenancy: bool = False
    """Makes each of the job's instances run only on a holding of its own."""
    volume: Volume | None = None
    """A volume in each of those holdings. It implies `tenancy`."""
    totals: bool = False
    """Asks for `Agent.totals`."""
    jobs: bool = False
    """Asks for `Agent.jobs`."""
    queries: Mapping[str, JobQuery] = field(default_factory=dict)
    """Further lists of running jobs, by the ids under which `Agent.query` gives them."""
    any_job: Mapping[str, JobQuery] = field(default_factory=dict)
    """Queries of which `Agent.has_job` tells only whether they find a job. More agents look alike that way."""
    waiting: bool = False
    """Asks for `Job.waiting_since`."""
    time: bool = False
    """Has the host call `refuse_at` and `reserve_at` in place of `refuse` and `reserve`."""
    data: bool = False
    """Has the host call `set_data`, if the policy has a data file."""
    counts: Sequence[Count] = ()
    """The counts that `Candidate.count` gives."""
    job_fields: Sequence[str] = ()
    """Those of the manifest's `job_fields` that this job needs, if the manifest sets `job_fields_on_request`."""


@dataclass
class RunningJob:
    """One of haggle's jobs, or a framework behind the gateway, that has tasks somewhere."""

    name: str
    labels: dict[str, str] = field(default_factory=dict)
    tasks: int = 1
    """How many tasks it has there, including those that the current round has placed."""


@dataclass
class Agent:
    """A Mesos agent. What the policy's interest does not ask for is left empty."""

    hostname: str = ""
    attributes: dict[str, Value] = field(default_factory=dict)
    """The first value of each name. Mesos reads a value that looks like a number as a float."""
    id: str = ""
    region: str | None = None
    zone: str | None = None
    unavailability: tuple[int, int | None] | None = None
    """The start and the length of a maintenance window. One without a length never ends."""
    totals: dict[str, int] | None = None
    """The whole amount of each scalar resource that the agent has, or None if haggle does not know."""
    jobs: Sequence[RunningJob] = ()
    """The jobs that run on the agent, sorted by name."""
    queries: Mapping[str, Sequence[RunningJob]] = field(default_factory=dict)
    """What each of the interest's queries has found."""
    any_job: Mapping[str, bool] = field(default_factory=dict)
    """Whether each of the interest's `any_job` queries has found a job."""

    def query(self, id: str) -> Sequence[RunningJob]:
        """The jobs that the interest's query with this id finds for the agent, sorted by name."""
        if id not in self.queries:
            raise LookupError(f"the interest's `queries` have no `{id}`")
        return self.queries[id]

    def has_job(self, id: str) -> bool:
        """Whether the interest's `any_job` query with this id finds a job for the agent."""
        if id not in self.any_job:
            raise LookupError(f"the interest's `any_job` has no `{id}`")
        return self.any_job[id]

    def text(self, name: str) -> str | None:
        """The value of `hostname`, `@region`, `@zone` or an attribute, as text. `rack:2` gives "2"."""
        if name in ("hostname", "@hostname"):
            return self.hostname
        if name in ("@region", "@zone"):
            return self.region if name == "@region" else self.zone
        value = self.attributes.get(name)
        if value is None or isinstance(value, str):
            return value
        if isinstance(value, list):
            return "[" + ",".join(f"{begin}-{end}" for begin, end in sorted(value)) + "]"
        if isinstance(value, set):
            return "{" + ",".join(sorted(value)) + "}"
        # Adding zero turns -0 into 0.
        return f"{round(value, 3) + 0.0:.3f}".rstrip("0").rstrip(".")


@dataclass
class Job:
    """A job, or a framework behind the gateway. Most fields are set only if the manifest's `job_fields`
    ask for them."""

    options: dict[str, Any] = field(default_factory=dict)
    """The keys of the job's `[policy]` table that the manifest lists under `job_keys`."""
    kind: str = "job"
    """`job`, `spark-coarse`, `spark-fine`, `spark-driver` or `framework`. More may be added."""
    name: str | None = None
    needs: dict[str, int] = field(default_factory=dict)
    """The least that one task needs of each scalar resource. Needs `demand`."""
    owner: str | None = None
    """The name of the token that the job was submitted with, if there was one."""
    user: str | None = None
    """The user that the job names, if it names one."""
    image: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    """The value of a label whose key suggests a secret is `***`."""
    instances: int | None = None
    max: dict[str, int] = field(default_factory=dict)
    """The most that one task, with a new executor, can take of each scalar resource."""
    waiting_since: int | None = None
    """Since when its longest-waiting instance has been ready to run. Needs `waiting` in the interest."""
    roles: list[str] = field(default_factory=list)
    """The role that a job must run in, if there is one, or a framework's roles. Needs `demand`."""
    priority: float = 0.0
    """Needs `demand`."""
    principal: str | None = None
    """A framework's principal. Needs `demand`."""
    caps: dict[str, int] = field(default_factory=dict)
    """The most that a framework may hold of each resource. Needs `demand`."""
    capabilities: list[str] = field(default_factory=list)
    """A framework's capabilities, such as `GPU_RESOURCES`. Needs `demand`."""
    queue: str | None = None
    """The name of the job's queue."""
    preemptible: bool = False
    """Whether the job's tasks may be preempted. Needs `queue`."""


@dataclass
class Submission:
    """A new job, a change to a job, or one task of a framework behind the gateway."""

    job: Job
    """The job as it would be."""
    previous: Job | None = None
    """For a change, the job as it is now."""
    now: int = 0


@dataclass
class Candidate:
    """An agent that a job's next task could run on."""

    agent: Agent
    now: int = 0
    """A verdict that depends on this must set `Verdict.until`."""
    free: dict[str, int] = field(default_factory=dict)
    """The offer's free amount of each resource that the interest names."""
    placements: Sequence[tuple[Agent, int]] = ()
    """The agents that have the job's unfinished tasks, each with how many."""
    counts: Mapping[Count, int] = field(default_factory=dict)
    """The number for each of the interest's `counts`."""
    _tallies: dict[str, dict[str, int]] = field(default_factory=dict, repr=False, compare=False, kw_only=True)

    def count(self, count: Count) -> int:
        """The candidate's number for `count`, which the interest must ask for."""
        if count not in self.counts:
            raise LookupError(f"the interest does not ask for {count}")
        return self.counts[count]

    def tally(self, name: str) -> Mapping[str, int]:
        """`placements`, counted by `agent.text(name)`. It is computed once for a batch of candidates."""
        if name not in self._tallies:
            counts = self._tallies[name] = {}
            for agent, tasks in self.placements:
                value = agent.text(name)
                if value is not None:
                    counts[value] = counts.get(value, 0) + tasks
        return self._tallies[name]


@dataclass
class Verdict:
    """A constraint's answer for one candidate. The default passes it."""

    reject: str | None = None
    """Why the job may not run here."""
    score: float = 0.0
    """From 0 to 1. Higher scores win, if the interest asks for `scores`."""
    until: int | None = None
    """When the verdict may change. Without this, the host caches it for ever."""


@dataclass
class Timed(Generic[T]):
    """An answer that depends on the time."""

    answer: T
    valid_until: int | None = None
    """The earliest time at which the answer may change. The host then revives offers."""

    @staticmethod
    def until(answer: T, timestamp: int) -> "Timed[T]":
        """An answer that is right until `timestamp`."""
        return Timed(answer, timestamp)

    @staticmethod
    def always(answer: T) -> "Timed[T]":
        """An answer that no later time changes."""
        return Timed(answer)


@dataclass
class Kind:
    """Everything about an offered resource but its amount."""

    name: str
    role: str | None = None
    """The role that the resource is reserved for."""
    revocable: bool = False
    indivisible: bool = False
    """Whether it must be taken whole or not at all, like a volume or a MOUNT disk."""
    dynamic: bool = False
    """Whether a RESERVE operation made its reservation."""
    disk_source: str | None = None
    """`PATH` or `MOUNT`."""
    volume: str | None = None
    """The id of a persistent volume."""
    shared: bool = False


@dataclass
class Source:
    """The free part of one offered resource that can meet a want."""

    id: int
    want: int
    """The index of that want in `Request.wants`."""
    kind: Kind
    free: Amount


@dataclass
class Span:
    """A wanted scalar amount: any multiple of `step` from `least` to `most`."""

    least: int
    most: int
    step: int = 1


@dataclass
class Numbers:
    """Wanted numbers, such as ports: all of those in `fixed`, and `any` others."""

    fixed: list[int]
    any: int


Want = Span | Numbers | set[str] | str
"""The two strings are "whole", for all of one source, and "any", for any part of any source."""
Slice = tuple[Source, Amount]
"""A source, and how much of it is taken."""


@dataclass
class Request:
    """What a task wants, and the parts of an offer that can meet those wants."""

    agent: Agent
    wants: list[Want]
    sources: list[Source]

    def take(self, rank: Callable[[Kind], Any] = lambda _: 0) -> list[Slice]:
        """Meets every want from the sources of lowest rank, and never from those ranked None. Raises
        Refusal if a want cannot be met."""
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
    """An offer that is about to be returned to the master."""

    agent: Agent
    leftover: bool = False
    """True for the resources that an ACCEPT leaves over, False for a whole unused offer."""
    streak: int = 0
    """How many of this agent's offers in a row went unused before this one, up to 32."""
    waiters: Sequence[tuple[Job, set[str]]] = ()
    """The jobs in this round, each with every reason why it cannot use the offer: "idle", "satisfied",
    "role", "constraint", "cap" or "resources"."""
    requested: float | None = None
    """The seconds that a framework behind the gateway asked for."""


@dataclass
class Holding:
    """A dynamic reservation that haggle manages for the policy."""

    agent: Agent
    role: str
    keeps: dict[str, int]
    reachable: bool = True
    """False while the master has lost contact with the agent."""
    tenant: str | None = None
    """The state of the job instance that the holding is for: "active", "ended" or "scaled_down"."""


@dataclass
class Findings:
    """The result of a review."""

    appetites: dict[str, list[str]] = field(default_factory=dict)
    """The scalar resources that the policy wants to reserve, by role."""
    trims: dict[int, dict[str, int]] = field(default_factory=dict)
    """What to keep of some holdings, by their index. An empty dict releases a holding."""
    until: int | None = None
    """When to review again, if the findings depend on the time."""


@dataclass
class Opening:
    """An offer from which a policy may reserve resources."""

    request: Request
    role: str
    applicant: Job | None = None
    """The job to reserve for, or None if the opening is for an appetite."""
    held_here: dict[str, int] = field(default_factory=dict)
    """The total of the policy's holdings that have this role and no tenant, on this agent."""
    held_in_all: dict[str, int] = field(default_factory=dict)
    """The same total on all reachable agents."""


@dataclass(eq=False)
class QueueState:
    """A queue, and what it has at present."""

    name: str
    weight: float = 1.0
    guarantee: dict[str, int] = field(default_factory=dict)
    """It has no guarantee of a resource whose amount is 0."""
    limit: dict[str, int] = field(default_factory=dict)
    """It has no limit on a resource that is absent. The host enforces the limit."""
    used: dict[str, int] = field(default_factory=dict)
    """What its jobs and frameworks use, and the room that is kept for its tasks."""
    waiting: int = 0
    """How many of its tasks wait."""

    def is_under_guarantee(self, size: Mapping[str, int]) -> bool:
        """Whether a task of this size needs a guaranteed resource, and the queue has less than its guarantee of
        each one that the task needs."""
        needed = [name for name, amount in self.guarantee.items() if amount and size.get(name)]
        return bool(needed) and all(self.used.get(name, 0) < self.guarantee[name] for name in needed)

    def add(self, size: Mapping[str, int]) -> None:
        """Counts one more task of this size in `used`."""
        for name, amount in size.items():
            self.used[name] = self.used.get(name, 0) + amount


@dataclass
class Cluster:
    """The cluster, and how the queues share it. Each size, and each of `capacity`, `guarantee`, `used` and `free`
    in the same call, has an amount for the same scalar resources."""

    now: int = 0
    capacity: dict[str, int] = field(default_factory=dict)
    """The sum of the totals of the agents that haggle knows."""
    queues: list[QueueState] = field(default_factory=list)

    def share(self, queue: QueueState) -> float:
        """The largest fraction that the queue uses of any one resource, divided by its weight."""
        shares = (queue.used.get(name, 0) / (whole * queue.weight) for name, whole in self.capacity.items() if whole)
        return max(shares, default=0.0)


@dataclass(eq=False)
class WaitingJob:
    """A job that has tasks waiting."""

    job: Job
    queue: QueueState
    size: Mapping[str, int]
    """The least that one of the tasks takes."""
    priority: float = 0.0
    tasks: int = 1
    """How many of its tasks wait."""
    since: int = 0
    """Since when the longest-waiting of them has been ready to run."""


@dataclass(eq=False)
class RunningTask:
    """A task of one of haggle's jobs, or of a framework behind the gateway."""

    job: Job
    queue: QueueState | None
    """A framework that no rule matches has none."""
    size: Mapping[str, int]
    priority: float = 0.0
    queued: int = 0
    """When its job was submitted. For a retry or a framework's task, this is `launched`."""
    launched: int = 0
    preemptible: bool = True
    """Whether it may be named as a victim."""


@dataclass(eq=False)
class BusyAgent:
    """An agent that a waiting job's constraints pass, and on which its task would fit if all of `tasks` ended."""

    agent: Agent
    free: dict[str, int]
    """What is free or about to be, and is not kept for another task."""
    tasks: list[RunningTask]
    may_keep: bool = True
    """Whether the answer may be to keep this agent."""

    def shortfall(self, size: Mapping[str, int]) -> dict[str, int]:
        """What must be freed for a task of this size to fit. It is empty if the task fits already."""
        lacks = ((name, amount - self.free.get(name, 0)) for name, amount in size.items())
        return {name: lack for name, lack in lacks if lack > 0}


@dataclass
class RoomRequest:
    """One waiting task, and where room could be made for it."""

    job: WaitingJob
    candidates: list[BusyAgent]
    jobs_ahead: int = 0
    """How many waiting jobs of the same queue come before this one."""
    most_victims: int = 100
    """The most tasks that one answer may name."""


@dataclass
class Preempt:
    """Kills some of a candidate's tasks, and keeps the room for the waiting one. Each must be preemptible. Their end
    must let the task fit, on the agent and under its queue's limit, and none may be needless for that."""

    candidate: BusyAgent
    victims: list[RunningTask]


@dataclass
class Keep:
    """Keeps a candidate for the waiting task, as the tasks there end by themselves."""

    candidate: BusyAgent


Remedy = Preempt | Keep | None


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
