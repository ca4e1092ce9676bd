"""The page that shows a sandbox's screen, and the socket behind it.

The page shares the API's origin, so all of its code comes from this package. The sandbox supplies only pixels.
"""

import asyncio
from pathlib import Path

from starlette.responses import Response
from starlette.websockets import WebSocket

from sandlot.connection import checked
from sandlot.errors import NotFoundError
from sandlot.models.browser import TypeText
from sandlot_core.guests.link import Link
from sandlot_core.resources.lifecycle import state_of
from sandlot_core.resources.objects import Object
from sandlot_gateway.forwarding import relay
from sandlot_gateway.services.browser import screen
from sandlot_protocol.constants import VNC_PORT
from sandlot_protocol.framing import CHUNK_BYTES

VIEWER = Path(__file__).with_name("viewer")
# Whatever a release of noVNC offers, the sandbox gets no way to the viewer's own clipboard.
NO_CLIPBOARD = "clipboard-read=(), clipboard-write=()"
_TYPES = {
    "index.html": "text/html",
    "viewer.css": "text/css",
    "viewer.js": "text/javascript",
    "remote-screen.js": "text/javascript",
    "novnc.js": "text/javascript",
    "novnc-licence.txt": "text/plain",
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'",
    "Permissions-Policy": NO_CLIPBOARD,
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def viewer_file(sandbox: Object, name: str) -> Response:
    """A header tells the page of a pause, which it would end if it connected again."""
    screen.require_browser(sandbox)
    if name not in _TYPES:
        raise NotFoundError("The viewer has no such file.")
    headers = {**_HEADERS, "Sandlot-Paused": "true" if state_of(sandbox).needs_waking else "false"}
    return Response((VIEWER / name).read_bytes(), headers=headers, media_type=_TYPES[name])


async def attach(link: Link, outer: WebSocket) -> None:
    """Binary frames are VNC's own. A text frame is typed, as VNC cannot do for more than a few foreign characters."""
    await screen.ready(link)
    async with link.guard():
        reader, writer = await asyncio.open_connection(sock=await link.tunnel(VNC_PORT), limit=CHUNK_BYTES)

        async def inward() -> None:
            while (message := await outer.receive())["type"] != "websocket.disconnect":
                if text := message.get("text"):
                    with checked():
                        typing = TypeText(text=text)
                    await screen.act(link, typing)
                else:
                    writer.write(message.get("bytes") or b"")
                    await writer.drain()

        async def outward() -> None:
            while chunk := await reader.read(CHUNK_BYTES):
                await outer.send_bytes(chunk)
            await outer.close()

        try:
            await outer.accept("binary" if "binary" in outer.scope.get("subprotocols", ()) else None)
            await relay.first_of(inward(), outward())
        finally:
            writer.transport.abort()
