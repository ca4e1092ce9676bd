"""One command or piece of Python, from its start to its outcome."""

from __future__ import annotations

import asyncio
import os
import signal
import time
from contextlib import suppress
from typing import Any, NamedTuple

from sandlot_guest.processes import process_tree
from sandlot_guest.processes.children import Child, Exit
from sandlot_guest.processes.pipes import ReadEnd
from sandlot_guest.runs.buffered_output import BufferedOutput
from sandlot_guest.runs.output import Output
from sandlot_protocol.errors import Refusal
from sandlot_protocol.framing import Channel, Frame
from sandlot_protocol.messages.base import Done, Message
from sandlot_protocol.messages.runs import Outcome, RunStarted, SessionOutcome, StopCause
from sandlot_protocol.tasks import spawn

# A short run's output waits in its pipes until it has ended, so that the guest does not wake for each write.
_UNWATCHED_SECONDS = 0.02
_PRINTED = (Frame.STDOUT, Frame.STDERR)
_COMMAND_CHARACTERS = 500


class Origin(NamedTuple):
    """What a background process is and when it began, for a listing."""

    command: str
    session: str | None
    began: float

    @classmethod
    def now(cls, command: str, session: str | None) -> Origin:
        return cls(command[:_COMMAND_CHARACTERS], session, time.time())


class Run:
    def __init__(
        self, fingerprint: str | None, output_limit: int, timeout: float = 0, *, background: bool = False
    ) -> None:
        self.background = background
        self.origin: Origin | None = None
        self.pid: int | None = None
        self.fingerprint = fingerprint
        self.timeout = timeout
        self.is_python = False
        self.output = Output(output_limit, latest=background)
        self.cause: StopCause | None = None
        self.met_process_limit = False
        self.network_refusal: str | None = None
        self.session: SessionOutcome | None = None  # For a cell, what became of its session.
        self.earlier_overflows = 0  # Of the disk, before it began.
        self.outcome: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        self._child: Child | None = None
        self._started = time.monotonic()

    @property
    def tag(self) -> int | None:
        return self._child.tag if self._child else None

    async def supervise(self, child: Child) -> Exit:
        """Collect the child's output until it exits. `adopt` comes first."""
        timer = asyncio.get_running_loop().call_later(self.timeout, self.stop, "timeout")
        asyncio.get_running_loop().call_later(_UNWATCHED_SECONDS, self._watch_pipes, child)
        buffered = BufferedOutput(child.pid, child.outputs[Frame.STDOUT], child.own_shm) if self.is_python else None
        if buffered:
            buffered.follow(self.output)
        # A background process may hold the pipes open, so finish on exit, not on EOF.
        ending = await child.exit
        timer.cancel()
        child.close_inputs()
        for kind, pipe in child.outputs.items():
            for chunk in pipe.take_waiting():
                self.output.add(kind, chunk)
        if buffered:
            buffered.finish()
        child.close_shm()
        return ending

    def adopt(self, child: Child) -> None:
        self._child, self.pid = child, child.pid

    def finish(self, ending: Exit | None) -> None:
        self._child = None
        self.outcome.set_result(
            Outcome(
                cause=self.cause,
                exit=ending.code if ending else None,
                seconds=time.monotonic() - self._started,
                truncated=self.output.truncated,
                cpu_seconds=round(ending.cpu_seconds, 6) if ending else None,
                peak_bytes=ending.peak_bytes if ending else None,
                met_process_limit=self.met_process_limit,
                network_refusal=self.network_refusal,
                session=self.session,
            )
        )

    def stop(self, cause: StopCause) -> None:
        if self._child and not self._child.exit.done():
            self.cause = self.cause or cause
            process_tree.kill(self._child.tag)
            self.signal(signal.SIGKILL)

    def signal(self, number: int) -> None:
        if self._child and not self._child.exit.done():
            with suppress(ProcessLookupError):
                os.killpg(self._child.pid, number)

    async def feed(self, data: bytes, *, close: bool = False) -> bool:
        return await self._child.stdin.write(data, close=close) if self._child else not data

    async def receive_stdin(self, channel: Channel, *, close: bool) -> None:
        await channel.send_message(Done())
        async for chunk in channel.receive_body():
            if not await self.feed(chunk):
                raise Refusal("stdin_closed", "The run's stdin is closed.")
        await self.feed(b"", close=close)
        await channel.send_message(Done())

    async def send_to(self, channel: Channel, live: bool) -> None:
        """Send what kind of run it is, its output, then its outcome. A short run's go in one write."""
        output = self.output
        started = RunStarted(timeout=self.timeout, python=self.is_python)
        if not live and not self.outcome.done():
            await asyncio.wait([self.outcome], timeout=_UNWATCHED_SECONDS)
        if not (is_short := self.outcome.done() and not live):
            channel.put_message(started)
            if live:
                await output.replay(channel, _PRINTED)
            await self._wait_or_follow(channel, output, live)
        if self.outcome.done():
            with channel.gathering():
                if is_short:
                    channel.put_message(started)
                await output.replay(channel, [Frame.REPORT] if live else [*_PRINTED, Frame.REPORT])
                await channel.send_message(self.outcome.result())

    async def stream_to(self, channel: Channel, first: Message, *, from_start: bool) -> None:
        """Send that message, the output as it is written, then the outcome."""
        channel.put_message(first)
        if from_start:
            await self.output.replay(channel, _PRINTED)
        await self._wait_or_follow(channel, self.output, live=True)
        if self.outcome.done():
            await channel.send_message(self.outcome.result())

    async def _wait_or_follow(self, channel: Channel, output: Output, live: bool) -> None:
        """Wait for the outcome, or for the caller to hang up."""
        if live:
            output.follow(channel)
        hangup: asyncio.Future[Any] = asyncio.ensure_future(channel.closed_by_peer())
        try:
            await asyncio.wait([self.outcome, hangup], return_when=asyncio.FIRST_COMPLETED)
        finally:
            hangup.cancel()
            output.unfollow(channel)
        await asyncio.wait([hangup])  # It must have let go of the connection before the next request is read.

    def _watch_pipes(self, child: Child) -> None:
        for kind, pipe in child.outputs.items():
            spawn("output", self._pump(kind, pipe))

    async def _pump(self, kind: Frame, pipe: ReadEnd) -> None:
        # After the run, this goes on reading, so that a background process neither blocks nor gets SIGPIPE.
        while not pipe.closed:
            data = pipe.take()
            if not self.outcome.done():
                self.output.add(kind, data)
                await self.output.followers_caught_up()
            await pipe.ready()
