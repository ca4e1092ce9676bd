"""Shipped calls that go on in the background. Each keeps its output and its reply in a folder named by its pid."""

from __future__ import annotations

import fcntl
import os
import shutil
from typing import NoReturn

from sandlot_guest.functions.call import answer, read_request
from sandlot_protocol.functions import JOBS_FOLDER

_MAX_FORKS = 1000


def start(path: str, inline: str | None) -> int:
    """Return the pid, once the job can be waited for."""
    request = read_request(path, inline)
    forks_left = _MAX_FORKS
    while True:
        forks_left -= 1
        ready, signal_ready = os.pipe()
        if not (pid := os.fork()):
            _work(request, signal_ready, may_replace=not forks_left)
        os.close(signal_ready)
        with open(ready, "rb") as pipe:
            if not pipe.read(1):
                return pid
        os.waitpid(pid, 0)


def _work(request: list[bytes], signal_ready: int, *, may_replace: bool) -> NoReturn:
    try:
        # Pids start again after a pause and in a fork, while the folders of earlier jobs are kept.
        if not may_replace and os.path.exists(f"{JOBS_FOLDER}/{os.getpid()}"):
            os.write(signal_ready, b"!")
            os._exit(0)
        folder = _detach()
        os.close(signal_ready)
        with open(f"{folder}/partial", "wb") as file:
            file.writelines(answer(request))
        os.rename(f"{folder}/partial", f"{folder}/reply")
    finally:
        os._exit(0)


def _detach() -> str:
    os.setsid()
    folder = f"{JOBS_FOLDER}/{os.getpid()}"
    shutil.rmtree(folder, ignore_errors=True)
    os.makedirs(folder)
    output = os.open(f"{folder}/output", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(output, 1)
    os.dup2(output, 2)
    # Unlike flock's, this lock is not inherited, so it goes when this very process does, however it ends.
    fcntl.lockf(os.open(f"{folder}/lock", os.O_WRONLY | os.O_CREAT), fcntl.LOCK_EX)
    return folder


def wait(pid: int) -> str:
    """Say how the job ended: `replied`, `died`, or `unknown` if there is none."""
    try:
        with open(f"{JOBS_FOLDER}/{pid}/lock") as lock:
            fcntl.lockf(lock, fcntl.LOCK_SH)
    except FileNotFoundError:
        return "unknown"
    return "replied" if os.path.exists(f"{JOBS_FOLDER}/{pid}/reply") else "died"
