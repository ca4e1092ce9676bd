"""What every store of snapshots does. Nothing here looks inside one."""

import math
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterable


class StoreFailed(Exception):
    """Its message is shown to tenants, so it holds no credential and no signed URL."""


class NotStored(StoreFailed):
    """The store answers, and has no such object."""


class SnapshotStore(ABC):
    """Objects by tenant and name. Each method raises `StoreFailed` in a bounded time if the store is unreachable."""

    @abstractmethod
    async def put(self, namespace: str, name: str, chunks: AsyncIterable[bytes]) -> None:
        """It is durable once this returns. If `chunks` raises, that same error is raised, and nothing is stored."""

    @abstractmethod
    def get(self, namespace: str, name: str) -> AsyncGenerator[bytes, None]: ...

    @abstractmethod
    async def delete(self, namespace: str, name: str) -> None:
        """It may be gone already."""

    @abstractmethod
    async def sizes(self, namespace: str) -> dict[str, int]:
        """The tenant's objects, with their sizes in bytes."""

    async def free_bytes(self) -> float:
        return math.inf

    async def aclose(self) -> None:
        return
