"""Process 1 of a sandbox: listen, check each caller, and do what it asks."""

from __future__ import annotations

import asyncio
import gc
import json
import os
import resource
import signal
import socket
import time
from contextlib import suppress
from functools import partial

from sandlot_guest.browser import desktop as browser
from sandlot_guest.files import paths
from sandlot_guest.files.disk_meter import DiskMeter
from sandlot_guest.image import mounts, programs
from sandlot_guest.image.mounts import Mounts
from sandlot_guest.limits.meminfo import Meminfo
from sandlot_guest.limits.usage import UsageMeter
from sandlot_guest.limits.watchdog import Watchdog
from sandlot_guest.mcp.servers import McpServers
from sandlot_guest.namespaces import separation
from sandlot_guest.network import egress, interface, proxy_settings
from sandlot_guest.network.name_server import NameServer
from sandlot_guest.processes import process_name
from sandlot_guest.processes.children import Children
from sandlot_guest.python.separate_children import SeparateChildren
from sandlot_guest.runs.activity import Activity
from sandlot_guest.runs.launcher import Launcher
from sandlot_guest.runs.registry import Runs
from sandlot_guest.runs.turns import SharedRunQueue
from sandlot_guest.server import request_json, variables
from sandlot_guest.server.event_loop import new_loop
from sandlot_guest.server.home import Home
from sandlot_guest.server.operations import Operations
from sandlot_guest.snapshots.service import Snapshots
from sandlot_guest.sudo.service import Sudo
from sandlot_protocol.constants import HOMES
from sandlot_protocol.decoding import decode
from sandlot_protocol.errors import Refusal
from sandlot_protocol.framing import CHUNK_BYTES, Channel
from sandlot_protocol.handshake import greet_caller
from sandlot_protocol.messages.control import Settings
from sandlot_protocol.tasks import spawn

_GREETING_SECONDS = 60
_BACKLOG = 512
# Two cannot be, and a handler that returned from a real fault would meet it again for ever.
_NOT_HANDLED = {signal.SIGKILL, signal.SIGSTOP, signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE}
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_PR_SET_DUMPABLE = 4
_REUSED_BYTES = 2 * 1024 * 1024
_OPEN_FILES = 65_536


def main() -> None:
    if programs.IN_TOOLKIT:
        variables.restore()
    settings = decode(Settings, json.loads(os.environ.pop("SANDLOT_GUEST")))
    listener, layout = _listen(settings.listen), settings.layout
    meminfo = Meminfo()
    # A run could not mount its own /proc if a part of this one were covered.
    if settings.user is not None and not settings.is_shared:
        meminfo.cover(settings.memory)
        interface.add_addresses()
    mounted = mounts.set_up(layout, settings.user) if layout else None
    if settings.account and settings.user:
        mounts.split_workspace(settings.user)
    if user := settings.user:
        os.setgid(user)
        os.setuid(user)
    if isinstance(settings.listen, str):
        print("listening", flush=True)
    while layout and layout.wait_for and not os.path.exists(layout.wait_for):
        time.sleep(0.01)
    variables.set_up(layout, settings.account)
    _tune_process()
    _survive_signals()
    new_loop().run_until_complete(_serve(listener, settings, meminfo, mounted))


def _survive_signals() -> None:
    """Unlike Linux, gVisor lets any signal end process 1. Unlike SIG_IGN, a handler is not passed on to children."""
    process_name.rename("sandlot-guest")
    for number in signal.valid_signals() - _NOT_HANDLED:
        signal.signal(number, lambda *_: None)


def _tune_process() -> None:
    # A pod may start with 1,024, and each host that is looked up takes some.
    files, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(files, min(most, _OPEN_FILES)), most))
    with suppress(ImportError, AttributeError):
        import ctypes

        libc = ctypes.CDLL(None)
        # Otherwise every read's buffer is mapped and faulted in anew, which is slow in gVisor.
        libc.mallopt(_M_MMAP_THRESHOLD, _REUSED_BYTES)
        libc.mallopt(_M_TRIM_THRESHOLD, 2 * _REUSED_BYTES)
        # It holds ports and connections for the user. This hides them, so `kill -9 $(lsof -ti:3000)` spares it.
        libc.prctl(_PR_SET_DUMPABLE, ctypes.c_ulong(0))


def _listen(address: str | int) -> socket.socket:
    if isinstance(address, str):
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(address)
        listener.listen(_BACKLOG)
        return listener
    if socket.has_dualstack_ipv6():
        return socket.create_server(("", address), family=socket.AF_INET6, dualstack_ipv6=True, backlog=_BACKLOG)
    return socket.create_server(("", address), backlog=_BACKLOG)


async def _serve(listener: socket.socket, settings: Settings, meminfo: Meminfo, mounted: Mounts | None) -> None:
    layout = settings.layout
    root = mounted if layout and layout.root else None
    if root:
        proxy_settings.write()
    if root and settings.is_shared:
        separation.disown_devices()
    home = Home(settings.account, root, is_prepared=not layout or layout.is_prepared)
    # A run's files are in memory there, and must leave it room to report that they are full.
    file_bytes = min(settings.disk, settings.memory // 2)
    children = SeparateChildren(settings.processes, file_bytes) if settings.is_shared else Children(settings.processes)
    launcher = Launcher(children, settings.cpus, settings.preload, expects_python=not layout or layout.is_prepared)
    if root:
        disk = DiskMeter(["/"], settings.disk, is_own_disk=True)
    else:
        disk = DiskMeter([paths.HOME, "/tmp"], settings.disk, on_same_disks=[HOMES] if home.user else [])
    runs = Runs(launcher, children, disk, settings.memory, is_shared=settings.is_shared)
    desktop = browser.Desktop(children) if variables.has_browser(layout) and not settings.is_shared else None
    watchdog = Watchdog(runs, children, disk, settings.memory, meminfo, launcher.interpreters, desktop)
    launcher.set_env({})  # This starts Python, so it comes after the watchdog has seen what the guest alone takes.
    spawn("memory watchdog", watchdog.watch_memory_and_processes())
    if not settings.is_shared:
        spawn("disk watchdog", watchdog.watch_disk())
    outbound = egress.Egress(runs.note_refusal)
    # Until it is configured it has no files to save, and no user who could have sent the signal.
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, lambda: outbound.proxy or os._exit(0))
    await outbound.listen()
    if not settings.is_shared:
        NameServer(outbound, runs.note_refusal).listen()
    if desktop:
        await desktop.start()
        spawn("thread counter", watchdog.watch_threads())
    if root and home.user and not settings.is_shared:
        spawn("sudo", Sudo(launcher, children).serve())
    mcp = McpServers(launcher)
    activity = Activity(runs, children, lambda: {*mcp.tags, *(desktop.tags if desktop else ())})
    snapshots = Snapshots(activity, runs, disk, desktop, root, home.after_restore)
    usage = UsageMeter(watchdog, disk, settings.memory, in_pod=isinstance(settings.listen, int))
    turns = SharedRunQueue(runs, children, launcher.interpreters, meminfo.shared_bytes) if settings.is_shared else None
    operations = Operations(
        launcher, runs, disk, usage, outbound, mcp, desktop, activity, snapshots, mounted, home, turns
    )
    answer = partial(_answer, operations, watchdog, settings.key)
    server = await asyncio.start_server(answer, sock=listener, limit=CHUNK_BYTES, backlog=_BACKLOG)
    gc.freeze()
    await server.serve_forever()


async def _answer(
    operations: Operations, watchdog: Watchdog, key: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    channel = Channel(reader, writer)
    try:
        if (connection := writer.get_extra_info("socket")).family != socket.AF_UNIX:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        await asyncio.wait_for(greet_caller(channel, key), _GREETING_SECONDS)
        try:
            keep_alive = True
            while keep_alive:
                request, keep_alive = await request_json.receive(channel, watchdog.free_memory)
                await operations.perform(channel, request)
                del request  # The connection may now be idle for long.
        except Refusal as refusal:
            await channel.refuse(refusal)
            # Closing on an upload that is still coming would reset the connection and lose the refusal.
            while await reader.read(CHUNK_BYTES):
                pass
    except (OSError, asyncio.TimeoutError):
        pass  # The caller went away, or was never one of ours.
    finally:
        channel.close()
