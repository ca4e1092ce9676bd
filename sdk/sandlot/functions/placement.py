"""Where a sandboxed function's calls run: in the sandbox that it was given, in copies of that, or in fresh ones."""

import tempfile
import uuid
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import IO, Any

from sandlot.async_sandbox import AsyncSandbox
from sandlot.errors import FunctionError, SandlotError
from sandlot.models.fields import MAX_TIMEOUT_SECONDS
from sandlot.models.results import Result
from sandlot.models.work import ExecRequest
from sandlot_protocol.framing import CHUNK_BYTES

# `fork` needs a snapshot store, which a cluster may lack. A folder transfer would bring .cache, turn hard links into
# copies and drop FIFOs. The archive omits the folder itself, whose mode the sandbox's user cannot set.
_ARCHIVE_COMMAND = "find . -mindepth 1 -maxdepth 1 ! -name .cache -print0 | tar --create --null --files-from=-"
_COPY_LIMITS = {"timeoutSeconds": 3600, "maxOutputBytes": 4096}
_MAX_ARCHIVE_BYTES = 16 * 1024**3
# If this process dies, the snapshot that its copies started from goes after this long.
_SNAPSHOT_SECONDS = 24 * 3600

Maker = Callable[[], AbstractAsyncContextManager[AsyncSandbox]]


@dataclass(frozen=True)
class Placement:
    given: Callable[[], AsyncSandbox] | None
    venv: str | None
    requirements: Sequence[str]
    options: Mapping[str, Any]
    _installed: set[tuple[str, str]] = field(default_factory=set)

    @asynccontextmanager
    async def main(self) -> AsyncIterator[AsyncSandbox]:
        if self.given:
            yield await self._with_requirements(self.given())
            return
        network = {"network": {"packages": True}} if self.requirements else {}
        options: dict[str, Any] = {"ttl_seconds": MAX_TIMEOUT_SECONDS, **network, **self.options}
        async with AsyncSandbox.create(**options) as box:
            if self.venv:
                await box.venv_install(self.venv, self.requirements)
            yield box

    @asynccontextmanager
    async def fresh_ones(self) -> AsyncIterator[Maker]:
        """With no sandbox given. Packages are installed once, in a sandbox that runs no call."""
        fresh: Maker = self.main
        async with AsyncExitStack() as stack:
            if self.requirements:
                async with self.main() as original:
                    with suppress(SandlotError):  # As with no snapshot store. Then each installs its own.
                        fresh = (await stack.enter_async_context(Copies.of(original, needed=True))).another
            yield fresh

    async def _with_requirements(self, box: AsyncSandbox) -> AsyncSandbox:
        identity = box.name, box.info.created_at
        if self.venv and self.requirements and identity not in self._installed:
            await box.venv_install(self.venv, self.requirements)
            self._installed.add(identity)
        return box


class Copies:
    """More sandboxes like one, with its files. An archive of them is never unpacked on this machine."""

    def __init__(self, original: AsyncSandbox, files: IO[bytes] | str) -> None:
        """`files` is an archive of its home folder, or the name of a snapshot."""
        self._original = original
        self._files = files

    @classmethod
    @asynccontextmanager
    async def of(cls, original: AsyncSandbox, *, needed: bool) -> AsyncIterator["Copies"]:
        info = original.info
        # An image may have no tar, root's changes are not in the home folder, and an earlier snapshot may be gone.
        if needed and (info.image or info.root or info.snapshot):
            async with _temporary_snapshot(original) as name:
                yield cls(original, name)
            return
        with tempfile.TemporaryFile() as archive:

            def keep(stream: str, data: bytes) -> None:
                if stream == "stdout" and archive.write(data) and archive.tell() > _MAX_ARCHIVE_BYTES:
                    raise FunctionError(f'The home folder of "{original.name}" is too large to copy.')

            if needed:
                # tar's status is 1 if a file changed while it was read.
                _check(await original.call(ExecRequest, {"shell": _ARCHIVE_COMMAND, **_COPY_LIMITS}).result(keep), 1)
            yield cls(original, archive)

    @asynccontextmanager
    async def another(self) -> AsyncIterator[AsyncSandbox]:
        if isinstance(self._files, str):
            async with self._original.create_alike(snapshot=self._files) as box:
                yield box
            return
        async with self._original.create_alike() as box:
            command = ["tar", "--extract", "--preserve-permissions"]
            call = box.call(ExecRequest, {"command": command, "keepStdinOpen": True, **_COPY_LIMITS})
            _check(await call.result(stdin=_chunks(self._files)), 0)
            yield box


@asynccontextmanager
async def _temporary_snapshot(box: AsyncSandbox) -> AsyncIterator[str]:
    name = (await box.snapshot(f"map-{uuid.uuid4().hex[:12]}", ttl_seconds=_SNAPSHOT_SECONDS)).name
    try:
        yield name
    finally:
        with suppress(SandlotError):
            await box._connection.request("DELETE", f"/snapshots/{name}")


async def _chunks(archive: IO[bytes]) -> AsyncIterator[bytes]:
    offset = 0
    while archive.seek(offset) == offset and (chunk := archive.read(CHUNK_BYTES)):
        offset += len(chunk)
        yield chunk


def _check(result: Result, max_exit_code: int) -> None:
    if not result.finished or (result.exit_code or 0) > max_exit_code:
        why = result.error.message if result.error else result.stderr.strip()
        raise FunctionError(f"Cannot copy the sandbox's files: {why}", result=result)
