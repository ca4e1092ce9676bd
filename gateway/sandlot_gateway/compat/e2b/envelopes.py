"""How Connect frames each message of a stream: a byte of flags, a length, and JSON."""

import struct
from collections.abc import AsyncIterator

import pydantic_core

from sandlot.errors import InvalidRequestError, TooLargeError
from sandlot_core import buffers

MEDIA_TYPE = "application/connect+json"
HEAD = struct.Struct(">BI")
_END_OF_STREAM = 2


def wrap(message: object, flags: int = 0) -> bytes:
    data = pydantic_core.to_json(message)
    return HEAD.pack(flags, len(data)) + data


def last(trailer: object) -> bytes:
    return wrap(trailer, _END_OF_STREAM)


def unwrap(body: bytes) -> bytes:
    """The JSON in a body that has one message."""
    if len(body) < HEAD.size or HEAD.unpack_from(body) != (0, len(body) - HEAD.size):
        raise InvalidRequestError(f"The body must be one uncompressed message of {MEDIA_TYPE}.")
    return body[HEAD.size :]


async def unwrap_each(body: AsyncIterator[bytes], limit: int) -> AsyncIterator[bytes]:
    """The JSON of each message in a body, as soon as it is whole. Only one is held at a time."""
    pending = bytearray()
    async for chunk in body:
        await buffers.hold(len(chunk))
        pending += chunk
        while len(pending) >= HEAD.size:
            flags, length = HEAD.unpack_from(pending)
            if flags:
                raise InvalidRequestError(f"The body must be uncompressed messages of {MEDIA_TYPE}.")
            if length > limit:
                raise TooLargeError(f"A message is at most {limit / 2**20:g} MiB, by the limit `bodySize`. Split it.")
            if len(pending) < (end := HEAD.size + length):
                break
            yield bytes(pending[HEAD.size : end])
            del pending[:end]
            if holding := buffers.current():
                holding.add(-end)
    if pending:
        raise InvalidRequestError("The body's last message was cut short.")
