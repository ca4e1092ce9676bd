"""The form of AIO's upload."""

from collections.abc import AsyncIterator

from fastapi import Request

from sandlot_gateway.compat.forms import Parts

_MAX_PATH_BYTES = 16 * 1024


class Form:
    """`path`, `filename` and `size` are known once `content` has ended."""

    def __init__(self, request: Request) -> None:
        self.path = bytearray()
        self.filename = b""
        self.size = 0
        self._request = request

    async def content(self) -> AsyncIterator[bytes]:
        parts = Parts(self._request, "Send a whole multipart form, with one `file` and at most one `path`.")
        expected = {b"file", b"path"}
        while part := await parts.next():
            if part.name not in expected:
                raise parts.refusal
            expected.remove(part.name)
            self.filename = part.filename or self.filename
            async for data in parts.content():
                if part.name == b"file":
                    self.size += len(data)
                    yield data
                    continue
                self.path += data
                if len(self.path) > _MAX_PATH_BYTES:
                    raise parts.refusal
        if b"file" in expected:
            raise parts.refusal
