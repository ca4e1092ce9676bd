"""The resident memory of each gateway and each operator."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from benchmarks.growth import processes
from benchmarks.soak.control_plane import ControlPlane
from benchmarks.soak.record import Memory
from benchmarks.soak.verdict import MEASURED
from sandlot_core.resources.objects import name_of, uid_of


@asynccontextmanager
async def measuring(plane: ControlPlane, into: list[Memory]) -> AsyncIterator[None]:
    """Compare each process at the start of the block with itself at the end."""
    active = uid_of(await plane.active_operator())
    folders = {
        name_of(pod) + (" (active)" if uid_of(pod) == active else ""): processes.of_pod(uid_of(pod), component)
        for component in MEASURED
        for pod in await plane.pods(component)
    }
    warm = {pod: processes.usage([folder]).resident_bytes for pod, folder in folders.items()}
    yield
    into.extend(Memory(pod, warm[pod], _resident_bytes(folder)) for pod, folder in folders.items())


def _resident_bytes(folder: Path) -> int | None:
    try:
        return processes.usage([folder]).resident_bytes
    except (OSError, KeyError):  # A zombie has a status with no sizes.
        return None
