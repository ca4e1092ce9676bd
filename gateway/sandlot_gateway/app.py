"""The gateway as two ASGI applications: the API, and previews."""

import asyncio
import warnings
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from fastapi import FastAPI
from pydantic.warnings import UnsupportedFieldAttributeWarning
from starlette.types import ASGIApp

import sandlot
from sandlot.errors import GatewayError
from sandlot_gateway.api import examples
from sandlot_gateway.api import routes as api_routes
from sandlot_gateway.auth.authentication import PUBLIC_PATHS, Authentication
from sandlot_gateway.auth.context import Fleet
from sandlot_gateway.auth.loopback import LoopbackOnly
from sandlot_gateway.auth.ticket_gate import TicketGate
from sandlot_gateway.compat import aio, cua, pybox
from sandlot_gateway.compat.e2b import hosts as e2b_hosts
from sandlot_gateway.compat.e2b.gate import E2bGate
from sandlot_gateway.compat.fusion import route as fusion
from sandlot_gateway.compat.root_sandbox import SingleSandbox
from sandlot_gateway.console import routes as console_routes
from sandlot_gateway.mcp import routes as mcp_routes
from sandlot_gateway.previews.app import Previews
from sandlot_gateway.previews.hosts import TicketHosts
from sandlot_gateway.server import metrics, problems
from sandlot_gateway.server.request_audit import RequestAudit
from sandlot_gateway.server.request_ids import RequestIds
from sandlot_gateway.services.fresh_runs import sweep_receipts
from sandlot_protocol.tasks import spawn


class _Gateway(FastAPI):
    def build_middleware_stack(self) -> ASGIApp:
        """`add_middleware` would put it behind the part that answers 500."""
        return RequestIds(super().build_middleware_stack())

    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        document["components"]["schemas"]["Problem"] = problems.Problem.model_json_schema()
        document["components"]["securitySchemes"] = {"apiKey": {"type": "http", "scheme": "bearer"}}
        for path, operations in document["paths"].items():
            for operation in operations.values():
                operation["security"] = [] if self.state.is_keyless or path in PUBLIC_PATHS else [{"apiKey": []}]
                examples.add_to(operation)
        return document


def create_app(fleet: Fleet, *, keyless_namespace: str | None = None) -> FastAPI:
    """With `keyless_namespace`, every caller is that tenant, so the application must be served on loopback only."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        tasks = [
            spawn("API keys", fleet.keys.follow()),
            spawn("run receipts", sweep_receipts(fleet.store, fleet.config.namespaces)),
        ]
        with metrics.exporting(fleet.usage):
            yield
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)

    # FastAPI silences this while it wraps a body's model, but ours are built later, at first use.
    warnings.filterwarnings("ignore", category=UnsupportedFieldAttributeWarning)
    app = _Gateway(
        title="Sandlot",
        summary="Run untrusted code in gVisor sandboxes.",
        version=sandlot.__version__,
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.fleet = fleet
    app.state.is_keyless = bool(keyless_namespace)
    # The last that is added sees a request first.
    app.add_middleware(TicketGate, fleet=fleet)
    if keyless_namespace:
        app.add_middleware(SingleSandbox, fleet=fleet, namespace=keyless_namespace)
        app.add_middleware(LoopbackOnly, fleet=fleet, namespace=keyless_namespace)
    else:
        app.add_middleware(Authentication, fleet=fleet)
    app.add_middleware(E2bGate, fleet=fleet)
    app.add_middleware(RequestAudit)
    problems.install(app)
    for module in (api_routes, aio, cua, pybox, fusion, console_routes, mcp_routes):
        app.include_router(module.router)

    @app.get("/healthz", tags=["Probes"])
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/readyz", tags=["Probes"])
    async def readiness() -> dict[str, str]:
        """It fails while a watch is dead. It passes while the API server is down, since calls to sandboxes go on."""
        if not fleet.is_ready():
            raise GatewayError("The gateway has not read its resources yet, or a watch has died. See its log.")
        return {"status": "ok"}

    return app


def create_previews(fleet: Fleet) -> ASGIApp:
    """For a listener of its own."""
    host_gates = (TicketHosts(fleet), partial(e2b_hosts.admit, fleet)) if fleet.preview_domain else ()
    return Previews(fleet, *host_gates)
