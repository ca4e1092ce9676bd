"""How the operator and the gateway prove themselves to the volume's server."""

import hmac

from sandlot_core.key_ring import KeyRing


def authorization(ring: KeyRing, key_id: str) -> str:
    return f"Bearer {ring.derive(key_id, 'snapshot-store')}"


def is_authorized(ring: KeyRing, header: str) -> bool:
    return header.isascii() and any(hmac.compare_digest(header, authorization(ring, key_id)) for key_id in ring.ids)
