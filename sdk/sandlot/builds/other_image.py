"""Fetch what `COPY --from=IMAGE` names, from a sandbox of that image. Only the guest's BusyBox runs there."""

import posixpath
from collections.abc import Awaitable, Callable
from pathlib import Path

from sandlot.async_sandbox import AsyncSandbox
from sandlot.builds.archives import Fetched
from sandlot.builds.context import WILDCARD
from sandlot.builds.errors import BuildError
from sandlot.busybox import BUSYBOX, shell_command
from sandlot.models.fields import MAX_TIMEOUT_SECONDS
from sandlot.models.work import ExecRequest

Start = Callable[[str], Awaitable[AsyncSandbox]]
"""Starts a root sandbox of an image."""

# For each match: its name, where its links lead, and `d` if it is a folder.
_FIND = f"""
IFS=
for path in $1; do
    [ -d "$path" ] && kind=d || kind=f
    [ -e "$path" ] && printf '%s\\0' "${{path##*/}}" "$({BUSYBOX} realpath "$path")" $kind
done
true
"""
# These are mounts of the sandbox, or hold them, and are no part of the image.
_REFUSED_FOLDERS = ("", "proc", "sys", "dev", ".sandlot")


async def fetch(start: Start, image: str, patterns: list[str], folder: Path, max_bytes: int) -> list[Fetched]:
    """The archives go into `folder`."""
    fetched: list[Fetched] = []
    async with await start(image) as box:
        for pattern in patterns:
            for name, path, is_folder in await _find(box, image, pattern):
                archive = folder / str(len(fetched))
                await _download(box, path, is_folder, archive, max_bytes)
                max_bytes -= archive.stat().st_size
                fetched.append(Fetched(name, is_folder, archive))
    return fetched


async def _find(box: AsyncSandbox, image: str, pattern: str) -> list[tuple[str, str, bool]]:
    """As in Docker, a path starts at the image's root, and a pattern may match nothing."""
    result = await box.exec(shell_command(_FIND, posixpath.normpath("/" + pattern.lstrip("/"))), cwd="/")
    if not result.ok or result.truncated:
        raise BuildError(f"{pattern} could not be listed in {image}. If it matches very many files, copy their folder.")
    words = result.stdout.split("\0")[:-1]
    found = [(name, path, kind == "d") for name, path, kind in zip(words[::3], words[1::3], words[2::3], strict=True)]
    if not found and not WILDCARD.search(pattern):
        raise BuildError(f"{pattern} is not in {image}.")
    if any(path.lstrip("/").partition("/")[0] in _REFUSED_FOLDERS for _, path, _ in found):
        raise BuildError(f"{pattern} would take in /proc or its like. Name the image's files or folders one by one.")
    return found


async def _download(box: AsyncSandbox, path: str, is_folder: bool, archive: Path, max_bytes: int) -> None:
    parent, name = (path, "") if is_folder else posixpath.split(path)
    command = [BUSYBOX, "tar", "-c", "-C", parent, f"./{name}"]
    call = box.call(ExecRequest, {"command": command, "cwd": "/", "timeoutSeconds": MAX_TIMEOUT_SECONDS})
    complaint = bytearray()
    with archive.open("wb") as file:

        def keep(stream: str, data: bytes) -> None:
            if stream == "stderr":
                complaint[:] = (complaint + data)[-1000:]
            elif file.tell() + len(data) > max_bytes:
                raise BuildError(f"{path} is larger than the build's disk.")
            else:
                file.write(data)

        result = await call.result(keep)
    if not result.ok:
        cause = result.error.message if result.error else complaint.decode(errors="replace").strip()
        raise BuildError(f"{path} could not be read: {cause}")
