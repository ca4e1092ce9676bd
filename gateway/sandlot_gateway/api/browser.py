"""A sandbox's browser: its screen over the API, and CDP and VNC for the clients that speak them."""

import json
import re

from fastapi import APIRouter, Request, Response, WebSocket
from fastapi.responses import RedirectResponse

from sandlot.models.browser import Actions, BrowserInfo, Point
from sandlot.models.tickets import TicketRequest
from sandlot_gateway.api.parameters import Linked
from sandlot_gateway.auth.context import Caller
from sandlot_gateway.forwarding import cdp, relay, vnc
from sandlot_gateway.server import routing
from sandlot_gateway.services.browser import screen

_api = routing.router("/api/v1/sandboxes/{name}/browser", "Browser")
_clients = APIRouter(prefix="/s/{name}", include_in_schema=False)
_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}
_PNG = {"content": {"image/png": {"schema": {"type": "string", "format": "binary"}}}}


@_api.get("")
async def read_browser(link: Linked) -> BrowserInfo:
    """Waits for a browser that is starting."""
    return await screen.info(link)


@_api.get("/screenshot", response_class=Response, responses={200: _PNG})
async def take_screenshot(link: Linked) -> Response:
    """The whole screen."""
    return Response(await screen.screenshot(link), headers=_HEADERS, media_type="image/png")


@_api.post("/actions")
async def perform_actions(body: Actions, link: Linked, request: Request) -> Point:
    """Work the mouse and keyboard. Answers with where the mouse is."""
    await routing.while_connected(request.receive, screen.act(link, *body.actions))
    return await screen.cursor(link)


@_clients.get("/cdp/json")
@_clients.api_route("/cdp/json/{command:path}", methods=["GET", "PUT"])
async def discover_targets(name: str, link: Linked, caller: Caller, request: Request) -> Response:
    if prefix := getattr(request.state, "ticket_prefix", None):
        # A new ticket would outlive the one that asked for it.
        url = f"{re.sub('^http', 'ws', caller.base_url)}{prefix}/cdp"
    else:
        url = caller.ticket(await caller.sandboxes.get(name), TicketRequest(purpose="cdp")).url
    command, query = request.path_params.get("command", ""), request.scope["query_string"].decode("latin-1")
    answer = await cdp.discover(link, request.method, command, query, url)
    return Response(json.dumps(answer), headers=_HEADERS, media_type="application/json")


@_clients.websocket("/cdp")
@_clients.websocket("/cdp/")
async def attach_to_browser(socket: WebSocket, link: Linked) -> None:
    async with relay.closing_on_error(socket):
        await cdp.attach(link, socket)


@_clients.websocket("/cdp/devtools/{target:path}")
async def attach_to_target(socket: WebSocket, target: str, link: Linked) -> None:
    async with relay.closing_on_error(socket):
        await cdp.attach(link, socket, f"/devtools/{target}")


@_clients.get("/vnc")
async def find_viewer() -> Response:
    """The address is relative, so that it keeps its ticket."""
    return RedirectResponse("vnc/")


@_clients.get("/vnc/{file:path}")
async def read_viewer(name: str, file: str, caller: Caller) -> Response:
    return vnc.viewer_file(await caller.sandboxes.living(name), file or "index.html")


@_clients.websocket("/vnc/websocket")
async def attach_to_screen(socket: WebSocket, link: Linked) -> None:
    async with relay.closing_on_error(socket):
        await vnc.attach(link, socket)


router = APIRouter()
router.include_router(_api)
router.include_router(_clients)
