"""Wait for a condition, or for the machine to have nothing to do."""

import time
from collections.abc import Callable
from pathlib import Path

_WINDOW_SECONDS = 0.3
# Kubernetes' own programs take about a fifth of a core when nothing happens.
_QUIET_CORES = 0.4


def wait_until(holds: Callable[[], object], what: str, seconds: float = 180) -> None:
    began = time.monotonic()
    while not holds():
        if (waited := time.monotonic() - began) > seconds:
            raise TimeoutError(f"Waited {seconds:g} s for {what}.")
        # A long wait means a busy machine, which asking often would slow further.
        time.sleep(min(0.2 + waited / 10, 1.5))


def wait_for_quiet(seconds: float) -> bool:
    """False if the machine stayed busy."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        if _busy_cores() < _QUIET_CORES:
            return True
    return False


def _busy_cores() -> float:
    before = _ticks()
    time.sleep(_WINDOW_SECONDS)
    return sum(
        (busy - busy_before) / max(total - total_before, 1)
        for (busy_before, total_before), (busy, total) in zip(before, _ticks(), strict=True)
    )


def _ticks() -> list[tuple[int, int]]:
    """For each core, its busy time and all its time."""
    cores = [line.split()[1:9] for line in Path("/proc/stat").read_text().splitlines()[1:] if line.startswith("cpu")]
    return [
        (user + nice + system + irq + soft, user + nice + system + irq + soft + idle + waiting + stolen)
        for user, nice, system, idle, waiting, irq, soft, stolen in (map(int, core) for core in cores)
    ]
