"""A thin client of the API server, which leaves the cores to the programs that are being measured."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import aiohttp
from kubernetes.aio.client import Configuration
from kubernetes.aio.client.rest import RESTClientObject
from kubernetes.aio.config import load_kube_config

from benchmarks.growth.checks import GrowthError
from benchmarks.growth.devcluster import TENANT

Json = dict[str, Any]
T = TypeVar("T")

NODES = "/api/v1/nodes"
PODS = f"/api/v1/namespaces/{TENANT}/pods"
EVENTS = f"/api/v1/namespaces/{TENANT}/events"
QUOTA = f"/api/v1/namespaces/{TENANT}/resourcequotas/sandlot"
SANDBOXES, TEMPLATES, EXECUTIONS = (
    f"/apis/sandlot.dev/v1alpha1/namespaces/{TENANT}/{plural}"
    for plural in ("sandboxes", "sandboxtemplates", "executions")
)
_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_RETRIES = 30


class Kube:
    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session = session

    @classmethod
    @asynccontextmanager
    async def connect(cls) -> AsyncIterator["Kube"]:
        given = Configuration()
        await load_kube_config(client_configuration=given)
        token = await given.get_api_key_with_prefix("BearerToken", alias="authorization")
        async with aiohttp.ClientSession(
            given.host,
            connector=aiohttp.TCPConnector(ssl=RESTClientObject(given).ssl_context),
            headers={"Authorization": token} if token else {},
            timeout=aiohttp.ClientTimeout(sock_connect=10),
            middlewares=[_retry_when_throttled],
        ) as session:
            yield cls(session)

    async def text(self, path: str) -> str:
        return (await self._send("GET", path)).decode()

    async def get(self, path: str, **query: str) -> Json:
        return dict(json.loads(await self._send("GET", path, params=query)))

    async def names(self, path: str, **query: str) -> list[str]:
        reply = await self._send("GET", path, params=query, headers={"Accept": _METADATA_ONLY})
        return [item["metadata"]["name"] for item in json.loads(reply)["items"] or ()]

    async def create(self, path: str, manifest: Json) -> None:
        await self._send("POST", path, json=manifest)

    async def patch(self, path: str, change: Json) -> None:
        await self._send("PATCH", path, json=change, headers={"Content-Type": "application/merge-patch+json"})

    async def delete(self, path: str, **query: str) -> None:
        await self._send("DELETE", path, params=query)

    async def watch(self, path: str, **query: str) -> AsyncGenerator[Json, None]:
        """Each object as it is now, then as it changes. It starts over if the server ends the watch."""
        while True:
            async with self._session.get(path, params={"watch": "1", **query}, raise_for_status=True) as response:
                async for line in response.content:
                    if (event := json.loads(line))["type"] in ("ADDED", "MODIFIED"):
                        yield event["object"]

    async def _send(self, method: str, path: str, **options: Any) -> bytes:
        async with self._session.request(method, path, **options) as response:
            body = await response.read()
        if not response.ok and (method, response.status) != ("DELETE", 404):
            raise GrowthError(f"{method} {path} gave {response.status}: {body[:500].decode(errors='replace')}")
        return body


async def _retry_when_throttled(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """After a restart, the server answers 429 for each kind until it has filled that kind's cache."""
    for _ in range(_RETRIES):
        if (response := await send(request)).status != 429:
            return response
        response.release()
        await asyncio.sleep(int(response.headers.get("Retry-After", 1)))
    return await send(request)


async def for_each(items: Iterable[T], act: Callable[[T], Awaitable[None]], *, at_once: int = 16) -> None:
    remaining = iter(items)

    async def work() -> None:
        for item in remaining:
            await act(item)

    async with asyncio.TaskGroup() as workers:
        for _ in range(at_once):
            workers.create_task(work())
