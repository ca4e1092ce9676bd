"""Find and end every process that a run started, whatever it did to detach.

A run's processes carry a tag: their RLIMIT_RSS, which nothing enforces. Unlike a parent, a session or a
variable, it survives a double fork, `setsid` and `env -i`.
"""

from __future__ import annotations

import itertools
import os
import resource
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

_tags = itertools.count(1 << 40)
_MAX_SWEEPS = 50
_CROWD = 32


class Process(NamedTuple):
    pid: int
    parent: int
    tag: int
    resident_pages: int


@contextmanager
def new_tag() -> Iterator[int]:
    """Processes started inside this block inherit the tag, with no moment in which they lack it."""
    tag = next(_tags)
    before = resource.getrlimit(resource.RLIMIT_RSS)
    resource.setrlimit(resource.RLIMIT_RSS, (tag, before[1]))
    try:
        yield tag
    finally:
        resource.setrlimit(resource.RLIMIT_RSS, before)


def pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdecimal()]


def living() -> list[Process]:
    """Every process but the guest and the zombies."""
    found = []
    for pid in pids():
        with suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            fields = file.read(4096).rpartition(b")")[2].split()
            if fields[0] != b"Z" and pid != os.getpid():
                found.append(Process(pid, int(fields[1]), int(fields[22]), int(fields[21])))
    return found


def members(tag: int) -> set[int]:
    """The tagged processes, and any descendant of theirs that dropped the tag."""
    everyone = living()
    found = {process.pid for process in everyone if process.tag == tag}
    while more := {process.pid for process in everyone if process.parent in found} - found:
        found |= more
    return found


def kill(tag: int) -> None:
    # Stopping them all first keeps a fork bomb from refilling the places that the killed ones free.
    stopped: set[int] = set()
    with crowd_stopped():
        for _ in range(_MAX_SWEEPS):
            if not (fresh := members(tag) - stopped):
                break
            _signal(fresh, signal.SIGSTOP)
            stopped |= fresh
        _signal(stopped, signal.SIGKILL)


@contextmanager
def crowd_stopped() -> Iterator[None]:
    """Many busy processes leave the guest too little CPU to read /proc in time, so pause them all meanwhile."""
    # Only for a sandbox's process 1 does "every process" mean just the sandbox's.
    everyone = {-1} if os.getpid() == 1 and len(pids()) > _CROWD else set()
    _signal(everyone, signal.SIGSTOP)
    try:
        yield
    finally:
        _signal(everyone, signal.SIGCONT)


def _signal(targets: set[int], number: int) -> None:
    for pid in targets:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)
