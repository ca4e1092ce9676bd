"""How Connect frames each message of a stream: a byte of flags, a length, and JSON."""

import struct

import pydantic_core

from sandlot.errors import InvalidRequestError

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
