"""Read a body of JSON whole, within its tenant's limits."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from typing import Any

import pydantic_core
from starlette.requests import Request

from sandlot.errors import InvalidRequestError, SandlotError, TooLargeError
from sandlot_core import buffers, large_json
from sandlot_core.large_json import LARGE_BYTES, Unparsed, off_loop
from sandlot_gateway.limits import metering
from sandlot_gateway.limits.usage import Usage
from sandlot_protocol.json_limits import TooComplex, check_complexity

# Parsing this much costs about as much as a small request does.
_BYTES_PER_REQUEST = 64 * 1024
# As many as the largest Execution can have. Checking each against a model costs far more than parsing it.
MAX_VALUES = 140_000


class _TooSlow(SandlotError):
    code, status = "request_timeout", 408


async def read_json(request: Request, unframe: Callable[[bytes], bytes] = bytes) -> bytes:
    usage = _usage(request)
    data = unframe(await _read(request, usage))
    with _explained():
        await off_loop(
            len(data), lambda: check_complexity(data, max_depth=usage.limits.json_depth, max_values=MAX_VALUES)
        )
    return data


async def read_object(request: Request, unframe: Callable[[bytes], bytes] = bytes) -> dict[str, Any]:
    return _parse(await read_json(request, unframe))


async def read_run(request: Request) -> tuple[dict[str, Any], dict[str, Unparsed]]:
    """The body of a run, and the values of its `input` if that is large. In the body they are then null."""
    usage = _usage(request)
    data = await _read(request, usage)
    with _explained():
        rest, variables = await off_loop(len(data), lambda: _split(data, usage.limits.json_depth))
    body = _parse(rest)
    return body | {"input": dict.fromkeys(variables)} if variables else body, variables


def _split(data: bytes, max_depth: int) -> tuple[bytes, dict[str, Unparsed]]:
    variables: dict[str, Unparsed] = {}
    if len(data) > LARGE_BYTES:
        fields = large_json.members(large_json.unparsed(data, max_depth))
        if len(given := fields.get("input", b"")) > LARGE_BYTES and bytes(memoryview(given)[:1]) == b"{":
            variables = large_json.members(fields.pop("input"))
            data = large_json.encode(fields)
    check_complexity(data, max_depth=max_depth, max_values=MAX_VALUES)
    return data, variables


def _parse(data: bytes) -> dict[str, Any]:
    with _explained():
        value = pydantic_core.from_json(data or b"{}", allow_inf_nan=False)
    if not isinstance(value, dict):
        raise InvalidRequestError("The body must be a JSON object.")
    return value


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except TooComplex as why:
        raise TooLargeError(f"The body is past `jsonDepth`, or has too many parts: {why}. Send it as a file.") from None
    except ValueError as error:
        raise InvalidRequestError(f"The body is not JSON: {error}.") from None


def _usage(request: Request) -> Usage:
    usage: Usage = request.app.state.fleet.usage[request.state.namespace]
    return usage


async def _read(request: Request, usage: Usage) -> bytes:
    if int(request.headers.get("content-length", 0)) > usage.body_bytes:
        raise _too_large(usage)
    data, has_more = await buffers.read_up_to(_unless_stalled(request.stream()), usage.body_bytes)
    if has_more:
        raise _too_large(usage)
    usage.count_extra(len(data) // _BYTES_PER_REQUEST)
    return data.removeprefix(b"\xef\xbb\xbf")


async def _unless_stalled(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    while True:
        try:
            async with asyncio.timeout(metering.STALL_SECONDS):
                chunk = await anext(chunks, None)
        except TimeoutError:
            raise _TooSlow(f"No more of the body came for {metering.STALL_SECONDS:g} s.") from None
        if chunk is None:
            return
        yield chunk


def _too_large(usage: Usage) -> TooLargeError:
    most = f"{usage.body_bytes / 2**20:g} MiB"
    return TooLargeError(f"A JSON body is at most {most}, by the limit `bodySize`. Send large input as a file.")
