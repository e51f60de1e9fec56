"""The rules of Spark's Mesos schedulers as a plain model, with a switch for each of Spark's bugs.

It exists to tell which of Spark's answers are bugs. With every switch on it must give Spark's
answer; with every switch off it gives the answer called "correct". As a script it checks both
claims, and the tags, for a file of decided cases.
"""
import copy
import json
import re
import sys
from fractions import Fraction

BUGS = frozenset("""range-attribute constraint-not-a-number bad-driver-constraint float-dust
    unfiltered-decline subsecond-duration driver-overhead-twice overhead-with-unit
    memory-without-unit resource-fields-dropped unknown-queue max-drivers fine-ignores-cores-max""".split())
SECONDS = {"us": 1e-6, "ms": 1e-3, "": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
REJECT = "spark.mesos.rejectOfferDuration"


def mebibytes(text, bare_unit="m"):
    match = re.fullmatch(r"(\d+)(b|[kmgtp]b?)?", text.strip().lower())
    if not match:
        raise ValueError(f"bad size {text}")
    return int(match[1]) * 1024 ** "bkmgtp".index((match[2] or bare_unit)[0]) // 2**20


def constraints(text):
    parsed = {}
    for entry in text.split(";") if text else []:
        name, values = entry.strip().split(":")
        if name in parsed:
            raise ValueError(f"{name} is constrained twice")
        values = values.rstrip(",")
        parsed[name] = values.split(",") if values else []
    return parsed


def decline(seconds):
    return {"decline": {"refuse_seconds": seconds}}


class Round:
    def __init__(self, case, bugs):
        self.case, self.bugs, self.conf = case, bugs, case.get("conf", {})
        self.number = float if "float-dust" in bugs else lambda x: Fraction(str(x))
        self.offers = {o["id"]["value"]: o for o in case["offers"]}
        self.left = {key: [[r, self.number(r["scalar"]["value"])] for r in o["resources"] if "scalar" in r]
                     for key, o in self.offers.items()}
        self.answers = {}

    def duration(self, suffix=""):
        text = self.conf.get(REJECT + suffix, self.conf.get(REJECT, "120s"))
        match = re.fullmatch(r"(-?\d+)(us|ms|s|min|m|h|d|)", text.strip().lower())
        if not match:
            raise ValueError(f"bad duration {text}")
        seconds = round(int(match[1]) * SECONDS[match[2]], 3)
        return int(seconds) if "subsecond-duration" in self.bugs or seconds % 1 == 0 else seconds

    def too_small(self):
        honoured = REJECT in self.conf and "unfiltered-decline" not in self.bugs
        return decline(self.duration() if honoured else None)

    def memory(self, text):
        return mebibytes(text, "b" if "memory-without-unit" in self.bugs else "m")

    def executor_memory(self):
        heap = self.memory(self.conf.get("spark.executor.memory", "1g"))
        if heap < 450:
            raise ValueError("executor memory is under 450 MiB")
        default = max(float(self.conf.get("spark.executor.memoryOverheadFactor", 0.1)) * heap, 384)
        return heap + int(self.conf.get("spark.mesos.executor.memoryOverhead", default))

    def driver_memory(self, properties):
        heap = self.memory(properties.get("spark.driver.memory", "1g"))
        factor = float(properties.get("spark.driver.memoryOverheadFactor", 0.1))
        parse = int if "overhead-with-unit" in self.bugs else mebibytes
        keys = ("spark.driver.memoryOverhead", "spark.mesos.driver.memoryOverhead")
        given = [parse(properties[key]) if key in properties else None for key in keys]
        if "driver-overhead-twice" not in self.bugs:
            given = [overhead for overhead in given if overhead is not None] or [None]
        for overhead in given:
            heap += int(max(factor * heap, 384)) if overhead is None else overhead
        return heap

    def numbers(self, values):
        parsed = []
        for value in values:
            try:
                parsed.append(float(value))
            except ValueError:
                if "constraint-not-a-number" in self.bugs:
                    raise
        return parsed

    def satisfies(self, attribute, values):
        if not values:
            return True
        if attribute["type"] == "TEXT":
            return attribute["text"]["value"] in values
        if attribute["type"] == "SET":
            return set(values) <= set(attribute["set"]["item"])
        if attribute["type"] == "SCALAR":
            return any(n <= attribute["scalar"]["value"] for n in self.numbers(values))
        return "range-attribute" not in self.bugs and any(
            r["begin"] <= int(v) <= r["end"] for v in values if v.isdigit() for r in attribute["ranges"]["range"])

    def matches(self, key, wanted):
        attributes = {a["name"]: a for a in self.offers[key].get("attributes", [])}
        return all(name in attributes and self.satisfies(attributes[name], values) for name, values in wanted.items())

    def matching_offers(self):
        wanted = constraints(self.conf.get("spark.mesos.constraints", ""))
        seconds = self.duration("ForUnmetConstraints")
        self.answers = {key: decline(seconds) for key in self.offers if not self.matches(key, wanted)}
        return [key for key in self.offers if key not in self.answers]

    def total(self, key, name):
        total = 0
        for resource, amount in self.left[key]:
            total += amount if resource["name"] == name else 0
        return total

    def piece(self, resource, **value):
        dropped = ["allocation_info"]
        if "resource-fields-dropped" in self.bugs:
            dropped += ["reservations", "revocable"]
        piece = {k: copy.deepcopy(v) for k, v in resource.items() if k not in dropped} | value
        return piece if "reservations" in piece else piece | {"role": piece.get("role", "*")}

    def carve(self, key, name, wanted):
        pieces = []
        for entry in self.left[key]:
            taken = min(wanted, entry[1]) if entry[0]["name"] == name else 0
            if taken > 0:
                entry[1] -= taken
                wanted -= taken
                value = round(float(taken), 3)
                pieces.append(self.piece(entry[0], scalar={"value": int(value) if value % 1 == 0 else value}))
        return pieces

    def launch(self, key, resources):
        answer = self.answers.setdefault(key, {"launch": []})
        answer["launch"].append(resources)
        return answer

    def port(self, key, port):
        for resource in self.offers[key]["resources"]:
            if resource["name"] == "ports" and any(r["begin"] <= port <= r["end"] for r in resource["ranges"]["range"]):
                return [self.piece(resource, ranges={"range": [{"begin": port, "end": port}]})]
        return []

    def coarse(self):
        conf, memory = self.conf, self.executor_memory()
        size = int(conf["spark.executor.cores"]) if "spark.executor.cores" in conf else None
        if size is not None and size < int(conf.get("spark.task.cpus", 1)):
            raise ValueError("an executor cannot hold one task")
        budget = int(conf.get("spark.cores.max", 2**31 - 1))
        budget -= budget % (size or 1)
        gpus, port = int(conf.get("spark.mesos.gpus.max", 0)), int(conf.get("spark.blockManager.port", 0))
        at_max, executors = self.duration("ForReachedMaxCores"), 2**31 - 1
        if conf.get("spark.dynamicAllocation.enabled") == "true":
            executors = max(int(conf.get("spark." + k, 0)) for k in (
                "dynamicAllocation.minExecutors", "dynamicAllocation.initialExecutors", "executor.instances"))
        if executors == 0:
            self.answers = {key: decline(None) for key in self.offers}
            return
        offers, progress = self.matching_offers(), True
        while progress:
            progress = False
            for key in offers:
                whole = int(self.total(key, "cpus"))
                cores = size or min(whole, budget)
                ports = self.port(key, port) if port and key not in self.answers else []
                if not (0 < cores <= min(whole, budget) and memory <= self.total(key, "mem")
                        and executors > 0 and (ports or not port)):
                    continue
                taken = min(max(gpus, 0), int(self.total(key, "gpus")))
                task = self.carve(key, "cpus", cores) + self.carve(key, "mem", memory) + ports
                answer = self.launch(key, task + self.carve(key, "gpus", taken))
                answer.setdefault("cores", []).append(cores + int(conf.get("spark.mesos.extra.cores", 0)))
                budget, gpus, executors, progress = budget - cores, gpus - taken, executors - 1, True
        for key in offers:
            self.answers.setdefault(
                key, decline(at_max) if budget <= 0 else decline(None) if executors == 0 else self.too_small())

    def fine(self):
        """Spark shuffles the offers; this goes in offer order, so use cases where order is moot."""
        memory, per_task = self.executor_memory(), int(self.conf.get("spark.task.cpus", 1))
        executor = self.number(self.conf.get("spark.mesos.mesosExecutor.cores", 1))
        capped = "spark.cores.max" in self.conf and "fine-ignores-cores-max" not in self.bugs
        budget = int(self.conf["spark.cores.max"]) if capped else 2**31 - 1
        slots, tasks, progress = {}, self.case["tasks"], True
        for key in self.matching_offers():
            if self.total(key, "mem") >= memory and self.total(key, "cpus") >= executor + per_task:
                slots[key] = int(self.total(key, "cpus") - executor) // per_task
            else:
                self.answers[key] = self.too_small()
        while progress:
            progress = False
            for key in slots:
                cost = per_task + (0 if key in self.answers else executor)
                if tasks == 0 or slots[key] == 0 or cost > budget:
                    continue
                if key not in self.answers:
                    resources = self.carve(key, "cpus", executor) + self.carve(key, "mem", memory)
                    self.answers[key] = {"launch": [], "executor": resources, "refuse_seconds": 1}
                self.launch(key, self.carve(key, "cpus", per_task))
                slots[key], tasks, budget, progress = slots[key] - 1, tasks - 1, budget - cost, True
        at_max = budget < per_task + executor
        for key in slots:
            self.answers.setdefault(key, decline(self.duration("ForReachedMaxCores") if at_max else None))

    def cluster(self):
        queue = []
        for position, submission in enumerate(self.case["submissions"]):
            properties = submission["sparkProperties"]
            name = properties.get("spark.mesos.dispatcher.queue", "default")
            priority = 0 if name == "default" else self.conf.get("spark.mesos.dispatcher.queue." + name)
            wanted = properties.get("spark.mesos.driver.constraints", "")
            if priority is None and not queue and "unknown-queue" in self.bugs:
                raise ValueError("unknown queue")
            try:
                cores, memory = self.number(properties.get("spark.driver.cores", 1)), self.driver_memory(properties)
                if "bad-driver-constraint" not in self.bugs:
                    constraints(wanted)
            except ValueError:
                continue
            full = len(queue) >= int(self.conf.get("spark.mesos.maxDrivers", 200)) and "max-drivers" not in self.bugs
            if priority is not None and "spark.app.name" in properties and not full:
                queue.append((-float(priority), position, cores, memory, wanted))
        for _, position, cores, memory, text in sorted(queue):
            wanted = constraints(text)
            for key in self.offers:
                if self.total(key, "cpus") >= cores and self.total(key, "mem") >= memory and self.matches(key, wanted):
                    answer = self.launch(key, self.carve(key, "cpus", cores) + self.carve(key, "mem", memory))
                    answer.setdefault("drivers", []).append(position)
                    break
        for key in self.offers:
            self.answers.setdefault(key, decline(self.duration()))


def decide(case, bugs=frozenset()):
    state = Round(case, bugs)
    try:
        getattr(state, case["mode"])()
    except ValueError:
        return {"error": ""}
    return {key: state.answers[key] for key in state.offers}


def bugs_in(case):
    """A minimal set of bugs that explains how Spark's answer differs from the correct one."""
    spark, needed = decide(case, BUGS), set(BUGS)
    if spark == decide(case):
        return []
    for bug in sorted(BUGS):
        if decide(case, needed - {bug}) == spark:
            needed.remove(bug)
    return sorted(needed)


def label(case):
    bugs = bugs_in(case)
    return case | {"spark_bug": "+".join(bugs), "correct": decide(case)} if bugs else case


def check(lines):
    cases, wrong = [json.loads(line) for line in lines if line.strip()], 0
    for case in cases:
        expect = {"error": ""} if "error" in case["expect"] else case["expect"]
        labelled = label({k: v for k, v in case.items() if k not in ("spark_bug", "correct")})
        if decide(case, BUGS) != expect or labelled != case:
            wrong += 1
            print(f"{case['name']}: " + ("mislabelled" if labelled != case else "the model does not explain Spark"))
    print(f"{len(cases)} cases, {sum('spark_bug' in c for c in cases)} tagged, {wrong} wrong")
    return wrong == 0


if __name__ == "__main__":
    sys.exit(not check(sys.stdin if sys.argv[1] == "-" else open(sys.argv[1])))
