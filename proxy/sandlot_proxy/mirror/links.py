"""Links to an index's files that lead through the mirror.

A link is authenticated, so that a sandbox cannot have the mirror fetch a URL of its own choosing, and encrypted,
because the URL may hold a token. AES-SIV is deterministic, so a file's link is always the same, and lock files stay
valid for as long as the ring has the key that sealed them.
"""

import base64
import hashlib
import hmac
from contextlib import suppress
from functools import cache, partial
from urllib.parse import quote, urljoin, urlsplit

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from sandlot_core.key_ring import KeyRing
from sandlot_protocol import egress
from sandlot_proxy.exchange import Denial
from sandlot_proxy.mirror.indexes import without_credentials

FILES_PATH = "/files/"
_VERSION = b"\x02"
_METADATA = ".metadata"


class Links:
    def __init__(self, ring: KeyRing) -> None:
        self._ring = ring
        self._cipher = cache(partial(_cipher, ring))  # A page has thousands of links.

    def seal(self, kind: str, position: int, page: str, link: str) -> str:
        """`kind` and `position` say which index gave the page that has the link."""
        url, mark, fragment = without_credentials(urljoin(page, link)).partition("#")
        sealed = _VERSION + self._cipher(self._ring.current).encrypt(f"{kind} {position} {url}".encode(), [_VERSION])
        token = base64.urlsafe_b64encode(sealed).decode().rstrip("=")
        name = quote(urlsplit(url).path.rpartition("/")[2], safe="%+!")
        return f"{egress.URL}{FILES_PATH}{token}/{name}{mark}{fragment}"

    def open(self, path: str) -> tuple[str, int, str]:
        token, _, name = path.removeprefix(FILES_PATH).partition("/")
        with suppress(ValueError):
            sealed = base64.urlsafe_b64decode(token + "==")
            for key_id in self._ring.ids:
                # Version 1 has no version byte, so it may begin with any.
                if plain := self._decrypt(key_id, sealed) or _decrypt_version_1(self._ring, key_id, sealed):
                    kind, position, url = plain.decode().split(" ", 2)
                    file, mark, query = url.partition("?")
                    # An installer finds a wheel's metadata by adding to its link (PEP 658).
                    return kind, int(position), file + (_METADATA if name.endswith(_METADATA) else "") + mark + query
        raise Denial(404, "This link did not come from this mirror.")

    def _decrypt(self, key_id: str, sealed: bytes) -> bytes | None:
        with suppress(InvalidTag):
            if sealed.startswith(_VERSION):
                return self._cipher(key_id).decrypt(sealed.removeprefix(_VERSION), [_VERSION])
        return None


def _cipher(ring: KeyRing, key_id: str) -> AESSIV:
    return AESSIV(bytes.fromhex(ring.derive(key_id, "link AES-SIV")))


def _decrypt_version_1(ring: KeyRing, key_id: str, sealed: bytes) -> bytes | None:
    """For lock files from Sandlot 0.1.0: an HMAC of the text, then the text masked with SHAKE-256."""
    tag, masked = sealed[:16], sealed[16:]
    mask = hashlib.shake_256(ring.derive(key_id, "link cipher").encode() + tag).digest(len(masked))
    plain = (int.from_bytes(masked) ^ int.from_bytes(mask)).to_bytes(len(masked))
    expected = hmac.digest(ring.derive(key_id, "link signature").encode(), plain, "sha256")[:16]
    return plain if hmac.compare_digest(tag, expected) else None
