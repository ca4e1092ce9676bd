"""Start a run in a guest, or attach to it, and wait for its Result."""

import asyncio
import base64
import time
import uuid
from collections.abc import Awaitable, Callable, Iterable
from functools import partial

from sandlot.errors import RateLimitError, SandboxUnavailableError, SandlotError
from sandlot.models.fields import MAX_TIMEOUT_SECONDS
from sandlot.models.processes import SessionKind
from sandlot.models.results import Result
from sandlot.models.work import MAX_OUTPUT_BYTES, Work
from sandlot_core import audit, buffers, large_json
from sandlot_core.guests import outcomes
from sandlot_core.guests.link import Link, NoTurn
from sandlot_core.resources.objects import digest
from sandlot_protocol.errors import Malformed, Refusal, WireError
from sandlot_protocol.framing import MAX_REPORT_BYTES, OFFSET, Channel, Frame, parse_message
from sandlot_protocol.messages.runs import EndSession, FollowRun, NotebookCell, Outcome, PythonCode, RunSpec
from sandlot_protocol.messages.turns import Grant

# How long a guest may stay out of reach, and how late after the run's timeout its answer may come.
_REATTACH_SECONDS = 10
_LATE_SECONDS = 30
_STREAMS = {Frame.STDOUT: "stdout", Frame.STDERR: "stderr"}

OnOutput = Callable[[str, int, bytes], Awaitable[None]]
"""Takes the stream's name, the data's place in it, and the data. An empty call says that the run has started."""


def spec_of(work: Work) -> RunSpec:
    spec = RunSpec(
        timeout=work.timeout_seconds,
        output_limit=work.max_output_bytes,
        stdin=base64.b64encode(work.stdin_bytes()).decode(),
        keep_stdin_open=work.keep_stdin_open,
        env=work.env or {},
        cwd=work.cwd,
        venv=work.venv,
        session=work.session,
        user=work.user,
    )
    if work.python is not None:
        spec.python = PythonCode(
            source=work.python,
            filename=work.filename or "<sandbox>",
            args=work.args or [],
            input=work.input or {},
            want_result=work.want_result,
            strict_result=work.strict_result is not False,
        )
    elif work.command:
        spec.command = work.command
    else:
        spec.shell = work.shell
    return spec


def fingerprint_of(spec: RunSpec | EndSession) -> str:
    return digest(spec.to_json())


def _start_request(run_id: str, work: Work, notebook: NotebookCell | None, grant: Grant | None) -> FollowRun:
    spec = spec_of(work)
    if spec.python:
        spec.python.notebook = notebook
    request = FollowRun(id=run_id, live=False, start=spec, fingerprint=fingerprint_of(spec), grant=grant)
    if spec.python:
        # On a line of its own, the guest passes it on unparsed.
        spec.python.input = large_json.Unparsed(b"\n%b\n" % large_json.encode(spec.python.input))
    return request


def _unparsed_bytes(work: Work) -> int:
    values: Iterable[object] = (work.input or {}).values()
    return sum(len(value) for value in values if isinstance(value, large_json.Unparsed))


async def end_session(link: Link, session: str, kind: SessionKind | None = None) -> None:
    """With no `kind`, both the shell session and the Python session of that name."""
    start = EndSession(end_session=session, kind=kind)
    await link.ask(FollowRun(id=uuid.uuid4().hex, live=False, start=start, fingerprint=fingerprint_of(start)))


class RemoteRun:
    """The guest remembers the id, so sending the same run again only attaches to it."""

    def __init__(
        self,
        link: Link,
        run_id: str,
        work: Work | None = None,
        notebook: NotebookCell | None = None,
        *,
        grant: Grant | None = None,
    ) -> None:
        self.id = run_id
        self.started = asyncio.Event()
        self._link = link
        self._was_sent = False
        self._request = FollowRun(id=run_id, live=False)
        self._work = work
        self._prepare = partial(_start_request, run_id, notebook=notebook, grant=grant)
        limit = work.max_output_bytes if work else MAX_OUTPUT_BYTES
        self._limits = {Frame.STDOUT: limit, Frame.STDERR: limit, Frame.REPORT: MAX_REPORT_BYTES}
        self._kept = {kind: bytearray() for kind in self._limits}
        self._first = dict.fromkeys(self._limits, 0)
        self._passed_on = dict.fromkeys(_STREAMS, 0)
        self._timeout = work.timeout_seconds if work else MAX_TIMEOUT_SECONDS
        self._is_python = bool(work and work.python is not None)

    async def result(self, on_output: OnOutput | None = None) -> Result:
        """This raises only if it cannot have started, or the guest says no. Other trouble makes it `lost`."""
        began = time.monotonic()
        if work := self._work:
            self._work, size = None, len(work.stdin or "") + len(work.python or "") + _unparsed_bytes(work)
            self._request = await large_json.off_loop(size, partial(self._prepare, work))
        try:
            async with self._link.guard(), asyncio.timeout(self._timeout + _LATE_SECONDS):
                outcome = await self._start_or_attach(on_output)
                report = bytes(self._kept[Frame.REPORT]) if self._is_python else None
                read = partial(outcomes.ended, self.id, outcome, report, self._timeout, self._link.limits)
                result = await large_json.off_loop(len(report or b""), read)
        except SandlotError as error:
            is_unanswered = (
                self._was_sent and isinstance(error, SandboxUnavailableError) and not isinstance(error, NoTurn)
            )
            # A caller that is short of buffers can attach again later.
            if isinstance(error, RateLimitError) or not (self.started.is_set() or is_unanswered):
                raise
            result = outcomes.lost(self.id, error, time.monotonic() - began)
        audit.note(run=result.status)
        stdout, stderr = self._kept[Frame.STDOUT], self._kept[Frame.STDERR]
        return await large_json.off_loop(
            len(stdout) + len(stderr), lambda: result.with_output(bytes(stdout), bytes(stderr))
        )

    async def _start_or_attach(self, on_output: OnOutput | None) -> Outcome:
        try:
            return await self._attach_with_retries(on_output)
        except Refusal as refusal:
            if refusal.code != "too_large" or not self._request.start:
                raise
            self._request.start = None
            # This may be a repeat, and the run itself what has taken the memory.
            try:
                return await self._attach_with_retries(on_output)
            except Refusal as second:
                raise refusal if second.code == "run_not_found" else second from None

    async def _attach_with_retries(self, on_output: OnOutput | None) -> Outcome:
        give_up: float | None = None
        while True:
            attempted = time.monotonic()
            try:
                return await self._attach(on_output)
            except Malformed:
                raise
            except OSError:
                now = time.monotonic()
                if give_up is None or now - attempted > _REATTACH_SECONDS:
                    give_up = now + _REATTACH_SECONDS
                if now > give_up:
                    raise
            await asyncio.sleep(0.2)

    async def _attach(self, on_output: OnOutput | None) -> Outcome:
        self._request.live = bool(on_output)
        exchange = self._link.guest.repeatable(self._request, on_sent=self._note_sent, encode=large_json.encode)
        async with exchange as (channel, started):
            if not self._request.start and not self.started.is_set():
                self._is_python, self._timeout = started.python, started.timeout or self._timeout
            self._request.start = None
            self.started.set()
            if on_output:
                await on_output("stdout", 0, b"")
            return await self._collect(channel, on_output)

    def _note_sent(self) -> None:
        self._was_sent |= bool(self._request.start)

    async def _collect(self, channel: Channel, on_output: OnOutput | None) -> Outcome:
        while True:
            kind, payload = await channel.receive()
            if kind not in self._kept:
                return parse_message(Outcome, kind, payload)
            if len(payload) < OFFSET.size:
                raise WireError("a frame of output has no offset")
            (offset,), data = OFFSET.unpack_from(payload), payload[OFFSET.size :]
            kept = self._kept[kind]
            if not kept:
                self._first[kind] = offset  # A background process keeps only its latest output.
            if 0 <= (place := offset - self._first[kind]) <= len(kept):
                added = data[len(kept) - place : self._limits[kind] - place]
                await buffers.hold(len(added))
                kept += added
            if on_output and kind in _STREAMS and offset + len(data) > self._passed_on[kind]:
                start = max(offset, self._passed_on[kind])
                self._passed_on[kind] = offset + len(data)
                await on_output(_STREAMS[kind], start, data[start - offset :])
