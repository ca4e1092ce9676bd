"""What one gateway serves, and the part of it that one caller may use."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends
from starlette.requests import HTTPConnection

from sandlot_core.config import Config
from sandlot_core.key_ring import KeyRing
from sandlot_core.store.base import Store
from sandlot_gateway.api_keys import ApiKeys
from sandlot_gateway.executions import Executions
from sandlot_gateway.sandboxes import Sandboxes


@dataclass(frozen=True)
class Fleet:
    config: Config
    store: Store
    ring: KeyRing
    keys: ApiKeys
    is_ready: Callable[[], bool] = lambda: True
    shares_processes: bool = False
    """Whether callers are this user's processes on this machine, so that a sandbox can end with its maker."""


@dataclass(frozen=True)
class Tenant:
    fleet: Fleet
    namespace: str
    base_url: str

    @property
    def sandboxes(self) -> Sandboxes:
        return Sandboxes(self.fleet.store, self.fleet.ring, self.namespace)

    @property
    def executions(self) -> Executions:
        return Executions(self.fleet.store, self.fleet.ring, self.namespace)


async def _tenant(connection: HTTPConnection) -> Tenant:
    return Tenant(connection.app.state.fleet, connection.state.namespace, str(connection.base_url).rstrip("/"))


Caller = Annotated[Tenant, Depends(_tenant)]
