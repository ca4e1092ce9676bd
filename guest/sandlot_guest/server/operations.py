"""What the guest does for each request."""

from __future__ import annotations

import os
import signal
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from sandlot_guest.browser.desktop import Desktop
from sandlot_guest.files import edits, folders, queries, transfers
from sandlot_guest.files.disk_meter import DiskMeter
from sandlot_guest.files.watches import Watches
from sandlot_guest.image.mounts import Mounts
from sandlot_guest.limits.usage import UsageMeter
from sandlot_guest.mcp.servers import McpServers
from sandlot_guest.namespaces import separation
from sandlot_guest.network import tunnel
from sandlot_guest.network.egress import Egress, bypassing
from sandlot_guest.network.trust import Trust
from sandlot_guest.runs import background
from sandlot_guest.runs.activity import Activity
from sandlot_guest.runs.launcher import Launcher
from sandlot_guest.runs.registry import Runs
from sandlot_guest.runs.turns import SharedRunQueue
from sandlot_guest.server import programs
from sandlot_guest.server.home import Home
from sandlot_guest.snapshots.service import Snapshots
from sandlot_guest.terminal import service as terminal
from sandlot_protocol.constants import ROOT_SNAPSHOT_VERSION
from sandlot_protocol.errors import Refusal
from sandlot_protocol.framing import Channel
from sandlot_protocol.messages import browser, contexts, control, files, mcp, network, runs
from sandlot_protocol.messages.base import Done, Request
from sandlot_protocol.messages.programs import (
    FindProgram,
    FollowProgram,
    KillProgram,
    ListPrograms,
    ResizeProgram,
    StartProgram,
)
from sandlot_protocol.messages.terminal import OpenTerminal
from sandlot_protocol.messages.usage import GetUsage

# Older gVisors give this fixed build date; newer ones name themselves in the release.
_IS_GVISOR = os.uname().version == "#1 SMP Sun Jan 10 15:06:54 PST 2016" or "gvisor" in os.uname().release


@dataclass
class Operations:
    launcher: Launcher
    runs: Runs
    disk: DiskMeter
    usage: UsageMeter
    egress: Egress
    mcp: McpServers
    desktop: Desktop | None
    activity: Activity
    snapshots: Snapshots
    mounts: Mounts | None
    home: Home
    turns: SharedRunQueue | None
    """Only in a shared sandbox."""
    watches: Watches = field(default_factory=Watches, init=False)
    trust: Trust = field(default_factory=Trust, init=False)

    async def perform(self, channel: Channel, request: Request[Any]) -> None:
        if isinstance(request, control.ControlRequest):
            await self._for_operator(channel, request)
        elif isinstance(request, GetUsage):  # It is polled, so it must not count as use.
            await channel.reply(request, await self.usage.read())
        else:
            with self.activity.serving(request):
                await (self.turns.serve if self.turns else self._for_user)(channel, request)

    async def _for_operator(self, channel: Channel, request: control.ControlRequest) -> None:
        """These do not count as use of the sandbox, and are served while it is frozen."""
        match request:
            case control.Describe():
                await channel.reply(request, await self._describe())
            case control.Configure():
                await self._configure(request)
                await channel.reply(request, await self._describe())
            case control.GetIdleTime():
                seconds = self.activity.idle_seconds()
                if self.turns and request.limit and seconds >= request.limit:
                    self.turns.is_retired = True
                await channel.reply(request, control.IdleTime(seconds=seconds))
            case control.Save():
                await self.snapshots.save(channel, request)
            case control.Thaw():
                self.snapshots.thaw()
                await channel.reply(request, Done())
            case control.Restore():
                await self.snapshots.restore(channel, request)
                self.trust.write()  # The restored files may have other certificates.
                if request.version == ROOT_SNAPSHOT_VERSION or self.home.user or self.turns:
                    self.launcher.interpreters.restart()
            case control.Shutdown():
                os._exit(0)

    async def _for_user(self, channel: Channel, request: Request[Any]) -> None:
        match request:
            case runs.FollowRun():
                start, request.start = request.start, None  # It may be large, and the request lasts as long as the run.
                run = self.runs.start_or_get(request.id, request.fingerprint, start)
                del start
                await run.send_to(channel, request.live)
            case runs.CancelRun():
                self.runs.cancel(request.id)
                await channel.reply(request, Done())
            case runs.SignalRun():
                self.runs.get(request.id).signal(signal.Signals[request.signal])
                await channel.reply(request, Done())
            case runs.WriteStdin():
                await self.runs.get(request.id).receive_stdin(channel, close=request.close)
            case runs.StartProcess():
                await channel.reply_with_document(request, await background.start(self.runs, request))
            case runs.ListProcesses():
                await channel.reply_with_document(request, background.listing(self.runs))
            case runs.ReadOutput():
                await channel.reply_with_document(request, await background.output(self.runs, request))
            case runs.ListSessions():
                await channel.reply_with_document(request, self.runs.sessions())

            case contexts.OpenContext():
                await channel.reply(request, self.runs.contexts.open(request.name, request.kind, request.cwd))
            case contexts.CountCell():
                await channel.reply(request, self.runs.contexts.count_cell(request))
            case contexts.ListContexts():
                await channel.reply_with_document(request, self.runs.contexts.listing())

            case StartProgram():
                await programs.start(channel, request, self.launcher, self.runs)
            case FollowProgram():
                await programs.follow(channel, programs.find(self.runs, request.pid))
            case FindProgram():
                await channel.reply(request, programs.find(self.runs, request.pid).state)
            case KillProgram():
                await programs.kill(programs.find(self.runs, request.pid))
                await channel.reply(request, Done())
            case ResizeProgram():
                programs.find(self.runs, request.pid).resize(request.size)
                await channel.reply(request, Done())
            case ListPrograms():
                await channel.reply_with_document(request, programs.listing(self.runs))

            case files.ReadFile():
                await transfers.send(channel, request)
            case files.WriteFile():
                await transfers.receive(channel, request, self.disk)
            case files.PackFolder():
                await folders.send(channel, request.path)
            case files.UnpackFolder():
                await folders.receive(channel, request.path, self.disk)
            case files.DeletePath():
                await edits.delete(channel, request)
                await channel.reply(request, Done())
            case files.MakeFolder():
                await channel.reply_with_document(request, edits.make_folder(request))
            case files.MovePath():
                await channel.reply_with_document(request, await edits.move(channel, request))
            case files.ReplaceText():
                await channel.reply_with_document(request, await edits.replace(request, self.disk))
            case files.StatPath():
                await channel.reply_with_document(request, queries.stat(request))
            case files.ListFolder():
                await channel.reply_with_document(request, await queries.listing(request))
            case files.GlobFiles():
                await channel.reply_with_document(request, await queries.glob(request))
            case files.SearchFiles():
                start_worker = partial(self.launcher.start_own_module, "files.search_worker")
                await channel.reply_with_document(request, await queries.search(request, start_worker))
            case files.WatchFolder():
                await self.watches.serve(channel, request)
            case files.TakeChanges():
                await channel.reply_with_document(request, await self.watches.take(request.id))
            case files.EndWatch():
                await self.watches.end(request.id)
                await channel.reply(request, Done())

            case network.OpenTunnel():
                await tunnel.to_port(channel, request.port)
            case network.ListRefusals():
                await channel.reply_with_document(request, self.egress.refused.listing())
            case OpenTerminal():
                await terminal.serve(channel, request, self.launcher, self.runs)
            case mcp.CallMcpServer():
                await self.mcp.serve(channel, request)
            case browser.AwaitBrowser() | browser.DescribeBrowser() | browser.TakeScreenshot() | browser.SendInput():
                if not self.desktop:
                    raise Refusal("no_browser", "This sandbox's image has no browser.")
                await self.desktop.serve(channel, request)
            case _:
                raise Refusal("unsupported", f"The guest has no handler for {request.op}.")

    async def _describe(self) -> control.Description:
        problem = await self.launcher.interpreters.first_loaded()
        return control.Description(
            gvisor=_IS_GVISOR,
            browser=bool(self.desktop),
            preload_problem=problem,
            has_image_volumes=bool(self.mounts and self.mounts.volumes),
            has_account=bool(self.home.user),
            may_make_namespaces=separation.is_allowed() if self.turns else None,
            has_authority=bool(self.trust.authority),
        )

    async def _configure(self, request: control.Configure) -> None:
        self.snapshots.thaw()
        await self.launcher.interpreters.first_loaded()
        self.egress.proxy = request.proxy
        self.home.use_workdir(request.workdir)
        self.trust.authority = request.authority
        self.trust.write()
        access = {**bypassing(request.proxy.direct), **self.trust.variables}
        self.launcher.set_env({**access, **request.env})
        self.mcp.set_listed(request.mcp_servers)
        if self.desktop:
            self.desktop.use_network(access)
