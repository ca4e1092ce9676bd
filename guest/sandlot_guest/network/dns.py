"""Read a DNS query and write its reply, as in RFC 1035. No I/O."""

from __future__ import annotations

import re
import socket
import struct
from enum import IntEnum
from typing import NamedTuple

_HEADER = struct.Struct("!2sHHHHH")  # The id, the flags, and the number of records in each section.
_IS_REPLY, _OPCODE, _AUTHORITATIVE, _RECURSION_DESIRED, _RECURSION_AVAILABLE = 0x8000, 0x7800, 0x400, 0x100, 0x80
_IPV4_ADDRESS = b"\0\1\0\1"  # Type A, class IN.
# It points at the question's name. No client may keep it, since a sandbox's network can change at any time.
_ANSWER = b"\xc0\x0c" + _IPV4_ADDRESS + struct.pack("!IH", 0, 4)
_MAX_LABEL_BYTES, _MAX_NAME_BYTES = 63, 255
_HOST_LABEL = re.compile(rb"[A-Za-z0-9_-]+")


class Code(IntEnum):
    OK = 0
    MALFORMED = 1
    FAILED = 2
    NO_SUCH_NAME = 3


class Query(NamedTuple):
    id: bytes
    flags: int
    question: bytes = b""
    """It is empty if the query is malformed."""
    host: str | None = None
    """In lower case, if the name can be a host's."""

    @classmethod
    def parse(cls, packet: bytes) -> Query | None:
        """None is a packet that must get no reply."""
        if len(packet) < _HEADER.size:
            return None
        query_id, flags, questions, *_ = _HEADER.unpack_from(packet)
        if flags & _IS_REPLY:
            return None
        body, labels, end = packet[_HEADER.size :], [], 0
        while end < min(len(body), _MAX_NAME_BYTES) and 0 < body[end] <= _MAX_LABEL_BYTES:
            labels.append(body[end + 1 : end + 1 + body[end]])
            end += 1 + body[end]
        if flags & _OPCODE or questions != 1 or end >= _MAX_NAME_BYTES or len(body) < end + 5 or body[end]:
            return cls(query_id, flags)
        is_host = labels and all(map(_HOST_LABEL.fullmatch, labels))
        return cls(query_id, flags, body[: end + 5], b".".join(labels).decode().lower() if is_host else None)

    @property
    def wants_address(self) -> bool:
        return self.question.endswith(_IPV4_ADDRESS)

    def reply(self, code: Code, address: str | None = None) -> bytes:
        flags = self.flags & (_OPCODE | _RECURSION_DESIRED) | _IS_REPLY | _AUTHORITATIVE | _RECURSION_AVAILABLE | code
        header = _HEADER.pack(self.id, flags, bool(self.question), bool(address), 0, 0)
        return header + self.question + (_ANSWER + socket.inet_aton(address) if address else b"")
