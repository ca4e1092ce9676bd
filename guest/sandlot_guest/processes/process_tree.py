"""Find and end every process that a run started, whatever it did to detach.

A run's processes carry a tag: their RLIMIT_RSS, which nothing enforces. Unlike a parent, a session or a
variable, it survives a double fork, `setsid` and `env -i`.
"""

from __future__ import annotations

import itertools
import os
import resource
import signal
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import NamedTuple

from sandlot_guest.image import accounts

_tags = itertools.count(1 << 40)
_MAX_SWEEPS = 50
_GENTLE_SWEEPS = 3
_MANY_PROCESSES = 32
_is_frozen = False


class Process(NamedTuple):
    pid: int
    parent: int
    group: int
    tag: int
    resident_pages: int


def new_tag() -> AbstractContextManager[int]:
    return tagged(next(_tags))


@contextmanager
def tagged(tag: int) -> Iterator[int]:
    """Processes started inside this block inherit the tag, with no moment in which they lack it."""
    before = resource.getrlimit(resource.RLIMIT_RSS)
    resource.setrlimit(resource.RLIMIT_RSS, (tag, before[1]))
    try:
        yield tag
    finally:
        resource.setrlimit(resource.RLIMIT_RSS, before)


def unused_tag() -> int:
    return next(_tags)


def retag(pid: int) -> int:
    """Give a process a new tag, which the processes that it starts from now on inherit."""
    tag = next(_tags)
    with suppress(OSError, ValueError):  # It has exited, or lowered its own ceiling.
        set_limit(pid, resource.RLIMIT_RSS, (tag, resource.RLIM_INFINITY))
    return tag


def set_limit(pid: int, kind: int, limits: tuple[int, int]) -> None:
    """For a process of the guest's user or of the sandbox's."""
    try:
        resource.prlimit(pid, kind, limits)
    except PermissionError:
        with accounts.real_ids_of_default():
            resource.prlimit(pid, kind, limits)


def pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdecimal()]


def in_session(leader: int) -> list[int]:
    found = []
    for pid in pids():
        with suppress(OSError):
            if os.getsid(pid) == leader:
                found.append(pid)
    return found


def is_running(pid: int) -> bool:
    """Neither stopped nor ended."""
    try:
        return stat(pid)[0] not in b"TtZX"
    except (OSError, IndexError):
        return False


def living() -> list[Process]:
    """Every process but the guest and the zombies."""
    found = []
    for pid in pids():
        with suppress(OSError, IndexError):
            fields = stat(pid)
            if fields[0] != b"Z" and pid != os.getpid():
                found.append(Process(pid, int(fields[1]), int(fields[2]), int(fields[22]), int(fields[21])))
    return found


def members(tag: int, spared: int | None = None) -> set[int]:
    """The tagged processes, and any descendant of theirs that dropped the tag."""
    everyone = [process for process in living() if process.pid != spared]
    found = {process.pid for process in everyone if process.tag == tag}
    while more := {process.pid for process in everyone if process.parent in found} - found:
        found |= more
    return found


def kill(tag: int, spared: int | None = None) -> None:
    # Stopping them all first keeps a fork bomb from refilling the places that the killed ones free.
    stopped: set[int] = set()
    with all_stopped_if_many():
        for _ in range(_MAX_SWEEPS):
            if not (fresh := members(tag, spared) - stopped):
                break
            send(fresh, signal.SIGSTOP)
            stopped |= fresh
        send(stopped, signal.SIGKILL)


def kill_only(processes: list[Process]) -> None:
    send({process.pid for process in processes}, signal.SIGKILL)


def kill_all_except(tag: int, spared: int) -> None:
    """End all but one. Stopping them is the last resort, since gVisor then hangs up their whole process group."""
    killed: set[int] = set()
    for _ in range(_GENTLE_SWEEPS):
        if not (fresh := members(tag, spared) - killed):
            return
        send(fresh, signal.SIGKILL)
        killed |= fresh
    kill(tag, spared)


@contextmanager
def all_stopped_if_many() -> Iterator[None]:
    """Many busy processes leave the guest too little CPU to read /proc in time, so pause them all meanwhile."""
    # Only for a sandbox's process 1 does "every process" mean just the sandbox's.
    everyone = {-1} if os.getpid() == 1 and not _is_frozen and len(pids()) > _MANY_PROCESSES else set()
    send(everyone, signal.SIGSTOP)
    try:
        yield
    finally:
        send(everyone, signal.SIGCONT)


def freeze() -> None:
    global _is_frozen
    _is_frozen = os.getpid() == 1
    send({-1} if _is_frozen else set(), signal.SIGSTOP)


def stop_if_frozen(pid: int) -> None:
    """For a new process. A timeout can end a frozen run, and so start the one that waits behind it."""
    send({pid} if _is_frozen else set(), signal.SIGSTOP)


def thaw() -> None:
    global _is_frozen
    send({-1} if _is_frozen else set(), signal.SIGCONT)
    _is_frozen = False


def send(targets: Iterable[int], number: int) -> None:
    for pid in targets:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def stat(pid: int) -> list[bytes]:
    """The fields after the program's name."""
    with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
        return file.read(4096).rpartition(b")")[2].split()
