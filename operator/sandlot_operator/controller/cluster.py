"""The operator on a cluster: kopf's watches feed the cache, and the cache wakes the reconcilers."""

import asyncio
import signal
import ssl
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from datetime import UTC, datetime, timedelta
from typing import Any

import kopf

from sandlot_core.config import Config
from sandlot_core.key_ring import KeyRing
from sandlot_core.resources.objects import EXECUTION, POD, POLICY, QUOTA, SANDBOX, SNAPSHOT, TEMPLATE, Kind
from sandlot_core.snapshots.stores.choice import cluster_store
from sandlot_core.store.base import retry_until_available
from sandlot_core.store.kubernetes import STALL_SECONDS, WATCH_SECONDS, KubernetesStore
from sandlot_operator.controller import health
from sandlot_operator.controller.lease import Lease
from sandlot_operator.controller.wiring import Controller
from sandlot_operator.machines.pods.fleet import PodMachines
from sandlot_protocol.tasks import spawn

# Pods come first, so that the owner of each one that is listed is listed too.
_KINDS = (POD, SANDBOX, SNAPSHOT, EXECUTION, TEMPLATE, QUOTA, POLICY)
# When kopf has to list again it does not say what was deleted meanwhile, so we list too.
_RESYNC_SECONDS = 120


async def operate(config: Config, pod: str) -> None:
    """Stand by, and act for as long as this replica holds the Lease. Returns after SIGTERM or SIGINT."""
    stopping = asyncio.Event()
    _stop_on_signals(stopping)
    store = await KubernetesStore.connect()
    lease = Lease(store, config.namespace, pod)

    async def campaign() -> None:
        while True:
            await lease.acquire()
            # A new cache, since the last one has not been kept up to date.
            async with aclosing(KubernetesStore(store.configuration, may_write=lease.is_held)) as own:
                await _first_of(lease.keep(), _watch(own, config, stopping), _control(own, config))

    async with aclosing(store), health.answering_probes():
        try:
            await _first_of(stopping.wait(), campaign())
        finally:
            await lease.release()


def _stop_on_signals(stopping: asyncio.Event) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)


async def _first_of(*work: Awaitable[object]) -> None:
    """When one ends the others are cancelled, and have ended too before this returns."""
    tasks = [asyncio.ensure_future(each) for each in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    for task in done:
        task.result()


async def _watch(store: KubernetesStore, config: Config, stopping: asyncio.Event) -> None:
    tasks = await kopf.spawn_tasks(
        registry=registry(store), settings=settings(), namespaces=config.namespaces, standalone=True
    )
    _stop_on_signals(stopping)  # kopf has just put its own handlers in their place.
    await _first_of(*tasks)


async def _control(store: KubernetesStore, config: Config) -> None:
    ring = await retry_until_available(lambda: KeyRing.load(store, config.namespace))
    machines = PodMachines(store, ring, config)
    snapshots = cluster_store(config, ring)
    controller = Controller(store, machines, config, snapshots)
    await retry_until_available(lambda: _resync(store, config))
    await controller.start()

    def rotated() -> None:
        controller.renew_pools()
        # Loading stores the new snapshot key, which `sandlot keys` of release 0.1.0 does not.
        spawn("snapshot key", retry_until_available(lambda: KeyRing.load(store, config.namespace)))

    following = spawn("key ring", ring.follow(store, config.namespace, rotated))
    try:
        while True:
            await asyncio.sleep(_RESYNC_SECONDS)
            await retry_until_available(lambda: _resync(store, config))
    finally:
        following.cancel()
        await controller.stop()
        await snapshots.aclose()


async def _resync(store: KubernetesStore, config: Config) -> None:
    for kind in _KINDS:
        await asyncio.gather(*(store.relist(kind, namespace) for namespace in config.namespaces))


class _NoDiffs(kopf.AnnotationsDiffBaseStorage):
    """kopf would copy and compare each object at every event, for handlers of changes. We have none."""

    def build(self, **_: Any) -> Any:
        return None

    def fetch(self, **_: Any) -> None:
        return None


def settings() -> kopf.OperatorSettings:
    chosen = kopf.OperatorSettings()
    chosen.scanning.disabled = True  # It would need cluster-wide rights.
    chosen.posting.enabled = False
    chosen.persistence.diffbase_storage = _NoDiffs()
    chosen.watching.server_timeout = WATCH_SECONDS
    chosen.watching.client_timeout = WATCH_SECONDS + STALL_SECONDS
    chosen.networking.connect_timeout = 5
    chosen.networking.request_timeout = 30
    chosen.networking.error_backoffs = [1] * 10 + [3] * 200
    return chosen


class _Login(kopf.ConnectionInfo):
    def as_ssl_context(self) -> ssl.SSLContext:
        """As the Store's: verified, but not by the strict rules of Python 3.13."""
        context = super().as_ssl_context()
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        return context


async def login(store: KubernetesStore) -> kopf.ConnectionInfo:
    given = store.configuration
    scheme, _space, token = (await store.authorization() or "").partition(" ")
    return _Login(
        server=given.host,
        ca_path=given.ssl_ca_cert,
        insecure=not given.verify_ssl,
        scheme=scheme or None,
        token=token or None,
        certificate_path=given.cert_file,
        private_key_path=given.key_file,
        expiration=datetime.now(UTC) + timedelta(minutes=30),
    )


def registry(store: KubernetesStore) -> kopf.OperatorRegistry:
    handlers = kopf.OperatorRegistry()

    @kopf.on.login(registry=handlers)
    async def log_in(**_: Any) -> kopf.ConnectionInfo:
        return await login(store)

    for kind in _KINDS:
        group, _, version = kind.api_version.rpartition("/")
        kopf.on.event(group, version, kind.plural, id=kind.plural, registry=handlers)(_feeder(store, kind))
    return handlers


def _feeder(store: KubernetesStore, kind: Kind) -> Callable[..., Awaitable[None]]:
    async def feed(event: kopf.RawEvent, **_: Any) -> None:
        resource: dict[str, Any] = {"apiVersion": kind.api_version, "kind": kind.name, **event["object"]}
        (store.cache.forget if event["type"] == "DELETED" else store.cache.observe)(kind, resource)

    return feed
