"""The local fleet: the cluster's gateway and reconcilers in one process, over SQLite and runsc."""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, closing, contextmanager
from pathlib import Path

from pydantic import ValidationError

from sandlot.errors import SetupError, describe_invalid
from sandlot.home import socket_path
from sandlot.models.credentials import AllowedCredential
from sandlot.models.sandboxes import DEFAULT_TEMPLATE, Limits, NetworkCeiling, TemplateSpec
from sandlot.models.tenants import GvisorInfo
from sandlot_cli.servers import collector, descriptors
from sandlot_cli.servers.logs import audit_to_file
from sandlot_core.config import Config, ProxyConfig, TenantConfig, TenantLimits
from sandlot_core.key_ring import KeyRing
from sandlot_core.resources.objects import EXECUTION, RECEIPT, SANDBOX, SECRET, SNAPSHOT, TEMPLATE
from sandlot_core.snapshots.stores.choice import local_store
from sandlot_core.store import tenant_secrets
from sandlot_core.store.sqlite import SqliteStore
from sandlot_gateway.auth.api_keys import ApiKeys
from sandlot_gateway.auth.context import Fleet
from sandlot_operator.controller.wiring import Controller
from sandlot_operator.machines.local.bundle import PROXY_SOCKET
from sandlot_operator.machines.local.fleet import MACHINE, LocalMachines
from sandlot_operator.machines.local.host import Host
from sandlot_operator.machines.local.owners import OwnerWatcher
from sandlot_operator.machines.local.pins import keep_pins
from sandlot_operator.machines.local.runner import Runner
from sandlot_proxy.credentials.service import Credentials
from sandlot_proxy.destinations import Addresses
from sandlot_proxy.mirror.user_settings import user_sources
from sandlot_proxy.server import Proxy

NAMESPACE = "local"
_ALLOW_PRIVATE = "SANDLOT_ALLOW_PRIVATE"
_PROXY_CA = "SANDLOT_PROXY_CA"
_WHEN_READ = " (read when the gateway starts)"
_PRELOAD = "SANDLOT_PRELOAD"
_LIMITS = "SANDLOT_LIMITS"
_KINDS = [TEMPLATE, SANDBOX, SNAPSHOT, EXECUTION, RECEIPT, SECRET, MACHINE]


def lock_state_folder(folder: Path, *, wait: bool = False) -> None:
    """Keep other gateways out of a state folder until this process ends."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        raise SetupError(f"Another gateway is using {folder}. Stop it, or give this one its own --state.") from None
    except OSError as error:
        raise SetupError(f"Cannot use {folder}: {error.strerror}.") from None


def _listed(variable: str) -> list[str]:
    return os.environ.get(variable, "").replace(",", " ").split()


def _file_named_by(variable: str) -> str:
    try:
        return Path(path).read_text(errors="replace") if (path := os.environ.get(variable)) else ""
    except OSError as error:
        raise SetupError(f"{variable}: cannot read {error.filename}: {error.strerror}.") from None


@contextmanager
def _blaming_variable(variable: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise SetupError(f"{variable}: {describe_invalid(error.errors())}") from None


def _config() -> Config:
    network = NetworkCeiling(allow=["*"], packages=True)
    anywhere = [AllowedCredential(secret="*", hosts=["*"])]
    with _blaming_variable(_PRELOAD):
        python = TemplateSpec(
            image=DEFAULT_TEMPLATE,
            network=network,
            allowed_secrets=["*"],
            allowed_credentials=anywhere,
            preload=_listed(_PRELOAD),
            warm=2,
            max_warm=6,
        )
    # These have no pools, since a machine may never need their runtimes.
    roomy = Limits(cpu="2", memory="2Gi", disk="4Gi", processes=1024)
    browser = TemplateSpec(
        image="browser", resources=roomy, network=network, allowed_secrets=["*"], allowed_credentials=anywhere
    )
    dev = browser.model_copy(update={"image": "dev", "resources": roomy.model_copy(update={"disk": "8Gi"})})
    with _blaming_variable(_ALLOW_PRIVATE):
        proxy = ProxyConfig(allow_private=_listed(_ALLOW_PRIVATE), ca=_file_named_by(_PROXY_CA))
    with _blaming_variable(_LIMITS):
        limits = TenantLimits.model_validate(dict(pair.partition("=")[::2] for pair in _listed(_LIMITS)))
    return Config(
        namespace=NAMESPACE,
        tenants=[TenantConfig(namespace=NAMESPACE, limits=limits)],
        templates={"browser": browser, "dev": dev, DEFAULT_TEMPLATE: python},
        proxy=proxy,
    )


@asynccontextmanager
async def _serving_proxy(proxy: Proxy, folder: Path) -> AsyncIterator[Path]:
    """Every sandbox sees this folder, read-only. Its parent keeps other users out."""
    folder.mkdir(exist_ok=True)
    folder.chmod(0o755)
    path = socket_path(folder, Path(PROXY_SOCKET).name)
    server = await asyncio.start_unix_server(proxy.accept, path, backlog=512)
    os.chmod(path, 0o666)
    try:
        yield folder
    finally:
        server.close()
        await proxy.close()


@asynccontextmanager
async def local_fleet(
    host: Host, folder: Path, api_key: str, *, shares_processes: bool = False
) -> AsyncIterator[Fleet]:
    """As it ends, its running sandboxes are saved."""
    descriptors.raise_limit()
    audit_to_file(folder / "audit.log")
    config = _config()
    async with AsyncExitStack() as stack:
        store = stack.enter_context(closing(SqliteStore(folder / "state.sqlite", _KINDS)))
        ring = await KeyRing.load(store, NAMESPACE)
        await OwnerWatcher(store).start(NAMESPACE)
        keep_pins(store, NAMESPACE, folder.absolute() / "pins")
        addresses = Addresses(config.proxy.allow_private, [], _ALLOW_PRIVATE + _WHEN_READ)
        credentials = Credentials(ring, tenant_secrets.from_file, config.proxy.ca, _PROXY_CA + _WHEN_READ)
        proxy = Proxy(store.cache, ring, addresses, user_sources(), credentials, config.tenants)
        proxy_folder = await stack.enter_async_context(_serving_proxy(proxy, folder.absolute() / "egress"))
        runner = Runner(store, ring, host, folder / "sandboxes", proxy_folder)
        await runner.start(NAMESPACE)
        stack.push_async_callback(runner.stop)
        snapshots = await stack.enter_async_context(aclosing(local_store(folder / "snapshots")))
        machines = LocalMachines(store, ring, host.unenforced_limits)
        controller = Controller(store, machines, config, snapshots)
        await controller.start()
        stack.push_async_callback(controller.stop)
        stack.push_async_callback(runner.drain, NAMESPACE)
        await store.cache.wait_for(TEMPLATE.key(TEMPLATE.new(NAMESPACE, DEFAULT_TEMPLATE)), bool)
        keys = ApiKeys(store, NAMESPACE)
        # Another key has another id, so a restart with it ends this one's tickets.
        keys.accept(api_key, NAMESPACE, ring.derive(ring.current, "api-key-id", api_key)[:12])
        gvisor = GvisorInfo(version=host.runsc.version, platform=host.runsc.platform)
        collector.freeze()
        yield Fleet(
            config,
            store,
            ring,
            keys,
            shares_processes=shares_processes,
            gvisor=gvisor,
            template_source=machines.template_source,
            snapshot_store=snapshots,
        )
