"""Implements the WIT's interfaces by calling `policy.Policy`. componentize-py looks here for a class for each."""

import functools
import gc
import json
import sys
from collections.abc import Callable
from typing import Any

import haggle_convert as convert
import haggle_guards
import haggle_log
import haggle_sdk as sdk
from componentize_py_types import Err, Ok  # type: ignore[import-not-found]
from haggle_sharing import Inputs, Positions
from wit_world import exports  # type: ignore[import-not-found]

haggle_log.install()
haggle_guards.before_import()
try:
    import policy  # type: ignore[import-not-found, unused-ignore]
except BaseException as failure:
    # The build shows what is written to the real standard error.
    sys.stderr = sys.__stderr__
    if isinstance(failure, OSError):
        failure.add_note("While it is built, a policy can read only the files in its folder, and has no network.")
    raise
if not hasattr(policy, "Policy"):
    sys.stderr = sys.__stderr__
    raise ImportError("policy.py must define a class `Policy`")
haggle_log.finish_lines()

WHOLE_AGENT = sdk.Interest(None, convert.PARTS)
PASS = sdk.Verdict()
NO_COUNTS: dict[sdk.Count, int] = {}
CANNOT_REFUSE = "; this method must return its answer, as `check` does with `Verdict(reject=...)`"

instance: Any = None
jobs: dict[int, sdk.Job] = {}
# For each job, the resources and the counts of the policy's interest: the columns of a batch's `free`.
columns: dict[int, tuple[list[str], list[sdk.Count]]] = {}
agents: dict[int, sdk.Agent] = {}
kinds: dict[int, sdk.Kind] = {}


def exported(refusable: bool = False) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Logs an exception before it traps, since the host reports the last error in the log as the cause. If
    the function is `refusable`, a Refusal becomes its error result instead."""

    def decorate(method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def call(*arguments: Any) -> Any:
            try:
                return method(*arguments)
            except BaseException as error:
                if refusable and isinstance(error, sdk.Refusal):
                    raise Err(str(error)) from None
                haggle_log.finish_lines()
                hint = CANNOT_REFUSE if isinstance(error, sdk.Refusal) else ""
                haggle_log.write("ERROR", haggle_log.describe(error) + hint)
                # The runtime would print the whole traceback before it traps.
                sys.excepthook = lambda *_: None
                raise RuntimeError from None
            finally:
                haggle_log.finish_lines()

        return call

    return decorate


class Setup:
    @exported(refusable=True)
    def configure(self, settings: str) -> Any:
        global instance
        haggle_log.start()
        instance = policy.Policy(json.loads(settings))
        return convert.wit_interest(interest(None))

    @exported(refusable=True)
    def put_job(self, number: int, given: Any) -> Any:
        job = convert.job(given)
        if hasattr(instance, "admit"):
            instance.admit(job)
        own = interest(job)
        declared = convert.wit_interest(own)
        jobs[number] = job
        columns[number] = (declared.resources, list(own.counts))
        return declared

    @exported()
    def put_agents(self, new: list[tuple[int, Any]]) -> None:
        for number, given in new:
            agents[number] = convert.agent(given)
        keep_from_collector()

    @exported()
    def put_kinds(self, new: list[tuple[int, Any]]) -> None:
        for number, given in new:
            kinds[number] = convert.kind(given)


class Data:
    @exported(refusable=True)
    def set_data(self, text: str) -> None:
        if hasattr(instance, "set_data"):
            instance.set_data(json.loads(text))
            keep_from_collector()


class Admission:
    @exported()
    def defaults(self, given: Any) -> str:
        keys = instance.defaults(submission(given)) if hasattr(instance, "defaults") else None
        return json.dumps(keys or {}, allow_nan=False)

    @exported(refusable=True)
    def approve(self, given: Any) -> None:
        # Taking `return False` or a returned message for an approval would admit what was meant to be refused.
        if instance.approve(submission(given)) is not None:
            raise TypeError("`approve` must return None to admit, or raise Refusal")


class Queue:
    @exported()
    def order(self, cluster: Any, given: list[Any], most: int) -> list[int]:
        inputs = Inputs(cluster, jobs, agents)
        waiting = [inputs.waiting_job(job) for job in given]
        return Positions("jobs", waiting).of(instance.order(inputs.cluster, waiting, most))


class Constraint:
    @exported()
    def evaluate(self, batch: Any) -> Any:
        wit = exports.constraint
        job = jobs[batch.job]
        names, counts = columns[batch.job]
        amounts = iter(batch.free)
        placements = [(agents[placement.agent], placement.tasks) for placement in batch.placements]
        tallies: dict[str, dict[str, int]] = {}
        verdicts = []
        reasons: dict[str, int] = {}
        expiries = []
        for agent in batch.candidates:
            free = {name: next(amounts) for name in names}
            numbers = {count: next(amounts) for count in counts} if counts else NO_COUNTS
            candidate = sdk.Candidate(agents[agent], batch.now, free, placements, numbers, _tallies=tallies)
            verdict = instance.check(job, candidate)
            if not isinstance(verdict, sdk.Verdict):
                verdict = as_verdict(verdict)
            if verdict.until is not None:
                expiries.append(verdict.until)
            if verdict.reject is None:
                verdicts.append(wit.Verdict_Fit(float(verdict.score)))
            else:
                verdicts.append(wit.Verdict_Reject(reasons.setdefault(str(verdict.reject), len(reasons))))
        return wit.Judgement(verdicts, list(reasons), convert.wit_expiry(min(expiries, default=None)))


class Partition:
    @exported(refusable=True)
    def carve(self, job: int, agent: int, wants: list[Any], sources: list[Any]) -> list[Any]:
        return convert.wit_slices(instance.carve(jobs[job], request(agent, wants, sources)))


class Decline:
    @exported()
    def refuse(self, given: Any) -> int | None:
        return convert.wit_duration(untimed("refuse")(question(given)))


class TimedDecline:
    @exported()
    def refuse_at(self, now: int, given: Any) -> Any:
        timed = call_timed("refuse", now, question(given))
        refusal = convert.wit_duration(timed.answer)
        return exports.timed_decline.TimedRefusal(refusal, convert.wit_expiry(timed.valid_until))


class Reservation:
    @exported()
    def review(self, now: int, holdings: list[Any]) -> Any:
        wit = exports.reservation
        findings = instance.review(now, [holding(given) for given in holdings])
        trims = [
            wit.Trim(convert.unsigned("a trim's index", index), convert.wit_quantities(keep))
            for index, keep in findings.trims.items()
        ]
        appetites = [
            wit.Appetite(str(role), convert.names("appetites", names)) for role, names in findings.appetites.items()
        ]
        return wit.Findings(trims, appetites, convert.wit_expiry(findings.until))

    @exported(refusable=True)
    def reserve(self, given: Any) -> list[Any]:
        return convert.wit_slices(untimed("reserve")(opening(given)))


class TimedReservation:
    @exported()
    def reserve_at(self, now: int, given: Any) -> Any:
        try:
            timed = call_timed("reserve", now, opening(given))
        except sdk.Refusal as refusal:
            timed = sdk.Timed(refusal)
        if isinstance(timed.answer, sdk.Refusal):
            slices = Err(str(timed.answer))
        else:
            slices = Ok(convert.wit_slices(timed.answer))
        return exports.timed_reservation.TimedSlices(slices, convert.wit_expiry(timed.valid_until))


class Preemption:
    @exported()
    def select(self, cluster: Any, given: list[Any]) -> Any:
        inputs = Inputs(cluster, jobs, agents)
        waiting = [inputs.waiting_job(job) for job in given]
        positions = Positions("jobs", waiting)
        answer = instance.select(inputs.cluster, waiting)
        timed = answer if isinstance(answer, sdk.Timed) else sdk.Timed(answer)
        return exports.preemption.Selection(positions.of(timed.answer), convert.wit_expiry(timed.valid_until))

    @exported()
    def make_room(self, cluster: Any, given: Any) -> Any:
        wit = exports.preemption
        inputs = Inputs(cluster, jobs, agents)
        own = inputs.request(given)
        candidates = Positions("candidates", own.candidates)
        tasks = [list(candidate.tasks) for candidate in own.candidates]
        remedy = instance.make_room(inputs.cluster, own)
        if remedy is None:
            return wit.Remedy_Wait()
        if not isinstance(remedy, sdk.Preempt | sdk.Keep):
            raise TypeError(f"`make_room` must give Preempt, Keep or None, and not a {type(remedy).__name__}")
        [candidate] = candidates.of([remedy.candidate])
        if isinstance(remedy, sdk.Keep):
            return wit.Remedy_Keep(candidate)
        victims = Positions("candidate's tasks", tasks[candidate]).of(remedy.victims)
        return wit.Remedy_Preempt(wit.Victims(candidate, victims))


def interest(job: sdk.Job | None) -> sdk.Interest:
    own: sdk.Interest = instance.interest(job) if hasattr(instance, "interest") else WHOLE_AGENT
    if own.data and not hasattr(instance, "set_data"):
        raise TypeError("the interest asks for `data`, so the policy needs a method `set_data`")
    return own


def untimed(name: str) -> Any:
    """The policy's method `refuse` or `reserve`."""
    if not hasattr(instance, name) and hasattr(instance, f"{name}_at"):
        raise TypeError(f"`{name}_at` is called only if the policy's interest has `time=True`")
    return getattr(instance, name)


def call_timed(name: str, now: int, argument: Any) -> sdk.Timed[Any]:
    """Calls `refuse_at` or `reserve_at`, or the method without `_at` if the policy has only that."""
    if not hasattr(instance, f"{name}_at"):
        return sdk.Timed(getattr(instance, name)(argument))
    timed = getattr(instance, f"{name}_at")(now, argument)
    if not isinstance(timed, sdk.Timed):
        raise TypeError(f"`{name}_at` must return `Timed.until(answer, timestamp)` or `Timed.always(answer)`")
    return timed


def as_verdict(answer: Any) -> sdk.Verdict:
    if isinstance(answer, bool | str):
        raise TypeError(f"`check` must give None, a score or a Verdict, and not a {type(answer).__name__}")
    return sdk.Verdict(score=float(answer)) if answer else PASS


def submission(given: Any) -> sdk.Submission:
    return sdk.Submission(jobs[given.job], jobs.get(given.previous), given.now)


def request(agent: int, wants: list[Any], sources: list[Any]) -> sdk.Request:
    own = [
        sdk.Source(number, source.want, kinds[source.kind], convert.plain(source.free))
        for number, source in enumerate(sources)
    ]
    return sdk.Request(agents[agent], [convert.plain(want) for want in wants], own)


def question(given: Any) -> sdk.Question:
    waiters = [(jobs[waiter.job], {flag.name.lower() for flag in waiter.obstacles}) for waiter in given.waiters]
    requested = None if given.requested is None else given.requested / 1000
    return sdk.Question(agents[given.agent], given.leftover, given.streak, waiters, requested)


def holding(given: Any) -> sdk.Holding:
    tenant = given.tenant and given.tenant.name.lower()
    return sdk.Holding(agents[given.agent], given.role, convert.amounts(given.keeps), given.reachable, tenant)


def opening(given: Any) -> sdk.Opening:
    return sdk.Opening(
        request(given.agent, given.wants, given.sources),
        given.role,
        jobs.get(given.applicant),
        convert.amounts(given.held_here),
        convert.amounts(given.held_in_all),
    )


def keep_from_collector() -> None:
    """Stops the cycle collector from visiting the objects that exist now, which are long-lived. A visit to
    all of them would use up the fuel of whichever small call it fell in."""
    gc.collect()
    gc.freeze()


keep_from_collector()
haggle_guards.after_import()
