"""A sandbox's terminals."""

from fastapi import APIRouter, WebSocket

from sandlot.connection import checked
from sandlot.models.terminal import TerminalRequest
from sandlot_gateway.api.parameters import Linked
from sandlot_gateway.forwarding import relay, terminal

router = APIRouter()


@router.websocket("/s/{name}/terminal")
async def open_terminal(socket: WebSocket, link: Linked) -> None:
    with checked():
        request = TerminalRequest.model_validate(dict(socket.query_params))
    async with relay.closing_on_error(socket):
        await terminal.attach(link, socket, request)
