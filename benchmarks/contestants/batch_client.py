"""Sandlot's batches, with each program in its own namespaces.

As a program, this is the client, so that its memory is not the benchmark's. It imports nothing else of the benchmark.
"""

import json
import re
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import sandlot


class Outcome(NamedTuple):
    seconds: float
    passed: int
    peak_bytes: int


def _grade(programs: list[tuple[str, str]], times: int, options: dict[str, Any]) -> Outcome:
    """Each program comes with the last line that it must print."""
    sandlot.run_many(["pass"], **options)  # The SDK builds its models at first use.
    began, passed = time.perf_counter(), 0
    for index, result in sandlot.iter_results((code for _ in range(times) for code, _ in programs), **options):
        if not (result.ok and result.stdout.splitlines()[-1:] == [programs[index % len(programs)][1]]):
            sys.exit(f"Program {index} gave {result}")
        passed += 1
    seconds = time.perf_counter() - began
    (peak,) = re.findall(r"VmHWM:\s+(\d+) kB", Path("/proc/self/status").read_text())
    return Outcome(seconds, passed, 1024 * int(peak))


if __name__ == "__main__":
    print(json.dumps(_grade(**json.load(sys.stdin))))
