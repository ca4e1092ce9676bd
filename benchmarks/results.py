"""results.json. The report and the chart are made from this document alone."""

import json
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.api import Json
from benchmarks.figures import Figure, percentile_95

FORMAT = 1
_FILE = "results.json"


def new(short: bool, machine: Json, versions: Json) -> Json:
    return {"format": FORMAT, "short": short, "machine": machine, "versions": versions, "rows": {}}


def row(figures: list[Figure], answers: int, noisy_turns: int, seconds: float) -> Json:
    return {
        "measuredAt": datetime.now(UTC).isoformat(timespec="seconds"),
        "seconds": round(seconds, 1),
        "answersChecked": answers,
        "noisyTurns": noisy_turns,
        "figures": [_figure(figure) for figure in figures],
    }


def earlier_rows(folder: Path, document: Json) -> Json:
    """Those of the last run, if it was of the same kind and on the same kind of machine."""
    with suppress(FileNotFoundError, ValueError):
        earlier = json.loads((folder / _FILE).read_text())
        if all(earlier.get(key) == document[key] for key in ("format", "short", "machine")):
            return dict(earlier["rows"])
    return {}


def save(document: Json, folder: Path) -> None:
    (folder / _FILE).write_text(json.dumps(document, indent=1) + "\n")


def _figure(figure: Figure) -> Json:
    contestants = {
        name: {
            "median": round(figure.median(name), 3),
            "p95": round(percentile_95(samples), 3),
            "samples": [round(sample, 3) for sample in samples],
        }
        for name, samples in figure.samples.items()
    }
    comparisons = [{**asdict(each), "value": round(each.value, 3), "met": each.met} for each in figure.comparisons]
    return {"title": figure.title, "unit": figure.unit, "contestants": contestants, "comparisons": comparisons}
