"""Let no request in without a key. This sits in front of the router, so a new route is closed by default."""

import base64
import re
from contextlib import suppress

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from sandlot.errors import AuthenticationError, SandlotError
from sandlot_gateway.auth import admission, queued_route
from sandlot_gateway.auth.api_keys import ApiKey, ApiKeys
from sandlot_gateway.auth.context import Fleet
from sandlot_gateway.auth.ticket_gate import is_ticketed, refuse_until_ready
from sandlot_gateway.console import routes as console
from sandlot_gateway.server.problems import problem

PUBLIC_PATHS = frozenset({"/healthz", "/readyz", "/metrics", "/openapi.json", *console.PATHS})
# A shorter key, such as "test", can be part of any header or URL by chance.
_DISTINCT_KEY_LENGTH = 16


class Authentication:
    def __init__(self, app: ASGIApp, fleet: Fleet) -> None:
        self._app = app
        self._fleet = fleet

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or scope["path"] in PUBLIC_PATHS or is_ticketed(scope):
            await self._app(scope, receive, send)
            return
        is_queued = scope["path"] == queued_route.PATH
        try:
            key = await self._key(Headers(scope=scope), allow_basic=is_queued or scope["path"].startswith("/s/"))
        except SandlotError as error:
            await (queued_route.failure if is_queued else problem)(error)(scope, receive, send)
        else:
            await admission.serve(self._fleet, key, self._app, scope, receive, send)

    async def _key(self, headers: Headers, *, allow_basic: bool) -> ApiKey:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        # Some clients take only a URL, and make this of its user:key@. A browser would resend it for any page.
        if scheme.lower() == "basic" and allow_basic and not {"origin", "sec-fetch-site"} & set(headers):
            with suppress(ValueError):
                scheme, given = "bearer", base64.b64decode(given).decode().rpartition(":")[2]
        if scheme.lower() != "bearer" or not given.strip():
            in_url = " Or put `x:KEY@` before the URL's host." * allow_basic
            raise AuthenticationError(f"This needs an API key, in the header `Authorization: Bearer KEY`.{in_url}")
        return await check_key(self._fleet, given)


async def check_key(fleet: Fleet, text: str) -> ApiKey:
    key = await fleet.keys.check(text.strip())
    if not key or key.namespace not in fleet.config.namespaces:
        raise AuthenticationError("This API key is wrong, or has been revoked or has expired.")
    refuse_until_ready(fleet)
    return key


def holds_key(keys: ApiKeys, header: bytes, value: bytes) -> bool:
    """Whether a header's value, or with no `header` a URL, would tell its reader an API key."""
    text = value.decode("latin-1")
    if header != b"authorization":
        return any(len(key) >= _DISTINCT_KEY_LENGTH for key in keys.found_in(text))
    if "sandlot_" in text:
        return True
    scheme, _, given = text.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            text += " " + base64.b64decode(given).decode(errors="replace")
    return any(
        len(key) >= _DISTINCT_KEY_LENGTH or re.search(rf"(?<![\w-]){re.escape(key)}(?![\w-])", text)
        for key in keys.found_in(text)
    )
