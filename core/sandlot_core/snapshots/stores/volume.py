"""Snapshots on a cluster's volume, through the server that mounts it."""

from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager

import aiohttp

from sandlot_core.key_ring import KeyRing
from sandlot_core.snapshots.stores.base import NotStored, SnapshotStore, StoreFailed
from sandlot_core.snapshots.stores.names import path_of
from sandlot_core.snapshots.stores.relay import relay
from sandlot_core.snapshots.stores.volume_tokens import authorization

_TIMEOUT = aiohttp.ClientTimeout(connect=10, sock_read=20)
# An upload has no answer until its source ends, so `relay` does the timing.
_UPLOAD_TIMEOUT = aiohttp.ClientTimeout(connect=10)


class VolumeStore(SnapshotStore):
    def __init__(self, url: str, ring: KeyRing) -> None:
        self._url = url
        self._ring = ring

    async def put(self, namespace: str, name: str, chunks: AsyncIterable[bytes]) -> None:
        path = path_of(namespace, name)

        async def upload(body: AsyncIterator[bytes]) -> None:
            async with self._request("POST", path, body):
                pass

        await relay(chunks, upload)

    async def get(self, namespace: str, name: str) -> AsyncGenerator[bytes, None]:
        async with self._request("GET", path_of(namespace, name)) as response:
            async for chunk in response.content.iter_any():
                yield chunk

    async def delete(self, namespace: str, name: str) -> None:
        async with self._request("DELETE", path_of(namespace, name)):
            pass

    async def sizes(self, namespace: str) -> dict[str, int]:
        async with self._request("GET", path_of(namespace)) as response:
            if not isinstance(sizes := await response.json(), dict):
                raise StoreFailed("The store of snapshots, the Deployment sandlot-snapshots, is not upgraded yet.")
            return sizes

    async def free_bytes(self) -> float:
        async with self._request("GET", "") as response:
            return int((await response.json())["freeBytes"])

    @asynccontextmanager
    async def _request(
        self, method: str, path: str, body: AsyncIterator[bytes] | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Each has a new connection, since one that was kept may lead to a pod that has gone."""
        headers = {"Authorization": authorization(self._ring, self._ring.current)}
        timeout = _TIMEOUT if body is None else _UPLOAD_TIMEOUT
        try:
            async with aiohttp.request(
                method, f"{self._url}/v1/{path}", data=body, headers=headers, timeout=timeout
            ) as response:
                if not response.ok:
                    # 404 is what any server says of a route that it lacks, so it does not mean that a snapshot is lost.
                    raise (NotStored if response.status == 410 else StoreFailed)((await response.text())[:500])
                yield response
        except (aiohttp.ClientError, OSError) as error:
            raise StoreFailed("The store of snapshots, the Deployment sandlot-snapshots, does not answer.") from error
