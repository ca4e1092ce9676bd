"""Put values in the place of placeholders in request headers, and hide them in replies."""

import base64
import binascii
import re
import string
from contextlib import suppress
from typing import NamedTuple

from sandlot_core.resources.credentials import PLACEHOLDER
from sandlot_proxy.exchange import Denial, Headers

# A shorter value, such as a user's name, would be found in text that is no echo of it.
_MIN_MASKED_BYTES = 8
# Servers record or reflect these, so code could read the value back. None of them authenticates.
_NOT_FOR_VALUES = re.compile(
    rb"host|user-agent|referer|origin|from|via|range|baggage|cache-control|idempotency-key"
    rb"|(accept|content-|if-|access-control-|trace).*|.*(forwarded|-meta-|request-id|correlation-id).*",
    re.IGNORECASE,
)
_MAX_INSERTED_BYTES = 64 * 1024
_TOKEN_CHARACTERS = (string.ascii_letters + string.digits + "+/=_.~-").encode()


class Value(NamedTuple):
    secret: str
    text: bytes


class Substitution:
    def __init__(self, by_placeholder: dict[bytes, Value]) -> None:
        self._by_placeholder = by_placeholder
        texts = {value.text for value in by_placeholder.values() if len(value.text) >= _MIN_MASKED_BYTES}
        self.echoes = sorted(texts.union(*map(_in_base64, texts)), key=len, reverse=True)
        self.characters = bytes(set(_TOKEN_CHARACTERS).union(*texts))

    def insert(self, headers: Headers) -> tuple[Headers, set[str]]:
        """The headers with the values, and the Secrets that were used."""
        used, inserted = set(), 0

        def value_of(match: re.Match[bytes]) -> bytes:
            nonlocal inserted
            if not (value := self._by_placeholder.get(match[0])):
                return match[0]
            if (inserted := inserted + len(value.text)) > _MAX_INSERTED_BYTES:
                raise Denial(431, f"The credentials in one request may take {_MAX_INSERTED_BYTES} bytes.")
            used.add(value.secret)
            return value.text

        def filled(name: bytes, text: bytes) -> bytes:
            if text[:6].lower() == b"basic " and name.lower() == b"authorization":
                with suppress(binascii.Error):
                    login = base64.b64decode(text[6:].strip(), validate=True)
                    return text[:6] + base64.b64encode(PLACEHOLDER.sub(value_of, login))
            if not PLACEHOLDER.search(text) or _NOT_FOR_VALUES.fullmatch(name):
                return text
            return PLACEHOLDER.sub(value_of, text).strip()

        return [(name, filled(name, text)) for name, text in headers], used

    def mask(self, text: bytes) -> bytes:
        """The length stays the same, so a Content-Length or a WebSocket frame is still right."""
        for echo in self.echoes:
            text = text.replace(echo, b"*" * len(echo))
        return text


class MaskedStream:
    """A value may arrive in two reads, so the word that a read ends in is held back until `flush` or the next read.

    Holding back only what begins like a value would let code guess that value a character at a time.
    """

    def __init__(self, substitution: Substitution) -> None:
        self._substitution = substitution
        self._tail = b""
        self.held = 0

    def feed(self, data: bytes) -> bytes:
        if not (echoes := self._substitution.echoes):
            return data
        text, start = self._substitution.mask(self._tail + data), len(self._tail) - self.held
        self._tail = text[1 - len(echoes[0]) :]
        self.held = min(len(text) - start, len(self._tail) - len(self._tail.rstrip(self._substitution.characters)))
        return text[start : len(text) - self.held]

    def flush(self) -> bytes:
        """If this was the start of a value after all, the rest is still masked."""
        held, self.held = self._tail[len(self._tail) - self.held :], 0
        return held


def _in_base64(text: bytes) -> list[bytes]:
    """As Basic auth has it. What comes before it decides which of three forms it takes."""
    return [
        base64.b64encode(bytes(shift) + text)[(0, 2, 3)[shift] : (shift + len(text)) * 4 // 3] for shift in range(3)
    ]
