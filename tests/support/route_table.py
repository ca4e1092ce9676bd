"""The gateway's routes, read from the application itself, so that a new one is tested with no list to keep."""

from typing import NamedTuple
from unittest.mock import MagicMock

from fastapi import FastAPI
from fastapi.routing import iter_route_contexts
from starlette.routing import WebSocketRoute

from sandlot_gateway.app import create_app
from sandlot_gateway.compat.aio.app import app_for
from sandlot_gateway.compat.e2b import apps as e2b

WEBSOCKET = "WEBSOCKET"


class Route(NamedTuple):
    method: str
    path: str
    operation: dict
    """What the OpenAPI document says of it, if anything."""
    schemas: dict


def applications() -> dict[str, FastAPI]:
    """They serve nothing, so they need no fleet."""
    own = create_app(MagicMock())
    return {"own": own, "aio": app_for(own), "e2b": e2b.control_plane(own), "envd": e2b.in_sandbox(own)}


def routes(*names: str) -> list[Route]:
    found = []
    for app in map(applications().get, names):
        document = app.openapi()
        for route in iter_route_contexts(app.routes):
            is_socket = isinstance(route.original_route, WebSocketRoute)
            for method in [WEBSOCKET] if is_socket else sorted(route.methods or ["GET"]):
                operation = document["paths"].get(route.path_format, {}).get(method.lower(), {})
                found.append(Route(method, route.path_format, operation, document["components"]["schemas"]))
    return found
