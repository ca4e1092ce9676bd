"""A Result as JSON: whole for a reply, or cut to fit in a resource."""

import base64

import pydantic_core

from sandlot.models.executions import huge_integers
from sandlot.models.results import Result, RunError
from sandlot.models.work import Encoding
from sandlot_core import large_json
from sandlot_core.large_json import LARGE_BYTES, Unparsed, off_loop

_ERROR_CHARACTERS = 2048


async def dump(result: Result, encoding: Encoding = "utf-8") -> bytes:
    size = len(result.stdout) + len(result.stderr) + (len(result.result) if isinstance(result.result, Unparsed) else 0)
    if size <= LARGE_BYTES and not isinstance(result.result, Unparsed):
        return encoded(result, encoding).model_dump_json().encode()
    return await off_loop(size, lambda: large_json.encode(encoded(result, encoding).model_dump()))


def load(data: bytes) -> Result:
    """What `dump` gave."""
    fields = large_json.members(data)
    if len(value := fields["result"]) <= LARGE_BYTES:
        return Result.model_validate_json(data)
    del fields["result"]
    return Result.model_validate_json(large_json.encode(fields)).model_copy(update={"result": value})


def encoded(result: Result, encoding: Encoding, keep: int | None = None) -> Result:
    """With its streams as the request asked for them, each cut to `keep` bytes."""
    if encoding == "utf-8" and keep is None:
        return result
    streams = {"stdout": result.stdout_bytes, "stderr": result.stderr_bytes}
    cut = keep is not None and any(len(data) > keep for data in streams.values())
    if encoding == "utf-8" and not cut:
        return result
    text = {name: encode(data[:keep], encoding) for name, data in streams.items()}
    return result.model_copy(update={**text, "truncated": result.truncated or cut})


async def encoded_off_loop(result: Result, encoding: Encoding) -> Result:
    return await off_loop(len(result.stdout) + len(result.stderr), lambda: encoded(result, encoding))


def encode(data: bytes, encoding: Encoding) -> str:
    return base64.b64encode(data).decode() if encoding == "base64" else data.decode(errors="replace")


def fitted(result: Result, encoding: Encoding, limit: int) -> Result:
    """Output gives way first. A `result` is never cut: one that cannot be kept whole fails the run."""
    too_large = f"result does not fit in {limit // 1024} KiB. Write it to a file instead."
    if isinstance(value := result.result, Unparsed):
        if len(value) > limit:
            result = _without_value(result, too_large)
        else:
            result = result.model_copy(update={"result": pydantic_core.from_json(bytes(value))})
    if _size(encoded(result, encoding, 0)) > limit:
        result = result.model_copy(update={"error": _shortened(result.error), "outputs": [], "truncated": True})
    if _size(encoded(result, encoding, 0)) > limit:
        result = _without_value(result, too_large)
    # Only now, when there is little left to look through.
    if any(huge_integers(result.result)):
        result = _without_value(result, "result holds an integer past 64 bits, which a resource would round.")
    if any(huge_integers(result.outputs)):
        result = result.model_copy(update={"outputs": [], "truncated": True})
    keep = limit
    while _size(fitting := encoded(result, encoding, keep)) > limit and keep:
        keep = keep * 3 // 4
    return fitting


def _size(result: Result) -> int:
    # The API server writes each of these as a six-byte escape.
    data = pydantic_core.to_json(result, exclude_none=True)
    return len(data) + 5 * sum(map(data.count, (b"<", b">", b"&")))


def _without_value(result: Result, why: str) -> Result:
    status = "error" if result.ok else result.status
    error = RunError(type="ResultTooLarge", message=why)
    return result.model_copy(update={"result": None, "status": status, "error": error})


def _shortened(error: RunError | None) -> RunError | None:
    return error and RunError(
        type=error.type[:200],
        message=error.message[:_ERROR_CHARACTERS],
        traceback=error.traceback[-_ERROR_CHARACTERS:],
    )
