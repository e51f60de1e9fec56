"""Converts between the WIT's types, as componentize-py generates them, and the SDK's."""

import json
from typing import Any

import haggle_sdk as sdk
from wit_world.imports import types  # type: ignore[import-not-found]

PARTS = ("id", "hostname", "region", "zone", "unavailability")
MAX_U64 = 2**64 - 1


def agent(given: Any) -> sdk.Agent:
    attributes = {}
    # In reverse, so that the first value of a repeated name wins.
    for attribute in reversed(given.attributes):
        value = attribute.value.value
        attributes[attribute.name] = plain(attribute.value) if isinstance(value, list) else value
    window = given.unavailability and (given.unavailability.start, given.unavailability.length)
    own = sdk.Agent(given.hostname, attributes, given.id, given.region, given.zone, window)
    if given.extensions:
        extensions = pairs(given.extensions)
        if extensions.get("totals") == "known":
            own.totals = {name: int(total) for name, total in under("total.", extensions).items()}
        if "jobs" in extensions:
            own.jobs = running_jobs(extensions["jobs"])
        found = under("jobs.", extensions)
        own.queries = {name: running_jobs(text) for name, text in found.items() if text.startswith("[")}
        own.any_job = {name: text == "true" for name, text in found.items() if not text.startswith("[")}
    return own


def job(given: Any) -> sdk.Job:
    extensions = pairs(given.extensions)
    own = sdk.Job(
        options=json.loads(given.options),
        kind=given.kind,
        name=given.name,
        user=extensions.get("user"),
        owner=extensions.get("owner"),
        image=extensions.get("image"),
        labels=under("label.", extensions),
        instances=int(extensions["instances"]) if "instances" in extensions else None,
        max={name: int(most) for name, most in under("max.", extensions).items()},
        waiting_since=int(extensions["waiting-since"]) if "waiting-since" in extensions else None,
        capabilities=list(under("capability.", extensions)),
        queue=extensions.get("queue"),
        preemptible="preemptible" in extensions,
    )
    if isinstance(given.demand, types.Demand_Tasks):
        tasks = given.demand.value
        own.roles = [] if tasks.role is None else [tasks.role]
        own.priority = tasks.priority
        for need in tasks.needs:
            if isinstance(need.want, types.Want_Scalar):
                own.needs[need.name] = own.needs.get(need.name, 0) + need.want.value.least
    elif given.demand is not None:
        framework = given.demand.value
        own.roles = framework.roles
        own.principal = framework.principal
        own.caps = amounts(framework.caps)
    return own


def kind(given: Any) -> sdk.Kind:
    extensions = pairs(given.extensions)
    own = sdk.Kind(given.name, None, given.revocable, given.indivisible)
    if given.reservations:
        own.role = given.reservations[-1].role
        own.dynamic = given.reservations[-1].dynamic
    own.disk_source = extensions.get("disk-source")
    own.volume = extensions.get("volume")
    own.shared = "shared" in extensions
    return own


def plain(variant: Any) -> Any:
    """An attribute's value, an amount or a want, as the SDK has it."""
    case = type(variant).__name__.rpartition("_")[2]
    if case == "Ranges":
        return [(span.begin, span.end) for span in variant.value]
    if case == "Items":
        return set(variant.value)
    if case == "Numbers":
        return sdk.Numbers(variant.value.fixed, variant.value.any)
    if isinstance(variant, types.Want_Scalar):
        return sdk.Span(variant.value.least, variant.value.most, variant.value.step)
    return case.lower() if case in ("Whole", "Any") else variant.value


def amounts(quantities: list[Any]) -> dict[str, int]:
    return {quantity.name: quantity.amount for quantity in quantities}


def wit_interest(own: sdk.Interest) -> Any:
    parts = types.AgentParts(0)
    for part in names("parts", own.parts):
        if part.lower() not in (*PARTS, "extensions"):
            raise ValueError(f"the interest's `parts` has {part!r}, which is none of {', '.join(PARTS)}")
        parts |= types.AgentParts[part.upper()]
    attributes = None if own.attributes is None else names("attributes", own.attributes)
    volume = own.volume and types.Volume(unsigned("a volume's size", own.volume.size), str(own.volume.container_path))
    tenancy = types.Tenancy(volume) if own.tenancy or volume else None
    extensions = [types.Pair(key, "") for key in ("totals", "jobs", "waiting", "time", "data") if getattr(own, key)]
    extensions += [wit_query(name, query, only_any=False) for name, query in own.queries.items()]
    extensions += [wit_query(name, query, only_any=True) for name, query in own.any_job.items()]
    extensions += [wit_count(count) for count in own.counts]
    extensions += [types.Pair(f"job.{name}", "") for name in names("job_fields", own.job_fields)]
    resources = names("resources", own.resources)
    return types.Interest(parts, attributes, resources, bool(own.placements), bool(own.scores), tenancy, extensions)


def wit_count(own: object) -> Any:
    if not isinstance(own, sdk.Count):
        raise TypeError(f'the interest\'s `counts` has {own!r}, and takes only the likes of `Count("tasks", by="rack")`')
    written = {"of": own.of, "by": own.by, "groups": own.groups, "exact": own.exact}
    return types.Pair("count", json.dumps(written))


def wit_query(name: str, own: sdk.JobQuery, only_any: bool) -> Any:
    written = {"by": own.by, "matching": names("matching", own.matching), "any": only_any}
    return types.Pair(f"jobs.{name}", json.dumps(written))


def wit_slices(own: list[sdk.Slice]) -> list[Any]:
    return [types.Slice(source.id, wit_amount(amount)) for source, amount in own]


def wit_amount(own: sdk.Amount) -> Any:
    if isinstance(own, list):
        spans = [types.Range(unsigned("a range's start", begin), unsigned("a range's end", end)) for begin, end in own]
        return types.Amount_Ranges(spans)
    if isinstance(own, set):
        return types.Amount_Items(sorted(names("items", own)))
    return types.Amount_Scalar(unsigned("a slice's amount", own))


def wit_quantities(own: dict[str, int]) -> list[Any]:
    return [types.Quantity(str(name), unsigned(f"the amount of {name}", amount)) for name, amount in own.items()]


def wit_duration(seconds: float | None) -> int | None:
    return None if seconds is None else unsigned("a refusal", max(0, round(float(seconds) * 1000)))


def wit_expiry(timestamp: int | None) -> int | None:
    return None if timestamp is None else unsigned("an expiry", timestamp)


def unsigned(what: str, number: float) -> int:
    """The bindings would trap without a message on a number that is no u64."""
    if not 0 <= int(number) <= MAX_U64:
        raise ValueError(f"{what} is {number}, which is negative or too large")
    return int(number)


def names(what: str, given: Any) -> list[str]:
    """A list of strings. A single string is refused, since it would be read letter by letter."""
    if isinstance(given, str):
        raise TypeError(f"`{what}` must be a list, such as [{given!r}]")
    return [str(name) for name in given]


def pairs(given: list[Any]) -> dict[str, str]:
    return {pair.key: pair.value for pair in given}


def under(prefix: str, extensions: dict[str, str]) -> dict[str, str]:
    """The extensions whose keys start with `prefix`, by the rest of their keys."""
    return {key[len(prefix) :]: value for key, value in extensions.items() if key.startswith(prefix)}


def running_jobs(text: str) -> list[sdk.RunningJob]:
    return [sdk.RunningJob(entry["name"], entry["labels"], entry["tasks"]) for entry in json.loads(text)]
