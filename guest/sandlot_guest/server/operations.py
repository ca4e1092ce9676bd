"""What a caller can ask of the guest, by the request's `op`."""

from __future__ import annotations

import os
import signal
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from sandlot_guest.browser.desktop import Desktop
from sandlot_guest.files import edits, folders, paths, queries
from sandlot_guest.files.disk_meter import DiskMeter
from sandlot_guest.mcp.servers import McpServers
from sandlot_guest.network import tunnel
from sandlot_guest.network.egress import Egress, bypassing
from sandlot_guest.runs import background
from sandlot_guest.runs.activity import Activity
from sandlot_guest.runs.launcher import Launcher
from sandlot_guest.runs.registry import Runs
from sandlot_guest.snapshots.service import Snapshots
from sandlot_guest.terminal import service
from sandlot_protocol.framing import Channel, Message, Refusal

# Older gVisors give this fixed build date; newer ones name themselves in the release.
_IS_GVISOR = os.uname().version == "#1 SMP Sun Jan 10 15:06:54 PST 2016" or "gvisor" in os.uname().release


@dataclass
class Operations:
    launcher: Launcher
    runs: Runs
    disk: DiskMeter
    egress: Egress
    mcp: McpServers
    desktop: Desktop | None
    activity: Activity
    snapshots: Snapshots

    async def perform(self, channel: Channel, request: Message) -> bool:
        """Return whether the connection may carry another request."""
        operation: Callable[[Channel, Message], Awaitable[None]] | None = getattr(self, f"_{request['op']}", None)
        if not operation:
            raise Refusal("unsupported", f"The sandbox's image is too old for {request['op']}. Rebuild it.")
        with self.activity.serving(request["op"]):
            await operation(channel, request)
        return bool(request.get("keepAlive"))

    async def _describe(self, channel: Channel, request: Message) -> None:
        """It answers once it is ready for a call."""
        problem = await self.launcher.interpreters.first_loaded()
        await channel.send_message({"gvisor": _IS_GVISOR, "browser": bool(self.desktop), "preloadProblem": problem})

    async def _configure(self, channel: Channel, request: Message) -> None:
        self.snapshots.carry_on()
        await self.launcher.interpreters.first_loaded()
        self.egress.proxy = proxy = request.get("proxy")
        self.launcher.set_env({**bypassing(proxy["direct"] if proxy else []), **request["env"]})
        self.mcp.set_listed(request.get("mcpServers", []))
        if self.desktop:
            self.desktop.bypass_proxy(proxy["direct"] if proxy else [])
        await self._describe(channel, request)

    async def _idleness(self, channel: Channel, request: Message) -> None:
        await channel.send_message({"seconds": self.activity.idle_seconds()})

    async def _thaw(self, channel: Channel, request: Message) -> None:
        self.snapshots.carry_on()
        await channel.send_message({})

    async def _exit(self, channel: Channel, request: Message) -> None:
        """SIGTERM does not end the guest, since its files may still have to be saved."""
        os._exit(0)

    async def _save(self, channel: Channel, request: Message) -> None:
        await self.snapshots.save(channel, request)

    async def _restore(self, channel: Channel, request: Message) -> None:
        await self.snapshots.restore(channel, request)

    async def _run(self, channel: Channel, request: Message) -> None:
        """Start a run unless it is known, or only attach to it when there is nothing to start."""
        if "start" in request:
            run = self.runs.start(request["id"], request["fingerprint"], request.pop("start"))
        else:
            run = self.runs.get(request["id"], request.get("fingerprint"))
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

    async def _browser(self, channel: Channel, request: Message) -> None:
        if not self.desktop:
            raise Refusal("no_browser", "This sandbox's image has no browser.")
        await self.desktop.serve(channel, request)

    async def _refusals(self, channel: Channel, request: Message) -> None:
        await channel.send_document(self.egress.refused.listing())

    async def _tunnel(self, channel: Channel, request: Message) -> None:
        await tunnel.to_port(channel, request["port"])

    async def _read(self, channel: Channel, request: Message) -> None:
        await paths.send(channel, request["path"], request.get("offset", 0))

    async def _write(self, channel: Channel, request: Message) -> None:
        await paths.receive(channel, request["path"], self.disk, request.get("append", False))

    async def _delete(self, channel: Channel, request: Message) -> None:
        await paths.delete(channel, request["path"], request["recursive"])
        await channel.send_message({})

    async def _stat(self, channel: Channel, request: Message) -> None:
        await channel.send_document(queries.stat(request["path"]))

    async def _list(self, channel: Channel, request: Message) -> None:
        await channel.send_document(await queries.listing(request))

    async def _glob(self, channel: Channel, request: Message) -> None:
        await channel.send_document(await queries.glob(request))

    async def _search(self, channel: Channel, request: Message) -> None:
        env = {**os.environ, "PYTHONNOUSERSITE": "1"}
        start_worker = partial(self.launcher.interpreters.start_afresh, "files.search_worker", env, None)
        await channel.send_document(await queries.search(request, start_worker))

    async def _mkdir(self, channel: Channel, request: Message) -> None:
        await channel.send_document(edits.make_folder(request["path"]))

    async def _move(self, channel: Channel, request: Message) -> None:
        await channel.send_document(await edits.move(channel, request))

    async def _replace(self, channel: Channel, request: Message) -> None:
        await channel.send_document(await edits.replace(request, self.disk))

    async def _pack(self, channel: Channel, request: Message) -> None:
        await folders.send(channel, request["path"])

    async def _unpack(self, channel: Channel, request: Message) -> None:
        await folders.receive(channel, request["path"], self.disk)

    async def _start(self, channel: Channel, request: Message) -> None:
        await channel.send_document(await background.start(self.runs, request))

    async def _processes(self, channel: Channel, request: Message) -> None:
        await channel.send_document(background.listing(self.runs))

    async def _output(self, channel: Channel, request: Message) -> None:
        await channel.send_document(await background.output(self.runs, request))

    async def _sessions(self, channel: Channel, request: Message) -> None:
        await channel.send_document(self.runs.sessions())

    async def _terminal(self, channel: Channel, request: Message) -> None:
        await service.serve(channel, request, self.launcher, self.runs)
