"""One browser sandbox at `/`, where the clients of a product with a single container look for it."""

import asyncio
import logging
import re
from contextlib import suppress

from starlette.types import ASGIApp, Receive, Scope, Send

from sandlot.errors import SandboxNotFoundError, SandlotError
from sandlot.models.sandboxes import CreateSandbox, Network
from sandlot_core.resources.lifecycle import State, state_of
from sandlot_gateway.auth.context import Fleet
from sandlot_gateway.compat import aio, cua
from sandlot_gateway.server.keep_alive import with_keep_alive
from sandlot_gateway.server.problems import problem
from sandlot_gateway.services.sandboxes import Sandboxes

NAME = "default"
_PATHS = re.compile(r"/(v1|mcp|cdp|vnc|cmd)(/.*)?", re.DOTALL)
_log = logging.getLogger(__name__)


class SingleSandbox:
    """It goes behind `LoopbackOnly`, so that a refused request starts nothing."""

    def __init__(self, app: ASGIApp, fleet: Fleet, namespace: str) -> None:
        self._app = app
        self._sandboxes = Sandboxes(fleet.store, fleet.ring, namespace)
        self._starting: asyncio.Task[None] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or not _PATHS.fullmatch(path := scope["path"]):
            await self._app(scope, receive, send)
        elif scope["type"] == "http" and (path == "/cmd" or (path.startswith("/v1/") and aio.is_json(path))):
            await with_keep_alive(self._serve, scope, receive, send)
        else:
            await self._serve(scope, receive, send)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        app, path = self._app, scope["path"]
        try:
            if starting := self._start():
                await asyncio.shield(starting)
        except SandlotError as error:
            app = (cua.failure if path == "/cmd" else aio.failure if path.startswith("/v1/") else problem)(error)
        scope["path"] = f"/s/{NAME}{path}"
        await app(scope, receive, send)

    def _start(self) -> asyncio.Task[None] | None:
        """Callers share one start, which goes on if they give up."""
        if not self._starting or self._starting.done():
            found = self._sandboxes.store.cache.get(self._sandboxes.key(NAME))
            self._starting = (
                None if found and state_of(found) is not State.FAILED else asyncio.create_task(self._replace())
            )
        return self._starting

    async def _replace(self) -> None:
        _log.info('Starting the sandbox "%s".', NAME)
        with suppress(SandboxNotFoundError):
            await self._sandboxes.delete(NAME)
        network = Network(allow=["*"], packages=True)
        request = CreateSandbox(name=NAME, template="browser", network=network, ttl_seconds=None)
        await self._sandboxes.create(request)
