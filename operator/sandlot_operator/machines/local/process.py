"""One sandbox on this machine: a runsc process, from its start to the removal of all that it left."""

import asyncio
import json
import os
import signal
import stat
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sandlot.errors import SetupError
from sandlot.home import socket_path
from sandlot.models.fields import amount
from sandlot.models.sandboxes import Limits
from sandlot_core.resources.causes import Cause
from sandlot_operator.machines.guest_settings import TOOLKIT_COMMAND, guest_settings
from sandlot_operator.machines.local.bundle import GUEST_SOCKET, USER_ID, Bundle, Custom
from sandlot_operator.machines.local.gvisor.runsc import end_fd_parking, end_leftovers, new_container_id
from sandlot_operator.machines.local.host import Host
from sandlot_operator.machines.local.limits.cgroups import Cgroups
from sandlot_operator.machines.sizing import MEMORY_OVERHEAD_BYTES
from sandlot_protocol.constants import GUEST_FOLDER

# A start shares the sandbox's CPU limit, which may be a hundredth of a core.
_START_SECONDS = 180
_STOP_SECONDS = 10
_KEPT_BYTES = 2048
# Writes fail a little past the limit, so that the guest sees it passed and can name the cause.
_DISK_MARGIN_BYTES = 64 * 1024
_BUNDLE, _SOCKET = ".bundle", ".guest"


@dataclass(frozen=True)
class _HostResources:
    """All that a sandbox has on the host, found from its container's id alone."""

    host: Host
    folder: Path
    container: str

    @property
    def bundle(self) -> Bundle:
        return Bundle(self.folder / (self.container + _BUNDLE))

    @property
    def socket(self) -> Path:
        return self.folder / (self.container + _SOCKET)

    @property
    def cgroups(self) -> Cgroups:
        return self.host.cgroups.child(self.container)

    def record_cgroups(self) -> None:
        """The gateway that sweeps may run in another cgroup than this one."""
        (self.bundle.folder / "cgroups").write_text(json.dumps(self.cgroups.folders, default=str))

    def remove(self, *, runsc_tidied_up: bool = False) -> None:
        if not runsc_tidied_up:
            end_leftovers(self.bundle)
        with suppress(FileNotFoundError, ValueError):
            recorded = json.loads((self.bundle.folder / "cgroups").read_text())
            Cgroups({limit: Path(folder) for limit, folder in recorded.items()}).remove()
        self.socket.unlink(missing_ok=True)
        self.bundle.remove()


class _OutputTail(asyncio.SubprocessProtocol):
    """Drains runsc's output, which the sandbox can write to as well, and keeps only the end of it."""

    def __init__(self) -> None:
        self.settled = asyncio.Event()  # The guest listens, or never will.
        self.exited = asyncio.Event()
        self.closed = asyncio.Event()
        self._tails = {1: b"", 2: b""}

    @property
    def errors(self) -> str:
        return self._tails[2].decode(errors="replace").strip()

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        self._tails[fd] = (self._tails[fd] + data)[-_KEPT_BYTES:]
        if b"listening\n" in self._tails[1]:
            self.settled.set()

    def process_exited(self) -> None:
        self.exited.set()
        self.settled.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()


class SandboxProcess:
    """It lives no longer than the thread of the event loop that started it."""

    def __init__(self, resources: _HostResources, limits: Limits) -> None:
        self.address = "unix:" + socket_path(resources.folder, resources.socket.name)
        self._resources = resources
        self._limits = limits
        self._output = _OutputTail()
        self._runsc: asyncio.SubprocessTransport | None = None
        self._stopping: asyncio.Task[None] | None = None

    @classmethod
    async def start(
        cls,
        host: Host,
        folder: Path,
        name: str,
        key: str,
        limits: Limits,
        proxy: Path | None = None,
        preload: Sequence[str] = (),
        custom: Custom | None = None,
        account: str | None = None,
        *,
        is_shared: bool = False,
    ) -> Self:
        """Return once the guest listens. `folder` is shared by all the sandboxes of one gateway."""
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            process = cls(_HostResources(host, folder.absolute(), new_container_id()), limits)
            try:
                process._prepare(key, proxy, preload, custom, account, is_shared)
                await process._start()
            except BaseException:
                await process.stop()
                raise
        except (OSError, SetupError) as error:
            raise SetupError(f'gVisor could not start "{name}": {error}') from None
        return process

    async def wait(self) -> tuple[Cause, str]:
        """Wait for the sandbox to end; give the cause and a message. `stop` still has to follow."""
        await self._output.exited.wait()
        if self._resources.cgroups.ran_out_of_memory():
            return Cause.OUT_OF_MEMORY, f"The sandbox passed its memory limit of {self._limits.memory}."
        assert self._runsc
        status = self._runsc.get_returncode() or 0
        return Cause.EXITED, f"The sandbox's first process ended with status {128 - status if status < 0 else status}."

    async def stop(self) -> None:
        self._stopping = self._stopping or asyncio.create_task(self._stop(), name=f"stop {self._resources.container}")
        await asyncio.shield(self._stopping)

    async def _start(self) -> None:
        resources = self._resources
        self._runsc, _ = await asyncio.get_running_loop().subprocess_exec(
            lambda: self._output,
            *resources.host.runsc.run_command(resources.bundle, resources.container, resources.cgroups.join_files()),
            stdin=subprocess.DEVNULL,
            env={},
            cwd="/",
            start_new_session=True,
        )
        if not await _within(_START_SECONDS, self._output.settled):
            raise SetupError(f"its guest did not listen within {_START_SECONDS} s. {self._output.errors}")
        if self._output.exited.is_set():
            await _within(1, self._output.closed)
            cause, message = await self.wait()
            raise SetupError(message if cause is Cause.OUT_OF_MEMORY else self._output.errors or message)
        self._take_socket()
        await asyncio.to_thread(end_fd_parking, resources.bundle)

    def _prepare(
        self,
        key: str,
        proxy: Path | None,
        preload: Sequence[str],
        custom: Custom | None,
        account: str | None,
        is_shared: bool,
    ) -> None:
        resources, limits = self._resources, self._limits
        memory, disk = int(amount(limits.memory)), int(amount(limits.disk))
        user, layout = (0 if custom.root else USER_ID, custom.layout) if custom else (USER_ID, None)
        env = {
            "SANDLOT_GUEST": guest_settings(
                key, GUEST_SOCKET, limits, preload, user, layout, account, is_shared=is_shared
            )
        }
        command = TOOLKIT_COMMAND if custom else ["python3", "-I", f"{GUEST_FOLDER}/sandlot_guest"]
        resources.bundle.write(
            resources.host.runtime, resources.host.guest, command, env, disk + _DISK_MARGIN_BYTES, proxy, custom
        )
        resources.record_cgroups()
        resources.cgroups.create(float(amount(limits.cpu)), memory + MEMORY_OVERHEAD_BYTES)

    def _take_socket(self) -> None:
        """Leave the sandbox no folder of the host's, where it might swap its socket for a link or fill the disk."""
        made = self._resources.bundle.socket
        made.rename(self._resources.socket)
        if not stat.S_ISSOCK(self._resources.socket.lstat().st_mode):
            raise SetupError("its guest made something other than a socket.")
        made.parent.rmdir()

    async def _stop(self) -> None:
        if self._runsc:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._kill_kernel(), _STOP_SECONDS)
            if not self._output.exited.is_set():
                with suppress(ProcessLookupError):
                    os.killpg(self._runsc.get_pid(), signal.SIGKILL)
                await _within(_STOP_SECONDS, self._output.exited)
            self._runsc.close()
        tidied_up = self._resources.bundle.pid_file.exists() and not any(self._resources.bundle.state.glob("*.state"))
        await asyncio.to_thread(self._resources.remove, runsc_tidied_up=tidied_up)

    async def _kill_kernel(self) -> None:
        """runsc then reaps its helpers and exits. Killing runsc would leave them to an init that may never reap."""
        while not self._output.exited.is_set():
            with suppress(FileNotFoundError, ValueError, ProcessLookupError):  # It may not have got that far.
                os.kill(int(self._resources.bundle.pid_file.read_text()), signal.SIGKILL)
                await self._output.exited.wait()
            await _within(0.01, self._output.exited)


def sweep(host: Host, folder: Path) -> None:
    """End and remove the sandboxes that a gateway left in `folder` when it crashed."""
    for bundle in folder.absolute().glob("*" + _BUNDLE):
        _HostResources(host, bundle.parent, bundle.stem).remove()


async def _within(seconds: float, event: asyncio.Event) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()
