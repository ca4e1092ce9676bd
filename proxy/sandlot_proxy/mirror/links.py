"""Links to an index's files that lead through the mirror.

A link is signed, so that a sandbox cannot have the mirror fetch a URL of its own choosing, and encrypted, because the
URL may hold a token. The signature is the cipher's nonce, so a file's link is always the same, and lock files stay
valid for as long as the ring has the key that sealed them.
"""

import base64
import hashlib
import hmac
from contextlib import suppress
from urllib.parse import quote, urljoin, urlsplit

from sandlot_core.key_ring import KeyRing
from sandlot_protocol import egress
from sandlot_proxy.exchange import Denial
from sandlot_proxy.mirror.indexes import without_credentials

FILES_PATH = "/files/"
_TAG_BYTES = 16
_METADATA = ".metadata"


class Links:
    def __init__(self, ring: KeyRing) -> None:
        self._ring = ring
        self._derived: dict[tuple[str, str], bytes] = {}

    def seal(self, kind: str, position: int, page: str, link: str) -> str:
        """`kind` and `position` say which index gave the page that has the link."""
        url, mark, fragment = without_credentials(urljoin(page, link)).partition("#")
        plain = f"{kind} {position} {url}".encode()
        tag = self._tag(key_id := self._ring.current, plain)
        token = base64.urlsafe_b64encode(tag + self._mask(key_id, tag, plain)).decode().rstrip("=")
        name = quote(urlsplit(url).path.rpartition("/")[2], safe="%+!")
        return f"{egress.URL}{FILES_PATH}{token}/{name}{mark}{fragment}"

    def open(self, path: str) -> tuple[str, int, str]:
        token, _, name = path.removeprefix(FILES_PATH).partition("/")
        with suppress(ValueError):
            sealed = base64.urlsafe_b64decode(token + "==")
            tag = sealed[:_TAG_BYTES]
            for key_id in self._ring.ids:
                plain = self._mask(key_id, tag, sealed[_TAG_BYTES:])
                if not hmac.compare_digest(tag, self._tag(key_id, plain)):
                    continue
                kind, position, url = plain.decode().split(" ", 2)
                file, mark, query = url.partition("?")
                # An installer finds a wheel's metadata by adding to its link (PEP 658).
                return kind, int(position), file + (_METADATA if name.endswith(_METADATA) else "") + mark + query
        raise Denial(404, "This link did not come from this mirror.")

    def _tag(self, key_id: str, plain: bytes) -> bytes:
        return hmac.digest(self._key(key_id, "link signature"), plain, "sha256")[:_TAG_BYTES]

    def _mask(self, key_id: str, tag: bytes, text: bytes) -> bytes:
        stream = hashlib.shake_256(self._key(key_id, "link cipher") + tag).digest(len(text))
        return (int.from_bytes(text) ^ int.from_bytes(stream)).to_bytes(len(text))

    def _key(self, key_id: str, purpose: str) -> bytes:
        """A page has thousands of links, so each key is derived once."""
        if (key_id, purpose) not in self._derived:
            self._derived[key_id, purpose] = self._ring.derive(key_id, purpose).encode()
        return self._derived[key_id, purpose]
