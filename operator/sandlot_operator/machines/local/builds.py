"""The folders in SANDLOT_HOME that are made once and removed when unused: runtimes, guest copies and gVisor releases.

Several releases may share one SANDLOT_HOME. A process locks each folder that it uses, and marks the time.
"""

import fcntl
import os
import shutil
import time
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager, suppress
from pathlib import Path

from sandlot.home import home, locked
from sandlot_operator.machines.local.bundle import Bundle

PARTIAL = "partial"
# Two releases that take turns should not make each other build again.
_KEPT_SECONDS = 7 * 86_400
_locks: dict[Path, int] = {}


def built_once(final: Path, build: Callable[[Path, Path], None]) -> Path:
    """Build beside `final` and rename, so that an interrupted build is never taken for a whole one."""
    if mark_in_use(final):
        return final
    with locked(final.parent.name):
        if not final.exists():
            work = final.with_name(PARTIAL)
            shutil.rmtree(work, ignore_errors=True)
            try:
                (work / "result").mkdir(parents=True)
                (work / "result").chmod(0o755)
                build(work / "result", work / "scratch")
                (work / "result").rename(final)
            finally:
                shutil.rmtree(work, ignore_errors=True)
        mark_in_use(final)
    return final


def mark_in_use(folder: Path) -> bool:
    """Keep it from being removed for as long as this process lives. False if it is not there."""
    try:
        handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except FileNotFoundError:
        return False
    fcntl.flock(handle, fcntl.LOCK_SH)
    with suppress(OSError):
        os.utime(handle)
    if (earlier := _locks.get(folder)) is not None:
        os.close(earlier)
    _locks[folder] = handle
    return folder.exists()  # A sweep may have had the lock first.


def remove_old_builds(wanted: Set[Path]) -> None:
    """It waits for nobody: what another process is working on is left for a later start."""
    with suppress(OSError), _try_lock(home() / "runsc.lock"):
        shutil.rmtree(home() / "bin" / PARTIAL, ignore_errors=True)
        Bundle(home() / "trials/bundle").remove()
    for kind in ("runtimes", "guests", "gvisor"):
        # A link leads to a folder that is shared with other homes, whose builds take other locks.
        if not (parent := home() / kind).is_symlink():
            with suppress(OSError), _try_lock(home() / f"{kind}.lock"):
                shutil.rmtree(parent / PARTIAL, ignore_errors=True)
                for folder in set(parent.iterdir()) - wanted:
                    with suppress(OSError):
                        _remove_if_unused(folder)


def _remove_if_unused(folder: Path) -> None:
    if folder.is_symlink() or not folder.is_dir():
        return
    with _try_lock(folder):
        if folder.stat().st_mtime > time.time() - _KEPT_SECONDS or _is_mounted(folder):
            return
        # Half of a folder must never pass for a whole one.
        doomed = folder.rename(folder.with_name(PARTIAL))
    shutil.rmtree(doomed, ignore_errors=True)


def _is_mounted(folder: Path) -> bool:
    """This finds the sandboxes of a release that takes no locks."""
    mark = os.fsencode(f"/{folder.parent.name}/{folder.name} ")
    for mounts in Path("/proc").glob("[0-9]*/mountinfo"):
        with suppress(OSError):
            if mark in mounts.read_bytes():
                return True
    return False


@contextmanager
def _try_lock(path: Path) -> Iterator[None]:
    """Raises BlockingIOError if another has the lock."""
    handle = os.open(path, os.O_RDONLY if path.is_dir() else os.O_WRONLY | os.O_CREAT, 0o600)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(handle)
