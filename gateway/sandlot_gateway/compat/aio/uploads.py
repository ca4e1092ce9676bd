"""Read an upload's form as it arrives, so that the gateway holds none of the file."""

from collections.abc import AsyncIterator

from fastapi import Request
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from sandlot.errors import InvalidRequestError

_MAX_TEXT_BYTES = 16 * 1024


class Form:
    """`path`, `filename` and `size` are known once `content` has ended."""

    def __init__(self, request: Request) -> None:
        self.path = bytearray()
        self.filename = b""
        self.size = 0
        self._request = request
        self._header = bytearray()
        self._part = b""
        self._parts: set[bytes] = set()
        self._ready: list[bytes] = []
        self._is_whole = False

    async def content(self) -> AsyncIterator[bytes]:
        refusal = InvalidRequestError("Send a whole multipart form, with one `file` and at most one `path`.")
        if not (boundary := parse_options_header(self._request.headers.get("content-type"))[1].get(b"boundary")):
            raise refusal
        try:
            parser = self._parser(boundary)
            async for chunk in self._request.stream():
                parser.write(chunk)
                if len(self.path) + len(self._header) > _MAX_TEXT_BYTES:
                    raise refusal
                if data := b"".join(self._ready):
                    self._ready.clear()
                    self.size += len(data)
                    yield data
        except FormParserError:
            raise refusal from None
        if not self._is_whole or b"file" not in self._parts:
            raise refusal

    def _parser(self, boundary: bytes) -> MultipartParser:
        return MultipartParser(
            boundary,
            {
                "on_header_value": lambda data, start, end: self._header.extend(data[start:end]),
                "on_header_end": self._on_header,
                "on_part_data": self._on_data,
                "on_end": self._on_end,
            },
        )

    def _on_header(self) -> None:
        kind, options = parse_options_header(bytes(self._header))
        self._header.clear()
        if kind == b"form-data":
            self._part = options.get(b"name", b"")
            if self._part not in {b"file", b"path"} - self._parts:
                raise FormParserError
            self._parts.add(self._part)
            self.filename = options.get(b"filename", self.filename)

    def _on_data(self, data: bytes, start: int, end: int) -> None:
        if self._part == b"file":
            self._ready.append(data[start:end])
        else:
            self.path += data[start:end]

    def _on_end(self) -> None:
        self._is_whole = True
