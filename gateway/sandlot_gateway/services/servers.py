"""Start a command in the background, and if it names a port, wait until that takes connections."""

import time

from sandlot.errors import ConflictError, NotFoundError, ServerStartError
from sandlot.models.processes import PORT_WAIT_SECONDS, OutputRequest, ProcessInfo, StartRequest
from sandlot_core.guests.link import Link
from sandlot_gateway.services import processes
from sandlot_protocol.errors import Refusal

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.02, 0.5
_STOP_SECONDS = 3
_TAIL_BYTES = 2000


async def start(link: Link, request: StartRequest, run_id: str | None = None) -> ProcessInfo:
    """As `processes.start`. One whose port does not open in time is ended."""
    if not (port := request.port):
        return await processes.start(link, request, run_id)
    # A repeated request may find its own server there.
    if await is_listening(link, port) and not (run_id and await _exists(link, run_id)):
        message = f"Something in the sandbox listens on port {port} already, so the command was not started."
        raise ConflictError(f"{message} Stop that, or use another port.", code="port_in_use")
    process, seconds = await processes.start(link, request, run_id), request.port_timeout_seconds or PORT_WAIT_SECONDS
    began = time.monotonic()
    while not await is_listening(link, port):
        if not process.running:
            raise await _failure(link, process.id, _ended(process, port))
        if (waited := time.monotonic() - began) >= seconds:
            await processes.cancel(link, process.id)
            await processes.wait(link, process.id, _STOP_SECONDS)
            why = f"Port {port} did not open within {seconds:g} s, so the command was ended."
            raise await _failure(link, process.id, f"{why} Check its port, or give it longer.")
        process = await processes.wait(link, process.id, min(max(waited / 10, _SHORTEST_PAUSE), _LONGEST_PAUSE))
    return process


async def is_listening(link: Link, port: int) -> bool:
    async with link.guard():
        try:
            (await link.tunnel(port)).close()
        except Refusal as refusal:
            if refusal.code != "port_closed":
                raise
            return False
    return True


async def _exists(link: Link, run_id: str) -> bool:
    try:
        await processes.wait(link, run_id)
    except NotFoundError:
        return False
    return True


def _ended(process: ProcessInfo, port: int) -> str:
    how = f"status {process.status}" if process.exit_code is None else f"exit code {process.exit_code}"
    why = f"The command ended with {how} before port {port} opened."
    if process.exit_code == 0:
        return f"{why} If it left a server in the background, that may still run. Start one in the foreground."
    return f"{why} {process.result.error.message}" if process.result and process.result.error else why


async def _failure(link: Link, run_id: str, why: str) -> ServerStartError:
    tail = OutputRequest(stdout_offset=-_TAIL_BYTES, stderr_offset=-_TAIL_BYTES, limit=_TAIL_BYTES)
    output = await processes.output(link, run_id, tail)
    streams = {"stdout": output.stdout[-_TAIL_BYTES:].strip(), "stderr": output.stderr[-_TAIL_BYTES:].strip()}
    said = "".join(f"\nThe end of its {name}:\n{text}" for name, text in streams.items() if text)
    return ServerStartError(why + (said or " It wrote nothing."))
