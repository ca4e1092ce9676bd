"""Previews: any port inside a sandbox, at /p/TICKET/, or with a preview domain at the root of its own host.

This application has a listener of its own, so that a sandbox's pages never share an origin with the API's.
"""

import html
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from urllib.parse import unquote_to_bytes, urlsplit

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket

from sandlot.errors import AuthenticationError, InvalidRequestError, SandlotError
from sandlot_core import audit
from sandlot_core.guests.link import Link, UpstreamError, status_of
from sandlot_gateway.auth import admission, ticket_gate
from sandlot_gateway.auth.api_keys import ApiKey
from sandlot_gateway.auth.authentication import holds_key
from sandlot_gateway.auth.context import Fleet
from sandlot_gateway.auth.tickets import Ticket
from sandlot_gateway.forwarding import relay
from sandlot_gateway.previews.headers import PreviewHeaders
from sandlot_gateway.previews.hosts import HostGate, label_in
from sandlot_gateway.server import request_ids, routing
from sandlot_gateway.server.problems import problem
from sandlot_gateway.server.request_audit import RequestAudit
from sandlot_gateway.services.sandboxes import Sandboxes

_PATH = re.compile(r"(/p/([\w-]+))(/.*)?", re.ASCII | re.DOTALL)
_ERROR_PAGE = """<!DOCTYPE html>
<html lang="en">
<meta name="color-scheme" content="light dark">
<meta name="viewport" content="width=device-width">
<title>{title}</title>
<body style="font: 1rem/1.5 system-ui, sans-serif; max-width: 38rem; margin: 4rem auto">
<h1>{title}</h1>
<p>{detail}</p>
"""


class _LostInPause(SandlotError):
    code, status = "port_closed", 502


class Previews:
    def __init__(self, fleet: Fleet, *host_gates: HostGate) -> None:
        self._fleet = fleet
        self._host_gates = host_gates

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request_ids.assign(scope)
        # The audit log and the limits treat some of the API's paths specially, and a sandbox's app may have them too.
        await RequestAudit(self._answer)({**scope, "path": "/p"}, receive, send)

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        audit.note(action="visit_preview")
        try:
            await self._route(scope, receive, send)
        except SandlotError as error:
            await _failure(scope, error)(scope, receive, send)

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["raw_path"].decode("latin-1")
        query = "?" + scope["query_string"].decode("latin-1") if scope["query_string"] else ""
        # The host comes first, or a path could bring another sandbox's page into this one's origin.
        if admitted := await self._admit_host(Headers(scope=scope)):
            prefix = ""
        elif (match := _PATH.fullmatch(path)) and match[3]:
            prefix, admitted = match[1], await ticket_gate.admit(self._fleet, match[2], "preview")
        else:
            home = f"{path}/" if match else _referring_prefix(scope) + path
            await RedirectResponse(home + query, 307, {"Cache-Control": "no-store"})(scope, receive, send)
            return
        ticket, key = admitted
        audit.note(port=ticket.port)
        target = path.removeprefix(prefix) + query
        if holds_key(self._fleet.keys, b"", unquote_to_bytes(target.encode("latin-1"))):
            raise InvalidRequestError("This URL holds an API key, which a sandbox must not see. A preview needs none.")

        async def pass_on(scope: Scope, receive: Receive, send: Send) -> None:
            sandboxes, link = Sandboxes(self._fleet.store, self._fleet.ring, ticket.namespace), None
            # A client that sends its API key everywhere must not hand it to a sandbox.
            headers = [header for header in scope["headers"] if not holds_key(self._fleet.keys, *header)]
            translation = _translation(scope, prefix, ticket)
            try:
                link = await sandboxes.link(ticket.sandbox)
                proxied = _ProxiedRequest({**scope, "headers": headers}, receive, link, translation, target)
                await (proxied.websocket if scope["type"] == "websocket" else proxied.http)(send)
            except SandlotError as error:
                if link and error.code != "port_closed":
                    raise  # The reply may have begun.
                was_paused = link and status_of(await sandboxes.get(ticket.sandbox)).wakes
                await _failure(scope, _lost_in_pause(ticket) if was_paused else error)(scope, receive, send)

        await admission.serve(self._fleet, key, pass_on, scope, receive, send, until=ticket.expires)

    async def _admit_host(self, headers: Headers) -> tuple[Ticket, ApiKey] | None:
        if label := label_in(headers.get("host", ""), self._fleet.preview_domain):
            for gate in self._host_gates:
                if admitted := await gate(label, headers):
                    return admitted
        return None


def _translation(scope: Scope, prefix: str, ticket: Ticket) -> PreviewHeaders:
    scheme = b"https" if scope["scheme"] in ("https", "wss") else b"http"
    return PreviewHeaders(scheme, Headers(scope=scope).get("host", "").encode("latin-1"), prefix.encode(), ticket.port)


def _lost_in_pause(ticket: Ticket) -> SandlotError:
    return _LostInPause(
        f'Nothing listens on port {ticket.port}. Sandbox "{ticket.sandbox}" was paused, and is awake again with its '
        "files, but a server that was running then did not survive the pause. Start it again, and this URL will work."
    )


def _failure(scope: Scope, error: SandlotError) -> Response:
    """A page for a browser, and a problem document for a program."""
    if scope["type"] != "http" or "text/html" not in Headers(scope=scope).get("accept", ""):
        return problem(error)
    audit.note(problem=error.code)
    title = "The server did not survive the pause" if isinstance(error, _LostInPause) else "This preview is unavailable"
    page = _ERROR_PAGE.format(title=title, detail=html.escape(str(error)))
    return HTMLResponse(page, error.status, {"Cache-Control": "no-store"})


def _referring_prefix(scope: Scope) -> str:
    """A page that asks for /app.js means its own, and its browser says which page that was."""
    with suppress(ValueError):
        if scope["type"] == "http" and (
            page := _PATH.fullmatch(urlsplit(Headers(scope=scope).get("referer", "")).path)
        ):
            return page[1]
    raise AuthenticationError("This is the previews' port. Its URLs come from a sandbox's `tickets` route.")


class _ProxiedRequest:
    def __init__(self, scope: Scope, receive: Receive, link: Link, translation: PreviewHeaders, target: str) -> None:
        self._scope = scope
        self._receive = receive
        self._link = link
        self._translation = translation
        self._port = translation.port
        self._host = translation.local_host
        self._headers = translation.inward(scope["headers"])
        self._target = target

    async def http(self, send: Send) -> None:
        request = Request(self._scope, self._receive)
        with suppress(ClientDisconnect):
            await routing.with_body_while_connected(request, lambda body: self._exchange(body, send))

    async def _exchange(self, body: AsyncIterator[bytes], send: Send) -> None:
        headers = [(b"host", self._host), (b"connection", b"close"), *self._headers]
        request = self._scope["method"], self._target.encode("latin-1"), headers, body
        async with self._link.guard(), relay.http(await self._link.tunnel(self._port), *request) as reply:
            if reply.status > 599:
                raise UpstreamError(f"The server in the sandbox answered with the status {reply.status}.")
            outward = self._translation.outward(reply.status, reply.headers)
            await send({"type": "http.response.start", "status": reply.status, "headers": outward})
            async for chunk in reply.body:
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
            await send({"type": "http.response.body"})

    async def websocket(self, send: Send) -> None:
        outer = WebSocket(self._scope, self._receive, send)
        headers = [
            (name.decode("latin-1"), value.decode("latin-1"))
            for name, value in self._headers
            if not name.startswith(b"sec-websocket-")
        ]
        # The header is gone if it held a key.
        protocols = self._scope["subprotocols"] if "sec-websocket-protocol" in outer.headers else []
        opening = f"ws://{self._host.decode()}{self._target}", headers, protocols
        async with (
            relay.closing_on_error(outer),
            self._link.guard(),
            relay.websocket(await self._link.tunnel(self._port), *opening) as inner,
        ):
            await relay.join(outer, inner)
