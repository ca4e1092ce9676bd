"""One call, packed at the moment that it was made, and its trip to a sandbox and back."""

from __future__ import annotations

import asyncio
import base64
import inspect
import sys
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

from sandlot.errors import FunctionError, FunctionTimeoutError, NotFoundError, ResultError, SandlotError, ShippingError
from sandlot.files import AsyncFiles
from sandlot.functions import replies, scopes
from sandlot.functions.replies import Reply
from sandlot.functions.shipper import Shipper
from sandlot.models.fields import MAX_TIMEOUT_SECONDS
from sandlot.models.results import Result
from sandlot.text_callbacks import OnText
from sandlot_protocol.functions import INLINE_BYTES, JOBS_FOLDER
from sandlot_protocol.values.packet import Unencodable

DEFAULT_VENV = "default"
MAX_REPLY_BYTES = 1024**3
_KEPT_OUTPUT_BYTES = 4096


class _Sandbox(Protocol):
    """What a call needs of an AsyncSandbox."""

    name: str
    files: AsyncFiles

    async def python(
        self,
        code: str,
        input: Mapping[str, Any],
        *,
        timeout: float,
        venv: str | None = ...,
        max_output_bytes: int = ...,
        on_stdout: OnText | None = ...,
        on_stderr: OnText | None = ...,
    ) -> Result: ...


@dataclass(frozen=True)
class Parcel:
    name: str
    data: bytes
    classes: Mapping[int, type]

    @classmethod
    def pack(
        cls,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        frames: scopes.Locals | None = None,
    ) -> Parcel:
        name = getattr(function, "__name__", type(function).__name__)
        if not callable(function):
            raise ShippingError(f"A {name} is not a function.")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise ShippingError(f"{name} is a generator, which cannot run in a sandbox. Return a list instead.")
        frames = (frames or {}) | scopes.running()
        shipper = Shipper(frames, scopes.home_of(function, frames))
        try:
            return cls(name, shipper.pack(function, args, kwargs), shipper.classes)
        except Unencodable as error:
            raise ShippingError(f"Cannot send {name} to a sandbox: {error}.") from None
        except RecursionError:
            raise ShippingError(f"Cannot send {name} to a sandbox: what it uses is nested too deeply.") from None

    async def call(self, box: _Sandbox, venv: str | None, timeout: float | None = None) -> Reply:
        path = _scratch_path()
        value = await self._send(box, venv, "call import call", path, timeout)
        if value is None:
            try:
                return replies.read(await box.files.read(path, limit=MAX_REPLY_BYTES), self.classes)
            finally:
                await _remove(box, path)
        try:
            data = base64.b64decode(value)
        except (ValueError, TypeError):
            raise ResultError("The sandbox's reply cannot be read: it is malformed.") from None
        return replies.read(data, self.classes)

    async def start(self, box: _Sandbox, venv: str | None) -> int:
        pid = await self._send(box, venv, "jobs import start", _scratch_path(), None)
        if type(pid) is not int:
            raise ResultError("The sandbox's reply cannot be read: it is not a pid.")
        return pid

    async def _send(self, box: _Sandbox, venv: str | None, entry: str, path: str, timeout: float | None) -> Any:
        inline = base64.b64encode(self.data).decode() if len(self.data) <= INLINE_BYTES else None
        if not inline:
            await box.files.write(path, self.data)

        async def run(venv: str | None) -> Result:
            return await box.python(
                f"from sandlot_guest.functions.{entry} as enter\nresult = enter(path, inline)",
                {"path": path, "inline": inline},
                venv=venv,
                timeout=MAX_TIMEOUT_SECONDS if timeout is None else timeout,
                max_output_bytes=_KEPT_OUTPUT_BYTES,
                on_stdout=lambda text: echo(sys.stdout, text),
                on_stderr=lambda text: echo(sys.stderr, text),
            )

        try:
            try:
                result = await run(venv)
            except NotFoundError as error:
                if error.code != "venv_not_found" or venv != DEFAULT_VENV:
                    raise
                result = await run(None)
            return _value(self.name, result)
        except BaseException:
            if not inline:
                await _remove(box, path)
            raise


async def collect(box: _Sandbox, pid: int, timeout: float | None, classes: Mapping[int, type]) -> Reply:
    code = "from sandlot_guest.functions.jobs import wait\nresult = wait(pid)"
    timeout = MAX_TIMEOUT_SECONDS if timeout is None else timeout
    waited = await box.python(code, {"pid": pid}, timeout=timeout)
    if waited.status == "timeout":
        raise FunctionTimeoutError(f"Background call {pid} is still running after {timeout:g} s.", result=waited)
    folder = f"{JOBS_FOLDER}/{pid}"
    match _value(f"Waiting for background call {pid}", waited):
        case "replied":
            return replies.read(await box.files.read(f"{folder}/reply", limit=MAX_REPLY_BYTES), classes)
        case "died":
            raise FunctionError(f"Background call {pid} ended with no result. Its output is in {folder}/output.")
    raise NotFoundError(f'Sandbox "{box.name}" has no background call with pid {pid}.')


def _scratch_path() -> str:
    return f"/tmp/.sandlot-call-{uuid.uuid4().hex}"


def echo(stream: Any, text: str) -> None:
    encoding = getattr(stream, "encoding", None) or "utf-8"
    stream.write(text.encode(encoding, "replace").decode(encoding))
    stream.flush()


def _value(name: str, result: Result) -> Any:
    if result.finished and result.ok:
        return result.result
    why = result.error.message if result.error else f"Its process exited with code {result.exit_code}."
    kind = FunctionTimeoutError if result.status == "timeout" else FunctionError
    raise kind(f"{name} did not return. {why}", result=result)


async def _remove(box: _Sandbox, path: str) -> None:
    with suppress(SandlotError, TimeoutError):
        await asyncio.wait_for(box.files.delete(path), 5)
