"""Signed tickets. Any replica can check one, with nothing stored."""

import base64
import hmac
import time
from typing import NamedTuple

from sandlot.errors import AuthenticationError
from sandlot_core.key_ring import KeyRing

FORMAT_VERSION = "1"
_SIGNATURE_LENGTH = 32


class Ticket(NamedTuple):
    namespace: str
    sandbox: str
    uid: str
    """So that it does not open a later sandbox of the same name."""
    purpose: str
    port: int
    key_id: str
    """The API key that asked for it. Revoking that ends it."""
    expires: int

    def signed(self, ring: KeyRing, ring_key: str | None = None) -> str:
        body = base64.urlsafe_b64encode(" ".join(map(str, (FORMAT_VERSION, *self))).encode()).decode().rstrip("=")
        return body + _signature(ring, ring_key or ring.current, body)

    @classmethod
    def read(cls, text: str, ring: KeyRing) -> "Ticket":
        """Nothing of it is parsed until its signature has been checked."""
        body, signature = text[:-_SIGNATURE_LENGTH], text[-_SIGNATURE_LENGTH:]
        expected = (_signature(ring, key_id, body) for key_id in ring.ids)
        if not (text.isascii() and any(hmac.compare_digest(signature, each) for each in expected)):
            raise AuthenticationError("This ticket is not valid.")
        _, namespace, sandbox, uid, purpose, port, key_id, expires = (
            base64.urlsafe_b64decode(body + "==").decode().split()
        )
        refuse_if_expired(int(expires))
        return cls(namespace, sandbox, uid, purpose, int(port), key_id, int(expires))


def refuse_if_expired(expires: int) -> None:
    if expires <= time.time():
        raise AuthenticationError("This ticket has expired. Ask for a new URL.")


def _signature(ring: KeyRing, key_id: str, body: str) -> str:
    return ring.derive(key_id, "ticket", body)[:_SIGNATURE_LENGTH]
