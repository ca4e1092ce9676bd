"""Serves a store over HTTP, so that pods on any node can use a volume that only one node can mount."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.typedefs import Handler

from sandlot_core.key_ring import KeyRing
from sandlot_core.snapshots.stores.base import NotStored, SnapshotStore, StoreFailed
from sandlot_core.snapshots.stores.names import is_name
from sandlot_core.snapshots.stores.volume_tokens import is_authorized

# An operator whose node has died never closes its connection.
_SILENCE_SECONDS = 600
_STORE = web.AppKey("store", SnapshotStore)
_log = logging.getLogger(__name__)


@asynccontextmanager
async def serving(
    store: SnapshotStore, ring: KeyRing, listener: socket.socket, drain_seconds: float
) -> AsyncIterator[None]:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not is_authorized(ring, request.headers.get("Authorization", "")):
            raise web.HTTPUnauthorized(text="The store of snapshots does not know the operator's key.")
        if not all(map(is_name, request.match_info.values())):
            raise web.HTTPBadRequest(text="That is not a name that the store of snapshots takes.")
        try:
            return await handler(request)
        except NotStored as error:
            raise web.HTTPGone(text=str(error)) from None
        except StoreFailed as error:
            _log.warning("%s", error)
            raise web.HTTPInsufficientStorage(text=str(error)) from None

    app = web.Application(middlewares=[guard])
    app[_STORE] = store
    one = "/v1/{namespace}/{name}"
    # Not PUT, which a client may send again by itself, with what is left of the body.
    app.add_routes([web.post(one, _put), web.get(one, _get), web.delete(one, _delete)])
    app.add_routes([web.get("/v1/{namespace}", _sizes), web.get("/v1/", _free_bytes)])
    # aiohttp waits this long twice, and takes 0 for no limit.
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=max(drain_seconds / 2, 0.01))
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        yield
    finally:
        await runner.cleanup()


async def _put(request: web.Request) -> web.Response:
    async def chunks() -> AsyncIterator[bytes]:
        while chunk := await asyncio.wait_for(request.content.readany(), _SILENCE_SECONDS):
            yield chunk

    try:
        await request.app[_STORE].put(request.match_info["namespace"], request.match_info["name"], chunks())
    except ConnectionResetError:
        # So the operator abandons a save, such as one that does not fit. That deserves no traceback.
        raise web.HTTPBadRequest(text="The upload was cut short.") from None
    return web.Response(status=204)


async def _get(request: web.Request) -> web.StreamResponse:
    chunks = request.app[_STORE].get(request.match_info["namespace"], request.match_info["name"])
    chunk = await anext(chunks, b"")
    response = web.StreamResponse()
    await response.prepare(request)
    try:
        while chunk:
            await asyncio.wait_for(response.write(chunk), _SILENCE_SECONDS)
            chunk = await anext(chunks, b"")
    except StoreFailed as error:
        # The status has been sent. Any error but an HTTP one makes aiohttp cut the body short.
        raise ConnectionAbortedError(str(error)) from error
    return response


async def _delete(request: web.Request) -> web.Response:
    await request.app[_STORE].delete(request.match_info["namespace"], request.match_info["name"])
    return web.Response(status=204)


async def _sizes(request: web.Request) -> web.Response:
    return web.json_response(await request.app[_STORE].sizes(request.match_info["namespace"]))


async def _free_bytes(request: web.Request) -> web.Response:
    return web.json_response({"freeBytes": await request.app[_STORE].free_bytes()})
