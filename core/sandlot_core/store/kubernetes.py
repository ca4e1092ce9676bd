"""The cluster's Store: the API server, with the `kubernetes` client's credentials and transport.

It skips the client's typed API classes, which turn every reply into objects that we would turn back into dicts.
"""

import asyncio
import json
import logging
import math
import os
import re
import time
import uuid
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import urlencode

import aiohttp
from kubernetes.aio import config as credentials
from kubernetes.aio.client import Configuration
from kubernetes.aio.client.rest import RESTClientObject

from sandlot.errors import SandlotError, SetupError
from sandlot_core.resources.objects import (
    EVENT,
    EXPIRES_LABEL,
    Key,
    Kind,
    Object,
    name_of,
    namespace_of,
    timestamp,
    uid_of,
)
from sandlot_core.store.base import Conflict, Missing, Rejected, Store, Unavailable
from sandlot_protocol.tasks import spawn

# The server ends each watch after this long. One that is still open a little later has stalled, and is replaced.
WATCH_SECONDS = 30
STALL_SECONDS = 5
_REQUEST_SECONDS = 20
_PAGE = 500
# A watch is dead once it has failed this many times in a row, each after the server answered some other request.
_DEAD_AFTER = 5
# An Event is a write like any other, and would compete with the claims of the same burst.
_NORMAL_EVENT_DELAY_SECONDS = 1.0
# A server that has just started forbids everything, until it has read the roles and the admission policies.
_STILL_STARTING = re.compile(r'is forbidden: (User "[^"]*" cannot |not yet ready to handle request)')
_log = logging.getLogger(__name__)


class KubernetesStore(Store):
    late_write_seconds = 90.0  # The API server gives a request a minute.

    def __init__(self, configuration: Configuration, may_write: Callable[[], bool] = lambda: True) -> None:
        super().__init__()
        self._may_write = may_write
        self.configuration = configuration
        configuration.connection_pool_maxsize = 0  # Watches hold connections, so writes take turns by themselves.
        # From Python 3.13 the default refuses a CA with no key identifier, as older EKS clusters have.
        configuration.disable_strict_ssl_verification = True
        self._reply_count = 0
        # For each namespace, so that no tenant's requests queue behind another's.
        self._request_slots: defaultdict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(32))
        self._client = RESTClientObject(configuration)

    @classmethod
    async def connect(cls) -> "KubernetesStore":
        """With the pod's service account, or else the user's kubeconfig."""
        configuration = Configuration()
        try:
            if "KUBERNETES_SERVICE_HOST" in os.environ:
                credentials.load_incluster_config(configuration)
            else:
                await credentials.load_kube_config(client_configuration=configuration)
        except (credentials.ConfigException, OSError) as error:
            raise SetupError(f"There are no credentials for a cluster: {error}") from None
        return cls(configuration)

    async def aclose(self) -> None:
        await self._client.close()

    async def authorization(self) -> str | None:
        """The header's value. A service account's token is read again as it rotates."""
        value: str | None = await self.configuration.get_api_key_with_prefix("BearerToken", alias="authorization")
        return value

    async def fetch(self, key: Key) -> Object | None:
        known = self.cache.get(key)
        try:
            return self._cached(key.kind, await self._call("GET", _path(*key)))
        except Missing:
            if known:
                self.cache.forget(key.kind, known)
            return None

    async def create(self, kind: Kind, resource: Object) -> Object:
        return self._cached(kind, await self._call("POST", _path(kind, namespace_of(resource)), resource))

    async def dry_run_create(self, kind: Kind, resource: Object) -> Object:
        """What admission makes of it. It is not stored."""
        return await self._call("POST", f"{_path(kind, namespace_of(resource))}?dryRun=All", resource)

    async def update(self, kind: Kind, resource: Object) -> Object:
        return await self._change(kind, resource, "PUT", resource)

    async def update_status(self, kind: Kind, resource: Object, status: Object) -> Object:
        return await self._change(kind, resource, "PUT", {**resource, "status": status}, "/status")

    async def patch(self, kind: Kind, resource: Object, patch: Object, *, unchanged: bool = False) -> Object:
        metadata = {**patch.get("metadata", {}), **_preconditions(resource, unchanged)}
        return await self._change(kind, resource, "PATCH", {**patch, "metadata": metadata})

    async def delete(self, kind: Kind, resource: Object, *, unchanged: bool = False) -> None:
        options = {
            "preconditions": _preconditions(resource, unchanged),
            "propagationPolicy": "Background",
            "gracePeriodSeconds": 1,  # A pod's own is for saving its files when somebody else deletes it.
        }
        try:
            await self._change(kind, resource, "DELETE", options)
        except Missing:
            pass
        except Conflict:
            if unchanged:
                raise
        self.cache.forget(kind, resource)

    async def delete_by_force(self, kind: Kind, resource: Object) -> None:
        options = {"preconditions": _preconditions(resource, False), "gracePeriodSeconds": 0}
        await self._change(kind, resource, "DELETE", options)

    async def last_log_line(self, pod: Key, container: str) -> str:
        query = urlencode({"container": container, "tailLines": 1, "limitBytes": 1024})
        async with self._request("GET", f"{_path(*pod)}/log?{query}", None, _REQUEST_SECONDS) as response:
            return await response.text(errors="replace")

    async def delete_expired(self, kind: Kind, namespace: str, now: float) -> None:
        query = urlencode({"labelSelector": f"{EXPIRES_LABEL}<{int(now)}"})
        await self._call("DELETE", f"{_path(kind, namespace)}?{query}")

    def record_event(self, kind: Kind, resource: Object, reason: str, message: str, *, warning: bool) -> None:
        _, namespace, name = kind.key(resource)
        subject = {"apiVersion": kind.api_version, "kind": kind.name, "namespace": namespace, "name": name}
        event = EVENT.new(
            namespace,
            f"{name}.{uuid.uuid4().hex[:16]}",
            involvedObject={**subject, "uid": uid_of(resource)},
            reason=reason,
            message=message[:1024],
            type="Warning" if warning else "Normal",
            source={"component": "sandlot"},
            firstTimestamp=timestamp(),
            lastTimestamp=timestamp(),
            count=1,
        )
        spawn("event", self._post(event))

    async def relist(self, kind: Kind, namespace: str) -> str:
        """Bring the cache up to date, and return the version from which a watch can go on."""
        names = set()
        query = {"limit": str(_PAGE)}
        while True:
            page = await self._call("GET", f"{_path(kind, namespace)}?{urlencode(query)}")
            for item in page["items"]:
                names.add(name_of(item))
                self.cache.observe(kind, {"apiVersion": kind.api_version, "kind": kind.name, **item})
            if not (more := page["metadata"].get("continue")):
                break
            query["continue"] = more
        version: str = page["metadata"]["resourceVersion"]
        self.cache.keep_only(kind, namespace, names, int(version))
        return version

    @asynccontextmanager
    async def following(self, watches: Iterable[tuple[Kind, str]]) -> AsyncIterator[Callable[[], bool]]:
        """Keep the cache up to date for each kind and namespace, and close the Store afterwards.

        Gives a test of whether every watch has listed its objects and is alive. An outage does not count against one.
        """
        alive = {pair: asyncio.Event() for pair in watches}
        tasks = [spawn(f"watch {pair[0].plural}", self._follow(*pair, event)) for pair, event in alive.items()]
        try:
            yield lambda: all(event.is_set() for event in alive.values())
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await self.aclose()

    async def _follow(self, kind: Kind, namespace: str, alive: asyncio.Event) -> None:
        failures, answers = 0, self._reply_count
        while True:
            try:
                version = await self.relist(kind, namespace)
                failures = 0
                alive.set()
                while True:
                    version = await self._watch(kind, namespace, version)
            except SandlotError as error:
                _log.warning("Cannot watch %s in %s: %s", kind.plural, namespace or "the cluster", error)
                failures += self._reply_count > answers
            except Exception:
                _log.exception("The watch of %s in %s died", kind.plural, namespace)
                failures = _DEAD_AFTER
            answers = self._reply_count
            if failures >= _DEAD_AFTER:
                alive.clear()
            await asyncio.sleep(1)

    async def _watch(self, kind: Kind, namespace: str, version: str) -> str:
        query = {"watch": 1, "resourceVersion": version, "timeoutSeconds": WATCH_SECONDS, "allowWatchBookmarks": 1}
        path = f"{_path(kind, namespace)}?{urlencode(query)}"
        async with self._request("GET", path, None, WATCH_SECONDS + STALL_SECONDS) as response:
            async for line in response.content:
                event = json.loads(line)
                resource = event["object"]
                if event["type"] == "ERROR":
                    raise Unavailable(resource.get("message", "the watch failed"))
                version = resource["metadata"]["resourceVersion"]
                if event["type"] == "DELETED":
                    self.cache.forget(kind, resource)
                elif event["type"] != "BOOKMARK":
                    self.cache.observe(kind, resource)
        return version

    async def _post(self, event: Object) -> None:
        if event["type"] == "Normal":
            await asyncio.sleep(_NORMAL_EVENT_DELAY_SECONDS)
        try:
            await self.create(EVENT, event)
        except SandlotError as error:
            _log.info("Cannot record an Event for %s: %s", name_of(event), error)

    def _cached(self, kind: Kind, resource: Object) -> Object:
        self.cache.observe(kind, resource)
        return resource

    async def _change(self, kind: Kind, resource: Object, method: str, body: Object, part: str = "") -> Object:
        try:
            reply = await self._call(method, _path(*kind.key(resource)) + part, body)
        except Missing:
            self.cache.forget(kind, resource)
            raise
        except Conflict:
            # The caller will try again from the cache, and should not have to wait for the watch.
            with suppress(SandlotError):
                await self.fetch(kind.key(resource))
            raise
        return reply if method == "DELETE" else self._cached(kind, reply)

    async def _call(self, method: str, path: str, body: Object | None = None) -> Object:
        namespace = path.partition("/namespaces/")[2].partition("/")[0]
        async with self._request_slots[namespace], self._request(method, path, body, _REQUEST_SECONDS) as response:
            reply: Object = json.loads(await response.read())
            return reply

    @asynccontextmanager
    async def _request(
        self, method: str, path: str, body: Object | None, seconds: float
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        headers = {"Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json"}
        if authorization := await self.authorization():
            headers["Authorization"] = authorization
        url, deadline = self.configuration.host + path, time.monotonic() + seconds
        try:
            while True:
                if method != "GET" and not self._may_write():
                    raise Unavailable("This replica is no longer the one that may write.")
                timeout = aiohttp.ClientTimeout(total=seconds, sock_connect=5)
                reply = await self._client.request(method, url, headers, body, _request_timeout=timeout)
                async with reply.response as response:
                    if response.status < 400:
                        self._reply_count += 1
                        yield response
                        return
                    if time.monotonic() + (wait := _retry_after(response)) > deadline:
                        raise _refusal(response.status, await response.read())
                await asyncio.sleep(wait)
        except (aiohttp.ClientError, TimeoutError, json.JSONDecodeError) as error:
            why = str(error) or type(error).__name__
            raise Unavailable(f"The cluster's API server does not answer: {why}") from None


def _path(kind: Kind, namespace: str, name: str = "") -> str:
    root = "/api/v1" if kind.api_version == "v1" else f"/apis/{kind.api_version}"
    return f"{root}{namespace and f'/namespaces/{namespace}'}/{kind.plural}/{name}".rstrip("/")


def _preconditions(resource: Object, unchanged: bool) -> dict[str, Any]:
    return {name: resource["metadata"][name] for name in ("uid", "resourceVersion")[: 1 + unchanged]}


def _retry_after(response: aiohttp.ClientResponse) -> float:
    """How long a busy server asks us to wait. It has done nothing with such a request, so any can be sent again."""
    asked = response.headers.get("Retry-After", "")
    return max(int(asked), 1) if response.status == 429 and asked.isdecimal() else math.inf


def _refusal(status: int, body: bytes) -> SandlotError:
    try:
        message = str(json.loads(body)["message"])
    except (ValueError, KeyError, TypeError):
        # Only a Status says that an object is missing. A server that is starting says 404 of whole kinds.
        return Unavailable(f"The cluster's API server answered {status}.")
    if status == 403 and _STILL_STARTING.search(message):
        return Unavailable(message)
    kinds = {404: Missing, 409: Conflict, 400: Rejected, 403: Rejected, 413: Rejected, 422: Rejected}
    return kinds.get(status, Unavailable)(message)
