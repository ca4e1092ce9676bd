"""The operator on a cluster: kopf's watches feed the cache, and the cache wakes the reconcilers."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from typing import Any

import kopf

from sandlot.errors import SandlotError
from sandlot_core.config import Config
from sandlot_core.key_ring import KeyRing
from sandlot_core.objects import EXECUTION, SANDBOX, TEMPLATE, Kind
from sandlot_core.store.kubernetes import STALL_SECONDS, WATCH_SECONDS, KubernetesStore
from sandlot_operator.controller import Controller
from sandlot_operator.machines.pods.fleet import POD, POLICY, QUOTA, PodMachines

# Pods come first, so that the owner of each one that is listed is listed too.
_KINDS = (POD, SANDBOX, EXECUTION, TEMPLATE, QUOTA, POLICY)
# When kopf has to list again it does not say what was deleted meanwhile, so we list too.
_RESYNC_SECONDS = 120
_HEALTH = "http://0.0.0.0:8081/healthz"
_log = logging.getLogger(__name__)


async def operate(config: Config) -> None:
    """Returns when kopf has been told to stop."""
    store = await KubernetesStore.connect()
    try:
        async with asyncio.TaskGroup() as tasks:
            control = tasks.create_task(_control(store, config), name="controller")
            await kopf.operator(
                registry=registry(store),
                settings=settings(),
                namespaces=config.namespaces,
                standalone=True,
                liveness_endpoint=_HEALTH,
            )
            control.cancel()
    finally:
        await store.close()


async def _control(store: KubernetesStore, config: Config) -> None:
    ring = await KeyRing.load(store, config.namespace)
    controller = Controller(store, PodMachines(store, ring, config), config)
    await _resync(store, config)
    await controller.start()
    try:
        while True:
            await asyncio.sleep(_RESYNC_SECONDS)
            await _resync(store, config)
    finally:
        await controller.stop()


async def _resync(store: KubernetesStore, config: Config) -> None:
    while True:
        try:
            for kind in _KINDS:
                await asyncio.gather(*(store.relist(kind, namespace) for namespace in config.namespaces))
            return
        except SandlotError as error:
            _log.warning("Cannot list: %s", error)
            await asyncio.sleep(2)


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


def registry(store: KubernetesStore) -> kopf.OperatorRegistry:
    handlers = kopf.OperatorRegistry()

    @kopf.on.login(registry=handlers)
    async def login(**_: Any) -> kopf.ConnectionInfo:
        given = store.configuration
        scheme, _space, token = (await store.authorization() or "").partition(" ")
        return kopf.ConnectionInfo(
            server=given.host,
            ca_path=given.ssl_ca_cert,
            insecure=not given.verify_ssl,
            scheme=scheme or None,
            token=token or None,
            certificate_path=given.cert_file,
            private_key_path=given.key_file,
            expiration=datetime.now(UTC) + timedelta(minutes=30),
        )

    for kind in _KINDS:
        group, _, version = kind.api_version.rpartition("/")
        kopf.on.event(group, version, kind.plural, id=kind.plural, registry=handlers)(_feeder(store, kind))
    return handlers


def _feeder(store: KubernetesStore, kind: Kind) -> Callable[..., Awaitable[None]]:
    async def feed(event: kopf.RawEvent, **_: Any) -> None:
        resource: dict[str, Any] = {"apiVersion": kind.api_version, "kind": kind.name, **event["object"]}
        (store.cache.forget if event["type"] == "DELETED" else store.cache.observe)(kind, resource)

    return feed
