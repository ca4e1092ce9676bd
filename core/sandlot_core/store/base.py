"""What every Store does. Reads come from its cache, unless they must be certain."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import TypeVar

from sandlot.errors import ConflictError, GatewayError, InvalidRequestError, NotFoundError, SandlotError
from sandlot_core.resources.objects import Key, Kind, Object
from sandlot_core.store.cache import Cache

T = TypeVar("T")
_log = logging.getLogger(__name__)


class Conflict(ConflictError):
    """The name is taken, or the object has changed since it was read."""


class Missing(NotFoundError):
    pass


class Rejected(InvalidRequestError):
    """Validation, admission or a quota said no."""


class Unavailable(GatewayError):
    """A write that ends this way may have been made."""


class Store(ABC):
    late_write_seconds = 0.0
    """How long after its sender has gone a write may still be made."""

    def __init__(self) -> None:
        self.cache = Cache()

    @abstractmethod
    async def fetch(self, key: Key) -> Object | None:
        """Read past the cache."""

    @abstractmethod
    async def create(self, kind: Kind, resource: Object) -> Object: ...

    @abstractmethod
    async def update(self, kind: Kind, resource: Object) -> Object:
        """Replace all but the status, if nobody has changed it since it was read."""

    @abstractmethod
    async def update_status(self, kind: Kind, resource: Object, status: Object) -> Object:
        """Replace the status, if nobody has changed the object since it was read."""

    @abstractmethod
    async def patch(self, kind: Kind, resource: Object, patch: Object, *, unchanged: bool = False) -> Object:
        """Apply a JSON merge patch; with `unchanged`, only if nobody has changed it since it was read."""

    @abstractmethod
    async def delete(self, kind: Kind, resource: Object, *, unchanged: bool = False) -> None:
        """Delete it and what it owns, but never a newer object of the same name. It may be gone already."""

    @abstractmethod
    async def delete_expired(self, kind: Kind, namespace: str, now: float) -> None:
        """Delete those whose `sandlot.dev/expires` label has passed."""

    @abstractmethod
    def record_event(self, kind: Kind, resource: Object, reason: str, message: str, *, warning: bool) -> None:
        """Best effort, in the background."""

    async def find(self, key: Key) -> Object | None:
        """From the cache, unless it is so new that a watch has not shown it."""
        return self.cache.get(key) or await self.fetch(key)


async def retry_until_available(read: Callable[[], Awaitable[T]]) -> T:
    """For what a server cannot start without. Exiting would only add the kubelet's back-off to the wait."""
    while True:
        try:
            return await read()
        except SandlotError as error:
            _log.warning("%s", error)
            await asyncio.sleep(1)
