"""A terminal over WebSocket: binary frames are its bytes, and text frames are JSON for its size and exit status."""

import asyncio
from contextlib import suppress

from starlette.websockets import WebSocket

from sandlot.errors import InvalidRequestError
from sandlot.models.terminal import Resize, TerminalEvent, TerminalRequest
from sandlot_core.guests.link import Link
from sandlot_gateway.forwarding import relay
from sandlot_protocol.client import REPLY_SECONDS
from sandlot_protocol.framing import Channel, Frame, parse_message
from sandlot_protocol.messages.terminal import OpenTerminal, TerminalExit, TerminalSize

_MAX_TEXT_CHARACTERS = 1024


async def attach(link: Link, outer: WebSocket, request: TerminalRequest) -> None:
    opening = OpenTerminal(
        rows=request.rows, cols=request.cols, shell=request.shell, cwd=request.cwd, venv=request.venv, term=request.term
    )
    async with link.guard(), link.guest.operation(opening) as (channel, _):
        await outer.accept()
        await relay.first_of(_inward(outer, channel), _outward(channel, outer))


async def _inward(outer: WebSocket, channel: Channel) -> None:
    while (frame := await outer.receive())["type"] != "websocket.disconnect":
        text = frame.get("text")
        sending = channel.send_data(frame["bytes"]) if text is None else channel.send_message(_size(text))
        try:
            # While this waits, nothing would notice the caller leave.
            with suppress(ConnectionError):  # The other direction tells why.
                async with asyncio.timeout(REPLY_SECONDS):
                    await sending
        except TimeoutError:
            raise InvalidRequestError("The program on the terminal does not read its input.") from None


def _size(text: str) -> TerminalSize:
    try:
        size = Resize.model_validate_json(text[:_MAX_TEXT_CHARACTERS])
    except ValueError:
        raise InvalidRequestError('Send keys as binary. Text is {"type":"resize","rows":24,"cols":80}.') from None
    return TerminalSize(rows=size.rows, cols=size.cols)


async def _outward(channel: Channel, outer: WebSocket) -> None:
    while (frame := await channel.receive())[0] is Frame.DATA:
        if frame[1]:
            await outer.send_bytes(frame[1])
    code = parse_message(TerminalExit, *frame).exit
    await outer.send_text(TerminalEvent(type="exit", exit_code=128 - code if code < 0 else code).model_dump_json())
    await outer.close()
