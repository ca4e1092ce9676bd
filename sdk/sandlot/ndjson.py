"""Read a streamed reply, which has a JSON value on each line."""

from collections.abc import AsyncIterator

from sandlot.errors import SandlotError, from_code
from sandlot.models.fields import Model

NDJSON = "application/x-ndjson"


class Problem(Model):
    """An error in the last line, since the reply's status has been sent already."""

    code: str
    detail: str
    status: int

    def as_error(self) -> SandlotError:
        return from_code(self.code, self.detail, self.status)


async def lines(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """httpx's own line reader also splits at Unicode's line separators, which JSON strings may hold."""
    pending: list[bytes] = []
    async for chunk in chunks:
        *ended, rest = chunk.split(b"\n")
        for part in ended:
            if (line := b"".join([*pending, part])).strip():
                yield line
            pending.clear()
        pending.append(rest)
