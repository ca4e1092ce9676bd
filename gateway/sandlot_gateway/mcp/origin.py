"""Refuse an MCP request that another site's page sent, as the protocol requires of every server."""

from fastapi import Depends, Request

from sandlot.errors import SandlotError


class ForeignOriginError(SandlotError):
    code = "foreign_request"
    status = 403


async def _require_own_origin(request: Request) -> None:
    # A page cannot set this header, and it stays true behind a proxy that rewrites Host.
    if request.headers.get("sec-fetch-site") == "same-origin":
        return
    # Either scheme, since an Ingress may end TLS and not say so.
    host = request.headers.get("host", "").lower()
    own = {f"http://{host.removesuffix(':80')}", f"https://{host.removesuffix(':443')}"}
    if any(origin.lower() not in own for origin in request.headers.getlist("origin")):
        raise ForeignOriginError("MCP refuses a foreign Origin. Send none, or the gateway's own.")


OWN_ORIGIN = Depends(_require_own_origin)
