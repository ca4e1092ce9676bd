"""The runs that the guest remembers by id, so that a retry reattaches and nothing runs twice."""

from __future__ import annotations

import asyncio
import base64
import errno
import signal
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress

from sandlot_guest.files.disk_meter import DiskMeter
from sandlot_guest.processes.children import Children, Exit, TerminalShell
from sandlot_guest.runs.contexts import ContextRegistry
from sandlot_guest.runs.ended_run import EndedRun
from sandlot_guest.runs.launcher import Launcher
from sandlot_guest.runs.run import Origin, Run
from sandlot_guest.runs.sessions.bash import BashSessions, Command, script_of
from sandlot_guest.runs.sessions.registry import Sessions
from sandlot_guest.runs.sessions.session import Cell
from sandlot_guest.runs.terminal_jobs import TerminalJobs
from sandlot_protocol.errors import Refusal
from sandlot_protocol.framing import Frame
from sandlot_protocol.messages.runs import EndSession, RunSpec, SessionEntries, SessionKind
from sandlot_protocol.tasks import spawn

REMEMBERED_RUNS = 10_000
_REFUSAL_CHARACTERS = 1000
_LISTED_ENDED_PROCESSES = 200
_KILLED = (-signal.SIGKILL, 128 + signal.SIGKILL)  # The second is how a shell reports it.


class Runs:
    def __init__(
        self, launcher: Launcher, children: Children, disk: DiskMeter, memory_limit: int, *, is_shared: bool = False
    ) -> None:
        self.is_shared = is_shared
        self.active: set[Run] = set()
        self.terminals: set[TerminalJobs] = set()
        self.busy = asyncio.Event()
        self.background: list[str] = []
        self.contexts = ContextRegistry()
        self.last_ended = 0.0
        self.ids_before_pause: dict[str, None] = {}  # The ids of those from before a pause.
        self._launcher = launcher
        self._bash_sessions = BashSessions(launcher)
        self._sessions = Sessions(launcher)
        self._children = children
        self._disk = disk
        self._by_id: dict[str, Run | EndedRun] = {}
        self._finished: deque[str] = deque()
        self._with_output: deque[EndedRun] = deque()
        self._memory_limit = memory_limit
        self._output_room = min(memory_limit // 16, 32 * 1024 * 1024)

    @property
    def ids(self) -> list[str]:
        return [*self.ids_before_pause, *self._by_id][-REMEMBERED_RUNS:]

    def knows(self, run_id: str) -> bool:
        return run_id in self._by_id or run_id in self.ids_before_pause

    def get(self, run_id: str, fingerprint: str | None = None) -> Run:
        self._refuse_earlier(run_id)
        if not (known := self._by_id.get(run_id)):
            raise Refusal("run_not_found", f'This sandbox has no run "{run_id}".')
        run = known.as_run() if isinstance(known, EndedRun) else known
        if fingerprint and run.fingerprint not in (None, fingerprint):
            raise Refusal("idempotency_conflict", "This Idempotency-Key was used with a different request.")
        return run

    def start_or_get(self, run_id: str, fingerprint: str | None, spec: RunSpec | EndSession | None) -> Run:
        if not spec or self.knows(run_id):
            return self.get(run_id, fingerprint)
        if isinstance(spec, EndSession):
            self._end_session(spec.end_session, spec.kind)
            self._finish(run_id, run := Run(fingerprint, 0), Exit(0, 0, 0))
            return run
        run = self._start(run_id, fingerprint, spec)
        if run.background:
            run.origin = Origin.now(script_of(spec), spec.session)
            self._list(run_id)
        return run

    def add(self, run_id: str, run: Run, work: Awaitable[Exit]) -> None:
        """For a background run that was started elsewhere. `work` lasts until it ends."""
        self._activate(run_id, run, work)
        self._list(run_id)

    def _list(self, run_id: str) -> None:
        ended = [other for other in self.background if isinstance(self._by_id[other], EndedRun)]
        if len(ended) >= _LISTED_ENDED_PROCESSES:
            self.background.remove(ended[0])
        self.background.append(run_id)

    def sessions(self) -> SessionEntries:
        return SessionEntries(items=self._bash_sessions.describe() + self._sessions.describe())

    def _refuse_earlier(self, run_id: str) -> None:
        if run_id in self.ids_before_pause:
            raise Refusal("run_forgotten", "That run was made before the sandbox was paused. Its answer is gone.")

    def _end_session(self, name: str, kind: SessionKind | None) -> None:
        shell = kind != "python" and self._bash_sessions.end(name)
        python = kind != "shell" and self._sessions.end(name)
        if not (self.contexts.end(name, kind) or shell or python):
            raise Refusal("session_not_found", f'This sandbox has no session "{name}".')

    def _start(self, run_id: str, fingerprint: str | None, spec: RunSpec) -> Run:
        if spec.background:
            try:
                self._children.require_room_for_long_process()
            except OSError as error:
                run = Run(fingerprint, spec.output_limit, spec.timeout, background=True)
                self._finish(run_id, run, _not_started(run, error))
                return run
        if spec.session and spec.python:
            cell = Cell(fingerprint, spec.output_limit, spec.timeout)
            self._activate(run_id, cell, self._sessions.submit(spec.session, cell, spec, spec.python))
            return cell
        if spec.session:
            command = Command(fingerprint, spec)
            self._activate(run_id, command, self._bash_sessions.submit(spec.session, command, spec))
            return command
        run = Run(fingerprint, spec.output_limit, spec.timeout, background=spec.background)
        run.is_python = bool(spec.python)
        try:
            child = self._launcher.launch(spec)
        except OSError as error:
            self._finish(run_id, run, _not_started(run, error))
            return run
        run.adopt(child)
        spawn("stdin", run.feed(base64.b64decode(spec.stdin), close=not spec.keep_stdin_open))
        self._activate(run_id, run, run.supervise(child))
        return run

    def cancel(self, run_id: str) -> None:
        if run_id in self._by_id:
            self.get(run_id).stop("cancel")
            return
        # The cancel overtook its run, which must now never start.
        run = Run(None, 0)
        run.cause = "cancel"
        self._finish(run_id, run, None)

    @contextmanager
    def watching_terminal(self, shell: TerminalShell, write: Callable[[bytes], None]) -> Iterator[None]:
        self.terminals.add(jobs := TerminalJobs(shell, write, self._disk.overflows))
        self.busy.set()  # This wakes the watchdog, which stays awake for as long as it finds the shell.
        if not self.active:
            self.busy.clear()
        try:
            yield
        finally:
            self.terminals.discard(jobs)

    def note_refusal(self, text: str) -> None:
        """The proxy refused a host. Programs seldom show its reason, so a run that now fails will."""
        for run in self.active:
            run.network_refusal = text[:_REFUSAL_CHARACTERS].encode(errors="replace").decode()

    def _activate(self, run_id: str, run: Run, work: Awaitable[Exit | None]) -> None:
        run.earlier_overflows = self._disk.overflows
        self._by_id[run_id] = run
        self.active.add(run)
        self.busy.set()
        spawn("run", self._supervise(run_id, run, work))

    async def _supervise(self, run_id: str, run: Run, work: Awaitable[Exit | None]) -> None:
        try:
            ending = await work
        except OSError as error:
            ending = _not_started(run, error)
        await self._note_limits(run, ending)
        self._finish(run_id, run, ending)
        self.active.discard(run)
        if not self.active:
            self.busy.clear()
        self._launcher.interpreters.prepare_soon()

    async def _note_limits(self, run: Run, ending: Exit | None) -> None:
        """A run can meet a limit and end between two of the watchdog's looks."""
        if ending and ending.code and self._children.at_limit():
            run.met_process_limit = True
        # Where the host ends one process for its memory, and not all of gVisor, the kernel here sees only SIGKILL.
        if ending and ending.code in _KILLED and ending.peak_bytes > self._memory_limit:
            run.cause = run.cause or "memory"
        if not self.is_shared:  # There a run's files are not on the disk.
            with suppress(OSError):
                await self._disk.used()
        if self._disk.overflows > run.earlier_overflows:
            run.cause = run.cause or "disk"

    def _finish(self, run_id: str, run: Run, ending: Exit | None) -> None:
        run.finish(ending)
        self.last_ended = time.monotonic()
        self._by_id[run_id] = ended = EndedRun(run)
        self._finished.append(run_id)
        if len(self._finished) > REMEMBERED_RUNS:
            del self._by_id[forgotten := self._finished.popleft()]
            if forgotten in self.background:
                self.background.remove(forgotten)
        if ended.output_size:
            self._with_output.append(ended)
            self._output_room -= ended.output_size
        while len(self._with_output) > 1 and (self._output_room < 0 or len(self._with_output) > REMEMBERED_RUNS):
            oldest = self._with_output.popleft()
            self._output_room += oldest.output_size
            oldest.forget_output()


def _not_started(run: Run, error: OSError) -> Exit:
    run.output.add(Frame.STDERR, f"{error.filename or 'fork'}: {error.strerror}\n".encode(errors="replace"))
    run.met_process_limit |= error.errno == errno.EAGAIN
    return Exit(127 if error.errno == errno.ENOENT else 126, 0, 0)
