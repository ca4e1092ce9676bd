"""The one secret from which every guest's key is derived."""

import hmac
import json
import secrets
from dataclasses import dataclass, field

from sandlot_core.documents import Document
from sandlot_core.objects import Object
from sandlot_core.store.base import Store

FORMAT_VERSION = 1


@dataclass(frozen=True)
class KeyRing:
    secret: str = field(repr=False)

    @classmethod
    async def load(cls, store: Store, namespace: str) -> "KeyRing":
        """The first program to find it empty fills it."""
        document = _document(store, namespace)
        ring = await document.read() or await document.change(_fill)
        return cls(ring["keys"][ring["current"]])

    @classmethod
    async def read(cls, store: Store, namespace: str) -> "KeyRing | None":
        """For a program that may not fill it."""
        ring = await _document(store, namespace).read()
        return cls(ring["keys"][ring["current"]]) if ring else None

    def derive(self, purpose: str, *subject: object) -> str:
        return hmac.new(self.secret.encode(), json.dumps([purpose, *subject]).encode(), "sha256").hexdigest()

    def guest_key(self, namespace: str, pod: str) -> str:
        return self.derive("guest", namespace, pod)

    def egress_credential(self, namespace: str, sandbox: str, uid: str) -> str:
        """The line with which a sandbox opens each connection to the egress proxy."""
        return f"{namespace} {sandbox} {uid} {self.derive('egress', namespace, sandbox, uid)}"


def _document(store: Store, namespace: str) -> Document:
    return Document(store, namespace, "sandlot-key-ring", "ring.json", FORMAT_VERSION)


def _fill(ring: Object) -> None:
    if not ring:
        ring.update(current="1", keys={"1": secrets.token_hex(32)})
