"""Let E2B's clients in: to the control plane with an API key, to a sandbox with its token, to a file with a signature.

The first two are separate applications, so no token reaches a route that is meant for a key.
"""

import re
from functools import partial
from urllib.parse import urlencode

from starlette.datastructures import Headers, QueryParams
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sandlot.errors import AuthenticationError, SandlotError
from sandlot_gateway.auth import admission
from sandlot_gateway.auth.api_keys import ApiKey
from sandlot_gateway.auth.authentication import check_key
from sandlot_gateway.auth.context import Fleet
from sandlot_gateway.auth.ticket_gate import admit, key_of
from sandlot_gateway.auth.tickets import Ticket
from sandlot_gateway.compat.e2b import envelopes, hosts, tokens
from sandlot_gateway.compat.e2b.early_refusals import after_the_body
from sandlot_gateway.compat.e2b.errors import NotSupportedError, failure
from sandlot_gateway.compat.e2b.signatures import Signed, Signers

_ID_IN_PATH = re.compile(r"(?<=/sandboxes/)[^/]+")
# The SDKs leave the prefix out of a signed URL.
_SIGNED_PATHS = ("/files", "/e2b/files")
# Pages of any origin are given these URLs, and one that has no signature gains nothing.
_ANY_ORIGIN = (b"access-control-allow-origin", b"*")
_PREFLIGHT = {"Access-Control-Allow-Methods": "GET, POST", "Access-Control-Allow-Headers": "*"}


class E2bGate:
    def __init__(self, app: ASGIApp, fleet: Fleet) -> None:
        self._app = app
        self._fleet = fleet
        self._signers = Signers(fleet)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (
            scope["type"] == "http"
            and scope["path"] in _SIGNED_PATHS
            and "signature" in QueryParams(scope["query_string"])
        ):
            await self._serve_signed(scope, receive, partial(_send_to_any_origin, send))
            return
        if scope["type"] != "http" or not scope["path"].startswith("/e2b/"):
            await self._app(scope, receive, send)
            return
        # Their routes are built at the first call, which keeps the gateway's start short.
        from sandlot_gateway.compat.e2b import apps

        receive, send = after_the_body(receive, send)
        headers, state = Headers(scope=scope), scope.setdefault("state", {})
        state["is_stream"] = headers.get("content-type") == envelopes.MEDIA_TYPE
        try:
            if "e2b-sandbox-id" in headers and "x-api-key" not in headers:
                state["sandbox"] = headers["e2b-sandbox-id"]  # An error's status depends on whether it is set.
                state["sandbox"], key = await self._admit_token(headers)
                app = apps.in_sandbox(scope["app"])
            else:
                key, app = await self._key(headers), apps.control_plane(scope["app"])
                # The routes take names, so an id's secret reaches no message and no log.
                scope["path"] = _ID_IN_PATH.sub(
                    lambda found: hosts.name_in(found[0], self._fleet, key.namespace), scope["path"], count=1
                )
        except SandlotError as error:
            await failure(scope, error)(scope, receive, send)
            return
        await admission.serve(self._fleet, key, app, scope, receive, send, failure=partial(failure, scope))

    async def _serve_signed(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] == "OPTIONS":
            await Response(status_code=204, headers=_PREFLIGHT)(scope, receive, send)
            return
        try:
            signed = Signed.read(scope["method"], QueryParams(scope["query_string"]))
            ticket, key = await admit(self._fleet, await self._signers.token_of(signed), tokens.PURPOSE)
        except SandlotError as error:
            await failure(scope, error)(scope, receive, send)
            return
        from sandlot_gateway.compat.e2b import apps

        # The route sees only what was signed.
        scope.update(path="/e2b/files", query_string=urlencode({"path": signed.path, "username": signed.user}).encode())
        scope.setdefault("state", {})["sandbox"] = ticket.sandbox
        app = apps.in_sandbox(scope["app"])
        await admission.serve(self._fleet, key, app, scope, receive, send, failure=partial(failure, scope))

    async def _key(self, headers: Headers) -> ApiKey:
        if not (given := headers.get("x-api-key")):
            raise AuthenticationError("This needs a Sandlot key in E2B_API_KEY, which is the header `X-API-KEY`.")
        return await check_key(self._fleet, given)

    async def _admit_token(self, headers: Headers) -> tuple[str, ApiKey]:
        """The sandbox's name, and the key that the token came from."""
        if not (token := headers.get("x-access-token") or headers.get("e2b-traffic-access-token")):
            raise AuthenticationError("This needs the sandbox's token, from a create or a connect.")
        ticket = Ticket.read(token, self._fleet.ring)
        name = hosts.name_in(headers["e2b-sandbox-id"], self._fleet, ticket.namespace)
        key = await key_of(self._fleet, ticket, tokens.PURPOSE, name)
        if headers.get("e2b-sandbox-port") not in (None, *hosts.OWN_PORTS):
            raise NotSupportedError("A sandbox's own port at this address", "See docs/ports.md for how to reach one.")
        return name, key


async def _send_to_any_origin(send: Send, message: Message) -> None:
    if message["type"] == "http.response.start":
        message = {**message, "headers": [*message.get("headers", ()), _ANY_ORIGIN]}
    await send(message)
