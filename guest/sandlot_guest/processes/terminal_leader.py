"""The process that leads a terminal's session. It is the shell's parent, and ends with the shell's status.

Only a session's leader can take the terminal from all of its processes, and a hang-up has to begin with that. A shell
that is hung up signals its jobs and then calls `tcsetpgrp`. In gVisor 20240729 that call and the exit of a process
that still has the terminal take two locks in opposite orders, which freezes the whole sandbox for good.
"""

from __future__ import annotations

import fcntl
import os
import resource
import signal
import sys
import termios
import time
from contextlib import suppress

from sandlot_guest.image import programs
from sandlot_guest.processes import process_name, process_tree

_SETTLE_SECONDS = 2
_GRACE_SECONDS = 2


def split(report: int, leaders_tag: int, process_limit: int) -> None:
    """Between fork and exec, in a new session. Returns in the shell alone, whose id is written to `report`.

    The limits are set here, since the guest cannot set those of another user's process.
    """
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    # They stay blocked across the leader's exec, so none is lost while it starts.
    signal.pthread_sigmask(signal.SIG_SETMASK, signal.valid_signals())
    # A guest that was started in the background inherits these ignored, and Ctrl-C would do nothing.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP):
        signal.signal(number, signal.SIG_DFL)
    if shell := os.fork():
        resource.setrlimit(resource.RLIMIT_RSS, (leaders_tag, resource.getrlimit(resource.RLIMIT_RSS)[1]))
        os.write(report, b"%d" % shell)
        command = programs.own_python("processes.terminal_leader")
        os.execve(command[0], [*command, str(shell)], programs.OWN_VARIABLES)
    resource.setrlimit(resource.RLIMIT_NPROC, (process_limit, process_limit))
    os.setpgid(0, 0)
    os.tcsetpgrp(0, os.getpid())
    signal.pthread_sigmask(signal.SIG_SETMASK, ())


def main() -> None:
    process_name.rename("sandlot-terminal")
    sys.exit(_lead(int(sys.argv[1])))


def _lead(shell: int) -> int:
    awaited = {signal.SIGCHLD, signal.SIGHUP, signal.SIGALRM}
    while True:
        changed, status = os.waitpid(shell, os.WNOHANG | os.WUNTRACED)
        if changed and not os.WIFSTOPPED(status):
            return os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status)
        if changed and os.WSTOPSIG(status) == signal.SIGTSTP:  # Ctrl-Z, with no shell above to type `fg` in.
            process_tree.send([-shell], signal.SIGCONT)
        number = signal.sigwait(awaited)
        if number == signal.SIGHUP:
            awaited.remove(signal.SIGHUP)
            _hang_up(shell)
            signal.alarm(_GRACE_SECONDS)
        elif number == signal.SIGALRM:
            process_tree.send([-shell], signal.SIGKILL)


def _hang_up(shell: int) -> None:
    # These calls take the same two locks, so no process may be exiting meanwhile.
    stopped = _stop_session()
    with suppress(OSError):
        os.tcsetpgrp(0, os.getpid())  # Giving it up signals the foreground job, whose shell would go on with its line.
        fcntl.ioctl(0, termios.TIOCNOTTY)
    # The shell passes this on to its jobs, so that `nohup` and `disown` mean what they do over ssh.
    process_tree.send([-shell], signal.SIGHUP)
    process_tree.send([*sorted(stopped - {shell}, reverse=True), -shell], signal.SIGCONT)


def _stop_session() -> set[int]:
    """Parents go first, so that no shell sees its job stop."""
    stopped: set[int] = set()
    deadline = time.monotonic() + _SETTLE_SECONDS
    while running := _running_here():
        process_tree.send(running, signal.SIGSTOP)
        stopped.update(running)
        if time.monotonic() > deadline:  # A parent in `vfork` cannot stop.
            break
        time.sleep(0.005)
    return stopped


def _running_here() -> list[int]:
    leader = os.getpid()
    return sorted(pid for pid in process_tree.in_session(leader) if pid != leader and process_tree.is_running(pid))
