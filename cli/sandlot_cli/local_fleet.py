"""The local fleet: the cluster's gateway and reconcilers in one process, over SQLite and runsc."""

import fcntl
import os
import resource
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from pathlib import Path

from sandlot.errors import SetupError
from sandlot.models.sandboxes import DEFAULT_TEMPLATE, Limits, TemplateSpec
from sandlot_core.config import Config, TenantConfig
from sandlot_core.key_ring import KeyRing
from sandlot_core.objects import EXECUTION, RECEIPT, SANDBOX, SECRET, TEMPLATE
from sandlot_core.store.sqlite import SqliteStore
from sandlot_gateway.api_keys import ApiKeys
from sandlot_gateway.context import Fleet
from sandlot_operator.controller import Controller
from sandlot_operator.machines.local.fleet import MACHINE, LocalMachines
from sandlot_operator.machines.local.host import Host
from sandlot_operator.machines.local.owners import Owners
from sandlot_operator.machines.local.runner import Runner

NAMESPACE = "local"
_KINDS = [TEMPLATE, SANDBOX, EXECUTION, RECEIPT, SECRET, MACHINE]


def hold_state(folder: Path, *, wait: bool = False) -> None:
    """Keep other gateways out of a state folder until this process ends."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        raise SetupError(f"Another gateway is using {folder}. Stop it, or give this one its own --state.") from None
    except OSError as error:
        raise SetupError(f"Cannot use {folder}: {error.strerror}.") from None


def _config() -> Config:
    python = TemplateSpec(image=DEFAULT_TEMPLATE, resources=Limits(), warm=2)
    return Config(
        namespace=NAMESPACE, tenants=[TenantConfig(namespace=NAMESPACE)], templates={DEFAULT_TEMPLATE: python}
    )


@asynccontextmanager
async def local_fleet(
    host: Host, folder: Path, api_key: str, *, shares_processes: bool = False
) -> AsyncIterator[Fleet]:
    """Its sandboxes end with it."""
    # Each sandbox takes a few descriptors, and the usual soft limit is 1024.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65_536), most))
    config = _config()
    async with AsyncExitStack() as stack:
        store = stack.enter_context(closing(SqliteStore(folder / "state.sqlite", _KINDS)))
        ring = await KeyRing.load(store, NAMESPACE)
        await Owners(store).start(NAMESPACE)
        runner = Runner(store, ring, host, folder / "sandboxes")
        await runner.start(NAMESPACE)
        stack.push_async_callback(runner.stop)
        controller = Controller(store, LocalMachines(store, ring, host.unenforced_limits), config)
        await controller.start()
        stack.push_async_callback(controller.stop)
        await store.cache.wait_for(TEMPLATE.key(TEMPLATE.new(NAMESPACE, DEFAULT_TEMPLATE)), bool)
        keys = ApiKeys(store, NAMESPACE)
        keys.accept(api_key, NAMESPACE)
        yield Fleet(config, store, ring, keys, shares_processes=shares_processes)
