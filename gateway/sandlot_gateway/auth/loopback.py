"""Stands in for Authentication on a gateway with no key: this machine's programs get in, and web pages do not.

A browser on this machine reaches loopback too, on behalf of any page, and our routes take the "simple" requests
that it sends without asking first. But it names the page in headers that the page cannot change.
"""

import ipaddress
import re

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from sandlot.errors import SandlotError
from sandlot_gateway.auth import admission
from sandlot_gateway.auth.api_keys import LOCAL_KEY_ID, ApiKey
from sandlot_gateway.auth.context import Fleet
from sandlot_gateway.auth.ticket_gate import is_ticketed
from sandlot_gateway.server.problems import problem

_HOST = re.compile(r"(?:\[([0-9a-f:]+)\]|([a-z0-9.]+))(?::[0-9]{1,5})?")


def is_loopback(host: str) -> bool:
    """No other name counts, whatever it resolves to: its owner could point it here after serving a page from it."""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class LoopbackOnly:
    def __init__(self, app: ASGIApp, fleet: Fleet, namespace: str) -> None:
        self._app = app
        self._fleet = fleet
        self._key = ApiKey(name=LOCAL_KEY_ID, namespace=namespace)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            if header := _foreign_header(Headers(scope=scope)):
                detail = f"This gateway has no key, so it refuses a foreign {header}. Call it as localhost."
                await problem(SandlotError(detail, code="foreign_request"), 403)(scope, receive, send)
                return
            if not is_ticketed(scope):
                await admission.serve(self._fleet, self._key, self._app, scope, receive, send)
                return
        await self._app(scope, receive, send)


def _foreign_header(headers: Headers) -> str | None:
    host = ",".join(headers.getlist("host")).lower()
    if not (match := _HOST.fullmatch(host)) or not is_loopback(match[1] or match[2]):
        return "Host"
    # A page on another of this machine's ports is foreign too.
    if any(origin.lower() != f"http://{host}" for origin in headers.getlist("origin")):
        return "Origin"
    # A GET for an image or a script carries no Origin.
    if any(site not in ("same-origin", "none") for site in headers.getlist("sec-fetch-site")):
        return "Sec-Fetch-Site"
    return None
