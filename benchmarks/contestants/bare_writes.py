"""The three API writes of a claim and nothing else, in a namespace that the operator does not watch."""

import asyncio
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import aiohttp

from benchmarks.api import MERGE_PATCH, SANDLOT_VERSION, Json, path
from benchmarks.contestants.pods import Pods
from benchmarks.waiting import wait_until

_LABEL = "benchmark-claim"


@contextmanager
def unclaimed(pods: Pods, count: int) -> Iterator[list[Json]]:
    """Records of pods that no scheduler takes, so that no kubelet has work to do when they change."""
    manifest = pods.manifest()
    manifest["spec"]["schedulerName"] = "none"
    with _pool(pods, manifest, count) as records:
        yield records


@contextmanager
def running(pods: Pods, count: int, requests: Json) -> Iterator[Callable[[], list[Json]]]:
    """Real pods, whose changes the kubelet and the network plugin act on. Gives a way to read their latest records."""
    manifest = pods.manifest()
    manifest["spec"]["containers"][0]["resources"]["requests"] |= requests

    def records() -> list[Json]:
        found = pods.api.get(path(pods.namespace, "pods"), labelSelector=_LABEL, fieldSelector="status.phase=Running")
        return list(found["items"])

    with _pool(pods, manifest, count):
        wait_until(lambda: len(records()) == count, "the plain pods to run")
        yield records


@contextmanager
def _pool(pods: Pods, manifest: Json, count: int) -> Iterator[list[Json]]:
    manifest["metadata"]["labels"] = {_LABEL: "pool"}
    try:
        yield [pods.api.create(path(pods.namespace, "pods"), manifest) for _ in range(count)]
    finally:
        for plural in ("pods", "sandboxes"):
            pods.api.delete(path(pods.namespace, plural), labelSelector=_LABEL)


async def claim(http: aiohttp.ClientSession, pod: Json, like: Json) -> Json:
    """Create a Sandbox with the spec of `like`, hand it the pod, and give it the status of `like`."""
    namespace, name = pod["metadata"]["namespace"], f"sandbox-{secrets.token_hex(6)}"
    identity = {"apiVersion": SANDLOT_VERSION, "kind": "Sandbox"}
    manifest = {**identity, "metadata": {"name": name, "labels": {_LABEL: name}}, "spec": like["spec"]}
    sandbox = await _write(http, "POST", path(namespace, "sandboxes"), manifest)
    handover = {
        "resourceVersion": pod["metadata"]["resourceVersion"],
        "labels": {_LABEL: name},
        "ownerReferences": [{**identity, "name": name, "uid": sandbox["metadata"]["uid"], "controller": True}],
    }
    await _write(http, "PATCH", path(namespace, "pods", pod["metadata"]["name"]), {"metadata": handover})
    return await _write(http, "PATCH", f"{path(namespace, 'sandboxes', name)}/status", {"status": like["status"]})


async def open_connections(http: aiohttp.ClientSession, count: int) -> None:
    async def ask() -> None:
        async with http.get("/version") as response:
            await response.read()

    await asyncio.gather(*(ask() for _ in range(count)))


async def _write(http: aiohttp.ClientSession, method: str, where: str, body: Json) -> Json:
    async with http.request(method, where, json=body, headers=MERGE_PATCH if method == "PATCH" else None) as response:
        reply: Json = await response.json()
        if not response.ok:
            raise RuntimeError(f"The API server refused {method} {where}: {reply}")
        return reply
