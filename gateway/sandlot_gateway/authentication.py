"""Let no request in without a key. This sits in front of the router, so a new route is closed by default."""

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from sandlot.errors import AuthenticationError, GatewayError, SandlotError
from sandlot_gateway.context import Fleet
from sandlot_gateway.problems import problem

PUBLIC_PATHS = frozenset({"/healthz", "/readyz", "/docs", "/openapi.json"})


class Authentication:
    def __init__(self, app: ASGIApp, fleet: Fleet) -> None:
        self._app = app
        self._fleet = fleet

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan" and scope["path"] not in PUBLIC_PATHS:
            try:
                scope.setdefault("state", {})["namespace"] = await self._namespace(Headers(scope=scope))
            except SandlotError as error:
                await problem(error)(scope, receive, send)
                return
        await self._app(scope, receive, send)

    async def _namespace(self, headers: Headers) -> str:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not given.strip():
            raise AuthenticationError("This needs an API key, in the header `Authorization: Bearer KEY`.")
        key = await self._fleet.keys.check(given.strip())
        if not key or key.namespace not in self._fleet.config.namespaces:
            raise AuthenticationError("This API key is wrong, or has been revoked.")
        if not self._fleet.is_ready():
            raise GatewayError("The gateway is starting.")
        return key.namespace
