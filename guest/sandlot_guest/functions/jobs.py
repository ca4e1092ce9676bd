"""Shipped calls that go on in the background. Each keeps its output and its reply in a folder named by its pid."""

from __future__ import annotations

import fcntl
import os
import shutil

from sandlot_guest.functions.call import answer, read_request

FOLDER = "/workspace/.sandlot/jobs"


def start(path: str, inline: str | None) -> int:
    """Return the pid, once the job can be waited for."""
    request = read_request(path, inline)
    ready, signal_ready = os.pipe()
    if pid := os.fork():
        os.close(signal_ready)
        os.read(ready, 1)
        return pid
    try:
        folder = _detach()
        os.close(signal_ready)
        with open(f"{folder}/partial", "wb") as file:
            file.writelines(answer(request))
        os.rename(f"{folder}/partial", f"{folder}/reply")
    finally:
        os._exit(0)


def _detach() -> str:
    os.setsid()
    folder = f"{FOLDER}/{os.getpid()}"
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
        with open(f"{FOLDER}/{pid}/lock") as lock:
            fcntl.lockf(lock, fcntl.LOCK_SH)
    except FileNotFoundError:
        return "unknown"
    return "replied" if os.path.exists(f"{FOLDER}/{pid}/reply") else "died"
