"""Carry out steps in a root sandbox. Only RUN needs the image's programs; the rest uses the guest's BusyBox."""

import posixpath
import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, cast

from sandlot.async_sandbox import AsyncSandbox
from sandlot.builds import archives, other_image
from sandlot.builds.context import Context
from sandlot.builds.errors import BuildError
from sandlot.builds.steps import Action, Base, Copy, MakeFolder, Run
from sandlot.busybox import BUSYBOX
from sandlot.models.fields import MAX_TIMEOUT_SECONDS, amount
from sandlot.models.results import Result
from sandlot.threads import in_thread
from sandlot_protocol.constants import IMAGE_WORKDIR_VARIABLE

# Only the folders that it makes go to the owner.
_MAKE_FOLDER = f"""
make() {{
    [ -d "$1" ] && return
    make "$({BUSYBOX} dirname "$1")" "$2" && {BUSYBOX} mkdir -m 755 "$1" && {BUSYBOX} chown "$2" "$1"
}}
make "$@"
"""


class Runner:
    def __init__(
        self, box: AsyncSandbox, context: Context, show: Callable[[str], object], start: other_image.Start
    ) -> None:
        self._box, self._context, self._show, self._start = box, context, show, start

    async def base(self) -> Base:
        pairs = (await self._busybox("env", "-0")).split("\0")
        env = {name: value for name, _, value in (pair.partition("=") for pair in pairs) if name}
        return Base(env, env[IMAGE_WORKDIR_VARIABLE], (await self._busybox("uname", "-m")).strip())

    async def perform(self, action: Action) -> None:
        match action:
            case Run():
                await self._run(action)
            case Copy():
                await self._copy(action)
            case MakeFolder():
                await self._make_folder(action.path, await self._ids(action.owner))

    async def _run(self, run: Run) -> None:
        staged = [f"/tmp/sandlot-script-{uuid.uuid4().hex}"] if run.script else []
        if run.script:
            await self._copy(Copy([], {"script": run.script}, staged[0], mode="755"))
        options = {"env": run.env, "cwd": run.cwd, "user": run.user, "on_stdout": self._show, "on_stderr": self._show}
        if not (result := await self._exec([*run.command, *staged], **options)).ok:
            raise BuildError(_cause(result))
        if staged:
            await self._busybox("rm", "-f", *staged)

    async def _copy(self, copy: Copy) -> None:
        if not copy.image:
            await self._unpack(copy, [source for pattern in copy.sources for source in self._context.find(pattern)])
            return
        disk = int(amount(self._box.info.resources["disk"]))
        with tempfile.TemporaryDirectory() as folder:
            await self._unpack(copy, await other_image.fetch(self._start, copy.image, copy.sources, Path(folder), disk))

    async def _unpack(self, copy: Copy, sources: archives.Sources) -> None:
        if not (sources or copy.heredocs):
            return
        folder, name = copy.destination, None
        if not folder.endswith("/") and archives.is_one_file(copy, sources) and not await self._is_folder(folder):
            folder, name = posixpath.split(folder)
        owner = await self._ids(copy.owner)
        await self._make_folder(folder, owner)
        with tempfile.TemporaryFile() as file:
            links = await in_thread(lambda: archives.pack(file, self._context, copy, sources, owner, name))
            file.seek(0)
            await self._busybox("tar", "-x", "--numeric-owner", "-C", folder, stdin=cast(BinaryIO, file))
        for (user, group), names in links.items():
            paths = "\0".join(f"{folder}/{each}" for each in names).encode(errors="surrogateescape")
            await self._busybox("xargs", "-0", BUSYBOX, "chown", "-h", f"{user}:{group}", stdin=paths)

    async def _is_folder(self, path: str) -> bool:
        return (await self._exec([BUSYBOX, "test", "-d", path], cwd="/")).ok

    async def _make_folder(self, path: str, owner: archives.Owner | None) -> None:
        await self._busybox("sh", "-c", _MAKE_FOLDER, "sh", posixpath.normpath(path), "{}:{}".format(*owner or (0, 0)))

    async def _ids(self, owner: str | None) -> archives.Owner | None:
        """Names are the image's, as earlier steps left them. As in Docker, a lone number is also the group."""
        if not owner:
            return None
        user = f"{owner}:{owner}" if owner.isdecimal() else owner
        return int(await self._busybox("id", "-u", user=user)), int(await self._busybox("id", "-g", user=user))

    async def _busybox(self, *words: str, **options: Any) -> str:
        if not (result := await self._exec([BUSYBOX, *words], cwd="/", **options)).ok:
            raise BuildError(_cause(result) if result.error else result.stderr.strip() or _cause(result))
        return result.stdout

    async def _exec(self, command: list[str], **options: Any) -> Result:
        """The build as a whole has a time limit."""
        return await self._box.exec(command, timeout=MAX_TIMEOUT_SECONDS, **options)


def _cause(result: Result) -> str:
    if result.error:
        return f"{result.error.type}: {result.error.message}"
    return f"it exited with status {result.exit_code}."
