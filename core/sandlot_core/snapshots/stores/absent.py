"""What a cluster has when it was given no place for snapshots."""

from collections.abc import AsyncGenerator, AsyncIterable

from sandlot_core.snapshots.stores.base import SnapshotStore, StoreFailed

_ADVICE = (
    "This cluster has no store of snapshots. An admin must set the chart's snapshots.url, "
    "snapshots.volume.storageClassName or snapshots.volume.existingClaim."
)


class AbsentStore(SnapshotStore):
    async def put(self, namespace: str, name: str, chunks: AsyncIterable[bytes]) -> None:
        raise StoreFailed(_ADVICE)

    async def get(self, namespace: str, name: str) -> AsyncGenerator[bytes, None]:
        raise StoreFailed(_ADVICE)
        yield  # As in every store, the error comes with the first read.

    async def delete(self, namespace: str, name: str) -> None:
        return

    async def sizes(self, namespace: str) -> dict[str, int]:
        return {}
