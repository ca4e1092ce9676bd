"""The tools for commands that go on running between calls."""

import secrets
from typing import Annotated, Literal

from mcp.types import CallToolResult
from pydantic import Field

from sandlot.models import fields
from sandlot.models.processes import MAX_WAIT_SECONDS, OutputRequest, Port, ProcessInfo, StartRequest
from sandlot_core.guests.link import Link
from sandlot_gateway.mcp import content
from sandlot_gateway.mcp.tools.actions import CHANGES, READS, RUNS, SandboxAction
from sandlot_gateway.services import processes, servers

ProcessId = Annotated[str, Field(max_length=255, description="The id from start_process or list_processes.")]
Wait = Annotated[float, Field(ge=0, le=MAX_WAIT_SECONDS)]
Offset = Annotated[int, Field(gt=-(2**53), lt=2**53)]
_STREAM_BYTES = content.MAX_TEXT_BYTES // 2
_STOP_SECONDS = 3


class StartProcess(SandboxAction):
    """Start a bash command in the sandbox and leave it running: a server, a long job, or a program that asks for
    input. Gives its id and its first output. Follow it with read_process. To show the user a web server, call
    get_preview_url."""

    tool_name = "start_process"
    hints = RUNS

    command: fields.Argument
    """A bash command, with no & at its end."""
    cwd: fields.Path | None = None
    """The folder to run in. The default is the image's WORKDIR, or else /workspace (/home/NAME with `user`)."""
    port: Port | None = None
    """For a server: first wait up to a minute until this port takes connections, or else end it."""
    wait_seconds: Wait = 1
    """How long to collect output first, unless it ends sooner."""

    async def run(self, link: Link) -> CallToolResult:
        request = StartRequest(shell=self.command, cwd=self.cwd, port=self.port)
        process = await servers.start(link, request, secrets.token_hex(5))
        return await _output(link, process.id, OutputRequest(wait=self.wait_seconds, until_end=True))


class ReadProcess(SandboxAction):
    """Read a background process's output, and see whether it has ended. To get only what is new, pass the offsets
    that the last reply gave."""

    tool_name = "read_process"
    hints = READS

    id: ProcessId
    stdout_offset: Offset = 0
    """Bytes of stdout to skip. A negative number counts from the end."""
    stderr_offset: Offset = 0
    """Bytes of stderr to skip. A negative number counts from the end."""
    wait_seconds: Wait = 0
    """How long to wait for new output, or for its end."""
    until_end: bool = False
    """Go on waiting when there is output, until it ends or wait_seconds have passed."""

    async def run(self, link: Link) -> CallToolResult:
        options = self.model_dump(exclude={"id", "wait_seconds"})
        return await _output(link, self.id, OutputRequest(**options, wait=self.wait_seconds))


class WriteProcess(SandboxAction):
    """Send text to a background process's standard input. See its answer with read_process."""

    tool_name = "write_process"
    hints = RUNS

    id: ProcessId
    text: str
    """End it with a newline to enter a line."""
    close: bool = False
    """Then close its input, as Ctrl-D does."""

    async def run(self, link: Link) -> CallToolResult:
        await processes.write_stdin(link, self.id, self.text.encode(errors="replace"), close=self.close)
        return content.reply("Sent.")


class StopProcess(SandboxAction):
    """End a background process and everything that it started, or send it a signal."""

    tool_name = "stop_process"
    hints = CHANGES

    id: ProcessId
    signal: Literal["SIGINT", "SIGTERM", "SIGHUP"] | None = None
    """Send this instead of killing it, so that it can clean up."""

    async def run(self, link: Link) -> CallToolResult:
        # Cancelling an unknown id succeeds, so a mistyped one is caught here.
        if (await processes.wait(link, self.id)).running:
            await (processes.signal(link, self.id, self.signal) if self.signal else processes.cancel(link, self.id))
        return content.reply(_state(await processes.wait(link, self.id, _STOP_SECONDS)))


class ListProcesses(SandboxAction):
    """List the sandbox's background processes, running and ended, with their ids and commands."""

    tool_name = "list_processes"
    hints = READS

    async def run(self, link: Link) -> CallToolResult:
        lines = [f"{_state(process)} {process.command!r}" for process in await processes.list_processes(link)]
        return content.reply(await content.shortened(link, "\n".join(lines) or "[none]"))


async def _output(link: Link, run_id: str, request: OutputRequest) -> CallToolResult:
    output = await processes.output(link, run_id, request.model_copy(update={"limit": _STREAM_BYTES}))
    notes = [_state(output.process)]
    if output.truncated:
        notes.append("Older output is no longer kept.")
    if output.more or output.process.running:
        offsets = f"stdout_offset={output.stdout_offset} and stderr_offset={output.stderr_offset}"
        notes.append(f"For {'the rest' if output.more else 'new output'}, call read_process with {offsets}.")
    text = content.joined(output.stdout, output.stderr and f"[stderr]\n{output.stderr}", f"[{' '.join(notes)}]")
    return content.reply(text if len(text) < 2 * content.MAX_TEXT_BYTES else await content.shortened(link, text))


def _state(process: ProcessInfo) -> str:
    if not (result := process.result):
        return f"Process {process.id} is running."
    code = "" if result.exit_code is None else f", exit code {result.exit_code}"
    return (
        f"Process {process.id} has ended ({result.status}{code}).{f' {result.error.message}' if result.error else ''}"
    )


ACTIONS: list[type[SandboxAction]] = [StartProcess, ReadProcess, WriteProcess, StopProcess, ListProcesses]
