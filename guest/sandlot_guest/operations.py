"""What a caller can ask of the guest, by the request's `op`."""

from __future__ import annotations

import json
import os
import signal
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from sandlot_guest import files, tunnel
from sandlot_guest.disk_meter import DiskMeter
from sandlot_guest.egress import Egress, bypassing
from sandlot_guest.launcher import Launcher
from sandlot_guest.mcp_servers import McpServers
from sandlot_guest.runs import Runs
from sandlot_guest.wire import Channel, Frame, Message, Refusal

# Older gVisors give this fixed build date; newer ones name themselves in the release.
_GVISOR_VERSION = "#1 SMP Sun Jan 10 15:06:54 PST 2016"


@dataclass
class Operations:
    launcher: Launcher
    runs: Runs
    disk: DiskMeter
    egress: Egress
    mcp: McpServers

    async def perform(self, channel: Channel, request: Message) -> None:
        operation: Callable[[Channel, Message], Awaitable[None]] | None = getattr(self, f"_{request['op']}", None)
        if not operation:
            raise Refusal("unsupported", f"The sandbox's image is too old for {request['op']}. Rebuild it.")
        await operation(channel, request)

    async def _configure(self, channel: Channel, request: Message) -> None:
        self.egress.proxy = proxy = request.get("proxy")
        self.launcher.set_env({**bypassing(proxy["direct"] if proxy else []), **request["env"]})
        self.mcp.set_listed(request.get("mcpServers", []))
        kernel = os.uname()
        await channel.send_message({"gvisor": kernel.version == _GVISOR_VERSION or "gvisor" in kernel.release})

    async def _run(self, channel: Channel, request: Message) -> None:
        """Start a run unless it is known, or only attach to it when there is nothing to start."""
        if "start" in request:
            run = self.runs.start(request["id"], request["fingerprint"], request.pop("start"))
        else:
            run = self.runs.get(request["id"])
        channel.put(Frame.MESSAGE, json.dumps({"timeout": run.timeout, "python": run.is_python}).encode())
        await run.tell(channel, request["live"])

    async def _cancel(self, channel: Channel, request: Message) -> None:
        self.runs.cancel(request["id"])
        await channel.send_message({})

    async def _signal(self, channel: Channel, request: Message) -> None:
        self.runs.get(request["id"]).signal(signal.Signals[request["signal"]])
        await channel.send_message({})

    async def _stdin(self, channel: Channel, request: Message) -> None:
        run = self.runs.get(request["id"])
        await channel.send_message({})
        async for chunk in channel.receive_body():
            if not await run.feed(chunk):
                raise Refusal("stdin_closed", "The run's stdin is closed.")
        await run.feed(b"", close=request["close"])
        await channel.send_message({})

    async def _mcp(self, channel: Channel, request: Message) -> None:
        await self.mcp.serve(channel, request)

    async def _tunnel(self, channel: Channel, request: Message) -> None:
        await tunnel.to_port(channel, request["port"])

    async def _read(self, channel: Channel, request: Message) -> None:
        await files.send(channel, request["path"])

    async def _write(self, channel: Channel, request: Message) -> None:
        await files.receive(channel, request["path"], self.disk)

    async def _delete(self, channel: Channel, request: Message) -> None:
        await files.delete(request["path"], request["recursive"])
        await channel.send_message({})
