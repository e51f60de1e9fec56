"""The WIT's interfaces, over `policy.Policy`. componentize-py looks here for a class for each."""

import functools
import json
from collections.abc import Callable
from typing import Any

import haggle_sdk as sdk
import policy  # type: ignore[import-not-found, unused-ignore]
from componentize_py_types import Err  # type: ignore[import-not-found]
from wit_world import exports  # type: ignore[import-not-found]
from wit_world.imports import log, types  # type: ignore[import-not-found]

EVERYTHING = sdk.Interest(None, ("id", "hostname", "region", "zone", "unavailability"))

instance: Any = None
jobs: dict[int, tuple[sdk.Job, list[str]]] = {}
agents: dict[int, sdk.Agent] = {}
kinds: dict[int, sdk.Kind] = {}


def reporting(refusable: bool = False) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """An exception traps, and the last error in the log is then given to the operator as the cause."""

    def decorate(method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def call(*arguments: Any) -> Any:
            try:
                return method(*arguments)
            except Exception as error:
                if refusable and isinstance(error, sdk.Refusal):
                    raise Err(str(error)) from None
                trace, place = error.__traceback__, ""
                while trace:
                    file = trace.tb_frame.f_code.co_filename.rpartition("/")[2]
                    place = place if file.startswith("haggle_") else f" at {file}:{trace.tb_lineno}"
                    trace = trace.tb_next
                log.write(log.Level.ERROR, f"{type(error).__name__}{place}: {error}")
                raise

        return call

    return decorate


def interest(job: sdk.Job | None) -> Any:
    own = instance.interest(job) if hasattr(instance, "interest") else EVERYTHING
    parts = types.AgentParts(sum(types.AgentParts[part.upper()].value for part in set(own.parts)))
    attributes = None if own.attributes is None else list(own.attributes)
    tenancy = types.Tenancy(None) if own.tenancy else None
    return types.Interest(parts, attributes, list(own.resources), own.placements, own.scores, tenancy, [])


def plain(variant: Any) -> Any:
    """A value, an amount or a want, as the SDK has it."""
    case = type(variant).__name__.rpartition("_")[2]
    if case == "Ranges":
        return [(it.begin, it.end) for it in variant.value]
    if case == "Items":
        return set(variant.value)
    if case == "Numbers":
        return sdk.Numbers(variant.value.fixed, variant.value.any)
    if isinstance(variant, types.Want_Scalar):
        return sdk.Span(variant.value.least, variant.value.most, variant.value.step)
    return case.lower() if case in ("Whole", "Any") else variant.value


def amounts(quantities: list[Any]) -> dict[str, int]:
    return {it.name: it.amount for it in quantities}


def request(agent: int, wants: list[Any], sources: list[Any]) -> sdk.Request:
    own = [sdk.Source(number, it.want, kinds[it.kind], plain(it.free)) for number, it in enumerate(sources)]
    return sdk.Request(agents[agent], [plain(want) for want in wants], own)


def slices(own: list[sdk.Slice]) -> list[Any]:
    def amount(it: sdk.Amount) -> Any:
        if isinstance(it, list):
            return types.Amount_Ranges([types.Range(*span) for span in it])
        return types.Amount_Items(sorted(it)) if isinstance(it, set) else types.Amount_Scalar(int(it))

    return [types.Slice(source.id, amount(it)) for source, it in own]


class Setup:
    @reporting(refusable=True)
    def configure(self, settings: str) -> Any:
        global instance
        instance = policy.Policy(json.loads(settings))
        return interest(None)

    @reporting(refusable=True)
    def put_job(self, number: int, job: Any) -> Any:
        needs = job.demand.value.needs if isinstance(job.demand, types.Demand_Tasks) else []
        scalars = {it.name: it.want.value.least for it in needs if isinstance(it.want, types.Want_Scalar)}
        own = sdk.Job(json.loads(job.options), job.kind, job.name, scalars)
        if hasattr(instance, "admit"):
            instance.admit(own)
        declared = interest(own)
        jobs[number] = own, declared.resources
        return declared

    def put_agents(self, new: list[tuple[int, Any]]) -> None:
        for number, it in new:
            attributes = {each.name: plain(each.value) for each in reversed(it.attributes)}
            window = it.unavailability and (it.unavailability.start, it.unavailability.length)
            agents[number] = sdk.Agent(it.hostname, attributes, it.id, it.region, it.zone, window)

    def put_kinds(self, new: list[tuple[int, Any]]) -> None:
        for number, it in new:
            role = it.reservations[-1].role if it.reservations else None
            kinds[number] = sdk.Kind(it.name, role, it.revocable, it.indivisible)


class Constraint:
    @reporting()
    def evaluate(self, batch: Any) -> Any:
        wit, (job, names), free = exports.constraint, jobs[batch.job], iter(batch.free)
        placements = [(agents[it.agent], it.tasks) for it in batch.placements]
        verdicts, reasons, expiries = [], dict[str, int](), []
        for agent in batch.candidates:
            candidate = sdk.Candidate(agents[agent], batch.now, {name: next(free) for name in names}, placements)
            verdict = instance.check(job, candidate)
            if isinstance(verdict, bool):
                raise TypeError("`check` must give None, a score or a Verdict, and not a bool")
            if not isinstance(verdict, sdk.Verdict):
                verdict = sdk.Verdict(score=float(verdict or 0))
            if verdict.until is not None:
                expiries.append(int(verdict.until))
            if verdict.reject is None:
                verdicts.append(wit.Verdict_Fit(float(verdict.score)))
            else:
                verdicts.append(wit.Verdict_Reject(reasons.setdefault(str(verdict.reject), len(reasons))))
        return wit.Judgement(verdicts, list(reasons), min(expiries, default=None))


class Partition:
    @reporting(refusable=True)
    def carve(self, job: int, agent: int, wants: list[Any], sources: list[Any]) -> list[Any]:
        return slices(instance.carve(jobs[job][0], request(agent, wants, sources)))


class Decline:
    @reporting()
    def refuse(self, asked: Any) -> int | None:
        waiters = [(jobs[it.job][0], {flag.name.lower() for flag in it.obstacles}) for it in asked.waiters]
        requested = None if asked.requested is None else asked.requested / 1000
        seconds = instance.refuse(sdk.Question(agents[asked.agent], asked.leftover, asked.streak, waiters, requested))
        return None if seconds is None else max(0, round(float(seconds) * 1000))


class Reservation:
    @reporting()
    def review(self, now: int, holdings: list[Any]) -> Any:
        def own(it: Any) -> sdk.Holding:
            tenant = it.tenant and it.tenant.name.lower()
            return sdk.Holding(agents[it.agent], it.role, amounts(it.keeps), it.reachable, tenant)

        wit, findings = exports.reservation, instance.review(now, [own(it) for it in holdings])
        trims = [wit.Trim(at, [types.Quantity(*it) for it in keep.items()]) for at, keep in findings.trims.items()]
        return wit.Findings(trims, [wit.Appetite(*it) for it in findings.appetites.items()], findings.until)

    @reporting(refusable=True)
    def reserve(self, it: Any) -> list[Any]:
        applicant = None if it.applicant is None else jobs[it.applicant][0]
        held = amounts(it.held_here), amounts(it.held_in_all)
        return slices(instance.reserve(sdk.Opening(request(it.agent, it.wants, it.sources), it.role, applicant, *held)))
