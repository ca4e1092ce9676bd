"""A preview's ticket as one DNS label, which has room for 63 characters of one case.

It leaves out the tenant and the name, and has a digest of the sandbox's uid by which to find them.
"""

import base64
import hashlib
import hmac
import re
import struct
from typing import NamedTuple

from sandlot.errors import AuthenticationError
from sandlot_core.key_ring import KeyRing
from sandlot_gateway.auth.api_keys import LOCAL_KEY_ID
from sandlot_gateway.auth.tickets import Ticket, refuse_if_expired

_UID_DIGEST_BYTES = 10
# The uid's digest, the port, the API key's id and the expiry. Their 22 bytes are 36 characters.
_BODY = struct.Struct(f"!{_UID_DIGEST_BYTES}sH6sI")
_LABEL = re.compile(r"([a-z2-7]{36})([a-z2-7]{26})")
_LOCAL_KEY = bytes(6)


class TicketLabel(NamedTuple):
    uid_digest: bytes
    port: int
    key_id: str
    expires: int

    @classmethod
    def of(cls, ticket: Ticket) -> "TicketLabel":
        return cls(uid_digest(ticket.uid), ticket.port, ticket.key_id, ticket.expires)

    def signed(self, ring: KeyRing) -> str:
        key = _LOCAL_KEY if self.key_id == LOCAL_KEY_ID else bytes.fromhex(self.key_id)
        body = _base32(_BODY.pack(self.uid_digest, self.port, key, self.expires))
        return body + _signature(ring, ring.current, body)

    @classmethod
    def read(cls, text: str, ring: KeyRing) -> "TicketLabel | None":
        """None if it has another form. Nothing of it is parsed until its signature has been checked."""
        if not (parts := _LABEL.fullmatch(text)):
            return None
        body, signature = parts.groups()
        if not any(hmac.compare_digest(signature, _signature(ring, key_id, body)) for key_id in ring.ids):
            raise AuthenticationError("This preview's host is not valid.")
        digest, port, key, expires = _BODY.unpack(base64.b32decode(f"{body}====", casefold=True))
        refuse_if_expired(expires)
        return cls(digest, port, LOCAL_KEY_ID if key == _LOCAL_KEY else key.hex(), expires)


def uid_digest(uid: str) -> bytes:
    return hashlib.sha256(uid.encode()).digest()[:_UID_DIGEST_BYTES]


def _signature(ring: KeyRing, key_id: str, body: str) -> str:
    return _base32(bytes.fromhex(ring.derive(key_id, "ticket-label", body))[:16])


def _base32(data: bytes) -> str:
    return base64.b32encode(data).decode().rstrip("=").lower()
