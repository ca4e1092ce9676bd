"""Find the processes that sandboxes have on this machine."""

from contextlib import suppress
from pathlib import Path


def processes_of(folder: Path) -> list[Path]:
    found = []
    for command in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if b"--root=" + bytes(folder) in command.read_bytes():
                found.append(command.parent)
    return found


def descendants_of(pid: int) -> set[int]:
    """With those that name no folder on their command line, as gVisor's stubs and sidecars do, and with zombies."""
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            parents[int(stat.parent.name)] = int(stat.read_bytes().rpartition(b")")[2].split()[1])
    found = {pid}
    while more := {child for child, parent in parents.items() if parent in found} - found:
        found |= more
    return found - {pid}


def mounts_in(folder: Path) -> list[str]:
    return [line for line in Path("/proc/mounts").read_text().splitlines() if f" {folder}/" in line]
