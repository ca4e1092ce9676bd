"""Supervise MCP servers that speak on their standard streams, and share each among all callers.

A server lives here rather than in a gateway, so its state outlasts any connection and any gateway.
"""

from __future__ import annotations

import asyncio
import itertools
import json
import time
from collections.abc import Iterable
from typing import Any, NamedTuple

from sandlot_guest.files import paths
from sandlot_guest.image import accounts
from sandlot_guest.processes import process_tree
from sandlot_guest.processes.children import Child
from sandlot_guest.runs.launcher import Launcher
from sandlot_protocol.constants import MAX_MCP_REPLY_BYTES, MCP_START_SECONDS
from sandlot_protocol.errors import Refusal
from sandlot_protocol.framing import Channel, Frame
from sandlot_protocol.messages.base import Done, Json
from sandlot_protocol.messages.mcp import CallMcpServer, ServerSpec
from sandlot_protocol.tasks import spawn

_STDERR_BYTES = 2000
_HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {"roots": {}},
    "clientInfo": {"name": "sandlot", "version": "1"},
}


def _roots() -> Json:
    folders = {"home": accounts.default_home(), "workspace": paths.HOME}
    return {"roots": [{"uri": f"file://{path}", "name": name} for name, path in folders.items() if path]}


class McpServers:
    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._servers: dict[str, _Server] = {}
        self._listed: set[str] = set()
        self._removed: set[str] = set()

    @property
    def tags(self) -> set[int]:
        return {server.tag for server in self._servers.values()}

    def set_listed(self, names: Iterable[str]) -> None:
        """Stop the servers that have left the Sandbox's list."""
        before, self._listed = self._listed, set(names)
        self._removed = (self._removed | before) - self._listed
        for name in self._removed:
            if server := self._servers.pop(name, None):
                server.stop()

    async def serve(self, channel: Channel, request: CallMcpServer) -> None:
        """Send the server's JSON-RPC response as a body. A caller that hangs up cancels its request."""
        server = self._running(request.server)
        await channel.reply(request, Done())
        reply = asyncio.ensure_future(server.ask(request.method, request.params))
        hang_up = asyncio.ensure_future(channel.closed_by_peer())
        try:
            await asyncio.wait([reply, hang_up], return_when=asyncio.FIRST_COMPLETED)
        finally:
            reply.cancel()
            hang_up.cancel()
        await asyncio.wait([reply, hang_up])
        if not reply.cancelled():
            await channel.send_body(reply.result())

    def _running(self, spec: ServerSpec) -> _Server:
        # A gateway may not have heard yet, and nothing would ever stop the server that it started.
        if spec.name in self._removed:
            raise _failure(spec, "is no longer in the sandbox's mcpServers.")
        server = self._servers.get(spec.name)
        if server and server.spec == spec and not server.has_ended:
            return server
        if server:
            server.stop()
        try:
            child = self._launcher.launch_command(spec.command, spec.env or {})
        except OSError as error:
            raise _failure(spec, f"cannot start: {spec.command[0]}: {error.strerror}.") from None
        server = self._servers[spec.name] = _Server(spec, child)
        return server


class _Shared(NamedTuple):
    task: asyncio.Task[Any]
    began: float


class _Server:
    def __init__(self, spec: ServerSpec, child: Child) -> None:
        self.spec = spec
        self.tag = child.tag
        self._child = child
        self._ids = itertools.count(1)
        self._pending: dict[int, asyncio.Future[bytes | Refusal]] = {}
        self._line = bytearray()
        self._is_overlong = False
        self._stderr = b""
        self._ending: Refusal | None = None
        # A server that is busy with one call could not list its tools for the next.
        self._tool_pages: dict[str | None, _Shared] = {}
        self._greeting = _Shared(spawn("MCP handshake", self._greet()), time.monotonic())
        spawn("MCP server", self._supervise())

    @property
    def has_ended(self) -> bool:
        return bool(self._ending) or self._child.exit.done()

    def stop(self) -> None:
        self._end("was stopped, because the sandbox's mcpServers changed.")

    async def ask(self, method: str, params: Json) -> bytes:
        await self._wait_while_starting(self._greeting, "initialize")
        reply = await (self._tool_page(params) if method == "tools/list" else self._request(method, params))
        if isinstance(reply, Refusal):
            raise reply
        return reply

    async def _tool_page(self, params: Json) -> bytes | Refusal:
        cursor = params.get("cursor")
        if cursor not in self._tool_pages:
            self._tool_pages[cursor] = _Shared(
                spawn("MCP tools", self._request("tools/list", params)), time.monotonic()
            )
        page: bytes | Refusal = await self._wait_while_starting(self._tool_pages[cursor], "tools/list")
        if isinstance(page, Refusal) or "result" not in json.loads(page):
            self._tool_pages.pop(cursor, None)
        return page

    async def _wait_while_starting(self, shared: _Shared, method: str) -> Any:
        await asyncio.wait([shared.task], timeout=max(0, shared.began + MCP_START_SECONDS - time.monotonic()))
        if not shared.task.done():
            age = time.monotonic() - shared.began
            raise self._failure(f"has not answered `{method}` in {age:.0f} s. It may still be starting.")
        return shared.task.result()

    async def _greet(self) -> None:
        if isinstance(line := await self._request("initialize", _HELLO), Refusal):
            self._end("did not get through `initialize`.")
        elif "result" in (reply := json.loads(line)):
            self._send({"method": "notifications/initialized"})
        else:
            self._end(f"refused `initialize`: {json.dumps(reply.get('error'))[:500]}.")

    async def _request(self, method: str, params: Json) -> bytes | Refusal:
        if self._ending:
            return self._ending
        number = next(self._ids)
        self._pending[number] = asyncio.get_running_loop().create_future()
        self._send({"id": number, "method": method, "params": params})
        try:
            return await self._pending[number]
        except asyncio.CancelledError:
            self._send({"method": "notifications/cancelled", "params": {"requestId": number}})
            raise
        finally:
            del self._pending[number]

    def _send(self, message: Json) -> None:
        # In a task of its own, so that a cancelled caller never leaves half a line.
        spawn("MCP message", self._child.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n"))

    async def _supervise(self) -> None:
        stdout, stderr = self._child.outputs[Frame.STDOUT], self._child.outputs[Frame.STDERR]
        readers = [spawn("MCP output", self._read(kind)) for kind in (Frame.STDOUT, Frame.STDERR)]
        # A child may hold the pipes open, so finish on exit, not on EOF.
        code = (await self._child.exit).code
        for reader in readers:
            reader.cancel()
        for chunk in stdout.take_waiting():
            self._on_stdout(chunk)
        for chunk in stderr.take_waiting():
            self._on_stderr(chunk)
        self._end(f"{f'exited with status {code}' if code >= 0 else f'was killed by signal {-code}'}.")

    async def _read(self, kind: Frame) -> None:
        pipe, consume = self._child.outputs[kind], self._on_stdout if kind is Frame.STDOUT else self._on_stderr
        while not pipe.closed:
            await pipe.ready()
            consume(pipe.take())

    def _on_stderr(self, data: bytes) -> None:
        self._stderr = (self._stderr + data)[-_STDERR_BYTES:]

    def _on_stdout(self, data: bytes) -> None:
        for place, piece in enumerate(data.split(b"\n")):
            if place:
                if self._line:
                    self._on_line(bytes(self._line))
                self._line, self._is_overlong = bytearray(), False
            if not self._is_overlong:
                self._line += piece
            if len(self._line) > MAX_MCP_REPLY_BYTES:
                self._line, self._is_overlong = bytearray(), True
                # Its id is not known without reading it all.
                self._fail_pending(self._failure("sent a reply of over 16 MiB. Ask it for less."))

    def _on_line(self, line: bytes) -> None:
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            message = None
        if not isinstance(message, dict):
            self._on_stderr(line + b"\n")  # Many servers log to the wrong stream.
        elif "method" in message:
            self._on_request(str(message["method"]), message)
        elif isinstance(number := message.get("id"), int) and (waiter := self._pending.get(number)):
            _settle(waiter, line)

    def _on_request(self, method: str, message: Json) -> None:
        if method == "notifications/tools/list_changed":
            self._tool_pages.clear()
        elif "id" in message and method in ("ping", "roots/list"):
            self._send({"id": message["id"], "result": {} if method == "ping" else _roots()})
        elif "id" in message:
            self._send({"id": message["id"], "error": {"code": -32601, "message": "Method not found"}})

    def _end(self, how: str) -> None:
        if not self._ending:
            self._ending = self._failure(how)
            self._fail_pending(self._ending)
            process_tree.kill(self._child.tag)
            self._child.discard()

    def _fail_pending(self, failure: Refusal) -> None:
        for waiter in self._pending.values():
            _settle(waiter, failure)

    def _failure(self, what: str) -> Refusal:
        stderr = self._stderr.decode(errors="replace").strip()
        return _failure(self.spec, f"{what} The end of its stderr:\n{stderr}" if stderr else what)


def _settle(waiter: asyncio.Future[bytes | Refusal], reply: bytes | Refusal) -> None:
    if not waiter.done():
        waiter.set_result(reply)


def _failure(spec: ServerSpec, what: str) -> Refusal:
    return Refusal("mcp_server_failed", f'The MCP server "{spec.name}" {what}')
