"""The figures as plain text."""

from collections.abc import Callable, Iterator

from benchmarks.growth.kube import Json
from benchmarks.growth.processes import PROGRAMS
from benchmarks.growth.release import COMPONENTS
from benchmarks.growth.targets import TIMINGS

_METHOD = """\
Growth, on {cores} cores, in {seconds:.0f} s. Times are median / 95th percentile.
The counted Sandboxes are on SIMULATED nodes, with a stand-in guest. The Executions are COPIES of one that ran
({execution_bytes:,} bytes of JSON). Claims and calls use real gVisor pods, with the pool's refill held back.
Every answer was right, and every list showed each object once, in pages."""


def render(result: Json) -> str:
    parts = [_METHOD.format(**result), _aligned(list(_figures(result["stages"])))]
    if result["short"]:
        parts.append("The short form checks answers only: its figures are held against no target.")
    else:
        parts.append(_aligned([["Target", "Seen", "At most", "Bytes each", ""], *map(_verdict, result["targets"])]))
    return "\n\n".join(parts)


def _figures(stages: list[Json]) -> Iterator[list[str]]:
    def row(title: str, show: Callable[[Json], str], *path: str) -> Iterator[list[str]]:
        found = stages
        for key in path:
            found = [part.get(key, {}) for part in found]
        if any(found):
            yield [title, *(show(part) if part else "" for part in found)]

    yield from row("Sandboxes (simulated)", "{sandboxes:,}".format_map)
    yield from row("Finished Executions (copies)", "{executions:,}".format_map)
    for key, title in TIMINGS.items():
        yield from row(f"{title}, ms", "{median_ms:.1f} / {p95_ms:.1f}".format_map, key)
    if stages[0]["busy_cores"] is not None:
        yield from row("Cores busy before the claims", "{busy_cores:.2f}".format_map)
    for plural in ("sandboxes", "executions"):
        yield from row(f"List of {plural}, pages x ms", "{pages} x {median_ms:.0f}".format_map, "lists", plural)
    for program in PROGRAMS:
        yield from row(f"Memory: {program}, MiB", _scaled(program, 2**-20, 0), "resident_bytes")
    for program in COMPONENTS:
        yield from row(f"Peak memory: {program}, MiB", _scaled(program, 2**-20, 0), "peak_bytes")
    for program in COMPONENTS:
        yield from row(f"Idle {program}, % of a core", _scaled(program, 100, 1), "idle", "cores")
    yield from row("Writes by the idle operator", "{operator_writes} in {seconds:g} s".format_map, "idle")
    yield from row("Sandboxes made Ready a second", lambda start: f"{start['added'] / start['seconds']:.1f}", "start")
    yield from row(
        "Operator's writes for each", lambda start: f"{start['operator_writes'] / start['added']:.1f}", "start"
    )
    yield from row("Operator's start to a claim, s", "{seconds:.1f}".format_map, "operator_restart")
    yield from row("Gateway's start to a call, s", "{seconds:.1f}".format_map, "gateway_restart")


def _scaled(program: str, factor: float, places: int) -> Callable[[Json], str]:
    return lambda figures: f"{figures[program] * factor:,.{places}f}"


def _verdict(target: Json) -> list[str]:
    unit = "x" if target["at_most"] else ""
    each = f"{target['bytes_each']:,}" if "bytes_each" in target else ""
    seen, limit = f"{round(target['value'], 2):g}{unit}", f"{target['at_most']:g}{unit}"
    return [target["name"], seen, limit, each, "met" if target["met"] else "missed"]


def _aligned(rows: list[list[str]]) -> str:
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join("  ".join([title.ljust(first), *map(str.rjust, cells, others)]).rstrip() for title, *cells in rows)
