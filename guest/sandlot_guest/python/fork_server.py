"""The parent of Python workers. It imports the template's modules once, and forks a worker whenever it is asked.

It never sees a call: a worker reads its order from a pipe of its own, after the fork. So no worker inherits anything
from an earlier one.

A request is one byte, with the worker's pipes attached: those of any worker, then one for its exit report.
Each reply is a JSON object with one key: `loaded` (null, or what went wrong), `forked` (a pid, or null) or `ended`
(a pid, its wait status, its CPU seconds and its peak kilobytes).

The arguments are the modules, the socket, and in a shared sandbox those of a `Separation`. There a worker attaches its
/dev/shm to `forked`.
"""

from __future__ import annotations

import _socket
import gc
import importlib
import json
import os
import select
import signal
import struct
import sys
from collections.abc import Callable
from contextlib import suppress

from sandlot_guest.namespaces.separation import Separation
from sandlot_guest.python import quick_exit, worker
from sandlot_guest.python.error_report import describe

_PIPES = struct.Struct("6i")


def main(work: Callable[[int, int], object] | None = None) -> None:
    """With `work`, a worker calls that with the pipes for its orders and its report, and runs no Python."""
    modules, socket, *shared = sys.argv[1:]
    control = _socket.socket(fileno=int(socket))
    os.set_inheritable(control.fileno(), False)
    _silence()
    separation = Separation(*json.loads(shared[0])) if shared else None
    problem = _import(modules.split(",") if modules else [])
    if separation:
        separation.close_files()
    _send(control, loaded=problem)
    if problem:
        return
    worker.warm_up()
    inherited = set(sys.modules)
    # A collection in a worker would write to every inherited object, and so copy every page.
    gc.freeze()
    if pipes := _serve(control, separation.fork if separation else os.fork):
        orders, report, exit_pipe = _become_worker(control, pipes, separation)
        if work:
            work(orders, report)
        else:
            _run_python(orders, report, quick_exit.QuickExit(inherited, exit_pipe))
    os._exit(0)


def _silence() -> None:
    null = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(null, stream)
    os.close(null)


def _import(modules: list[str]) -> str | None:
    for name in modules:
        try:
            importlib.import_module(name)
        except BaseException as error:
            return f"`import {name}` raised {(raised := describe(error)).type}: {raised.message:.500}"
    return None


def _send(control: _socket.socket, *attached: int, **message: object) -> None:
    rights = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", descriptor)) for descriptor in attached]
    with suppress(OSError):  # The guest has let go of this server, which will find that out at its next read.
        control.sendmsg([json.dumps(message).encode()], rights)


def _serve(control: _socket.socket, fork: Callable[[], int]) -> tuple[int, ...] | None:
    """Returns in each new worker with its pipes, and in the server when the guest hangs up."""
    woken, waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(waker)
    usual = signal.signal(signal.SIGCHLD, lambda *_: None)
    poll = select.poll()
    for source in (woken, control):
        poll.register(source, select.POLLIN)
    while True:
        ready = dict(poll.poll())
        if woken in ready:
            os.read(woken, 4096)
            _reap(control)
        if control.fileno() not in ready:
            continue
        request, attached, _, _ = control.recvmsg(1, _socket.CMSG_SPACE(_PIPES.size), _socket.MSG_CMSG_CLOEXEC)
        if not request:
            return None
        pipes = _PIPES.unpack(attached[0][2])
        try:
            is_worker = fork() == 0
        except OSError:
            is_worker = False
            _send(control, forked=None)
        if is_worker:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, usual)
            os.close(woken)
            os.close(waker)
            return pipes
        for pipe in pipes:
            os.close(pipe)


def _reap(control: _socket.socket) -> None:
    with suppress(ChildProcessError):
        while (ended := os.wait4(-1, os.WNOHANG))[0]:
            pid, status, usage = ended
            _send(control, ended=[pid, status, usage.ru_utime + usage.ru_stime, usage.ru_maxrss])


def _become_worker(control: _socket.socket, pipes: tuple[int, ...], separation: Separation | None) -> tuple[int, ...]:
    """Return the pipes that are not its standard streams."""
    # The guest learns the pid only once a signal to its group would arrive.
    os.setsid()
    if separation:
        pid = separation.enter()
        _send(control, shm := os.open("/dev/shm", os.O_RDONLY), forked=pid)
        os.close(shm)
    else:
        _send(control, forked=os.getpid())
    control.close()
    for stream, pipe in enumerate(pipes[:3]):
        os.dup2(pipe, stream)
        os.close(pipe)
    if separation:
        separation.fork_if_unkillable()
    return pipes[3:]


def _run_python(orders: int, report: int, quick: quick_exit.QuickExit) -> None:
    _reseed()
    # Each page that a worker touches is faulted in, and copied if it is written. A spare has the time for that.
    worker.warm_up()
    quick.warm_up()
    quick.leave(*worker.work(orders, report))


def _reseed() -> None:
    """The standard library's `random` sees to this itself."""
    for name in ("numpy.random", "torch"):
        if library := sys.modules.get(name):
            library.seed()
