"""What one gateway serves, and the part of it that one caller may use."""

import math
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import Depends
from starlette.requests import HTTPConnection

from sandlot.models.sandboxes import SandboxInfo
from sandlot.models.templates import TemplateInfo
from sandlot.models.tenants import GvisorInfo
from sandlot.models.tickets import TicketInfo, TicketRequest, Urls
from sandlot_core.config import Config
from sandlot_core.key_ring import KeyRing
from sandlot_core.resources.ceilings import chart_source
from sandlot_core.resources.objects import TEMPLATE, Object, name_of, timestamp, uid_of
from sandlot_core.snapshots.stores.absent import AbsentStore
from sandlot_core.snapshots.stores.base import SnapshotStore
from sandlot_core.store.base import Store
from sandlot_gateway.auth.api_keys import ApiKeys
from sandlot_gateway.auth.ticket_labels import TicketLabel
from sandlot_gateway.auth.tickets import Ticket
from sandlot_gateway.limits.queue import RequestQueue
from sandlot_gateway.limits.usage import Usage
from sandlot_gateway.services import templates
from sandlot_gateway.services.executions import Executions
from sandlot_gateway.services.isolated_runs import IsolatedRuns
from sandlot_gateway.services.sandboxes import Sandboxes, describe
from sandlot_gateway.services.shared.runs import Pools
from sandlot_gateway.services.snapshots import Snapshots


@dataclass(frozen=True)
class Fleet:
    config: Config
    store: Store
    ring: KeyRing
    keys: ApiKeys
    is_ready: Callable[[], bool] = lambda: True
    shares_processes: bool = False
    """Whether callers are this user's processes on this machine, so that a sandbox can end with its maker."""
    previews: str = ""
    """Where callers reach previews: a URL, or `:PORT` on the host by which they reach the API."""
    tcp_url: str = ""
    """Where clients that know only TCP reach a gateway that the SDK calls on a Unix socket."""
    tls_previews: str = ""
    """In place of `previews`, for callers that use HTTPS."""
    preview_domain: str = ""
    """With it, each preview has a host of its own under it, with the scheme and port of `previews`."""
    is_on_cluster: bool = False
    gvisor: GvisorInfo | None = None
    template_source: Callable[[str], str] = chart_source
    pools: Pools = field(default_factory=Pools)
    snapshot_store: SnapshotStore = field(default_factory=AbsentStore)

    @cached_property
    def usage(self) -> dict[str, Usage]:
        return {tenant.namespace: Usage(tenant, self.store.cache) for tenant in self.config.tenants}

    @cached_property
    def queues(self) -> dict[str, RequestQueue]:
        return {namespace: RequestQueue(usage) for namespace, usage in self.usage.items()}


@dataclass(frozen=True)
class Tenant:
    fleet: Fleet
    namespace: str
    key_id: str
    base_url: str
    until: float = math.inf
    """When the caller's own ticket expires. One that it asks for lasts no longer."""

    @property
    def sandboxes(self) -> Sandboxes:
        fleet, creating = self.fleet, self.fleet.usage[self.namespace].creating
        return Sandboxes(fleet.store, fleet.ring, self.namespace, creating, fleet.template_source)

    @property
    def snapshots(self) -> Snapshots:
        return Snapshots(self.fleet.store, self.fleet.ring, self.namespace, self.fleet.usage[self.namespace].creating)

    @property
    def executions(self) -> Executions:
        return Executions(self.fleet.store, self.fleet.ring, self.namespace, self.fleet.usage[self.namespace].creating)

    def isolated_runs(self, wait: float | None = None) -> IsolatedRuns:
        return IsolatedRuns(self.sandboxes, self.fleet.pools, wait)

    def templates(self) -> dict[str, TemplateInfo]:
        """In order of name."""
        found = sorted(self.fleet.store.cache.all(TEMPLATE, self.namespace), key=name_of)
        return {name_of(template): templates.describe(template) for template in found}

    def owner(self, pid: int | None) -> int | None:
        """The process with which a new sandbox is to end."""
        return pid if self.fleet.shares_processes else None

    def describe(self, sandbox: Object) -> SandboxInfo:
        name, info = name_of(sandbox), describe(sandbox)
        base = f"{self.base_url}/s/{name}"
        info.urls = Urls(api=f"{self.base_url}/api/v1/sandboxes/{name}", base=base, mcp=f"{base}/mcp")
        if info.browser:
            info.urls.cdp = self.ticket(sandbox, TicketRequest(purpose="cdp")).url
            info.urls.vnc = self.ticket(sandbox, TicketRequest(purpose="vnc")).url
        return info

    def ticket(self, sandbox: Object, request: TicketRequest) -> TicketInfo:
        name, purpose = name_of(sandbox), request.purpose
        expires = math.ceil(min(time.time() + request.ttl_seconds, self.until))
        ticket = Ticket(self.namespace, name, uid_of(sandbox), purpose, request.port or 0, self.key_id, expires)
        text = ticket.signed(self.fleet.ring)
        if purpose == "preview" and self.fleet.preview_domain:
            label = TicketLabel.of(ticket).signed(self.fleet.ring)
            url = f"{urlsplit(self._previews_url()).scheme}://{label}.{self.preview_domain_and_port}/"
        elif purpose == "preview":
            url = f"{self._previews_url()}/p/{text}/"
        else:
            base = self.base_url.replace("http", "ws", 1) if purpose in ("cdp", "terminal") else self.base_url
            url = f"{base}/s/{name}/t/{text}/{purpose}{'/' * (purpose == 'vnc')}"
        return TicketInfo(url=url, expires_at=timestamp(expires))

    @property
    def preview_domain_and_port(self) -> str:
        """What follows the label in a preview's host. As a browser does, it leaves out the scheme's own port."""
        url = urlsplit(self._previews_url())
        is_default = url.port in (None, 443 if url.scheme == "https" else 80)
        return self.fleet.preview_domain + ("" if is_default else f":{url.port}")

    def _previews_url(self) -> str:
        previews = (self.base_url.startswith("https:") and self.fleet.tls_previews) or self.fleet.previews
        return re.sub(r":\d+$", "", self.base_url) + previews if previews.startswith(":") else previews.rstrip("/")


async def tenant_of(connection: HTTPConnection) -> Tenant:
    fleet: Fleet = connection.app.state.fleet
    base_url = fleet.tcp_url or re.sub("^ws", "http", str(connection.base_url).rstrip("/"))
    state = connection.state
    return Tenant(fleet, state.namespace, state.key_id, base_url, getattr(state, "ticket_expires", math.inf))


Caller = Annotated[Tenant, Depends(tenant_of)]
