"""Compare the figures with the targets."""

from collections.abc import Iterator
from itertools import pairwise

from benchmarks.growth.kube import Json

TIMINGS = {"claim": "Claim to Ready", "first_answer": "Claim to first answer", "call": "Call in a session"}
_SLOWDOWN = 1.5


def judge(stages: list[Json]) -> list[Json]:
    targets = [target for small, large in pairwise(stages) for target in _between(small, large)]
    writes = sum(stage["idle"]["operator_writes"] for stage in stages)
    seconds = sum(stage["idle"]["seconds"] for stage in stages)
    targets.append(_target(f"Writes by the idle operator in {seconds:g} s", writes, 0))
    return targets


def _between(small: Json, large: Json) -> Iterator[Json]:
    for kind in ("sandboxes", "executions"):
        if not 0 < small[kind] < large[kind]:
            continue
        span = f"{small[kind]:,} to {large[kind]:,} {kind.title()}"
        for key, title in TIMINGS.items():
            yield _target(f"{title}, median, {span}", large[key]["median_ms"] / small[key]["median_ms"], _SLOWDOWN)
        for program, before in small["resident_bytes"].items():
            after = large["resident_bytes"][program]
            target = _target(f"Memory: {program}, {span}", after / before, large[kind] / small[kind])
            yield {**target, "bytes_each": round((after - before) / (large[kind] - small[kind]))}


def _target(name: str, value: float, at_most: float) -> Json:
    return {"name": name, "value": value, "at_most": at_most, "met": value <= at_most}
