"""Chromium's DevTools endpoints, as a client outside the sandbox needs to see them."""

import asyncio
import json
import re
from typing import Any
from urllib.parse import quote

import pydantic_core
from starlette.websockets import WebSocket

from sandlot.errors import NotFoundError
from sandlot_core.guests.link import Link, UpstreamError
from sandlot_gateway.forwarding import relay
from sandlot_gateway.services.browser import screen
from sandlot_protocol.constants import CDP_PORT, DOWNLOADS
from sandlot_protocol.json_limits import check_complexity

# Chromium refuses any other name. It refuses an Origin too, so none of the caller's headers is passed on.
_HOST = f"localhost:{CDP_PORT}"
_TARGET = re.compile(r"/devtools/(browser|page)/[\w-]{1,128}", re.ASCII)
_DOWNLOAD_METHODS = ("Browser.setDownloadBehavior", "Page.setDownloadBehavior")
_SOCKET_URL = "webSocketDebuggerUrl"
_MAX_REPLY_BYTES = 8 * 1024 * 1024
_MAX_REPLY_PARTS = 100_000
_REPLY_SECONDS = 60


async def discover(link: Link, method: str, command: str, query: str, public_url: str) -> Any:
    """The answer to /json/COMMAND, with sockets that lie under `public_url`."""
    answer = await _ask(link, method, command, query)
    for entry in answer if isinstance(answer, list) else [answer]:
        if isinstance(entry, dict):
            entry.pop("devtoolsFrontendUrl", None)
            if path := _path_of(entry.pop(_SOCKET_URL, None)):
                # The browser's own id changes when it restarts, and the bare URL does not.
                entry[_SOCKET_URL] = public_url if path.startswith("/devtools/browser/") else public_url + path
    return answer


async def attach(link: Link, outer: WebSocket, path: str | None = None) -> None:
    """Join the caller to a target, or else to the browser itself."""
    if path is None:
        version = await _ask(link, "GET", "version")
        if not (path := _path_of(version.get(_SOCKET_URL) if isinstance(version, dict) else None)):
            raise UpstreamError("The sandbox's browser does not say where its DevTools socket is.")
    elif _TARGET.fullmatch(path):
        await screen.ready(link)
    else:
        raise NotFoundError("The browser has no such target.")
    async with link.guard(), relay.websocket(await link.tunnel(CDP_PORT), f"ws://{_HOST}{path}") as inner:
        await relay.join(outer, inner, keep_downloads_inside)


def keep_downloads_inside(text: str) -> str:
    """A client names a folder of its own machine, and Playwright has files named by their ids."""
    if "setDownloadBehavior" not in text:
        return text
    try:
        message = json.loads(text)
        if message["method"] in _DOWNLOAD_METHODS and message["params"]["behavior"] in ("allow", "allowAndName"):
            message["params"].update(behavior="allow", downloadPath=DOWNLOADS)
            return json.dumps(message)
    except (ValueError, LookupError, TypeError, RecursionError):
        pass  # Chromium says what is wrong with it.
    return text


async def _ask(link: Link, method: str, command: str, query: str = "") -> Any:
    await screen.ready(link)
    target = f"/json/{quote(command)}".rstrip("/") + (f"?{query}" if query else "")
    async with link.guard(), asyncio.timeout(_REPLY_SECONDS):
        tunnel = await link.tunnel(CDP_PORT)
        async with relay.http(tunnel, method, target.encode(), [(b"host", _HOST.encode())]) as reply:
            body = await reply.read(_MAX_REPLY_BYTES)
    words = body[:200].decode(errors="replace")
    if reply.status != 200:
        raise (NotFoundError if reply.status == 404 else UpstreamError)(f"The browser says: {words}")
    try:
        check_complexity(body, _MAX_REPLY_PARTS)
        # Written and read again, it has no half of a surrogate pair, which a page's title may hold.
        strict = json.dumps(json.loads(body.decode(errors="replace")), ensure_ascii=False, allow_nan=False)
        return pydantic_core.from_json(strict.encode(errors="replace"))
    except ValueError:
        return words


def _path_of(url: object) -> str | None:
    found = _TARGET.search(url) if isinstance(url, str) else None
    return found and found[0]
