"""Read a multipart form as it arrives, so that the gateway holds none of its files."""

from collections import deque
from collections.abc import AsyncIterator
from typing import NamedTuple

from fastapi import Request
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from sandlot.errors import InvalidRequestError

# A path of 4,096 bytes fits, however it is escaped.
_MAX_HEADER_BYTES = 16 * 1024


class Part(NamedTuple):
    name: bytes
    filename: bytes


class Parts:
    """`advice` is the message for a form that is malformed or cut short."""

    def __init__(self, request: Request, advice: str) -> None:
        self.refusal = InvalidRequestError(advice)
        self._chunks = request.stream()
        self._ready: deque[Part | bytes] = deque()
        self._header, self._part = bytearray(), Part(b"", b"")
        self._is_whole = False
        if not (boundary := parse_options_header(request.headers.get("content-type"))[1].get(b"boundary")):
            raise self.refusal
        try:
            self._parser = MultipartParser(
                boundary,
                {
                    "on_header_value": self._on_header_value,
                    "on_header_end": self._on_header,
                    "on_headers_finished": self._on_part,
                    "on_part_data": lambda data, start, end: self._ready.append(data[start:end]),
                    "on_end": self._on_end,
                },
            )
        except FormParserError:
            raise self.refusal from None

    async def next(self) -> Part | None:
        """It skips what is left of the one before."""
        async for _ in self.content():
            pass
        return part if self._ready and isinstance(part := self._ready.popleft(), Part) else None

    async def content(self) -> AsyncIterator[bytes]:
        """Of the current part. It ends only once the next part has begun, or the form is known to be whole."""
        while await self._fill() and isinstance(self._ready[0], bytes):
            pieces = []
            while self._ready and isinstance(piece := self._ready[0], bytes):
                pieces.append(piece)
                self._ready.popleft()
            if data := b"".join(pieces):
                yield data

    async def _fill(self) -> bool:
        while not self._ready:
            if (chunk := await anext(self._chunks, None)) is None:
                if not self._is_whole:
                    raise self.refusal
                return False
            try:
                self._parser.write(chunk)
            except FormParserError:
                raise self.refusal from None
        return True

    def _on_header_value(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]
        if len(self._header) > _MAX_HEADER_BYTES:
            raise FormParserError

    def _on_header(self) -> None:
        kind, options = parse_options_header(bytes(self._header))
        self._header.clear()
        if kind == b"form-data":
            self._part = Part(options.get(b"name", b""), options.get(b"filename", b""))

    def _on_part(self) -> None:
        self._ready.append(self._part)
        self._part = Part(b"", b"")

    def _on_end(self) -> None:
        self._is_whole = True
