"""Let E2B's clients in: to the control plane with an API key, and to one sandbox with its token.

The two are separate applications, so no token reaches a route that is meant for a key.
"""

from functools import partial

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from sandlot.errors import AuthenticationError, SandlotError
from sandlot_gateway.auth import admission
from sandlot_gateway.auth.api_keys import ApiKey
from sandlot_gateway.auth.authentication import check_key
from sandlot_gateway.auth.context import Fleet
from sandlot_gateway.auth.ticket_gate import admit
from sandlot_gateway.compat.e2b import envelopes, tokens
from sandlot_gateway.compat.e2b.errors import NotSupportedError, failure

_ENVD_PORT, _INTERPRETER_PORT = "49983", "49999"


class E2bGate:
    def __init__(self, app: ASGIApp, fleet: Fleet) -> None:
        self._app = app
        self._fleet = fleet

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not scope["path"].startswith("/e2b/"):
            await self._app(scope, receive, send)
            return
        # Their routes are built at the first call, which keeps the gateway's start short.
        from sandlot_gateway.compat.e2b import apps

        headers, state = Headers(scope=scope), scope.setdefault("state", {})
        state["is_stream"] = headers.get("content-type") == envelopes.MEDIA_TYPE
        try:
            if "e2b-sandbox-id" in headers and "x-api-key" not in headers:
                state["sandbox"] = headers["e2b-sandbox-id"]
                key, app = await self._key_of_token(headers), apps.in_sandbox(scope["app"])
            else:
                key, app = await self._key(headers), apps.control_plane(scope["app"])
        except SandlotError as error:
            await failure(scope, error)(scope, receive, send)
            return
        await admission.serve(self._fleet, key, app, scope, receive, send, failure=partial(failure, scope))

    async def _key(self, headers: Headers) -> ApiKey:
        if not (given := headers.get("x-api-key")):
            raise AuthenticationError("This needs a Sandlot key in E2B_API_KEY, which is the header `X-API-KEY`.")
        return await check_key(self._fleet, given)

    async def _key_of_token(self, headers: Headers) -> ApiKey:
        if not (token := headers.get("x-access-token") or headers.get("e2b-traffic-access-token")):
            raise AuthenticationError("This needs the sandbox's token, from a create or a connect.")
        _, key = await admit(self._fleet, token, tokens.PURPOSE, headers["e2b-sandbox-id"])
        if headers.get("e2b-sandbox-port", _ENVD_PORT) not in (_ENVD_PORT, _INTERPRETER_PORT):
            raise NotSupportedError("A sandbox's own port at this address", "See docs/ports.md for how to reach one.")
        return key
