"""The route. It waits where other routes refuse, and keeps the connection alive meanwhile."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Annotated, Any

from fastapi import Query, Request, Response
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from sandlot.connection import checked
from sandlot.errors import RateLimitError, SandlotError
from sandlot.models.results import Result
from sandlot.models.work import Isolation, RunSettings
from sandlot_core import audit, buffers, large_json
from sandlot_gateway.auth import queued_route
from sandlot_gateway.auth.context import Caller, Tenant
from sandlot_gateway.compat.fusion import programs, verdicts
from sandlot_gateway.compat.fusion.bodies import RunCodeReply, RunCodeRequest
from sandlot_gateway.server import routing
from sandlot_gateway.server.keep_alive import ReplyWriter

# verl gives up after 10 silent seconds at the least. Until the first blank line, a refusal has its own status.
_KEEP_ALIVE_SECONDS = 5.0
# For a sandbox: through a full quota, a first start or an outage.
_START_SECONDS = 3600.0
_RETRY_SECONDS = 1.0


class _QueuedRoute(routing.JsonRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def with_retryable_failures(request: Request) -> Response:
            try:
                return await handler(request)
            except SandlotError as error:
                return queued_route.failure(error)

        return with_retryable_failures

    async def read(self, request: Request) -> dict[str, Any]:
        """verl reads nothing while it sends, so blank lines cannot make it wait longer for this."""
        try:
            async with asyncio.timeout(buffers.WAIT_SECONDS):
                return await super().read(request)
        except TimeoutError:
            raise RateLimitError(
                f"The body was not read in {buffers.WAIT_SECONDS:g} s. It came slowly, or the bodies in this tenant's "
                "queue take all that `buffers` allows."
            ) from None


class _QueuedReply(Response):
    def __init__(self, body: RunCodeRequest, settings: RunSettings, caller: Tenant) -> None:
        super().__init__()
        self._body = body
        self._settings = settings
        self._caller = caller

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        writer = ReplyWriter(send)
        answering = asyncio.create_task(self._answer(writer))
        try:
            with suppress(ClientDisconnect):
                await routing.while_connected(receive, writer.keep_alive(answering, _KEEP_ALIVE_SECONDS))
                answering.result()
        except SandlotError as error:
            if not writer.has_begun:
                await queued_route.failure(error)(scope, receive, send)
                return
            audit.note(problem=error.code)
            await writer.write(_encoded(verdicts.no_verdict(str(error))), last=True)
        finally:
            answering.cancel()

    async def _answer(self, writer: ReplyWriter) -> None:
        async with self._caller.fleet.queues[self._caller.namespace].turn():
            result, has_driver = await self._result(), programs.needs_driver(self._body)
            reply = await large_json.off_loop(
                len(result.stdout) + len(result.stderr) + _unparsed_size(result.result),
                lambda: _encoded(verdicts.reply_for(result, has_driver=has_driver)),
            )
            await writer.write(reply, last=True)

    async def _result(self) -> Result:
        give_up = time.monotonic() + _START_SECONDS
        while True:
            runs = self._caller.isolated_runs(max(give_up - time.monotonic(), _RETRY_SECONDS))
            try:
                settings = await programs.completed(self._settings, self._body, self._caller)
                return await runs.one(programs.run_for(self._body, settings))
            except SandlotError as error:
                # In a shared sandbox, a run that has begun never raises.
                has_run = self._settings.isolation == "sandbox" and runs.started.is_set()
                if has_run or not queued_route.is_temporary(error) or time.monotonic() > give_up:
                    raise
            await asyncio.sleep(_RETRY_SECONDS)


def _unparsed_size(value: object) -> int:
    return len(value) if isinstance(value, large_json.Unparsed) else 0


def _encoded(reply: RunCodeReply) -> bytes:
    return large_json.encode(reply.model_dump())


router = routing.router("", "SandboxFusion", _QueuedRoute)


@router.post(queued_route.PATH, response_model=RunCodeReply)
async def run_as_sandbox_fusion(
    body: RunCodeRequest,
    caller: Caller,
    template: Annotated[str | None, Query(description="The default is `python`, or `dev` for cpp and nodejs.")] = None,
    image: Annotated[str | None, Query(description="An image, in place of the template's.")] = None,
    snapshot: Annotated[str | None, Query(description="A named snapshot to start from.")] = None,
    isolation: Isolation = "namespace",
) -> Response:
    """Runs one program apart from all else. Under load it waits, sending blank lines. The key may be Basic auth."""
    with checked():
        settings = RunSettings(template=template, image=image, snapshot=snapshot, isolation=isolation)
    return _QueuedReply(body, settings, caller)
