"""The values of the Secrets that are in use. Each is read again once it is a few seconds old, so rotation applies."""

import asyncio
import logging
import time
from dataclasses import dataclass

from sandlot.errors import SandlotError
from sandlot_core.resources.credentials import header_values
from sandlot_core.store.tenant_secrets import SecretError, SecretReader
from sandlot_protocol.tasks import spawn
from sandlot_proxy.exchange import Denial

FRESH_SECONDS = 2.0
# How long a request waits for the API server: with older values to fall back on, and without.
_REFRESH_SECONDS, _FIRST_READ_SECONDS = 1.0, 10.0
_UNUSED_SECONDS = 3600
_log = logging.getLogger(__name__)


@dataclass
class _Entry:
    values: dict[str, bytes] | None = None
    problem: str | None = None
    asked_at: float = -float("inf")
    reading: asyncio.Task[None] | None = None


class SecretCache:
    def __init__(self, read: SecretReader) -> None:
        self._read = read
        self._entries: dict[tuple[str, str], _Entry] = {}

    async def get(self, namespace: str, name: str) -> dict[str, bytes]:
        """While the API server is unreachable, the last known values are used."""
        entry, now = self._entries.get((namespace, name)) or _Entry(), time.monotonic()
        if not entry.reading and now - entry.asked_at > FRESH_SECONDS:
            entry.asked_at, entry.reading = now, spawn("read a Secret", self._refresh(entry, namespace, name))
            used = {key: each for key, each in self._entries.items() if now - each.asked_at < _UNUSED_SECONDS}
            self._entries = used | {(namespace, name): entry}
        if entry.reading:
            seconds = _FIRST_READ_SECONDS if entry.values is None else _REFRESH_SECONDS
            await asyncio.wait([entry.reading], timeout=max(entry.asked_at + seconds - now, 0))
        if entry.values is None:
            status, why = (403, entry.problem) if entry.problem else (503, "the API server does not answer")
            raise Denial(status, f'The Secret "{name}" of its credentials cannot be used: {why}.')
        return entry.values

    async def _refresh(self, entry: _Entry, namespace: str, name: str) -> None:
        try:
            entry.values = header_values(await self._read(namespace, name))
        except (SecretError, ValueError) as error:
            entry.values, entry.problem = None, str(error).rstrip(".")
        except SandlotError as error:
            _log.warning('Cannot read the Secret "%s" of tenant %s: %s', name, namespace, error)
        finally:
            entry.reading = None
