"""URLs for clients that can send no header."""

from sandlot.models.tickets import TicketInfo, TicketRequest
from sandlot_gateway.auth.context import Caller
from sandlot_gateway.server import routing

router = routing.router("/api/v1/sandboxes/{name}", "Sandboxes")


@router.post("/tickets", status_code=201)
async def create_ticket(name: str, request: TicketRequest, caller: Caller) -> TicketInfo:
    """Anyone who has the URL can use it, until it expires or this API key is revoked."""
    return caller.ticket(await caller.sandboxes.get(name), request)
